//! Small random programs, whose outcomes and their fewest preemptions are worked out by brute force.

use crate::support::{Project, Run};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
enum Operation {
    Load,
    Store,
    Swap,
}

/// Each thread's operations, with their variables and values.
type Program = Vec<Vec<(Operation, usize, u32)>>;
/// What each thread has read.
type Outcome = Vec<Vec<u32>>;

fn draw(count: usize) -> Vec<Program> {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut program = |number: usize| {
        let (threads, length) = [(3, 4), (2, 7), (3, 5), (2, 6)][number % 4];
        let mut operation = |value| {
            let kind = [Operation::Load, Operation::Load, Operation::Store, Operation::Swap][rng.random_range(0..4)];
            (kind, rng.random_range(0..3), value)
        };
        (0..threads).map(|thread| (1..=length).map(|index| operation(thread * length + index)).collect()).collect()
    };
    (0..count).map(&mut program).collect()
}

/// For each outcome of at most two preemptions: the fewest that it needs, and how many such schedules have it.
fn outcomes(program: &Program) -> BTreeMap<Outcome, (u32, u32)> {
    let mut found = BTreeMap::new();
    let mut states = vec![([0; 3], vec![0; program.len()], vec![Vec::new(); program.len()], None, 0)];
    while let Some((memory, done, seen, last, used)) = states.pop() {
        let can_run = |thread: &usize| done[*thread] < program[*thread].len();
        for thread in (0..program.len()).filter(can_run) {
            let used = used + u32::from(last.filter(can_run).is_some_and(|last| last != thread));
            let (mut memory, mut done, mut seen) = (memory, done.clone(), seen.clone());
            match program[thread][done[thread]] {
                (Operation::Load, variable, _) => seen[thread].push(memory[variable]),
                (Operation::Store, variable, value) => memory[variable] = value,
                (Operation::Swap, variable, value) => {
                    seen[thread].push(std::mem::replace(&mut memory[variable], value))
                }
            }
            done[thread] += 1;
            states.extend((used <= 2).then_some((memory, done, seen, Some(thread), used)));
        }
        if !(0..program.len()).any(|thread| can_run(&thread)) {
            let (fewest, schedules) = found.entry(seen).or_insert((used, 0));
            (*fewest, *schedules) = (used.min(*fewest), *schedules + 1);
        }
    }
    found
}

/// A test that runs the program, and then does `ending` with the text of its outcome, `seen`.
fn test_of(name: &str, program: &Program, ending: &str) -> String {
    let line = |&(operation, variable, value): &(Operation, usize, u32)| match operation {
        Operation::Load => format!("seen.push(v[{variable}].load(SeqCst));"),
        Operation::Store => format!("v[{variable}].store({value}, SeqCst);"),
        Operation::Swap => format!("seen.push(v[{variable}].swap({value}, SeqCst));"),
    };
    let thread = |operations: &Vec<_>| {
        let lines: String = operations.iter().map(line).collect();
        format!("scope.spawn(|| {{ let mut seen = Vec::<u32>::new(); {lines} seen }}),\n")
    };
    let threads: String = program.iter().map(thread).collect();
    format!(
        "#[test] fn {name}() {{
            use std::sync::atomic::{{AtomicU32, Ordering::SeqCst}};
            let v: [AtomicU32; 3] = Default::default();
            let seen = std::thread::scope(|scope| [{threads}].map(|thread| thread.join().unwrap()));
            let seen = format!(\"{{seen:?}}\");
            {ending}
        }}\n"
    )
}

fn run_tests(tests: impl Iterator<Item = String>, arguments: &str) -> (Project, Run) {
    let project = Project::with_lib(&format!("#![allow(unused_mut)]\n{}", tests.collect::<String>()));
    let run = project.run(arguments);
    (project, run)
}

fn finds_the_rarest_outcomes(programs: usize) {
    let test = |(number, program): (usize, &Program)| {
        let outcomes = outcomes(program);
        let (rarest, _) = outcomes.iter().max_by_key(|(_, (fewest, schedules))| (*fewest, !*schedules)).unwrap();
        test_of(&format!("program_{number}"), program, &format!("assert_ne!(seen, \"{rarest:?}\");"))
    };
    let (_, run) = run_tests(draw(programs).iter().enumerate().map(test), "");
    (0..programs).for_each(|number| _ = run.judges(&format!("program_{number}"), "race"));
}

fn covers_what_it_claims(programs: usize, budget: &str) {
    let programs = draw(programs);
    let logs_its_outcome = |(number, program)| {
        let ending = format!(
            "let mut log = std::fs::File::options().create(true).append(true).open(\"{number}.log\").unwrap();
            std::io::Write::write_all(&mut log, (seen + \"\\n\").as_bytes()).unwrap();"
        );
        test_of(&format!("program_{number}"), program, &ending)
    };
    let arguments = format!("--engine explore --threads 1 --runs 1 --budget {budget}");
    let (project, run) = run_tests(programs.iter().enumerate().map(logs_its_outcome), &arguments);
    for (number, program) in programs.iter().enumerate() {
        let covered = &run.exits(0).test(&format!("program_{number}"))["engines"][0]["covered"];
        let (bound, log) = (covered["preemptions"].as_u64().unwrap(), project.read(&format!("{number}.log")));
        assert!(bound >= 1, "program {number}: {covered}");
        for (outcome, _) in outcomes(program).iter().filter(|(_, (fewest, _))| u64::from(*fewest) <= bound) {
            assert!(log.lines().any(|line| line == format!("{outcome:?}")), "program {number} missed {outcome:?}");
        }
    }
}

#[test]
#[ignore = "long"]
fn the_defaults_find_the_rarest_outcome_within_two_preemptions() {
    finds_the_rarest_outcomes(4);
}

#[test]
#[ignore = "long"]
fn a_covered_bound_holds_no_outcome_that_was_missed() {
    covers_what_it_claims(2, "1500ms");
}

#[test]
#[ignore = "the benchmark's long form"]
fn sweep_many_programs() {
    finds_the_rarest_outcomes(48);
    covers_what_it_claims(12, "20s");
}

#[test]
fn a_tiny_sound_test_says_what_it_covered_and_ends_early() {
    let project = Project::with_lib(
        "use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        #[test] fn counts() {
            let counter = std::sync::Arc::new(AtomicU32::new(0));
            let theirs = counter.clone();
            let other = std::thread::spawn(move || theirs.fetch_add(1, SeqCst));
            counter.fetch_add(1, SeqCst);
            other.join().unwrap();
            assert_eq!(counter.load(SeqCst), 2);
        }",
    );
    let run = project.run("--engine explore");
    let explore = &run.exits(0).says("covered 1 x 1 up to 2 forced switches").test("counts")["engines"][0];
    assert_eq!(explore["covered"], serde_json::json!({ "copies": 1, "runs": 1, "preemptions": 2 }));
    assert!(explore["complete"] == true && explore["rounds"].as_u64().unwrap() < 100, "{explore}");
    assert!(project.run("--engine explore --rounds 2").test("counts")["engines"][0].get("covered").is_none());
}

#[test]
fn a_test_that_asks_whether_a_thread_has_ended_is_held_back_there_too() {
    let project = Project::with_lib(
        "use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
        #[test] fn asks() {
            let is_done = AtomicBool::new(false);
            std::thread::scope(|scope| {
                let worker = scope.spawn(|| is_done.store(true, SeqCst));
                assert!(!is_done.load(SeqCst) || worker.is_finished());
            });
        }",
    );
    project.run("--engine explore --memory-model sc").judges("asks", "race");
}
