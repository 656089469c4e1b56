//! Checking one test: controls, then each engine with triage of what it meets, then pairs, then the verdict.

mod budget;
mod neighbours;
mod overtime;
mod pace;
mod pairs;
mod paused;
mod pursuit;
pub mod replay;
mod result;
#[cfg(test)]
mod tests;
pub mod token;
pub mod unexercised;

use crate::ledger::{Entry, Ledger, Tester};
use crate::model::{Engine, Footprint, Gap, Kind, Rule, Stop, Stopped, Verdict};
use crate::plan::{Job, Plan};
use crate::rng::mix;
use crate::round::{ProcessRunner, Runner, Worker};
use crate::search::loom;
use crate::suite::values::Day;
use crate::text::{count, digest, one_line};
use crate::triage::{self, control, repeat};
use crate::{search, verdict};
pub use budget::Share;
pub use paused::Paused;
pub use result::Checked;
use std::time::Instant;

/// `explore` goes first: it finds most bugs soonest, and tells `threads` how much is left to do.
const SAMPLERS: [Engine; 3] = [Engine::Explore, Engine::Threads, Engine::Tsan];

/// All that a check leaves for the verdict.
pub struct Ledgers {
    pub own: Ledger,
    /// Of the test beside each other test.
    pub pairs: Vec<Ledger>,
    pub untried_pairs: Option<u64>,
    pub footprint: Option<Footprint>,
    pub stop: Option<Stop>,
    pub began: Instant,
}

pub enum Progress {
    Done(Box<Checked>),
    Paused(Box<Paused>),
}

/// Without a `share` of `--max-time`, it is never paused.
pub fn check(plan: &Plan, job: &Job, worker: &mut Worker, share: Option<Share>, earlier: Option<Paused>) -> Progress {
    let _span = tracing::debug_span!("test", id = %one_line(&job.id)).entered();
    let began = earlier.as_ref().map_or_else(Instant::now, Paused::began);
    let alone = neighbours::lock_if_it_runs_alone(job);
    let mut runner = ProcessRunner::new(job, None, worker);
    let mut tester = tester(&mut runner, job, plan.seed).since(began);
    // A loom model comes last, and is not taken up again.
    if let Some(Share::FirstRounds { slice_ends, .. }) = share.filter(|_| !job.uses(Engine::Loom)) {
        tester.slice_ends = Some(slice_ends);
    }
    let ended = match (job.skip_reason(), crate::interrupt::reason(), &alone, earlier) {
        (Some(reason), ..) => Err(Stop::Skipped(reason.clone())),
        (None, _, Err(error), _) => Err(error.clone().into()),
        (None, _, _, Some(earlier)) => {
            let go_on = if earlier.is_put_off { begin_late } else { go_on };
            earlier.resume(&mut tester);
            pursuit::aim_at_regressions(&mut tester, job).and_then(|()| go_on(&mut tester, job, share))
        }
        (None, Some(reason), ..) => Err(Stop::Error(format!("it was never reached: {reason}"))),
        (None, None, ..) => {
            pursuit::aim_at_regressions(&mut tester, job).and_then(|()| check_by_itself(&mut tester, job, share))
        }
    };
    if ended == Err(Stop::Error(crate::interrupt::MADE_WAY.to_owned())) {
        tracing::debug!("it is slow, and makes way for the tests that have had no round");
        return paused::make_way(tester, samplers_of(job), began);
    }
    let ended = overtime::forgive(&mut tester.ledger, &job.id, ended);
    let has_pairs_to_come = job.settings.pairs && matches!(share, Some(Share::FirstRounds { .. }));
    if ended.is_ok() && (paused::wants_more_time(&tester.ledger) || has_pairs_to_come) {
        return Progress::Paused(Box::new(Paused::of(tester, began)));
    }
    let known = pairs::Known::of(&tester);
    let mut ledgers = Ledgers::of(tester, ended, began);
    // Its fixtures are cleaned up while it still holds the lock.
    drop((runner, alone));
    if job.settings.pairs && ledgers.stop.is_none() {
        let ended = pairs::run(plan, job, worker, &known, &mut ledgers);
        ledgers.stop = overtime::forgive(&mut ledgers.own, &format!("the pairs of {}", job.id), ended).err();
    }
    Progress::Done(Box::new(Checked::new(job, plan.seed, ledgers)))
}

impl Ledgers {
    fn of(tester: Tester, ended: Result<(), Stop>, began: Instant) -> Self {
        let (own, footprint) = (tester.ledger, tester.footprint);
        Self { own, pairs: Vec::new(), untried_pairs: None, footprint, stop: ended.err(), began }
    }
}

fn tester<'a>(runner: &'a mut dyn Runner, job: &'a Job, run_seed: u64) -> Tester<'a> {
    Tester::new(runner, &job.id, &job.settings, job.lists(), mix(run_seed, digest(&job.id)))
}

fn samplers_of(job: &Job) -> Vec<Engine> {
    SAMPLERS.into_iter().filter(|engine| job.uses(*engine)).collect()
}

fn check_by_itself(tester: &mut Tester, job: &Job, share: Option<Share>) -> Result<(), Stop> {
    let engines = samplers_of(job);
    if !engines.is_empty() {
        let _lock = neighbours::first_runs(tester, job)?;
        stress(tester, &engines, share)?;
    } else if job.settings.engines == [Engine::Loom] && !job.uses(Engine::Loom) {
        return Err(Stop::Skipped("it runs no loom model".to_owned()));
    } else if !job.uses(Engine::Loom) {
        return Err(Stop::Error("none of its engines can run it".to_owned()));
    }
    if job.uses(Engine::Loom) { run_models(tester, job) } else { Ok(()) }
}

