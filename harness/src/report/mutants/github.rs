//! GitHub Actions: a warning on each line whose mutant was not caught, and a step summary.

use super::{NO_PROOF, Scores};
use crate::report::github::{MOST_ANNOTATIONS, escape_data, escape_property, fill_summary, literal, place_in_checkout};

pub fn annotations(scores: &Scores) -> String {
    let misses = scores
        .not_caught()
        .map(|one| (&one.location, format!("{}: {}", one.outcome, one.what_changed()), one.remark()));
    let unreached =
        scores.unreached.iter().map(|at| (at, "unreached".to_owned(), "no test reaches this line".to_owned()));
    let annotation = |(at, title, text): (_, String, String)| {
        format!(
            "::warning {}title={}::{}\n",
            place_in_checkout(at).unwrap_or_default(),
            escape_property(&title),
            escape_data(&text)
        )
    };
    misses.chain(unreached).take(MOST_ANNOTATIONS).map(annotation).collect()
}

pub fn step_summary(scores: &Scores) -> String {
    let misses = scores
        .not_caught()
        .map(|one| format!("{} at {}: {}; {}", one.outcome, one.location, one.what_changed(), one.remark()));
    let left_out = scores.left_out_lines().into_iter().map(|line| format!("Left out: {line}"));
    let lines = misses
        .chain(scores.unreached_lines().into_iter().map(|line| format!("unreached at {line}")))
        .chain(left_out)
        .map(|line| format!("- {}\n", literal(&line)));
    fill_summary(format!("## racehorse mutants\n\n{}. Note that {NO_PROOF}.\n\n", scores.tally()), lines)
}
