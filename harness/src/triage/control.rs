//! The first controls: one run alone on real threads, and the footprint.

use super::repeat;
use crate::ledger::{EntryId, Purpose, Tester};
use crate::model::{Engine, Failure, Footprint, Gap, Shape, Shared, Stop};
use crate::protocol::{ClockMode, Record};
use crate::rng::mix;
use crate::round::Setup;
use crate::search::explore::LONG_RUN;
use crate::text::one_line;
use std::time::{Duration, Instant};

/// Tries in which a test that failed alone can show that it sometimes passes.
const MOST_RETRIES: u32 = 30;
/// Stands for the time of a run that hung, which says nothing of how long one takes.
const TIME_OF_A_HUNG_RUN: Duration = Duration::from_millis(50);
/// Runs that look for other paths of a test that seems to share nothing, each with other random numbers and at another
/// time of day. They miss a path of one in four once in ten thousand.
const PROBING_RUNS: u32 = 32;
const PROBING_ROUNDS: u32 = 2;

/// A test with threads is searched whatever its footprint, which is then not worth many seconds.
const MOST_STEPS_WITH_THREADS: u64 = 10_000_000;

/// Under the scheduler. It only turns a share of `--max-time` into a step limit, which ends a round cleanly.
const STEPS_PER_SECOND: f64 = 5e6;
const LEAST_TIME_FOR_A_FOOTPRINT: Duration = Duration::from_millis(40);

const MOST_LOGGED: usize = 20;

/// Runs the test once alone, and takes its time and its footprint. Returns the failures of all those rounds.
pub fn first_runs(tester: &mut Tester) -> Result<Vec<Failure>, Stop> {
    let first_new = tester.ledger.next_id();
    let first = tester.observe(&Setup::control(1))?;
    let has_hung = first.failures.iter().any(Failure::is_hang);
    tester.baseline.run_time = Some(if has_hung { TIME_OF_A_HUNG_RUN } else { first.elapsed });
    tester.baseline.starts_threads = first.started_threads;
    tester.baseline.is_refused_a_task = first.refused_a_task;
    tester.baseline.starts_own_copies = first.kit.starts_own_copies;
    tester.ledger.alone.never_passed = !first.failures.is_empty();

    let mut failures = first.failures;
    if tester.can_be_scheduled() && (!has_hung || first.started_threads) {
        let known = tester.ledger.ids_since(first_new);
        match take_footprint(tester, &known, tester.slice_ends.map(time_for_a_footprint)) {
            Ok(more) => failures.extend(more),
            // That it cannot run under the scheduler is an error only for `explore` itself.
            Err(Stop::Error(reason))
                if !tester.settings.engines.contains(&Engine::Explore) && crate::interrupt::reason().is_none() =>
            {
                tester.not_checked(Gap::EngineUnavailable, format!("the shared state of {}", tester.name), reason);
                (tester.footprint, tester.conditions.can_be_scheduled) = (None, false);
            }
            Err(stop) => return Err(stop),
        }
    }
    Ok(failures)
}

/// Takes again a footprint that `--max-time` cut short, if a share that `ends` then leaves it far more time.
pub fn finish_footprint(tester: &mut Tester, ends: Instant) -> Result<(), Stop> {
    let time = time_for_a_footprint(ends);
    if tester.can_be_scheduled() && tester.baseline.footprint_cut_after.is_some_and(|earlier| time >= 2 * earlier) {
        take_footprint(tester, &[], Some(time))?;
        super::examine(tester)?;
    }
    Ok(())
}

/// Most of a share is left to the test's rounds.
fn time_for_a_footprint(share_ends: Instant) -> Duration {
    (share_ends.saturating_duration_since(Instant::now()) / 4).max(LEAST_TIME_FOR_A_FOOTPRINT)
}

pub fn footprint_round(tester: &Tester, runs: u32, seed: u64) -> Setup {
    let mut setup = tester.scheduled(Shape::new(1, runs), seed).recording(Record::Footprint);
    if tester.baseline.starts_threads {
        setup.scheduling.step_limit = MOST_STEPS_WITH_THREADS;
    }
    setup
}

