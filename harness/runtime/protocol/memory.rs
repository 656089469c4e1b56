//! What the memory model reports.

use super::Who;
use super::wire::{Wire, wire};

/// What the scheduler's tables may take in one round. Past it, the round goes on without the model.
pub const MOST_MODEL_BYTES: usize = 256 << 20;

/// A point at which a round leaves sequential consistency: a stale load, a spurious event, or the reuse of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deviation {
    /// As in a `Segment`.
    pub thread: u16,
    pub step: u64,
    /// For a load, how many stores it misses. Otherwise one.
    pub choice: u8,
}

impl Deviation {
    pub fn pack(self) -> u64 {
        self.step << 24 | u64::from(self.choice) << 16 | u64::from(self.thread)
    }

    pub fn unpack(word: u64) -> Self {
        Self { thread: word as u16, step: word >> 24, choice: (word >> 16) as u8 }
    }
}

wire! {
    /// `Load` and `Store` are atomic, and a read-modify-write is a `Store`. A `Call` is one on a lock or the like,
    /// which races only with what an atomic load would.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Action { Read, Write, Load, Store, VolatileRead, VolatileWrite, Free, Call }
}

impl Action {
    #[inline(always)]
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Store | Self::VolatileWrite | Self::Free)
    }

    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Load | Self::Store | Self::Call)
    }

    #[inline(always)]
    pub fn is_volatile(self) -> bool {
        matches!(self, Self::VolatileRead | Self::VolatileWrite)
    }
}

wire! {
    /// One side of a race. `thread` and `time` are as in the journal.
    #[derive(Clone, Copy, Debug)]
    pub struct Accessed<'a> {
        pub who: Who,
        pub thread: u16,
        pub time: u32,
        pub action: Action,
        pub stack: &'a [u64],
    }
}

wire! {
    /// One taking of a lock. `number` counts them through the round.
    #[derive(Clone, Copy, Debug)]
    pub struct Taken<'a> {
        pub lock: u64,
        pub number: u64,
        /// It was a call of libc's. Otherwise it was an atomic operation, which may be a try, or no lock's at all.
        pub is_a_call: bool,
        pub stack: &'a [u64],
    }
}

wire! {
    #[derive(Clone, Copy, Debug)]
    pub struct Stored<'a> {
        pub id: u64,
        /// None for the value that the atomic began with.
        pub who: Option<Who>,
        pub value: u64,
        pub stack: &'a [u64],
    }
}

wire! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Strength {
        pub acquires: bool,
        pub releases: bool,
        pub is_seq_cst: bool,
    }
}

wire! {
    /// An operation that orders threads, or would with a stronger ordering. Stores go by ids that count up.
    #[derive(Clone, Copy, Debug)]
    pub enum Link {
        /// `previous` is the store that it reads or overwrites, and `made` is its own.
        Atomic { previous: u64, reads: bool, made: Option<u64>, strength: Strength },
        Fence { strength: Strength },
        /// Of a lock, a descriptor, or a thread's start or end.
        Release { object: u64 },
        Acquire { object: u64 },
    }
}

wire! {
    /// Why the model may have missed a race.
    #[derive(Clone, Copy, Debug)]
    pub enum Blind<'a> {
        /// Two accesses were unordered, and one was volatile.
        Volatile,
        /// Code ran that may synchronise in ways that we cannot follow.
        Unseen { name: &'a [u8] },
        /// It reached [`MOST_MODEL_BYTES`].
        Full,
        TooManyRaces,
    }
}
