//! The source of each file, with a mark on each line that has mutants.

use super::{MutantResult, NO_PROOF, Outcome, Scores};
use crate::report::html::{COPYING, copyable, page, remarks};
use crate::text::{inert, one_line};
use maud::{Markup, PreEscaped, html};
use std::io::{self, Write};

/// Lines further than this from any mutant are folded away.
const CONTEXT: usize = 4;

fn class_of(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Caught => "good",
        Outcome::Missed => "bad",
        Outcome::Unshared | Outcome::Undecided => "odd",
    }
}

pub fn write(scores: &Scores, out: &mut dyn Write) -> io::Result<()> {
    let anchor = |mutant: &MutantResult| {
        format!(
            "f{}-{}",
            scores.files.keys().take_while(|file| **file != mutant.location.file).count(),
            mutant.location.line
        )
    };
    let misses: Vec<_> = scores.not_caught().collect();
    let body = html! {
        header {
            h1 { "racehorse mutants" }
            p { (scores.tally()) "; seed " (scores.seed) }
        }
        @if !misses.is_empty() {
            details.remarks open {
                summary { "Not caught (" (misses.len()) "): " (NO_PROOF) }
                ul.misses { @for mutant in &misses { li {
                    b class=(class_of(mutant.outcome)) { (mutant.outcome) } " "
                    a href={ "#" (anchor(mutant)) } { (one_line(&mutant.location.to_string())) } " "
                    code { (one_line(&mutant.function)) } ": " (mutant.what_changed())
                } } }
            }
        }
        (remarks("Unreached", scores.unreached_lines()))
        (remarks("Tests left out", scores.left_out_lines()))
        (remarks("Warnings", scores.warnings.clone()))
        (remarks("Not checked", scores.not_checked.iter().map(|item| format!("{}: {}", item.what, item.reason)).collect()))
        @for (number, (file, text)) in scores.files.iter().enumerate() {
            h2 { (one_line(file)) }
            (listing(scores, number, file, &inert(text)))
        }
        script { (PreEscaped(COPYING)) }
    };
    page(&scores.tally(), body, out)
}

fn listing(scores: &Scores, index: usize, file: &str, text: &str) -> Markup {
    let mutants: Vec<_> = scores.mutants.iter().filter(|mutant| mutant.location.file == file).collect();
    let unreached: Vec<_> = scores.unreached.iter().filter(|at| at.file == file).map(|at| at.line as usize).collect();
    let marked: Vec<_> =
        mutants.iter().map(|mutant| mutant.location.line as usize).chain(unreached.iter().copied()).collect();
    let lines: Vec<(usize, &str)> = (1..).zip(text.lines()).collect();
    let is_near = |number: usize| marked.iter().any(|line| number.abs_diff(*line) <= CONTEXT);
    let row = |&(number, line): &(usize, &str)| {
        let own: Vec<_> = mutants.iter().filter(|mutant| mutant.location.line as usize == number).collect();
        let code = html! { span.dim { (format!("{number:5}  ")) } (line) };
        html! {
            @if let Some(worst) = own.iter().map(|mutant| mutant.outcome).min() {
                details id={ "f" (index) "-" (number) } class={ "marked " (worst) } open[worst != Outcome::Caught] {
                    summary { code { (code) } @for mutant in &own { " " b class=(class_of(mutant.outcome)) { (mutant.change) " " (mutant.outcome) } } }
                    @for mutant in &own {
                        p { b { (mutant.what_changed()) } " (column " (mutant.column) "), " (mutant.outcome) @if mutant.outcome != Outcome::Caught { ";" } " " (one_line(&mutant.remark())) }
                        (copyable("replay", mutant.command.as_ref()))
                    }
                }
            } @else if unreached.contains(&number) { code.unreached { (code) "  " b.odd { "unreached" } } }
            @else { code { (code) } }
        }
    };
    html! {
        div.listing { @for stretch in lines.chunk_by(|a, b| is_near(a.0) == is_near(b.0)) {
            @if is_near(stretch[0].0) || stretch.len() <= CONTEXT { @for line in stretch { (row(line)) } }
            @else { details.folded { summary.dim { (stretch.len()) " lines" } @for line in stretch { (row(line)) } } }
        } }
    }
}
