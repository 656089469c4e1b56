//! What happens when no thread can run: a descriptor becomes ready, time passes, or it is a deadlock.

use super::state::{Table, state};
use super::thread::{self, Thread};
use super::{clock, control, raw};
use crate::board;
use crate::protocol::Event;
use std::cell::UnsafeCell;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

const MOST_DESCRIPTORS: usize = 1 << 16;
const SLICE: u64 = 20_000_000;
/// Real time that a patient round spends on timers when nothing outside could be waiting on them.
const PATIENCE: u64 = 2_000_000_000;
/// How long a peer outside the process gets to answer before the round is let go.
const PEER_WAIT: u64 = 200_000_000;

// SAFETY: zeroes are valid pollfds.
static POLLED: Table<UnsafeCell<[libc::pollfd; MOST_DESCRIPTORS]>, 1> = unsafe { Table::zeroed() };
state! {
    WAITED: u64 = 0;
    INFLUENCED: bool = false;
}

fn descriptors_of(thread: &Thread) -> &[libc::pollfd] {
    // SAFETY: they live on the thread's stack, which stays put while it is blocked.
    unsafe { &*thread.wait.get().descriptors }
}

fn anyone_polls() -> bool {
    thread::blocked().any(|thread| !descriptors_of(thread).is_empty())
}

/// Waits for up to `nanos` of real time. True if a thread can now run.
pub fn wake_ready_descriptors(nanos: u64) -> bool {
    if nanos == 0 && !anyone_polls() {
        return false;
    }
    // SAFETY: only the thread with the turn gets here, and the reference ends with this call.
    let polled = unsafe { &mut *POLLED[0].get() };
    let count =
        polled.iter_mut().zip(thread::blocked().flat_map(descriptors_of)).map(|(slot, wanted)| *slot = *wanted).count();
    if !raw::poll(&mut polled[..count], nanos) {
        return false;
    }
    let mut results = polled[..count].iter();
    for thread in thread::blocked() {
        if results.by_ref().take(descriptors_of(thread).len()).filter(|result| result.revents != 0).count() > 0 {
            thread.wake(false);
        }
    }
    true
}

pub fn note_outside_influence() {
    if !INFLUENCED.replace(true) {
        board::log(Event::OutsideInfluence);
    }
}

/// Returns once something has changed, which may be that the round has left control.
pub fn wait_for_anyone(me: &Thread) {
    if wake_ready_descriptors(0) {
        return;
    }
    let has_children = raw::has_children();
    match clock::next_deadline() {
        Some(deadline) if has_children => {
            note_outside_influence();
            wait_for_real(deadline);
        }
        Some(deadline) if clock::is_patient() && (WAITED.get() < PATIENCE || hears_from_outside()) => {
            wait_for_real(deadline)
        }
        Some(deadline) if clock::is_overdue(deadline) => control::end_hung(me, Event::Stalled),
        Some(deadline) => clock::advance_to(deadline, None),
        None if has_children && anyone_polls() => wait_for_real(u64::MAX),
        None if has_children || has_alarm() => control::let_go("only another process or a signal could wake a thread"),
        None if !hears_from_outside() => control::end_hung(me, Event::Deadlocked),
        None if WAITED.get() < PEER_WAIT => wait_for_real(u64::MAX),
        None => control::let_go("every thread waits for something outside the process"),
    }
}

fn wait_for_real(deadline: u64) {
    // Nobody has the turn, so the supervisor does not take this wait for a stuck thread.
    let holder = board::progress().turn_holder.swap(0, Relaxed);
    let (start, longest) = (raw::now(libc::CLOCK_MONOTONIC), (deadline - clock::now()).clamp(1, SLICE));
    let passed = if wake_ready_descriptors(longest) {
        note_outside_influence();
        (raw::now(libc::CLOCK_MONOTONIC) - start).min(longest)
    } else {
        longest
    };
    if control::in_control() {
        board::progress().turn_holder.store(holder, Relaxed);
        WAITED.add(passed);
        clock::advance_to(clock::now() + passed, None);
    }
}

fn has_alarm() -> bool {
    let (mut timer, mut listing) = ([0u64; 4], [0u8; 1]);
    // SAFETY: the buffers are as large as the kernel expects, and the path is NUL-terminated.
    unsafe {
        raw::syscall(libc::SYS_getitimer, [libc::ITIMER_REAL as usize, raw::address(&mut timer)]);
        let file = raw::syscall(libc::SYS_open, [c"/proc/self/timers".as_ptr() as usize]) as usize;
        let has_posix_timer = raw::syscall(libc::SYS_read, [file, raw::address(&mut listing), 1]) > 0;
        raw::syscall(libc::SYS_close, [file]);
        has_posix_timer || timer != [0; 4]
    }
}

/// True if a thread waits on descriptors, and the process holds one that the outside could make ready.
fn hears_from_outside() -> bool {
    anyone_polls() && (3..1024).any(|descriptor| !is_self_contained(descriptor))
}

fn is_self_contained(descriptor: usize) -> bool {
    let (mut path, mut target, mut peer) = ([0u8; 32], [0u8; 64], [0u32; 3]);
    let _ = write!(&mut path[..], "/proc/self/fd/{descriptor}");
    // SAFETY: the path is NUL-terminated, and each buffer is as large as the kernel is told.
    unsafe {
        let length = raw::syscall(libc::SYS_readlink, [raw::address(&mut path), raw::address(&mut target), 64]);
        let target = &target[..length.max(0) as usize];
        if target.starts_with(b"socket:") {
            let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_PEERCRED as usize);
            raw::syscall(
                libc::SYS_getsockopt,
                [descriptor, level, option, raw::address(&mut peer), raw::address(&mut 12u32)],
            );
            return peer[0] == std::process::id();
        }
        let known: [&[u8]; 4] = [b"pipe:", b"anon_inode:[eventfd]", b"anon_inode:[eventpoll]", b"/"];
        target.is_empty() || known.iter().any(|kind| target.starts_with(kind))
    }
}
