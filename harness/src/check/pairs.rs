//! Runs a test beside, and after, each other test of its binary that could affect it.

use super::{Ledgers, SAMPLERS, neighbours, pace};
use crate::error::Error;
use crate::ledger::{Conditions, Entry, Ledger, Partner, Tester};
use crate::model::{Engine, Flavor, Footprint, Gap, NotChecked, Stop};
use crate::plan::{Job, Plan, Settings};
use crate::round::{Baseline, ProcessRunner, Worker};
use crate::text::{count, digest, one_line};
use crate::triage::{self, control, pair};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

const SLOW_RUN: Duration = Duration::from_millis(100);

fn usual_rounds(engine: Engine) -> u32 {
    match engine {
        Engine::Explore => 40,
        Engine::Threads => 10,
        Engine::Tsan | Engine::Loom => 2,
    }
}

/// What the test's own check has learned, and its pairs can use.
pub struct Known {
    baseline: Baseline,
    conditions: Conditions,
}

impl Known {
    pub fn of(tester: &Tester) -> Self {
        Self { baseline: tester.baseline.clone(), conditions: tester.conditions.clone() }
    }
}

pub fn run(plan: &Plan, job: &Job, worker: &mut Worker, known: &Known, ledgers: &mut Ledgers) -> Result<(), Stop> {
    let (siblings, not_checked) = (plan.siblings(job), &mut ledgers.own.not_checked);
    if known.baseline.run_time.is_none() {
        return Ok(());
    } else if ledgers.own.alone.never_passed || ledgers.own.alone.fails_in_every_process() {
        not_checked.push(NotChecked::new(Gap::FailsAlone, format!("pairs of {}", job.id), "it fails alone"));
        return Ok(());
    } else if !job.group.has(Flavor::Explore) || !known.conditions.can_be_scheduled {
        let what =
            format!("pairs of {}", if job.group.has(Flavor::Explore) { &job.id } else { &job.group.source_name });
        not_checked.push(NotChecked::new(Gap::EngineUnavailable, what, "choosing them needs the `explore` build"));
        return Ok(());
    }
    let footprints = job.group.footprints.get_or_init(|| footprints_of(siblings, worker, plan.seed));
    let Some(own) = siblings.iter().position(|other| other.id == job.id).and_then(|index| footprints.get(index)) else {
        let reason = crate::interrupt::reason().unwrap_or("the footprints for its pairs could not be taken");
        return Err(Stop::Error(reason.to_owned()));
    };
    let own = own.clone().unwrap_or_default();

    let is_skipped = |test: &Job, other: &Job| test.skipped_partners.iter().any(|pattern| other.is_matched_by(pattern));
    let mut partners = Vec::new();
    for (other, theirs) in siblings.iter().zip(footprints).filter(|(other, _)| runs_at_all(other)) {
        match theirs {
            Err(reason) => {
                not_checked.push(NotChecked::new(Gap::FailsAlone, format!("other tests beside {}", other.id), reason));
            }
            Ok(_) if other.id == job.id || is_skipped(job, other) || is_skipped(other, job) => {}
            Ok(theirs) => partners.extend(pair::closeness(&own, theirs).map(|closeness| (closeness, other, theirs))),
        }
    }
    // Tests that touch the same things in the same way mostly fail others in the same way. One of each sort goes first.
    let mut sorts: HashMap<u64, usize> = HashMap::new();
    let mut ranks = HashMap::new();
    for (_, other, theirs) in &partners {
        let alike = sorts.entry(digest(format!("{:?} {:?}", theirs.touches, theirs.unseen))).or_default();
        ranks.insert(&other.id, std::mem::replace(alike, *alike + 1));
    }
    partners.sort_by_key(|(closeness, other, _)| (ranks[&other.id], Reverse(*closeness)));

    let began = Instant::now();
    ledgers.untried_pairs = Some(partners.len() as u64);
    for (_, partner, theirs) in &partners {
        if !ledgers.pairs.is_empty() && began.elapsed() > job.settings.budget {
            break;
        }
        let mut footprint = own.clone();
        footprint.absorb(theirs);
        let _lock = footprint.outside().next().map(|_| neighbours::lock(job, true)).transpose()?;
        let (ledger, ended) = with_tester(job, partner, worker, plan.seed, ledgers.began, |tester| {
            tester.ledger.partner.iter_mut().for_each(|partner| partner.starts_threads = theirs.starts_threads);
            tester.baseline = Baseline { steps_per_run: None, ..known.baseline.clone() };
            tester.conditions = Conditions { most_copies: 2, runs_tried_alone: 2, ..known.conditions.clone() };
            tester.footprint = Some(footprint);
            stress(tester, job)
        });
        ledgers.pairs.push(ledger);
        ledgers.untried_pairs = Some((partners.len() - ledgers.pairs.len()) as u64);
        ended?;
    }
    if let Some(untried @ 1..) = ledgers.untried_pairs {
        let what = format!("{} of {}", count(untried, "pair"), job.id);
        ledgers.own.not_checked.push(NotChecked::new(Gap::PairsBudget, what, "the budget was spent"));
    }
    Ok(())
}