/// If `time` is too little, the footprint is incomplete, and so the test counts as one that may share anything.
fn take_footprint(tester: &mut Tester, known: &[EntryId], time: Option<Duration>) -> Result<Vec<Failure>, Stop> {
    let most_steps = time.map_or(u64::MAX, |time| (time.as_secs_f64() * STEPS_PER_SECOND) as u64);
    let mut is_cut = false;
    let mut follow = |tester: &mut Tester, runs, seed| {
        let whole = footprint_round(tester, runs, seed);
        let mut observation = tester.run(&whole.within(most_steps), Purpose::Examine(known))?;
        if observation.scheduled.met_step_limit && most_steps < whole.scheduling.step_limit {
            is_cut = true;
            observation.footprint.iter_mut().for_each(|footprint| footprint.is_complete = false);
        }
        Ok::<_, Stop>(observation)
    };
    let first = follow(tester, 1, tester.conditions.seed)?;
    tester.baseline.steps_per_run = first.steps_per_run();
    tester.baseline.steps_per_second = first.scheduled.steps as f64 / first.elapsed.as_secs_f64();
    tester.baseline.is_long = first.scheduled.met_step_limit || first.timed_out || first.scheduled.steps > LONG_RUN;
    if first.spawned_tasks && !tester.scheduled(Shape::ONCE, 0).scheduling.varies_tasks {
        let reason = "a single-threaded runtime runs them in one order, unless `explore` has --tasks";
        tester.not_checked(Gap::Tasks, format!("other orders of the tasks of {}", tester.name), reason);
    }
    let (mut footprint, mut failures) = (first.footprint.unwrap_or_default(), first.failures);
    if footprint.uses_clock && !first.scheduled.is_deterministic {
        tracing::debug!("its rounds wait for real: it uses a clock, and the world outside does not skip time");
        tester.conditions.clock = ClockMode::Patient;
    }

    let runs = (PROBING_RUNS.min(tester.runs_that_fit()) / PROBING_ROUNDS).max(1);
    // A test that is slow on real threads may only sleep, which takes no time here.
    let probes = if footprint.uses_clock { PROBING_RUNS.div_ceil(runs) } else { PROBING_ROUNDS };
    let began = Instant::now();
    let is_out_of_time = || time.is_some_and(|time| began.elapsed() > time);
    for probe in 0..probes.into() {
        if !footprint.varies() || footprint.is_shared_by_copies() || tester.conditions.is_once_only {
            break;
        } else if began.elapsed() > tester.allowance() / 2 || is_out_of_time() {
            footprint.is_complete = false;
            break;
        }
        let other = follow(tester, runs, mix(!tester.conditions.seed, probe))?;
        footprint.absorb(&other.footprint.unwrap_or_default());
        footprint.is_complete &= other.failures.is_empty();
        failures.extend(other.failures);
    }
    tester.baseline.footprint_cut_after = time.filter(|_| is_cut || !footprint.is_complete && is_out_of_time());
    log(&footprint);
    tester.footprint = Some(footprint);
    Ok(failures)
}

fn log(footprint: &Footprint) {
    tracing::debug!(
        "its footprint: {} written, {} unseen, {}, {}",
        footprint.touches.iter().filter(|(_, touch)| touch.writes).count(),
        footprint.unseen.len(),
        if footprint.starts_threads { "own threads" } else { "no threads" },
        if footprint.is_complete { "followed to its end" } else { "not followed to its end" },
    );
    for (object, _) in footprint.touches.iter().filter(|(_, touch)| touch.writes).take(MOST_LOGGED) {
        tracing::debug!("it writes {}", one_line(&Shared::named(object).to_string()));
    }
    for name in footprint.unseen.iter().take(MOST_LOGGED) {
        tracing::debug!("it uses {}, which cannot be followed", one_line(name));
    }
}

/// Finds out whether the test ever passes alone, and for how many runs. `runs` are what the first engine needs.
pub fn settle(tester: &mut Tester, runs: u32) -> Result<(), Stop> {
    if tester.ledger.alone.never_passed {
        super::examine(tester)?;
        tester.ledger.alone.never_passed = !sometimes_passes(tester)?;
    }
    if !tester.ledger.alone.never_passed {
        repeat::first_control(tester, runs)?;
    }
    super::examine(tester)
}

fn sometimes_passes(tester: &mut Tester) -> Result<bool, Stop> {
    let standing = tester.ledger.ids_where(|entry| entry.is_open() && entry.came_alone);
    let hangs = standing.iter().any(|id| tester.ledger[*id].failure.is_hang());
    // With no thread it is broken either way. Only an xfail entry makes it worth knowing if engines could run.
    let is_worth_knowing = tester.baseline.starts_threads || !tester.lists.xfails.is_empty() && !hangs;
    if !standing.is_empty() && !is_worth_knowing {
        return Ok(false);
    }
    let began = Instant::now();
    for retry in 0..MOST_RETRIES {
        // A slow test gets fewer tries, but enough that a race of even odds rarely looks certain.
        if began.elapsed() > tester.allowance() && (retry >= 5 || hangs && retry >= 1) {
            break;
        }
        let observation = tester.run(&Setup::control(1), Purpose::Examine(&standing))?;
        if observation.failures.is_empty() {
            tester.baseline.run_time = Some(observation.elapsed);
            return Ok(true);
        }
    }
    Ok(false)
}
