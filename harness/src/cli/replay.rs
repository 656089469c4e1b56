//! `cargo racehorse replay`.

use super::{Ending, NoTests};
use crate::check::replay;
use crate::check::token::{Method, Token, digest_of_test};
use crate::error::{Error, Result};
use crate::model::Verdict;
use crate::plan::Plan;
use crate::plan::options::{Effort, Filter, Seed, Selection};
use crate::protocol::TaskMode;
use crate::report::files::Outputs;
use crate::report::terminal;
use crate::status;
use crate::suite::values::{Count, Span};
use std::time::Duration;

/// A search that checks a fix should try harder than the one that found the bug.
const SEARCH_BUDGET: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// As a finding printed it
    token: String,
    /// Run the failing round under this command, such as "gdb --args"
    #[arg(long, value_name = "COMMAND")]
    debugger: Option<String>,
    // The token names the test. These are accepted so that a run's flags and variables also serve for its replay.
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    effort: Effort,
    #[command(flatten)]
    outputs: Outputs,
}

pub fn run(options: &Options) -> Result<u8> {
    let token = Token::decode(&options.token).map_err(Error::Usage)?;
    let mut effort = Effort { engines: vec![token.engine()], ..options.effort.clone() };
    effort.budget = effort.budget.or(token.mutant.is_none().then_some(Span(SEARCH_BUDGET)));
    effort.memory_model = token.memory_model();
    effort.tasks = effort.tasks.or((token.tasks() == TaskMode::AnyOrder).then_some(true));
    effort.short_timeout = effort.short_timeout.or(token.short_timeout().map(Span));
    if let Method::Search { seed, threads, runs, .. } = token.method {
        effort =
            Effort { seed: Some(Seed::Fixed(seed)), threads: Some(Count(threads)), runs: Some(Count(runs)), ..effort };
    }
    let debugger = options.debugger.as_deref().map(|command| debugger(command, &token)).transpose()?;
    if effort.verbose {
        crate::verbose::turn_on();
    }
    let mut plan = Plan::list(&options.selection, &effort)?;
    let find = |digest| find_test(&plan, digest);
    let (index, partner) = (find(token.test)?, token.partner.map(find).transpose()?);
    let job = &mut plan.jobs[index];
    // The question is whether it fails, whatever the lists now say of that.
    (job.xfails, job.skip, job.ignored) = (Vec::new(), None, None);
    job.settings.rounds =
        effort.rounds.map(|rounds| rounds.0).or(job.settings.rounds.map(|rounds| rounds.saturating_mul(5).max(1000)));
    job.regressions.clear();
    plan.build_for(&[index])?;
    plan.deny_nothing();

    let partner = partner.map(|partner| &plan.jobs[partner]);
    let checked = replay(&plan, &plan.jobs[index], partner, &token, debugger.as_deref());
    status::to_stdout(&terminal::line(&checked.result));
    if checked.result.verdict == Verdict::Pass {
        status::say("Gone", "the failure did not show again");
    }
    let mut report = crate::dispatch::gather(&plan, vec![(index, checked)], None);
    // What else could be tested would only bury the answer.
    report.unshared.clear();
    Ending { outputs: options.outputs.clone(), no_tests: NoTests::Fail }.finish(&report)
}

pub fn find_test(plan: &Plan, digest: u32) -> Result<usize> {
    let foreign = "the token is for a test that is not here: it is from another project or suite, or the test was renamed; pass the flags of the run that printed it";
    plan.jobs.iter().position(|job| digest_of_test(&job.id) == digest).ok_or_else(|| Error::Usage(foreign.to_owned()))
}

fn debugger(command: &str, token: &Token) -> Result<Vec<String>> {
    if !matches!(token.method, Method::Schedule(_)) {
        return Err(Error::Usage(
            "--debugger needs a token that holds a schedule, and this one names a search".to_owned(),
        ));
    }
    shlex::split(command)
        .filter(|words| !words.is_empty())
        .ok_or_else(|| Error::Usage("--debugger needs a command".to_owned()))
}
