//! Mutants as text for a terminal or a log. No line starts with text that a test chose.

use super::{MutantResult, NO_PROOF, Outcome, Scores};
use crate::report::terminal::{BOLD, DIM, MOST_PASSES_LISTED, list, not_checked};
use crate::text::one_line;
use anstyle::{AnsiColor, Style};

const MOST_MISSES: usize = 10;

fn style_of(outcome: Outcome) -> Style {
    let color = match outcome {
        Outcome::Caught => AnsiColor::Green,
        Outcome::Missed => AnsiColor::Red,
        Outcome::Unshared | Outcome::Undecided => AnsiColor::Yellow,
    };
    color.on_default().bold()
}

/// For a run of so many mutants.
pub fn is_worth_a_line(mutants: usize) -> bool {
    mutants <= MOST_PASSES_LISTED
}

pub fn line(mutant: &MutantResult) -> String {
    let (style, what) = (style_of(mutant.outcome), one_line(&mutant.mutant().to_string()));
    let by: String = if mutant.outcome == Outcome::Caught {
        one_line(&mutant.remark()).chars().take(160).collect()
    } else {
        String::new()
    };
    format!("{style}{:>12}{style:#} {what} {DIM}[{:.2}s]{DIM:#} {by}", mutant.outcome, mutant.seconds)
        .trim_end()
        .to_owned()
        + "\n"
}

/// `least` is the score that was asked for.
pub fn summary(scores: &Scores, least: Option<f64>) -> String {
    let mut text = String::new();
    for mutant in scores.not_caught().take(MOST_MISSES) {
        let (style, place) =
            (style_of(mutant.outcome), one_line(&format!("{} at {}", mutant.function, mutant.location)));
        text += &format!("\n{style}{}{style:#}: {BOLD}{place}{BOLD:#}: {}\n", mutant.outcome, mutant.what_changed());
        text += &format!(
            "    {DIM}|{DIM:#} {}\n    {}\n",
            one_line(scores.source_at(&mutant.location)),
            one_line(&mutant.remark())
        );
    }
    let misses = scores.not_caught().count();
    let remarks = [
        (misses > MOST_MISSES)
            .then(|| format!("{} more were not caught; --json or --html shows them all", misses - MOST_MISSES)),
        (misses > 0).then(|| NO_PROOF.to_owned()),
        (misses < scores.mutants.len())
            .then(|| "--json or --html has the replay of each mutant that was caught".to_owned()),
    ];
    let yellow = style_of(Outcome::Undecided);
    let (style, ending) = match scores.score().zip(least) {
        Some((score, least)) if score < least => (style_of(Outcome::Missed), format!(": under the least of {least}%")),
        _ if scores.mutants.is_empty() => (yellow, ": nothing to mutate".to_owned()),
        _ => (style_of(Outcome::Caught), String::new()),
    };
    let shard =
        scores.shard.as_ref().map(|shard| format!("; shard {} of {}", shard.index, shard.count)).unwrap_or_default();
    let lists = [
        list("warning", yellow, &scores.warnings),
        list("not checked", yellow, &not_checked(&scores.not_checked)),
        list("left out", yellow, &scores.left_out_lines()),
        list("unreached", yellow, &scores.unreached_lines()),
        list("note", BOLD, &Vec::from_iter(remarks.into_iter().flatten())),
    ];
    format!(
        "{text}\n{}{style}{:>12}{style:#} {}{shard}; seed {}{style}{ending}{style:#}\n",
        lists.concat(),
        "Summary",
        scores.tally(),
        scores.seed
    )
}
