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
use super::{Word, errno, fail, interpose, short, sockets};
use crate::model::atomics::Access;
use crate::model::event::Event;
use crate::model::hooks;
use crate::model::turn::Turn;
use crate::os::outside::{self, Descriptor, loopback};
use crate::os::raw;
use crate::protocol::{Operation, Transfer};
use libc::{MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL, POLLIN, POLLOUT, iovec, msghdr, pollfd};
use std::cell::Cell;
use std::ffi::c_int;

/// Of a buffer, the part that counts as accessed. The length that a caller gives may be far more than it has.
const MOST_ACCESSED: usize = 4096;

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
struct Call {
    fd: c_int,
    /// `POLLIN` or `POLLOUT`.
    events: i16,
    flags: c_int,
    transfer: Transfer,
}

fn input(fd: c_int, flags: c_int) -> Call {
    Call { fd, events: POLLIN, flags, transfer: Transfer::Read }
}

fn output(fd: c_int, flags: c_int) -> Call {
    Call { fd, events: POLLOUT, flags, transfer: Transfer::Write }
}

impl Call {
    /// How fast the supervisor drains the output must not change the schedule.
    fn is_scheduled(self) -> bool {
        self.fd != libc::STDOUT_FILENO && self.fd != libc::STDERR_FILENO && Turn::take().is_some()
    }

    fn watched(self) -> [pollfd; 1] {
        [pollfd { fd: self.fd, events: self.events, revents: 0 }]
    }

