//! Everything that the supervisor and the runtime say to each other. Both compile this folder.
//!
//! They share one mapping, the [`Board`]. What a round writes there survives its crash, needs no
//! descriptor that a test could close, and takes no lock that could order two copies.

mod callers;
mod effect;
mod event;
mod handshake;
pub mod kit;
mod mark;
mod memory;
mod request;
mod task_call;
mod wire;

pub use callers::*;
pub use effect::*;
pub use event::*;
pub use handshake::*;
pub use mark::*;
pub use memory::*;
pub use request::*;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
#[cfg_attr(not(flavor = "explore"), allow(unused_imports))]
pub use task_call::TaskCall;
pub use wire::Wire;

/// Holds the path of the board. Without it, a test binary behaves like libtest.
pub const BOARD_VARIABLE: &str = "RACEHORSE_BOARD";
/// Set for a binary of generated tests, which may change nothing outside its process.
pub const CONFINED_VARIABLE: &str = "RACEHORSE_CONFINED";
/// Set when the process is to run the board's request itself, rather than fork for each one.
pub const SINGLE_ROUND_VARIABLE: &str = "RACEHORSE_SINGLE_ROUND";
/// Holds the path of the library that the host process loads.
pub const LIBRARY_VARIABLE: &str = "RACEHORSE_LIBRARY";
/// Holds the path of the adapter that gives a GoogleTest case its copies.
pub const GOOGLETEST_VARIABLE: &str = "RACEHORSE_GOOGLETEST";
/// Holds the offsets, with commas between, of GoogleTest's statics that every copy sets to the same value.
pub const BENIGN_VARIABLE: &str = "RACEHORSE_BENIGN";

/// The bit of a site that makes it the moment after its operation.
pub const AFTERWARDS: u16 = 2;
/// The bit of a step's address that makes it a resource outside memory.
pub const OUTSIDE: u64 = 1 << 63;

/// The name under which a footprint notes that test code has redirected one.
pub const STANDARD_STREAM: &str = "a standard stream";

/// Asks a thread to log its stack.
pub const STACK_SIGNAL: i32 = 61;

/// Parts of what tokio says when a task's panic is passed on to whoever awaits it.
pub const RELAYS_OF_TASKS: [&str; 2] = ["JoinError::Panic", " panicked with message \""];

/// Functions of libc whose accesses are steps only where C calls them. Rust code calls these too, and so does the runtime.
/// The rewriter announces the test's, and ours are no steps.
pub const USED_BY_RUST: [&[u8]; 9] =
    [b"memcpy", b"memmove", b"memset", b"memcmp", b"bcmp", b"memchr", b"memrchr", b"strlen", b"strncpy"];

/// The byte that the supervisor sends to a launcher.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Run the round in a process of its own. The reply is its wait status.
    Fork,
    /// Start a reused process, in the place of any earlier one with this index. The reply is its id, and the
    /// [`Handshake`] of that index does the rest.
    Reuse(u8),
}

impl Order {
    pub fn pack(self) -> u8 {
        match self {
            Self::Fork => u8::MAX,
            Self::Reuse(index) => index,
        }
    }

    pub fn unpack(byte: u8) -> Self {
        if usize::from(byte) < REUSED_PROCESSES { Self::Reuse(byte) } else { Self::Fork }
    }
}

/// So many boards follow a round's own in its file, for the children that it has with threads.
pub const MOST_CHILDREN: u64 = 64;
/// From one of those to the next, so that each can be mapped by itself.
pub const BOARD_STRIDE: u64 = size_of::<Board>().next_multiple_of(1 << 16) as u64;
pub const MAX_SEGMENTS: usize = 1 << 17;
const REQUEST_WORDS: usize = MAX_SEGMENTS + (1 << 16);
const LOG_WORDS: usize = 1 << 23;
const PARKING_WORDS: usize = 512;
const COMMITTED: u64 = 1 << 63;

/// All zeroes is a valid, empty board.
#[repr(C)]
pub struct Board {
    pub progress: Progress,
    log_length: AtomicU64,
    pub handshakes: [Handshake; REUSED_PROCESSES],
    /// A thread waits for its turn on one of these futexes, which each waker first changes. So the supervisor can have
    /// it notice [`Progress::let_go`], whatever the test has done with signals.
    pub parking: [AtomicU32; PARKING_WORDS],
    pub request: [AtomicU64; REQUEST_WORDS],
    pub contention: Contention,
    pub callers: KnownCallers,
    /// The schedule that the round took, as packed [`Segment`]s.
    pub schedule: [AtomicU64; MAX_SEGMENTS],
    /// Packed [`Mark`]s.
    pub outline: [[AtomicU64; 3]; MOST_MARKS],
    /// Packed [`Effect`]s.
    pub effects: [[AtomicU64; 4]; MOST_EFFECTS],
    log: [AtomicU64; LOG_WORDS],
}

