//! One self-contained page. maud escapes every value, and the script never writes markup.

use super::{Finding, Gate, Report, TestResult, deny, terminal};
use crate::model::{ScheduleTable, Unshared, Verdict};
use crate::text::{count, inert, one_line};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::io::{self, Write};

/// The script behind [`copyable`].
pub(super) const COPYING: &str = include_str!("copy.js");

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let (class, gate) = match report.gate() {
        Gate::Passed => ("good", "Gate passed"),
        Gate::Failed => ("bad", "Gate failed"),
        Gate::NothingChecked => ("odd", "Nothing was checked"),
    };
    let groups = report.by_verdict();
    let about_the_whole = html! {
        (remarks("Warnings", report.all_warnings()))
        (remarks("Not checked", report.not_checked.iter().map(|item| format!("{}: {}", item.what, item.reason)).collect()))
        (remarks("Margins", report.margins().collect()))
        (unshared(report))
        (remarks("To test more", report.suggestions()))
    };
    let section = |(verdict, tests): (&Verdict, &Vec<&TestResult>)| {
        html! {
            section data-verdict=(verdict) {
                h2 { (verdict) }
                // The browser lays out only the batches that are in view.
                @for batch in tests.chunks(100) { div.batch { @for test in batch { (test_entry(test, tests.len() <= 5)) } } }
            }
        }
    };
    let (failing, others): (Vec<_>, Vec<_>) =
        groups.iter().partition(|(_, tests)| tests.iter().any(|test| test.fails_gate));
    let body = html! {
        header {
            h1 { "racehorse " span class=(class) { (gate) } }
            p { (report.tally()) "; " (report.not_checked.len()) " not checked; seed " (report.seed) }
        }
        (remarks("Denied", report.denied().map(deny::why).collect()))
        nav {
            input #search type="search" placeholder="Search ids and messages" aria-label="Search";
            @for (verdict, tests) in &groups {
                label { input type="checkbox" checked value=(verdict); " " (verdict) " " (tests.len()) }
            }
            output #shown {}
        }
        @for group in failing { (section(group)) }
        ul { @for line in report.coverage() { li { (one_line(&line)) } } }
        (about_the_whole)
        @for group in others { (section(group)) }
        script { (PreEscaped(include_str!("search.js"))) (PreEscaped(COPYING)) }
    };
    page(gate, body, out)
}

pub(super) fn page(title: &str, body: Markup, out: &mut dyn Write) -> io::Result<()> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
                title { "racehorse: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    };
    out.write_all(page.into_string().as_bytes())
}

pub(super) fn remarks(title: &str, lines: Vec<String>) -> Markup {
    html! {
        @if !lines.is_empty() {
            details.remarks open[lines.len() <= 5] {
                summary { (title) " (" (lines.len()) ")" }
                ul { @for line in &lines { li { (one_line(line)) } } }
            }
        }
    }
}

fn unshared(report: &Report) -> Markup {
    html! {
        @if let Some(headline) = report.unshared_headline() {
            details.remarks #unshared open[report.unshared.len() <= 5] {
                summary { (headline) }
                @for function in &report.unshared {
                    p { code { b { (one_line(&function.function)) } } " " span.dim { (one_line(&function.location.to_string())) } }
                    @if !function.source.is_empty() { (excerpt(function)) }
                }
            }
        }
    }
}

/// The lines that synchronise are marked.
fn excerpt(function: &Unshared) -> Markup {
    html! {
        pre.source { @for (number, line) in (function.location.line..).zip(inert(&function.source).lines()) {
            span.dim { (format!("{number:4}  ")) }
            @if function.lines.contains(&number) { mark { (line) } } @else { (line) }
            "\n"
        } }
    }
}

