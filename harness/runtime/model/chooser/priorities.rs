//! Each thread has a priority, and the highest one that can move, does.

use super::View;
use crate::model::arena::List;
use crate::model::threads::ThreadId;
use crate::rng::Rng;

/// Demoted threads count down from here.
const DEMOTED: u64 = 1 << 40;
/// Above every demoted thread, and below every other.
const IN_RESERVE: u64 = 1 << 41;
const ORDINARY: u64 = 1 << 42;

#[derive(Default)]
pub struct Priorities {
    /// Zero for a thread that has not been given one.
    by_thread: List<u64>,
    changes: u64,
}

impl Priorities {
    fn set(&mut self, thread: ThreadId, priority: u64) {
        self.by_thread.grow_to(thread.index() + 1, || 0);
        self.by_thread[thread.index()] = priority;
    }

    pub fn highest(&self, view: &View, may_expire: bool) -> Option<ThreadId> {
        let movable = view.threads.live().filter(|thread| !thread.in_harness && view.can_move(thread, may_expire));
        movable.map(|thread| thread.id).max_by_key(|id| self.by_thread.get(id.index()).copied().unwrap_or(0))
    }

    pub fn rank_by_age(&mut self, thread: ThreadId) {
        self.set(thread, ORDINARY - 1 - thread.index() as u64);
    }

    pub fn shuffle(&mut self, thread: ThreadId, rng: &mut Rng) {
        self.set(thread, ORDINARY + rng.below(ORDINARY));
    }

    pub fn keep_in_reserve(&mut self, thread: ThreadId) {
        self.set(thread, IN_RESERVE);
    }

    pub fn demote(&mut self, thread: ThreadId) {
        self.changes += 1;
        self.set(thread, DEMOTED - self.changes);
    }

    pub fn promote(&mut self, thread: ThreadId) {
        self.changes += 1;
        self.set(thread, 2 * ORDINARY + self.changes);
    }
}
