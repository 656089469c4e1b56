//! The enumeration against brute force, on small programs that an interpreter runs.

use super::bounded::Bounded;
use super::walk::Next;
use crate::model::{Flavor, MemoryModel, Shape};
use crate::protocol::{Change, Effect, Segment};
use crate::rng::{Rng, mix};
use crate::round::{Observation, Scheduled, Setup};
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

const LOCK: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Operation {
    Load(usize),
    Store(usize, u32),
    Swap(usize, u32),
    /// Goes on only if its thread's last load saw zero, and otherwise leaves out the next operation.
    Branch,
    Lock,
    Unlock,
}

/// What each thread has loaded.
type Outcome = Vec<Vec<u32>>;

#[derive(Clone)]
struct Machine<'p> {
    program: &'p [Vec<Operation>],
    memory: [u32; 4],
    next: Vec<usize>,
    steps: Vec<u64>,
    waits: Vec<bool>,
    seen: Outcome,
    effects: Vec<Effect>,
}

fn draw(rng: &mut Rng) -> Vec<Vec<Operation>> {
    let (threads, mut values) = (2 + rng.below(2), 1..);
    let mut thread = |_| {
        let mut operations = Vec::new();
        for _ in 0..2 + rng.below(if threads == 2 { 6 } else { 3 }) {
            let (variable, value) = (rng.below(3) as usize, values.next().unwrap());
            match rng.below(9) {
                0..=2 => operations.push(Operation::Load(variable)),
                3..=5 => operations.push(Operation::Store(variable, value)),
                6 => operations.push(Operation::Swap(variable, value % 2)),
                7 => operations.extend([Operation::Load(0), Operation::Branch, Operation::Store(variable, value)]),
                _ => operations.extend([Operation::Lock, Operation::Swap(variable, value), Operation::Unlock]),
            }
        }
        operations
    };
    (0..threads).map(&mut thread).collect()
}

impl<'p> Machine<'p> {
    fn new(program: &'p [Vec<Operation>]) -> Self {
        let threads = program.len();
        let (next, steps, waits, seen) =
            (vec![0; threads], vec![0; threads], vec![false; threads], vec![vec![]; threads]);
        let mut machine = Self { program, memory: [0; 4], next, steps, waits, seen, effects: Vec::new() };
        (0..threads).for_each(|thread| machine.note(thread, Change::IsReleased, 0));
        machine
    }

    fn can_run(&self, thread: usize) -> bool {
        self.next[thread] < self.program[thread].len() && !self.waits[thread]
    }

    fn runnable(&self) -> Vec<usize> {
        (0..self.program.len()).filter(|thread| self.can_run(*thread)).collect()
    }

    fn note(&mut self, thread: usize, change: Change, variable: usize) {
        let (step, origin) = (self.steps[thread], mix(thread as u64, self.next[thread] as u64));
        self.effects.push(Effect {
            thread: thread as u16,
            change,
            step,
            origin,
            address: 4 * variable as u64,
            length: 4,
        });
    }

    fn write(&mut self, thread: usize, variable: usize, value: u32) {
        let is_silent = std::mem::replace(&mut self.memory[variable], value) == value;
        self.note(thread, if is_silent { Change::Reads } else { Change::Writes }, variable);
    }

    fn step(&mut self, thread: usize) {
        self.steps[thread] += 1;
        match self.program[thread][self.next[thread]] {
            Operation::Load(variable) => {
                self.seen[thread].push(self.memory[variable]);
                self.note(thread, Change::Reads, variable);
            }
            Operation::Store(variable, value) => self.write(thread, variable, value),
            Operation::Swap(variable, value) => {
                self.seen[thread].push(self.memory[variable]);
                self.write(thread, variable, value);
            }
            Operation::Branch => self.next[thread] += usize::from(self.seen[thread].last() != Some(&0)),
            Operation::Lock if self.memory[LOCK] != 0 => {
                self.note(thread, Change::Writes, LOCK);
                self.waits[thread] = true;
                return self.note(thread, Change::Blocks, 0);
            }
            Operation::Lock => self.write(thread, LOCK, 1),
            Operation::Unlock => {
                self.write(thread, LOCK, 0);
                for waiter in 0..self.waits.len() {
                    if std::mem::take(&mut self.waits[waiter]) {
                        self.note(waiter, Change::IsWoken, 0);
                    }
                }
            }
        }
        self.next[thread] += 1;
        if !self.can_run(thread) {
            self.note(thread, Change::Blocks, 0);
        }
    }

