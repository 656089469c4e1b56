//! The engine of the `explore` flavor, which puts a round under the model's scheduler.

use super::imports::Imports;
pub use super::spawning::after_the_start as has_started_a_child;
use super::{apart, board, children, image, interpose, outside, spawning};
use crate::model::{self, Prepared, turn};
pub use crate::model::{end, enter_test_code, is_at_own_work, leave_test_code, note_panic, run_ended, runs_ended};
pub use crate::model::{is_in_a_task, scenario_begins, sends_signal, set_in_kit, test_failed, who};
use crate::protocol::Request;
use std::sync::Mutex;

static PREPARED: Mutex<Option<Prepared>> = Mutex::new(None);

/// Does the work that each round would otherwise repeat.
pub fn prepare() {
    interpose::prepare();
    outside::prepare();
    let image = image::survey();
    Imports::prepare(&image);
    *PREPARED.lock().expect("no other thread uses it") = Some(Prepared::new(image));
}

/// As `prepare` and `begin`, for a program that a round has started.
pub fn prepare_a_child() {
    interpose::prepare();
    outside::note_shared_descriptors();
    watch_for_forks();
}

fn watch_for_forks() {
    extern "C" fn in_forked_child() {
        children::note_fork();
        turn::leave_control_in_forked_child();
    }
    // SAFETY: the handler only stores to atomics and reads a clock.
    unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
}

pub fn begin(request: &Request<'static>, has_other_threads: bool) {
    let Some(scheduling) = request.scheduling else { board::fault("this build runs only under the scheduler") };
    let prepared = PREPARED.lock().expect("no other thread uses it").take().expect("a process runs one round");
    interpose::begin(scheduling.real_cores);
    apart::begin(request);
    watch_for_forks();
    model::begin(prepared, &scheduling, request.seed);
    interpose::adopt_the_first();
    if has_other_threads {
        turn::leave_control("a constructor started a thread before the round began");
    }
}

pub fn starts_process(call: &str) {
    // The launcher's own forks come here too.
    if turn::in_control() {
        spawning::before_the_start();
        outside::note_shared_descriptors();
        apart::files::before_starting_a_child();
    }
    model::starts_process(call);
}

pub fn signals_another_thread() {
    interpose::signals::leave_control_and_settle("the test sends a signal to another thread");
}

/// A thread started from the harness is part of it, so there is nothing to mark.
pub fn start_harness_thread<T>(start: impl FnOnce() -> T) -> T {
    start()
}
