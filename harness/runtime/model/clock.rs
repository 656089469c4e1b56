//! Virtual time, in nanoseconds from the round's start.
//!
//! It moves in three ways: it skips to the next deadline when nobody can run, it creeps with the steps that threads
//! make, and it jumps where `stalls` lets a wait end early.
//!
//! Invariants: it never goes back, and it depends only on the schedule, until `real_time` has to bring in the kernel's.
//! Limit: CPU-time clocks, and time read by `rdtsc` or in another process, stay real.

use super::board;
use super::event::Event;
use super::execution::Execution;
use super::pacing::QUANTUM;
use super::platform::{Os, Platform};
use super::threads::{Status, Thread, Threads};
use super::turn::Turn;
use crate::protocol::{ClockMode, MomentKind, Operation, Record, Scheduling};
use crate::rng::{Rng, mix};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Later than any machine's uptime, and far from any wall-clock time.
const MONOTONIC_START: u64 = 200_000_000 * 1_000_000_000;
/// About what a real reading takes. Two readings must differ.
const NANOS_PER_READING: u64 = 20;
/// Linux ends timers together that are this close: it is the default of `PR_SET_TIMERSLACK`.
const TIMER_SLACK: u64 = 50_000;
const LONGEST_PAUSE_BETWEEN_RUNS: u64 = 16_000_000;

/// The part of the clock that is read without the turn, as every thread does once the round has left control.
struct Dial {
    now: AtomicU64,
    monotonic_zero: AtomicU64,
    wall_zero: AtomicU64,
    /// The real monotonic time at which control ended, or zero.
    free_since: AtomicU64,
}

static DIAL: Dial = Dial {
    now: AtomicU64::new(0),
    monotonic_zero: AtomicU64::new(0),
    wall_zero: AtomicU64::new(0),
    free_since: AtomicU64::new(0),
};

/// From now on the clocks move with real time.
pub(super) fn run_freely(unaccounted: u64) {
    if DIAL.free_since.compare_exchange(0, Os::now(ClockKind::Monotonic), Relaxed, Relaxed).is_ok() {
        DIAL.now.fetch_add(unaccounted, Relaxed);
    }
}

/// For a child, whose clocks go on from what they have shown it so far.
pub(super) fn go_on_from([monotonic, wall]: [u64; 2]) {
    DIAL.monotonic_zero.store(monotonic - now(), Relaxed);
    DIAL.wall_zero.store(wall - now(), Relaxed);
    DIAL.free_since.store(0, Relaxed);
}

pub fn now() -> u64 {
    DIAL.now.load(Relaxed)
}

/// The clocks that are virtual. Any other, such as CPU time, stays real.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClockKind {
    Monotonic,
    Wall,
}

/// What a clock shows.
pub fn shown(clock: ClockKind) -> u64 {
    let zero = if clock == ClockKind::Wall { &DIAL.wall_zero } else { &DIAL.monotonic_zero };
    let time = zero.load(Relaxed) + now();
    let free_since = DIAL.free_since.load(Relaxed);
    if free_since == 0 {
        return time;
    }
    let time = time + (Os::now(ClockKind::Monotonic) - free_since);
    if clock == ClockKind::Wall { time.max(Os::now(clock)) } else { time }
}

/// The clock that an absolute time is on, for calls that do not say.
pub fn clock_of(time: u64) -> ClockKind {
    if time < DIAL.wall_zero.load(Relaxed) / 2 { ClockKind::Monotonic } else { ClockKind::Wall }
}

pub struct Clock {
    pub(super) mode: ClockMode,
    pub(super) short_timeout: u64,
    timeout: u64,
    /// The board's count of beats when it last changed, and the time then.
    last_progress: (u64, u64),
    quanta_while_asleep: u64,
    /// Draws the pauses between runs, in a round that has them.
    pauses: Option<Rng>,
}

fn timers(threads: &Threads) -> impl Iterator<Item = (u64, &Thread)> {
    threads.blocked().filter_map(|thread| Some((thread.wait.deadline?, thread)))
}

impl Clock {
    pub(super) fn new(scheduling: &Scheduling, round_seed: u64) -> Self {
        let seed = mix(round_seed, 1);
        // Programs seed generators from this clock, so it must repeat with the seed and differ without it.
        DIAL.monotonic_zero.store(MONOTONIC_START + seed % 1_000_000_000, Relaxed);
        // The wall clock has to agree with file times instead.
        DIAL.wall_zero.store(Os::now(ClockKind::Wall), Relaxed);
        Self {
            mode: scheduling.clock,
            short_timeout: scheduling.short_timeout,
            timeout: scheduling.timeout,
            last_progress: (0, 0),
            quanta_while_asleep: 0,
            pauses: (scheduling.record == Record::Footprint && Os::request().copies == 1).then_some(Rng(seed)),
        }
    }

    pub fn now(&self) -> u64 {
        now()
    }

    pub(super) fn is_patient(&self) -> bool {
        self.mode != ClockMode::Hurried
    }

