//! Parks and wakes a scheduled thread: a thread of the kernel's on a futex word, or a fiber by switching to another.

use super::reuse::{self, fibers::Fiber};
use super::thread_exit::{self, ExitLock};
use super::{board, raw};
use crate::model::platform::Signal;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

const NO_SIGNAL: u32 = 0;

static MADE: AtomicUsize = AtomicUsize::new(0);

pub struct Parker {
    word: AtomicU32,
    /// Picks its futex on the board. Threads that share one only wake each other in vain.
    number: usize,
    kernel_id: AtomicU32,
    exit_lock: ExitLock,
    /// Used only in a reused process.
    pub(super) fiber: Fiber,
}

impl Default for Parker {
    fn default() -> Self {
        let (word, kernel_id, exit_lock, fiber) = Default::default();
        Self { word, number: MADE.fetch_add(1, Relaxed), kernel_id, exit_lock, fiber }
    }
}

impl Parker {
    fn futex(&self) -> &'static AtomicU32 {
        let futexes = &board::attached().parking;
        &futexes[self.number % futexes.len()]
    }

    pub(super) fn adopt(&'static self) {
        let id = if reuse::is_reused() { self.fiber.adopt() } else { raw::thread_id() };
        self.kernel_id.store(id, Relaxed);
    }

    pub(super) fn kernel_id(&self) -> u32 {
        self.kernel_id.load(Relaxed)
    }

    pub(super) fn signal(&'static self, signal: Signal) {
        if signal == Signal::Released {
            reuse::require_real_threads();
        }
        self.word.store(signal as u32, Release);
        if reuse::is_reused() {
            self.fiber.wake();
        } else {
            self.futex().fetch_add(1, SeqCst);
            raw::futex(self.futex(), libc::FUTEX_WAKE, i32::MAX as u32);
        }
    }

    pub(super) fn take_signal(&self) -> Option<Signal> {
        let word = self.word.swap(NO_SIGNAL, Acquire);
        [Signal::HasTurn, Signal::Released].into_iter().find(|signal| *signal as u32 == word)
    }

    pub(super) fn park(&self) {
        if reuse::is_reused() {
            return self.fiber.park();
        }
        // Whoever changes one of the two after this look also changes the futex, and the wait then ends at once.
        let seen = self.futex().load(SeqCst);
        if self.word.load(SeqCst) == NO_SIGNAL && board::progress().let_go.load(SeqCst) == 0 {
            raw::futex(self.futex(), libc::FUTEX_WAIT, seen);
        }
    }

    /// False for a fiber, which has run the last of its code before the next one runs any.
    ///
    /// # Safety
    /// No other thread may call `await_exit` before this returns.
    pub(super) unsafe fn announce_exit(&'static self) -> bool {
        !reuse::is_reused() && self.exit_lock.hold_until_exit()
    }

    pub(super) fn await_exit(&'static self) {
        self.exit_lock.await_exit()
    }

    pub(super) fn await_free_stack(&self) {
        if !reuse::is_reused() {
            thread_exit::await_free_stack(self.kernel_id())
        }
    }
}
