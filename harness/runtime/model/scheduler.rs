//! Passing the turn: at a step, at a yield, and when a thread blocks or exits.
//!
//! A thread that blocks, keeps yielding or exits gives the turn up, under any schedule. Every other switch is a
//! preemption at a numbered step, and those numbers are all that a script has to hold. This split between free and
//! forced switches is that of CHESS (Musuvathi and Qadeer, PLDI 2007), and so is letting a yield lower a thread's
//! priority to keep spin loops finite (the same authors, PLDI 2008).
//!
//! Invariants:
//! - A thread's step numbers depend only on what it has executed, never on what the search has learned.
//! - The harness's own threads go first and are never preempted, so they are no part of a schedule.
//!
//! Limit: a thread that waits in a way that makes no step keeps the turn. The supervisor then ends control.

use super::arena::List;
use super::board;
use super::chooser::{Interest, Offer};
use super::event::Event;
use super::execution::Execution;
use super::image::Span;
use super::pacing::QUANTUM;
use super::platform::{Descriptor, Os, Platform};
use super::step::Point;
use super::threads::{Cause, Status, Thread, ThreadId, Wait};
use super::turn::{self, Seat, Turn};
use crate::protocol::{self, Expiry, Operation, Place, Who};
use std::sync::atomic::Ordering::Relaxed;

/// A turn ends after so many quanta even of private work, since a thread may be waiting on its own stack.
const MOST_PRIVATE_QUANTA: u64 = 20_000;
/// What a switch costs, in steps, towards the step limit.
const SWITCH_COST: u64 = 300;
/// Choosing who is next looks at every thread.
const SWITCH_COST_PER_THREAD: u64 = 10;
/// Yields with no write between them, after which nobody is getting anywhere.
const LIVELOCK_YIELDS: u64 = 200_000;
/// The harness does little, and an idle pool thread yields a few dozen times before it sleeps. Far more of either
/// means that it spins on something that a parked thread holds.
const MOST_HARNESS_QUANTA: u64 = 1_000;
const MOST_HARNESS_YIELDS: u64 = 10_000_000;
const HARNESS_IS_STUCK: &str = "the test holds a lock that the harness needs";

#[derive(Default)]
pub struct Exits {
    /// A thread that has had its last turn, but may still be freeing memory.
    exiting: Option<&'static Seat>,
    /// Threads that have exited since the last one was started, and that have not been joined.
    exited: List<ThreadId>,
}

impl Execution {
    pub(super) fn publish_steps(&self) {
        self.pacing.publish(self.clock.now());
    }

    /// Counts a step. True if `checkpoint` has to follow.
    #[inline(always)]
    pub(super) fn count_step(&mut self) -> bool {
        let me = self.me_mut();
        me.steps += 1;
        me.steps >= me.stop_at
    }

    fn set_next_stop(&mut self) {
        let until = self.chooser.turn_ends_at().unwrap_or(u64::MAX);
        let me = self.me_mut();
        me.stop_at = if me.deferred_site.is_some() { 0 } else { me.quantum_ends.min(until) };
    }

    fn has_a_panic_to_report(&self) -> bool {
        super::has_panicked() && board::progress().failures.load(Relaxed) == 0
    }

    fn turn_is_overlong(&self) -> bool {
        let most = self.chooser.quanta_per_turn();
        self.pacing.turn_waiting_quanta > most || self.pacing.turn_quanta > most.max(MOST_PRIVATE_QUANTA)
    }

    fn count_wait(&self) {
        board::progress().waits.fetch_add(u64::from(!self.me().in_harness), Relaxed);
    }

    fn has_rival(&self) -> bool {
        self.threads.runnable().any(|other| other.id != self.mover)
    }

    pub(super) fn end_fruitless_yields(&mut self) {
        self.pacing.fruitless_yields = 0;
    }

    /// Wakes up to `most` of the threads that wait on the address, longest waiting first. Returns how many.
    pub fn wake(&mut self, address: usize, bits: u32, most: usize) -> usize {
        self.emit(Event::Wakes(address));
        for woken in 0..most {
            let waiting =
                self.threads.blocked().filter(|other| other.wait.address == address && other.wait.bits & bits != 0);
            let Some(first) = waiting.min_by_key(|other| other.wait_order).map(|other| other.id) else { return woken };
            self.threads[first].wake(false);
            self.threads[first].cause = Cause::Thread;
        }
        most
    }

