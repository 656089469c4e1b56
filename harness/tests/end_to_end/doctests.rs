//! Rust's doctests, with and without `--doc`.

use crate::support::native::{assert_at, assert_not_checked};
use crate::support::{BRIEFLY, Project, assert_holds};

const LIBRARY: &str = r#"use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
static NEXT: AtomicU64 = AtomicU64::new(0);

/// ```
/// let other = std::thread::spawn(subject::next_id);
/// assert_ne!(subject::next_id(), other.join().unwrap());
/// ```
pub fn next_id() -> u64 {
    let id = NEXT.load(SeqCst);
    NEXT.store(id + 1, SeqCst);
    id
}

/// ```
/// let other = std::thread::spawn(subject::safe_id);
/// assert_eq!(subject::safe_id() + other.join().unwrap(), 1);
/// assert_eq!(std::fs::read_to_string("answer").unwrap(), include_str!("../answer"));
/// ```
/// ```should_panic
/// assert_eq!(subject::safe_id(), 7);
/// ```
/// ```should_panic
/// subject::safe_id();
/// ```
/// ```no_run
/// panic!();
/// ```
/// ```ignore
/// not Rust
/// ```
/// ```compile_fail
/// not Rust
/// ```
pub fn safe_id() -> u64 {
    NEXT.fetch_add(1, SeqCst)
}
"#;

fn finds_the_race_under(edition: &str) -> Project {
    let project = Project::with_lib(LIBRARY);
    project.write("Cargo.toml", project.read("Cargo.toml").replace("2021", edition)).write("answer", "yes");
    let run = project.run("--doc --engine explore --rounds 60");
    let racy = "src/lib.rs - next_id (line 4)";
    let finding = run.exits(1).judges(racy, "race").says("NEXT").finding(racy, "panic");
    assert_at(finding, "src/lib.rs", 6);
    assert_holds(&finding["at"][0], "assert_ne!(subject::next_id()");
    for (line, verdict) in
        [(14, "pass"), (19, "pass"), (22, "broken"), (25, "skipped"), (28, "skipped"), (31, "skipped")]
    {
        run.judges(&format!("src/lib.rs - safe_id (line {line})"), verdict);
    }
    let replay = finding["command"].as_str().unwrap().strip_prefix("cargo racehorse ").unwrap();
    project.run(replay).exits(1).says("left != right").never_says("compiled");
    project
}

#[test]
#[ignore = "long"]
fn a_race_in_a_doctest_is_found_under_edition_2021() {
    let project = finds_the_race_under("2021");
    project.write("answer", "no").write("suites/docs.yaml", "doctests: true");
    project.run(&format!("{BRIEFLY} 'line 14'")).exits(0).says("1 unit compiled");
}

#[test]
#[ignore = "long"]
fn a_race_in_a_doctest_is_found_under_edition_2024() {
    finds_the_race_under("2024");
}

#[test]
fn doctests_are_not_checked_only_if_there_are_any() {
    let project = Project::with_lib("/// ```text\n/// a picture\n/// ```\n#[test] fn passes() {}\n");
    project.run("--engine threads --rounds 1").exits(0).never_says("doctest");
    project.append("src/lib.rs", "/// ```\n/// let broken: u8 = \"\";\n/// ```\npub fn documented() {}\n");
    assert_not_checked(project.run("--engine threads --rounds 1").exits(0), "it has 1 doctest");
    project.run("--doc").exits(3).says("documented (line 5)").says("mismatched types");
}

#[test]
fn a_doctest_means_what_it_does_to_rustdoc() {
    let harness = |body: &str| {
        let test = format!("#[test] fn inner() {{ std::thread::scope(|scope| {{ scope.spawn(|| {body}); {body} }}) }}");
        format!("/// ```test_harness\n/// static mut COUNT: u8 = 0; {test}\n/// ```\n")
    };
    let named = "/// ```\n/// assert_eq!(module_path!(), \"rust_out\");\n/// ```\n";
    let aborts = "/// ```should_panic\n/// std::process::abort();\n/// ```\n";
    let project = Project::with_lib(&format!(
        "{named}{aborts}{}{}pub fn f() {{}}\n",
        harness("()"),
        harness("unsafe { COUNT += 1 }")
    ));
    let run = project.run("--doc --engine explore --rounds 10");
    for (line, verdict) in [(1, "pass"), (4, "pass"), (7, "pass"), (10, "race")] {
        run.judges(&format!("src/lib.rs - f (line {line})"), verdict);
    }
    assert_holds(&run.finding("src/lib.rs - f (line 10)", "data-race")["at"][0], "inner: ");
}
