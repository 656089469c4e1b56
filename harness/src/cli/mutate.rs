//! `cargo racehorse mutate`.

use super::{Ending, NoTests, Run};
use crate::error::{Error, Result};
use crate::report::files;
use crate::report::mutants::{Scores, terminal};
use crate::{dispatch, status};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    least: Least,
    #[command(flatten)]
    run: Run,
}

#[derive(clap::Args)]
pub(super) struct Least {
    /// Exit with 1 if fewer than so many percent of the mutants are caught
    #[arg(long, value_name = "PERCENT", env = "RACEHORSE_MIN_SCORE", value_parser = percent)]
    min_score: Option<f64>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("expected a number from 0 to 100")
}

pub fn run(Options { least, run }: &Options) -> Result<u8> {
    let (mut plan, changes) = run.plan_and_changes()?;
    let lines = changes.as_ref().map(|changes| changes.lines()).transpose()?;
    let scores = dispatch::mutants::execute(&mut plan, &run.filter, lines.as_ref())?;
    if let Some(reason) = crate::interrupt::reason() {
        return Err(Error::Setup(reason.to_owned()));
    }
    finish(&scores, least, &run.ending)
}

pub(super) fn finish(scores: &Scores, least: &Least, ending: &Ending) -> Result<u8> {
    // One shard's score says little of the run's.
    let least = least.min_score.filter(|_| scores.shard.is_none());
    status::to_stdout(&terminal::summary(scores, least));
    let written = ending.outputs.write(scores);
    files::tell_github(scores).and(written)?;
    // A change need not touch any locking. But locking that no test reaches is not thereby tested.
    let changes_no_locking = scores.only_changed_lines && scores.unreached.is_empty();
    let may_be_empty = changes_no_locking
        || ending.no_tests == NoTests::Pass
        || scores.shard.as_ref().is_some_and(|shard| shard.has_work);
    Ok(match scores.score() {
        Some(score) if least.is_some_and(|least| score < least) => 1,
        _ if scores.mutants.is_empty() && !may_be_empty => 4,
        _ => 0,
    })
}
