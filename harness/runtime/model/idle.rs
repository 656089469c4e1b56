//! What happens when no thread can run: a descriptor becomes ready, time passes, or it is a deadlock.
//!
//! A deadlock is declared only if nothing outside the process could end it: no child, no alarm, and no descriptor
//! that a stranger could make ready. In doubt the round leaves control, and the supervisor judges it by real time.

use super::arena::List;
use super::board;
use super::clock::ClockKind;
use super::execution::Execution;
use super::platform::{Descriptor, Os, Platform, Waker};
use super::threads::Status;
use super::turn::{self, Turn};
use crate::protocol::Event;

/// The longest real wait, after which the scheduler looks again whether anything has changed.
const SLICE: u64 = 20_000_000;
/// Real time that a patient round spends on timers when nothing outside could be waiting on them.
const PATIENCE: u64 = 2_000_000_000;
/// How long a peer outside the process gets to answer before the round leaves control.
const PEER_WAIT: u64 = 200_000_000;
/// How long the kernel gets to deliver data that it holds back. TCP probes a full window, and ends a cork, after 200 ms.
const KERNEL_WAIT: u64 = 500_000_000;
/// So many times less than the round has waited so far.
const SHARE_FOR_STRAGGLERS: u64 = 20;

#[derive(Default)]
pub struct Idle {
    polled: List<Descriptor>,
    waited: u64,
    /// What `waited` was when a descriptor last became ready.
    last_ready: u64,
    is_influenced: bool,
    pub is_of_a_child: bool,
    /// The round is over, and the turn goes round only for each thread to log its stack.
    pub is_hung: bool,
}

impl Execution {
    fn anyone_polls(&self) -> bool {
        self.threads.blocked().any(|thread| !thread.descriptors.is_empty())
    }

    /// Waits for up to `nanos` of real time. True if a thread can now run.
    pub fn wake_ready_descriptors(&mut self, nanos: u64) -> bool {
        if nanos == 0 && !self.anyone_polls() {
            return false;
        }
        let polled = &mut self.idle.polled;
        polled.clear();
        polled.extend(self.threads.blocked().flat_map(|thread| thread.descriptors.iter().copied()));
        if !Os::poll(polled, nanos) {
            return false;
        }
        self.idle.last_ready = self.idle.waited;
        let mut rest = &polled[..];
        self.threads.change_each(Status::Blocked, |thread| {
            let own;
            (own, rest) = rest.split_at(thread.descriptors.len());
            if own.iter().any(Os::is_ready) {
                thread.wake(false);
            }
        });
        true
    }

    /// Children that were started together end almost together. If the first thread to wake ran on alone, a slow
    /// test's few rounds would never have two threads at the same place.
    fn wait_for_stragglers(&mut self) {
        let end = Os::now(ClockKind::Monotonic) + (self.idle.waited / SHARE_FOR_STRAGGLERS).min(PEER_WAIT);
        while self.anyone_polls() && Os::has_children() {
            let left = end.saturating_sub(Os::now(ClockKind::Monotonic));
            if left == 0 || !self.wake_ready_descriptors(left) {
                break;
            }
        }
    }

    pub fn note_outside_influence(&mut self) {
        if !std::mem::replace(&mut self.idle.is_influenced, true) {
            board::log(Event::OutsideInfluence);
        }
    }

    /// Of the descriptors that `wake_ready_descriptors` has just found not to be ready.
    fn waker(&mut self) -> Waker {
        if self.anyone_polls() { Os::waker_of(&mut self.idle.polled) } else { Waker::Nobody }
    }
}

impl Turn {
    /// Returns once something has changed.
    pub(super) fn wait_for_anyone(mut self) -> Option<Self> {
        if self.wake_ready_descriptors(0) {
            return Some(self);
        }
        let has_children = Os::has_children();
        match self.next_alarm().into_iter().chain(self.stalls.end_for_a_child).min() {
            // Its parent may end any wait of a child's, and does not share its clock.
            Some(deadline) if self.idle.is_of_a_child => self.wait_for_real(deadline),
            None if self.idle.is_of_a_child && self.anyone_polls() => self.wait_for_real(u64::MAX),
            None if self.idle.is_of_a_child => {
                self.leave_control("only another process or a signal could wake a thread")
            }
            Some(deadline) if has_children => {
                self.note_outside_influence();
                self.wait_for_real(deadline)
            }
            Some(deadline) => {
                if self.clock.is_patient() && (self.idle.waited < PATIENCE || self.waker() == Waker::Stranger) {
                    return self.wait_for_real(deadline);
                }
                if self.clock.is_overdue(deadline) {
                    self.end_hung(Event::OnlyTimersFired);
                }
                self.advance_to(deadline);
                Some(self)
            }
            None if has_children && self.anyone_polls() => self.wait_for_real(u64::MAX),
            None if has_children || Os::has_alarm() => {
                self.leave_control("only another process or a signal could wake a thread")
            }
            None => match self.waker() {
                Waker::Kernel if self.idle.waited - self.idle.last_ready < KERNEL_WAIT => self.wait_for_real(u64::MAX),
                Waker::Nobody | Waker::Kernel => self.end_hung(Event::Deadlocked),
                Waker::Stranger if self.idle.waited < PEER_WAIT => self.wait_for_real(u64::MAX),
                Waker::Stranger => self.leave_control("every thread waits for something outside the process"),
            },
        }
    }

    fn wait_for_real(mut self, deadline: u64) -> Option<Self> {
        let (start, longest) =
            (Os::now(ClockKind::Monotonic), deadline.saturating_sub(self.clock.now()).clamp(1, SLICE));
        let mut passed = longest;
        if self.waiting_for_real(|execution| execution.wake_ready_descriptors(longest)) {
            self.note_outside_influence();
            self.waiting_for_real(Execution::wait_for_stragglers);
            passed = passed.min(Os::now(ClockKind::Monotonic) - start);
        }
        if !turn::in_control() {
            return None;
        }
        self.idle.waited += passed;
        let time = self.clock.now() + passed;
        self.advance_to(time);
        Some(self)
    }

    /// Ends the round as a hang, with the stack of each thread of the test.
    fn end_hung(mut self, event: Event) -> ! {
        turn::freeze();
        Os::log_modules();
        board::log(event);
        self.idle.is_hung = true;
        self.hand_to_next_unlogged()
    }

    pub(super) fn log_where_threads_stand(mut self) -> ! {
        let (me, who, waits_on) = (self.mover, Some(self.me().who), self.me().wait.address as u64);
        let is_asleep_on_a_word = self.me().status == Status::Blocked && self.me().wait.is_on_a_futex;
        // SAFETY: the thread read this word as it began to wait, and is still waiting on it.
        let word = if is_asleep_on_a_word { unsafe { (waits_on as *const u32).read_volatile() } } else { 0 };
        board::log(Event::Standing { who, name: b"", waits_on, word, stack: &Os::backtrace() });
        self.threads.remove(me);
        self.hand_to_next_unlogged()
    }

    fn hand_to_next_unlogged(mut self) -> ! {
        let seat = self.me().seat;
        let Some(next) = self.threads.live().find(|thread| !thread.in_harness).map(|thread| thread.id) else {
            self.publish_steps();
            Os::finish()
        };
        self.mover = next;
        // If the turn comes back, it is for this thread's own stack.
        drop(self.hand_over_and_wait(seat));
        // The supervisor had let go just before the hang was found, so the other stacks are lost.
        Os::finish()
    }
}
