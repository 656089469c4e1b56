//! `--tasks`, and what a user reads of a failure. fixtures/schedules holds the subjects.

use crate::support::{Project, Run, racehorse_in, repository};
use serde_json::Value;

/// A search that ends at its finding, however busy the machine is.
pub const UNTIL_FOUND: &str = "--engine explore --budget 120s";

pub fn run(arguments: &str) -> Run {
    Run::of(&mut racehorse_in(&repository().join("fixtures"), &format!("{arguments} --locked -p schedules")))
}

/// The one finding that was printed, without its counts and its token.
fn printed_finding(run: &Run) -> String {
    let is_a_heading = |line: &str| line.starts_with("race: ") || line.starts_with("conflict: ");
    let lines = run.stdout.lines().skip_while(|line| !is_a_heading(line)).skip_while(|line| !line.is_empty());
    let lines = lines.skip(1).take_while(|line| !line.contains("accept it under xfail") && !line.contains("fix: "));
    lines.map(|line| format!("{}\n", line.split(" (explore, ").next().unwrap())).collect()
}

fn rows<'a>(run: &'a Run, name: &str) -> &'a [Value] {
    run.finding(name, "panic")["schedule"]["steps"].as_array().unwrap()
}

#[test]
fn with_tasks_off_spawned_tasks_are_not_checked() {
    let run = run("lost_update empty --engine explore --no-tasks");
    run.exits(0).says("0 of 2 tests touched");
    let gaps = run.report["not_checked"].as_array().unwrap();
    assert!(gaps.len() == 1 && gaps[0]["code"] == "tasks" && gaps[0].to_string().contains("lost_update"), "{gaps:?}");
}

#[test]
#[ignore = "long"]
fn with_tasks_named_each_kind_of_order_is_tried_and_replays() {
    let found = run(&format!("tasks::race --tasks {UNTIL_FOUND}"));
    found.exits(1).says("4 tests: 4 race").never_says("tokio-1");
    for name in ["tasks::race::lost_update", "tasks::race::multi_thread"] {
        let shows = |task: &str, line: u32| {
            rows(&found, name).iter().any(|row| row["thread"] == task && row["location"]["line"] == line)
        };
        let shows_the_bug = ["copy 1 task 1", "copy 1 task 2"].iter().all(|task| shows(task, 12) && shows(task, 13));
        assert!(shows_the_bug && rows(&found, name).len() <= 20, "{}", found.printed());
    }
    let token = found.finding("tasks::race::lost_update", "panic")["replay"].as_str().unwrap();
    let again = run(&format!("replay {token}"));
    again.exits(1).never_says("Searching").says("1 forced switch").says("2 tasks");
    assert_eq!(rows(&again, "tasks::race::lost_update"), rows(&found, "tasks::race::lost_update"));
}

#[test]
#[ignore = "long"]
fn sound_tasks_pass_and_an_empty_test_ends_at_once() {
    run("tasks::pass --tasks --engine explore --rounds 30").exits(0).says("4 tests: 4 pass");
    assert_eq!(run("empty --tasks --engine explore").test("tasks::pass::empty")["engines"][0]["rounds"], 1);
}

#[test]
#[ignore = "long"]
fn a_schedule_names_fields_tests_callers_and_a_dependencys_lines() {
    for (name, flags) in [
        ("two_locks_in_one_static", "--threads 1"),
        ("bug_in_a_dependency", "--threads 1"),
        ("wants_the_default_level", "--pairs"),
        ("local_tasks_in_order", "--tasks --threads 1"),
    ] {
        insta::assert_snapshot!(name, printed_finding(run(&format!("{name} {flags} {UNTIL_FOUND}")).exits(1)));
    }
}

#[test]
#[ignore = "long"]
fn a_failure_that_two_engines_met_is_shown_once_and_a_green_run_prints_little() {
    let mut source: String = (0..40).map(|number| format!("#[test] fn sound_{number}() {{}}\n")).collect();
    source += "#[test] fn needs_solitude() {\n    assert!(racehorse_kit::copies() == 1, \"company\");\n}\n";
    let project = Project::with_lib(&source);
    let kit = repository().join("harness/kit");
    project.append("Cargo.toml", &format!("[dev-dependencies]\nracehorse-kit = {{ path = {kit:?} }}\n"));
    let run = project.run("solitude --lib --threads 2 --runs 1 --rounds 1");
    assert_eq!(run.exits(1).test("needs_solitude")["findings"].as_array().unwrap().len(), 2);
    assert_eq!(run.says("; threads, ").stdout.matches("| company").count(), 1, "{}", run.stdout);
    insta::assert_snapshot!("green", project.run("sound --lib --threads 2 --runs 1").exits(0).stdout);
}

#[test]
fn an_executor_that_we_do_not_know_is_listed() {
    let project = Project::with_lib("#[test] fn works() {}");
    project.append("Cargo.toml", "[dependencies]\ntokio = { path = \"tokio\", features = [\"rt\"] }\n");
    project.write("tokio/Cargo.toml", "[package]\nname = \"tokio\"\nedition = \"2021\"\n[features]\nrt = []\n");
    let run = project.write("tokio/src/lib.rs", "").run("--tasks --lib");
    assert_eq!(
        run.exits(0).says("does not know this source of tokio").report["not_checked"][0]["code"],
        "unknown-executor"
    );
}
