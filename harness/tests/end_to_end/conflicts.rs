//! Copies that only get in each other's way: what they need not share, what is no race, and what lies behind it.

use crate::support::native::has_program;
use crate::support::{Project, Run, assert_holds};
use serde_json::Value;

const LIBRARY: &str = r#"
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{env, fs, path::PathBuf};

static NEXT: AtomicU64 = AtomicU64::new(0);
pub fn next_id() -> u64 { NEXT.fetch_add(1, SeqCst) }

static NOW: AtomicU64 = AtomicU64::new(0);
pub fn set_time(time: u64) { NOW.store(time, SeqCst) }
pub fn advance(time: u64) { NOW.fetch_add(time, SeqCst); }
pub fn now() -> u64 { NOW.load(SeqCst) }

pub fn scratch_file() -> PathBuf { env::temp_dir().join("scratch") }
"#;
const SOUND: &str = "NEXT.fetch_add(1, SeqCst)";
const LOST_UPDATE: &str = "let id = NEXT.load(SeqCst); NEXT.store(id + 1, SeqCst); id";

fn project(tests: &str) -> Project {
    Project::with_lib(&format!("#![allow(unused)]\n{LIBRARY}{tests}"))
}

fn plant_a_lost_update(project: &Project, tests: &str) {
    project.write("src/lib.rs", format!("#![allow(unused)]\n{}{tests}", LIBRARY.replace(SOUND, LOST_UPDATE)));
}

fn finding<'a>(run: &'a Run, test: &str, verdict: &str) -> &'a Value {
    let mut findings = run.test(test)["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["verdict"] == verdict).unwrap_or_else(|| panic!("{}", run.printed()))
}

fn culprit<'a>(run: &'a Run, test: &str) -> &'a str {
    finding(run.judges(test, "conflict"), test, "conflict")["shared"][0]["name"].as_str().unwrap()
}

fn may_hide_races(run: &Run, test: &str) -> bool {
    let is_it = |item: &Value| item["what"].as_str().unwrap().starts_with("some races") && item["code"] == "conflict";
    let mut items = run.report["not_checked"].as_array().unwrap().iter();
    items.any(|item| is_it(item) && item["what"].as_str().unwrap().ends_with(test))
}

const IN_THE_TEMPORARY_FOLDER: &str = r#"
fn use_a_folder(folder: PathBuf) {
    fs::create_dir(&folder).unwrap();
    assert!(next_id() < next_id());
    fs::remove_dir(&folder).unwrap();
}
#[test] fn the_test_asks() { use_a_folder(env::temp_dir().join("work")) }
#[test] fn its_thread_asks() {
    let folder = env::temp_dir().join("work");
    assert_eq!(std::thread::spawn(|| env::temp_dir().join("work")).join().unwrap(), folder);
    use_a_folder(folder)
}
#[test] fn the_library_asks() { use_a_folder(scratch_file()) }
#[test] fn locks_a_file() {
    static INSIDE: AtomicBool = AtomicBool::new(false);
    while fs::create_dir(env::temp_dir().join("lock")).is_err() { std::thread::yield_now() }
    assert!(!INSIDE.swap(true, SeqCst));
    INSIDE.store(false, SeqCst);
    fs::remove_dir(env::temp_dir().join("lock")).unwrap();
}
#[test] fn keeps_its_first_answer() {
    static FIRST: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| env::temp_dir());
    fs::write(FIRST.join("seen"), "").unwrap();
    assert!(env::temp_dir().join("seen").exists());
}
"#;

#[test]
#[ignore = "long"]
fn each_copy_gets_its_own_temporary_folder_if_only_the_test_asks_for_it() {
    let project = project(IN_THE_TEMPORARY_FOLDER);
    let run = project.run("--budget 50ms");
    run.judges("the_test_asks", "pass").judges("its_thread_asks", "pass");
    for test in ["keeps_its_first_answer", "locks_a_file"] {
        assert_eq!(run.judges(test, "pass").test(test)["set_aside"][0]["rule"], "apart");
    }
    assert_eq!(culprit(&run, "the_library_asks"), "$TMPDIR/scratch");
    project.run("the_test_asks its_thread_asks --engine threads --rounds 5").exits(0);
    assert_eq!(
        project.run("the_test_asks --pairs --engine explore --rounds 10").finding("the_test_asks", "panic")["with"],
        "its_thread_asks"
    );

    plant_a_lost_update(&project, IN_THE_TEMPORARY_FOLDER);
    let run = project.run("_asks --engine explore");
    for test in ["the_test_asks", "its_thread_asks", "the_library_asks"] {
        let token = finding(run.judges(test, "race"), test, "race")["replay"].as_str().unwrap();
        let replayed = project.run(&format!("replay {token}"));
        assert!(!replayed.exits(1).judges(test, "race").printed().contains("Searching"));
    }
}

