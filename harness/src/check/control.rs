//! Controls: how a test does with one copy on real threads. They tell a race from a test that is just broken.

use super::{Footprint, Outcome, Stress, outside};
use crate::cache::Lock;
use crate::report::{Finding, Kind};
use crate::source::Flavor;
use crate::verdict::{Alone, Stop};
use std::time::{Duration, Instant};

const ENGINE: &str = "control";
/// Tries in which a threaded test that failed alone can show that it sometimes passes.
const MOST_RETRIES: u32 = 30;

fn one_copy(stress: &mut Stress, runs: u32) -> Result<Outcome, Stop> {
    stress.round(Flavor::Plain, &stress.request(1, runs, 0))
}

/// Runs the test alone once, then repeatedly. The lock has to be held for as long as it runs at all.
pub fn run(stress: &mut Stress) -> Result<Option<Lock>, Stop> {
    let shared = outside::lock(stress.job, false)?;
    let first = one_copy(stress, 1)?;
    let hung = first.findings.iter().any(|finding| matches!(finding.kind, Kind::Timeout | Kind::Deadlock));
    stress.run_time = Some(if hung { Duration::from_millis(50) } else { first.round.elapsed });
    let has_threads = first.round.threads_started > 0;
    if !hung || has_threads {
        stress.footprint = Footprint::take(stress, 1)?;
        stress.result.shares_state = stress.footprint.as_ref().map(Footprint::can_race);
    }
    let touches: Vec<_> = stress.footprint.iter().flat_map(Footprint::outside).collect();
    let writes_outside = touches.iter().any(|touch| touch.writes);
    let lock = if writes_outside {
        drop(shared);
        Some(outside::lock(stress.job, true)?)
    } else {
        (!touches.is_empty()).then_some(shared)
    };
    if first.findings.is_empty() {
        // A slow test is repeated alone only if it then fails: see `look_again`.
        if stress.runs_that_fit() > 0 {
            repeat(stress, stress.job.settings.runs.min(stress.runs_that_fit()).max(2), has_threads)?;
        }
    } else if writes_outside && !has_threads && passes_again(stress)? {
        stress
            .note("its first run failed while another test may have used the same file or port; on its own it passes");
        repeat(stress, 2, has_threads)?;
    } else {
        stress.record(ENGINE, &first.findings);
        if !(has_threads && sometimes_passes(stress)?) {
            stress.alone = Alone::Broken;
        }
    }
    Ok(lock)
}

fn passes_again(stress: &mut Stress) -> Result<bool, Stop> {
    (0..10).try_fold(true, |passes, _| Ok(passes && one_copy(stress, 1)?.findings.is_empty()))
}

fn sometimes_passes(stress: &mut Stress) -> Result<bool, Stop> {
    let began = Instant::now();
    for retry in 0..MOST_RETRIES {
        if retry >= 1 && began.elapsed() > stress.job.settings.budget.max(Duration::from_secs(2)) {
            break;
        }
        let outcome = one_copy(stress, 1)?;
        if outcome.findings.is_empty() {
            stress.run_time = Some(outcome.round.elapsed);
            return Ok(true);
        }
        stress.record(ENGINE, &outcome.findings);
    }
    Ok(false)
}

/// The run at which a round of one copy failed. A hook that runs once per round counts as its end.
fn failing_repeat(outcome: &Outcome) -> Option<u64> {
    let by_run = outcome.failed.filter(|who| who.copy.is_some()).map(|who| u64::from(who.run));
    (!outcome.findings.is_empty()).then(|| by_run.unwrap_or(outcome.round.runs))
}

/// True if it failed.
fn repeat(stress: &mut Stress, runs: u32, had_threads: bool) -> Result<bool, Stop> {
    let outcome = one_copy(stress, runs)?;
    let Some(at) = failing_repeat(&outcome) else {
        stress.run_time = Some(outcome.round.elapsed / runs);
        return Ok(false);
    };
    let has_threads = had_threads || outcome.round.threads_started > 0;
    // A race can hit the same repeat by chance, so threads have to do so more often.
    let confirmations = if has_threads { 8 } else { 3 };
    let left_a_file = !has_threads
        && stress.footprint.as_ref().is_some_and(|footprint| footprint.outside().any(|touch| touch.writes));
    let mut is_steady = at > 0 || left_a_file;
    for _ in 0..confirmations {
        is_steady = is_steady && failing_repeat(&one_copy(stress, runs)?) == Some(at);
    }
    if is_steady {
        let findings: Vec<_> =
            outcome.findings.into_iter().map(|finding| Finding { on_repeat: true, ..finding }).collect();
        stress.record(ENGINE, &findings);
        (stress.alone, stress.is_spoiled) = (Alone::Unrepeatable, at == 0);
        stress.note(&match at {
            0 => "it passed once, and now fails in every fresh process: a file that it left is still there".to_owned(),
            _ => format!("it fails at run {} in every fresh process, so each round has one copy and one run", at + 1),
        });
        super::cause::name_what_is_left(stress, (at as u32 + 1).max(2))?;
    } else {
        stress.record(ENGINE, &outcome.findings);
        stress.alone = if has_threads { stress.alone } else { Alone::Broken };
    }
    Ok(true)
}

/// The copies made far more runs than the control did, so what they met may need no second thread at all.
/// True if the test has turned out to be unrepeatable, and its engines have to start again.
pub fn look_again(stress: &mut Stress) -> Result<bool, Stop> {
    let by_copies = |finding: &Finding| {
        ["threads", "explore", "tsan"].contains(&&*finding.engine) && finding.kind != Kind::DataRace
    };
    if stress.alone != Alone::Sound
        || !stress.result.findings.iter().any(by_copies)
        || stress.result.findings.iter().any(|finding| finding.engine == ENGINE)
    {
        return Ok(false);
    }
    let (copies, runs) = stress.largest_shape();
    let runs = copies.saturating_mul(runs).min(stress.runs_that_fit()).clamp(2, crate::suite::MOST_RUNS);
    let has_threads = stress.footprint.as_ref().is_some_and(|footprint| footprint.starts_threads);
    let failures: u64 = stress.result.findings.iter().map(|finding| finding.count).sum();
    // Enough runs to meet, several times over, a failure as rare as the one that was seen.
    let rounds = if has_threads { 1 } else { (5 * stress.result.runs / failures.max(1)).div_ceil(runs.into()).max(1) };
    let began = Instant::now();
    for _ in 0..rounds {
        if repeat(stress, runs, has_threads)? || began.elapsed() > stress.job.settings.budget {
            break;
        }
    }
    if stress.alone == Alone::Unrepeatable {
        stress.result.findings.retain(|finding| finding.on_repeat);
        (stress.result.engines, stress.result.runs) = (Vec::new(), 0);
    }
    Ok(stress.alone == Alone::Unrepeatable)
}
