//! How many runs a test is good for in one process, and the excuse that follows from that.
//!
//! A test that sets a `OnceLock` passes once, and then fails with no second thread in sight. So before an engine
//! puts some number of runs into one process, a control puts as many there one after another. If that fails at the
//! same run in every fresh process, the engines keep below it, and never meet the failure at all.
//!
//! The control is cut short for a test whose later runs seem to leave nothing behind. If that guess was wrong,
//! the excuse applies: a failure is set aside if one copy has the very same, and its round had enough runs to get there.

use super::cause;
use crate::ledger::{Entry, EntryId, Purpose, RepeatLimit, Tester};
use crate::model::{Failure, Footprint, FoundBy, Gap, Rule, Shape, Stop};
use crate::round::{Observation, Setup};
use crate::search::COPIES_OF_A_SLOW_TEST;
use crate::suite::MOST_RUNS;
use crate::text::count;
use std::time::Instant;

/// Fresh processes that have to fail at the same run. A race can hit one run by chance, so threads need more.
const CONFIRMATIONS: usize = 3;
const CONFIRMATIONS_AGAINST_CHANCE: usize = 8;

/// Repeats the test as often as one copy would, and as often as the first engine's `runs` if they could matter.
pub fn first_control(tester: &mut Tester, runs: u32) -> Result<(), Stop> {
    if tester.conditions.is_once_only {
        Ok(())
    } else if tester.copies_may_share() {
        allow(tester, runs.max(tester.settings.runs).max(2), 0)
    } else if tester.runs_that_fit() > 0 && tester.conditions.runs_tried_alone == 1 {
        repeat(tester, tester.settings.runs.min(tester.runs_for_a_control()).max(2))
    } else {
        Ok(())
    }
}

/// Tries the test alone for `wanted` runs, so that rounds may have as many. A slow test may get only `needed`.
pub fn allow(tester: &mut Tester, wanted: u32, needed: u32) -> Result<(), Stop> {
    let (wanted, tried) = (wanted.min(MOST_RUNS), tester.conditions.runs_tried_alone);
    let leaves_something = tester.copies_may_share() && !tester.baseline.later_runs_only_read;
    if !leaves_something || !is_open_ended(tester) || tester.conditions.is_once_only || wanted <= tried {
        return Ok(());
    }
    // Each control times the test anew, and noise alone then makes room for a few more runs. Those are not worth another.
    let room = tester.runs_for_a_control();
    let worth_trying = if room >= wanted.min(tried + tried / 2) { room } else { tried };
    // One copy is enough for the first rounds of a test with threads, which `--max-time` wants early.
    let can_wait = tester.slice_ends.is_some() && tester.starts_threads();
    let mut runs = wanted.min(worth_trying.max(needed).max(if can_wait { 1 } else { COPIES_OF_A_SLOW_TEST }));
    let may_only_sleep =
        tester.footprint.as_ref().is_some_and(|footprint| footprint.uses_clock && footprint.is_complete);
    let is_untried = wanted > tester.conditions.runs_rehearsed;
    if is_untried && wanted > tester.runs_that_fit() && may_only_sleep && tester.can_be_scheduled() {
        tester.conditions.runs_rehearsed = wanted;
        // Under the scheduler sleeping is free. What fails there still has to fail on real threads.
        let rehearsal = tester.observe(&tester.scheduled(Shape::new(1, wanted), !tester.conditions.seed))?;
        match passes_before_failing(&rehearsal) {
            Some(passes) => runs = runs.max(passes + 1).min(wanted),
            None if rehearsal.runs == u64::from(wanted) => {
                tester.conditions.runs_tried_alone = wanted;
                return Ok(());
            }
            None => {}
        }
    }
    if runs > tried { repeat(tester, runs) } else { Ok(()) }
}

/// It is not known yet how many runs are too many.
fn is_open_ended(tester: &Tester) -> bool {
    let alone = &tester.ledger.alone;
    alone.limit.is_none() && !alone.never_passed && !alone.is_spoiled && !tester.is_pair()
}

/// How many runs passed before a round of one copy failed. All of them, if its output or a hook failed it.
fn passes_before_failing(observation: &Observation) -> Option<u32> {
    observation.failures.first().map(|failure| failure.run.unwrap_or(observation.runs as u32))
}

fn repeat(tester: &mut Tester, runs: u32) -> Result<(), Stop> {
    let first_new = tester.ledger.next_id();
    let observation = tester.observe(&Setup::control(runs))?;
    tester.conditions.runs_tried_alone = tester.conditions.runs_tried_alone.max(runs);
    tester.baseline.starts_threads |= observation.started_threads;
    let Some(passes) = passes_before_failing(&observation) else {
        tester.baseline.run_time = Some(observation.elapsed / runs);
        return Ok(());
    };
    let ids = tester.ledger.ids_since(first_new);
    if ids.is_empty() {
        // It has failed alone in this way before, at another run.
        return Ok(());
    }
    if let Some(limit) = find_limit(tester, &ids, runs, passes, observation.failures)? {
        adopt(tester, &ids, limit)?;
    }
    Ok(())
}

