//! Clocks and sleeps.

use super::{fail, interpose, signals};
use crate::model::event::Event;
use crate::model::turn::{self, Turn};
use crate::os::clock;
use crate::os::raw;
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, TIMER_ABSTIME, clockid_t, itimerspec, timespec, timeval};
use std::ffi::{c_int, c_void};

fn read(clock: clockid_t) -> Option<u64> {
    Turn::in_test_code().and_then(|turn| turn.read_clock(clock::kind_of(clock))).or_else(|| clock::shown(clock))
}

/// Makes a real call that sets a timer, with an absolute time moved to the kernel's clock.
///
/// # Safety
/// The setting must be null or readable.
unsafe fn with_real_setting(
    flags: c_int,
    setting: *const itimerspec,
    call: impl FnOnce(*const itimerspec) -> c_int,
) -> c_int {
    let is_absolute = |time| flags & TIMER_ABSTIME != 0 && raw::is_valid(time) && raw::nanos(time) != 0;
    match setting.as_ref() {
        Some(given @ itimerspec { it_value: time, .. }) if is_absolute(time) => {
            call(&itimerspec { it_value: clock::to_real(clock::clock_of(raw::nanos(time)), time), ..*given })
        }
        _ => call(setting),
    }
}

interpose! {
    fn clock_gettime(clock: clockid_t, out: *mut timespec) -> c_int {
        let Some(nanos) = read(clock).filter(|_| !out.is_null()) else { return clock_gettime::real(clock, out) };
        *out = raw::timespec(nanos);
        0
    }
    fn gettimeofday(out: *mut timeval, zone: *mut c_void) -> c_int {
        let Some(nanos) = read(CLOCK_REALTIME).filter(|_| !out.is_null()) else { return gettimeofday::real(out, zone) };
        if !zone.is_null() {
            gettimeofday::real(out, zone);
        }
        let time = raw::timespec(nanos);
        *out = timeval { tv_sec: time.tv_sec, tv_usec: time.tv_nsec / 1000 };
        0
    }
    fn time(out: *mut i64) -> i64 {
        let Some(nanos) = read(CLOCK_REALTIME) else { return time::real(out) };
        let seconds = raw::timespec(nanos).tv_sec;
        if !out.is_null() {
            *out = seconds;
        }
        seconds
    }

    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int {
        let is_virtual = [CLOCK_REALTIME, CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME].contains(&clock);
        if !is_virtual || !time.as_ref().is_some_and(raw::is_valid) {
            return clock_nanosleep::real(clock, flags, time, left);
        }
        let (absolute, mut time) = (flags & TIMER_ABSTIME != 0, *time);
        if let Some(turn) = Turn::take() {
            let deadline = if absolute { clock::deadline_at(&turn, clock, &time) } else { turn.deadline_after(raw::nanos(&time)) };
            if turn.sleep_until(Some(deadline)).is_some() {
                return 0;
            } else if !absolute {
                time = raw::timespec(deadline.saturating_sub(clock::now()));
            }
        }
        clock_nanosleep::real(clock, flags, &if absolute { clock::to_real(clock, &time) } else { time }, left)
    }
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
        match clock_nanosleep(CLOCK_MONOTONIC, 0, time, left) {
            0 => 0,
            error => fail(error),
        }
    }
    fn usleep(micros: u32) -> c_int {
        nanosleep(&raw::timespec(u64::from(micros) * 1000), std::ptr::null_mut())
    }
    fn sleep(seconds: u32) -> u32 {
        let mut left = raw::timespec(0);
        nanosleep(&raw::timespec(u64::from(seconds) * 1_000_000_000), &mut left);
        left.tv_sec as u32
    }
    fn pause() -> c_int {
        // With no handler, only a request to cancel the thread can end it.
        drop(Turn::take().filter(|_| !signals::has_any_handler()).and_then(|turn| turn.sleep_until(None)));
        pause::real()
    }

    fn timerfd_settime(timer: c_int, flags: c_int, setting: *const itimerspec, old: *mut itimerspec) -> c_int {
        if setting.as_ref().is_some_and(|setting| raw::nanos(&setting.it_value) != 0) {
            turn::leave_control("the test sets a timer in the kernel");
        }
        with_real_setting(flags, setting, |setting| timerfd_settime::real(timer, flags, setting, old))
    }
    fn timer_settime(timer: *mut c_void, flags: c_int, setting: *const itimerspec, old: *mut itimerspec) -> c_int {
        turn::emit(Event::Unseen { name: b"timer_settime" });
        with_real_setting(flags, setting, |setting| timer_settime::real(timer, flags, setting, old))
    }
}
