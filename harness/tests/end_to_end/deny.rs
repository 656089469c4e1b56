//! `deny`: chosen codes of `not_checked` fail the gate. `entry_point` has it under `cargo test` and nextest.

use crate::reports::Views;
use crate::support::{BRIEFLY, EXPLORE, Project, Run, TURNSTILE};
use serde_json::Value;

/// The doctest is a gap of the build, `doctests`. `works_once` has one of its own, `fewer-copies`.
const SUBJECT: &str = r#"
/// ```
/// subject::documented();
/// ```
pub fn documented() {}
#[test] fn sound() {}
#[test] fn works_once() { static USED: AtomicBool = AtomicBool::new(false); assert!(!USED.swap(true, SeqCst)) }
"#;

fn project() -> Project {
    Project::with_lib(&format!("{TURNSTILE}{SUBJECT}"))
}

fn denied_codes(run: &Run) -> Vec<&Value> {
    let gaps = run.report["not_checked"].as_array().unwrap();
    gaps.iter().filter(|gap| gap["denied"] == true).map(|gap| &gap["code"]).collect()
}

#[test]
fn every_report_says_which_gap_failed_the_gate() {
    let project = project();
    project.write("suites/gate.yaml", "deny: [step-limit]").run(BRIEFLY).exits(0).says("2 not checked; seed");

    for (code, failing_tests) in [("doctests", vec![]), ("fewer-copies", vec!["works_once"])] {
        project.write("suites/gate.yaml", format!("deny: [{code}]"));
        let Views { run, junit, html, summary } = Views::of(&project, BRIEFLY);
        let why = format!("not checked, and `deny` has `{code}`");
        run.exits(1)
            .says(&format!("denied {why}"))
            .says("2 not checked, 1 denied")
            .judges("works_once", "unrepeatable");
        assert_eq!(denied_codes(&run), [code]);
        let failing = run.tests().iter().filter(|test| test["fails_gate"] == true);
        assert_eq!(failing.map(|test| &test["name"]).collect::<Vec<_>>(), failing_tests);

        let annotations: Vec<_> = run.stdout.lines().filter(|line| line.starts_with("::error")).collect();
        assert!(annotations.len() == 1 && annotations[0].contains(&why), "{annotations:?}");
        let failures: Vec<_> = junit.lines().filter(|line| line.contains("<failure")).collect();
        assert!(failures.len() == 1 && failures[0].contains(&why), "{junit}");
        assert!(html.contains("Gate failed") && html.contains(&why), "{html}");
        assert!(summary.contains("gate failed") && summary.contains("not checked") && summary.contains("### "));
    }
}

#[test]
fn the_flag_adds_to_the_suite_and_each_suite_source_and_override_has_its_own() {
    let project = project();
    assert_eq!(denied_codes(project.run(&format!("{BRIEFLY} --deny doctests")).exits(1)), ["doctests"]);
    let by_variable = Run::of(project.command(BRIEFLY).env("RACEHORSE_DENY", "fewer-copies,doctests"));
    assert_eq!(denied_codes(by_variable.exits(1)), ["doctests", "fewer-copies"]);
    project.write("suites/strict.yaml", "deny: fewer-copies");
    project.run(&format!("{BRIEFLY} --deny step-limit --deny max-time")).exits(1);

    project
        .write("suites/lenient.yaml", "")
        .write("suites/strict.yaml", "sources: [{ deny: [doctests, fewer-copies] }]");
    let both = project.run(BRIEFLY);
    assert_eq!(denied_codes(both.exits(1).says("3 not checked, 2 denied")), ["doctests", "fewer-copies"]);
    assert_eq!(both.test("lenient/subject/lib/works_once")["fails_gate"], false);
    assert_eq!(both.test("strict/subject/lib/works_once")["denied"][0]["code"], "fewer-copies");

    project.write("suites/strict.yaml", "deny: [fewer-copies]\noverrides: [{ test: works_once, deny: [] }]");
    project.run(BRIEFLY).exits(0);
}

#[test]
fn shards_keep_what_they_denied_and_merge_can_deny_more() {
    let project = project();
    let shard = |index: u32, flags: &str| {
        project.run(&format!("{BRIEFLY} --partition {index}/2 --json {index}.json {flags}")).code.unwrap()
    };
    assert_eq!(shard(1, "--deny fewer-copies") + shard(2, "--deny fewer-copies"), 1);
    assert_eq!(denied_codes(project.run("merge 1.json 2.json").exits(1)), ["fewer-copies"]);
    assert_eq!(shard(1, ""), 0);
    project.run("merge 1.json 2.json").exits(2).says("they differ in their settings");
    assert_eq!(shard(2, ""), 0);
    project.run("merge 1.json 2.json").exits(0);
    let stricter = project.run("merge 1.json 2.json --deny doctests,fewer-copies --junit junit.xml");
    assert_eq!(denied_codes(stricter.exits(1)), ["doctests", "fewer-copies"]);
    assert_eq!(project.read("junit.xml").matches("<failure").count(), 2);
}

#[test]
fn a_replay_asks_only_about_its_failure() {
    let project = project();
    project.append("src/lib.rs", "#[test] fn enters() { enter() }").write("suites/gate.yaml", "deny: [doctests]");
    let found = project.run(&format!("enters {EXPLORE}"));
    let token = found.finding("enters", "panic")["replay"].as_str().unwrap();
    project.write("src/lib.rs", project.read("src/lib.rs").replace("{ enter() }", "{}"));
    project.run(&format!("replay {token} --rounds 2 --deny doctests")).exits(0).says("Gone");
}

#[test]
fn an_unknown_code_is_refused_with_the_list_of_codes() {
    let project = project();
    let by_flag = project.run("--deny steplimit");
    let by_variable = Run::of(project.command("").env("RACEHORSE_DENY", "steplimit"));
    let by_suite = project.write("suites/gate.yaml", "runs: 2\ndeny: [doctests, steplimit]").run("");
    for (run, culprit) in [(by_flag, "--deny"), (by_variable, "RACEHORSE_DENY"), (by_suite, "gate.yaml:2")] {
        run.exits(2).says(culprit).says("steplimit").says("step-limit").says("custom-harness").says("too-many-races");
    }
}
