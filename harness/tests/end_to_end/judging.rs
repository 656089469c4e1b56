//! No failure is explained away, and no red is of our own making. fixtures/judging holds the subjects.

use crate::support::{BINARY, Run, assert_holds, clean_command, racehorse_in, repository};
use serde_json::Value;
use std::path::PathBuf;

/// A search that ends at its finding, however busy the machine is.
const UNTIL_FOUND: &str = "--budget 120s";

fn fixture() -> PathBuf {
    repository().join("fixtures/judging")
}

fn run(arguments: &str) -> Run {
    Run::of(&mut racehorse_in(&fixture(), &format!("--locked {arguments}")))
}

#[track_caller]
fn assert_all(run: &Run, count: usize, verdict: &str) {
    assert_eq!(run.names().len(), count, "{}", run.printed());
    for name in run.names() {
        run.judges(name, verdict);
    }
}

/// Whether the report lists something about this test as not checked, for this reason.
fn is_not_checked(run: &Run, name: &str, code: &str) -> bool {
    let is_it = |item: &Value| item["code"] == code && item["what"].as_str().unwrap().contains(name);
    run.report["not_checked"].as_array().unwrap().iter().any(is_it)
}

#[test]
#[ignore = "long"]
fn no_race_is_explained_away() {
    let torn = fixture().join("torn");
    let _ = std::fs::remove_file(&torn);
    let run = run(&format!("lib/race:: {UNTIL_FOUND} --timeout 2s"));
    let _ = std::fs::remove_file(&torn);
    assert_all(run.exits(1), 14, "race");
    for name in ["good_for_16_runs", "another_error_from_the_same_line_at_run_65"] {
        assert_holds(&run.finding(&format!("race::also_fails_alone::{name}"), "panic")["message"], "value: 17");
    }
}

#[test]
#[ignore = "long"]
fn the_search_is_guided_to_a_descriptor_that_is_closed_twice() {
    for seed in 0..5 {
        assert_all(run(&format!("double_close --engine explore --seed {seed} {UNTIL_FOUND}")).exits(1), 1, "race");
    }
}

#[test]
#[ignore = "long"]
fn a_memory_fault_on_a_repeat_is_broken() {
    let name = "broken::memory_fault_on_second_use";
    assert_holds(&run(name).exits(1).judges(name, "broken").finding(name, "crash")["message"], "SIGSEGV");
}

#[test]
#[ignore = "long"]
fn our_clock_and_machine_turn_no_test_red() {
    assert_all(run("lib/pass:: --skip timed --threads 3 --runs 2 --rounds 8").exits(0), 4, "pass");
}

#[test]
#[ignore = "long"]
fn nor_does_the_load_of_our_copies() {
    assert_all(run("pass::timed --engine threads --threads 32 --runs 2 --rounds 1").exits(0), 1, "pass");
}

#[test]
#[ignore = "long"]
fn copies_that_run_out_of_memory_become_fewer() {
    let name = "special::needs_much_memory";
    // The limit is not for the compiler.
    run(&format!("{name} --threads 1 --runs 1 --rounds 1")).exits(0);
    let script = format!("ulimit -v 2000000 && exec \"$0\" {name} --rounds 3");
    let run = Run::of(clean_command("sh", &fixture()).args(["-c", &script, BINARY]));
    assert!(is_not_checked(run.exits(0).judges(name, "pass"), name, "fewer-copies"), "{}", run.printed());
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_race_in_assembly_is_found_or_not_checked() {
    let name = "special::inline_assembly";
    let run = run(&format!("{name} --engine explore --rounds 5"));
    assert!(run.test(name)["verdict"] == "race" || is_not_checked(&run, name, "unseen-code"), "{}", run.printed());
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_a_verdict_does_not_depend_on_how_long_the_test_takes() {
    assert_all(run("special::same_body --threads 2 --rounds 1 --jobs 3").exits(0), 3, "unrepeatable");
}

#[test]
fn a_panic_that_the_test_never_sees_gets_a_note() {
    let name = "special::detached_panic";
    let run = run(&format!("{name} --engine explore --threads 2 --runs 2 --rounds 300"));
    assert!(run.exits(0).test(name)["notes"].to_string().contains("panicked"), "{}", run.printed());
}

#[test]
#[ignore = "long"]
fn a_snapshot_test_leaves_the_source_tree_alone() {
    run("special::snapshot --rounds 2").exits(0);
    let files = std::fs::read_dir(fixture().join("src/snapshots")).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(files.collect::<Vec<_>>(), ["judging__special__snapshot.snap"]);
}