/// In each, the conflict fails every overlap before it comes to the ids, or fails the ids' own assertion.
const BEHIND_CONFLICTS: &str = r#"
#[test] fn variable() {
    assert!(env::var("MODE").is_err());
    env::set_var("MODE", "debug");
    assert!(next_id() < next_id());
    env::remove_var("MODE");
}
#[test] fn directory() {
    let home = env::current_dir().unwrap();
    assert_ne!(home, PathBuf::from("/usr"));
    env::set_current_dir("/usr").unwrap();
    assert!(next_id() < next_id());
    env::set_current_dir(home).unwrap();
}
#[test] fn folder() {
    fs::create_dir("work").unwrap();
    fs::write("work/ids", "").unwrap();
    let rise = next_id() < next_id();
    fs::remove_dir_all("work").unwrap();
    assert!(rise);
}
#[test] fn file_that_is_there() {
    fs::write("ids", "false").unwrap();
    fs::write("ids", (next_id() < next_id()).to_string()).unwrap();
    assert_eq!(fs::read_to_string("ids").unwrap(), "true");
}
#[test] fn own_static() {
    static BUSY: AtomicBool = AtomicBool::new(false);
    assert!(!BUSY.swap(true, SeqCst));
    assert!(next_id() < next_id());
    BUSY.store(false, SeqCst);
}
#[test] fn mock_clock() {
    let rise = next_id() < next_id();
    set_time(0);
    advance(5);
    assert!(rise && now() == 5);
}
"#;

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_the_gate_after_init_is_green_until_a_race_comes_behind_a_conflict() {
    let project = project(BEHIND_CONFLICTS);
    let tests = ["variable", "directory", "folder", "file_that_is_there", "own_static", "mock_clock"];
    project.run("init --engine explore --threads 2 --runs 2 --budget 30ms").exits(0);
    let suite = project.read("suites/default.yaml");
    assert_eq!(suite.matches("- { test").count(), tests.len(), "{suite}");
    assert_holds(&suite.clone().into(), r#"- { test: "variable", verdict: conflict, reason: "conflict over the env"#);
    let run = project.run("--seed 9 --engine explore,threads");
    assert!(!run.exits(0).printed().contains("broad"));
    assert_eq!(tests.map(|test| may_hide_races(run.judges(test, "xfail"), test)), tests.map(|it| it == "mock_clock"));
    project.run("init --update variable").exits(0).says("up to date");

    plant_a_lost_update(&project, BEHIND_CONFLICTS);
    let run = project.run("--budget 20s");
    for test in tests {
        let race = finding(run.exits(1).judges(test, "race"), test, "race");
        assert_eq!(race["shared"][0]["name"], "subject::NEXT", "{}", run.printed());
        project.run(&format!("replay {}", race["replay"].as_str().unwrap())).exits(1).judges(test, "race");
    }
    assert!(!project.path("work").exists());
}

#[test]
#[ignore = "long"]
fn a_race_needs_a_switch_inside_a_call() {
    let project = project(
        r#"
use std::sync::{Condvar, Mutex};
pub fn torn_advance(time: u64) { NOW.store(NOW.load(SeqCst) + time, SeqCst) }
pub fn with_retries(work: impl Fn()) { work() }
pub struct Gate(Mutex<bool>, Condvar);
impl Gate {
    pub fn enter(&self) {
        let mut is_taken = self.0.lock().unwrap();
        if *is_taken { is_taken = self.1.wait(is_taken).unwrap() }
        *is_taken = true;
    }
    pub fn leave(&self) { *self.0.lock().unwrap() = false; self.1.notify_all() }
}
pub fn once(work: impl Fn()) {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.load(SeqCst) { work(); IS_DONE.store(true, SeqCst) }
}
macro_rules! torn_id { () => {{ let id = NEXT.load(SeqCst); NEXT.store(id + 1, SeqCst); id }} }
pub fn id_stored_by_a_worker() -> u64 {
    let id = NEXT.load(SeqCst);
    std::thread::spawn(move || NEXT.store(id + 1, SeqCst)).join().unwrap();
    id
}
pub fn id_from_a_worker() -> u64 {
    std::thread::spawn(|| {
        let id = NEXT.load(SeqCst);
        std::thread::sleep(std::time::Duration::from_millis(1));
        NEXT.store(id + 1, SeqCst);
        id
    }).join().unwrap()
}
pub fn in_language(language: &str) -> String {
    env::set_var("LANGUAGE", language);
    let used = env::var("LANGUAGE").unwrap_or_default();
    env::remove_var("LANGUAGE");
    used
}
pub fn reserve_two() -> u64 { let first = next_id(); next_id(); first }
pub fn timed_on_a_worker() {
    advance(1);
    std::thread::spawn(|| { advance(1); std::thread::sleep(std::time::Duration::from_millis(1)); now() }).join().unwrap();
    now();
}
pub fn on_workers() {
    for _ in 0..2 { std::thread::spawn(next_id).join().unwrap(); }
    std::thread::sleep(std::time::Duration::from_millis(1));
}
#[cfg(test)]
fn is_new(id: u64) {
    static SEEN: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    let mut seen = SEEN.lock().unwrap();
    assert!(!seen.contains(&id));
    seen.push(id);
}

#[test] fn clock() { set_time(0); advance(5); assert_eq!(now(), 5) }
#[test] fn clock_in_a_callback() { with_retries(|| { set_time(0); advance(5); assert_eq!(now(), 5) }) }
#[test] fn clock_in_a_loop() { for time in 0..8 { set_time(time); assert_eq!(now(), time) } }
#[test] fn clock_read_often() {
    set_time(0);
    set_time(1);
    set_time(2);
    set_time(3);
    set_time(4);
    assert_eq!(now(), 4)
}
#[test] fn two_calls_on_one_line() { assert_eq!(next_id() + 1, next_id()) }
#[test] fn flag_beside_workers() {
    static IS_SET: AtomicBool = AtomicBool::new(false);
    IS_SET.store(false, SeqCst);
    on_workers();
    assert!(!IS_SET.load(SeqCst));
    IS_SET.store(true, SeqCst);
}
#[test] fn reset_beside_a_shared_worker() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    IS_DONE.store(false, SeqCst);
    timed_on_a_worker();
    IS_DONE.store(true, SeqCst);
    timed_on_a_worker();
    assert!(IS_DONE.load(SeqCst));
}