/// None unless the failure comes at the same run in every fresh process.
fn find_limit(
    tester: &mut Tester,
    ids: &[EntryId],
    runs: u32,
    mut passes: u32,
    mut witnesses: Vec<Failure>,
) -> Result<Option<RepeatLimit>, Stop> {
    let has_threads = tester.starts_threads();
    // Only a file can outlive a process. After copies have failed, it is they who spoiled it.
    let may_leave_a_file = tester.footprint.as_ref().is_some_and(Footprint::writes_outside);
    let copies_have_run = tester.ledger.has_a_round();
    let mut alone = |runs| tester.run(&Setup::control(runs), Purpose::Examine(ids));

    let shows_only_at_the_end = passes == runs;
    if shows_only_at_the_end {
        let mut failing = runs;
        passes = 0;
        while failing - passes > 1 {
            let middle = passes.midpoint(failing);
            if alone(middle)?.failures.is_empty() { passes = middle } else { failing = middle }
        }
    }
    if passes == 0 && (!may_leave_a_file || has_threads || copies_have_run) {
        return Ok(None);
    }
    for _ in 0..if has_threads || shows_only_at_the_end { CONFIRMATIONS_AGAINST_CHANCE } else { CONFIRMATIONS } {
        let again = alone(passes + 1)?;
        let is_at_that_run = match shows_only_at_the_end {
            true => passes == 0 || alone(passes)?.failures.is_empty(),
            false => passes_before_failing(&again) == Some(passes),
        };
        if !is_at_that_run || !again.failures.first().is_some_and(|failure| failure.is_like(&witnesses[0])) {
            tracing::debug!("it does not fail alone at the same run each time");
            return Ok(None);
        }
        witnesses.extend(again.failures);
    }
    Ok(Some(RepeatLimit { good_for: passes, witnesses }))
}

fn adopt(tester: &mut Tester, ids: &[EntryId], limit: RepeatLimit) -> Result<(), Stop> {
    let good_for = limit.good_for;
    tester.ledger.alone.limit = Some(limit);
    ids.iter().for_each(|id| tester.ledger.mark_at_repeat(*id));
    let consequence = match good_for {
        0 => "it passed once, and now fails in every fresh process: a file that it left is still there".to_owned(),
        1 => "it fails at run 2 in every fresh process, so each round has one copy and one run".to_owned(),
        _ => format!(
            "it fails at run {} in every fresh process, so no round has more than {good_for} runs",
            good_for + 1
        ),
    };
    if good_for < 2 {
        tester.not_checked(Gap::FewerCopies, format!("{} beside copies of itself", tester.name), &consequence);
    }
    tester.ledger.note(consequence);
    cause::name_what_is_left(tester, ids, good_for)
}

pub(super) fn examine(tester: &mut Tester, id: EntryId) -> Result<(), Stop> {
    let runs = tester.ledger[id].round.runs_begun.min(MOST_RUNS);
    if is_open_ended(tester) && runs > tester.conditions.runs_tried_alone {
        repeat(tester, runs)?;
    }
    let Some(RepeatLimit { good_for, witnesses }) = &tester.ledger.alone.limit else { return Ok(()) };
    let at = format!("run {}", good_for + 1);
    if runs <= *good_for {
        let evidence = format!("its round had at most {}, and one copy fails only at {at}", count(runs, "run"));
        tester.ledger.refute(id, Rule::Repeat, evidence);
    } else if tester.ledger[id].failure.is_explained_by(witnesses) {
        tester.ledger.confirm(id, Rule::Repeat, format!("one copy fails in the same way at {at}"));
    } else {
        tester.ledger.refute(id, Rule::Repeat, format!("one copy fails at {at}, but in another way"));
    }
    Ok(())
}

/// A failure that only copies have met may still need no second thread, if it is rare. The test is then broken.
pub fn look_for_rare_failures(tester: &mut Tester) -> Result<(), Stop> {
    let standing = || tester.ledger.entries().map(|(_, entry)| entry).filter(|entry| entry.is_open());
    let failures: u64 = standing().filter(|entry| !entry.failure.is_detected()).map(|entry| entry.count).sum();
    if failures == 0 || tester.starts_threads() || standing().any(|entry| entry.came_without_threads) {
        return Ok(());
    }
    // Enough to meet, several times over, a failure as rare as the one that was seen.
    let enough = 5 * tester.ledger.runs / failures;
    let runs = tester.conditions.runs_tried_alone.min(tester.runs_that_fit()).max(1);
    let (began, first_new) = (Instant::now(), tester.ledger.next_id());
    for _ in 1..enough.div_ceil(runs.into()) {
        let is_new_control = |(id, entry): (EntryId, &Entry)| id >= first_new && entry.found_by == FoundBy::Control;
        if !is_open_ended(tester)
            || tester.ledger.entries().any(is_new_control)
            || began.elapsed() > tester.settings.budget
        {
            break;
        }
        repeat(tester, runs)?;
    }
    super::examine(tester)
}
