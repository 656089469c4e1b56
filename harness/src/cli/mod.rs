//! `cargo racehorse`.

mod doctor;
mod generate;
mod inherit;
mod keep;
pub mod libtest;
mod mutate;
mod replay;

use crate::error::{Context, Result};
use crate::model::Verdict;
use crate::plan::options::{Deny, Effort, Filter, Selection};
use crate::plan::{Plan, changes_since};
use crate::report::files::{self, Outputs};
use crate::report::mutants::Scores;
use crate::report::{Gate, Report, TestResult, merge, terminal};
use crate::source::changes::Changes;
use crate::status;
use crate::{dispatch, init};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use std::path::PathBuf;
use std::process::ExitCode;

/// Runs existing tests on many threads at once, many times, and says which ones race.
#[derive(Parser)]
#[command(name = "cargo-racehorse", bin_name = "cargo racehorse", version, args_conflicts_with_subcommands = true)]
#[command(
    after_help = "Exit codes: 0 gate passed, 1 gate failed, 2 bad usage or suite, 3 could not build or set up, 4 nothing checked."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: Run,
}

#[derive(Subcommand)]
enum Command {
    /// Stress the tests (the default)
    Run(Run),
    /// Print the id of each test that `run` would stress
    List(Run),
    /// Run the tests, and write a suite whose lists hold today's findings
    Init(init::Options),
    /// Show a finding again, or search for it once the code has changed
    Replay(replay::Options),
    /// Add a finding to the suite, for each later run to look for first
    Keep(keep::Options),
    /// Print the tests that --api writes, to keep and edit
    Generate(generate::Options),
    /// Weaken the code's locks and atomics one at a time, and say which of those bugs the tests catch
    Mutate(mutate::Options),
    /// Join the JSON reports of a run's shards into one verdict
    Merge(Merge),
    /// Try each engine, and say how to fix what does not work
    Doctor(doctor::Options),
    /// Print the JSON Schema of suites, of reports, or of `mutate`'s report
    Schema { of: Schema },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct Run {
    #[command(flatten)]
    filter: Filter,
    /// Only the tests that the changes since this git revision can affect
    #[arg(long, value_name = "REF", env = "RACEHORSE_CHANGED_SINCE")]
    changed_since: Option<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    effort: Effort,
    #[command(flatten)]
    ending: Ending,
}

#[derive(Args)]
struct Merge {
    #[arg(value_name = "REPORT.json", required = true)]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    deny: Deny,
    #[command(flatten)]
    least: mutate::Least,
    #[command(flatten)]
    ending: Ending,
}

#[derive(Args)]
struct Ending {
    #[command(flatten)]
    outputs: Outputs,
    /// Whether a run that checks nothing passes
    #[arg(long, value_name = "ACTION", default_value = "fail")]
    no_tests: NoTests,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum NoTests {
    Pass,
    Fail,
}

#[derive(Clone, Copy, ValueEnum)]
enum Schema {
    Suite,
    Report,
    Mutants,
}

/// CI systems often define a variable as empty to mean that it is not set.
fn ignoring_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty =
        |argument: &clap::Arg| argument.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    command
        .mut_args(|argument| if is_empty(&argument) { argument.env(None) } else { argument })
        .mut_subcommands(ignoring_empty_variables)
}

/// clap blames the flag for a bad value, even if the value came from the flag's variable.
fn naming_the_variable(mut error: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue};
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let variable = format!(
        "RACEHORSE_{}",
        flag.trim_start_matches('-').split([' ', '[']).next().unwrap_or_default().to_uppercase().replace('-', "_")
    );
    let value = error.get(ContextKind::InvalidValue).map(ToString::to_string);
    if value.zip(std::env::var(&variable).ok()).is_some_and(|(value, set)| set.contains(&value)) {
        error.insert(ContextKind::InvalidArg, ContextValue::String(variable));
    }
    error
}