    pub(super) fn has_passed(&self, deadline: u64) -> bool {
        deadline <= now()
    }

    pub(super) fn wall(&self) -> u64 {
        DIAL.wall_zero.load(Relaxed) + now()
    }

    /// No timer notices, so the schedule stays the same.
    pub(super) fn set_wall(&mut self, time: u64) {
        DIAL.wall_zero.store(time.saturating_sub(now()), Relaxed);
    }

    pub(super) fn note_progress(&mut self) {
        self.last_progress = (board::progress().beats.load(Relaxed), now());
    }

    /// True if no run or hook would have ended for longer than the timeout, by that time.
    pub(super) fn is_overdue(&mut self, time: u64) -> bool {
        if self.last_progress.0 != board::progress().beats.load(Relaxed) {
            self.note_progress();
        }
        time.saturating_sub(self.last_progress.1) > self.timeout
    }
}

impl Execution {
    /// The deadline of a wait for so long.
    pub fn deadline_after(&self, nanos: u64) -> u64 {
        board::progress().used_clock.store(1, Relaxed);
        now().saturating_add(nanos)
    }

    pub(super) fn next_deadline(&self) -> Option<u64> {
        timers(&self.threads).map(|(deadline, _)| deadline).min()
    }

    /// When the next timer ends, with those that end along with it.
    pub(super) fn next_alarm(&self) -> Option<u64> {
        let last = self.next_deadline()?.saturating_add(TIMER_SLACK);
        timers(&self.threads).map(|(deadline, _)| deadline).filter(|deadline| *deadline <= last).max()
    }

    pub(super) fn advance_to(&mut self, time: u64) {
        self.pass_time(time.saturating_sub(now()));
    }

    pub(super) fn pass_time(&mut self, nanos: u64) {
        DIAL.now.fetch_add(nanos, Relaxed);
        if self.stalls.end_for_a_child.take_if(|end| *end <= now()).is_some() {
            Os::resume_the_stalled_child();
        }
        let clock = &mut self.clock;
        self.threads.change_each(Status::Blocked, |thread| {
            if thread.wait.deadline.is_some_and(|deadline| clock.has_passed(deadline)) {
                thread.wake(true);
                clock.quanta_while_asleep = 0;
            }
        });
    }

    fn advance_by(&mut self, nanos: u64) {
        let nanos = nanos.min(self.next_deadline().unwrap_or(u64::MAX).saturating_sub(now()));
        let nanos = self.bearable_by_the_others(nanos);
        self.pass_time(nanos);
    }

    /// A step is a nanosecond. Work that only a sleeping thread can stop would take too long at that rate.
    pub(super) fn pass_time_for_work(&mut self, steps: u64) {
        let mut speed = 1;
        let sleeps = |thread: &Thread| matches!(thread.wait.operation, Operation::Sleep | Operation::Continue);
        if !self.clock.is_patient() && timers(&self.threads).any(|(_, thread)| sleeps(thread)) {
            self.clock.quanta_while_asleep += 1;
            speed += self.clock.quanta_while_asleep / 4;
        }
        self.advance_by(steps * speed);
    }

    /// Otherwise work of less than a quantum would seem to take no time.
    fn pass_time_for_the_quantum_so_far(&mut self) {
        let me = self.me_mut();
        let made = QUANTUM.saturating_sub(me.quantum_ends.saturating_sub(me.steps));
        let untimed = made.saturating_sub(me.quantum.timed_steps);
        me.quantum.timed_steps += untimed;
        self.advance_by(untimed);
    }

    /// A patient yield takes a microsecond, as a real one does. Hurried ones grow, to reach any deadline soon.
    pub(super) fn pass_time_for_spinning(&mut self, yields: u64) {
        self.advance_by(if self.clock.is_patient() { 1_000 } else { 100 * yields });
    }

    /// A footprint should show the paths that a test takes at other times of day, so each run begins at another.
    pub(super) fn pass_time_between_runs(&mut self) {
        if let (None, Some(pauses)) = (self.next_deadline(), &mut self.clock.pauses) {
            let pause = pauses.next() % LONGEST_PAUSE_BETWEEN_RUNS;
            self.pass_time(pause);
            self.clock.note_progress();
        }
    }
}

impl Turn {
    /// What test code reads on a clock. None for a clock that stays real, or if the round has left control.
    pub fn read_clock(mut self, clock: Option<ClockKind>) -> Option<u64> {
        board::progress().used_clock.store(1, Relaxed);
        self = self.moment(0, MomentKind::Reading)?;
        self.emit(Event::ReadsClock);
        // A loop that watches the clock is a spin loop.
        self = self.note_poll(0, 0)?;
        self.keep_pace_with_children();
        self.may_read_late();
        self.pass_time_for_the_quantum_so_far();
        self.pass_time(NANOS_PER_READING);
        if clock == Some(ClockKind::Wall) {
            self.before_reading_the_wall_clock();
        }
        Some(shown(clock?))
    }
}
