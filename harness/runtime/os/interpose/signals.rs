//! Signals that the test sends to its own process.
//!
//! The kernel would run the handler on a parked thread, at a moment of its own. POSIX lets any thread take the signal
//! that does not block it, so here the sender does, and its handler is scheduled like the rest of its code.

use super::{Word, interpose};
use crate::model::event::Event;
use crate::model::turn::{self, Turn};
use crate::os::signals::FATAL;
use crate::os::{raw, reuse};
use crate::protocol::STACK_SIGNAL;
use libc::pid_t;
use std::ffi::c_int;

/// The start of a `siginfo_t`, as `kill` and `sigqueue` fill it in.
#[repr(C)]
struct Information {
    signal: c_int,
    error: c_int,
    code: c_int,
    padding: c_int,
    sender: pid_t,
    user: libc::uid_t,
    value: usize,
    rest: [u64; 12],
}

const SI_USER: c_int = 0;
const SI_QUEUE: c_int = -1;

fn has_handler(signal: c_int) -> bool {
    let mut action = [0usize; 4];
    // SAFETY: the kernel's sigaction has four words, of which the handler is the first.
    unsafe { raw::syscall(libc::SYS_rt_sigaction, [signal as usize, 0, raw::address(&mut action), 8]) };
    action[0] > libc::SIG_IGN
}

/// Of the test's own. libc has the signals between the standard and the real-time ones.
pub fn has_any_handler() -> bool {
    let signals = (1..=libc::SIGSYS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    let is_ours = |signal: &c_int| FATAL.contains(signal) || [libc::SIGSYS, STACK_SIGNAL].contains(signal);
    signals.filter(|signal| !is_ours(signal)).any(has_handler)
}

fn is_blocked_here(signal: c_int) -> bool {
    let mut mask = 0u64;
    // SAFETY: the kernel's mask has eight bytes.
    unsafe { raw::syscall(libc::SYS_rt_sigprocmask, [0, 0, raw::address(&mut mask), 8]) };
    (1..=64).contains(&signal) && mask >> (signal - 1) & 1 != 0
}

/// True if the signal has been delivered. Otherwise it is still to be sent. `target` is as for `kill`.
pub fn deliver_here(target: pid_t, signal: c_int, queued_value: Option<usize>) -> bool {
    let process = std::process::id() as pid_t;
    if target <= 0 {
        before_sending_to_a_group(target.wrapping_neg(), signal);
    }
    if target != process || Turn::in_test_code().is_none() {
        return false;
    } else if is_blocked_here(signal) {
        leave_control_and_settle("the test sends itself a signal that the sender blocks");
        return false;
    } else if !has_handler(signal) {
        return false;
    }
    let (code, value) = queued_value.map_or((SI_USER, 0), |value| (SI_QUEUE, value));
    // SAFETY: the first call takes nothing, and the second gets all 128 bytes of a siginfo_t.
    unsafe {
        let user = raw::syscall(libc::SYS_getuid, []) as libc::uid_t;
        let mut sent = Information { signal, error: 0, code, padding: 0, sender: process, user, value, rest: [0; 12] };
        let arguments = [process as usize, raw::thread_id() as usize, signal as usize, raw::address(&mut sent)];
        raw::syscall(libc::SYS_rt_tgsigqueueinfo, arguments) == 0
    }
}

/// Zero is the sender's own group, which a round leads.
pub fn before_sending_to_a_group(group: pid_t, signal: c_int) {
    let is_own = group == 0 || group as u32 == std::process::id();
    if is_own && (has_handler(signal) || is_blocked_here(signal)) {
        leave_control_and_settle("the test sends a signal to its own process group");
    }
}

/// Gives the threads that waited with the scheduler time to wait for real, so that a signal interrupts their calls.
pub fn leave_control_and_settle(reason: &str) {
    const LOOKS: u32 = 200;
    if !turn::in_control() {
        return;
    }
    turn::leave_control(reason);
    for _ in 0..LOOKS {
        if running_threads() <= 1 {
            return;
        }
        raw::poll(&mut [], 1_000_000);
    }
}

fn running_threads() -> usize {
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let states = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
    states.filter(|state| state.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('R'))).count()
}

/// Fibers have no signal masks of their own.
fn before_using_the_mask(call: &str) {
    reuse::require_real_threads();
    turn::emit(Event::Unseen { name: call.as_bytes() });
}

interpose! {
    fn pthread_sigmask(how: c_int, new: Word, old: Word) -> c_int {
        before_using_the_mask("pthread_sigmask");
        pthread_sigmask::real(how, new, old)
    }
    fn sigprocmask(how: c_int, new: Word, old: Word) -> c_int {
        before_using_the_mask("sigprocmask");
        sigprocmask::real(how, new, old)
    }
}
