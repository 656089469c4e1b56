//! Excuse: our copies and workers, wanting the machine at once, made the failure.
//!
//! The experiment has two arms. First, one copy has to fail in the very same way under load alone: with a copy's
//! share of descriptors and memory, through a stall, or beside busy threads. No other copy runs there, so nothing
//! can race with it. Second, the failure has to go with fewer copies, and the search goes on with those.

use super::{Lab, Outcome, margin};
use crate::ledger::{Entry, EntryId, Purpose};
use crate::model::{Engine, Failure, Flavor, Kind, Nature, Rule, Shape, Stop};
use crate::profile::Restriction;
use crate::rng::mix;
use crate::round::{Company, Setup};
use crate::text::count;

/// Rounds of `explore` that would have met a lost wake-up.
const SEARCHED: u64 = 20;
const BUSY_ATTEMPTS: u32 = 10;
const MOST_BUSY_THREADS: u32 = 128;
/// How many times over a failure as frequent as the one seen would have come, had load not been its cause.
const MARGIN: u32 = 8;

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let entry = lab.ledger[id].clone();
    if entry.failure.is_hang() || entry.round.setup.flavor == Flavor::Loom {
        return Ok(Outcome::default());
    }
    let is_short = is_short_of_something(lab, id, &entry)?;
    if !is_short && !is_too_slow(lab, id, &entry)? {
        return Ok(Outcome::refuted(Rule::Load, "load alone was not shown to bring it about"));
    }
    // Load also brings out a race among the test's own threads, or a failure that is just rare.
    let needs_margin = !is_short && (lab.profile.starts_real_threads || entry.round.setup.shape.copies == 1);
    let Some(copies) = most_bearable(lab, id, &entry, needs_margin)? else {
        return Ok(Outcome::refuted(Rule::Load, "it does not go with less load"));
    };
    let how = match entry.failure.nature {
        Nature::Refused => "the system refused that many copies what they need",
        _ => "one copy fails in the same way with the rest of the load in separate processes",
    };
    let holds = |relief: &str| Outcome::holds(Rule::Load, format!("it fails from load: {how}, and it passes {relief}"));
    Ok(match entry.round.setup.shape.copies {
        1 => holds("while our other work is paused"),
        _ => holds(&format!("with {}", count(copies, "copy"))).with(Restriction::MostCopies(copies)),
    })
}

/// An experiment's own load can fail a test in a new way.
pub(super) fn examine_handicapped(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let setup = lab.ledger[id].round.setup.clone();
    let eased =
        Setup { company: Company::Quiet, ..setup.with(|scheduling| scheduling.timing.waits_out_a_cut_sleep = false) };
    if setup.is_handicapped() && !setup.has_a_long_stall() && !lab.shows(id, &eased)? {
        return Ok(Outcome::holds(Rule::Load, "it came only under the load that an experiment put on it"));
    }
    Ok(Outcome::default())
}

/// For the entries of first runs that another worker's test may have disturbed. `again` is what failed without it.
pub fn blame_a_neighbour(lab: &mut Lab, ids: &[EntryId], again: &[Failure]) {
    for id in ids {
        if !again.iter().any(|failure| lab.is_the_same(*id, failure)) {
            let evidence = "another test that we ran at the same time used the same file or port, and it goes without";
            lab.ledger.confirm(*id, Rule::Load, evidence);
        }
    }
}

/// Of memory, descriptors or processes.
fn is_short_of_something(lab: &mut Lab, id: EntryId, entry: &Entry) -> Result<bool, Stop> {
    let Setup { shape, seed, .. } = entry.round.setup;
    if shape.copies == 1 || entry.failure.nature == Nature::Refused {
        return Ok(shape.copies > 1);
    }
    let lone = match entry.round.setup.is_scheduled() {
        true => lab.subject().scheduled(lab.subject().one_copy(1), seed).within(lab.steps_to_look_for(&[id])),
        false => Setup::new(Flavor::Plain, lab.subject().one_copy(1), seed),
    };
    // Half a share, since copies also cost what one alone does not, such as an arena of the allocator each.
    let starved = Setup { company: Company::Share(2 * shape.copies), ..lone };
    let first = lab.run(&starved, Purpose::Examine(&[id]))?;
    // Which allocation is the one too many is chance.
    let is_out_of_memory = |failure: &Failure| matches!(failure.nature, Nature::OutOfMemory | Nature::Refused);
    if is_out_of_memory(&entry.failure) {
        return Ok(first.failures.iter().any(is_out_of_memory));
    }
    let Some(witness) = lab.sighting_of(id, &first).cloned() else { return Ok(false) };
    let witnesses: Vec<_> = [witness].into_iter().chain(lab.provoke(id, &starved)?).collect();
    Ok(entry.failure.is_explained_by(&witnesses) && !lab.shows(id, &Setup { company: Company::Usual, ..starved })?)
}