    /// As the runtime does: past the schedule's end, the oldest thread runs for as long as it can.
    fn follow(mut self, schedule: &[Segment]) -> Self {
        let mut turns = schedule.iter().map(|turn| (usize::from(turn.thread), turn.until));
        while let Some((thread, until)) = turns.next().or_else(|| Some((*self.runnable().first()?, None))) {
            assert!(self.can_run(thread), "a schedule names a thread that cannot run");
            while self.can_run(thread) && until.is_none_or(|until| self.steps[thread] + 1 < until) {
                self.step(thread);
            }
        }
        self
    }

    /// Notes the fewest preemptions with which each outcome comes, up to `most`. Returns how many schedules there are.
    fn brute_force(&self, last: Option<usize>, used: u32, most: u32, fewest: &mut BTreeMap<Outcome, u32>) -> u64 {
        if self.runnable().is_empty() {
            let known = fewest.entry(self.seen.clone()).or_insert(used);
            *known = used.min(*known);
            return 1;
        }
        let mut schedules = 0;
        for thread in self.runnable() {
            let used = used + u32::from(last.is_some_and(|last| last != thread && self.can_run(last)));
            if used <= most {
                let mut next = Self { effects: Vec::new(), ..self.clone() };
                next.step(thread);
                schedules += next.brute_force(Some(thread), used, most, fewest);
            }
        }
        schedules
    }
}

fn search() -> Bounded {
    Bounded::new(&Setup::new(Flavor::Explore, Shape::ONCE, 0).with(|round| round.memory_model = MemoryModel::C11))
}

fn observation(effects: Vec<Effect>) -> Observation {
    let scheduled = Scheduled { is_deterministic: true, effects: Some(effects), ..Scheduled::default() };
    Observation { scheduled, ..Observation::default() }
}

/// Runs the search's bound to its end. Returns how it ended, and each round's outcome.
fn finish<'p>(search: &mut Bounded, mut machine: impl FnMut() -> Machine<'p>) -> (Next, Vec<Outcome>) {
    let mut outcomes = Vec::new();
    loop {
        let ended = match search.next() {
            Ok(setup) => machine().follow(setup.schedule()),
            Err(end) => return (end, outcomes),
        };
        outcomes.push(ended.seen);
        search.learn(&observation(ended.effects));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, max_shrink_iters: 0, ..crate::seeded_properties() })]

    #[test]
    fn a_finished_bound_holds_no_outcome_that_was_missed(seed: u64) {
        let (program, mut fewest) = (draw(&mut Rng(seed)), BTreeMap::new());
        let schedules = Machine::new(&program).brute_force(None, 0, 2, &mut fewest);
        let (mut search, mut found, mut rounds) = (search(), BTreeSet::new(), 0);
        for bound in 0..=2 {
            let (end, outcomes) = finish(&mut search, || Machine::new(&program));
            prop_assert_eq!(end, Next::Finished);
            rounds += outcomes.len() as u64;
            found.extend(outcomes);
            let missed = fewest.iter().find(|(outcome, needed)| **needed <= bound && !found.contains(*outcome));
            prop_assert_eq!(missed, None, "with at most {} preemptions, in {:?}", bound, program);
            search.raise_the_bound();
        }
        prop_assert!(rounds <= schedules);
    }
}

#[test]
fn threads_that_only_read_need_one_round() {
    let (program, mut search) = (vec![vec![Operation::Load(0); 5]; 3], search());
    search.raise_the_bound();
    let (end, outcomes) = finish(&mut search, || Machine::new(&program));
    assert_eq!((end, outcomes.len()), (Next::Finished, 1));
}

#[test]
fn a_test_that_does_not_repeat_finishes_no_bound() {
    let programs = [1, 2].map(|stores| vec![vec![Operation::Swap(0, 1)], vec![Operation::Swap(0, 2); stores]]);
    let mut turns = programs.iter().cycle();
    let mut search = search();
    search.raise_the_bound();
    assert_eq!(finish(&mut search, || Machine::new(turns.next().unwrap())).0, Next::NotDeterministic);
}