    /// Makes the record of a thread that the mover is about to start. None once the ids have run out.
    pub fn add_thread(&mut self) -> Option<ThreadId> {
        while let Some(exited) = self.exits.exited.pop() {
            Os::await_free_stack(&self.threads[exited].seat.parker);
        }
        let child = self.threads.add(Some(self.mover))?;
        self.chooser.note_new_thread(child);
        if !self.me().in_harness {
            let number = board::progress().threads_started.fetch_add(1, Relaxed) as u32 + 1;
            self.threads[child].who = Who { thread: number, ..self.me().who };
            self.me_mut().private = Span::default();
        }
        self.emit(Event::Started(child));
        Some(child)
    }
}

pub(super) fn join_address(seat: &Seat) -> usize {
    std::ptr::from_ref(seat) as usize
}

impl Turn {
    /// Returns only if the round is to go on without control.
    pub fn meet_limit<T>(self) -> Option<T> {
        self.publish_steps();
        board::log(protocol::Event::StepLimit);
        // A run that is unwinding may first have to wait for its threads, and its failure must not be lost.
        if !self.pacing.lets_go_at_limit && !self.has_a_panic_to_report() {
            Os::finish()
        }
        self.leave_control("the test met the step limit")
    }

    fn spend(mut self, steps: u64, are_shared: bool) -> Option<Self> {
        self.pacing.spend(steps, are_shared);
        if self.pacing.is_at_the_limit(self.me().steps, self.has_a_panic_to_report()) {
            return self.meet_limit();
        } else if board::progress().is_overdue.load(Relaxed) != 0 {
            return self.leave_control("no run ended within the timeout, and its steps came slowly");
        }
        self.publish_steps();
        Some(self)
    }

    /// The rare work of a step: the end of a quantum, a script's preemption, or a deferred site.
    #[cold]
    pub(super) fn checkpoint(mut self, point: &Point) -> Option<Self> {
        let mut must_leave = self.chooser.turn_ends_at().is_some_and(|until| self.me().steps >= until);
        if self.me().steps >= self.me().quantum_ends {
            self.me_mut().quantum_ends = self.me().steps + QUANTUM;
            let quantum = std::mem::take(&mut self.me_mut().quantum);
            self = self.spend(QUANTUM, quantum.is_shared)?;
            self.pass_time_for_work(QUANTUM - quantum.timed_steps);
            self.wake_ready_descriptors(0);
            self.pacing.turn_quanta += 1;
            self.pacing.turn_waiting_quanta += u64::from(quantum.may_be_a_wait());
            if self.me().in_harness && self.pacing.turn_quanta > MOST_HARNESS_QUANTA {
                return self.leave_control(HARNESS_IS_STUCK);
            } else if self.turn_is_overlong() && self.has_rival() && self.set_up.is_none() {
                self.count_wait();
                self.chooser.note_overlong_turn();
                self.ask(|chooser, view| chooser.demote(view.me));
                must_leave = true;
            }
        }
        if self.me().in_harness {
            self.me_mut().deferred_site = None;
        } else if must_leave {
            self = self.preempt(point)?;
        } else if let Some(site) = self.me_mut().deferred_site.take() {
            self = self.offer(&Point { site, outside: Some(Place::Nowhere), ..*point }, Interest::Always)?;
        }
        self.set_next_stop();
        Some(self)
    }

    /// Counts a step, and lets the chooser hold the thread back before it.
    pub(super) fn step(mut self, point: &Point, interest: Interest) -> Option<Self> {
        if self.count_step() {
            self = self.checkpoint(point)?;
        }
        self.offer(point, interest)
    }

    #[inline(always)]
    pub(super) fn offer(mut self, point: &Point, interest: Interest) -> Option<Self> {
        if self.set_up.is_some() {
            return if !self.me().in_harness && self.ends_its_set_up(point) { self.preempt(point) } else { Some(self) };
        } else if interest == Interest::None || self.me().in_harness || self.me().in_kit {
            return Some(self);
        }
        self.me_mut().quantum.is_shared |= interest != Interest::LoneAtomic;
        let offer = Offer { site: point.site, address: point.address, is_outside: point.outside.is_some(), interest };
        if self.ask(|chooser, view| chooser.preempts(&offer, view)) { self.preempt(point) } else { Some(self) }
    }

