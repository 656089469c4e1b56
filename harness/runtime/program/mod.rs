//! Tests that are whole programs: those that CTest lists, and doctests.
//!
//! The launcher forks before the program's constructors run, so each round has its own, as it has its own
//! destructors. The round is then the program itself, on its main thread, and ends when the program exits. The
//! supervisor judges the exit code. Started by a round, the program is a child: see `os::children`. Started by
//! anything else, it runs as if we were not there.

mod googletest;
pub(crate) mod host;

pub use crate::os::start::{Main, Start};
use crate::os::{board, engine, launcher, start};
use crate::protocol::{Event, Who};
use crate::{panics, round};
use std::ffi::{c_int, c_void};

/// # Safety
/// As for [`Start::run`].
pub unsafe fn enter(mut start: Start) -> c_int {
    if !board::attach() {
        #[cfg(flavor = "explore")]
        crate::os::children::note_program();
        return start.run();
    }
    start::buffer_output_by_line();
    watch_for_exit();
    let with_copies = googletest::load(start.main);
    let has_other_threads = launcher::await_round();
    if cfg!(flavor = "tsan") {
        // The sanitizer keeps a thread of its own.
        start::do_not_wait_for(1);
    }
    round::begin(has_other_threads);
    // With copies, all that surrounds the test is like a hook.
    round::enter_test_code(Who { copy: with_copies.is_none().then_some(0), ..Who::default() });
    // Nothing of ours catches a panic of `main`, so it has to be logged like that of any other thread.
    panics::unmark_run_thread();
    start.main = with_copies.unwrap_or(start.main);
    start.run()
}

/// Ends the round in order when test code calls `exit`.
fn watch_for_exit() {
    extern "C" fn exiting(code: c_int, _: *mut c_void) {
        if board::is_the_round() {
            if !googletest::finish() {
                engine::runs_ended();
            }
            engine::end();
            // The sanitizer would put a code of its own in its place.
            board::log(Event::Exited { code: code & 0xff });
        }
    }
    start::at_exit(exiting);
}
