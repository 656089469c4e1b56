//! Runs round after round in one process, by putting back all that a round changed.
//!
//! Making and ending a process is most of a short round's time. So before its first round this process copies its
//! writable memory. After each round it ends the threads, closes the new descriptors, unmaps the new mappings and
//! copies the memory back, as a fuzzer in persistent mode does.
//!
//! Invariant: a round changes nothing else. The kernel sees to that: a [`filter`] ends the process at any other
//! system call, before that has an effect, and the supervisor then runs the round in a process of its own.
//!
//! Limit: a round that hangs, crashes, meets the step limit or leaves control ends the process, as it always does.

mod filter;
mod snapshot;

use super::{raw, sys};
use crate::arch::calls;
use crate::model::turn;
use crate::os::board;
use crate::protocol::Order;
use snapshot::Snapshot;
use std::sync::atomic::Ordering::Relaxed;

/// Ours lie above those of the test, which then get the numbers that they would get anyway.
const SOCKET: i32 = 1000;
const THREADS_FOLDER: i32 = SOCKET + 1;
/// A thread that has been told to end is gone well within so many yields.
const MOST_YIELDS: u32 = 10_000;

/// Keeps the socket to the supervisor, which a round's standard input is about to replace.
pub fn keep_the_socket() {
    // SAFETY: the call takes only numbers. If it fails, `serve` notices.
    unsafe { libc::dup3(0, SOCKET, libc::O_CLOEXEC) };
}

/// Returns only if this process cannot be reused, before any round.
pub fn serve(round: impl Fn()) {
    let Some(inherited) = inherited_descriptors() else { return };
    let Some(snapshot) = Snapshot::take() else { return };
    let (cores, signals) = (sys::Cores::allowed(), set_signal_mask(None));
    if !filter::install(&snapshot.free_zones(), &inherited) {
        return;
    }
    loop {
        round();
        if !end_other_threads() {
            board::finish();
        }
        board::mark_finished();
        board::progress().stays.store(1, Relaxed);
        let (mut status, mut order) = (0i32, 0u8);
        // SAFETY: the buffers have the stated sizes. No other thread is left, and nothing on this stack points into
        // what is closed or restored.
        unsafe {
            raw::syscall(libc::SYS_write, [SOCKET as usize, raw::address(&mut status), 4]);
            close_all_but(&inherited);
            snapshot.restore();
            cores.confine_this_thread();
            set_signal_mask(Some(signals));
            raw::syscall(libc::SYS_read, [SOCKET as usize, raw::address(&mut order), 1]);
        }
        if order != Order::Reuse as u8 {
            sys::exit_now(0);
        }
        board::leave_out_cpu_time_so_far();
    }
}

/// The descriptors that are open before any round, in order. Unused places repeat the socket's.
type Inherited = [i32; 24];

/// None if they are too many, or if the others cannot be closed at once.
fn inherited_descriptors() -> Option<Inherited> {
    // SAFETY: the calls take numbers and a NUL-terminated path, and close only what they opened.
    unsafe {
        let is_open = |number: &i32| raw::syscall(libc::SYS_fcntl, [*number as usize, libc::F_GETFD as usize]) >= 0;
        let folder = raw::syscall(calls::OPEN, [c"/proc/self/task".as_ptr() as usize, libc::O_DIRECTORY as usize]);
        raw::syscall(libc::SYS_dup3, [folder as usize, THREADS_FOLDER as usize, libc::O_CLOEXEC as usize]);
        let closes = raw::syscall(libc::SYS_close_range, [folder as usize, folder as usize]) == 0;
        let mut open = (0..SOCKET).filter(is_open);
        let inherited: Inherited = std::array::from_fn(|_| open.next().unwrap_or(SOCKET));
        (closes && is_open(&SOCKET) && is_open(&THREADS_FOLDER) && inherited.contains(&SOCKET)).then_some(inherited)
    }
}

/// # Safety
/// Nothing may use those descriptors again.
unsafe fn close_all_but(inherited: &Inherited) {
    let close = |first, last| raw::syscall(libc::SYS_close_range, [first, last, 0, 0, 0, filter::OUR_OWN as usize]);
    let mut first = 0;
    for kept in inherited.iter().map(|kept| *kept as usize) {
        if first < kept {
            close(first, kept - 1);
        }
        first = kept + 1;
    }
    close(THREADS_FOLDER as usize + 1, u32::MAX as usize);
}

/// Returns the mask from before.
fn set_signal_mask(mut mask: Option<u64>) -> u64 {
    let (new, mut old) = (mask.as_mut().map_or(0, raw::address), 0u64);
    // SAFETY: the kernel reads and writes eight bytes, and takes null for no change.
    unsafe { raw::syscall(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as usize, new, raw::address(&mut old), 8]) };
    old
}

/// False if some may be left.
fn end_other_threads() -> bool {
    let is_alone = || {
        // SAFETY: zeroes are a valid `stat`, which the kernel fills in.
        unsafe {
            let mut folder: libc::stat = std::mem::zeroed();
            raw::syscall(libc::SYS_fstat, [THREADS_FOLDER as usize, raw::address(&mut folder)]);
            // The folder has a link for itself, its parent and each thread.
            folder.st_nlink == 3
        }
    };
    let yield_and_look = |_| {
        raw::yield_core();
        is_alone()
    };
    // SAFETY: the round is over, and its memory is put back before anything uses it.
    (unsafe { turn::dismiss_parked_threads() }) && (is_alone() || (0..MOST_YIELDS).any(yield_and_look))
}
