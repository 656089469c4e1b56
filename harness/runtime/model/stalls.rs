//! Stalls: time that passes while a thread which could move does not.
//!
//! A round has them in one of two ways. The chooser may end a wait early, or make a reading of a clock late, for
//! `short_timeout` of stall in all. Or the request names one [`Stall`], and that thread then sleeps at that **moment**: a step that synchronises, or a reading of
//! a clock. Anywhere else a stall would be the same as at the next moment.
//!
//! One sleep of the code under test may also be cut short. No time passes for that, so it is no stall: it stands for a
//! sleep that began earlier.

use super::board;
use super::chooser::Freedom;
use super::clock::now;
use super::event::Event;
use super::execution::Execution;
use super::platform::{Os, Platform};
use super::threads::{Status, Thread, ThreadId, Threads, Wait};
use super::turn::Turn;
use crate::protocol::{self, ClockMode, Expiry, MomentKind, Operation, Scheduling, Stall};

/// A thread that polls with tiny sleeps would otherwise keep the others from moving.
const MOST_EARLY_EXPIRIES: u32 = 4;
/// Threads that all watch the clock have to see it move, whatever `short_timeout` is.
const LEAST_WAIT_FOR_A_TURN: u64 = 100_000;

pub struct Stalls {
    named: Option<Stall>,
    /// While a child is stopped.
    pub(super) end_for_a_child: Option<u64>,
    /// What the chooser may still spend.
    left: u64,
    expiries_left: u32,
    may_cut_a_sleep: bool,
    waits_out_a_cut_sleep: bool,
}

impl Stalls {
    pub(super) fn new(scheduling: &Scheduling) -> Self {
        // A named stall is the only one, so that it is all that a failure needs.
        let is_free = scheduling.stall.is_none();
        Self {
            named: scheduling.stall,
            end_for_a_child: None,
            left: scheduling.short_timeout,
            expiries_left: if is_free { MOST_EARLY_EXPIRIES } else { 0 },
            may_cut_a_sleep: is_free,
            waits_out_a_cut_sleep: scheduling.waits_out_a_cut_sleep,
        }
    }

    /// How this thread's wait may end now, though others could run.
    pub(super) fn early_end(&self, thread: &Thread, threads: &Threads) -> Option<Expiry> {
        let deadline = thread.wait.deadline.filter(|_| thread.status == Status::Blocked && !thread.in_kit)?;
        let nanos = deadline.saturating_sub(now());
        // The kit takes a call to wait for good once its own timeout has come.
        let is_the_kits = |other: &Thread| other.in_kit && other.wait.deadline.is_some_and(|its| its <= deadline);
        if self.expiries_left > 0 && nanos <= self.left && !threads.blocked().any(is_the_kits) {
            Some(Expiry::AfterAStall { nanos })
        } else {
            let site = thread.wait.own_sleep.filter(|_| self.may_cut_a_sleep)?;
            Some(Expiry::CutShort { site, nanos })
        }
    }
}

/// True if the supervisor has found this site to be in the code under test.
pub fn is_under_test(site: u16) -> bool {
    Os::request().scheduling.is_some_and(|scheduling| scheduling.sites_under_test.contains(&site.into()))
}

impl Execution {
    /// Ends the wait of a thread that the chooser has picked.
    pub(super) fn expire_early(&mut self, thread: ThreadId) {
        let Some(expiry) = self.stalls.early_end(&self.threads[thread], &self.threads) else { return };
        self.threads[thread].expiry = expiry;
        match expiry {
            Expiry::CutShort { site, nanos } => {
                self.stalls.may_cut_a_sleep = false;
                board::log(protocol::Event::CutASleep { site, nanos });
                if self.stalls.waits_out_a_cut_sleep {
                    self.pass_time(nanos);
                    self.clock.note_progress();
                }
                self.threads[thread].wake(true);
            }
            Expiry::AfterAStall { nanos } => self.stall_everyone(nanos),
            Expiry::InTime => {}
        }
    }

    fn stall_everyone(&mut self, nanos: u64) {
        (self.stalls.left, self.stalls.expiries_left) = (self.stalls.left - nanos, self.stalls.expiries_left - 1);
        if self.clock.mode == ClockMode::Patient {
            self.waiting_for_real(|_| Os::poll(&mut [], nanos));
        }
        self.pass_time(nanos);
    }

