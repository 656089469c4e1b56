//! What each thread did that another could notice, in the order of one round. The enumeration works from these.

use super::wire::{Wire, wire};

/// A round with more is too long to enumerate.
pub const MOST_EFFECTS: usize = 1 << 14;

/// Addresses with this bit stand for the threads that wait on the address without it.
pub const QUEUE: u64 = 1 << 62;

/// The origin of all that a thread does while it keeps the kit's books, or makes calls alone for it.
pub const IN_KIT: u64 = 0;

wire! {
    /// Asks a round for its effects.
    #[derive(Clone, Copy, Debug)]
    pub struct Tracking<'a> {
        /// The origins whose stacks need not be logged, sorted.
        pub known_origins: &'a [u64],
        /// Plain accesses count too, where threads have met. In a round with no data race they follow from the rest.
        pub has_plain_accesses: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Reads,
    Writes,
    /// Or exits.
    Blocks,
    /// That ends its turn only if another thread can run.
    Yields,
    /// The thread fails the test or ends the process, so nothing that follows counts.
    EndsTheRound,
    /// The last effect let this thread run.
    IsWoken,
    /// This thread can run because of all that has happened so far, as when a timer ends once every thread waits.
    IsReleased,
    /// The memory is given back, and its next owner has not met the last.
    Frees,
    /// No change. Something else than the order of threads could have gone another way here.
    HasAnOpening,
}

impl Change {
    const ALL: [Self; 9] = [
        Self::Reads,
        Self::Writes,
        Self::Blocks,
        Self::Yields,
        Self::EndsTheRound,
        Self::IsWoken,
        Self::IsReleased,
        Self::Frees,
        Self::HasAnOpening,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    /// As in a `Segment`.
    pub thread: u16,
    pub change: Change,
    /// The thread's last step before it, at which a script can hold the thread back.
    pub step: u64,
    /// A digest of the stack that made it.
    pub origin: u64,
    pub address: u64,
    pub length: u32,
}

impl Effect {
    pub fn pack(self) -> [u64; 4] {
        let head = u64::from(self.length) << 32 | u64::from(self.thread) << 16 | self.change as u64;
        [head, self.step, self.origin, self.address]
    }

    pub fn unpack([head, step, origin, address]: [u64; 4]) -> Self {
        let change = Change::ALL[usize::from(head as u16) % Change::ALL.len()];
        Self { thread: (head >> 16) as u16, change, step, origin, address, length: (head >> 32) as u32 }
    }
}
