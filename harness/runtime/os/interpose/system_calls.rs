//! System calls by number, made through `syscall` or by inline assembly, as rustix does.
//!
//! One that has a stand-in among libc's functions goes to that. Of the rest, those that are known not to order
//! threads count as sharing, like any call that we cannot follow. Any other is reported as not checked.
#![allow(non_upper_case_globals)]

use super::{as_errno, errno, futex, interpose, machine, mappings, polling, positions, resources, signals};
use super::{cancellation, closing, sockets, threads, time, transfers};
use crate::arch::calls;
use crate::model::event::Event;
use crate::model::turn;
use crate::os::{engine, raw};
use libc::*;
use std::io::Write;

/// Nothing that another thread could notice.
#[rustfmt::skip]
const HARMLESS: [c_long; 12] = [
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_uname,
    SYS_fcntl, SYS_munmap, SYS_mprotect, SYS_clock_getres,
];

/// They make, tune or ask about something, and pass nothing from one thread to another.
#[rustfmt::skip]
const UNORDERED: [c_long; 30] = [
    calls::PIPE, SYS_pipe2, SYS_socket, SYS_socketpair, SYS_eventfd2, SYS_epoll_create1, SYS_timerfd_create,
    SYS_memfd_create, SYS_pidfd_open, SYS_dup, SYS_ioctl, SYS_getsockopt, SYS_setsockopt, SYS_getsockname,
    SYS_getpeername, SYS_getdents64, SYS_ftruncate, SYS_fchmod, SYS_fsync, SYS_fdatasync, SYS_statfs, SYS_fstatfs,
    SYS_madvise, SYS_prctl, SYS_prlimit64, SYS_getcpu, SYS_sched_getaffinity, SYS_sched_setaffinity,
    SYS_rt_sigprocmask, SYS_rt_sigaction,
];

/// The commands of `membarrier` that are a fence on every thread, as opposed to a query or a registration.
const FENCING_COMMANDS: [usize; 4] = [1, 1 << 1, 1 << 3, 1 << 5];

/// Calls the stand-in of libc's function, where that takes the same arguments. Returns as that does.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn through_libc(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> Option<isize> {
    macro_rules! call {
        ($function:path: $($argument:ident)*) => {
            $function($($argument as _),*) as isize
        };
    }
    Some(match number {
        SYS_read => call!(transfers::read: a b c),
        SYS_readv => call!(transfers::readv: a b c),
        SYS_pread64 => call!(transfers::pread64: a b c d),
        SYS_recvfrom => call!(transfers::recvfrom: a b c d e f),
        SYS_recvmsg => call!(transfers::recvmsg: a b c),
        SYS_recvmmsg => call!(transfers::recvmmsg: a b c d e),
        SYS_accept => call!(transfers::accept: a b c),
        SYS_accept4 => call!(transfers::accept4: a b c d),
        SYS_write => call!(transfers::write: a b c),
        SYS_writev => call!(transfers::writev: a b c),
        SYS_pwrite64 => call!(transfers::pwrite64: a b c d),
        SYS_sendto => call!(transfers::sendto: a b c d e f),
        SYS_sendmsg => call!(transfers::sendmsg: a b c),
        SYS_sendmmsg => call!(transfers::sendmmsg: a b c d),
        SYS_lseek => call!(positions::lseek: a b c),
        SYS_sendfile => call!(positions::sendfile: a b c d),
        SYS_splice => call!(positions::splice: a b c d e f),
        SYS_bind => call!(sockets::bind: a b c),
        SYS_listen => call!(sockets::listen: a b),
        SYS_connect => call!(sockets::connect: a b c),
        SYS_close => call!(closing::close: a),
        calls::DUP2 => call!(closing::dup2: a b),
        SYS_dup3 => call!(closing::dup3: a b c),
        SYS_shutdown => call!(closing::shutdown: a b),
        SYS_flock => call!(transfers::flock: a b),
        calls::POLL => call!(polling::poll: a b c),
        SYS_ppoll => call!(polling::ppoll: a b c d),
        calls::SELECT => call!(polling::select: a b c d e),
        SYS_pselect6 if f == 0 => call!(polling::pselect: a b c d e f),
        SYS_epoll_ctl => call!(polling::epoll_ctl: a b c d),
        calls::EPOLL_WAIT => call!(polling::epoll_wait: a b c d),
        SYS_epoll_pwait => call!(polling::epoll_pwait: a b c d e),
        SYS_epoll_pwait2 => call!(polling::epoll_pwait2: a b c d e),
        SYS_wait4 if d == 0 => call!(polling::waitpid: a b c),
        SYS_clock_gettime => call!(time::clock_gettime: a b),
        SYS_gettimeofday => call!(time::gettimeofday: a b),
        SYS_nanosleep => call!(time::nanosleep: a b),
        SYS_timerfd_settime => call!(time::timerfd_settime: a b c d),
        SYS_getrandom => call!(machine::getrandom: a b c),
        SYS_sched_yield => call!(threads::sched_yield:),
        _ => return None,
    })
}

fn note_unknown(number: c_long) {
    let mut name = [0u8; 32];
    let mut rest = &mut name[..];
    let _ = write!(rest, "system call {number}");
    let unused = rest.len();
    turn::emit(Event::MayOrder { name: &name[..name.len() - unused] });
}

/// Returns the negated error number on failure, and leaves `errno` alone.
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn system_call(number: c_long, arguments: [usize; 6]) -> isize {
    if number == SYS_futex {
        return futex::futex(arguments);
    }
    let earlier_error = errno();
    if let Some(result) = cancellation::without_points(|| through_libc(number, arguments)) {
        let error = libc::__errno_location().replace(earlier_error);
        return if result == -1 { -error as isize } else { result };
    }
    if [SYS_rt_sigprocmask, SYS_set_robust_list, SYS_rseq].contains(&number) {
        // A reused process would only pretend to make these.
        crate::os::reuse::require_real_threads();
    }
    let [a, b, c, d, ..] = arguments;
    match number {
        SYS_mmap | SYS_mremap => return mappings::map(number, arguments),
        SYS_clock_nanosleep => {
            return cancellation::without_points(|| -time::clock_nanosleep(a as _, b as _, c as _, d as _) as isize);
        }
        SYS_membarrier if FENCING_COMMANDS.contains(&(a as u32 as usize)) => turn::emit(Event::FenceEverywhere),
        SYS_membarrier => {}
        SYS_clone | SYS_clone3 | calls::FORK | calls::VFORK => {
            turn::leave_control("the test starts a thread or a process with a raw system call")
        }
        SYS_kill => {
            turn::emit(Event::Unseen { name: b"kill" });
            if signals::deliver_here(a as _, b as _, None) {
                return 0;
            }
        }
        SYS_tgkill if b as u32 != raw::thread_id() && c as c_int != 0 => engine::signals_another_thread(),
        _ if HARMLESS.contains(&number) => {}
        _ if UNORDERED.contains(&number) => turn::emit(Event::Unseen { name: b"syscall" }),
        _ => match resources::system_call_on_a_file(number, arguments) {
            Some(result) => return result,
            None => note_unknown(number),
        },
    }
    raw::syscall(number, arguments)
}

interpose! {
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
        let result = system_call(number, [a, b, c, d, e, f]);
        if (-4095..0).contains(&result) { as_errno(result) } else { result }
    }
}
