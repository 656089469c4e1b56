//! Data races that one missing lock explains are one finding, and each is still judged by itself.

use crate::support::{Project, Run};
use serde_json::Value;

const SUBJECT: &str = r#"
#![allow(static_mut_refs)]
pub struct Stack(std::cell::UnsafeCell<(usize, u64)>);
unsafe impl Sync for Stack {}
impl Stack {
    pub const fn new() -> Self { Self(std::cell::UnsafeCell::new((0, 0))) }
    pub fn push(&self, item: u64) {
        let length = unsafe { (*self.0.get()).0 };
        unsafe { (*self.0.get()).0 = length + 1 };
        unsafe { (*self.0.get()).1 = item };
    }
    pub fn top(&self) -> u64 {
        unsafe { (*self.0.get()).1 }
    }
}
static mut COUNT: u64 = 0;
static mut TOTAL: u64 = 0;
static mut HITS: u64 = 0;
pub fn record() {
    unsafe { COUNT += 1 };
    unsafe { TOTAL += 5 };
}
pub fn hit() {
    unsafe { HITS += 1 };
}
fn twice(work: impl Fn() + Sync) { std::thread::scope(|scope| { scope.spawn(&work); work() }) }
static FIRST: Stack = Stack::new();
static SECOND: Stack = Stack::new();
#[test] fn one_static() { twice(|| { FIRST.push(1); FIRST.top(); }) }
#[test] fn one_block() { let stack = Box::new(Stack::new()); twice(|| { stack.push(1); stack.top(); }) }
#[test] fn one_routine() { twice(record) }
#[test] fn two_routines() { twice(|| { record(); hit() }) }
#[test] fn two_instances() { twice(|| { FIRST.push(1); SECOND.push(1) }) }
"#;

const SEARCH: &str = "--engine explore --threads 1 --runs 1 --rounds 10";

/// How many races each of the test's findings has.
fn sizes(run: &Run, name: &str) -> Vec<usize> {
    let size = |finding: &Value| 1 + finding["also"].as_array().map_or(0, Vec::len);
    let mut sizes: Vec<_> = run.test(name)["findings"].as_array().unwrap().iter().map(size).collect();
    sizes.sort_unstable();
    sizes
}

#[test]
#[ignore = "long"]
fn races_are_grouped_by_the_lock_that_they_lack_and_none_is_lost_or_newly_excused() {
    let project = Project::with_lib(SUBJECT);
    let found = project.run(&format!("{SEARCH} --html page.html"));
    let expected = [
        ("one_static", vec![4]),
        ("one_block", vec![4]),
        ("one_routine", vec![2]),
        ("two_routines", vec![1, 2]),
        ("two_instances", vec![3, 3]),
    ];
    for (name, races) in expected {
        assert_eq!(sizes(found.exits(1), name), races, "{name}\n{}", found.printed());
    }
    for view in [found.stdout.clone(), project.read("page.html")] {
        assert_eq!(view.matches("the same lock would prevent").count(), 6, "{view}");
        assert!(view.contains("on the static subject::TOTAL"), "{view}");
    }

    let finding = found.finding("one_static", "data-race");
    let with = |entry: &Value| {
        let suite = format!("xfail:\n  {}\n", entry.as_str().unwrap());
        project.write("suites/default.yaml", suite).run(&format!("one_static {SEARCH}"))
    };
    // The entry of one race leaves the others failing the gate, as a finding of their own.
    let is_of_two_lines = |race: &&Value| race["at"].as_array().unwrap().len() == 2;
    let one_race = finding["also"].as_array().unwrap().iter().find(is_of_two_lines).unwrap();
    assert_eq!(sizes(with(&one_race["suite_entry"]).exits(1), "one_static"), [1, 3]);
    project.run(&format!("replay {}", one_race["replay"].as_str().unwrap())).exits(1);

    let covered = with(&finding["suite_entry"]);
    assert_eq!(covered.exits(0).finding("one_static", "data-race")["xfail"], "narrow");
    // The finding's entry covers no race that it did not list, even one that the same lock would prevent.
    project.write("src/lib.rs", SUBJECT.replace("FIRST.top(); })", "FIRST.top(); FIRST.size(); })"));
    project.append("src/lib.rs", "impl Stack { fn size(&self) -> usize {\n    unsafe { (*self.0.get()).0 }\n} }\n");
    assert_eq!(sizes(with(&finding["suite_entry"]).exits(1), "one_static"), [1, 4]);

    project.write("suites/default.yaml", "suppressions: [{ race: '*::COUNT', reason: a statistic }]");
    assert_eq!(sizes(project.run(&format!("one_routine {SEARCH}")).exits(1), "one_routine"), [1]);
}
