//! Calls that move a descriptor's position, or move data from one descriptor to another.

use super::descriptors::{after_sending, wake_peers};
use super::kernel_order::{self, Channel};
use super::{Word, errno, interpose};
use crate::model::event::Event;
use crate::model::turn::Turn;
use crate::protocol::Operation;
use std::ffi::c_int;

/// Copies may share the descriptor, and so its position. Only to ask for that changes nothing.
fn seeking(offset: i64, whence: c_int, real: impl FnOnce() -> i64) -> i64 {
    let (result, error) = (real(), errno());
    if let Some(mut turn) = Turn::in_test_code().filter(|_| (offset, whence) != (0, libc::SEEK_CUR)) {
        turn.emit(Event::Unseen { name: b"the position of a file" });
        turn.before_call(Operation::Io, 0, true);
    }
    super::set_errno(error);
    result
}

/// A read and a write in one. It cannot be tried without blocking, so a wait in it leaves control.
fn copying(name: &[u8], from: c_int, to: c_int, real: impl FnOnce() -> isize) -> isize {
    if let Some(mut turn) = Turn::in_test_code() {
        turn.emit(Event::Unseen { name });
        turn.before_writing_to_a_descriptor();
    }
    let (result, error) = (real(), errno());
    if let Some(mut turn) = Turn::in_test_code() {
        kernel_order::acquire(&mut turn, Channel::of(from));
        kernel_order::release(&mut turn, Channel::of(to));
    }
    after_sending(to);
    wake_peers();
    super::set_errno(error);
    result
}

interpose! {
    fn lseek64(fd: c_int, offset: i64, whence: c_int) -> i64 {
        seeking(offset, whence, || lseek64::real(fd, offset, whence))
    }
    fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64 {
        lseek64(fd, offset, whence)
    }
    fn sendfile64(to: c_int, from: c_int, offset: Word, length: Word) -> isize {
        copying(b"sendfile", from, to, || sendfile64::real(to, from, offset, length))
    }
    fn sendfile(to: c_int, from: c_int, offset: Word, length: Word) -> isize {
        sendfile64(to, from, offset, length)
    }
    fn splice(from: c_int, from_offset: Word, to: c_int, offset: Word, length: Word, flags: u32) -> isize {
        copying(b"splice", from, to, || splice::real(from, from_offset, to, offset, length, flags))
    }
}
