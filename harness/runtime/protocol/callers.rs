//! What the rounds of a launcher have already said of the callers that synchronise, so that none says it again.

use super::wire::{Wire, wire};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: usize = 1 << 15;

wire! {
    /// What a caller did.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Synchronisation {
        /// If it `updates`, it is a read-modify-write or a compare-exchange.
        Atomic { writes: bool, updates: bool, is_relaxed: bool },
        Fence,
        /// A call of libc's that may block, and one that may end such a wait.
        Wait,
        Wake,
        /// It calls a function of libc's that takes a lock.
        LockCall,
        /// It calls a Rust function with the name of one that wakes, such as `notify_one`.
        WakeCall,
    }
}

#[repr(C)]
pub struct KnownCallers {
    /// The keys that have been logged as `Event::Caller`, and as `Event::CallerMet`.
    pub logged: Digests,
    /// Pairs of uses, each in an order in which it has come.
    pub orders: Digests,
}

impl KnownCallers {
    /// Has the next round that notes callers start again.
    pub fn forget(&self) {
        [&self.logged, &self.orders].iter().for_each(|digests| digests.count.store(u32::MAX, Relaxed));
    }
}

/// A set with open addressing. Only the thread with the turn uses it.
#[repr(C)]
pub struct Digests {
    count: AtomicU32,
    slots: [AtomicU32; SLOTS],
}

impl Digests {
    /// The slot that holds the digest, or else the empty one that would, and what that is to hold.
    fn find(&self, digest: u64) -> Option<(&AtomicU32, u32)> {
        let tag = (digest >> 32) as u32 | 1;
        let mut slots = (0..SLOTS).map(|probe| &self.slots[(digest as usize).wrapping_add(probe) % SLOTS]);
        Some((slots.find(|slot| [0, tag].contains(&slot.load(Relaxed)))?, tag))
    }

    pub fn contains(&self, digest: u64) -> bool {
        self.find(digest).is_some_and(|(slot, tag)| slot.load(Relaxed) == tag)
    }

    /// True if it was new, and there was room.
    pub fn insert(&self, digest: u64) -> bool {
        let count = self.count.load(Relaxed);
        let empty = self.find(digest).filter(|(slot, _)| slot.load(Relaxed) == 0 && (count as usize) < SLOTS / 8 * 7);
        let Some((slot, tag)) = empty else { return false };
        slot.store(tag, Relaxed);
        self.count.store(count + 1, Relaxed);
        true
    }

    pub fn clear_if_crowded(&self) {
        if self.count.load(Relaxed) as usize > SLOTS / 4 * 3 {
            self.count.store(0, Relaxed);
            self.slots.iter().for_each(|slot| slot.store(0, Relaxed));
        }
    }
}
