//! Runs a crate's own loom models, each once and in its own process.

use crate::ledger::{Entry, Ledger, Purpose, SearchRecord};
use crate::model::{Engine, Flavor, Gap, OUT_OF_TIME, Rule, Shape, Stop, Stopped};
use crate::plan::Job;
use crate::round::{Observation, Runner, Setup};
use crate::triage::Case;

pub fn run_models(case: &mut Case, runner: &mut dyn Runner, job: &Job) -> Result<(), Stop> {
    let (first_new, setup) = (case.ledger.next_id(), Setup::new(Flavor::Loom, Shape::ONCE, 0));
    let observation = case.lab(runner).run(&setup, Purpose::Search(Engine::Loom, 1))?;
    let (ledger, models) = (&mut case.ledger, &observation.models);
    for id in ledger.ids_since(first_new) {
        // loom has said all that there is to say of its failures.
        ledger.mark_examined(id);
        ledger.mark_explained(id);
    }
    if !models.bounds.is_empty() {
        ledger.runs += models.executions.max(1);
        ledger.searches.push(SearchRecord {
            rounds: 1,
            stopped: stopped(&observation),
            ..SearchRecord::new(Engine::Loom)
        });
        return Ok(());
    } else if !observation.failures.is_empty() && !models.used_loom_outside {
        ledger.note("it fails under `--cfg loom` before any model begins");
        ledger.alone.never_passed = true;
        return Ok(());
    }
    for id in ledger.ids_since(first_new) {
        ledger.confirm(id, Rule::Machine, "under `--cfg loom`, loom's types work only inside a model");
    }
    let what = format!("tests of {} that run no loom model, under loom", job.group.source_name);
    ledger.leave_unchecked(Gap::NoLoomModel, what, "loom checks only its models");
    let has_a_result = !ledger.searches.is_empty() || !ledger.ids_where(Entry::is_open).is_empty();
    if has_a_result { Ok(()) } else { Err(Stop::Skipped("it runs no loom model".to_owned())) }
}

/// For a check that `--max-time` ends before its models do.
pub fn leave_out(ledger: &mut Ledger, job: &Job) {
    if job.uses(Engine::Loom) {
        ledger.leave_unchecked(Gap::MaxTime, format!("{} under {}", job.id, Engine::Loom), OUT_OF_TIME);
    }
}

fn stopped(Observation { models, failures, .. }: &Observation) -> Stopped {
    if !failures.is_empty() {
        Stopped::ModelFailed
    } else if models.ran_out_of_time {
        Stopped::BudgetSpent
    } else if models.completed < models.bounds.len() {
        Stopped::ModelLimit
    } else {
        Stopped::ModelSearched { preemption_bound: models.bounds.iter().flatten().min().copied() }
    }
}
