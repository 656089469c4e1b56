//! Results as text for a terminal or a log. No line starts with text that a test chose.

use super::{Coverage, Finding, Gate, Report, SetAside, TestResult, deny, schedule};
use crate::model::{Kind, Location, NotChecked, Unshared, Verdict};
use crate::text::{count, inert, one_line};
use anstyle::{AnsiColor, Style};
use std::collections::BTreeSet;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
const MOST_FINDINGS: usize = 5;
const MOST_FURTHER_RACES: usize = 5;
const MOST_OUTPUT_LINES: usize = 30;
const MOST_WITH_ONE_REASON: usize = 3;
/// In a larger run, a test that just passes gets no line.
pub(super) const MOST_PASSES_LISTED: usize = 30;
const MOST_UNSHARED: usize = 5;
const MOST_LIST_LINES: usize = 20;

fn style_of(test: &TestResult) -> Style {
    let color = match test.verdict {
        _ if test.fails_gate => AnsiColor::Red,
        Verdict::Pass => AnsiColor::Green,
        _ => AnsiColor::Yellow,
    };
    color.on_default().bold()
}

/// How much was tried, such as `412 runs; threads 2 rounds, explore 9 rounds`.
pub fn effort(test: &TestResult) -> String {
    let engines = test.engines.iter().map(|engine| {
        let covered = engine.covered.map(|covered| format!("covered {covered}"));
        let remarks: Vec<_> = covered.into_iter().chain((!engine.complete).then(|| "cut short".to_owned())).collect();
        let remarks = if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) };
        format!("{} {}{remarks}", engine.name, count(engine.rounds, "round"))
    });
    std::iter::once(count(test.runs, "run")).chain(engines).collect::<Vec<_>>().join(", ")
}

/// For a run of so many tests.
pub fn is_worth_a_line(test: &TestResult, tests: usize) -> bool {
    tests <= MOST_PASSES_LISTED || test.fails_gate || test.verdict != Verdict::Pass || !remarks(test).is_empty()
}

pub fn line(test: &TestResult) -> String {
    let (style, headline) = (style_of(test), test.headline());
    let about = if headline.is_empty() { effort(test) } else { one_line(&headline).chars().take(160).collect() };
    // A test that fails the gate gets its details later.
    let remarks = if test.fails_gate { Vec::new() } else { remarks(test) };
    let notes: String = remarks.iter().map(|(label, text)| format!("{label:>12} {}\n", indented(text))).collect();
    format!(
        "{style}{:>12}{style:#} {} {DIM}[{:.2}s]{DIM:#} {about}\n{notes}",
        test.verdict,
        one_line(&test.id),
        test.seconds
    )
}

/// What a reader has to know even of a green test, each with its label.
pub fn remarks(test: &TestResult) -> Vec<(&'static str, String)> {
    let notes = test.notes.iter().map(|note| ("note", note.clone()));
    let all = test.findings.iter().flat_map(|finding| std::iter::once(finding).chain(&finding.also));
    let broadly_excused = all.filter(|finding| finding.xfail == Some(Coverage::Broad));
    let excused = broadly_excused.map(|finding| {
        ("excused", in_brief(finding.kind, &finding.location, &finding.with, finding.count, &finding.message))
    });
    notes.chain(excused).chain(test.set_aside.iter().map(|item| ("set aside", set_aside(item)))).collect()
}

pub fn set_aside(item: &SetAside) -> String {
    let failure = in_brief(item.kind, &item.location, &item.with, item.count, &item.message);
    format!("{failure}; {}: {}", item.rule, item.evidence)
}

fn in_brief(kind: Kind, location: &Option<Location>, with: &Option<String>, times: u64, message: &str) -> String {
    let headline: String = crate::text::first_line(message).chars().take(160).collect();
    format!("{kind}{}, {} ({headline})", whereabouts(location, with), count(times, "time"))
}

fn whereabouts(location: &Option<Location>, with: &Option<String>) -> String {
    let at = location.as_ref().map(|location| format!(" at {location}")).unwrap_or_default();
    at + &with.as_ref().map(|other| format!(" with {other}")).unwrap_or_default()
}