    /// What a thread that is held back has read on a clock may be old by the time that it goes on. A named stall cannot
    /// show that, since no time passes for the others while they run.
    pub(super) fn may_read_late(&mut self) {
        self.me_mut().has_read_a_clock = true;
        let holds_a_reading =
            |thread: &Thread| thread.id != self.mover && thread.has_read_a_clock && !thread.in_harness;
        let the_kit_waits = self.threads.blocked().any(|thread| thread.in_kit && thread.wait.deadline.is_some());
        let nanos = self.stalls.left / 2;
        if self.stalls.expiries_left > 0 && nanos > 0 && !the_kit_waits && self.threads.runnable().any(holds_a_reading)
        {
            self.me_mut().count_bare_step();
            if self.deviates(Freedom::LateReading, 0, 1) > 0 {
                self.emit(Event::Stalls { nanos, is_its_child: false });
                self.stall_everyone(nanos);
            }
        }
    }

    /// Cuts down the time that the mover's work takes, so that no other thread waits for its turn for longer than
    /// `short_timeout`.
    pub(super) fn bearable_by_the_others(&mut self, nanos: u64) -> u64 {
        let mover = self.mover;
        let is_held = |thread: &Thread| thread.id != mover && !thread.in_harness;
        let longest = self.threads.runnable().filter(|thread| is_held(thread)).map(|thread| thread.held_for).max();
        let Some(longest) = longest else { return nanos };
        let nanos = nanos.min(self.clock.short_timeout.max(LEAST_WAIT_FOR_A_TURN).saturating_sub(longest));
        self.threads.change_each(Status::Runnable, |thread| thread.held_for += if is_held(thread) { nanos } else { 0 });
        nanos
    }
}

impl Turn {
    /// Counts a moment of the mover's. Returns how long it is to stall there, if it is.
    #[inline(always)]
    fn count_moment(&mut self, site: u16, kind: MomentKind) -> Option<u64> {
        if self.me().in_harness || self.me().in_kit {
            return None;
        }
        self.me_mut().moments += 1;
        self.emit(Event::Moment { site, kind });
        let here = (self.me().name, self.me().moments);
        let Stall { nanos, .. } = self.stalls.named.take_if(|stall| (stall.thread, stall.moment) == here)?;
        self.emit(Event::Stalls { nanos, is_its_child: kind == MomentKind::Child });
        Some(nanos)
    }

    #[inline(always)]
    pub(super) fn moment(mut self, site: u16, kind: MomentKind) -> Option<Self> {
        match self.count_moment(site, kind) {
            Some(nanos) => self.stall(nanos),
            None => Some(self),
        }
    }

    /// True if the child that the mover has just started is to be stopped. The platform is told when it may go on.
    pub fn stalls_its_child(&mut self) -> bool {
        let end = self.count_moment(0, MomentKind::Child).map(|nanos| now() + nanos);
        self.stalls.end_for_a_child = self.stalls.end_for_a_child.or(end);
        end.is_some()
    }

    #[cold]
    fn stall(mut self, nanos: u64) -> Option<Self> {
        let wait = Wait::on(Operation::Continue, 0, Some(now().saturating_add(nanos)));
        let timed_out = self.timed_out();
        self = self.block(wait)?;
        while !self.timed_out() {
            self = self.block(wait)?;
        }
        self.me_mut().timed_out = timed_out;
        self.clock.note_progress();
        Some(self)
    }

    /// Sleeps until the deadline, or for good.
    pub fn sleep_until(mut self, deadline: Option<u64>) -> Option<Self> {
        let point = self.point(Operation::Sleep, 0).always();
        self.emit(Event::MayBeUnderTest { site: point.site, writes: false });
        let own_sleep = Some(point.site).filter(|site| is_under_test(*site));
        self = self.before(&point)?;
        loop {
            let wait = Wait { own_sleep, ..Wait::on(Operation::Sleep, 0, deadline).cancellable() };
            self = self.cancellation_point()?.block(wait)?;
            if self.timed_out() {
                return Some(self);
            }
        }
    }
}
