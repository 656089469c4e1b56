//! Puts a child under a scheduler of its own: one that a round has forked, or a program of the project's.
//!
//! A child runs freely until it first starts a thread. It then takes one of the boards that follow the round's, and
//! draws its schedule from the request's `child_seed`. It lives in real time, since its parent does not share its clock.
//!
//! Limit: only a program whose parent is the round, or that is in the round's process group, finds the board.

use super::{board, engine, image, interpose, stack};
use crate::model::{self, Prepared};
use crate::protocol::{BOARD_VARIABLE, ClockMode, Event, Record, Request, Scheduling, Strategy, TaskMode, Wire};
use crate::rng::{Rng, mix};
use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

const NO_CHILD: u8 = 0;
const FORKED: u8 = 1;
const PROGRAM: u8 = 2;
/// What this process is, until it has started a thread.
static KIND: AtomicU8 = AtomicU8::new(NO_CHILD);
static COPY: AtomicU32 = AtomicU32::new(0);

/// Comes first in the child of a fork.
pub fn note_fork() {
    // Out of control, another thread may have held one of our own locks.
    KIND.store(if model::turn::in_control() { FORKED } else { NO_CHILD }, Relaxed);
    COPY.store(model::who().copy.unwrap_or(0), Relaxed);
}

/// This program holds the runtime, and no supervisor has started it.
pub fn note_program() {
    KIND.store(PROGRAM, Relaxed);
}

/// The round has removed the variable, so that no program takes itself for a launcher. The kernel still shows it.
fn attach_to_the_round() -> bool {
    let is_the_round = |pid: libc::pid_t| {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let mut each = variables.split(|byte| *byte == 0);
        let path = each.find_map(|entry| entry.strip_prefix(BOARD_VARIABLE.as_bytes())?.strip_prefix(b"="));
        let is_attached = path.and_then(|path| CString::new(path).ok()).is_some_and(|path| board::attach_to(&path));
        is_attached && board::progress().pid.load(Relaxed) == pid as u64 && board::request().scheduling.is_some()
    };
    // SAFETY: the calls take no arguments.
    unsafe { [libc::getpgrp(), libc::getppid()] }.into_iter().any(is_the_round)
}

/// True if the thread is started under control, or in no child at all.
pub fn before_starting_a_thread() -> bool {
    let kind = KIND.swap(NO_CHILD, Relaxed);
    if kind == NO_CHILD {
        return board::is_reporting();
    } else if kind == PROGRAM && !attach_to_the_round() {
        board::detach();
        return true;
    }
    let parents = board::request();
    let Some(number) = board::move_to_a_childs() else { return false };
    // Two children must not draw the same random names.
    let request =
        Request { seed: mix(parents.seed, number), scheduling: parents.scheduling.map(of_a_child), ..parents };
    let mut slots = board::attached().request.iter();
    request.put(&mut |word| slots.next().map_or((), |slot| slot.store(word, Relaxed)));
    let program = std::env::current_exe().unwrap_or_default();
    board::log(Event::Program { path: program.as_os_str().as_encoded_bytes() });
    if kind == PROGRAM {
        engine::prepare_a_child();
    }
    stack::forget_logged_modules();
    interpose::keep_all_stacks();
    let Some(scheduling) = board::request().scheduling else { return false };
    model::begin_in_a_child(
        Prepared::new(image::survey()),
        &scheduling,
        request.seed,
        stack::of_this_thread(),
        COPY.load(Relaxed),
    );
    interpose::adopt_the_first();
    true
}

fn of_a_child(parents: Scheduling<'static>) -> Scheduling<'static> {
    let strategies = [Strategy::Walk, Strategy::Pos, Strategy::Walk, Strategy::Pos, Strategy::Steady];
    Scheduling {
        script: parents.child_seed.is_none().then_some(&[]),
        strategy: Rng(parents.child_seed.unwrap_or(0)).pick(&strategies),
        strategy_seed: parents.child_seed.unwrap_or(0),
        may_deviate: parents.child_seed.is_some_and(|seed| seed % 2 == 0),
        lets_go_at_limit: true,
        short_timeout: 0,
        clock: ClockMode::Patient,
        stall: None,
        record: if parents.record == Record::Trace { Record::Trace } else { Record::Nothing },
        tasks: TaskMode::Usual,
        sets_up_first: false,
        mutation: None,
        ..parents.of_set_up()
    }
}