fn quoted(text: &str) -> String {
    inert(text).lines().map(|line| format!("    {DIM}|{DIM:#} {line}\n")).collect()
}

fn labelled(label: &str, text: &str) -> String {
    format!("    {BOLD}{label}:{BOLD:#} {}\n", one_line(text))
}

pub fn details(test: &TestResult) -> String {
    let style = style_of(test);
    let mut text =
        format!("{style}{}{style:#}: {BOLD}{}{BOLD:#} ({})\n", test.verdict, one_line(&test.id), effort(test));
    text.extend(test.reason.as_deref().map(quoted));
    text.extend(test.denied.iter().map(|gap| labelled("denied", &deny::why(gap))));
    text.extend(remarks(test).iter().map(|(label, remark)| labelled(label, remark)));
    let failures = test.failures();
    for findings in failures.iter().take(MOST_FINDINGS) {
        text += &(heading(findings) + &evidence(findings[0]));
    }
    if let Some(more @ 1..) = failures.len().checked_sub(MOST_FINDINGS) {
        text += &format!("\n  and {}, which --json or --html shows\n", count(more, "more finding"));
    }
    text
}

/// Such as `explore, 4 times; threads, 1 time`.
pub fn sightings(findings: &[&Finding]) -> String {
    let each =
        findings.iter().map(|finding| format!("{}, {}", one_line(&finding.engine), count(finding.count, "time")));
    each.collect::<Vec<_>>().join("; ")
}

fn heading(findings: &[&Finding]) -> String {
    let finding = findings[0];
    format!(
        "\n  {BOLD}{}{}{BOLD:#} ({}{})\n",
        finding.kind,
        one_line(&whereabouts(&finding.location, &finding.with)),
        sightings(findings),
        if finding.xfail.is_some() { ", on the xfail list" } else { "" },
    )
}

pub fn places(verb: &str, locations: &BTreeSet<Location>) -> String {
    let shown: Vec<_> = locations.iter().take(4).map(Location::to_string).collect();
    if shown.is_empty() { String::new() } else { format!("; {verb} at {}", shown.join(", ")) }
}

pub fn shared_label(finding: &Finding) -> &'static str {
    if finding.on_repeat {
        "left behind"
    } else if finding.conflict {
        "conflict over"
    } else {
        "shared"
    }
}

pub fn shared_text(shared: &crate::model::Shared) -> String {
    let declared = shared.declared.as_ref().map(|location| format!(", declared at {location}")).unwrap_or_default();
    format!("{shared}{declared}{}{}", places("written", &shared.written_at), places("read", &shared.read_at))
}

fn evidence(finding: &Finding) -> String {
    let mut text = quoted(&finding.message);
    if let Some(headline) = finding.also_headline() {
        let rest = if finding.also.len() > MOST_FURTHER_RACES { "; --json or --html shows them all" } else { "" };
        let lines: Vec<_> = finding.also_lines().take(MOST_FURTHER_RACES).collect();
        text += &(labelled("also", &(headline + rest)) + &quoted(&lines.join("\n")));
    }
    text.extend(finding.shared.iter().map(|shared| labelled(shared_label(finding), &shared_text(shared))));
    text.extend(
        finding.schedule.as_ref().map(|table| labelled("schedule", &schedule::shape(table)) + &schedule::rows(table)),
    );
    for stack in &finding.stacks {
        text += &labelled("stack", &stack.title);
        for frame in &stack.frames {
            let at =
                frame.location.as_ref().map(|location| format!(" {DIM}at {}{DIM:#}", one_line(&location.to_string())));
            text += &format!("      in {}{}\n", one_line(&frame.function), at.unwrap_or_default());
        }
    }
    let lines: Vec<_> = finding.output.trim().lines().map(|line| line.chars().take(400).collect::<String>()).collect();
    let only_repeats_the_panic = lines.iter().all(|line| {
        line.starts_with("thread '") && line.contains("' panicked at ") || finding.message.contains(line.as_str())
    });
    if !only_repeats_the_panic {
        let left_out = lines.len().saturating_sub(MOST_OUTPUT_LINES);
        text += &labelled(
            "output",
            &if left_out > 0 { format!("the last {MOST_OUTPUT_LINES} lines") } else { count(lines.len(), "line") },
        );
        text += &quoted(&lines[left_out..].join("\n"));
    }
    let entry = finding.suite_entry.clone().filter(|_| finding.xfail.is_none());
    let accept = if finding.advice.is_some() { "or accept it under xfail" } else { "to accept it under xfail" };
    let hints = [("fix", &finding.advice), (accept, &entry), ("replay", &finding.command)];
    text + &hints.iter().filter_map(|(label, hint)| Some(labelled(label, hint.as_ref()?))).collect::<String>()
}

