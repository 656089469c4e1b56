//! Keeps virtual time consistent with the real time that a test can learn from files and child processes.
//!
//! - Once the test has changed a file or read its times, the wall clock is set forward to the kernel's at each reading
//!   and each sleep. So a file that was just written is never in the future, and a sleep counts from after that write.
//! - Before a file is changed or a child is started, the round waits until the kernel's wall clock has made up for
//!   skipped sleeps. So a new file does not look old.
//! - While a child may live, all clocks move at least as fast as real ones.
//!
//! A test that does none of this sees a time that follows from the schedule alone.

use super::clock::ClockKind;
use super::execution::Execution;
use super::platform::{Os, Platform};
use super::turn::Turn;

/// Real time that a round spends on such waits. Past it, a failure is left to the supervisor's patient clock.
const HURRIED_CATCHING_UP: u64 = 250_000_000;
const PATIENT_CATCHING_UP: u64 = 5_000_000_000;

#[derive(Default)]
pub struct RealTime {
    /// The test has a file's or a child's word for the time, to compare with our wall clock.
    is_known: bool,
    has_read_wall_clock: bool,
    caught_up_for: u64,
    /// While there may be children: the real monotonic time and our own, when the last one was started.
    keeps_pace_since: Option<(u64, u64)>,
}

impl Execution {
    pub fn note_file_times(&mut self) {
        self.real_time.is_known = true;
    }

    pub(super) fn before_reading_the_wall_clock(&mut self) {
        self.real_time.has_read_wall_clock = true;
        self.keep_the_wall_clock_up();
    }

    pub(super) fn keep_the_wall_clock_up(&mut self) {
        if self.real_time.is_known {
            self.clock.set_wall(self.clock.wall().max(Os::now(ClockKind::Wall)));
        }
    }

    pub(super) fn keep_pace_with_children(&mut self) {
        let Some((real, own)) = self.real_time.keeps_pace_since else { return };
        if !Os::has_children() {
            self.real_time.keeps_pace_since = None;
        }
        self.note_outside_influence();
        let earliest = own + (Os::now(ClockKind::Monotonic) - real);
        self.pass_time(earliest.saturating_sub(self.clock.now()));
    }
}

impl Turn {
    pub(super) fn before_starting_a_child(&mut self) {
        self.note_outside_influence();
        self.keep_pace_with_children();
        self.before_changing_a_file();
        self.real_time.keeps_pace_since = Some((Os::now(ClockKind::Monotonic), self.clock.now()));
    }

    pub fn before_writing_to_a_descriptor(&mut self) {
        if self.real_time.is_known {
            self.before_changing_a_file();
        }
    }

    pub fn before_changing_a_file(&mut self) {
        let real = Os::now(ClockKind::Wall);
        let lead = self.clock.wall().saturating_sub(real);
        let allowed = if self.clock.is_patient() { PATIENT_CATCHING_UP } else { HURRIED_CATCHING_UP };
        if !self.real_time.is_known && !self.real_time.has_read_wall_clock {
            // Nobody has seen our wall clock yet, so it can be set back.
            self.clock.set_wall(real);
        } else if lead > 0 && self.real_time.caught_up_for + lead <= allowed {
            self.real_time.caught_up_for += lead;
            self.waiting_for_real(|_| Os::poll(&mut [], lead));
        }
        self.real_time.is_known = true;
    }
}