fn is_too_slow(lab: &mut Lab, id: EntryId, entry: &Entry) -> Result<bool, Stop> {
    let setup = &entry.round.setup;
    let may_be_timed =
        lab.profile.footprint.as_ref().is_none_or(|footprint| footprint.uses_clock || !footprint.is_complete);
    if setup.is_scheduled() || !may_be_timed || !matches!(entry.failure.kind, Kind::Panic | Kind::Check) {
        return Ok(false);
    }
    // No thread can have stood still for longer than its run took, and a test has to bear a short stall.
    let took = entry.failure.took.unwrap_or(entry.round.elapsed);
    if took <= lab.settings.short_timeout {
        return Ok(false);
    }
    // A lost wake-up looks just like slowness to a test with a timeout. Only a search that met none rules that out.
    let mut searches = lab.ledger.searches.iter();
    let is_searched = searches.any(|search| {
        search.engine == Engine::Explore
            && (search.rounds >= SEARCHED || search.covered.is_some())
            && !search.is_partial()
    });
    if lab.profile.starts_real_threads && (!is_searched || setup.shape.copies == 1) {
        return Ok(false);
    }
    if setup.shape.copies == 1 && lab.shows(id, &Setup { company: Company::Quiet, ..setup.clone() })? {
        return Ok(false);
    }
    let may_stall = lab.restrictions.can_be_scheduled
        && (is_searched || !lab.profile.copies_may_share() || setup.shape.copies == 1);
    Ok(may_stall && margin::comes_with_a_stall(lab, id, took)? || comes_beside_busy_threads(lab, id, entry)?)
}

fn comes_beside_busy_threads(lab: &mut Lab, id: EntryId, entry: &Entry) -> Result<bool, Stop> {
    let shape = entry.round.setup.shape;
    let lone = Setup::new(Flavor::Plain, lab.subject().one_copy(shape.runs.min(4)), 0);
    let mut witnesses = Vec::new();
    for factor in [2, 4] {
        let crowded = Setup { company: Company::Busy((factor * shape.copies).min(MOST_BUSY_THREADS)), ..lone.clone() };
        let (allowance, mut attempts) = (lab.allow(0.5), 0);
        while attempts < BUSY_ATTEMPTS && (attempts < 2 || lab.has_left(allowance)) {
            attempts += 1;
            witnesses.extend(lab.provoke(id, &crowded)?);
            if entry.failure.is_explained_by(&witnesses) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Halves the copies until the failure goes. None if it never does. A count of runs bounds this, and no allowance, since the
/// clock would end that soonest on the very machine whose load is to blame.
fn most_bearable(lab: &mut Lab, id: EntryId, entry: &Entry, needs_margin: bool) -> Result<Option<u32>, Stop> {
    let Shape { mut copies, runs } = entry.round.setup.shape;
    let runs_until_it_came = entry.round_number * u64::from(entry.round.setup.shape.total());
    loop {
        copies = (copies / 2).max(1);
        let shape = if copies == 1 { lab.subject().one_copy(runs) } else { Shape { copies, runs } };
        let company = if copies == 1 { Company::Quiet } else { Company::Usual };
        let rounds = (u64::from(MARGIN) * runs_until_it_came).div_ceil(shape.total().into());
        let mut is_gone = true;
        for round in 0..if needs_margin { rounds } else { 1 } {
            let setup = Setup {
                company,
                ..lab.subject().on_real_threads(Flavor::Plain, shape, mix(lab.restrictions.seed, round))
            };
            if lab.shows(id, &setup)? {
                is_gone = false;
                break;
            }
        }
        if is_gone || copies == 1 {
            return Ok(is_gone.then_some(copies));
        }
    }
}
