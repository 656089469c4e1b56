//! GitHub Actions: annotations on the failing line, and a step summary.

use super::{Gate, Report, TestResult, deny, terminal};
use crate::model::Location;
use crate::text::{inert, one_line};
use std::path::{Path, PathBuf};

/// A step shows no more errors than this.
pub(super) const MOST_ANNOTATIONS: usize = 10;
/// A summary over 1 MiB is dropped whole, and other tools may write to it too.
const MOST_SUMMARY_BYTES: usize = 512 << 10;

pub(super) fn escape_data(text: &str) -> String {
    inert(text).replace('%', "%25").replace('\n', "%0A")
}

pub(super) fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}

pub fn annotations(report: &Report) -> String {
    let denied = report.denied_of_no_test().map(|gap| {
        let title = escape_property(&format!("denied: {}", gap.code));
        format!("::error title={title}::{}\n", escape_data(&deny::why(gap)))
    });
    report.tests.iter().filter(|test| test.fails_gate).map(annotation).chain(denied).take(MOST_ANNOTATIONS).collect()
}

/// The properties that put an annotation on this line.
pub(super) fn place_in_checkout(at: &Location) -> Option<String> {
    let checkout = std::env::var_os("GITHUB_WORKSPACE")
        .map(PathBuf::from)
        .or_else(|| std::env::current_dir().ok())
        .unwrap_or_default();
    let file = std::path::absolute(Path::new(&at.file)).ok()?.strip_prefix(&checkout).ok()?.display().to_string();
    Some(format!("file={},line={},", escape_property(&file), at.line))
}

fn annotation(test: &TestResult) -> String {
    // A line in a dependency cannot be annotated, so the nearest one of the project's is.
    let frames = test.findings.iter().flat_map(|finding| &finding.stacks).flat_map(|stack| &stack.frames);
    let lines = test
        .findings
        .iter()
        .map(|finding| &finding.location)
        .chain(frames.map(|frame| &frame.location))
        .chain([&test.location]);
    let place = lines.flatten().find_map(place_in_checkout);
    let details: String = terminal::plain(&terminal::details(test)).chars().take(4000).collect();
    let title = escape_property(&format!("{}: {}", test.verdict, test.name));
    format!("::error {}title={title}::{}\n", place.unwrap_or_default(), escape_data(details.trim_end()))
}

/// Text that Markdown and HTML both leave as it is.
pub(super) fn literal(text: &str) -> String {
    let escape = |c: char| if c.is_ascii_punctuation() { format!("&#{};", u32::from(c)) } else { c.to_string() };
    one_line(text).chars().map(escape).collect()
}

pub fn step_summary(report: &Report) -> String {
    let gate = match report.gate() {
        Gate::Passed => "gate passed",
        Gate::Failed => "gate failed",
        Gate::NothingChecked => "nothing was checked",
    };
    let failures = report.tests.iter().filter(|test| test.fails_gate).map(|test| {
        // An indented block has no closing mark that its text could forge.
        let block: String =
            terminal::plain(&terminal::details(test)).lines().map(|line| format!("    {line}\n")).collect();
        format!("\n### {}: {}\n\n{block}\n", test.verdict, literal(&test.id))
    });
    let denied = report
        .denied_of_no_test()
        .map(|gap| format!("\n### denied: {}\n\n{}\n", literal(&gap.code), literal(&deny::why(gap))));
    let not_checked = report.not_checked.iter().map(|item| format!("Not checked: {}: {}", item.what, item.reason));
    let set_aside = report.tests.iter().filter(|test| !test.fails_gate).flat_map(|test| {
        test.set_aside.iter().map(|item| format!("Set aside in {}: {}", test.id, terminal::set_aside(item)))
    });
    let remarks = report
        .coverage()
        .into_iter()
        .chain(report.unshared_headline())
        .chain(report.suggestions())
        .chain(report.all_warnings())
        .chain(set_aside)
        .chain(not_checked)
        .map(|line| format!("- {}\n", literal(&line)));
    let parts = failures.chain(denied).chain(["\n---\n\n".to_owned()]).chain(remarks);
    fill_summary(format!("## racehorse: {gate}\n\n{}\n\n", report.tally()), parts)
}

/// Adds as many of the parts as there is room for.
pub(super) fn fill_summary(mut summary: String, parts: impl Iterator<Item = String>) -> String {
    for part in parts {
        if summary.len() + part.len() > MOST_SUMMARY_BYTES {
            return summary + "\nThe rest is in the log and the reports.\n";
        }
        summary += &part;
    }
    summary
}
