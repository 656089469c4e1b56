//! Tests that use `racehorse-kit`. fixtures/structures holds the subjects.

use crate::support::{Run, assert_holds, racehorse_in, repository};
use serde_json::Value;

fn run(arguments: &str) -> Run {
    Run::of(&mut racehorse_in(&repository().join("fixtures"), &format!("{arguments} --locked -p structures")))
}

/// Without their threads, arguments and results.
fn calls_in(finding: &Value) -> Vec<&str> {
    let lines = finding["message"].as_str().unwrap().lines().skip(1);
    let mut calls: Vec<_> = lines.map(|line| line[10..].split('(').next().unwrap()).collect();
    calls.sort_unstable();
    calls
}

#[test]
#[ignore = "long"]
fn each_bug_is_found_shrunk_and_replayed() {
    let found = run("buggy --engine explore");
    found.exits(1).says("8 tests: 8 race");
    for (module, calls) in [
        ("counter::tests", &["decrement", "get", "increment"][..]),
        ("queue::tests", &["pop", "pop", "push", "push"]),
        ("stack::tests", &["length", "pop", "push"]),
        ("channel::futures", &["receive", "send"]),
        ("channel::blocking", &["receive", "send"]),
    ] {
        assert_eq!(calls_in(found.finding(&format!("{module}::buggy"), "panic")), calls, "{}", found.printed());
    }
    assert_holds(&found.finding("channel::futures::buggy", "panic")["message"], "receive() waits for good");
    assert_holds(&found.finding("tally::shared::buggy", "panic")["message"], "a number was taken twice");

    let map = found.finding("map::tests::buggy", "panic");
    assert_eq!(calls_in(map).len(), 3, "{}", found.printed());
    let again = run(&format!("replay {}", map["replay"].as_str().unwrap()));
    assert_eq!(again.exits(1).never_says("Searching").finding("map::tests::buggy", "panic")["message"], map["message"]);
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_a_bug_of_three_calls_is_found_in_the_same_round_on_any_seed() {
    let both = run("stack::tests --engine explore --seed 1");
    both.judges("stack::tests::fixed", "pass");
    assert!(both.test("stack::tests::fixed")["engines"][0].get("covered").is_none(), "{}", both.printed());
    let other = run("stack::tests::buggy --engine explore --seed 2");
    let [one, other] = [&both, &other].map(|run| run.finding("stack::tests::buggy", "panic"));
    assert_eq!((&one["found_at_round"], &one["message"]), (&other["found_at_round"], &other["message"]));
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_a_drawn_scenario_is_shrunk_to_the_calls_that_it_needs() {
    for seed in 0..4 {
        // Half of so few rounds do not reach the small scenarios of four calls.
        let found = run(&format!("queue::tests::buggy --engine explore --rounds 60 --seed {seed}"));
        let calls = calls_in(found.finding("queue::tests::buggy", "panic"));
        assert_eq!(calls, ["pop", "pop", "push", "push"], "{}", found.printed());
    }
}

#[test]
fn a_small_scenario_goes_only_to_the_checks_that_can_run_it() {
    let found = run("--test small_scenarios --engine explore --budget 100ms");
    assert_eq!(calls_in(found.finding("two_checks", "panic")), ["take", "take"], "{}", found.printed());
    found.judges("first_release_of_the_kit", "pass");
}

#[test]
#[ignore = "long"]
fn their_twins_pass() {
    run("fixed --engine explore --rounds 25").exits(0).says("9 tests: 9 pass");
    run("fixed --engine threads --threads 4 --runs 4 --rounds 2").exits(0).says("9 tests: 9 pass");
}

#[test]
#[ignore = "long"]
fn what_cannot_be_checked_says_why_and_is_no_race() {
    let run = run("--test misuse");
    for (name, reason) in [
        ("too_large", "too large to check: 5 threads with 5 calls each"),
        ("endless_arguments", "`echo` needs from 1 to 1024 arguments"),
        ("no_operation", "no operation to check"),
        ("varying_results", "vary when run alone"),
        ("panicking_constructor", "the constructor of a `shared` instance panicked: no configuration"),
        ("copy_on_another_thread", "`copy` was called on a thread that belongs to no copy"),
    ] {
        let name = format!("error::{name}");
        assert_holds(&run.judges(&name, "error").test(&name)["reason"], reason);
    }
    for (name, kind, message) in [
        ("panics_alone", "panic", "a call panics when run alone: the stack is empty"),
        ("differs_from_its_model", "panic", "the structure and its model differ"),
        ("blocks_alone", "deadlock", "has to be a `blocking_op`"),
    ] {
        let name = format!("broken::{name}");
        assert_holds(&run.judges(&name, "broken").finding(&name, kind)["message"], message);
    }
}
