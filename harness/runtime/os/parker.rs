//! Parks and wakes a scheduled thread: a thread of the kernel's on a futex word, or a fiber by switching to another.

use super::raw;
use super::reuse::{self, fibers::Fiber};
use super::thread_exit::{self, ExitLock};
use crate::model::platform::Signal;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const NO_SIGNAL: u32 = 0;

#[derive(Default)]
pub struct Parker {
    word: AtomicU32,
    kernel_id: AtomicU32,
    exit_lock: ExitLock,
    /// Used only in a reused process.
    pub(super) fiber: Fiber,
}

impl Parker {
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
            raw::futex(&self.word, libc::FUTEX_WAKE, 1);
        }
    }

    pub(super) fn take_signal(&self) -> Option<Signal> {
        let word = self.word.swap(NO_SIGNAL, Acquire);
        [Signal::HasTurn, Signal::Released].into_iter().find(|signal| *signal as u32 == word)
    }

    pub(super) fn park(&self) {
        if reuse::is_reused() { self.fiber.park() } else { raw::futex(&self.word, libc::FUTEX_WAIT, NO_SIGNAL) }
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
