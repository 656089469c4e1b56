//! The text of a first suite: its settings, and lists that hold today's findings.

use super::Options;
use super::entries;
use super::survey::Survey;
use crate::model::Verdict;
use crate::suite::edit::flow_map;
use crate::suite::quoted;
use crate::text::one_line;

fn settings(options: &Options, packages: &[&str]) -> String {
    let Options { selection, effort, .. } = options;
    let list = |values: Vec<String>| (!values.is_empty()).then(|| format!("[{}]", values.join(", ")));
    let time =
        |span: Option<crate::suite::values::Span>| span.map(|span| humantime::format_duration(span.0).to_string());
    let keys = [
        (
            "engines",
            list(effort.engines.iter().map(ToString::to_string).collect()),
            "[threads, explore]",
            "also: tsan, loom",
        ),
        ("threads", effort.threads.map(|count| count.0.to_string()), "10", "copies of a test in one round"),
        ("runs", effort.runs.map(|count| count.0.to_string()), "20", "by each copy"),
        ("rounds", effort.rounds.map(|count| count.0.to_string()), "50", "exact, in place of the budget"),
        ("budget", time(effort.budget), "2s", "per test and engine"),
        ("timeout", time(effort.timeout), "30s", "for one run alone"),
        ("tasks", effort.tuning().tasks.map(|on| on.to_string()), "false", "runs tokio's tasks only as tokio would"),
        ("short_timeout", time(effort.short_timeout), "20ms", "a failure within this much stall is a race"),
        (
            "memory_model",
            effort.memory_model.map(|model| model.to_string()),
            "c11",
            "sc finds no data race or stale load",
        ),
        ("pairs", effort.pairs.map(|on| on.to_string()), "false", "true also runs different tests beside each other"),
    ];
    let lines = keys.map(|(key, given, example, about)| {
        format!("{:<32}# {about}\n", given.map_or(format!("# {key}: {example} "), |value| format!("{key}: {value} ")))
    });
    let names = |names: &[String]| list(names.iter().map(|name| quoted(name)).collect());
    let on = |on: bool| on.then(|| "true".to_owned());
    let cargo = [
        (
            "package",
            list(
                packages
                    .iter()
                    .filter(|_| packages.len() > 1 && !selection.packages.is_empty())
                    .map(|name| quoted(name))
                    .collect(),
            ),
        ),
        ("workspace", on(selection.workspace)),
        ("features", names(&selection.features)),
        ("all_features", on(selection.all_features)),
        ("no_default_features", on(selection.no_default_features)),
        ("release", on(selection.release)),
        ("profile", selection.profile.as_deref().map(quoted)),
        ("lib", on(selection.lib)),
        ("doctests", on(selection.doc)),
        ("api", on(selection.api)),
        ("test", names(&selection.tests)),
    ];
    let cargo: Vec<_> = cargo.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}", value?))).collect();
    lines.concat()
        + &if cargo.is_empty() { String::new() } else { format!("\nsources:\n  - cargo: {{ {} }}\n", cargo.join(", ")) }
}

pub fn suite_text(survey: &Survey, options: &Options, packages: &[&str]) -> String {
    let (mut skip, mut xfail) = (String::new(), String::new());
    for checked in survey.values() {
        let test = &checked.result;
        let is_unique = survey.values().filter(|other| other.result.name == test.name).count() == 1;
        let name = if is_unique { &test.name } else { &test.id };
        let (skips, xfails) = match &test.reason {
            Some(reason) if test.verdict == Verdict::Error => (vec![entries::skip(name, reason)], Vec::new()),
            _ => entries::for_findings(name, entries::failures(checked).collect()),
        };
        for (list, entries) in [(&mut skip, skips), (&mut xfail, xfails)] {
            if !entries.is_empty() {
                let headline: String = one_line(&test.headline()).chars().take(110).collect();
                *list += &format!("  # {}: {headline}\n", test.verdict);
            }
            list.extend(entries.iter().map(|entry| format!("  - {}\n", flow_map(entry))));
        }
    }
    let list = |key: &str, entries: String| {
        if entries.is_empty() { format!("{key}: []\n") } else { format!("{key}:\n{entries}") }
    };
    format!(
        "# The stress gate: `cargo racehorse` reads this file. `cargo racehorse schema suite` lists every key.\n\
         version: 1\n\n{}\n\
         # Tests that are not run.\n{}\n\
         # Known failures. These tests still run, and any other failure fails the gate.\n\
         # `cargo racehorse init --update` drops those that are fixed. `until: YEAR-MONTH-DAY` gives one a deadline.\n{}",
        settings(options, packages),
        list("skip", skip),
        list("xfail", xfail),
    )
}
