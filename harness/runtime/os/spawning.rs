//! What a real machine may do around the start of a child.
//!
//! - Until it execs, a child holds every descriptor of its parent's. So while the thread that starts one is held back,
//!   a process of ours holds them all, and a file that another thread has closed is still open.
//! - A child may get as far as it can, even to its exit, before its parent goes on.
//! - A child may stall. It is then stopped by a signal.

use super::interpose::{make_descriptors_telling, step_at_descriptor_table};
use super::{board, raw};
use crate::model::turn::Turn;
use libc::pid_t;
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

const HOLDERS_STACK: usize = 16 << 10;
/// For a child to get ahead. Its state is looked at in between.
const LONGEST_HEAD_START: u64 = 100_000_000;
const BETWEEN_LOOKS: u64 = 300_000;

/// A process that has a copy of our descriptors, and does nothing. Its end sends no signal, so `wait` does not see it.
struct Holder {
    pid: isize,
    stack: usize,
}

impl Holder {
    fn start() -> Self {
        extern "C" fn hold(_: *mut c_void) -> c_int {
            loop {
                // SAFETY: with no descriptors and no timeout, the call reads nothing.
                unsafe { raw::syscall(libc::SYS_ppoll, [0usize; 5]) };
            }
        }
        let (stack, mut all, mut before) = (raw::map(HOLDERS_STACK), u64::MAX, 0u64);
        let set = libc::SIG_SETMASK as usize;
        // SAFETY: the masks are as large as the kernel is told. The process shares our memory, but has a stack of its
        // own, touches nothing else, and can run no handler.
        let pid = unsafe {
            raw::syscall(libc::SYS_rt_sigprocmask, [set, raw::address(&mut all), raw::address(&mut before), 8]);
            let pid = libc::clone(hold, (stack + HOLDERS_STACK) as *mut c_void, libc::CLONE_VM, std::ptr::null_mut());
            raw::syscall(libc::SYS_rt_sigprocmask, [set, raw::address(&mut before), 0, 8]);
            pid
        };
        Self { pid: pid as isize, stack }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // SAFETY: the process is our own child, and its stack is unused once it has been waited for.
        unsafe {
            if self.pid > 0 {
                raw::syscall(libc::SYS_kill, [self.pid as usize, libc::SIGKILL as usize]);
                while raw::syscall(libc::SYS_wait4, [self.pid as usize, 0, libc::__WALL as usize, 0])
                    == -libc::EINTR as isize
                {}
            }
            raw::unmap(self.stack, HOLDERS_STACK);
        }
    }
}

pub fn before_the_start() {
    let Some(turn) = Turn::in_test_code() else { return };
    make_descriptors_telling();
    let has_company = turn.threads.live().any(|thread| !thread.in_harness && thread.id != turn.me().id);
    let holder = has_company.then(Holder::start);
    let turn = step_at_descriptor_table(turn);
    drop((holder, turn));
}

pub fn after_the_start(child: pid_t) {
    let Some(mut turn) = Turn::in_test_code() else { return };
    if turn.stalls_its_child() {
        board::progress().stalled_child.store(child as u64, Relaxed);
        // SAFETY: the call takes only numbers.
        unsafe { raw::syscall(libc::SYS_kill, [child as usize, libc::SIGSTOP as usize]) };
    } else if turn.lets_its_child_go_first() {
        turn.waiting_for_real(|_| await_standstill(child));
    }
}

pub fn resume_the_stalled_child() {
    if let child @ 1.. = board::progress().stalled_child.swap(0, Relaxed) {
        // SAFETY: the call takes only numbers.
        unsafe { raw::syscall(libc::SYS_kill, [child as usize, libc::SIGCONT as usize]) };
    }
}

/// Until it has exited, or has been asleep at three looks in a row.
fn await_standstill(child: pid_t) {
    let (end, mut asleep) = (raw::now(libc::CLOCK_MONOTONIC) + LONGEST_HEAD_START, 0);
    while asleep < 3 && raw::now(libc::CLOCK_MONOTONIC) < end {
        raw::poll(&mut [], BETWEEN_LOOKS);
        asleep = match state_of(child) {
            Some(b'S') => asleep + 1,
            Some(b'Z') | None => return,
            Some(_) => 0,
        };
    }
}

fn state_of(child: pid_t) -> Option<u8> {
    let (mut path, mut text) = ([0u8; 32], [0u8; 128]);
    write!(&mut path[..31], "/proc/{child}/stat").ok()?;
    let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
    // SAFETY: the path is NUL-terminated, and the buffer is as large as the kernel is told.
    unsafe {
        let file = usize::try_from(raw::syscall(libc::SYS_openat, [0, raw::address(&mut path), flags])).ok()?;
        raw::syscall(libc::SYS_read, [file, raw::address(&mut text), text.len()]);
        raw::syscall(libc::SYS_close, [file]);
    }
    // It follows the program's name, which is in parentheses.
    text.get(text.iter().rposition(|byte| *byte == b')')? + 2).copied()
}
