//! libc's functions that read and write. Each tells the scheduler of its buffers, may be short, and waits as `descriptors` says.

use super::closing::step_at_descriptor;
use super::descriptors::{Call, input, output};
use super::kernel_order::{self, Channel};
use super::{Word, interpose, short, sockets};
use crate::model::atomics::Access;
use crate::model::event::Event;
use crate::model::hooks;
use crate::model::turn::Turn;
use crate::protocol::Transfer;
use libc::{MSG_DONTWAIT, MSG_WAITALL, POLLIN, POLLOUT, iovec, msghdr};
use std::cell::Cell;
use std::ffi::c_int;

/// Of a buffer, the part that counts as accessed. The length that a caller gives may be far more than it has.
const MOST_ACCESSED: usize = 4096;

impl Call {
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
        let all = readable(list, count);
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
    let mut left = length.min(MOST_ACCESSED);
    for buffer in buffers.iter().filter(|buffer| !buffer.iov_base.is_null()) {
        let used = buffer.iov_len.min(left);
        if used > 0 {
            hooks::plain(access(buffer.iov_base as Word, used, write as *const () as usize + 1));
        }
        left -= used;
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

/// As [`note_accesses`], for the first `count` of `sendmmsg`'s or `recvmmsg`'s messages. What is sent counts whole.
///
/// # Safety
/// Those messages must be readable if they [`may_be_mapped`], and so must their lists.
unsafe fn note_accesses_of_each(messages: Word, count: usize, is_sent: bool) {
    let messages = messages as *const libc::mmsghdr;
    for index in (0..count.min(libc::UIO_MAXIOV as usize)).filter(|_| may_be_mapped(messages)) {
        let libc::mmsghdr { msg_hdr: header, msg_len } = *messages.add(index);
        let buffers = readable(header.msg_iov, header.msg_iovlen);
        if is_sent {
            note_accesses(buffers, usize::MAX, Access::read);
        } else {
            note_accesses(buffers, msg_len as usize, Access::write);
        }
    }
}

/// Empty for a list that the kernel is going to refuse.
///
/// # Safety
/// The list must be readable if it [`may_be_mapped`].
unsafe fn readable<'a>(list: *const iovec, count: Word) -> &'a [iovec] {
    if may_be_mapped(list) && count <= libc::UIO_MAXIOV as usize {
        std::slice::from_raw_parts(list, count)
    } else {
        &[]
    }
}

/// A call at an offset is on a file, and never waits. With -1 it is at the descriptor's own position.
fn flags_at(offset: i64) -> c_int {
    if offset == -1 { 0 } else { MSG_DONTWAIT }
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
    fn preadv64v2(fd: c_int, buffers: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        let real = |buffers, count| preadv64v2::real(fd, buffers, count as c_int, offset, flags);
        input(fd, flags_at(offset)).transfer_many(buffers, count as Word, real)
    }
    fn preadv2(fd: c_int, buffers: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        preadv64v2(fd, buffers, count, offset, flags)
    }
    fn preadv64(fd: c_int, buffers: *const iovec, count: c_int, offset: i64) -> isize {
        let real = |buffers, count| preadv64::real(fd, buffers, count as c_int, offset);
        input(fd, MSG_DONTWAIT).transfer_many(buffers, count as Word, real)
    }
    fn preadv(fd: c_int, buffers: *const iovec, count: c_int, offset: i64) -> isize {
        preadv64(fd, buffers, count, offset)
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
        let done = input(fd, flags).make(|| noting_each(messages, false, recvmmsg::real(fd, messages, count, flags, timeout)));
        note_accesses_of_each(messages, done.max(0) as usize, false);
        done as c_int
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
    fn pwritev64v2(fd: c_int, buffers: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        let real = |buffers, count| pwritev64v2::real(fd, buffers, count as c_int, offset, flags);
        output(fd, flags_at(offset)).transfer_many(buffers, count as Word, real)
    }
    fn pwritev2(fd: c_int, buffers: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        pwritev64v2(fd, buffers, count, offset, flags)
    }
    fn pwritev64(fd: c_int, buffers: *const iovec, count: c_int, offset: i64) -> isize {
        let real = |buffers, count| pwritev64::real(fd, buffers, count as c_int, offset);
        output(fd, MSG_DONTWAIT).transfer_many(buffers, count as Word, real)
    }
    fn pwritev(fd: c_int, buffers: *const iovec, count: c_int, offset: i64) -> isize {
        pwritev64(fd, buffers, count, offset)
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
        note_accesses_of_each(messages, count as usize, true);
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