fn test_entry(test: &TestResult, is_among_few: bool) -> Markup {
    let class = if test.fails_gate {
        "bad"
    } else if test.verdict == Verdict::Pass {
        "good"
    } else {
        "odd"
    };
    html! {
        details.test open[test.fails_gate && is_among_few] {
            summary { b class=(class) { (test.verdict) } " " code { (one_line(&test.id)) } " " span.dim { (one_line(&test.headline())) }
                @if !test.set_aside.is_empty() { " " span.odd { (count(test.set_aside.len(), "failure")) " set aside" } }
            }
            p.dim { (terminal::effort(test)) (format!(", {:.2}s", test.seconds)) }
            @if let Some(reason) = &test.reason { pre { (inert(reason)) } }
            ul {
                @for engine in &test.engines { li { (engine.name) " stopped because " (one_line(&engine.stopped)) } }
                @for gap in &test.denied { li { b.bad { "denied: " } (one_line(&deny::why(gap))) } }
                @for note in &test.notes { li { (one_line(note)) } }
                @for item in &test.set_aside { li { b { "set aside: " } (one_line(&terminal::set_aside(item))) } }
            }
            @for findings in test.failures() { (finding_entry(&findings)) }
        }
    }
}

pub(super) fn copyable(label: &str, text: Option<&String>) -> Markup {
    html! { @if let Some(text) = text { p.copyable { b { (label) } code { (one_line(text)) } button type="button" { "Copy" } } } }
}

fn finding_entry(findings: &[&Finding]) -> Markup {
    let finding = findings[0];
    html! {
        article {
            h3 {
                (finding.kind)
                @if let Some(location) = &finding.location { " at " code { (one_line(&location.to_string())) } }
                @if let Some(other) = &finding.with { " with " code { (one_line(other)) } }
                span.dim { " " (terminal::sightings(findings)) }
            }
            pre { (inert(&finding.message)) }
            @if let Some(headline) = finding.also_headline() {
                details open[finding.also.len() <= 5] {
                    summary { b { "also: " } (headline) }
                    ul { @for line in finding.also_lines() { li { (one_line(&line)) } } }
                }
            }
            @for shared in &finding.shared { p { b { (terminal::shared_label(finding)) ": " } (one_line(&terminal::shared_text(shared))) } }
            @if let Some(schedule) = &finding.schedule { (lanes(schedule)) }
            @if let Some(advice) = &finding.advice { p { b { "fix: " } (one_line(advice)) } }
            (copyable("xfail entry", finding.suite_entry.as_ref()))
            (copyable("replay", finding.command.as_ref()))
            @for stack in &finding.stacks {
                details {
                    summary { "Stack: " (one_line(&stack.title)) }
                    ol { @for frame in &stack.frames { li {
                        code { (one_line(&frame.function)) }
                        @if let Some(location) = &frame.location { span.dim { " " (one_line(&location.to_string())) } }
                    } } }
                }
            }
            @if !finding.output.is_empty() { details { summary { "Output" } pre { (inert(&finding.output)) } } }
        }
    }
}

fn lanes(schedule: &ScheduleTable) -> Markup {
    html! {
        div.scroll { table.lanes {
            caption { (super::schedule::shape(schedule)) }
            thead { tr { @for thread in &schedule.threads { th { (one_line(thread)) } } th { "line" } th { "source" } } }
            tbody { @for step in &schedule.steps { tr {
                @for (lane, thread) in schedule.threads.iter().enumerate() {
                    td class={ "lane lane" (lane % 4) } { @if *thread == step.thread {
                        span.held[step.held || step.remark.is_some()] { (one_line(&step.operation)) }
                        @if let Some(remark) = &step.remark { div { (one_line(remark)) } }
                    } }
                }
                td.dim { @if let Some(location) = &step.location { (one_line(&location.to_string())) }
                    @for (relation, line) in step.further_lines() { div.further { (relation) " " (one_line(&line.location.to_string())) } }
                }
                td { code { (one_line(&step.source)) }
                    @for (_, line) in step.further_lines() { div.further { code { (one_line(&line.source)) } } }
                }
            } } }
        } }
    }
}
