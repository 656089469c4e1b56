//! `init --update` brings a suite's lists up to date, and loses nothing else that is in it.

use crate::support::{EXPLORE, Project, TURNSTILE};
use std::os::unix::fs::PermissionsExt;

const SUITE: &str = "suites/gate.yaml";

fn project(source: &str, suite: &str) -> Project {
    let project = Project::with_lib(&format!("{TURNSTILE}{source}"));
    project.write(SUITE, suite);
    project
}

/// One test of each name, all with this body.
fn tests(names: &str, body: &str) -> String {
    names.split_whitespace().map(|name| format!("#[test]\nfn {name}() {{\n    {body}\n}}\n")).collect()
}

#[track_caller]
fn line_with<'a>(suite: &'a str, text: &str) -> &'a str {
    suite.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("`{text}` is not in\n{suite}"))
}

#[test]
#[ignore = "long"]
fn entries_are_narrowed_added_and_dropped_and_the_rest_stays() {
    let source = tests("bare block pool_a pool_b unlisted", "enter();") + &tests("fixed pool_sound slow", "");
    let before = "\
# Our gate.
budget: 5s   # generous
x-planted: &planted { strict: true, reason: planted }

skip:
  - slow # for now
  - renamed

xfail:
  # Since March.
  - bare # ask Ana
  - test: block
    reason: two steps   # see the design
    until: 2099-01-01
  - { <<: *planted, test: \"pool_[ab]\" }
  - { test: fixed, kind: panic }
  - deleted
# The end.
";
    let project = project(&source, &format!("\u{feff}{}", before.replace('\n', "\r\n")));
    let run = project.run(&format!("init --update {EXPLORE}"));
    run.exits(0).says("Narrowed suites/gate.yaml:11: `bare`").says("Added suites/gate.yaml: `unlisted`");
    run.says("Dropped suites/gate.yaml:16: `fixed`");
    run.says("Kept suites/gate.yaml:17: `deleted`").says("Kept suites/gate.yaml:7: `renamed`");

    let suite = project.read(SUITE);
    assert!(suite.starts_with('\u{feff}') && !suite.replace("\r\n", "").contains('\n'), "{suite:?}");
    let changed = ["bare", "pool_", "fixed"];
    for line in before.lines().filter(|line| !changed.iter().any(|name| line.contains(name))) {
        line_with(&suite, line);
    }
    assert!(!suite.contains("fixed"), "{suite}");
    assert!(line_with(&suite, "test: bare").ends_with("} # ask Ana"), "{suite}");
    assert!(line_with(&suite, "\"pool_b\"").contains("<<: *planted"), "{suite}");

    let run = project.run(EXPLORE);
    run.exits(0).says("5 xfail, 1 skipped, 2 pass").says("`renamed` in skip matches no test");
    let warnings = run.report["warnings"].as_array().unwrap();
    assert!(warnings.iter().all(|it| ["`renamed`", "`deleted`"].iter().any(|name| it.to_string().contains(name))));
    assert_eq!([&run.test("block")["reason"], &run.test("pool_a")["reason"]], ["two steps", "planted"]);
    project.run(&format!("init --update {EXPLORE}")).exits(0).says("up to date");
    assert_eq!(project.read(SUITE), suite);

    let worse = project.read("src/lib.rs").replace("enter();", "enter();\n    panic!(\"new\");");
    project.write("src/lib.rs", worse).run(EXPLORE).exits(1).says("5 broken");
}

#[test]
fn an_entry_stays_unless_each_of_its_tests_ran() {
    let source = [
        tests("chosen filtered_out skipped excluded no_setup paired both_a both_b twin", ""),
        "#[test] #[ignore] fn ignored() {}\n#[test] #[ignore] fn fails() { panic!() }\n".to_owned(),
        "#[cfg(feature = \"extra\")] #[test] fn optional() {}\n".to_owned(),
    ];
    let suite = "\
sources: [{ exclude: [excluded] }]
overrides: [{ test: no_setup, hooks: { setup: fails } }]
skip: [skipped, optional]
xfail:
  - chosen
  - filtered_out
  - skipped
  - excluded
  - ignored
  - optional
  - no_setup
  - both_*
  - twin
  - other_target
  - { test: paired, with: chosen }
";
    let project = project(&source.concat(), suite);
    project.append("Cargo.toml", "[features]\nextra = []\n").write("tests/api.rs", tests("twin other_target", ""));
    let run = project.run(&format!("init --update {EXPLORE} --lib --skip filtered_out --skip both_b"));
    run.exits(0).says("no_setup could not be checked");
    assert_eq!(project.read(SUITE), suite.replace("  - chosen\n", ""));
}

#[test]
fn a_members_update_leaves_the_entries_of_the_others() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\"left\", \"right\"]\n");
    for member in ["left", "right"] {
        project.write(&format!("{member}/Cargo.toml"), format!("[package]\nname = \"{member}\"\nedition = \"2021\"\n"));
        project.write(&format!("{member}/src/lib.rs"), tests(&format!("in_{member}"), ""));
    }
    project.write(SUITE, "engines: [threads]\nrounds: 1\nxfail: [in_left, in_right]\n");
    project.run("init --update --manifest-path left/Cargo.toml").exits(0);
    assert_eq!(line_with(&project.read(SUITE), "xfail"), "xfail: [in_right]");
}

