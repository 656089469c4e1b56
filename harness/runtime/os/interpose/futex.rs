//! The futex, on which the locks of std, parking_lot and libstdc++ sleep.

use crate::model::chooser::Interest;
use crate::model::event::{Event, Object};
use crate::model::threads::Wait;
use crate::model::turn::{self, Turn};
use crate::os::clock;
use crate::os::raw;
use crate::protocol::{Operation, Weakening};
use libc::{FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET, timespec};

struct Call {
    address: usize,
    command: i32,
    value: u32,
    timeout: Option<timespec>,
    clock: libc::clockid_t,
    bits: u32,
}

/// Stands in for the system call, and like it returns the negated error number on failure.
///
/// # Safety
/// The arguments must be valid for the system call.
pub unsafe fn futex(mut arguments: [usize; 6]) -> isize {
    let [address, operation, value, timeout, _, bits] = arguments;
    let command = operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let waits = [FUTEX_WAIT, FUTEX_WAIT_BITSET].contains(&command);
    let call = Call {
        address,
        command,
        value: value as u32,
        timeout: if waits { (timeout as *const timespec).as_ref().copied() } else { None },
        clock: if operation as i32 & libc::FUTEX_CLOCK_REALTIME == 0 {
            libc::CLOCK_MONOTONIC
        } else {
            libc::CLOCK_REALTIME
        },
        bits: if [FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET].contains(&command) { bits as u32 } else { u32::MAX },
    };
    let is_valid =
        address != 0 && address % 4 == 0 && call.bits != 0 && call.timeout.as_ref().is_none_or(raw::is_valid);
    if !is_valid {
        // The kernel answers at once.
        return raw::syscall(libc::SYS_futex, arguments);
    }
    let modelled = match Turn::take() {
        Some(turn) if waits => wait(turn, &call),
        Some(turn) if [FUTEX_WAKE, FUTEX_WAKE_BITSET].contains(&command) => wake(turn, &call),
        _ => {
            if turn::in_control() && !waits {
                turn::leave_control("a futex was used in a way that the scheduler does not model");
            }
            None
        }
    };
    modelled.unwrap_or_else(|| {
        let mut deadline =
            call.timeout.filter(|_| command == FUTEX_WAIT_BITSET).map(|time| clock::to_real(call.clock, &time));
        arguments[3] = deadline.as_mut().map_or(timeout, raw::address);
        raw::syscall(libc::SYS_futex, arguments)
    })
}

/// # Safety
/// The call's address must be that of an aligned, readable `u32`.
unsafe fn wait(mut turn: Turn, call: &Call) -> Option<isize> {
    turn = turn.before_call(Operation::Wait, call.address, true)?;
    if (call.address as *const u32).read_volatile() != call.value {
        return Some(-libc::EAGAIN as isize);
    } else if turn.wakes_spuriously() {
        return Some(0);
    }
    let deadline = call.timeout.map(|time| match call.command {
        FUTEX_WAIT => turn.deadline_after(raw::nanos(&time)),
        _ => clock::deadline_at(&turn, call.clock, &time),
    });
    // Leaving control is a spurious wake-up.
    let wait = Wait { bits: call.bits, is_on_a_futex: true, ..Wait::on(Operation::Wait, call.address, deadline) };
    let Some(mut turn) = turn.block(wait) else { return Some(0) };
    if turn.timed_out() {
        return Some(-libc::ETIMEDOUT as isize);
    }
    // The kernel's own locks order a waker before the thread that it wakes. The harness's waits are to order nothing.
    if !turn.me().in_harness {
        turn.emit(Event::Acquire(Object::Memory(call.address)));
    }
    Some(0)
}

fn wake(mut turn: Turn, call: &Call) -> Option<isize> {
    let point = turn.point(Operation::Wake, call.address).always();
    turn = turn.before(&point)?;
    if turn.is_weakened(Weakening::LostWake) {
        return Some(0);
    }
    let woken = turn.wake(call.address, call.bits, call.value.max(1) as usize);
    if woken > 0 {
        turn.emit(Event::Release(Object::Memory(call.address)));
    } else if !turn.me().in_harness && raw::has_children() {
        // The waiter may be in another process.
        return None;
    }
    turn.note_write(0);
    turn.after(&point, Some(if woken > 0 { Interest::Handover } else { Interest::Always }));
    Some(woken as isize)
}
