//! Vector clocks: for each thread, how much of its past another thread knows.

use crate::model::arena::List;

/// A stretch of one thread's execution. Its time moves on after each release or store, and time zero is before the round.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch {
    pub thread: u16,
    pub time: u32,
}

#[derive(Clone, Copy, Default)]
struct Times {
    /// What the thread did up to this time happens before.
    ordered: u32,
    /// Its stores up to this time cannot be missed. `SeqCst` fences raise this without ordering plain accesses.
    visible: u32,
}

#[derive(Default)]
pub struct VectorClock {
    times: List<Times>,
    /// The latest `SeqCst` operation, and the latest `SeqCst` fence, that happen before: places in their total order.
    pub last_seq_cst: u32,
    pub last_fence: u32,
}

impl VectorClock {
    #[inline(always)]
    fn of(&self, thread: u16) -> Times {
        self.times.get(usize::from(thread)).copied().unwrap_or_default()
    }

    pub fn epoch_of(&self, thread: u16) -> Epoch {
        Epoch { thread, time: self.of(thread).ordered }
    }

    /// True if the epoch happens before.
    #[inline(always)]
    pub fn follows(&self, epoch: Epoch) -> bool {
        epoch.time <= self.of(epoch.thread).ordered
    }

    pub fn sees(&self, epoch: Epoch) -> bool {
        epoch.time <= self.of(epoch.thread).visible
    }

    pub fn advance_to(&mut self, Epoch { thread, time }: Epoch) {
        self.times.grow_to(usize::from(thread) + 1, Times::default);
        let known = &mut self.times[usize::from(thread)];
        (known.ordered, known.visible) = (known.ordered.max(time), known.visible.max(time));
    }

    pub fn tick(&mut self, thread: u16) {
        self.advance_to(Epoch { thread, time: self.of(thread).ordered.saturating_add(1) });
    }

    pub fn join(&mut self, other: &Self) {
        self.join_visible(other);
        for (own, theirs) in self.times.iter_mut().zip(other.times.iter()) {
            own.ordered = own.ordered.max(theirs.ordered);
        }
    }

    /// Learns of the other's stores, and gains no happens-before.
    pub fn join_visible(&mut self, other: &Self) {
        self.times.grow_to(other.times.len(), Times::default);
        for (own, theirs) in self.times.iter_mut().zip(other.times.iter()) {
            own.visible = own.visible.max(theirs.visible);
        }
        self.last_seq_cst = self.last_seq_cst.max(other.last_seq_cst);
        self.last_fence = self.last_fence.max(other.last_fence);
    }
}
