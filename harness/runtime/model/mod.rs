//! The scheduler of the `explore` engine: one thread moves at a time, and a seed or a script says which.
//!
//! ```text
//! hooks, os::interpose  ->  step  ->  scheduler  ->  chooser     who moves next
//!   what the test does        |
//!                             +--->  event  ->  observers        what is learned and logged
//!                             |            +->  memory           which accesses race, and what a load may read
//!                             +--->  deviate  ->  chooser        what it does read
//! ```
//!
//! All state is in one [`Execution`], which only the thread with the [`Turn`] can reach, so it needs no lock.
//! It never uses the global allocator, which may be the code under test.

pub mod arena;
pub mod chooser;
pub mod clock;
mod deviate;
pub mod event;
mod execution;
pub mod hooks;
mod idle;
mod memory;
mod observers;
mod panic_hook;
mod real_time;
mod schedule;
mod scheduler;
pub mod sites;
pub mod step;
mod tasks;
pub mod threads;
pub mod turn;

use crate::os::{image::Image, interpose};
use crate::protocol::{Operation, Request, Who};
use event::Event;
use execution::{Execution, Prepared};
use panic_hook::PanicHook;
use std::sync::Mutex;
use turn::Turn;
pub use turn::is_at_own_work;

static PREPARED: Mutex<Option<Prepared>> = Mutex::new(None);

/// Work that each round would otherwise repeat.
pub fn prepare() {
    interpose::prepare();
    let image = Image::survey();
    let panic_hook = PanicHook::find(&image);
    *PREPARED.lock().expect("no other thread uses it") = Some(Prepared { image, panic_hook });
}

pub fn begin(request: &Request<'static>, has_other_threads: bool) {
    let Some(scheduling) = request.scheduling else { crate::board::fault("this build runs only under the scheduler") };
    let prepared = PREPARED.lock().expect("no other thread uses it").take().expect("a process runs one round");
    let mut execution = Execution::new(prepared, &scheduling, request.seed);
    execution.choose_whether_to_reuse_blocks();
    interpose::begin(scheduling.real_cores);
    turn::take_control(execution);
    if has_other_threads {
        turn::leave_control("a constructor started a thread before the round began");
    }
}

pub fn enter_test_code(who: Who) {
    crate::panics::mark_run_thread();
    if let Some(mut turn) = Turn::take().filter(|turn| turn.me().in_harness) {
        turn.me_mut().who = who;
        turn.me_mut().in_harness = false;
        if who.run > 0 {
            turn.pass_time_between_runs();
        }
        turn.emit(Event::EnteredTestCode);
        drop(turn.pass());
    }
}

/// Of no copy, once the round has left control.
pub fn who() -> Who {
    Turn::take().map_or_else(Who::default, |turn| turn.me().who)
}

pub fn run_ended() {
    let Some(turn) = Turn::in_test_code() else { return };
    if turn.threads.runnable().any(|thread| thread.who.thread != 0) {
        let point = turn.point(Operation::Join, 0);
        turn.step(&point, chooser::Interest::RunEnds);
    }
}

pub fn leave_test_code() {
    if let Some(mut turn) = Turn::in_test_code() {
        turn.me_mut().in_harness = true;
        turn.clock.note_progress();
    }
}

/// Returns what it was.
pub fn set_in_kit(is_in_kit: bool) -> bool {
    Turn::take().is_some_and(|mut turn| std::mem::replace(&mut turn.me_mut().in_kit, is_in_kit))
}

/// Each of the kit's scenarios is a test of its own, and gets a round's worth of switches.
pub fn scenario_begins() {
    if let Some(mut turn) = Turn::take() {
        turn.ask(|chooser, _| chooser.begin_again());
    }
}

/// The other copies run to their end undisturbed, so that they clean up after themselves.
pub fn test_failed() {
    if let Some(mut turn) = Turn::take() {
        turn.schedule.end();
        turn.chooser.stop();
        turn.emit(Event::TestFailed);
    }
}

pub fn runs_ended() {
    turn::emit(Event::RunsEnded);
}

pub fn starts_process(call: &str) {
    crate::os::outside::note_a_child();
    if let Some(mut turn) = Turn::take() {
        turn.emit(Event::Unseen { name: call.as_bytes() });
        turn.before_starting_a_child();
    }
}

pub fn sends_signal(call: &str) {
    turn::emit(Event::Unseen { name: call.as_bytes() });
}

pub fn signals_another_thread() {
    interpose::signals::leave_control_and_settle("the test sends a signal to another thread");
}

/// Threads that the test left running stay where they are.
pub fn end() {
    if let Some(mut turn) = Turn::take() {
        turn.emit(Event::RoundEnded);
        turn.publish_steps();
    }
    turn::freeze();
}

/// A thread started from the harness is part of it, so there is nothing to mark.
pub fn start_harness_thread<T>(start: impl FnOnce() -> T) -> T {
    start()
}
