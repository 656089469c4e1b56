//! How the supervisor asks a reused process for a round, and hears that the round is over.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How many long set-ups a launcher keeps, each in a reused process.
pub const SET_UPS_KEPT: usize = 4;
/// The first one runs the rounds that have no set-up.
pub const REUSED_PROCESSES: usize = 1 + SET_UPS_KEPT;

#[repr(C)]
pub struct Handshake {
    /// Nonzero once the process has exited, or is about to, and takes no more requests.
    pub has_retired: AtomicU32,
    /// How often that process may look for the next request before it sleeps.
    pub spins: AtomicU32,
    /// A packed [`Reply`].
    pub outcome: AtomicU32,
    pub request: Bell,
    pub reply: Bell,
}

impl Handshake {
    /// Comes before a new process is started.
    pub fn reset(&self) {
        self.has_retired.store(0, Relaxed);
        self.request.0.store(SILENT, Relaxed);
        self.reply.0.store(SILENT, Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// A process of the round's own would have exited with this code.
    Exited(u8),
    /// The round needs a process of its own. It has had no effect outside the board.
    Refused,
    /// This machine cannot reuse a process.
    Unavailable,
    /// The round has come to the end of a long set-up. It goes on at the next request, and so does every later round.
    SetUp,
}

impl Reply {
    pub fn pack(self) -> u32 {
        match self {
            Self::Exited(code) => code.into(),
            Self::Refused => 256,
            Self::Unavailable => 257,
            Self::SetUp => 258,
        }
    }

    pub fn unpack(word: u32) -> Self {
        match word {
            0..=255 => Self::Exited(word as u8),
            257 => Self::Unavailable,
            258 => Self::SetUp,
            _ => Self::Refused,
        }
    }
}

/// A futex word that one process rings and another waits on. Ringing costs no system call unless the other sleeps.
#[repr(C, align(64))]
pub struct Bell(AtomicU32);

const SILENT: u32 = 0;
const RUNG: u32 = 1;
const AWAITED: u32 = 2;

impl Bell {
    pub fn word(&self) -> &AtomicU32 {
        &self.0
    }

    /// `wake` has to wake whoever sleeps on the word.
    pub fn ring(&self, wake: impl FnOnce()) {
        if self.0.swap(RUNG, Release) == AWAITED {
            wake();
        }
    }

    /// True if it rang within so many looks. `wait` then returns at once.
    pub fn spin(&self, looks: u32) -> bool {
        (0..looks).any(|_| {
            std::hint::spin_loop();
            self.0.load(Relaxed) == RUNG
        })
    }

    /// True if it has rung, after which it is silent again. `sleep` may sleep while the word has the given value.
    pub fn wait(&self, sleep: impl FnOnce(u32)) -> bool {
        if self.0.compare_exchange(SILENT, AWAITED, Relaxed, Relaxed) != Err(RUNG) {
            sleep(AWAITED);
        }
        self.0.compare_exchange(RUNG, SILENT, Acquire, Relaxed).is_ok()
    }
}
