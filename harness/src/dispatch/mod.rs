//! Checks the selected tests on a few workers, and gathers the report.

mod deadline;
pub mod mutants;
mod workers;

use crate::check::{Checked, unexercised};
use crate::model::{Engine, MemoryModel};
use crate::plan::{Job, Plan, Shard};
use crate::report::{Report, SuppressionUse, TestResult, VERSION, terminal};
use crate::status;
pub use deadline::Deadline;
use std::sync::Arc;
pub use workers::workers_for;

/// `--max-time`, from now.
pub fn deadline_of(plan: &Plan) -> Deadline {
    Deadline::after(plan.effort.max_time.map(|time| time.0))
}

/// `on_result` gets each result as it comes, with its place in `selected`. The report keeps that order.
pub fn execute(
    plan: &Plan,
    selected: &[usize],
    shard: Option<Shard>,
    on_result: impl Fn(usize, &TestResult) + Sync,
) -> Report {
    gather(plan, check_all(plan, selected, deadline_of(plan), on_result), shard)
}

/// Prints a line for each result as it comes.
pub fn check_showing_progress(plan: &Plan, selected: &[usize], deadline: Deadline) -> Vec<(usize, Checked)> {
    let bar = status::progress(selected.len());
    check_all(plan, selected, deadline, |_, result| {
        if plan.effort.verbose || terminal::is_worth_a_line(result, selected.len()) {
            status::to_stdout(&terminal::line(result));
        }
        bar.inc(1);
    })
}

/// Each result comes with the index of its job. With pairs, a test may gain a finding after `on_result` has seen it.
pub fn check_all(
    plan: &Plan,
    selected: &[usize],
    deadline: Deadline,
    on_result: impl Fn(usize, &TestResult) + Sync,
) -> Vec<(usize, Checked)> {
    if plan.effort.verbose {
        crate::verbose::turn_on();
    }
    let mut results = workers::check_all(plan, selected, deadline, on_result);
    results.sort_by_key(|(place, _)| *place);
    let mut results: Vec<_> = results.into_iter().map(|(place, checked)| (selected[place], checked)).collect();
    let for_others: Vec<_> =
        results.iter_mut().flat_map(|(_, checked)| std::mem::take(&mut checked.for_others)).collect();
    for (id, finding) in for_others {
        if let Some((index, owner)) = results.iter_mut().find(|(_, checked)| checked.result.id == id) {
            owner.take_over(&plan.jobs[*index], finding);
        }
    }
    results
}

/// Each result comes with the index of its job.
pub fn gather(plan: &Plan, results: Vec<(usize, Checked)>, shard: Option<Shard>) -> Report {
    let functions = unexercised::synchronising(plan, &results, plan.has_every_test(results.len(), shard.as_ref()));
    let mut report = Report {
        unshared: functions.unshared,
        shared_functions: functions.shared,
        shared_lines: functions.shared_lines,
        tests_that_could_pair: unexercised::tests_that_could_pair(plan, &results),
        version: VERSION,
        not_checked: plan.not_checked.clone(),
        warnings: plan.warnings.clone(),
        seed: plan.seed,
        shard,
        ..Report::default()
    };
    for suite in &plan.suites {
        let has_a_detector = |job: &Job, checked: &Checked| {
            let ran = |engine| checked.result.engines.iter().any(|result| result.name == engine);
            ran(Engine::Tsan) || ran(Engine::Explore) && job.settings.memory_model == MemoryModel::C11
        };
        let own: Vec<_> = results
            .iter()
            .filter(|(job, checked)| {
                Arc::ptr_eq(&plan.jobs[*job].group.suite, suite) && has_a_detector(&plan.jobs[*job], checked)
            })
            .collect();
        let entries = suite.keys.suppressions.iter().enumerate().filter(|_| !own.is_empty());
        report.suppressions.extend(entries.map(|(index, entry)| {
            SuppressionUse {
                suite: suite.name.clone(),
                pattern: entry.race.iter().chain(&entry.deadlock).map(|pattern| &*pattern.text).collect(),
                reason: entry.reason.0.clone(),
                hits: own
                    .iter()
                    .flat_map(|(_, checked)| &checked.suppressed)
                    .filter(|(used, _)| *used == index)
                    .map(|(_, hits)| hits)
                    .sum(),
            }
        }));
    }
    for (_, checked) in results {
        report.tests.push(checked.result);
        report.not_checked.extend(checked.not_checked);
    }
    report.remove_repeats();
    report
}
