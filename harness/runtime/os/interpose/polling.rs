//! Waiting for any of several descriptors, or for a child. The real call is made with no timeout, and again whenever
//! the scheduler has seen one of them ready.

use super::descriptors::{describe, wake_peers};
use super::kernel_order::{self, Channel};
use super::{Word, interpose};
use crate::model::turn::{self, Turn};
use crate::os::clock;
use crate::os::raw;
use crate::protocol::{Operation, Transfer};
use libc::{FD_SETSIZE, POLLIN, POLLOUT, POLLPRI, pid_t, pollfd, timespec, timeval};
use std::ffi::c_int;

const AT_ONCE: timespec = timespec { tv_sec: 0, tv_nsec: 0 };

/// Repeats a call with no timeout until it has something. None if the real call has to be made instead.
///
/// # Safety
/// The descriptors must be readable once `attempt` has returned without an error.
unsafe fn until_any(descriptors: *const [pollfd], timeout: Option<u64>, attempt: impl Fn() -> c_int) -> Option<c_int> {
    let mut turn = Turn::take()?.before_call(Operation::Io, 0, false)?;
    let deadline = timeout.map(|nanos| turn.deadline_after(nanos));
    let mut is_over = false;
    loop {
        turn = turn.cancellation_point()?;
        let ready = attempt();
        if ready > 0 && !turn.me().in_harness {
            kernel_order::acquire(&mut turn, Channel::Readiness);
        }
        if ready != 0 || is_over {
            return Some(ready);
        } else if timeout == Some(0) {
            turn.note_poll(1, 0);
            return Some(0);
        }
        // The attempt has shown that the pointer is good.
        if let Some(first) = (*descriptors).first().filter(|_| turn.is_traced()) {
            drop(turn);
            describe(first.fd, Transfer::Wait);
            turn = Turn::take()?;
        }
        turn = turn.block_on_descriptors(&*descriptors, deadline)?;
        is_over = turn.timed_out();
    }
}

fn from_millis(timeout: c_int) -> Option<u64> {
    u64::try_from(timeout).ok().map(|millis| millis * 1_000_000)
}

fn listed(descriptors: *const pollfd, count: usize) -> *const [pollfd] {
    if count == 0 { &[] } else { std::ptr::slice_from_raw_parts(descriptors, count) }
}

/// As `until_any`, for a call that takes its timeout as a pointer.
///
/// # Safety
/// The timeout must be null or readable, and `watched` readable once `real` has returned without an error.
unsafe fn with_timeout(
    watched: *const [pollfd],
    timeout: *const timespec,
    real: impl Fn(*const timespec) -> c_int,
) -> c_int {
    if timeout.as_ref().is_some_and(|time| !raw::is_valid(time)) {
        return real(timeout);
    }
    until_any(watched, timeout.as_ref().map(raw::nanos), || real(&AT_ONCE)).unwrap_or_else(|| real(timeout))
}

/// The sets to read, to write and for exceptions. `real` empties them when nothing is ready, so each try refills them.
///
/// # Safety
/// Each set must be null or hold `count` bits, and the timeout must be null or readable.
unsafe fn selecting(
    count: c_int,
    sets: [*mut u64; 3],
    timeout: *const timespec,
    real: impl Fn(*const timespec) -> c_int,
) -> c_int {
    if count < 0 {
        return real(timeout);
    } else if count as usize > FD_SETSIZE {
        turn::leave_control("the test calls select with more descriptors than a set holds");
        return real(timeout);
    }
    let (count, mut wanted) = (count as usize, [[0u64; FD_SETSIZE / 64]; 3]);
    let given = || sets.into_iter().enumerate().filter(|(_, set)| !set.is_null());
    given().for_each(|(index, set)| set.copy_to(wanted[index].as_mut_ptr(), count.div_ceil(64)));
    let (mut watched, mut length) = ([pollfd { fd: 0, events: 0, revents: 0 }; FD_SETSIZE], 0);
    for fd in 0..count {
        let asked = wanted.iter().zip([POLLIN, POLLOUT, POLLPRI]).filter(|(set, _)| set[fd / 64] >> (fd % 64) & 1 != 0);
        watched[length] = pollfd { fd: fd as c_int, events: asked.map(|(_, event)| event).sum(), revents: 0 };
        length += usize::from(watched[length].events != 0);
    }
    with_timeout(&watched[..length], timeout, |timeout| {
        given().for_each(|(index, set)| set.copy_from(wanted[index].as_ptr(), count.div_ceil(64)));
        real(timeout)
    })
}

