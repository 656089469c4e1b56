//! One execution under the `explore` engine: one thread moves at a time, and a seed or a script says which.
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
//! It never uses the global allocator, which may be the code under test. It reaches the operating system and the
//! processor only through [`platform::Platform`].

pub mod arena;
pub mod atomics;
mod board;
mod cancellation;
pub mod chooser;
pub mod clock;
mod deviate;
pub mod event;
mod execution;
pub mod hooks;
mod idle;
pub mod image;
mod memory;
mod mutation;
mod observers;
mod pacing;
mod panic_hook;
pub mod platform;
mod real_time;
mod schedule;
mod scheduler;
mod set_up;
pub mod sites;
pub mod stalls;
pub mod step;
mod tasks;
pub mod threads;
pub mod turn;

#[cfg(test)]
#[path = "../../runtime-checks/tests/model/cases/mod.rs"]
mod tests;

use crate::protocol::{Operation, Scheduling, Who};
use event::Event;
use execution::Execution;
pub use execution::Prepared;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use threads::{Thread, Wait};
use turn::Turn;
pub use turn::is_at_own_work;

/// In a trace, the time for which a failed run lets its threads go on, to show what they were about to do.
const AFTERMATH: u64 = 2_000_000;

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// Puts the round under the scheduler, with the turn at this thread.
pub fn begin(prepared: Prepared, scheduling: &Scheduling<'static>, seed: u64) {
    let mut execution = Execution::new(prepared, scheduling, seed);
    execution.choose_whether_to_reuse_blocks(scheduling, seed);
    turn::take_control(execution);
}

/// As `begin`, for a child that has only this thread. The thread works for this copy, and has this stack.
pub fn begin_in_a_child(
    prepared: Prepared,
    scheduling: &Scheduling<'static>,
    seed: u64,
    stack: image::Span,
    copy: u32,
) {
    use clock::ClockKind::{Monotonic, Wall};
    use platform::{Os, Platform};
    let shown = [Monotonic, Wall].map(|kind| if turn::has_begun() { clock::shown(kind) } else { Os::now(kind) });
    turn::forget_the_parents_round();
    sites::take_all_that_synchronise_as_contended();
    let mut execution = Execution::new(prepared, scheduling, seed);
    clock::go_on_from(shown);
    execution.note_file_times();
    execution.idle.is_of_a_child = true;
    // SAFETY: it is the stack that this thread runs on.
    unsafe { execution.me_mut().set_stack(stack) };
    turn::take_control(execution);
    enter_test_code(Who { copy: Some(copy), ..Who::default() });
}

/// True if this thread is polling one of tokio's tasks.
pub fn is_in_a_task() -> bool {
    Turn::take().is_some_and(|turn| turn.me().task != 0)
}

pub fn note_panic() {
    HAS_PANICKED.store(true, Relaxed);
    if let Some(mut turn) = Turn::take() {
        turn.emit(Event::Panics);
        if turn.me().polling.was_made_to_yield {
            board::log(crate::protocol::Event::PanickedWhereItHadToYield);
        }
    }
}

fn has_panicked() -> bool {
    HAS_PANICKED.load(Relaxed)
}

pub fn enter_test_code(who: Who) {
    if let Some(mut turn) = Turn::take().filter(|turn| turn.me().in_harness) {
        turn.me_mut().who = who;
        (turn.me_mut().in_harness, turn.me_mut().cause) = (false, threads::Cause::Harness);
        if who.run > 0 {
            turn.pass_time_between_runs();
        }
        turn.emit(Event::EnteredTestCode);
        drop(turn.pass());
    }
}

/// The run that this thread works for. Once the round has left control, that is not known.
pub fn who() -> Who {
    Turn::take().map_or_else(Who::default, |turn| turn.me().who)
}

pub fn run_ended() {
    let Some(turn) = Turn::in_test_code() else { return };
    let is_left_behind = |thread: &Thread| thread.who.thread != 0 && thread.who.copy == turn.me().who.copy;
    if turn.observers.traces_aftermath() && turn.threads.live().any(is_left_behind) {
        let deadline = turn.deadline_after(AFTERMATH);
        turn.block(Wait::on(Operation::Sleep, 0, Some(deadline)));
        return;
    }
    let leaves_threads = turn.threads.runnable().any(|thread| thread.who.thread != 0);
    let point = turn.point(Operation::Join, 0);
    turn.step(&point, if leaves_threads { chooser::Interest::RunEnds } else { chooser::Interest::None });
}

pub fn leave_test_code() {
    if let Some(mut turn) = Turn::in_test_code() {
        turn.me_mut().in_harness = true;
        turn.clock.note_progress();
    }
}

/// Says whether the kit is running its own code on this thread, and returns the earlier answer.
pub fn set_in_kit(is_in_kit: bool) -> bool {
    let Some(mut turn) = Turn::take() else { return false };
    turn.cut_set_up_short();
    std::mem::replace(&mut turn.me_mut().in_kit, is_in_kit)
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
        turn.begin_to_choose();
        turn.schedule.end();
        turn.chooser.stop();
        turn.emit(Event::TestFailed);
    }
}

pub fn runs_ended() {
    turn::emit(Event::RunsEnded);
}

pub fn starts_process(call: &str) {
    if let Some(mut turn) = Turn::take() {
        turn.emit(Event::Unseen { name: call.as_bytes() });
        turn.before_starting_a_child();
    }
}

pub fn sends_signal(call: &str) {
    turn::emit(Event::Unseen { name: call.as_bytes() });
}

/// Threads that the test left running stay where they are.
pub fn end() {
    if let Some(mut turn) = Turn::take() {
        turn.emit(Event::RoundEnded);
        let unfinished_quanta = turn.threads.ever_started().map(|thread| thread.steps % pacing::QUANTUM).sum();
        turn.pacing.spend(unfinished_quanta, false);
        turn.publish_steps();
    }
    turn::freeze();
}
