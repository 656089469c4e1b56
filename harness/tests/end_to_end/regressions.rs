//! `keep`, the suite's `regressions`, and `replay` once the code has changed.

use crate::support::{EXPLORE, Project, TURNSTILE};

const TESTS: &str = "#[test] fn another() {}\n#[test] fn enters() { enter() }\n";

#[test]
#[ignore = "long"]
fn a_kept_failure_is_looked_for_first_and_outlives_edits() {
    let project = Project::with_lib(&format!("{TURNSTILE}{TESTS}"));
    let found = project.run(EXPLORE);
    let token = found.exits(1).finding("enters", "panic")["replay"].as_str().unwrap();
    project.run(&format!("keep {token} --reason 'two: at once'")).exits(0).says("suites/default.yaml");
    project.append("suites/default.yaml", "# a comment\n").run(&format!("keep {token}")).exits(0).says("already");
    let run = project.run("--engine explore --rounds 1");
    assert_eq!(run.exits(1).judges("enters", "race").tests()[0]["name"], "enters");

    // More steps before the window shift the whole schedule.
    let busy = "fn enter() {\n    static CALLS: AtomicUsize = AtomicUsize::new(0);\n    \
                for _ in 0..50 { CALLS.fetch_add(1, SeqCst); }";
    project.write("src/lib.rs", TURNSTILE.replace("fn enter() {", busy) + TESTS);
    project.run(&format!("replay {token}")).exits(1).says("no longer fails").says("two callers are inside");

    project.write("src/lib.rs", format!("pub fn enter() {{}}\n{TESTS}"));
    project.run(&format!("replay {token} --rounds 3")).exits(0).says("aimed at 1 function").says("weak evidence");
    // A test that shares nothing would otherwise end after a few rounds.
    let run = project.run("--engine explore --budget 10m --threads 2 --runs 2");
    assert!(run.exits(0).test("enters")["engines"][0]["rounds"].as_u64() >= Some(300), "{}", run.printed());

    project.write("suites/default.yaml", "# a comment\nregressions: [{ test: gone, token: rh1 }]\n");
    project.run(&format!("keep {token}")).exits(0);
    assert!(project.read("suites/default.yaml").starts_with("# a comment\n"));
    project.run("list").exits(0).says("`gone` in regressions matches no test");
    project.write("suites/default.yaml", "regressions: [{ test: enters, token: rh1 }]\n");
    project.run(EXPLORE).exits(1).judges("enters", "error").says("default.yaml:1: the token is damaged");
}
