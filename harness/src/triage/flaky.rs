//! Says how often a test fails alone, and what decides that: its random numbers, a child or a stall. It excuses nothing.

use super::Lab;
use crate::ledger::{Entry, EntryId, Purpose};
use crate::model::{Footprint, FoundBy, Shape, Stop};
use crate::protocol::Operation;
use crate::rng::mix;
use crate::round::Setup;
use crate::text::brief;

/// Enough for a rate to within a tenth or so.
const MOST_RUNS: u64 = 100;
/// A test that has failed so many runs, and passed none, is not taken for flaky.
const RUNS_TO_PASS_IN: usize = 20;
/// How often one seed has to fail again, and another to pass again. With even odds, luck does that once in 1,000 tests.
const CONFIRMATIONS: usize = 5;

/// Rounds of one run each.
#[derive(Default)]
struct Sample {
    failed: Vec<Setup>,
    passed: Vec<Setup>,
}

impl Sample {
    /// None unless it has both.
    fn rate(&self) -> Option<String> {
        let (failed, runs) = (self.failed.len(), self.failed.len() + self.passed.len());
        (0 < failed && failed < runs).then(|| format!("it is flaky: it failed {failed} of {runs} runs alone"))
    }
}

pub fn measure(lab: &mut Lab) -> Result<(), Stop> {
    // One copy with threads also fails in schedules of our making, and those tell nothing of `cargo test`.
    let fails_alone = |entry: &Entry| {
        let is_unforced = entry.came_without_threads || entry.found_by == FoundBy::Control;
        entry.is_open() && entry.came_alone && is_unforced && !entry.failure.is_detected()
    };
    let ids = lab.ledger.ids_where(fails_alone);
    // Each run that hangs would cost a timeout.
    let hangs = ids.iter().any(|id| lab.ledger[*id].failure.is_hang());
    if ids.is_empty() || hangs || lab.subject().is_pair || lab.ledger.alone.fails_in_every_process() {
        return Ok(());
    }
    let varies = lab.profile.footprint_is(Footprint::varies);
    let mut note = None;
    // With threads, the seed would change the schedule too.
    if varies && lab.restrictions.can_be_scheduled && !lab.profile.starts_threads {
        note = by_seed(lab, &ids)?;
    }
    if note.is_none() {
        let rate = sample(lab, &ids, |_, _| Setup::control(1))?.rate();
        note = rate.map(|rate| {
            cause_of(lab, &ids).map_or(rate.clone(), |cause| format!("{rate}, and what decides is {cause}"))
        });
    }
    note.into_iter().for_each(|note| lab.ledger.note(note));
    Ok(())
}

/// What we did to the test in a round that has the same failure.
fn cause_of(lab: &Lab, ids: &[EntryId]) -> Option<String> {
    let is_of_our_making = |entry: &Entry| entry.round.disturbance.is_some() || !entry.round.setup.stall().is_zero();
    let round = &ids.iter().find_map(|id| lab.twin(*id, is_of_our_making))?.round;
    Some(match round.disturbance {
        Some(Operation::ChildFirst) => "whether its child gets ahead of it".to_owned(),
        Some(_) => "whether a read or a write is short".to_owned(),
        None => format!("a stall: one of {} fails it", brief(round.setup.stall())),
    })
}

/// Under the scheduler, one thread's runs differ only in what the seed gives them: random numbers, and the time of day.
fn by_seed(lab: &mut Lab, ids: &[EntryId]) -> Result<Option<String>, Stop> {
    let seeded = |lab: &Lab, run| lab.subject().scheduled(Shape::ONCE, mix(lab.restrictions.seed, run));
    let sample = sample(lab, ids, seeded)?;
    let Some(rate) = sample.rate() else { return Ok(None) };
    for _ in 0..CONFIRMATIONS {
        if fails(lab, ids, &sample.failed[0])? != Some(true) || fails(lab, ids, &sample.passed[0])? != Some(false) {
            return Ok(Some(rate));
        }
    }
    if ids.iter().all(|id| !lab.ledger[*id].round.setup.is_scheduled()) {
        // Only real threads have met it so far. As an entry of its own, this round gives it a replay.
        lab.observe(&sample.failed[0])?;
    }
    let Some(footprint) = &lab.profile.footprint else { return Ok(Some(rate)) };
    let mut causes = Vec::from_iter(footprint.draws.iter().map(String::as_str));
    causes.extend(footprint.uses_clock.then_some("the time of day"));
    Ok(Some(if causes.is_empty() { rate } else { format!("{rate}, and what decides is {}", causes.join(", or ")) }))
}

fn sample(lab: &mut Lab, ids: &[EntryId], round: impl Fn(&Lab, u64) -> Setup) -> Result<Sample, Stop> {
    let (mut sample, allowance) = (Sample::default(), lab.allow(0.5));
    for run in 0..MOST_RUNS {
        if !lab.has_left(allowance) || sample.passed.is_empty() && sample.failed.len() == RUNS_TO_PASS_IN {
            break;
        }
        let setup = round(lab, run);
        match fails(lab, ids, &setup)? {
            Some(true) => sample.failed.push(setup),
            Some(false) => sample.passed.push(setup),
            None => {}
        }
    }
    Ok(sample)
}

/// None for a round that was cut off.
fn fails(lab: &mut Lab, ids: &[EntryId], setup: &Setup) -> Result<Option<bool>, Stop> {
    let observation = lab.run(setup, Purpose::Examine(ids))?;
    let has_failed = !observation.failures.is_empty();
    Ok((has_failed || observation.runs > 0).then_some(has_failed))
}
