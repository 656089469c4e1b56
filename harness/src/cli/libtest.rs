//! The face that `cargo test` and nextest see: libtest's flags and output, through libtest-mimic.

mod json;

use super::inherit;
use crate::error::{Error, Result};
use crate::model::Verdict;
use crate::plan::options::{Effort, Filter, Partition, Selection};
use crate::plan::{Plan, Shard, changes_since};
use crate::report::files::{self, Outputs};
use crate::report::{Gate, Report, TestResult, merge, terminal};
use crate::status;
use crate::suite::MOST_THREADS;
use crate::suite::values::Count;
use crate::{cache, dispatch};
use clap::Parser;
use libtest_mimic::{Arguments, ColorSetting, Completion, FormatSetting, Trial};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// libtest's code for any failure.
const FAILURE: u8 = 101;
/// We do the filtering, since a filter may match a name or an id. libtest-mimic only counts these.
const FILTERED_OUT: &str = "\0";

/// libtest's stable flags, and the unstable ones that IDEs pass. libtest-mimic's own parser lacks some.
#[derive(Parser)]
#[command(
    args_override_self = true,
    about = "Stresses this package's tests. RACEHORSE_* variables set what `cargo racehorse --help` lists as flags."
)]
struct Flags {
    filters: Vec<String>,
    #[arg(long)]
    exact: bool,
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    #[arg(long, conflicts_with = "include_ignored")]
    ignored: bool,
    #[arg(long)]
    include_ignored: bool,
    #[arg(long)]
    list: bool,
    #[arg(long)]
    test: bool,
    #[arg(long)]
    bench: bool,
    #[arg(long, alias = "no-capture")]
    nocapture: bool,
    #[arg(long)]
    show_output: bool,
    #[arg(short, long)]
    quiet: bool,
    #[arg(long, value_name = "N", env = "RUST_TEST_THREADS")]
    test_threads: Option<Count<MOST_THREADS>>,
    #[arg(long, value_name = "PATH")]
    logfile: Option<String>,
    #[arg(long)]
    color: Option<ColorSetting>,
    #[arg(long)]
    format: Option<FormatSetting>,
    #[arg(long)]
    report_time: bool,
    /// Has no effect: nothing here needs a nightly
    #[arg(short = 'Z', value_name = "FLAG", value_parser = ["unstable-options"])]
    unstable: Option<String>,
}

/// Our own settings, which here can only come from variables.
#[derive(Parser)]
struct Variables {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    effort: Effort,
    #[arg(long, env = "RACEHORSE_PARTITION")]
    partition: Option<Partition>,
    #[arg(long, env = "RACEHORSE_CHANGED_SINCE")]
    changed_since: Option<String>,
    #[command(flatten)]
    outputs: Outputs,
}

pub fn main() -> ExitCode {
    let stated = std::env::var(inherit::STATED).unwrap_or_default();
    let Some(stated) = shlex::split(&stated) else {
        status::fail(&Error::Usage(format!("the variable {} has an unclosed quote", inherit::STATED)));
        return ExitCode::from(FAILURE);
    };
    let words = std::iter::once(inherit::STATED).chain(stated.iter().map(String::as_str)).map(Into::into);
    let parsed =
        super::parse::<Flags>(std::env::args_os()).and_then(|flags| Ok((flags, super::parse::<Variables>(words)?)));
    let (flags, variables) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return ExitCode::from(if error.print().is_ok() && !error.use_stderr() { 0 } else { FAILURE }),
    };
    match run(&flags, variables, !stated.is_empty()).and_then(|passed| status::check_output().map(|()| passed)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(FAILURE),
        Err(error) => {
            status::fail(&error);
            ExitCode::from(FAILURE)
        }
    }
}

impl Flags {
    fn for_mimic(&self) -> Arguments {
        Arguments {
            list: self.list,
            quiet: self.quiet,
            logfile: self.logfile.clone(),
            color: self.color,
            format: self.format,
            skip: vec![FILTERED_OUT.to_owned()],
            test_threads: Some(1),
            ..Arguments::default()
        }
    }

