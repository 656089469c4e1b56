//! Stands where the scheduler stands in the `explore` flavor. It only counts a test's own threads.

use crate::protocol::{Request, Who};
use std::cell::Cell;

thread_local! {
    static STARTS_HARNESS_THREAD: Cell<bool> = const { Cell::new(false) };
    static WHO: Cell<Who> = const { Cell::new(Who { copy: None, run: 0, thread: 0 }) };
}

pub fn prepare() {
    #[cfg(flavor = "tsan")]
    super::sanitizer::start_its_thread();
}

pub fn begin(_: &Request, has_other_threads: bool) {
    // Where threads cannot be counted, assume one: that can only turn `broken` into `race`.
    if has_other_threads || !cfg!(all(target_env = "gnu", not(portable))) {
        count_thread();
    }
}

pub fn enter_test_code(who: Who) {
    WHO.set(who);
}

/// The run that this thread works for. On a thread that the test started, that is not known.
pub fn who() -> Who {
    WHO.get()
}

pub fn run_ended() {}

pub fn leave_test_code() {}

pub fn set_in_kit(_: bool) -> bool {
    false
}

pub fn scenario_begins() {}

pub fn is_in_a_task() -> bool {
    false
}

pub fn note_panic() {}

pub fn test_failed() {}

pub fn runs_ended() {}

pub fn end() {}

pub fn is_at_own_work() -> bool {
    false
}

pub fn start_harness_thread<T>(start: impl FnOnce() -> T) -> T {
    STARTS_HARNESS_THREAD.set(true);
    let started = start();
    STARTS_HARNESS_THREAD.set(false);
    started
}

fn count_thread() {
    if let Some(board) = crate::os::board::get() {
        board.progress.threads_started.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    }
}

#[cfg(all(target_env = "gnu", not(portable), not(flavor = "tsan")))]
pub use interposed::*;

#[cfg(all(target_env = "gnu", not(portable), not(flavor = "tsan")))]
mod interposed {
    use crate::os::tmpdir;

    type Start = unsafe extern "C-unwind" fn(usize) -> usize;

    struct Launch {
        copy: Option<u32>,
        start: Start,
        argument: usize,
    }

    /// # Safety
    /// It must be the start of a new thread, with the box that was made for that thread.
    unsafe extern "C-unwind" fn start_for_a_copy(launch: usize) -> usize {
        let Launch { copy, start, argument } = *Box::from_raw(launch as *mut Launch);
        tmpdir::enter(copy);
        start(argument)
    }

    pub fn starts_process(_: &str) {}

    pub fn has_started_a_child(_: libc::pid_t) {}

    pub fn sends_signal(_: &str) {}

    pub fn signals_another_thread() {}

    crate::os::symbols::interpose! {
        fn pthread_create(thread: usize, attributes: usize, start: Start, argument: usize) -> i32 {
            if !super::STARTS_HARNESS_THREAD.get() {
                super::count_thread();
            }
            let (start, argument): (Start, _) = match tmpdir::own_value_of(b"TMPDIR") {
                Some(_) => (start_for_a_copy, Box::into_raw(Box::new(Launch { copy: tmpdir::copy(), start, argument })) as usize),
                None => (start, argument),
            };
            crate::os::processes::note_refusal(pthread_create::real(thread, attributes, start, argument))
        }
        fn thrd_create(thread: usize, start: usize, argument: usize) -> i32 {
            super::count_thread();
            thrd_create::real(thread, start, argument)
        }
    }
}