/// The pair's ledger comes back however `work` ends.
pub fn with_tester(
    job: &Job,
    partner: &Job,
    worker: &mut Worker,
    run_seed: u64,
    began: Instant,
    work: impl FnOnce(&mut Tester) -> Result<(), Stop>,
) -> (Ledger, Result<(), Stop>) {
    let _span = tracing::debug_span!("pair", with = %one_line(&partner.name)).entered();
    let settings = Settings { threads: 2, runs: 1, ..job.settings.clone() };
    let mut runner = ProcessRunner::new(job, Some(partner), worker);
    let mut tester = super::tester(&mut runner, job, run_seed).since(began);
    (tester.settings, tester.name) = (&settings, format!("{} with {}", job.id, partner.name));
    tester.conditions.runs_tried_alone = 2;
    tester.ledger.partner = Some(Partner { name: partner.name.clone(), id: partner.id.clone(), starts_threads: true });
    let ended = work(&mut tester);
    (tester.ledger, ended)
}

pub fn stress(tester: &mut Tester, job: &Job) -> Result<(), Stop> {
    if pair::fails_after_the_other(tester)? {
        return Ok(());
    }
    let is_slow = tester.baseline.run_time.is_some_and(|time| time > SLOW_RUN);
    for engine in SAMPLERS.into_iter().filter(|engine| job.uses(*engine)) {
        // Real threads would only meet again what `explore` has found.
        if engine != Engine::Threads || tester.ledger.ids_where(Entry::is_open).is_empty() {
            let usual = if is_slow { usual_rounds(engine).div_ceil(10) } else { usual_rounds(engine) };
            pace::search(tester, engine, Some(job.settings.rounds.unwrap_or(usual)), None)?;
        }
    }
    triage::explain(tester)
}

fn runs_at_all(job: &Job) -> bool {
    job.skip_reason().is_none() && job.flavors.contains(&Flavor::Plain)
}

/// Of each test, or why it has none. Empty if the run was stopped first.
fn footprints_of(siblings: &[Job], worker: &mut Worker, run_seed: u64) -> Vec<Result<Footprint, String>> {
    let mut take = |job: &Job| {
        if !runs_at_all(job) {
            return Ok(Err("it does not run".to_owned()));
        }
        // Nothing says yet whether it writes a file or a port.
        let _lock = neighbours::lock(job, true)?;
        let mut runner = ProcessRunner::new(job, None, worker);
        let mut tester = super::tester(&mut runner, job, run_seed);
        // The round is that test's own first footprint, with a second run. Its own check judges what fails there.
        let seed = tester.conditions.seed;
        let setup = control::footprint_round(&tester, 2, seed);
        match (tester.observe(&setup), crate::interrupt::reason()) {
            (_, Some(reason)) => Err(Error::Setup(reason.to_owned())),
            (Err(Stop::Error(reason) | Stop::Skipped(reason)), None) => {
                Ok(Err(format!("it has no footprint: {reason}")))
            }
            (Ok(observation), None) => Ok(match observation.failures.first() {
                Some(failure) if failure.run.map_or(observation.runs == 0, |run| run == 0) => {
                    Err(format!("it failed alone, so its footprint is unknown: {}", failure.headline()))
                }
                _ => Ok(observation.footprint.unwrap_or_default()),
            }),
        }
    };
    let all = || siblings.iter().map(&mut take).collect();
    crate::cache::remembered(&("footprints", siblings.first().map(|job| &job.id)), all).unwrap_or_default()
}