    fn prints_json(&self) -> bool {
        self.format == Some(FormatSetting::Json) && self.logfile.is_none()
    }

    fn shows_passes(&self) -> bool {
        self.nocapture || self.show_output
    }
}

/// True if the gate passed.
fn run(flags: &Flags, variables: Variables, build_is_stated: bool) -> Result<bool> {
    if flags.bench && !flags.test {
        return Ok(!libtest_mimic::run(&flags.for_mimic(), Vec::new()).has_failed());
    }
    let outer_run = std::env::var("NEXTEST_RUN_ID")
        .ok()
        .filter(|_| !flags.list)
        .map(|id| cache::share_within_run(&id))
        .transpose()?;
    let effort = Effort { jobs: variables.effort.jobs.or(flags.test_threads), ..variables.effort };
    let selection = inherit::selection(variables.selection, build_is_stated)?;
    let changes = changes_since(variables.changed_since.as_deref(), &selection, &variables.outputs.paths())?;
    let mut plan = Plan::list(&selection, &effort)?;
    changes.iter().for_each(|changes| plan.skip_unaffected(changes));
    let targets: Vec<_> = plan.jobs.iter().filter_map(|job| job.group.origin.cargo_target()).collect();
    let gaps = inherit::not_inherited(&targets);
    if !gaps.is_empty() {
        let mut groups: Vec<_> = plan.jobs.iter().map(|job| Arc::clone(&job.group)).collect();
        groups.dedup_by_key(|group| group.number);
        groups.iter().for_each(|group| plan.leave_unchecked(&group.suite, &group.source, gaps.clone()));
    }
    let filter = Filter {
        filters: flags.filters.clone(),
        exact: flags.exact,
        skips: flags.skip.clone(),
        partition: variables.partition,
    };
    let (mut selected, shard) = plan.select(&filter);
    if flags.ignored {
        // nextest learns from this list which tests not to start.
        selected.retain(|index| plan.jobs[*index].ignored.is_some() || flags.list && plan.jobs[*index].skip.is_some());
    }
    if flags.ignored || flags.include_ignored {
        plan.jobs.iter_mut().for_each(|job| job.ignored = None);
    }
    // Under nextest, a build that waited for the first test would count against that test's time.
    if !flags.list || std::env::var_os("NEXTEST").is_some() && !flags.ignored {
        plan.build_for(&selected)?;
    }
    if flags.list && flags.prints_json() {
        json::list(&selected.iter().map(|index| &plan.jobs[*index]).collect::<Vec<_>>());
        return Ok(true);
    } else if flags.list {
        let trials = selected.iter().map(|index| Trial::test(&plan.jobs[*index].id, || Ok(())));
        return Ok(!libtest_mimic::run(&flags.for_mimic(), trials.collect()).has_failed());
    }

    let (report, failed_already) = if flags.prints_json() {
        run_printing_json(flags, &plan, &selected, shard)
    } else {
        run_printing_text(flags, &plan, &selected, shard)?
    };
    // A pair can fail a test whose own line has already said `ok`.
    for test in report.tests.iter().filter(|test| test.fails_gate && !failed_already.contains(&test.id)) {
        status::to_stderr(&format!("{}\n", terminal::details(test)));
    }
    let passed = failed_already.is_empty() && report.gate() != Gate::Failed;
    if outer_run.is_none() || !passed {
        status::to_stderr(&terminal::summary(&report));
    }
    match outer_run {
        Some(folder) => add_to_outer_report(&folder, &plan, report, &variables.outputs)?,
        None => variables.outputs.write(&report).and_then(|()| files::tell_github(&report))?,
    }
    Ok(passed)
}