    fn preempt(mut self, point: &Point) -> Option<Self> {
        loop {
            self.emit(Event::Held(point));
            self.me_mut().held_at = point.address;
            self.schedule.note_preemption(self.me());
            self = self.pass()?;
            // A script may hold it at the same step again.
            if self.chooser.turn_ends_at() != Some(self.me().steps) {
                return Some(self);
            }
        }
    }

    /// For a thread that cannot get on until another does, or until time passes.
    pub fn yield_now(mut self) -> Option<Self> {
        if self.me().in_harness {
            self.pacing.harness_yields += 1;
            let is_stuck = self.pacing.harness_yields > MOST_HARNESS_YIELDS;
            return if is_stuck { self.leave_control(HARNESS_IS_STUCK) } else { Some(self) };
        }
        self.count_wait();
        self.emit(Event::Yields);
        if self.has_rival() {
            self.pacing.turn_yields += 1;
            if self.pacing.turn_yields <= self.pacing.yields_per_turn {
                return Some(self);
            }
        }
        self.pacing.fruitless_yields += 1;
        // Time passes only once every thread has had a few chances to end the spinning.
        let beyond_chances = self.pacing.fruitless_yields.saturating_sub(4 * self.threads.runnable().count() as u64);
        if beyond_chances > 0 {
            self.pass_time_for_spinning(beyond_chances);
            self.wake_ready_descriptors(0);
        }
        if self.pacing.fruitless_yields > LIVELOCK_YIELDS && self.next_deadline().is_none() {
            return self.leave_control("every thread spins, and none writes");
        } else if !self.has_rival() {
            return Some(self);
        }
        self.ask(|chooser, view| chooser.demote(view.me));
        self.pass()
    }

    /// Waits until another thread wakes this one, or the deadline comes. `timed_out` then says which.
    pub fn block(mut self, wait: Wait) -> Option<Self> {
        self.count_wait();
        self.emit(Event::Waits(wait));
        if wait.deadline.is_some_and(|deadline| self.clock.has_passed(deadline)) {
            self.me_mut().wake(true);
            return self.yield_now();
        }
        if wait.deadline.is_some() {
            self.keep_the_wall_clock_up();
        }
        self.pacing.waits += 1;
        let order = self.pacing.waits;
        let me = self.me_mut();
        (me.status, me.wait, me.wait_order, me.expiry) = (Status::Blocked, wait, order, Expiry::InTime);
        let may_end_early = self.stalls.early_end(self.me(), &self.threads).is_some();
        // Of two long waits, the later may be brief by the time that the earlier ends.
        let has_company =
            || self.threads.blocked().any(|other| other.id != self.mover && other.wait.deadline.is_some());
        if may_end_early || wait.deadline.is_some() && has_company() {
            self.emit(Event::HasAnOpening);
        }
        if may_end_early {
            self.ask(|chooser, view| chooser.note_brief_wait(view.me));
        }
        self = self.pass()?;
        if self.timed_out() && wait.operation != Operation::Continue {
            let expiry = self.me().expiry;
            self.emit(Event::TimedOut(expiry));
        }
        Some(self)
    }

    /// Waits until one of the descriptors is ready, or the deadline comes.
    pub fn block_on_descriptors(mut self, descriptors: &[Descriptor], deadline: Option<u64>) -> Option<Self> {
        self.me_mut().descriptors.extend(descriptors.iter().copied());
        self.block(Wait::on(Operation::Io, 0, deadline).cancellable())
    }

    pub fn timed_out(&self) -> bool {
        self.me().timed_out
    }

    /// Waits until the thread has exited, or the deadline comes.
    pub fn join(mut self, target: ThreadId, deadline: Option<u64>) -> Option<Self> {
        self = self.cancellation_point()?;
        while self.threads[target].status != Status::Exited {
            let address = join_address(self.threads[target].seat);
            self = self.block(Wait::on(Operation::Join, address, deadline).cancellable())?.cancellation_point()?;
            if self.timed_out() && self.threads[target].status != Status::Exited {
                return Some(self);
            }
        }
        if let Some(index) = self.exits.exited.iter().position(|exited| *exited == target) {
            self.exits.exited.remove(index);
        }
        self.emit(Event::Joined(target));
        Some(self)
    }

