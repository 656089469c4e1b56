//! Stands where the scheduler stands in the `explore` flavor. It only counts a test's own threads.

use crate::protocol::{Request, Who};
use std::cell::Cell;

thread_local! {
    static STARTS_HARNESS_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub fn prepare() {}

pub fn begin(_: &Request, has_other_threads: bool) {
    // Where threads cannot be counted, assume one: that can only turn `broken` into `race`.
    if has_other_threads || !cfg!(target_env = "gnu") {
        count_thread();
    }
}

pub fn enter_test_code(_: Who) {
    crate::panics::mark_run_thread();
}

pub fn leave_test_code() {}

pub fn test_failed() {}

pub fn end() {}

pub fn start_harness_thread<T>(start: impl FnOnce() -> T) -> T {
    STARTS_HARNESS_THREAD.set(true);
    let started = start();
    STARTS_HARNESS_THREAD.set(false);
    started
}

fn count_thread() {
    if let Some(board) = crate::board::get() {
        board.progress.threads_started.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    }
}

#[cfg(all(target_env = "gnu", not(flavor = "tsan")))]
#[no_mangle]
unsafe extern "C" fn pthread_create(thread: usize, attributes: usize, start: usize, argument: usize) -> i32 {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if !STARTS_HARNESS_THREAD.get() {
        count_thread();
    }
    // SAFETY: the next definition is libc's, which takes these four pointers.
    unsafe {
        if NEXT.load(Relaxed) == 0 {
            NEXT.store(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()) as usize, Relaxed);
        }
        let next: extern "C" fn(usize, usize, usize, usize) -> i32 = std::mem::transmute(NEXT.load(Relaxed));
        next(thread, attributes, start, argument)
    }
}
