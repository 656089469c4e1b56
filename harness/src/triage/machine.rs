//! Excuse: the machine that the scheduler makes up made the failure.
//!
//! So that rounds repeat anywhere, that machine has four cores and seeded randomness. Each experiment shows that
//! the failure needs no second copy and no particular schedule, and that it goes with the made-up part.

use crate::ledger::{EntryId, Purpose, Tester};
use crate::model::{Engine, Flavor, Footprint, Gap, Nature, Rule, Stop};
use crate::plan::options::Seed;
use crate::round::Setup;
use crate::search::explore::Search;

/// Schedules and seeds under which one copy has to behave alike.
const SAMPLES: usize = 8;

pub fn examine(tester: &mut Tester, id: EntryId) -> Result<(), Stop> {
    let setup = tester.ledger[id].round.setup.clone();
    if !setup.is_scheduled() || tester.ledger.alone.never_passed {
        return Ok(());
    } else if !tester.settings.engines.contains(&Engine::Explore) {
        return leave_the_scheduler_out(tester, id, &setup);
    }
    if !tester.shows(id, &tester.scheduled(tester.alone(1), setup.seed).within(tester.steps_to_look_for(&[id])))? {
        tester.ledger.refute(id, Rule::Machine, "one copy does not meet it on the made-up machine");
    } else if meets_its_own_leftovers(tester, id)? {
        tester.conditions.seed = Seed::Random.draw();
        let evidence =
            "a seed that was used before gives a random name whose file is still there, and a new one passes";
        tester.ledger.confirm(id, Rule::Machine, evidence);
    } else if count_failures(tester, id, tester.conditions.real_cores)? < SAMPLES {
        tester.ledger.refute(id, Rule::Machine, "one copy passes under some schedules and seeds");
    } else if !tester.conditions.real_cores && count_failures(tester, id, true)? == 0 {
        tester.conditions.real_cores = true;
        let evidence = "one copy always fails on four made-up cores, so the search went on with the real ones";
        tester.ledger.confirm(id, Rule::Machine, evidence);
    } else {
        give_the_scheduler_up(tester, id)?;
    }
    Ok(())
}

/// The scheduler was only there to take a footprint or to name a cause.
fn leave_the_scheduler_out(tester: &mut Tester, id: EntryId, setup: &Setup) -> Result<(), Stop> {
    if tester.shows(id, &Setup::new(Flavor::Plain, setup.shape, setup.seed))? {
        tester.ledger.refute(id, Rule::Machine, "it comes on real threads too");
    } else {
        let evidence =
            "it came only under the scheduler, which this test's engines leave out; `explore` would judge it";
        tester.ledger.confirm(id, Rule::Machine, evidence);
    }
    Ok(())
}

/// One seed gives the same random names as in the last run of the gate, which may have left its files behind.
fn meets_its_own_leftovers(tester: &mut Tester, id: EntryId) -> Result<bool, Stop> {
    if !tester.footprint.as_ref().is_some_and(Footprint::writes_outside) {
        return Ok(false);
    }
    let unused = tester.scheduled(tester.alone(1), Seed::Random.draw());
    Ok(!tester.shows(id, &unused)? && tester.shows(id, &unused)?)
}

/// Stops early once the samples disagree.
fn count_failures(tester: &mut Tester, id: EntryId, real_cores: bool) -> Result<usize, Stop> {
    let (mut search, mut failures) = (Search::of_shape(tester.alone(1)), 0);
    for sample in 1..=SAMPLES {
        let setup = search.next(tester).with(|scheduling| scheduling.real_cores = real_cores);
        let observation = search.run(tester, &setup, Purpose::Examine(&[id]))?;
        failures += usize::from(tester.sighting_of(id, &observation).is_some());
        if failures != 0 && failures != sample {
            break;
        }
    }
    Ok(failures)
}

/// For a test that never passes under the scheduler, whatever its cores.
fn give_the_scheduler_up(tester: &mut Tester, id: EntryId) -> Result<(), Stop> {
    let (failure, round) = (&tester.ledger[id].failure, &tester.ledger[id].round);
    let headline = failure.headline().to_owned();
    // The scheduler overwrites freed memory, which makes a real fault show.
    if round.started_threads || failure.nature == Nature::MemoryFault {
        tester.ledger.refute(id, Rule::Machine, "its threads, or a bad access, can account for it");
    } else if tester.shows(id, &Setup::new(Flavor::Plain, tester.alone(1), 0))? {
        tester.ledger.refute(id, Rule::Machine, "it comes on real threads too");
    } else {
        let evidence = "with one thread it passes for real, but never under the scheduler, whose machine is made up";
        tester.ledger.confirm(id, Rule::Machine, evidence);
        tester.conditions.can_be_scheduled = false;
        tester.not_checked(
            Gap::MadeUpMachine,
            format!("schedules of {}", tester.name),
            format!("{evidence}: {headline}"),
        );
    }
    Ok(())
}
