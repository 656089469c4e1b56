//! A platform made of std alone. Real time stands still, and nothing lies outside the process.

use crate::model::clock::ClockKind;
use crate::model::image::{Image, Span};
use crate::model::platform::{Platform, Signal, Waker};
use crate::protocol::{Board, Event, Request};
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::Cell;
use std::ops::Deref;
use std::sync::{Condvar, Mutex, OnceLock};

/// What the real clocks always show.
pub const REAL_TIME: u64 = 1_700_000_000_000_000_000;

thread_local! {
    /// The one frame of every stack. The model reports a race once for each pair of stacks.
    pub static CALLER: Cell<u64> = const { Cell::new(0) };
}

pub struct Fake;

#[derive(Default)]
pub struct Parker {
    signal: Mutex<Option<Signal>>,
    changed: Condvar,
}

fn pages(length: usize) -> Layout {
    Layout::from_size_align(length, 4096).unwrap()
}

impl Platform for Fake {
    type Parker = Parker;
    /// A descriptor is ready from the start, or never.
    type Descriptor = bool;
    type Imports = ();

    const LARGEST_LOCK: usize = 8;
    const UPDATES_ARE_FENCES: bool = true;

    fn board() -> &'static Board {
        static BOARD: OnceLock<&Board> = OnceLock::new();
        // SAFETY: all zeroes is a valid board, and it is never freed.
        BOARD.get_or_init(|| unsafe { &*alloc_zeroed(Layout::new::<Board>()).cast() })
    }

    fn request() -> Request<'static> {
        Request::default()
    }

    fn log(event: Event) {
        assert!(Self::board().log(&event));
    }

    fn finish() -> ! {
        panic!("the model ended the round")
    }

    fn keep_set_up() {}

    fn switch_to_copy(_: u32) {}

    fn map(length: usize) -> usize {
        // SAFETY: the model never asks for nothing.
        unsafe { alloc_zeroed(pages(length)) as usize }
    }

    unsafe fn unmap(address: usize, length: usize) {
        dealloc(address as *mut u8, pages(length))
    }

    fn adopt(_: &Parker) {}

    fn thread_id(_: &Parker) -> u32 {
        1
    }

    fn signal(parker: &Parker, signal: Signal) {
        *parker.signal.lock().unwrap() = Some(signal);
        parker.changed.notify_one();
    }

    fn take_signal(parker: &Parker) -> Option<Signal> {
        parker.signal.lock().unwrap().take()
    }

    fn park(parker: &Parker) {
        drop(parker.changed.wait_while(parker.signal.lock().unwrap(), |signal| signal.is_none()));
    }

    unsafe fn announce_exit(_: &'static Parker) -> bool {
        false
    }

    fn await_exit(_: &'static Parker) {}

    fn await_free_stack(_: &Parker) {}

    fn cancel_this_thread() {}

    fn act_on_cancellation() {}

    fn yield_core() {}

    fn unpin() {}

    fn now(_: ClockKind) -> u64 {
        REAL_TIME
    }

    fn poll(descriptors: &mut [bool], _: u64) -> bool {
        descriptors.contains(&true)
    }

    fn is_ready(descriptor: &bool) -> bool {
        *descriptor
    }

    fn has_children() -> bool {
        false
    }

    fn resume_the_stalled_child() {}

    fn has_alarm() -> bool {
        false
    }

    fn waker_of(_: &mut [Self::Descriptor]) -> Waker {
        Waker::Nobody
    }

    fn is_in_std(_: usize) -> bool {
        false
    }

    fn is_still_loaded(_: Span) -> bool {
        true
    }

    fn base_of(_: &[u8]) -> Option<u64> {
        Some(0)
    }

    fn log_modules() {}

    fn backtrace() -> impl Deref<Target = [u64]> {
        vec![CALLER.get()]
    }

    unsafe fn by_frame_pointers(_: Span) -> impl Iterator<Item = u64> {
        std::iter::once(CALLER.get())
    }

    fn watch_imports() {}

    fn forget_calls(_: &()) {}

    fn called(_: &()) -> impl Iterator<Item = &'static [u8]> {
        std::iter::empty()
    }
}