pub(super) fn list(label: &str, style: Style, lines: &[String]) -> String {
    let more = lines
        .len()
        .checked_sub(MOST_LIST_LINES)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more, which --json shows"));
    lines
        .iter()
        .take(MOST_LIST_LINES)
        .chain(&more)
        .map(|line| format!("{style}{label:>12}{style:#} {}\n", one_line(line)))
        .collect()
}

/// A note of the kit's has its calls on further lines.
fn indented(text: &str) -> String {
    text.lines().map(one_line).collect::<Vec<_>>().join("\n             | ")
}

/// A reason that holds for many things gets one line.
pub(super) fn not_checked(items: &[NotChecked]) -> Vec<String> {
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for item in items.iter().filter(|item| !item.denied) {
        let reason = crate::text::first_line(&item.reason);
        match reasons.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, things)) => things.push(&item.what),
            None => reasons.push((reason, vec![&item.what])),
        }
    }
    let mut lines = Vec::new();
    for (reason, things) in reasons {
        if things.len() > MOST_WITH_ONE_REASON {
            lines.push(format!("{}, and {} more like it: {reason}", things[0], things.len() - 1));
        } else {
            lines.extend(things.iter().map(|what| format!("{what}: {reason}")));
        }
    }
    lines
}

fn unshared(report: &Report, style: Style) -> String {
    let Some(headline) = report.unshared_headline() else { return String::new() };
    let rest = if report.unshared.len() > MOST_UNSHARED { "; --json or --html shows them all" } else { "" };
    let first =
        report.unshared.iter().take(MOST_UNSHARED).map(|Unshared { function, location, lines, reached, .. }| {
            let location = Location {
                line: lines.first().copied().filter(|_| *reached).unwrap_or(location.line),
                ..location.clone()
            };
            format!(
                "{:12} {DIM}-{DIM:#} {} {DIM}at {}{DIM:#}\n",
                "",
                one_line(function),
                one_line(&location.to_string())
            )
        });
    list("unshared", style, &[headline + rest]) + &first.collect::<String>()
}

pub fn summary(report: &Report) -> String {
    let (green, yellow, red) =
        [AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Red].map(|color| color.on_default().bold()).into();
    let (style, word) = match report.gate() {
        Gate::Passed => (green, "gate passed"),
        Gate::Failed => (red, "gate failed"),
        Gate::NothingChecked => (yellow, "nothing was checked"),
    };
    let denied: Vec<_> = report.denied().map(deny::why).collect();
    let of_those = if denied.is_empty() { String::new() } else { format!(", {} denied", denied.len()) };
    let closing =
        format!("{}; {} not checked{of_those}; seed {}", report.tally(), report.not_checked.len(), report.seed);
    let lists = [
        list("warning", yellow, &report.all_warnings()),
        list("not checked", yellow, &not_checked(&report.not_checked)),
        list("coverage", BOLD, &report.coverage()),
        list("margin", yellow, &report.smallest_margins()),
        unshared(report, yellow),
        list("to test more", BOLD, &report.suggestions()),
        list("denied", red, &denied),
    ];
    format!("\n{}{style}{:>12}{style:#} {closing}: {style}{word}{style:#}\n", lists.concat(), "Summary")
}

/// The tests that a reader has to act on, or would wonder about.
pub fn failures(report: &Report) -> String {
    let is_explained = |test: &&TestResult| {
        test.verdict == Verdict::Unrepeatable
            || test.fails_gate
                && (!test.findings.is_empty() || test.reason.as_ref().is_some_and(|reason| reason.contains('\n')))
    };
    report.tests.iter().filter(is_explained).map(|test| format!("\n{}", details(test))).collect()
}

pub fn plain(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}
