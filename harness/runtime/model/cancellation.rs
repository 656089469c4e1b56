//! One thread's request that another end, as by `pthread_cancel`.
//!
//! The system would interrupt a parked thread at a moment of its own. So the request waits on the target's seat, and
//! the target hands it to the system itself as it comes out of the scheduler. The system then holds the real state: it
//! acts on the request in calls that we do not model too, and after the round has left control.
//!
//! Invariant: a thread that acts on a request unwinds, so it must not hold the `Turn` in any call that may do so.

use super::chooser::Interest;
use super::event::{Event, Object};
use super::execution::Execution;
use super::platform::{Os, Platform};
use super::threads::{Cause, Status, Thread, ThreadId};
use super::turn::{self, Seat, Turn};
use crate::protocol::Operation;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

#[derive(Default)]
pub struct Cancellation {
    pub is_disabled: bool,
    /// The thread acts on a request at any step, and in any wait.
    pub is_asynchronous: bool,
    is_requested: bool,
    /// A request has ended its last wait.
    pub has_ended_a_wait: bool,
}

impl Cancellation {
    /// True if the thread would act on a request at a cancellation point.
    pub fn is_due(&self) -> bool {
        self.is_requested && !self.is_disabled
    }
}

/// Stands for the requests to this thread.
pub(super) fn cancel_address(thread: &Thread) -> usize {
    &raw const thread.seat.has_a_request as usize
}

impl Execution {
    /// Comes before a call of the system's in which an asynchronous thread acts on a request that is due.
    pub fn before_asynchronous_cancellation(&mut self) {
        if self.me().cancellation.is_asynchronous {
            // Its place among plain accesses matters, and those are no effects.
            self.emit(Event::HasAnOpening);
            self.accept_cancellation();
        }
    }

    /// True if the system is to act on a request now. It does so only once.
    fn accept_cancellation(&mut self) -> bool {
        let is_due = self.me().cancellation.is_due();
        if is_due {
            self.me_mut().cancellation.is_requested = false;
            self.emit(Event::Acquire(Object::Memory(cancel_address(self.me()))));
        }
        is_due
    }
}

impl Turn {
    /// False if the round has left control, and the request is still to be made.
    pub fn cancel(self, target: ThreadId) -> bool {
        let (seat, address) = (self.threads[target].seat, cancel_address(&self.threads[target]));
        let point = self.point(Operation::Wake, address).always();
        let Some(mut turn) = self.before(&point) else { return false };
        // Most cancellation points are calls of the kernel, and some are in code that we cannot see.
        turn.emit(Event::Unseen { name: b"pthread_cancel" });
        turn.emit(Event::Release(Object::Memory(address)));
        // It matters whether this comes before or after a wake-up, in either order.
        let awaited = turn.threads[target].wait.address;
        turn.emit(Event::Wakes(awaited));
        turn.note_write(0);

        let thread = &mut turn.threads[target];
        thread.cancellation.is_requested = true;
        let can_act = thread.wait.is_a_cancellation_point || thread.cancellation.is_asynchronous;
        let wakes = thread.status == Status::Blocked && can_act && thread.cancellation.is_due();
        if wakes {
            thread.wake(false);
            (thread.cause, thread.cancellation.has_ended_a_wait) = (Cause::Thread, true);
        }
        seat.has_a_request.store(true, SeqCst);
        // A thread that is let go at this moment may already have looked at its seat.
        fence(SeqCst);
        if !turn::in_control() {
            return !seat.has_a_request.swap(false, SeqCst);
        } else if target == turn.mover {
            drop(seat.pass_request_on(Some(turn)));
        } else {
            turn.after(&point, Some(if wakes { Interest::Handover } else { Interest::Always }));
        }
        true
    }

    /// Unwinds the thread if a request is due. Comes after a step, and before each wait that a request may end.
    pub fn cancellation_point(mut self) -> Option<Self> {
        self.emit(Event::MayBeCancelled);
        if !self.accept_cancellation() {
            return Some(self);
        }
        drop(self);
        Os::act_on_cancellation();
        // The thread was ending already.
        Turn::take()
    }

    /// A cancellation point that waits for nothing, so a loop around it is a spin loop.
    pub fn poll_for_cancellation(self) -> Option<Self> {
        let address = cancel_address(self.me());
        self.before_call(Operation::Load, address, false)?.cancellation_point()?.note_poll(address, 0)
    }
}

impl Seat {
    /// What its thread does whenever it comes out of the scheduler, with or without the turn.
    #[inline(always)]
    pub(super) fn pass_request_on(&self, turn: Option<Turn>) -> Option<Turn> {
        if !self.has_a_request.load(SeqCst) || !self.has_a_request.swap(false, SeqCst) {
            return turn;
        }
        if let Some(mut turn) = turn {
            turn.before_asynchronous_cancellation();
        }
        Os::cancel_this_thread();
        Turn::take()
    }
}