macro_rules! progress {
    ($($(#[$meta:meta])* $counter:ident),* $(,)?) => {
        /// Counters that the supervisor reads during and after a round.
        #[repr(C)]
        pub struct Progress { $($(#[$meta])* pub $counter: AtomicU64),* }

        impl Progress {
            pub fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
                [$(&self.$counter),*].into_iter()
            }

            pub fn reset(&self) {
                self.counters().for_each(|counter| counter.store(0, Relaxed));
            }
        }
    };
}

progress! {
    pid,
    runs,
    /// Moves whenever a run, a hook or a loom iteration ends.
    beats,
    /// Nonzero once the round has reached its own end.
    finished,
    /// Threads that test code started.
    threads_started,
    /// Nonzero once a child has started one outside any scheduler.
    has_threads_in_a_child,
    children_started,
    /// Those that have asked for a board. It may be more than there are.
    boards_of_children,
    steps,
    /// Those of its steps that count towards the step limit.
    shared_steps,
    /// Those of its steps that were on memory which is not the thread's own stack. An atomic counts as several,
    /// and so does one whose stack is read.
    accesses,
    /// Those of its steps and accesses that a long set-up took, which a reused process need not make again.
    set_up_steps,
    set_up_accesses,
    /// Calls that use a file, a variable or a descriptor.
    system_calls,
    /// What the scheduler's clock showed at its end, in nanoseconds.
    virtual_time,
    /// It may be more than the board holds.
    effects,
    segments,
    marks,
    /// CPU time that the round took, in nanoseconds. Zero if it did not reach its end.
    cpu_time,
    /// The kernel's id of the thread that has the turn. Zero when none has.
    turn_holder,
    /// Set by the supervisor: give up control and let every thread run.
    let_go,
    /// The id of a child that the round has stopped for a stall, until it goes on.
    stalled_child,
    /// Set by the supervisor: no run ends, and steps come too slowly to meet their limit. Give up control.
    is_overdue,
    /// Nonzero once test code has read a clock or waited with a timeout.
    used_clock,
    /// The times that it could have changed the order of tasks, or the like.
    task_choices,
    /// The times that test code has blocked, yielded or been stopped in a loop that may be a wait.
    waits,
    /// Nonzero once test code has asked for random bytes.
    used_entropy,
    /// Accesses that met another thread's: same memory, no order between them, and one writes.
    meetings,
    /// Calls of a test or hook that failed. Each also logs [`Event::Failed`].
    failures,
    /// Events, other than steps, for which the log had no room.
    lost_events,
    /// Nonzero once the system has refused a thread or a process for want of resources.
    refused_a_task,
    /// Nonzero once test code has sent a signal to its own process or group.
    signalled_itself,
    /// Written by the supervisor before the round. Any other value afterwards shows that the board was overwritten.
    seal,
    /// Nonzero while the `check` hook runs, whose failed `assert` ends the process.
    checking,
    /// Kinds of interleaving that no earlier round of this search had seen.
    novelties,
}

/// What the rounds of one search have learned about where threads meet. Sites are 16-bit hashes.
#[repr(C)]
pub struct Contention {
    pub site_count: AtomicU32,
    pub contended: [AtomicU8; 1 << 13],
    pub meetings: [AtomicU8; 1 << 13],
}

impl Contention {
    pub fn holds(&self, site: u16) -> bool {
        self.contended[usize::from(site >> 3)].load(Relaxed) & (1 << (site & 7)) != 0
    }
}

impl Board {
    /// Appends to the log. False if it is full.
    pub fn log(&self, event: &Event) -> bool {
        // Bulk records leave room for the failure that may follow them.
        let room = if matches!(event, Event::Step { .. } | Event::Journal { .. }) { LOG_WORDS / 2 } else { LOG_WORDS };
        let mut length = 0;
        event.put(&mut |_| length += 1);
        let reserve = |used: u64| Some(used + length + 1).filter(|end| *end <= room as u64);
        let Ok(start) = self.log_length.fetch_update(Relaxed, Relaxed, reserve) else {
            self.progress.lost_events.fetch_add(u64::from(room == LOG_WORDS), Relaxed);
            return false;
        };
        let header = &self.log[start as usize];
        header.store(length, Relaxed);
        let mut slots = self.log[start as usize + 1..].iter();
        event.put(&mut |word| slots.next().map_or((), |slot| slot.store(word, Relaxed)));
        header.store(length | COMMITTED, Relaxed);
        true
    }

    /// Empties the log. Only for when no round is running.
    pub fn take_log(&self) -> Log {
        let length = (self.log_length.swap(0, Relaxed) as usize).min(LOG_WORDS);
        Log(self.log[..length].iter().map(|word| word.swap(0, Relaxed)).collect())
    }

    /// Only for when the log is empty, and no round is running.
    pub fn put_log(&self, Log(words): &Log) {
        self.log.iter().zip(words).for_each(|(slot, word)| slot.store(*word, Relaxed));
        self.log_length.store(words.len() as u64, Relaxed);
    }

    pub fn logged_words(&self) -> u64 {
        self.log_length.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Log(Vec<u64>);

impl Log {
    /// Skips any event whose writer died halfway.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            loop {
                let header = u64::take(&mut rest)?;
                let (mut body, after) = rest.split_at_checked((header & !COMMITTED) as usize)?;
                rest = after;
                if header & COMMITTED != 0 {
                    return Event::take(&mut body);
                }
            }
        })
    }
}
