//! The scheduler's record of each thread, from its start to its exit.

use super::arena::List;
use super::cancellation::Cancellation;
use super::image::Span;
use super::pacing::Quantum;
use super::platform::Descriptor;
use super::step::Polls;
use super::tasks::Polling;
use super::turn::Seat;
use crate::protocol::{Expiry, Operation, Who};
use crate::rng::mix;
use std::num::NonZeroU16;
use std::ops::{Index, IndexMut};

/// Counts threads in the order of their creation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct ThreadId(NonZeroU16);

impl ThreadId {
    pub const MAIN: Self = Self(NonZeroU16::MIN);

    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.0.get() - 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Runnable,
    Blocked,
    Exited,
}

/// What last made a thread able to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The mover started or woke it.
    Thread,
    /// It began a run or a hook.
    Harness,
    /// A timer or a descriptor.
    World,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub operation: Operation,
    /// What another thread names to wake this one.
    pub address: usize,
    pub bits: u32,
    /// The address is that of a futex, and so of a word that can be read.
    pub is_on_a_futex: bool,
    /// A request to cancel the thread ends it.
    pub is_a_cancellation_point: bool,
    /// On the scheduler's clock.
    pub deadline: Option<u64>,
    /// Its site, if it is a sleep of the code under test.
    pub own_sleep: Option<u16>,
}

impl Wait {
    pub fn on(operation: Operation, address: usize, deadline: Option<u64>) -> Self {
        let (is_on_a_futex, is_a_cancellation_point, own_sleep) = Default::default();
        Self { operation, address, bits: u32::MAX, is_on_a_futex, is_a_cancellation_point, deadline, own_sleep }
    }

    pub fn cancellable(self) -> Self {
        Self { is_a_cancellation_point: true, ..self }
    }
}

pub struct Thread {
    pub id: ThreadId,
    pub parent: Option<ThreadId>,
    /// See `Segment::thread`.
    pub name: u16,
    pub seat: &'static Seat,
    /// The platform's name for it, by which another thread joins it.
    pub handle: u64,
    children: u32,
    pub who: Who,
    /// tokio's id of the task that it is polling, or zero.
    pub task: u64,
    pub polling: Polling,
    /// Harness code runs first, is never held back, and is not part of the schedule.
    pub in_harness: bool,
    /// The kit is keeping its books, or making calls alone. That is worth no switch, and no row of a schedule.
    pub in_kit: bool,

    pub status: Status,
    pub cause: Cause,
    pub wait: Wait,
    /// The wait also ends when one of these is ready.
    pub descriptors: List<Descriptor>,
    pub wait_order: u64,
    /// How its last wait ended.
    pub timed_out: bool,
    pub expiry: Expiry,
    /// The address of the step at which the thread was last held back.
    pub held_at: usize,
    pub cancellation: Cancellation,

    pub steps: u64,
    /// The step at which the scheduler next has to look up from the fast path.
    pub stop_at: u64,
    /// The last step that only names a deviation, and the one before it at which the thread could be held back.
    bare_step: (u64, u64),
    pub quantum_ends: u64,
    pub quantum: Quantum,
    /// A site to offer at the very next step, whatever that is.
    pub deferred_site: Option<u16>,
    pub polls: Polls,
    /// The address and the step of its last stale load, until it loads from there again.
    pub stale_load: Option<(usize, u64)>,
    /// Virtual time that the work of others has taken since its last turn, while it could have run.
    pub held_for: u64,
    /// Counts the points at which it could be stalled.
    pub moments: u64,
    pub has_read_a_clock: bool,

    /// The stack, with the thread-locals above it.
    pub(super) stack: Span,
    /// Memory that no other thread is taken to know of: the stack, until the thread starts another.
    pub private: Span,
}

impl Thread {
    /// True if the thread's plain accesses to this address are only counted.
    ///
    /// The kit judges a history on the thread that started the others. That is most of a scenario's steps, and what it
    /// lends those threads from its stack is ordered by their start and their join.
    #[inline(always)]
    pub fn has_to_itself(&self, address: usize) -> bool {
        self.private.holds(address) || self.in_kit && self.stack.holds(address)
    }

    /// Counts a step at which the thread cannot be held back. It gives a deviation a name that no other has.
    pub fn count_bare_step(&mut self) {
        self.bare_step = (self.steps + 1, self.last_stop());
        self.steps += 1;
    }

