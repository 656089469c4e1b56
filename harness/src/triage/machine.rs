//! Excuse: the machine that the scheduler makes up made the failure.
//!
//! So that rounds repeat anywhere, that machine has four cores and seeded randomness. Each experiment shows that
//! the failure needs no second copy and no particular schedule, and that it goes with the made-up part.

use super::{Lab, Outcome};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Engine, Flavor, Footprint, Gap, Nature, Rule, Stop};
use crate::plan::options::Seed;
use crate::profile::Restriction;
use crate::round::Setup;
use crate::search::explore::Guided;

/// Schedules and seeds under which one copy has to behave alike.
const SAMPLES: usize = 8;

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (setup, real_cores) = (lab.ledger[id].round.setup.clone(), lab.restrictions.real_cores);
    if !setup.is_scheduled() || lab.ledger.alone.never_passed {
        return Ok(Outcome::default());
    } else if !lab.settings.engines.contains(&Engine::Explore) {
        return leave_the_scheduler_out(lab, id, &setup);
    }
    Ok(if !lab.shows(id, &one_copy(lab, setup.seed).within(lab.steps_to_look_for(&[id])))? {
        Outcome::refuted(Rule::Machine, "one copy does not meet it on the made-up machine")
    } else if meets_its_own_leftovers(lab, id)? {
        let evidence =
            "a seed that was used before gives a random name whose file is still there, and a new one passes";
        Outcome::holds(Rule::Machine, evidence).with(Restriction::Seed(Seed::Random.draw()))
    } else if count_failures(lab, id, real_cores)? < SAMPLES {
        Outcome::refuted(Rule::Machine, "one copy passes under some schedules and seeds")
    } else if !real_cores && count_failures(lab, id, true)? == 0 {
        let evidence = "one copy always fails on four made-up cores, so the search went on with the real ones";
        Outcome::holds(Rule::Machine, evidence).with(Restriction::RealCores)
    } else {
        give_the_scheduler_up(lab, id)?
    })
}

fn one_copy(lab: &Lab, seed: u64) -> Setup {
    lab.subject().scheduled(lab.subject().one_copy(1), seed)
}

/// The scheduler was only there to take a footprint or to name a cause.
fn leave_the_scheduler_out(lab: &mut Lab, id: EntryId, setup: &Setup) -> Result<Outcome, Stop> {
    if lab.shows(id, &lab.subject().on_real_threads(Flavor::Plain, setup.shape, setup.seed))? {
        return Ok(Outcome::refuted(Rule::Machine, "it comes on real threads too"));
    }
    let evidence = "it came only under the scheduler, which this test's engines leave out; `explore` would judge it";
    Ok(Outcome::holds(Rule::Machine, evidence))
}

/// One seed gives the same random names as in the last run of the gate, which may have left its files behind.
fn meets_its_own_leftovers(lab: &mut Lab, id: EntryId) -> Result<bool, Stop> {
    let unused = one_copy(lab, Seed::Random.draw());
    Ok(lab.profile.footprint_is(Footprint::writes_outside) && !lab.shows(id, &unused)? && lab.shows(id, &unused)?)
}

/// Stops early once the samples disagree.
fn count_failures(lab: &mut Lab, id: EntryId, real_cores: bool) -> Result<usize, Stop> {
    let (mut search, mut failures) = (Guided::of_shape(lab.subject().one_copy(1)), 0);
    for sample in 1..=SAMPLES {
        let setup = search.next(lab.subject()).with(|scheduling| scheduling.real_cores = real_cores);
        let observation = lab.run(&setup, Purpose::Examine(&[id]))?;
        search.learn(lab.subject(), &setup, &observation);
        failures += usize::from(lab.sighting_of(id, &observation).is_some());
        if failures != 0 && failures != sample {
            break;
        }
    }
    Ok(failures)
}

/// For a test that never passes under the scheduler, whatever its cores.
fn give_the_scheduler_up(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (failure, round) = (&lab.ledger[id].failure, &lab.ledger[id].round);
    let headline = failure.headline().to_owned();
    // The scheduler overwrites freed memory, which makes a real fault show.
    if round.started_threads || failure.nature == Nature::MemoryFault {
        return Ok(Outcome::refuted(Rule::Machine, "its threads, or a bad access, can account for it"));
    } else if lab.shows(id, &Setup::new(Flavor::Plain, lab.subject().one_copy(1), 0))? {
        return Ok(Outcome::refuted(Rule::Machine, "it comes on real threads too"));
    }
    let evidence = "with one thread it passes for real, but never under the scheduler, whose machine is made up";
    let what = format!("schedules of {}", lab.ledger.name);
    lab.ledger.leave_unchecked(Gap::MadeUpMachine, what, format!("{evidence}: {headline}"));
    Ok(Outcome::holds(Rule::Machine, evidence).with(Restriction::NoScheduler))
}