#[test] fn reset_behind_a_broken_lock() {
    static GATE: Gate = Gate(Mutex::new(false), Condvar::new());
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    GATE.enter();
    IS_DONE.store(false, SeqCst);
    IS_DONE.store(true, SeqCst);
    assert!(IS_DONE.load(SeqCst));
    GATE.leave();
}
#[test] fn lost_update_late_in_a_loop() {
    for round in 0..8 { let before = now(); torn_advance(1); assert!(round < 6 || now() > before) }
}
#[test] fn owns_its_two_ids() {
    static OWNERS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
    let first = reserve_two();
    let slots = [first, first + 1].map(|id| &OWNERS[id as usize % 1024]);
    for slot in slots { slot.store(first, SeqCst) }
    for slot in slots { assert_eq!(slot.load(SeqCst), first) }
}
#[test] fn in_a_macro() { is_new(torn_id!()) }
#[test] fn stored_by_a_worker() { is_new(id_stored_by_a_worker()) }
#[test] fn on_a_worker() { is_new(id_from_a_worker()) }
#[test] fn reads_its_variable_back() { assert_eq!(in_language("de"), "de") }
#[test] fn wakes_too_many() {
    static GATE: Gate = Gate(Mutex::new(false), Condvar::new());
    static INSIDE: AtomicU64 = AtomicU64::new(0);
    GATE.enter();
    let others = INSIDE.fetch_add(1, SeqCst);
    INSIDE.fetch_sub(1, SeqCst);
    GATE.leave();
    assert_eq!(others, 0);
}
#[test] fn calls_back_twice() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    once(|| _ = CALLS.fetch_add(1, SeqCst));
    assert_eq!(CALLS.load(SeqCst), 1);
}
#[test] fn own_threads() {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    std::thread::scope(|scope| { scope.spawn(|| set_time(9)); set_time(0); assert_eq!(now(), 0) });
}"#,
    );
    let run = project.run("--engine explore --budget 300ms");
    for test in ["clock", "clock_in_a_callback", "clock_in_a_loop", "clock_read_often"] {
        assert_eq!(culprit(&run, test), "subject::NOW");
    }
    assert_eq!(culprit(&run, "two_calls_on_one_line"), "subject::NEXT");
    assert_eq!(culprit(&run, "flag_beside_workers"), "subject::flag_beside_workers::IS_SET");
    assert_eq!(culprit(&run, "reset_beside_a_shared_worker"), "subject::reset_beside_a_shared_worker::IS_DONE");
    let races = "lost_update_late_in_a_loop in_a_macro stored_by_a_worker on_a_worker reads_its_variable_back \
                 wakes_too_many calls_back_twice own_threads owns_its_two_ids reset_behind_a_broken_lock";
    for test in races.split(' ') {
        run.judges(test, "race");
    }
    // Its calls are inlined there.
    let optimised = project.run("--exact clock calls_back_twice --engine explore --rounds 20 --release");
    optimised.judges("clock", "conflict").judges("calls_back_twice", "race");
}