/// Also returns the ids of the tests that it showed as failed.
fn run_printing_text(
    flags: &Flags,
    plan: &Plan,
    selected: &[usize],
    shard: Option<Shard>,
) -> Result<(Report, HashSet<String>)> {
    let (senders, receivers): (Vec<_>, Vec<_>) = selected.iter().map(|_| mpsc::channel()).unzip();
    let own = selected
        .iter()
        .zip(receivers)
        .map(|(index, result)| trial(&plan.jobs[*index].id, result, flags.shows_passes()));
    let trials = own.chain((selected.len()..plan.jobs.len()).map(|_| Trial::test(FILTERED_OUT, || Ok(())))).collect();
    let failed = Mutex::new(HashSet::new());
    let report = std::thread::scope(|scope| {
        let failed = &failed;
        // The senders move, so that no trial waits for ever if this thread panics.
        let report = scope.spawn(move || {
            dispatch::execute(plan, selected, shard, |place, result| {
                if result.fails_gate {
                    failed.lock().unwrap_or_else(PoisonError::into_inner).insert(result.id.clone());
                }
                let _ = senders[place].send(result.clone());
            })
        });
        let conclusion = libtest_mimic::run(&flags.for_mimic(), trials);
        report.join().ok().map(|report| (report, conclusion))
    });
    let failed = failed.into_inner().unwrap_or_else(PoisonError::into_inner);
    match report {
        Some((report, conclusion)) if conclusion.has_failed() != failed.is_empty() => Ok((report, failed)),
        _ => Err(Error::Setup("racehorse itself failed".to_owned())),
    }
}

/// A program cannot be told later that `ok` was wrong. So where pairs may still fail a test, all results wait.
fn run_printing_json(
    flags: &Flags,
    plan: &Plan,
    selected: &[usize],
    shard: Option<Shard>,
) -> (Report, HashSet<String>) {
    let (events, start) =
        (json::Events { shows_passes: flags.shows_passes(), reports_time: flags.report_time }, Instant::now());
    let waits = selected.iter().any(|index| plan.jobs[*index].settings.pairs);
    events.begin(selected.len());
    let report = dispatch::execute(plan, selected, shard, |_, result| {
        if !waits {
            events.test(result);
        }
    });
    if waits {
        report.tests.iter().for_each(|result| events.test(result));
    }
    events.end(&report, plan.jobs.len() - selected.len(), start.elapsed());
    let failed = report.tests.iter().filter(|test| test.fails_gate).map(|test| test.id.clone()).collect();
    (report, failed)
}

fn trial(id: &str, result: Receiver<TestResult>, shows_passes: bool) -> Trial {
    Trial::ignorable_test(id, move || {
        let result = result.recv().map_err(|_| "racehorse stopped before it reached this test")?;
        if result.fails_gate {
            return Err(terminal::plain(&terminal::details(&result)).into());
        } else if result.verdict == Verdict::Skipped {
            return Ok(Completion::ignored_with(crate::text::one_line(&result.headline())));
        } else if shows_passes {
            status::to_stderr(&terminal::line(&result));
        }
        Ok(Completion::Completed)
    })
}

/// nextest runs each test in a process of its own. Each adds its result, and writes the reports so far.
fn add_to_outer_report(folder: &Path, plan: &Plan, own: Report, outputs: &Outputs) -> Result<()> {
    if outputs.is_empty() {
        return Ok(());
    }
    let (path, _lock) = (folder.join("report.json"), cache::Lock::exclusive(&folder.join("report.lock"))?);
    let mut report = if path.exists() {
        merge::read(&path)?
    } else {
        Report { tests: Vec::new(), suppressions: Vec::new(), ..own.clone() }
    };
    // A retry replaces the earlier attempt.
    let is_retried = |known: &mut TestResult| own.tests.iter().any(|test| test.id == known.id);
    for attempt in report.tests.extract_if(.., is_retried) {
        report.not_checked.retain(|gap| !attempt.denied.contains(gap));
    }
    let denied_by_others = report.tests.iter().flat_map(|test| test.denied.clone());
    report.not_checked.extend(denied_by_others);
    report.absorb(own);
    report.remove_repeats();
    let order: HashMap<_, _> = plan.jobs.iter().enumerate().map(|(index, job)| (&job.id, index)).collect();
    report.tests.sort_by_key(|test| order.get(&test.id).copied());
    files::replace(&path, |out| files::json(&report, out))?;
    outputs.write(&report)
}
