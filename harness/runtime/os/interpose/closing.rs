//! Closing a descriptor, or one direction of a socket.

use super::descriptors::{after_sending, describe, wake_peers};
use super::kernel_order::{self, Channel};
use super::{errno, interpose};
use crate::model::event::Event;
use crate::model::sites;
use crate::model::step::Point;
use crate::model::turn::{self, Turn};
use crate::os::outside::{Descriptor, loopback};
use crate::protocol::{Operation, STANDARD_STREAM, Transfer};
use std::ffi::c_int;

const DESCRIPTOR_TABLE: Event = Event::Unseen { name: b"the descriptor table" };
/// A made-up site, by which later rounds remember that the test has closed a descriptor that was not open, or has started
/// a child.
const TABLE_IS_SHARED: u16 = 0;
/// A made-up address, where no memory is. To the search, threads that use descriptors in such a test meet there.
const TABLE_ADDRESS: usize = 8;

/// A number that is closed twice may be another thread's by then, and a child inherits whatever is open. In a test that
/// does either, each use of a descriptor is worth a switch.
pub fn make_descriptors_telling() {
    sites::mark_contended(TABLE_IS_SHARED);
}

pub fn step_at_descriptor(turn: Turn) -> Option<Turn> {
    step(turn, Operation::Io)
}

/// The step before the start of a child.
pub fn step_at_descriptor_table(turn: Turn) -> Option<Turn> {
    step(turn, Operation::Fork)
}

#[inline(always)]
fn step(turn: Turn, operation: Operation) -> Option<Turn> {
    let mut point = turn.point(operation, 0);
    if sites::is_contended(TABLE_IS_SHARED) {
        sites::mark_contended(point.site);
        point = Point { address: TABLE_ADDRESS, ..point.always() };
    }
    turn.before(&point)
}

fn closing(fd: c_int, real: impl FnOnce() -> c_int) -> c_int {
    if let Some(mut turn) = Turn::in_test_code().and_then(step_at_descriptor) {
        // Closing a file tells its other readers nothing, but may give up a lock.
        let channel = Some(Channel::of(fd)).filter(|channel| *channel != Channel::Files);
        kernel_order::release(&mut turn, channel.unwrap_or(Channel::Readiness));
    }
    describe(fd, Transfer::Close);
    let sends_packets = Turn::take().is_some() && loopback::may_carry(Descriptor(fd));
    let result = real();
    if sends_packets {
        loopback::settle(Descriptor(fd));
    }
    if let Some(mut turn) = Turn::take().filter(|_| result < 0 && errno() == libc::EBADF) {
        turn.emit(DESCRIPTOR_TABLE);
        make_descriptors_telling();
    }
    wake_peers();
    result
}

interpose! {
    fn close(fd: c_int) -> c_int {
        closing(fd, || close::real(fd))
    }
    fn dup2(from: c_int, to: c_int) -> c_int {
        turn::emit(if to <= 2 { Event::Unseen { name: STANDARD_STREAM.as_bytes() } } else { DESCRIPTOR_TABLE });
        closing(to, || dup2::real(from, to))
    }
    fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
        turn::emit(DESCRIPTOR_TABLE);
        closing(to, || dup3::real(from, to, flags))
    }
    fn shutdown(fd: c_int, how: c_int) -> c_int {
        if let Some(mut turn) = Turn::in_test_code() {
            kernel_order::release(&mut turn, Channel::Sockets);
        }
        let result = shutdown::real(fd, how);
        after_sending(fd);
        describe(fd, Transfer::Close);
        wake_peers();
        result
    }
}
