//! `cargo racehorse keep`. It runs no test, so it does the same before and after the fix.

use super::replay::find_test;
use crate::check::token::Token;
use crate::error::{Context, Error, Result};
use crate::plan::Plan;
use crate::plan::options::{Effort, Selection};
use crate::report::files;
use crate::status;
use crate::suite::edit::{self, Changes};
use crate::suite::quoted;
use crate::suite::values::Pattern;
use crate::text::short_path;
use std::path::Path;

#[derive(clap::Args)]
pub struct Options {
    /// As a finding printed it
    token: String,
    /// What went wrong, for the suite's readers
    #[arg(long, value_name = "TEXT", env = "RACEHORSE_REASON")]
    reason: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(options: &Options) -> Result<()> {
    let token = Token::decode(&options.token).map_err(Error::Usage)?;
    if token.partner.is_some() {
        let message =
            "`keep` takes the failure of one test, and this is a pair's; `pairs: true` has each run look for it";
        return Err(Error::Usage(message.to_owned()));
    } else if token.mutant.is_some() {
        return Err(Error::Usage("this is a mutant's failure, which the code as it stands does not have".to_owned()));
    }
    let plan = Plan::list(&options.selection, &Effort { engines: vec![token.engine()], ..Effort::default() })?;
    let job = &plan.jobs[find_test(&plan, token.test)?];
    let suite = &job.group.suite;
    if suite.keys.regressions.iter().any(|entry| entry.token.0 == options.token) {
        status::say("Unchanged", "the suite already has this regression");
        return Ok(());
    }
    let (path, before) = match &suite.path {
        Some(path) => (path.clone(), std::fs::read_to_string(path).cannot(format_args!("read {}", short_path(path)))?),
        // Its name is that of the suite that stood in for it, so the tests keep their ids.
        None => {
            let home = job.group.origin.workspace().map_or(Path::new("."), |workspace| &workspace.root);
            (home.join("suites").join(format!("{}.yaml", suite.name)), "version: 1\n".to_owned())
        }
    };
    let has_a_namesake = plan.jobs.iter().any(|other| other.name == job.name && other.id != job.id);
    let test = if has_a_namesake { &job.id } else { &job.name };
    let mut entry = vec![("test", quoted(&Pattern::escape(test)))];
    entry.extend(options.reason.as_deref().map(|reason| ("reason", quoted(reason))));
    entry.push(("token", quoted(&options.token)));
    let after = edit::edit(&before, "regressions", &Changes { added: vec![entry], ..Changes::default() })
        .map_err(|why| Error::Usage(format!("{} cannot be edited: {why}", short_path(&path))))?;
    files::replace(&path, |out| out.write_all(after.as_bytes()))?;
    status::say("Kept", &format!("each run now looks for this failure of {test} first; commit {}", short_path(&path)));
    if let Some(reason) = job.skip_reason() {
        status::say("warning", &format!("the test is skipped, so no run looks yet: {reason}"));
    }
    Ok(())
}