    /// Its last step at which a script could have held it back.
    pub fn last_stop(&self) -> u64 {
        if self.steps == self.bare_step.0 { self.bare_step.1 } else { self.steps }
    }

    pub fn wake(&mut self, timed_out: bool) {
        (self.status, self.cause) = (Status::Runnable, Cause::World);
        self.timed_out = timed_out;
        self.descriptors.clear();
    }

    /// # Safety
    /// While a thread runs on this stack, all of it above the stack pointer must be readable.
    pub unsafe fn set_stack(&mut self, stack: Span) {
        self.stack = stack;
        self.private = stack;
    }
}

pub struct Threads {
    all: List<Thread>,
    /// Oldest first.
    live: List<ThreadId>,
}

impl Threads {
    /// Starts with the calling thread.
    pub fn new() -> Self {
        let mut threads = Self { all: List::default(), live: List::default() };
        threads.add(None);
        let top = &raw const threads as usize;
        // SAFETY: the span ends 16 KiB above this frame, among its callers' frames and the program's environment.
        unsafe { threads[ThreadId::MAIN].set_stack(Span { start: top - (8 << 20), length: (8 << 20) + (16 << 10) }) };
        threads
    }

    /// None once the ids have run out.
    pub fn add(&mut self, parent: Option<ThreadId>) -> Option<ThreadId> {
        let id = ThreadId(NonZeroU16::new(u16::try_from(self.all.len() + 1).ok()?)?);
        let mut lineage = 0;
        if let Some(parent) = parent {
            lineage = mix(self[parent].name.into(), self[parent].children.into());
            self[parent].children += 1;
        }
        let is_free = |name: &u16| self.live().all(|other| other.name != *name);
        let name = (0..).map(|probe| mix(lineage, probe) as u16).find(is_free)?;
        self.all.push(Thread {
            id,
            parent,
            name,
            seat: Seat::new(),
            handle: 0,
            children: 0,
            who: Who::default(),
            in_harness: parent.is_none_or(|parent| self[parent].in_harness),
            in_kit: false,
            task: 0,
            polling: Polling::default(),
            status: Status::Runnable,
            cause: Cause::Thread,
            wait: Wait::on(Operation::Wait, 0, None),
            descriptors: List::default(),
            wait_order: 0,
            timed_out: false,
            expiry: Expiry::InTime,
            held_at: 0,
            cancellation: Cancellation::default(),
            steps: 0,
            stop_at: 0,
            bare_step: (0, 0),
            quantum_ends: 0,
            quantum: Quantum::default(),
            deferred_site: None,
            polls: Polls::default(),
            stale_load: None,
            held_for: 0,
            moments: 0,
            has_read_a_clock: false,
            stack: Span::default(),
            private: Span::default(),
        });
        self.live.push(id);
        Some(id)
    }

    pub fn remove(&mut self, id: ThreadId) {
        self[id].status = Status::Exited;
        if let Some(position) = self.live.iter().position(|live| *live == id) {
            self.live.remove(position);
        }
    }

    pub fn newest(&self) -> ThreadId {
        self.all.last().map_or(ThreadId::MAIN, |thread| thread.id)
    }

    pub fn ever_started(&self) -> impl DoubleEndedIterator<Item = &Thread> {
        self.all.iter()
    }

    pub fn live(&self) -> impl ExactSizeIterator<Item = &Thread> {
        self.live.iter().map(|id| &self[*id])
    }

    pub fn named(&self, name: u16) -> Option<&Thread> {
        self.live().find(|thread| thread.name == name)
    }

    pub fn runnable(&self) -> impl Iterator<Item = &Thread> {
        self.live().filter(|thread| thread.status == Status::Runnable)
    }

    pub fn blocked(&self) -> impl Iterator<Item = &Thread> {
        self.live().filter(|thread| thread.status == Status::Blocked)
    }

    /// Visits the live threads that have this status, oldest first.
    pub fn change_each(&mut self, status: Status, mut change: impl FnMut(&mut Thread)) {
        for id in self.live.iter() {
            if self.all[id.index()].status == status {
                change(&mut self.all[id.index()]);
            }
        }
    }
}

impl Index<ThreadId> for Threads {
    type Output = Thread;
    #[inline(always)]
    fn index(&self, id: ThreadId) -> &Thread {
        &self.all[id.index()]
    }
}

impl IndexMut<ThreadId> for Threads {
    #[inline(always)]
    fn index_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.all[id.index()]
    }
}