    /// The descriptor's flags, if this call is one that blocks.
    fn blocking_status(self) -> Option<usize> {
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
    fn is_for_all(self) -> bool {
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
    fn make(self, real: impl Fn() -> isize) -> isize {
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

    /// As `make`, for a call with data. Its buffers are asked for after the first try, which may have been made short.
    ///
    /// # Safety
    /// The buffers must be valid for the call, since what a short transfer leaves is done on them.
    unsafe fn transfer<'a>(self, buffers: impl Fn() -> &'a [iovec], real: impl Fn() -> isize) -> isize {
        let is_scheduled = self.is_scheduled();
        let first = self.make(real);
        if !is_scheduled || first <= 0 {
            return first;
        }
        let wanted: usize = buffers().iter().map(|buffer| buffer.iov_len).sum();
        if first as usize >= wanted || !self.is_for_all() || self.blocking_status().is_none() {
            return first;
        }
        let (mut done, mut end) = (first as usize, 0);
        for buffer in buffers() {
            end += buffer.iov_len;
            while done < end {
                let (start, length) = (buffer.iov_base as usize + buffer.iov_len - (end - done), end - done);
                let more = self.make(|| match (self.events, self.flags) {
                    (POLLIN, flags) => recv::real(self.fd, start, length, flags),
                    (_, 0) => write::real(self.fd, start, length),
                    (_, flags) => send::real(self.fd, start, length, flags),
                });
                if more <= 0 {
                    return done as isize;
                }
                done += more as usize;
            }
        }
        done as isize
    }

    /// As `transfer_many`, for one buffer. `real` takes the length to ask for.
    ///
    /// # Safety
    /// `start` and `length` must be a buffer that is valid for the call.
    unsafe fn transfer_one(self, start: Word, length: Word, real: impl Fn(Word) -> isize) -> isize {
        let buffer = iovec { iov_base: start as *mut _, iov_len: length };
        self.transfer_many(&buffer, 1, |list, _| real((*list).iov_len))
    }

    /// As `transfer`, for buffers that the kernel reads or writes for the test. `real` takes the list to use, and its length.
    ///
    /// # Safety
    /// The list must be readable if it [`may_be_mapped`], and its buffers valid for the call.
    unsafe fn transfer_many(
        self,
        list: *const iovec,
        count: Word,
        real: impl Fn(*const iovec, Word) -> isize,
    ) -> isize {
        let is_readable = may_be_mapped(list) && count <= libc::UIO_MAXIOV as usize;
        let all = if is_readable { std::slice::from_raw_parts(list, count) } else { &[] };
        let whole = all.iter().fold(0usize, |sum, buffer| sum.saturating_add(buffer.iov_len));
        let (is_seen, writes) = (self.is_scheduled(), self.events == POLLOUT);
        if is_seen && writes {
            note_accesses(all, whole, Access::read);
        }
        let buffers = Cell::new(all);
        let call = || {
            if !is_seen || self.flags & MSG_WAITALL != 0 {
                return real(list, count);
            }
            let (result, chosen) = short::transfer(self.fd, writes, whole, |length| {
                let first = short::first_bytes(all, length);
                if length == whole { real(list, count) } else { real(first.as_ptr(), first.len()) }
            });
            buffers.set(if chosen == whole { all } else { &[] });
            result
        };
        let result = self.transfer(|| buffers.get(), call);
        if is_seen && !writes && result > 0 {
            note_accesses(all, result as usize, Access::write);
        }
        result
    }
}

/// Tells the scheduler of the kernel's use of the first `length` bytes of these buffers.
#[inline(always)]
fn note_accesses(buffers: &[iovec], length: usize, access: fn(Word, Word, Word) -> Access) {
    for buffer in short::first_bytes(buffers, length.min(MOST_ACCESSED)) {
        if !buffer.iov_base.is_null() {
            hooks::plain(access(buffer.iov_base as Word, buffer.iov_len, write as *const () as usize + 1));
        }
    }
}

/// A test that wants `EFAULT` passes a small number, or a negative one.
fn may_be_mapped<T>(pointer: *const T) -> bool {
    pointer as isize >= crate::arch::page_size() as isize
}

/// Passes on the result of a call with this message.
///
/// # Safety
/// The message must be valid if the call has succeeded.
unsafe fn noting(message: *const msghdr, is_sent: bool, result: isize) -> isize {
    if result >= 0 {
        sockets::note_message(message, is_sent);
    }
    result
}

/// # Safety
/// The first `count` of the messages must be valid.
unsafe fn noting_each(messages: Word, is_sent: bool, count: c_int) -> isize {
    for index in 0..count.max(0) as usize {
        sockets::note_message(&raw const (*(messages as *const libc::mmsghdr).add(index)).msg_hdr, is_sent);
    }
    count as isize
}

interpose! {
    fn read(fd: c_int, buffer: Word, length: Word) -> isize {
        input(fd, 0).transfer_one(buffer, length, |length| read::real(fd, buffer, length))
    }
    fn readv(fd: c_int, buffers: *const iovec, count: c_int) -> isize {
        input(fd, 0).transfer_many(buffers, count as Word, |buffers, count| readv::real(fd, buffers, count as c_int))
    }
    fn pread64(fd: c_int, buffer: Word, length: Word, offset: i64) -> isize {
        input(fd, MSG_DONTWAIT).transfer_one(buffer, length, |length| pread64::real(fd, buffer, length, offset))
    }
    fn pread(fd: c_int, buffer: Word, length: Word, offset: i64) -> isize {
        pread64(fd, buffer, length, offset)
    }
    fn recv(fd: c_int, buffer: Word, length: Word, flags: c_int) -> isize {
        recvfrom(fd, buffer, length, flags, 0, 0)
    }
    fn recvfrom(fd: c_int, buffer: Word, length: Word, flags: c_int, peer: Word, peer_length: Word) -> isize {
        input(fd, flags).transfer_one(buffer, length, |length| recvfrom::real(fd, buffer, length, flags, peer, peer_length))
    }
    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize {
        let Some(given) = may_be_mapped(message).then(|| *message) else { return recvmsg::real(fd, message, flags) };
        input(fd, flags).transfer_many(given.msg_iov, given.msg_iovlen, |buffers, count| {
            let mut used = msghdr { msg_iov: buffers.cast_mut(), msg_iovlen: count, ..given };
            let result = noting(&raw const used, false, recvmsg::real(fd, &raw mut used, flags));
            if result >= 0 {
                *message = msghdr { msg_iov: given.msg_iov, msg_iovlen: given.msg_iovlen, ..used };
            }
            result
        })
    }
    fn recvmmsg(fd: c_int, messages: Word, count: u32, flags: c_int, timeout: Word) -> c_int {
        input(fd, flags).make(|| noting_each(messages, false, recvmmsg::real(fd, messages, count, flags, timeout))) as c_int
    }
    fn eventfd_read(fd: c_int, value: Word) -> c_int {
        if read(fd, value, 8) == 8 { 0 } else { -1 }
    }
    fn accept4(fd: c_int, peer: Word, peer_length: Word, flags: c_int) -> c_int {
        Call { transfer: Transfer::Accept, ..input(fd, 0) }.make(|| accept4::real(fd, peer, peer_length, flags) as isize) as c_int
    }
    fn accept(fd: c_int, peer: Word, peer_length: Word) -> c_int {
        accept4(fd, peer, peer_length, 0)
    }

    // What `_FORTIFY_SOURCE` makes of them. The real ones abort where the buffer has too little room.
    fn __read_chk(fd: c_int, buffer: Word, length: Word, room: Word) -> isize {
        input(fd, 0).transfer_one(buffer, length, |length| __read_chk::real(fd, buffer, length, room))
    }
    fn __recv_chk(fd: c_int, buffer: Word, length: Word, room: Word, flags: c_int) -> isize {
        input(fd, flags).transfer_one(buffer, length, |length| __recv_chk::real(fd, buffer, length, room, flags))
    }
    fn __recvfrom_chk(fd: c_int, buffer: Word, length: Word, room: Word, flags: c_int, peer: Word, peer_length: Word) -> isize {
        let real = |length| __recvfrom_chk::real(fd, buffer, length, room, flags, peer, peer_length);
        input(fd, flags).transfer_one(buffer, length, real)
    }

    fn write(fd: c_int, buffer: Word, length: Word) -> isize {
        output(fd, 0).transfer_one(buffer, length, |length| write::real(fd, buffer, length))
    }
    fn writev(fd: c_int, buffers: *const iovec, count: c_int) -> isize {
        output(fd, 0).transfer_many(buffers, count as Word, |buffers, count| writev::real(fd, buffers, count as c_int))
    }
    fn pwrite64(fd: c_int, buffer: Word, length: Word, offset: i64) -> isize {
        output(fd, MSG_DONTWAIT).transfer_one(buffer, length, |length| pwrite64::real(fd, buffer, length, offset))
    }
    fn pwrite(fd: c_int, buffer: Word, length: Word, offset: i64) -> isize {
        pwrite64(fd, buffer, length, offset)
    }
    fn send(fd: c_int, buffer: Word, length: Word, flags: c_int) -> isize {
        sendto(fd, buffer, length, flags, 0, 0)
    }
    fn sendto(fd: c_int, buffer: Word, length: Word, flags: c_int, peer: Word, peer_length: u32) -> isize {
        sockets::note_recipient(peer as *const _, peer_length);
        output(fd, flags).transfer_one(buffer, length, |length| sendto::real(fd, buffer, length, flags, peer, peer_length))
    }
    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize {
        let Some(given) = may_be_mapped(message).then(|| *message) else { return sendmsg::real(fd, message, flags) };
        output(fd, flags).transfer_many(given.msg_iov, given.msg_iovlen, |buffers, count| {
            let used = msghdr { msg_iov: buffers.cast_mut(), msg_iovlen: count, ..given };
            noting(message, true, sendmsg::real(fd, &raw const used, flags))
        })
    }
    fn sendmmsg(fd: c_int, messages: Word, count: u32, flags: c_int) -> c_int {
        output(fd, flags).make(|| noting_each(messages, true, sendmmsg::real(fd, messages, count, flags))) as c_int
    }
    fn eventfd_write(fd: c_int, value: u64) -> c_int {
        if write(fd, &raw const value as Word, 8) == 8 { 0 } else { -1 }
    }

    // Its holder may be another process, so a wait for it is a real one.
    fn flock(fd: c_int, operation: c_int) -> c_int {
        if let Some(mut turn) = Turn::in_test_code().and_then(step_at_descriptor) {
            turn.emit(Event::Unseen { name: b"flock" });
            kernel_order::acquire(&mut turn, Channel::Readiness);
            kernel_order::release(&mut turn, Channel::Readiness);
        }
        flock::real(fd, operation)
    }
}