fn parse<T: Parser>(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> Result<T, clap::Error> {
    let matches = ignoring_empty_variables(T::command()).try_get_matches_from(arguments);
    T::from_arg_matches(&matches.map_err(naming_the_variable)?)
}

pub fn main() -> ExitCode {
    // cargo passes the subcommand's name first.
    let arguments = std::env::args_os().enumerate().filter(|(index, argument)| *index != 1 || argument != "racehorse");
    let code = match parse::<Cli>(arguments.map(|(_, argument)| argument)) {
        Ok(cli) => dispatch(cli.command.unwrap_or(Command::Run(cli.run))),
        Err(error) if error.use_stderr() => error.exit(),
        Err(help) => {
            status::note_write("standard output", help.print());
            Ok(0)
        }
    };
    ExitCode::from(code.and_then(|code| status::check_output().map(|()| code)).unwrap_or_else(|error| {
        status::fail(&error);
        error.exit_code()
    }))
}

fn dispatch(command: Command) -> Result<u8> {
    let print = |text: String| {
        status::to_stdout(&text);
        Ok(0)
    };
    match command {
        Command::Run(options) => stress(&options),
        Command::List(options) => list(&options),
        Command::Init(options) => init::run(&options).map(|()| 0),
        Command::Replay(options) => replay::run(&options),
        Command::Keep(options) => keep::run(&options).map(|()| 0),
        Command::Generate(options) => generate::run(&options),
        Command::Doctor(options) => doctor::run(&options),
        Command::Mutate(options) => mutate::run(&options),
        Command::Merge(Merge { reports, least, ending, .. }) if reports.iter().all(|path| Scores::is_in(path)) => {
            mutate::finish(&Scores::merge(&reports)?, &least, &ending)
        }
        Command::Merge(Merge { reports, deny, ending, .. }) => {
            let reports =
                reports.into_iter().map(|path| Ok((path.clone(), merge::read(&path)?))).collect::<Result<_>>()?;
            let mut report = merge::merge(reports)?;
            report.deny(&deny.codes)?;
            let shown = report.tests.iter().filter(|test| terminal::is_worth_a_line(test, report.tests.len()));
            status::to_stdout(&shown.map(terminal::line).collect::<String>());
            ending.finish(&report)
        }
        Command::Schema { of } => {
            let schema = match of {
                Schema::Suite => crate::suite::schema(),
                Schema::Report => schemars::schema_for!(Report),
                Schema::Mutants => schemars::schema_for!(Scores),
            };
            print(serde_json::to_string_pretty(&schema).cannot("write the schema")? + "\n")
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-racehorse", &mut script);
            print(String::from_utf8_lossy(&script).into_owned())
        }
    }
}

impl Run {
    fn plan_and_changes(&self) -> Result<(Plan, Option<Changes>)> {
        let changes = changes_since(self.changed_since.as_deref(), &self.selection, &self.ending.outputs.paths())?;
        let mut plan = Plan::list(&self.selection, &self.effort)?;
        changes.iter().for_each(|changes| plan.skip_unaffected(changes));
        Ok((plan, changes))
    }
}

fn list(options: &Run) -> Result<u8> {
    let (plan, _) = options.plan_and_changes()?;
    let jobs = || plan.select(&options.filter).0.into_iter().map(|index| &plan.jobs[index]);
    let skipped = |reason: &String| format!(" (skipped: {})", crate::text::one_line(reason));
    status::to_stdout(
        &jobs()
            .map(|job| format!("{}{}\n", job.id, job.skip_reason().map(skipped).unwrap_or_default()))
            .collect::<String>(),
    );
    plan.warnings.iter().for_each(|warning| status::say("warning", warning));
    let unchecked = jobs().map(|job| {
        let reason = job.skip_reason().cloned().or_else(|| Some("it was only listed".to_owned()));
        TestResult { verdict: Verdict::Skipped, fails_gate: false, reason, ..TestResult::unchecked(job) }
    });
    options
        .ending
        .outputs
        .write(&Report { tests: unchecked.collect(), ..dispatch::gather(&plan, Vec::new(), None) })
        .map(|()| 0)
}

fn stress(options: &Run) -> Result<u8> {
    let (mut plan, _) = options.plan_and_changes()?;
    let (selected, shard) = plan.select(&options.filter);
    plan.build_for(&selected)?;
    let results = dispatch::check_showing_progress(&plan, &selected, dispatch::deadline_of(&plan));
    options.ending.finish(&dispatch::gather(&plan, results, shard))
}

impl Ending {
    fn finish(&self, report: &Report) -> Result<u8> {
        status::to_stdout(&(terminal::failures(report) + &terminal::summary(report)));
        let written = self.outputs.write(report);
        files::tell_github(report).and(written)?;
        Ok(match report.gate() {
            Gate::Failed => 1,
            Gate::NothingChecked if self.no_tests == NoTests::Fail => 4,
            Gate::NothingChecked | Gate::Passed => 0,
        })
    }
}
