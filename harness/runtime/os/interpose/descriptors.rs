//! Reading and writing, which may block in the kernel.
//!
//! The kernel alone knows whether a call would block: `poll` calls a socket full that still takes small writes, and
//! says nothing of a call that fails at once. So a call in doubt is tried with `O_NONBLOCK` set for that moment, and
//! the thread waits with the scheduler only after `EAGAIN`. What a blocking call would have gone on to transfer then
//! follows in further calls.
//!
//! Limit: a child process shares that flag. While there is one, `poll` decides, and a large write may block unseen.

use super::closing::step_at_descriptor;
use super::kernel_order::{self, Channel};
use super::{errno, fail};
use crate::model::event::Event;
use crate::model::turn::Turn;
use crate::os::outside::{self, Descriptor, loopback};
use crate::os::raw;
use crate::protocol::{Operation, Transfer};
use libc::{MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL, POLLIN, POLLOUT, pollfd};
use std::ffi::c_int;

/// Lets the threads that this one's last call has served run again.
pub fn wake_peers() {
    if let Some(mut turn) = Turn::take() {
        turn.note_write(0);
        if turn.wake_ready_descriptors(0) {
            turn.before_call(Operation::Continue, 0, true);
        }
    }
}

/// Has what the call sent arrive, before any thread can look.
pub fn after_sending(fd: c_int) {
    if Turn::take().is_some() && loopback::may_carry(Descriptor(fd)) {
        loopback::settle(Descriptor(fd));
    }
}

/// In a trace, tells the reader what a call did, and to which file, socket or pipe.
pub fn describe(fd: c_int, transfer: Transfer) {
    #[inline(never)]
    fn name_and_emit(mut turn: Turn, fd: c_int, transfer: Transfer) {
        turn.emit(Event::Transferred { transfer, name: Descriptor(fd).name(&mut [0; 1024]) });
    }
    if let Some(turn) = Turn::in_test_code().filter(|turn| turn.is_traced()) {
        name_and_emit(turn, fd, transfer);
    }
}

/// Zeroes for what is no socket.
fn socket_option(fd: c_int, option: c_int) -> [u64; 2] {
    let (mut value, mut size, level) = ([0u64; 2], 16u32, libc::SOL_SOCKET as usize);
    let query = [fd as usize, level, option as usize, raw::address(&mut value), raw::address(&mut size)];
    // SAFETY: the buffer is as large as the kernel is told.
    unsafe { raw::syscall(libc::SYS_getsockopt, query) };
    value
}

/// One call on a descriptor.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) fd: c_int,
    /// `POLLIN` or `POLLOUT`.
    pub(super) events: i16,
    pub(super) flags: c_int,
    pub(super) transfer: Transfer,
}

pub(super) fn input(fd: c_int, flags: c_int) -> Call {
    Call { fd, events: POLLIN, flags, transfer: Transfer::Read }
}

pub(super) fn output(fd: c_int, flags: c_int) -> Call {
    Call { fd, events: POLLOUT, flags, transfer: Transfer::Write }
}

impl Call {
    /// How fast the supervisor drains the output must not change the schedule.
    pub(super) fn is_scheduled(self) -> bool {
        self.fd != libc::STDOUT_FILENO && self.fd != libc::STDERR_FILENO && Turn::take().is_some()
    }

    fn watched(self) -> [pollfd; 1] {
        [pollfd { fd: self.fd, events: self.events, revents: 0 }]
    }

    /// The descriptor's flags, if this call is one that blocks.
    pub(super) fn blocking_status(self) -> Option<usize> {
        // SAFETY: the call takes only numbers.
        let status = unsafe { raw::syscall(libc::SYS_fcntl, [self.fd as usize, libc::F_GETFL as usize]) };
        let blocks = self.flags & MSG_DONTWAIT == 0 && status >= 0 && status as c_int & libc::O_NONBLOCK == 0;
        blocks.then_some(status as usize)
    }

    fn timeout(self) -> Option<u64> {
        let time = socket_option(self.fd, if self.events == POLLIN { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO });
        (time != [0; 2]).then(|| time[0].saturating_mul(1_000_000_000).saturating_add(time[1] * 1000))
    }

    /// True for a call that goes on until its whole buffer is done.
    pub(super) fn is_for_all(self) -> bool {
        self.events == POLLOUT
            || self.flags & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL
                && socket_option(self.fd, libc::SO_TYPE)[0] == libc::SOCK_STREAM as u64
    }

    /// None if the call would block.
    fn attempt(self, real: &impl Fn() -> isize) -> Option<isize> {
        let is_ready = raw::poll(&mut self.watched(), 0);
        if is_ready && !self.is_for_all() {
            return Some(real());
        }
        let Some(status) = self.blocking_status() else { return Some(real()) };
        if raw::has_children() {
            return is_ready.then(real);
        }
        // SAFETY: the call takes only numbers.
        let set = |status| unsafe { raw::syscall(libc::SYS_fcntl, [self.fd as usize, libc::F_SETFL as usize, status]) };
        set(status | libc::O_NONBLOCK as usize);
        let result = real();
        set(status);
        (result >= 0 || errno() != libc::EAGAIN).then_some(result)
    }

    /// None if the round has left control, and the call is still to be made.
    fn wait_and_attempt(self, real: &impl Fn() -> isize) -> Option<isize> {
        let mut turn = step_at_descriptor(Turn::take()?)?;
        let mut deadline = None;
        loop {
            turn = turn.cancellation_point()?;
            if self.events == POLLOUT {
                turn.before_writing_to_a_descriptor();
            }
            // The call may raise a signal, whose handler is the test's code.
            drop(turn);
            if let Some(result) = self.attempt(real) {
                return Some(result);
            }
            describe(self.fd, Transfer::Wait);
            turn = Turn::take()?;
            deadline = deadline.or_else(|| self.timeout().map(|nanos| turn.deadline_after(nanos)));
            turn = turn.block_on_descriptors(&self.watched(), deadline)?;
            if turn.timed_out() {
                return Some(fail(libc::EAGAIN));
            }
        }
    }

    /// Makes the call once it would not block.
    pub(super) fn make(self, real: impl Fn() -> isize) -> isize {
        if !self.is_scheduled() {
            return real();
        }
        let result = self.wait_and_attempt(&real).unwrap_or_else(&real);
        let error = errno();
        if let Some(mut turn) = Turn::in_test_code().filter(|_| result >= 0 || error != libc::EAGAIN) {
            // A write learns something only by failing, as when the other end has closed.
            let order =
                if self.events == POLLOUT && result >= 0 { kernel_order::release } else { kernel_order::acquire };
            let (channel, identity) = Channel::with_identity(self.fd);
            order(&mut turn, channel);
            if self.events == POLLOUT {
                outside::note_write(identity);
            }
        }
        if self.events == POLLOUT && result >= 0 {
            after_sending(self.fd);
        }
        let is_put_off = result < 0 && error == libc::EAGAIN;
        describe(self.fd, if is_put_off { Transfer::Wait } else { self.transfer });
        if result >= 0 {
            wake_peers();
        } else if let Some(turn) = Turn::take() {
            turn.note_poll(self.fd as usize, 0);
        }
        super::set_errno(error);
        result
    }
}
