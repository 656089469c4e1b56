//! Parks and wakes a thread of the kernel's, on a futex word.

use super::raw;
use super::thread_exit::ExitLock;
use crate::model::platform::Signal;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const NO_SIGNAL: u32 = 0;

#[derive(Default)]
pub struct Parker {
    word: AtomicU32,
    kernel_id: AtomicU32,
    pub(super) exit_lock: ExitLock,
}

impl Parker {
    pub(super) fn adopt(&self) {
        self.kernel_id.store(raw::thread_id(), Relaxed);
    }

    pub(super) fn kernel_id(&self) -> u32 {
        self.kernel_id.load(Relaxed)
    }

    pub(super) fn signal(&self, signal: Signal) {
        self.word.store(signal as u32, Release);
        raw::futex(&self.word, libc::FUTEX_WAKE, 1);
    }

    pub(super) fn take_signal(&self) -> Option<Signal> {
        let word = self.word.swap(NO_SIGNAL, Acquire);
        [Signal::HasTurn, Signal::Released, Signal::Dismissed].into_iter().find(|signal| *signal as u32 == word)
    }

    pub(super) fn park(&self) {
        raw::futex(&self.word, libc::FUTEX_WAIT, NO_SIGNAL);
    }
}