/// A project whose one test, in C, always fails.
fn native_project(lists: &str) -> Project {
    let project = Project::empty();
    project.write("t.c", "int test_a(void) {\n    return 1;\n}\n");
    project.write(SUITE, format!("engines: [threads]\nsources: [{{ library: {{ sources: [../t.c] }} }}]\n{lists}"));
    project
}

#[test]
fn entries_for_other_builds_stay_and_so_does_the_files_mode() {
    let lists = "skip: [{ test: test_on_arm, reason: slow }]\nxfail:\n  - test_in_release\n  - test_b*\n";
    let project = native_project(lists);
    project.append("t.c", "int test_b(void) { return 0; }\n");
    std::fs::set_permissions(project.path(SUITE), PermissionsExt::from_mode(0o600)).unwrap();
    project.run("init --update --rounds 2").exits(0).says("Added").never_says("Dropped");
    assert!(project.read(SUITE).contains(lists), "{}", project.read(SUITE));
    assert_eq!(project.path(SUITE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn at_names_a_member_function_and_an_entry_without_the_name_covers_what_it_did() {
    let project = Project::empty();
    let members = "struct Pool {\n  void open() {\n    assert(size);\n  }\n  void take() {\n    assert(size);\n  }\n";
    let tests = ["open", "take"].map(|name| format!("extern \"C\" void test_{name}() {{ Pool().{name}(); }}\n"));
    project.write("t.cc", format!("#include <cassert>\n{members}  int size = 0;\n}};\n{}", tests.concat()));
    let suite = "engines: [threads]\nsources: [{ library: { sources: [../t.cc] } }]\n";
    project.write(SUITE, format!("{suite}xfail: [{{ test: test_*, at: \": assert(size); #2\" }}]\n"));
    let run = project.run("--rounds 1");
    let at = &run.judges("test_take", "xfail").judges("test_open", "broken").finding("test_open", "panic")["at"][0];
    assert!(at.as_str().unwrap().starts_with("open: assert(size); <- test_open: "), "{at}");
}

#[test]
fn a_deadline_that_has_passed_is_not_renewed() {
    let project = native_project("xfail:\n  - { test: test_a, until: 2020-01-01 }\n");
    project.run("init --update").exits(0).says("expired");
    let suite = project.read(SUITE);
    assert!(suite.contains("verdict: broken") && suite.matches("test_a,").count() == 1, "{suite}");
    project.run("").exits(1).says("expired after 2020-01-01");
}

#[test]
fn a_suite_that_cannot_be_edited_is_left_as_it_is() {
    let project = native_project("x-lists: &lists { xfail: [test_a] }\n<<: *lists\n");
    let before = project.read(SUITE);
    project.run("init --update").exits(2).says("suites/gate.yaml cannot be edited").never_says("Narrowed");
    assert_eq!(project.read(SUITE), before);
    Project::with_lib("").run("init --update").exits(2).says("no suite to update");
}
