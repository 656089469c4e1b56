//! The one stream of what the moving thread does. Observers read it, and cannot change what happens.

use super::atomics::{Access, Atomic, Ordering, Performed};
use super::image::{Image, Span};
use super::step::Point;
use super::threads::{Thread, ThreadId, Threads, Wait};
use crate::protocol::{Expiry, MomentKind, Operation, Transfer};

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The thread is about to make a step that another thread could notice.
    Step(&'a Point<'a>),
    /// It is held back before that step.
    Held(&'a Point<'a>),
    /// It is about to read or write memory that is not its alone, and not atomically.
    Access(Access),
    /// It has made an atomic operation.
    Atomic(&'a Atomic, Performed),
    Fence(Ordering),
    CompilerFence(Ordering),
    /// Inline assembly that is a full fence. If it is a locked instruction, we are not told of its memory.
    AssemblyFence,
    /// What came before a `Release` of an object happens before what follows a later `Acquire` of it.
    Release(Object),
    Acquire(Object),
    /// It makes a call on the lock, condition variable or the like at this address, which therefore has to exist.
    UsesLock(usize),
    /// A call has given it the lock at this address.
    Locked(usize, Locking),
    /// A call has unlocked or posted what is at this address, which need not be a lock that it holds.
    Unlocked(usize),
    /// It makes or destroys a lock, so any that was at this address has ended.
    EndsLock(usize),
    Allocated(Span),
    /// The block is about to go back to the allocator.
    Freed(Span),
    Started(ThreadId),
    Joined(ThreadId),
    /// It uses code or state that we cannot follow. The name is a symbol, or words for a reader.
    Unseen {
        name: &'a [u8],
    },
    /// As `Unseen`, and that code may synchronise with other threads that run such code.
    MayOrder {
        name: &'a [u8],
    },
    /// A full fence on every thread at once, as by `membarrier`.
    FenceEverywhere,
    /// An annotation begins, or ends, a stretch in which the thread's plain accesses are not to be checked.
    Ignores(bool),
    /// Its weak compare-exchange fails, or its wait ends, for no reason.
    Spurious(Operation),
    /// More than the order of threads could differ here: a load could be stale, say, or a wait could end early.
    HasAnOpening,
    /// It is about to block, unless the wait's deadline has passed.
    Waits(Wait),
    /// It is about to wake threads that wait on this address, if there are any.
    Wakes(usize),
    /// It is about to call a Rust function with the name of one that wakes.
    CallsToWake,
    /// It calls one of libc's functions that take a mutex, or a read-write or spin lock.
    CallsToLock,
    Yields,
    /// It is at a point where it would act on a request to cancel it.
    MayBeCancelled,
    ReadsClock,
    /// It could be stalled here.
    Moment {
        site: u16,
        kind: MomentKind,
    },
    Stalls {
        nanos: u64,
        is_its_child: bool,
    },
    /// Its wait has ended by its timeout.
    TimedOut(Expiry),
    /// It makes a call that we would disturb, if we knew its site to be in the code under test.
    MayBeUnderTest {
        site: u16,
        writes: bool,
    },
    /// Something for which a schedule has a row, with the number that goes with it.
    OfATask(Operation, u16),
    DrawsEntropy,
    /// Its turn is over, though the next may be its own again.
    TurnEnds,
    TurnBegins,
    /// It has made this call on the descriptor of this name. Only a trace is told.
    Transferred {
        transfer: Transfer,
        name: &'a [u8],
    },
    /// It has tried to bind a socket to this port. Only a footprint is told.
    Binds {
        port: u16,
        /// It named the port, and none of its other sockets had it.
        claims_it: bool,
        has_got_it: bool,
    },
    /// It begins to panic.
    Panics,
    /// A run or a hook begins on this thread.
    EnteredTestCode,
    TestFailed,
    RunsEnded,
    RoundEnded,
}

/// How a thread has come by a lock. A try, or a wait with a deadline, could not have blocked it for good.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locking {
    Exclusive,
    Shared,
    TriedExclusive,
    TriedShared,
    /// From a semaphore, which is a lock only as long as each thread posts what it has taken.
    Permit,
}

impl Locking {
    pub fn waits(self) -> bool {
        matches!(self, Self::Exclusive | Self::Shared)
    }

    pub fn may_share(self) -> bool {
        matches!(self, Self::Shared | Self::TriedShared)
    }

    /// The same, by a call that does not wait for good.
    pub fn tried(self) -> Self {
        match self {
            Self::Exclusive => Self::TriedExclusive,
            Self::Shared => Self::TriedShared,
            other => other,
        }
    }
}

/// Something through which threads synchronise, other than an atomic.
#[derive(Clone, Copy)]
pub enum Object {
    /// A lock or the like, by its address. One that needs a second object can use the next byte's.
    Memory(usize),
    /// Something in the kernel, by any number below 2^63 that all of its users agree on.
    Kernel(u64),
}

impl Object {
    pub fn key(self) -> u64 {
        match self {
            Self::Memory(address) => address as u64,
            Self::Kernel(number) => number | 1 << 63,
        }
    }
}

/// What an observer may look at besides the event.
pub struct Context<'a> {
    pub me: &'a Thread,
    pub threads: &'a Threads,
    pub image: &'a Image,
}

pub trait Observer {
    fn observe(&mut self, event: &Event, context: &Context);
}
