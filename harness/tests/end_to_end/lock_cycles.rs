//! Locks that are taken in opposite orders by threads that never overlap.

use crate::support::native::library;
use crate::support::{Project, Run, assert_holds};

const BRIEFLY: &str = "--engine explore --threads 1 --runs 2 --rounds 3 --seed 0";

const SHELF: &str = "use std::sync::{Mutex, MutexGuard};
#[derive(Default)]
pub struct Shelf(Mutex<u8>);
impl Shelf {
    pub fn open(&self) -> MutexGuard<'_, u8> { self.0.lock().unwrap() }
    pub fn swap(&self, other: &Self) { std::mem::swap(&mut *self.open(), &mut *other.open()) }
}
";

const DEPENDENCIES: &str = r#"
[dependencies]
parking_lot = { version = "=0.12.5", features = ["send_guard"] }
shelf = { path = "vendor/shelf" }
"#;

/// Just the tests with `cycle` in their names have one.
#[track_caller]
fn assert_cycles(run: &Run, tests: usize) {
    assert_eq!(run.names().len(), tests, "{}", run.printed());
    for name in run.names() {
        if name.contains("cycle") {
            assert_holds(&run.judges(name, "race").finding(name, "deadlock")["message"], "lock cycle");
        } else {
            let is_set_aside = run.judges(name, "pass").test(name)["set_aside"][0]["rule"] == "internals";
            assert_eq!(is_set_aside, name == "inside_a_dependency", "{name}\n{}", run.printed());
        }
    }
}

#[test]
#[ignore = "long"]
fn rusts_cycles_are_found_replayed_and_accepted() {
    let project = Project::with_lib(include_str!("lock_cycles/locks.rs.txt"));
    project.append("Cargo.toml", DEPENDENCIES).write("vendor/shelf/src/lib.rs", SHELF);
    project.write("vendor/shelf/Cargo.toml", "[package]\nname = \"shelf\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");
    let run = project.run(&format!("-p subject {BRIEFLY}"));
    assert_cycles(run.exits(1), 18);

    let finding = run.finding("cycle_of_two", "deadlock");
    assert_holds(&finding["message"], "copy 1 takes lock A at src/lib.rs:10, and then lock B at src/lib.rs:11");
    assert_holds(&finding["message"], "thread 1 takes lock B at src/lib.rs:14, and then lock A at src/lib.rs:15");
    assert_eq!(finding["stacks"].as_array().unwrap().len(), 4);
    let replayed = project.run(&format!("replay {}", finding["replay"].as_str().unwrap()));
    replayed.exits(1).says("^ takes lock B while it holds lock A").says("^ takes lock A while it holds lock B");

    project.run(&format!("init -p subject {BRIEFLY}")).exits(0);
    project.run(BRIEFLY).exits(0).judges("cycle_of_two", "xfail");
}

#[test]
#[ignore = "long"]
fn cycles_of_pthread_locks_are_found_and_can_be_suppressed() {
    let project = library("t.cc", include_str!("lock_cycles/locks.cc"), "");
    assert_cycles(project.run(BRIEFLY).exits(1), 9);
    project
        .append("suites/native.yaml", "suppressions: [{ deadlock: \"test_cycle_of_two*\", reason: never at once }]\n");
    let run = project.run(&format!("{BRIEFLY} cycle"));
    run.judges("test_cycle_of_two", "pass").judges("test_cycle_with_a_reader", "race").says("never at once");
}

#[test]
fn a_deadlock_that_happens_is_one_finding_and_its_entry_covers_its_cycle() {
    let code = "#include <mutex>
#include <thread>
void test_overlaps() {
  std::mutex a, b;
  std::thread other([&] { a.lock();
    b.lock();
    a.unlock(), b.unlock(); });
  std::thread third([&] { b.lock();
    a.lock();
    a.unlock(), b.unlock(); });
  other.join(), third.join();
}
";
    let project = library("t.cc", code, "");
    let run = project.run("--engine explore --threads 1 --runs 1 --rounds 40 --seed 0");
    let finding = run.never_says("lock cycle").finding("test_overlaps", "deadlock");
    project.append("suites/native.yaml", &format!("xfail:\n  {}\n", finding["suite_entry"].as_str().unwrap()));
    let run = project.run("--engine explore --threads 1 --runs 1 --rounds 1 --seed 0");
    assert_holds(&run.exits(0).finding("test_overlaps", "deadlock")["message"], "lock cycle");
}
