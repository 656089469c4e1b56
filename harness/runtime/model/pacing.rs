//! The counts by which turns and the round come to an end, and by which the supervisor prices it.

use super::atomics::Access;
use super::board;
use super::event::Event;
use crate::protocol::{self, Operation, STEP_LIMIT, Scheduling};
use std::sync::atomic::Ordering::Relaxed;

/// Steps between two looks at the clock, the step limit and fairness.
pub const QUANTUM: u64 = 10_000;
/// The step limit for one thread's private work, which only has to end an endless loop. It takes a few seconds.
const MOST_PRIVATE_STEPS: u64 = 2 * STEP_LIMIT;
/// A loop that waits for another thread keeps to a few words. Work goes through many, and fills most of the 64 bits.
const REACH_OF_A_WAIT: u32 = 24;
/// An atomic operation costs the memory model and the observers as much as so many plain accesses.
const ACCESSES_PER_ATOMIC: u64 = 6;
/// So does the stack of an access that the model has to remember. A loop over the same few words needs none.
const ACCESSES_PER_STACK: u64 = 4;

/// What one thread has done since its quantum began.
#[derive(Default)]
pub struct Quantum {
    /// It has made a step at which threads are known to meet.
    pub is_shared: bool,
    pub has_synchronised: bool,
    /// So many of its steps have moved the clock already.
    pub timed_steps: u64,
    /// A bit for each word that it has used outside its own stack, modulo 64.
    reach: u64,
    /// Whether it has read, and whether it has written, its own stack where another thread can reach that.
    uses_its_stack: [bool; 2],
}

impl Quantum {
    #[inline(always)]
    pub fn note_access(&mut self, access: &Access, is_on_its_stack: bool) {
        if is_on_its_stack && !access.is_volatile {
            self.uses_its_stack[usize::from(access.writes)] = true;
        } else {
            self.reach |= 1 << (access.address >> 3 & 63);
        }
    }

    /// Otherwise it is at work that needs no other thread. Scripts count on this, so it depends on nothing learned.
    pub fn may_be_a_wait(&self) -> bool {
        let keeps_to_a_few_words = (1..=REACH_OF_A_WAIT).contains(&self.reach.count_ones());
        self.has_synchronised || keeps_to_a_few_words || self.reach == 0 && self.uses_its_stack == [true, false]
    }
}

#[derive(Default)]
pub struct Pacing {
    step_limit: u64,
    pub lets_go_at_limit: bool,
    pub yields_per_turn: u64,
    /// Whole quanta, and what switches cost.
    steps: u64,
    /// Those of them that count towards the step limit.
    shared_steps: u64,
    accesses: u64,
    system_calls: u64,
    pub waits: u64,
    pub fruitless_yields: u64,
    pub harness_yields: u64,
    pub turn_quanta: u64,
    pub turn_waiting_quanta: u64,
    pub turn_yields: u64,
}

impl Pacing {
    pub fn new(seed: u64) -> Self {
        Self { yields_per_turn: protocol::yields_per_turn(seed), ..Self::default() }
    }

    pub fn set_limit(&mut self, scheduling: &Scheduling) {
        (self.step_limit, self.lets_go_at_limit) = (scheduling.step_limit, scheduling.lets_go_at_limit);
    }

    /// The steps and the accesses.
    pub fn work_so_far(&self) -> (u64, u64) {
        (self.steps, self.accesses)
    }

    #[inline(always)]
    pub fn count(&mut self, event: &Event) {
        match event {
            Event::Access(_) => self.accesses += 1,
            Event::Atomic(..) => self.accesses += ACCESSES_PER_ATOMIC,
            Event::Step(point) if point.outside.is_some() || point.operation == Operation::Io => self.system_calls += 1,
            _ => {}
        }
    }

    #[inline(always)]
    pub fn count_stacks(&mut self, stacks: u64) {
        self.accesses += ACCESSES_PER_STACK * stacks;
    }

    pub fn spend(&mut self, steps: u64, are_shared: bool) {
        self.steps += steps;
        self.shared_steps += if are_shared { steps } else { 0 };
    }

    /// `own_steps` are the mover's. A failure that is on its way must not be lost to a low limit.
    pub fn is_at_the_limit(&self, own_steps: u64, has_a_panic_to_report: bool) -> bool {
        let limit = if has_a_panic_to_report { self.step_limit.max(STEP_LIMIT) } else { self.step_limit };
        self.shared_steps > limit || own_steps > MOST_PRIVATE_STEPS
    }

    pub fn publish(&self, virtual_time: u64) {
        let progress = board::progress();
        progress.steps.store(self.steps, Relaxed);
        progress.shared_steps.store(self.shared_steps, Relaxed);
        progress.accesses.store(self.accesses, Relaxed);
        progress.system_calls.store(self.system_calls, Relaxed);
        progress.virtual_time.store(virtual_time, Relaxed);
    }
}