    /// True if the program ends with this thread, since its first has exited. It then follows all that the others did.
    pub fn ends_the_program(&mut self) -> bool {
        let keeps_it_going = |thread: &Thread| thread.id == ThreadId::MAIN || !thread.in_harness;
        if self.threads.live().any(|thread| thread.id != self.mover && keeps_it_going(thread)) {
            return false;
        }
        for index in 0..=self.threads.newest().index() {
            let exited = self.threads.ever_started().nth(index).filter(|thread| thread.status == Status::Exited);
            exited.map(|thread| thread.id).inspect(|id| self.emit(Event::Joined(*id)));
        }
        true
    }

    /// Ends this thread's last turn.
    pub fn exit(mut self) {
        let (me, seat) = (self.mover, self.me().seat);
        self.threads.remove(me);
        self.wake(join_address(seat), u32::MAX, usize::MAX);
        self.end_fruitless_yields();
        // SAFETY: the seat is this thread's, and others wait for its exit only once it is in `exiting`.
        if unsafe { Os::announce_exit(&seat.parker) } {
            self.exits.exiting = Some(seat);
        }
        // The first thread's stack is never given to another, and the kernel keeps that thread until the process ends.
        if me != ThreadId::MAIN {
            self.exits.exited.push(me);
        }
        if let Some(turn) = self.choose_mover() {
            turn.hand_over();
        }
    }

    /// Gives the turn to whoever is next, which may be this thread, and waits to get it back.
    pub(super) fn pass(self) -> Option<Self> {
        let (me, seat) = (self.mover, self.me().seat);
        let turn = self.choose_mover()?;
        if turn.mover == me { Some(turn) } else { turn.hand_over_and_wait(seat) }
    }

    /// What a thread does first when the turn comes to it.
    pub(super) fn arrive(mut self) -> Self {
        if self.idle.is_hung {
            self.log_where_threads_stand();
        }
        // After its last turn a thread still frees memory. Waiting for that makes addresses repeat.
        if let Some(seat) = self.exits.exiting.take() {
            Os::await_exit(&seat.parker);
        }
        self
    }

    /// Makes the next thread the execution's mover. The caller must then hand over to it.
    fn choose_mover(mut self) -> Option<Self> {
        self.emit(Event::TurnEnds);
        self.chooser.end_turn();
        while self.threads.runnable().next().is_none() {
            self = self.wait_for_anyone()?;
        }
        if !turn::in_control() {
            return None;
        }
        let harness = self.threads.runnable().find(|thread| thread.in_harness).map(|thread| thread.id);
        let next = harness.unwrap_or_else(|| self.next_test_thread());
        let cost = SWITCH_COST + SWITCH_COST_PER_THREAD * self.threads.live().len() as u64;
        self = self.spend(cost, true)?;
        (self.pacing.turn_quanta, self.pacing.turn_waiting_quanta, self.pacing.turn_yields) = (0, 0, 0);
        self.mover = next;
        self.me_mut().held_for = 0;
        if let Some(copy) = self.me().who.copy.filter(|_| !self.me().in_harness) {
            Os::switch_to_copy(copy);
        }
        self.emit(Event::TurnBegins);
        if self.me().quantum_ends == 0 {
            self.me_mut().quantum_ends = QUANTUM;
        }
        self.set_next_stop();
        Some(self)
    }

    fn next_test_thread(&mut self) -> ThreadId {
        let execution = &mut **self;
        let setting_up = execution.set_up.as_mut().and_then(|set_up| set_up.next_thread(&execution.threads));
        if setting_up.is_none() && self.set_up.is_some() {
            self.finish_set_up();
        }
        let next =
            setting_up.or_else(|| self.ask(|chooser, view| chooser.next_thread(view))).expect("a thread can run");
        if self.threads[next].status == Status::Blocked {
            self.expire_early(next);
        }
        self.schedule.note_turn(&self.threads[next]);
        next
    }
}
