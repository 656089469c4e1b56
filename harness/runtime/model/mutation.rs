//! Weakens the synchronisation of one place in the code under test, for a mutant.
//!
//! An operation is the mutant's if one of that place's calls is among its innermost callers.
//!
//! An open lock is a stand-in of the thread's own, since the unlock comes from another site and has to find it. A wake is
//! lost at its call, since a `Waker` runs arbitrary code, in which no single operation is the wake.

use super::arena::List;
use super::atomics::{Atomic, Change, Ordering, Performed};
use super::execution::Execution;
use super::platform::{Os, Platform};
use super::threads::ThreadId;
use super::turn::Turn;
use crate::protocol::{self, Weakening};

/// With the runtime's own frames. Unoptimised, `std::scoped_lock` is about half as deep.
const DEPTH: usize = 24;

pub struct Mutation {
    weakening: Weakening,
    return_addresses: List<u64>,
    stand_ins: List<StandIn>,
}

/// A lock of the thread's own, which it holds in the place of the one at this address. It ends once it is unlocked.
struct StandIn {
    thread: ThreadId,
    address: usize,
    /// Every lock that we know is zero while it is free.
    word: u128,
}

impl Mutation {
    pub fn new(asked: &protocol::Mutation) -> Self {
        let mut return_addresses = List::default();
        for (offset, file) in asked.offsets.iter().zip(asked.files.split(|byte| *byte == 0)) {
            Os::base_of(file).into_iter().for_each(|base| return_addresses.push(base + offset));
        }
        Self { weakening: asked.weakening, return_addresses, stand_ins: List::default() }
    }
}

impl Execution {
    /// True if what the mover is doing is to be weakened in this way.
    pub fn is_weakened(&self, weakening: Weakening) -> bool {
        let Some(mutation) = self.mutation.as_ref().filter(|one| one.weakening == weakening) else { return false };
        // SAFETY: `Thread::set_stack` was promised just this.
        unsafe { Os::by_frame_pointers(self.me().stack) }
            .take(DEPTH)
            .any(|frame| mutation.return_addresses.contains(&frame))
    }

    /// Lets `change` work on the mover's stand-in for a lock. It gets a new one only if it `may_lock` at the mutant's place.
    fn on_a_stand_in<T>(&mut self, address: usize, may_lock: bool, change: impl FnOnce(&mut u128) -> T) -> Option<T> {
        let thread = self.mover;
        let stand_ins = &mut self.mutation.as_mut()?.stand_ins;
        let mut word = match stand_ins.iter().position(|held| (held.thread, held.address) == (thread, address)) {
            Some(index) => stand_ins.remove(index).word,
            None if may_lock && self.is_weakened(Weakening::OpenLock) => 0,
            None => return None,
        };
        let result = change(&mut word);
        if word != 0 {
            self.mutation.as_mut()?.stand_ins.push(StandIn { thread, address, word });
        }
        Some(result)
    }

    /// For a lock of libc's. True if the call is to succeed, and leave the real lock alone.
    pub fn locks_a_stand_in(&mut self, address: usize) -> bool {
        // A recursive lock that is taken again elsewhere has to exclude others there.
        self.is_weakened(Weakening::OpenLock) && self.on_a_stand_in(address, true, |holds| *holds += 1).is_some()
    }

    pub fn unlocks_a_stand_in(&mut self, address: usize) -> bool {
        self.on_a_stand_in(address, false, |holds| *holds -= 1).is_some()
    }
}

/// Makes the operation as the mutant has it, through `perform`. None if the mutant leaves it as it is.
#[inline(never)]
pub fn weaken(mut turn: Turn, atomic: &Atomic, perform: fn(&Atomic) -> Performed) -> Option<Performed> {
    if turn.is_weakened(Weakening::Relaxed) {
        drop(turn);
        let mut change = atomic.change;
        if let Change::CompareExchange { on_failure, .. } = &mut change {
            *on_failure = Ordering::Relaxed;
        }
        Some(perform(&atomic.with(change, Ordering::Relaxed)))
    } else if !matches!(atomic.change, Change::Load | Change::Store(_)) && turn.is_weakened(Weakening::Split) {
        drop(turn);
        Some(split(atomic, perform))
    } else {
        // No lock begins by loading a byte. That is std's look at whether it is poisoned.
        let may_lock = atomic.bytes() > 1 || !matches!(atomic.change, Change::Load);
        turn.on_a_stand_in(atomic.address(), may_lock, |word| {
            let performed = Performed::fresh(*word, atomic.applied_to(*word));
            *word = performed.new.unwrap_or(*word);
            performed
        })
    }
}

/// A load, and then a store. Each keeps its half of the ordering.
fn split(atomic: &Atomic, perform: fn(&Atomic) -> Performed) -> Performed {
    let on_failure = atomic.change.ordering_on_failure();
    let half = |is_kept: bool, kept: Ordering| match atomic.ordering {
        Ordering::SeqCst => Ordering::SeqCst,
        _ if is_kept => kept,
        _ => Ordering::Relaxed,
    };
    let acquires = atomic.ordering.acquires() || on_failure.acquires();
    let old = perform(&atomic.with(Change::Load, half(acquires, Ordering::Acquire))).old;
    let new = atomic.applied_to(old);
    if let Some(new) = new {
        perform(&atomic.with(Change::Store(new), half(atomic.ordering.releases(), Ordering::Release)));
    }
    Performed::fresh(old, new)
}
