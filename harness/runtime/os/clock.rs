//! Translates between libc's clocks and times, and the model's.

use super::raw;
pub use crate::model::clock::now;
use crate::model::clock::{self, ClockKind};
use crate::model::turn::{self, Turn};
use libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, CLOCK_MONOTONIC_RAW};
use libc::{CLOCK_REALTIME, CLOCK_REALTIME_COARSE, clockid_t, timespec};

/// None for a clock that stays real, such as CPU time.
pub fn kind_of(clock: clockid_t) -> Option<ClockKind> {
    match clock {
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE => Some(ClockKind::Wall),
        CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => Some(ClockKind::Monotonic),
        _ => None,
    }
}

pub fn id_of(clock: ClockKind) -> clockid_t {
    match clock {
        ClockKind::Monotonic => CLOCK_MONOTONIC,
        ClockKind::Wall => CLOCK_REALTIME,
    }
}

/// What a clock shows. None while it is real.
pub fn shown(clock: clockid_t) -> Option<u64> {
    kind_of(clock).filter(|_| turn::has_begun()).map(clock::shown)
}

/// The clock that an absolute time is on, for calls that do not say.
pub fn clock_of(time: u64) -> clockid_t {
    id_of(clock::clock_of(time))
}

/// Turns an absolute time that the program computed into one that the kernel's clock will reach.
pub fn to_real(clock: clockid_t, time: &timespec) -> timespec {
    let Some(shown) = shown(clock) else { return *time };
    raw::timespec(raw::now(clock).saturating_add(raw::nanos(time).saturating_sub(shown)).min(i64::MAX as u64))
}

/// The deadline of a wait until the clock shows this time.
pub fn deadline_at(turn: &Turn, clock: clockid_t, time: &timespec) -> u64 {
    let shown = kind_of(clock).map_or_else(|| raw::now(clock), crate::model::clock::shown);
    turn.deadline_after(raw::nanos(time).saturating_sub(shown))
}
