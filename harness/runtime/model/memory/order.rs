//! Happens-before: each thread's vector clocks, and what fences, locks and thread starts do to them.

use super::vector_clock::{Epoch, VectorClock};
use crate::model::arena::List;
use crate::model::atomics::Ordering;

#[derive(Default)]
pub struct ThreadOrder {
    pub clock: VectorClock,
    /// The clock at its last release fence, which each later store releases.
    pub fenced: VectorClock,
    /// What its relaxed loads have read, which its next acquire fence acquires.
    pub unacquired: VectorClock,
    /// Its last atomic operation was a `SeqCst` read-modify-write.
    pub ends_in_locked_instruction: bool,
    /// How many annotations have asked that its plain accesses be left unchecked.
    pub ignores: u32,
    /// The shadow of its stack, which an earlier thread may have had, has been cleared.
    pub has_clean_stack: bool,
}

#[derive(Default)]
pub struct Order {
    threads: List<ThreadOrder>,
    /// All that is known at any `SeqCst` fence so far.
    pub fences: VectorClock,
    /// `SeqCst` operations and fences so far, which take their places in the total order as they are executed.
    pub seq_cst_count: u32,
    /// All that code which we cannot follow may have released.
    pub unseen: VectorClock,
}

impl Order {
    #[inline(always)]
    pub fn of(&mut self, thread: u16) -> &mut ThreadOrder {
        if self.threads.len() <= usize::from(thread) {
            self.add_up_to(thread);
        }
        &mut self.threads[usize::from(thread)]
    }

    #[cold]
    fn add_up_to(&mut self, thread: u16) {
        while self.threads.len() <= usize::from(thread) {
            let mut new = ThreadOrder::default();
            new.clock.tick(self.threads.len() as u16);
            self.threads.push(new);
        }
    }

    pub fn known_clock(&self, thread: u16) -> Option<&VectorClock> {
        self.threads.get(usize::from(thread)).map(|state| &state.clock)
    }

    /// `of` must have been called for the thread.
    pub fn clock(&self, thread: u16) -> &VectorClock {
        &self.threads[usize::from(thread)].clock
    }

    #[inline(always)]
    pub fn epoch(&mut self, thread: u16) -> Epoch {
        self.of(thread).clock.epoch_of(thread)
    }

    pub fn release(&mut self, thread: u16, into: &mut VectorClock) {
        let clock = &mut self.of(thread).clock;
        into.join(clock);
        clock.tick(thread);
    }

    /// What `from` has done so far happens before what `to` does next.
    pub fn hand_over(&mut self, from: u16, to: u16) {
        let mut passed = VectorClock::default();
        self.release(from, &mut passed);
        self.of(to).clock.join(&passed);
    }

    /// Frees what a thread that has been joined no longer needs.
    pub fn retire(&mut self, thread: u16) {
        let state = self.of(thread);
        (state.fenced, state.unacquired) = Default::default();
    }

    pub fn fence(&mut self, thread: u16, ordering: Ordering) {
        self.of(thread);
        let ThreadOrder { clock, fenced, unacquired, .. } = &mut self.threads[usize::from(thread)];
        if ordering.acquires() {
            clock.join(unacquired);
        }
        if ordering == Ordering::SeqCst {
            self.seq_cst_count += 1;
            (clock.last_seq_cst, clock.last_fence) = (self.seq_cst_count, self.seq_cst_count);
            clock.join_visible(&self.fences);
            self.fences.join_visible(clock);
        }
        if ordering.releases() {
            fenced.join(clock);
            clock.tick(thread);
        }
    }

    /// For code that may synchronise with anything, in either direction: all that any thread has done happens before.
    pub fn order_with_everything(&mut self, thread: u16) {
        self.of(thread);
        for (other, state) in self.threads.iter_mut().enumerate() {
            self.unseen.advance_to(state.clock.epoch_of(other as u16));
            state.clock.tick(other as u16);
        }
        self.threads[usize::from(thread)].clock.join(&self.unseen);
        self.fence(thread, Ordering::SeqCst);
    }

    /// For a store that we cannot follow, which whoever finds an unexplained value acquires.
    pub fn release_unseen(&mut self, thread: u16) {
        let mut unseen = std::mem::take(&mut self.unseen);
        self.release(thread, &mut unseen);
        self.unseen = unseen;
    }

    pub fn acquire_unseen(&mut self, thread: u16) {
        self.of(thread);
        self.threads[usize::from(thread)].clock.join(&self.unseen);
    }
}