fn await_child(pid: pid_t, options: c_int) {
    let Some(mut turn) = Turn::take() else { return };
    turn.note_outside_influence();
    if options & libc::WNOHANG != 0 {
        turn.note_poll(2, 0);
        return;
    }
    // SAFETY: the call takes only numbers.
    let fd = unsafe { raw::syscall(libc::SYS_pidfd_open, [pid as usize, 0]) } as c_int;
    if fd < 0 || options & (libc::WUNTRACED | libc::WCONTINUED) != 0 {
        turn::leave_control("the test waits for a child in a way that the scheduler does not model");
    } else if is_child(pid) {
        let exit = [pollfd { fd, events: POLLIN, revents: 0 }];
        // The real call acts on a request to cancel the thread, once the descriptor is closed.
        let turn = turn.before_call(Operation::Io, 0, false).filter(|turn| !turn.me().cancellation.is_due());
        turn.and_then(|turn| turn.block_on_descriptors(&exit, None));
    }
    // SAFETY: the descriptor is the one that was opened above.
    unsafe { raw::syscall(libc::SYS_close, [fd as usize]) };
}

/// A wait for any other process fails at once.
fn is_child(pid: pid_t) -> bool {
    let flags = (libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) as usize;
    let mut info = [0u64; 16];
    // SAFETY: the buffer is as large as a siginfo_t, and WNOWAIT reaps nothing.
    unsafe { raw::syscall(libc::SYS_waitid, [libc::P_PID as usize, pid as usize, raw::address(&mut info), flags]) == 0 }
}

interpose! {
    fn poll(descriptors: *mut pollfd, count: usize, timeout: c_int) -> c_int {
        until_any(listed(descriptors, count), from_millis(timeout), || poll::real(descriptors, count, 0))
            .unwrap_or_else(|| poll::real(descriptors, count, timeout))
    }
    fn __poll_chk(descriptors: *mut pollfd, count: usize, timeout: c_int, room: usize) -> c_int {
        let fits = count <= room / size_of::<pollfd>();
        if fits { poll(descriptors, count, timeout) } else { __poll_chk::real(descriptors, count, timeout, room) }
    }
    fn ppoll(descriptors: *mut pollfd, count: usize, timeout: *const timespec, mask: Word) -> c_int {
        with_timeout(listed(descriptors, count), timeout, |timeout| ppoll::real(descriptors, count, timeout, mask))
    }

    fn pselect(count: c_int, readable: *mut u64, writable: *mut u64, failed: *mut u64, timeout: *const timespec, mask: Word) -> c_int {
        let real = |timeout| pselect::real(count, readable, writable, failed, timeout, mask);
        selecting(count, [readable, writable, failed], timeout, real)
    }
    fn select(count: c_int, readable: *mut u64, writable: *mut u64, failed: *mut u64, timeout: *mut timeval) -> c_int {
        let Some(time) = timeout.as_mut() else { return pselect(count, readable, writable, failed, std::ptr::null(), 0) };
        if time.tv_sec < 0 || time.tv_usec < 0 || !turn::in_control() {
            return select::real(count, readable, writable, failed, timeout);
        }
        let micros = (time.tv_sec as u64).saturating_mul(1_000_000).saturating_add(time.tv_usec as u64);
        let (nanos, start) = (micros.saturating_mul(1000), clock::now());
        let ready = pselect(count, readable, writable, failed, &raw::timespec(nanos), 0);
        // Linux says how much of the time was left.
        let left = raw::timespec(if ready == 0 { 0 } else { nanos.saturating_sub(clock::now() - start) });
        *time = timeval { tv_sec: left.tv_sec, tv_usec: left.tv_nsec / 1000 };
        ready
    }

    fn epoll_ctl(fd: c_int, operation: c_int, target: c_int, event: Word) -> c_int {
        // What the event's data points to is handed to whoever gets the event.
        if let Some(mut turn) = Turn::in_test_code() {
            kernel_order::release(&mut turn, Channel::Readiness);
        }
        let result = epoll_ctl::real(fd, operation, target, event);
        if result == 0 {
            let event = (event as *const libc::epoll_event).as_ref().filter(|_| operation != libc::EPOLL_CTL_DEL);
            super::short::note_watcher(fd, target, event.copied());
            wake_peers();
        }
        result
    }
    fn epoll_pwait(fd: c_int, events: Word, most: c_int, timeout: c_int, mask: Word) -> c_int {
        let watched = [pollfd { fd, events: POLLIN, revents: 0 }];
        until_any(&watched[..], from_millis(timeout), || epoll_pwait::real(fd, events, most, 0, mask))
            .unwrap_or_else(|| epoll_pwait::real(fd, events, most, timeout, mask))
    }
    fn epoll_wait(fd: c_int, events: Word, most: c_int, timeout: c_int) -> c_int {
        epoll_pwait(fd, events, most, timeout, 0)
    }
    fn epoll_pwait2(fd: c_int, events: Word, most: c_int, timeout: *const timespec, mask: Word) -> c_int {
        // Before 2.35, glibc has no such function. The last argument is the size of the kernel's signal mask.
        with_timeout(&[pollfd { fd, events: POLLIN, revents: 0 }], timeout, |timeout| {
            let arguments = [fd as usize, events, most as usize, timeout as usize, mask, 8];
            super::as_errno(raw::syscall(libc::SYS_epoll_pwait2, arguments)) as c_int
        })
    }

    fn waitpid(pid: pid_t, status: Word, options: c_int) -> pid_t {
        await_child(pid, options);
        waitpid::real(pid, status, options)
    }
}