/// All that follows the test's first runs.
fn stress(tester: &mut Tester, engines: &[Engine], share: Option<Share>) -> Result<(), Stop> {
    let explored_runs = search::explore::usual_largest_shape(tester).total();
    control::settle(tester, if engines.contains(&Engine::Explore) { explored_runs } else { 0 })?;
    if obstacle(tester, Engine::Explore).is_none() {
        pursuit::follow_schedules(tester)?;
    }
    search(tester, engines, share)
}

/// For a test that made way after its first runs.
fn begin_late(tester: &mut Tester, job: &Job, share: Option<Share>) -> Result<(), Stop> {
    let _lock = neighbours::lock_again(tester, job)?;
    stress(tester, &samplers_of(job), share)
}

/// Takes up the searches that `--max-time` had cut short.
fn go_on(tester: &mut Tester, job: &Job, share: Option<Share>) -> Result<(), Stop> {
    if let Some(Share::Until(end)) = share {
        neighbours::finish_footprint(tester, job, end)?;
    }
    let _lock = neighbours::lock_again(tester, job)?;
    let unfinished = tester.ledger.searches.iter().filter(|search| search.stopped == Stopped::OutOfTime);
    let mut engines: Vec<_> = unfinished.map(|search| search.engine).collect();
    // One long round of an engine's can use the whole share.
    engines.sort_by_key(|engine| tester.ledger.rounds_of(*engine) > 0);
    search(tester, &engines, share)
}

fn search(tester: &mut Tester, engines: &[Engine], share: Option<Share>) -> Result<(), Stop> {
    let ended = run_engines(tester, engines, share);
    overtime::finish_judging(tester, &ended);
    ended
}

fn run_engines(tester: &mut Tester, engines: &[Engine], share: Option<Share>) -> Result<(), Stop> {
    for (done, engine) in engines.iter().enumerate() {
        let share = share.map(|share| share.split(engines.len() - done));
        let Some((gap, reason)) = obstacle(tester, *engine) else {
            pace::search(tester, *engine, tester.settings.rounds, share)?;
            continue;
        };
        tester.not_checked(gap, format!("{} under {engine}", tester.name), reason);
        let paused = tester.ledger.searches.iter_mut().find(|search| search.engine == *engine);
        paused.into_iter().for_each(|search| search.stopped = Stopped::CannotGoOn);
    }
    if tester.ledger.alone.never_passed && verdict::standing(&tester.ledger, tester.lists).next().is_none() {
        return Err(Stop::Error("it never passed alone, though each failure was set aside".to_owned()));
    }
    repeat::look_for_rare_failures(tester)?;
    triage::explain(tester)?;
    if tester.ledger.rounds_of(Engine::Explore) > 0 {
        for name in tester.footprint.iter().flat_map(|footprint| footprint.changed_unseen.clone()).collect::<Vec<_>>() {
            let what = format!("schedules of {} at the static {name}", tester.name);
            tester.not_checked(Gap::UnseenCode, what, "code that the scheduler cannot see changes it");
        }
    }
    let (asked, most) = (tester.settings.threads, tester.conditions.most_copies);
    if most < asked {
        let reason = format!("it fails from load with more than {}", count(most, "copy"));
        tester.not_checked(Gap::FewerCopies, format!("{} with {asked} copies", tester.name), reason);
    }
    Ok(())
}

/// Why the engine's rounds could tell nothing more.
fn obstacle(tester: &Tester, engine: Engine) -> Option<(Gap, &'static str)> {
    let (ledger, lists) = (&tester.ledger, tester.lists);
    // While a list excuses a failure that comes now and then, the test still guards against others.
    let is_broken = verdict::sift(ledger, &[], lists).findings.iter().any(|finding| {
        finding.verdict == Verdict::Broken && verdict::covering_entry(lists.xfails, finding, Day::today()).is_none()
    });
    if ledger.alone.never_passed || is_broken && !tester.settings.searches_on {
        Some((Gap::FailsAlone, "it fails alone"))
    } else if ledger.alone.fails_in_every_process() {
        Some((Gap::FailsAlone, "a file that it left now fails it in every process"))
    } else if engine != Engine::Explore
        && verdict::standing(ledger, lists).any(|entry| entry.failure.kind == Kind::Timeout)
    {
        // It would hang for as long again.
        Some((Gap::TimedOut, "it had already timed out"))
    } else if engine == Engine::Explore && !tester.can_be_scheduled() {
        Some((Gap::MadeUpMachine, "it never passes under the scheduler"))
    } else {
        None
    }
}

fn run_models(tester: &mut Tester, job: &Job) -> Result<(), Stop> {
    let first_new = tester.ledger.next_id();
    let observation = loom::run(tester)?;
    if !observation.models.bounds.is_empty() {
        return Ok(());
    } else if !observation.failures.is_empty() && !observation.models.used_loom_outside {
        tester.ledger.note("it fails under `--cfg loom` before any model begins");
        tester.ledger.alone.never_passed = true;
        return Ok(());
    }
    for id in tester.ledger.ids_since(first_new) {
        tester.ledger.confirm(id, Rule::Machine, "under `--cfg loom`, loom's types work only inside a model");
    }
    let what = format!("tests of {} that run no loom model, under loom", job.group.source_name);
    tester.not_checked(Gap::NoLoomModel, what, "loom checks only its models");
    let has_a_result = !tester.ledger.searches.is_empty() || !tester.ledger.ids_where(Entry::is_open).is_empty();
    if has_a_result { Ok(()) } else { Err(Stop::Skipped("it runs no loom model".to_owned())) }
}
