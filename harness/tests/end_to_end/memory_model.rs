//! `explore` under the C++20 memory model. fixtures/memory-model holds the subjects.

use crate::support::{Project, Run, assert_holds, racehorse_in, repository};
use serde_json::Value;
use std::sync::LazyLock;

const ONE_COPY: &str = "--engine explore --threads 1 --runs 1";

fn fixture(arguments: &str) -> Run {
    Run::of(&mut racehorse_in(&repository().join("fixtures"), &format!("{arguments} -p memory-model")))
}

/// The search for a failure ends with it, and has no other end that the machine's speed could move.
static FAILING: LazyLock<Run> =
    LazyLock::new(|| fixture(&format!("{ONE_COPY} --budget 10min ::allowed:: racy:: freed:: spurious::")));

/// The number of the fixture's line that holds the text, as a location prints it.
fn line(file: &str, text: &str) -> String {
    let source = std::fs::read_to_string(repository().join("fixtures/memory-model/src").join(file)).unwrap();
    format!("{file}:{}", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

fn remarks(finding: &Value) -> Value {
    let steps = finding["schedule"]["steps"].as_array().unwrap();
    steps.iter().filter_map(|step| step["remark"].as_str()).collect::<Vec<_>>().join("\n").into()
}

#[test]
#[ignore = "long"]
fn each_allowed_outcome_comes_and_shrinks_to_one_stale_load() {
    let allowed: Vec<_> = FAILING.names().into_iter().filter(|name| name.contains("::allowed::")).collect();
    assert_eq!(allowed.len(), 13);
    for name in allowed {
        let schedule = &FAILING.judges(name, "race").finding(name, "panic")["schedule"];
        assert_eq!((&schedule["stale_loads"], &schedule["spurious_events"]), (&1.into(), &0.into()), "{name}");
        let x86_does_it = name.contains("store_buffering") || name.contains("passes_a_release");
        assert_eq!(schedule["beyond_x86"], cfg!(target_arch = "x86_64") && !x86_does_it, "{name}");
    }
    let finding = FAILING.finding("litmus::allowed::message_passing_without_release", "panic");
    assert_holds(&remarks(finding), "reads the initial 0, and misses 1, which copy 1 thread 1 stored at");
    assert_holds(&remarks(finding), &line("litmus.rs", "data.store(1, Relaxed)"));
    assert_holds(&finding["advice"], &line("litmus.rs", "to.store(1, self.0)"));
    let speaks_of_x86 = FAILING.printed().contains("1 stale load; this needs more reordering than x86 has");
    assert_eq!(speaks_of_x86, cfg!(target_arch = "x86_64"));
}

#[test]
#[ignore = "long"]
fn no_forbidden_outcome_comes_and_sound_code_draws_no_report() {
    let run = fixture(&format!("{ONE_COPY} --rounds 80 ::forbidden:: sound:: --skip more_memory"));
    assert_eq!(run.exits(0).names().len(), 26);
    let gaps = run.report["not_checked"].as_array().unwrap();
    let codes: Vec<_> = gaps.iter().map(|gap| gap["code"].as_str().unwrap()).collect();
    assert_eq!(codes, ["unseen-ordering", "unseen-ordering", "volatile"], "{}", run.printed());

    let large = fixture(&format!("{ONE_COPY} --rounds 1 more_memory"));
    assert_eq!(large.exits(0).report["not_checked"][0]["code"], "shadow-memory");
}

#[test]
#[ignore = "long"]
fn a_data_race_names_both_accesses_and_the_ordering_that_is_too_weak() {
    for (name, ordering, text) in [
        ("racy::relaxed_store", "`Release`", "the publishing store"),
        ("racy::relaxed_load", "`Acquire`", "the observing load"),
    ] {
        let advice = &FAILING.judges(name, "race").finding(name, "data-race")["advice"];
        assert_holds(advice, ordering);
        assert_holds(advice, &format!("{} would have ordered", line("racy.rs", text)));
    }
    let finding = FAILING.finding("racy::inside_std", "data-race");
    assert_holds(&finding["message"], &line("racy.rs", "the reading caller"));
    assert_holds(&finding["message"], &line("racy.rs", "the writing caller"));
    assert!(finding["advice"].is_null());
    FAILING.finding("racy::fence_after_the_store", "data-race");
    FAILING.finding("racy::in_a_page_beside_the_loader", "data-race");
    FAILING.finding("racy::fences_in_assembly_and_no_flag", "data-race");
    assert_holds(&FAILING.finding("racy::atomic_published_early", "data-race")["message"], "atomic load");
}

#[test]
#[ignore = "long"]
fn uses_of_freed_memory_and_spurious_events_are_found() {
    let finding = FAILING.finding("freed::read_after_another_thread_grew_the_vector", "use-after-free");
    assert_holds(&finding["message"], &line("freed.rs", "the late read"));
    assert_holds(&finding["message"], &line("freed.rs", "the growth"));
    assert_holds(&FAILING.finding("freed::both_threads_free", "use-after-free")["message"], "double free");
    for (name, text) in
        [("weak_exchange", "compare-exchange"), ("condition_variable", "nobody woke"), ("park", "nobody woke")]
    {
        assert_holds(&remarks(FAILING.finding(&format!("spurious::{name}"), "panic")), text);
    }
}

#[test]
#[ignore = "long"]
fn each_kind_replays_from_its_token() {
    for (name, kind) in
        [("litmus::allowed::iriw_acq_rel", "panic"), ("racy::relaxed_load", "data-race"), ("spurious::park", "panic")]
    {
        let before = FAILING.finding(name, kind);
        let replay = fixture(&format!("replay {} --memory-model sc", before["replay"].as_str().unwrap()));
        assert_eq!(replay.exits(1).never_says("Searching").finding(name, kind)["schedule"], before["schedule"]);
    }
}

const COUNTERS: &str = r#"
pub fn count() { static mut HITS: u32 = 0; unsafe { HITS += 1 } }
#[test] fn library() { count() }
#[cfg(test)] static mut OWN: u32 = 0;
#[test] fn own() { unsafe { OWN += 1 } }
#[test] fn alone() { let first = { let list = vec![1u64; 4]; list.as_ptr() }; std::hint::black_box(unsafe { *first }); }
"#;

#[test]
#[ignore = "long"]
fn copies_race_unless_the_suite_asks_for_sc_or_suppresses_it() {
    let (project, flags) = (Project::with_lib(COUNTERS), "--engine explore --threads 2 --rounds 4");
    let run = project.run(flags);
    run.exits(1).judges("library", "race").judges("own", "conflict").judges("alone", "broken");
    assert_holds(&run.finding("library", "data-race")["message"], "the static subject::count::HITS");

    Run::of(project.command(flags).env("RACEHORSE_MEMORY_MODEL", "sc")).exits(0);
    project.write("suites/s.yaml", "memory_model: sc\n").run(flags).exits(0);
    project.run(&format!("{flags} --memory-model c11 library")).exits(1);
    project.write("suites/s.yaml", "suppressions: [{ race: '*::count', reason: a statistic }]\n");
    project.run(&format!("{flags} library")).exits(0).says("the suppression `*::count` hid");
    project.write("suites/s.yaml", "suppressions: [{ race: '*', reason: all races }]\n");
    project.run(&format!("{flags} alone")).exits(1).finding("alone", "use-after-free");
    project.run("--memory-model tso").exits(2).says("c11, sc");
}

#[test]
fn the_manuals_example_prints_what_it_shows_and_its_fix_holds() {
    let page = std::fs::read_to_string(repository().join("docs/memory-model.md")).unwrap();
    let block = |language: &str| page.split("```").find_map(|block| block.strip_prefix(language)).unwrap().trim_start();
    let (project, flags) = (Project::with_lib(block("rust")), format!("{ONE_COPY} --rounds 20"));
    let run = project.run(&flags);
    block("console").lines().for_each(|line| _ = run.exits(1).says(line));
    project.write("src/lib.rs", block("rust").replace("true, Relaxed", "true, Release")).run(&flags).exits(0);
}
