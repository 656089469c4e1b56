//! Suites, reports and tokens that earlier releases wrote still work. fixtures/released holds them, by commit.

use crate::support::{Project, Run, assert_holds, racehorse_in, repository};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn folder_of(commit: &str) -> PathBuf {
    repository().join("fixtures/released").join(commit)
}

fn run_in(folder: &Path, arguments: &str) -> Run {
    Run::of(&mut racehorse_in(folder, arguments))
}

fn stored_report(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("report.json")).unwrap()).unwrap()
}

/// A report may gain fields, but keeps each that it had.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            for (key, value) in fields {
                assert_keeps(value, &new[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps(old, new, &format!("{path}.{index}"));
            }
        }
        // Reading a time may change its last digit.
        _ if old.is_f64() && new.is_f64() => assert!((old.as_f64().unwrap() - new.as_f64().unwrap()).abs() < 1e-9),
        _ => assert_eq!(old, new, "{path}"),
    }
}

/// Replays each token of the stored report once, and the one that names a search. Returns how many the report has.
fn assert_tokens_show_their_failures(folder: &Path) -> usize {
    let (report, mut replayed) = (stored_report(folder), BTreeSet::new());
    for test in report["tests"].as_array().unwrap() {
        let name = test["name"].as_str().unwrap();
        for before in test["findings"].as_array().unwrap() {
            let Some(token) = before["replay"].as_str().filter(|token| replayed.insert(*token)) else { continue };
            let replay = run_in(folder, &format!("replay {token} --budget 60s"));
            // A replay ignores the suite's xfail list, but not its suppressions.
            if name == "tests::is_suppressed" {
                assert_eq!(replay.exits(0).test(name)["set_aside"][0]["rule"], "suppression");
                continue;
            }
            // It fails over a setting of the library's, which those releases called a race.
            let verdict = if name == "tests::listens" { "conflict" } else { test["verdict"].as_str().unwrap() };
            let again = replay.exits(1).judges(name, verdict).test(name);
            let is_the_same =
                |finding: &Value| ["kind", "location", "with"].iter().all(|key| finding[key] == before[key]);
            let findings = again["findings"].as_array().unwrap();
            let further_races = findings.iter().filter_map(|finding| finding["also"].as_array()).flatten();
            assert!(findings.iter().chain(further_races).any(is_the_same), "{token}\n{}", replay.printed());
        }
    }
    let token = std::fs::read_to_string(folder.join("search-token.txt")).unwrap();
    let replay = run_in(folder, &format!("replay {token} --budget 60s"));
    assert_holds(&replay.exits(1).finding("tests::needs_a_long_schedule", "panic")["message"], "kept taking turns");
    replayed.len()
}

#[test]
fn their_reports_are_read_whole_and_their_shards_merge() {
    for folder in ["4891278", "74b13d7"].map(folder_of) {
        let output = Project::empty();
        let whole = output.run(&format!("merge {:?} --html page.html --junit junit.xml", folder.join("report.json")));
        assert_keeps(&stored_report(&folder), &whole.exits(1).report, "report");
        for view in [whole.printed(), output.read("page.html"), output.read("junit.xml")] {
            assert!(view.contains("two callers are inside"), "{view}");
        }

        let merged = run_in(&folder, "merge shard-2.json shard-1.json");
        assert_eq!(merged.exits(1).names(), whole.names());
        for test in whole.tests() {
            merged.judges(test["name"].as_str().unwrap(), test["verdict"].as_str().unwrap());
        }
    }
    run_in(&folder_of("74b13d7"), "merge report.json --deny fewer-copies").says("1 not checked, 1 denied");
    run_in(&folder_of("4891278"), "merge report.json --deny fails-alone").exits(2).says("no codes");
}

#[test]
#[ignore = "long"]
fn the_suite_and_tokens_of_4891278_work() {
    // It is a workspace of its own, so a run would leave a lock file and builds in its folder.
    let project = Project::empty();
    for file in ["Cargo.toml", "src/lib.rs", "suites/default.yaml", "report.json", "search-token.txt"] {
        project.write(file, std::fs::read(folder_of("4891278").join(file)).unwrap());
    }
    let run = project.run("");
    run.exits(0).judges("tests::passes", "pass").judges("tests::works_once", "unrepeatable");
    for name in ["races", "conflicts", "deadlocks", "is_broken", "listens"] {
        run.judges(&format!("tests::{name}"), "xfail");
    }
    assert_eq!(assert_tokens_show_their_failures(&project.path("")), 4);
}

#[test]
#[ignore = "long"]
fn the_suite_of_74b13d7_keeps_the_gate_green() {
    let run = run_in(&folder_of("74b13d7"), "--locked");
    run.exits(0).judges("tests::passes", "pass").judges("tests::works_once", "unrepeatable");
    run.judges("tests::is_suppressed", "pass").says("the suppression `*::STATISTICS` hid");
    assert_eq!(run.tests()[0]["name"], "tests::is_kept", "a regression comes first");
    let listed = "races is_kept deadlocks listens loads_a_stale_value is_linearizable tasks_lose_an_update \
                  races_on_a_static races_on_the_heap";
    for name in listed.split(' ') {
        run.judges(&format!("tests::{name}"), "xfail");
    }
}

#[test]
#[ignore = "long"]
fn the_tokens_of_74b13d7_show_their_failures() {
    assert_eq!(assert_tokens_show_their_failures(&folder_of("74b13d7")), 12);
}