#[test]
#[ignore = "long"]
fn googletests_temporary_folder_is_a_copys_own_and_a_crash_after_a_conflict_is_its_aftermath() {
    let Some(project) = has_program("cmake").then(Project::empty) else { return };
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(subject CXX)\nenable_testing()\nfind_package(GTest REQUIRED)\n\
        add_executable(cases cases.cc store.cc)\ntarget_link_libraries(cases GTest::gtest_main)\n\
        add_test(NAME cases COMMAND cases)\n";
    let header = "#include <string>\nstruct Store { static Store* Open(std::string); ~Store(); void Put(); std::string path; };\n";
    let store = r#"#include "store.h"
        #include <cstdio>
        #include <mutex>
        #include <set>
        static std::mutex guard;
        static std::set<std::string> in_use;
        Store* Store::Open(std::string path) {
          std::lock_guard<std::mutex> lock(guard);
          return in_use.insert(path).second ? new Store{path} : nullptr;
        }
        Store::~Store() { std::lock_guard<std::mutex> lock(guard); in_use.erase(path); }
        void Store::Put() { std::fclose(std::fopen(path.c_str(), "w")); }"#;
    let cases = r#"#include <gtest/gtest.h>
        #include "store.h"
        struct Stores : testing::Test {
          ~Stores() override { delete store; }
          void Reopen(std::string folder) {
            delete store;
            store = Store::Open(folder + "store");
            ASSERT_NE(store, nullptr);
          }
          Store* store = nullptr;
        };
        TEST_F(Stores, InTheTemporaryFolder) { Reopen(testing::TempDir()); store->Put(); }
        TEST_F(Stores, InAFixedFolder) { Reopen(""); store->Put(); }"#;
    project.write("CMakeLists.txt", lists).write("store.h", header).write("store.cc", store).write("cases.cc", cases);
    let run = project.run("--budget 300ms");
    let fixed = run.judges("Stores.InTheTemporaryFolder", "pass").judges("Stores.InAFixedFolder", "conflict");
    let crash = &fixed.test("Stores.InAFixedFolder")["set_aside"][0];
    assert_eq!([&crash["kind"], &crash["rule"]], ["crash", "aftermath"], "{}", run.printed());
}

#[test]
#[ignore = "long"]
fn keeping_copies_apart_breaks_no_lock_and_loses_no_file() {
    let project = project(
        r#"
static mut TOTAL: u64 = 0;
/// Callers have to hold a lock.
pub unsafe fn add() { TOTAL += 1 }
pub fn add_on_the_heap() {
    static BLOCK: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    unsafe { *(*BLOCK.get_or_init(|| Box::into_raw(Box::new(0u64)) as usize) as *mut u64) += 1 }
}
#[test] fn counts_under_its_lock() {
    static COUNT: std::sync::Mutex<u64> = std::sync::Mutex::new(0);
    *COUNT.lock().unwrap() = 0;
    let count = { let mut count = COUNT.lock().unwrap(); unsafe { add() }; *count += 1; *count };
    assert_eq!(count, 1);
}
#[test] fn moves_a_file_and_back() {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    fs::create_dir("work").unwrap();
    let _turn = TURN.lock();
    fs::rename("input", "work/input").unwrap();
    std::process::Command::new("true").status().unwrap();
    fs::rename("work/input", "input").unwrap();
    fs::remove_dir("work").unwrap();
}
#[test] fn races_beside_its_own_static() {
    static mut CALLS: u64 = 0;
    unsafe { CALLS += 1 }
    std::thread::spawn(|| ()).join().unwrap();
    add_on_the_heap();
}"#,
    );
    let run = project.write("input", "precious").run("--engine explore --rounds 40");
    run.judges("counts_under_its_lock", "conflict").judges("moves_a_file_and_back", "conflict");
    run.judges("races_beside_its_own_static", "race");
    assert!(may_hide_races(&run, "counts_under_its_lock") && may_hide_races(&run, "moves_a_file_and_back"));
    assert_eq!(project.read("input"), "precious");
}
