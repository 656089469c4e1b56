//! Starts each round as a fork of a process that has run no test, and cleans up after it.
//!
//! The supervisor sends one byte on standard input per round, and gets the wait status back. It may also ask for a
//! reused process, which is one more such fork. That lives beside the others, and takes its rounds from the board.
//! Nothing here allocates between rounds, so every round starts from the same heap.

use super::{board, engine, signals, sys};
use crate::protocol::{
    BOARD_VARIABLE, CONFINED_VARIABLE, GOOGLETEST_VARIABLE, LIBRARY_VARIABLE, Order, REUSED_PROCESSES,
    SINGLE_ROUND_VARIABLE,
};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::sync::atomic::Ordering::Relaxed;

pub fn is_single_round() -> bool {
    sys::variable(SINGLE_ROUND_VARIABLE).is_some()
}

/// `round` runs one round, and is told whether its process has other threads already.
#[inline(never)]
pub fn serve(round: &dyn Fn(bool)) -> ! {
    round(await_round());
    board::finish()
}

/// Returns only in the process of a round. True if that has other threads already.
pub fn await_round() -> bool {
    // A fork would lose threads that a constructor started. Each round then starts the program anew.
    let must_restart = has_other_threads();
    signals::install();
    engine::prepare();
    if sys::variable(CONFINED_VARIABLE).is_some() && !confine() {
        board::fault(
            "`--api` needs seccomp on x86-64 or aarch64, to keep its calls from changing files, and this machine has none",
        );
    }
    let order = if is_single_round() { Order::Fork } else { fork_for_each_request() };
    if must_restart && !is_single_round() && order == Order::Fork {
        enter_tmpdir();
        let Err(error) = restart();
        board::fault(&format!("cannot start the test binary again: {error}"));
    }
    enter_round();
    #[cfg(flavor = "explore")]
    if let Order::Reuse(index) = order {
        super::reuse::begin(index, must_restart);
    }
    must_restart
}

fn confine() -> bool {
    #[cfg(not(portable))]
    return super::confine::this_process();
    #[cfg(portable)]
    false
}

fn enter_round() {
    board::progress().pid.store(u64::from(std::process::id()), Relaxed);
    for name in [BOARD_VARIABLE, SINGLE_ROUND_VARIABLE, LIBRARY_VARIABLE, GOOGLETEST_VARIABLE] {
        std::env::remove_var(name);
    }
    enter_tmpdir();
}

/// std does not know a program's arguments before its constructors have run.
fn restart() -> std::io::Result<std::convert::Infallible> {
    let line = std::fs::read("/proc/self/cmdline")?;
    let arguments = line.strip_suffix(b"\0").unwrap_or(&line).split(|byte| *byte == 0).skip(1).map(OsStr::from_bytes);
    Err(std::process::Command::new(std::env::current_exe()?).args(arguments).env(SINGLE_ROUND_VARIABLE, "").exec())
}

fn has_other_threads() -> bool {
    use std::os::unix::fs::MetadataExt;
    // The folder has a link for itself, its parent and each thread. The sanitizer keeps a thread of its own.
    let alone = if cfg!(flavor = "tsan") { 4 } else { 3 };
    std::fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() > alone)
}

fn enter_tmpdir() {
    static mut ENTRY: [u8; 4200] = [0; 4200];
    let path = board::request().tmpdir;
    // SAFETY: the runtime has started no thread yet, and the zeroes after the path terminate it.
    unsafe {
        let mut entry = &mut (&mut *std::ptr::addr_of_mut!(ENTRY))[..4199];
        let _ = entry.write_all(b"TMPDIR=").and_then(|()| entry.write_all(path));
        libc::putenv(std::ptr::addr_of_mut!(ENTRY).cast());
    }
}

fn next_order() -> Option<Order> {
    let mut order = 0u8;
    // SAFETY: the buffer has that one byte.
    let has_come = unsafe { libc::recv(0, (&raw mut order).cast(), 1, 0) } == 1;
    has_come.then(|| Order::unpack(order))
}

/// Returns only in a new round's process, with the order that it is for.
fn fork_for_each_request() -> Order {
    // SAFETY: plain system calls on this process and its children, with buffers of the stated sizes.
    unsafe {
        let (mut awaited, mut original) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigaddset(&mut awaited, libc::SIGCHLD);
        libc::sigaddset(&mut awaited, libc::SIGTERM);
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut original);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        let nothing = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        libc::fflush(std::ptr::null_mut());
        let (mut status, mut reused) = (0i32, [0; REUSED_PROCESSES]);
        while libc::send(0, (&raw const status).cast(), 4, libc::MSG_NOSIGNAL) == 4 {
            let Some(order) = next_order() else { break };
            let place = if let Order::Reuse(index) = order { reused.get_mut(usize::from(index)) } else { None };
            if let Some(earlier @ 1..) = place.as_deref() {
                end_child(*earlier);
            }
            let round = libc::fork();
            if round == 0 {
                libc::setpgid(0, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::dup2(nothing, 0);
                libc::close(nothing);
                libc::sigprocmask(libc::SIG_SETMASK, &original, std::ptr::null_mut());
                return order;
            } else if round < 0 {
                board::fault(&format!("cannot start a round: {}", std::io::Error::last_os_error()));
            } else if let Some(place) = place {
                (status, *place) = (round, round);
                continue;
            }
            loop {
                // SIGTERM is the supervisor's way to end a round, and the kernel's word that it has died.
                if libc::sigwaitinfo(&awaited, std::ptr::null_mut()) == libc::SIGTERM {
                    sys::kill(round, libc::SIGKILL);
                }
                if libc::waitpid(round, &mut status, libc::WNOHANG) == round {
                    break;
                }
            }
            end_leftover_processes(round, &reused);
        }
    }
    sys::exit_now(0)
}

/// The child must not have been reaped, so that its id is still its own.
fn end_child(child: libc::pid_t) {
    sys::kill(child, libc::SIGKILL);
    // SAFETY: the call takes a null for the status.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
}

/// As a subreaper, the launcher inherits whatever the round left, even after `setsid`. It spares the reused processes.
fn end_leftover_processes(round: libc::pid_t, reused: &[libc::pid_t]) {
    let mut listing = [0u8; 4096];
    // SAFETY: plain system calls, which signal only the round's group and this process's own children.
    unsafe {
        let any_has_ended = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        while libc::waitid(libc::P_ALL, 0, &mut std::mem::zeroed(), any_has_ended) == 0 {
            sys::kill(-round, libc::SIGKILL);
            let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
            if file < 0 {
                while libc::waitpid(-round, std::ptr::null_mut(), 0) > 0 {}
                return;
            }
            let length = libc::read(file, listing.as_mut_ptr().cast(), listing.len()).max(0) as usize;
            libc::close(file);
            let children = std::str::from_utf8(&listing[..length]).unwrap_or_default();
            // Each id ends in a space; one without it was cut off by the buffer.
            let children = children.split_inclusive(' ').filter_map(|id| id.strip_suffix(' ')?.parse().ok());
            let mut leftover = children.filter(|child| !reused.contains(child)).peekable();
            if leftover.peek().is_none() {
                return;
            }
            leftover.for_each(end_child);
        }
    }
}
