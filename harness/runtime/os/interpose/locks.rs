//! POSIX locks. glibc's own go straight to the kernel, so each is rebuilt from its `try` form.
//! The real object always holds the real state, which is what lets a round leave control at any time.

use super::{Word, fail, interpose};
use crate::model::chooser::Interest;
use crate::model::event::{Event, Locking, Object};
use crate::model::threads::Wait;
use crate::model::turn::{self, Turn};
use crate::os::clock;
use crate::os::raw;
use crate::protocol::{Operation, Weakening};
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, EBUSY, EOWNERDEAD, ETIMEDOUT, clockid_t, timespec};
use libc::{pthread_mutex_t as Mutex, sem_t as Semaphore};
use std::ffi::c_int;
use std::ptr::null;

/// None is a wait without end.
pub type Deadline = Option<(clockid_t, timespec)>;

pub fn is_valid_clock(clock: clockid_t) -> bool {
    clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC
}

/// The error is for a time or a clock that glibc refuses without waiting. A null time is no deadline, as it is there.
///
/// # Safety
/// `time` must be null or readable.
pub unsafe fn deadline(clock: clockid_t, time: *const timespec) -> Result<Deadline, ()> {
    match time.as_ref() {
        Some(time) if !is_valid_clock(clock) || !(0..1_000_000_000).contains(&time.tv_nsec) => Err(()),
        time => Ok(time.map(|time| (clock, *time))),
    }
}

/// Makes a real call, with the deadline moved to the kernel's clock.
///
/// # Safety
/// `time` must be null or readable.
pub unsafe fn with_real_time(
    clock: clockid_t,
    time: *const timespec,
    call: impl FnOnce(*const timespec) -> c_int,
) -> c_int {
    match deadline(clock, time) {
        Ok(Some((clock, time))) => call(&clock::to_real(clock, &time)),
        _ => call(time),
    }
}

/// How to get a lock without waiting. It answers `EBUSY` if the thread has to wait.
pub trait Attempt: Fn(&mut Turn) -> c_int {}
impl<F: Fn(&mut Turn) -> c_int> Attempt for F {}

/// Tells the model of the lock if the attempt gets it. With a `time` that is not null, the call would have given up.
pub fn announced<T>(lock: *mut T, how: Locking, time: *const timespec, attempt: impl Attempt) -> impl Attempt {
    move |turn: &mut Turn| {
        let result = attempt(turn);
        if result == 0 || result == EOWNERDEAD {
            turn.emit(Event::Locked(lock as usize, if time.is_null() { how } else { how.tried() }));
        }
        result
    }
}

/// For an attempt on a lock without readers, by a call that waits for as long as it takes.
fn waiting<T>(lock: *mut T, attempt: impl Attempt) -> impl Attempt {
    announced(lock, Locking::Exclusive, null(), attempt)
}

fn trying<T>(lock: *mut T, attempt: impl Attempt) -> impl Attempt {
    announced(lock, Locking::TriedExclusive, null(), attempt)
}

fn attempt_and_order(turn: &mut Turn, lock: usize, attempt: &impl Attempt) -> c_int {
    let result = if turn.uses_lock(lock) { attempt(turn) } else { 0 };
    if result == 0 || result == EOWNERDEAD {
        turn.emit(Event::Acquire(Object::Memory(lock)));
    }
    result
}

/// Makes a call that takes a lock, unless a mutant has that lock exclude no one.
#[inline(always)]
pub fn unless_open<T>(lock: *mut T, call: impl FnOnce() -> c_int) -> c_int {
    let is_open = Turn::in_test_code().is_some_and(|mut turn| {
        turn.emit(Event::CallsToLock);
        turn.locks_a_stand_in(lock as usize)
    });
    if is_open { 0 } else { call() }
}

/// # Safety
/// The mutex must be initialised.
pub unsafe fn lock_mutex(mutex: *mut Mutex) -> c_int {
    acquire(mutex, None, waiting(mutex, try_mutex(mutex))).unwrap_or_else(|| pthread_mutex_lock::real(mutex))
}

/// Tries until the lock is no longer busy. None if the real call has to be made instead.
pub fn acquire<T>(lock: *mut T, deadline: Deadline, attempt: impl Attempt) -> Option<c_int> {
    acquire_as(wait_for(lock), deadline, attempt)
}

pub fn wait_for<T>(lock: *mut T) -> Wait {
    Wait::on(Operation::Lock, lock as usize, None)
}

/// From its first wait until it has the lock or gives up, the thread has this `wait`, by whose bits others can tell
/// what it wants.
pub fn acquire_as(wait: Wait, deadline: Deadline, attempt: impl Attempt) -> Option<c_int> {
    let (mut turn, lock) = (Turn::take()?, wait.address);
    let may_be_cancelled =
        |turn: Turn| if wait.is_a_cancellation_point { turn.cancellation_point() } else { Some(turn) };
    let point = turn.point(Operation::Lock, lock);
    turn = may_be_cancelled(turn.before(&point)?)?;
    let deadline = deadline.map(|(clock, time)| clock::deadline_at(&turn, clock, &time));
    let mut result = attempt_and_order(&mut turn, lock, &attempt);
    while result == EBUSY {
        turn = may_be_cancelled(turn.block(Wait { deadline, ..wait })?)?;
        let timed_out = turn.timed_out();
        // Another process wakes nobody when it unlocks.
        if !timed_out || raw::has_children() {
            result = attempt_and_order(&mut turn, lock, &attempt);
        }
        if timed_out && result == EBUSY {
            result = ETIMEDOUT;
        }
    }
    turn.me_mut().wait.bits = u32::MAX;
    if result != ETIMEDOUT {
        turn.after(&point, None);
    }
    Some(result)
}

/// None if the real call has to be made instead.
pub fn try_once<T>(lock: *mut T, attempt: impl Attempt) -> Option<c_int> {
    let mut turn = Turn::take()?.before_call(Operation::Lock, lock as usize, false)?;
    let result = attempt_and_order(&mut turn, lock as usize, &attempt);
    if result != 0 {
        turn.note_poll(lock as usize, 0);
    }
    Some(result)
}

/// As `acquire_as`, for a call with a time. `real` is that call, which is also left to judge a bad time.
///
/// # Safety
/// The time must be null or readable.
unsafe fn acquire_by(
    wait: Wait,
    (clock, time): (clockid_t, *const timespec),
    attempt: impl Attempt,
    real: impl Fn(*const timespec) -> c_int,
) -> c_int {
    let modelled = match deadline(clock, time) {
        Ok(deadline) => acquire_as(wait, deadline, attempt),
        Err(()) => try_once(wait.address as *mut u8, |_: &mut Turn| real(time)),
    };
    modelled.unwrap_or_else(|| with_real_time(clock, time, real))
}

/// Makes the real call, and wakes up to `most` of the threads that the scheduler holds on the object.
pub fn release<T>(operation: Operation, object: *mut T, most: usize, real: impl Fn() -> c_int) -> c_int {
    release_through(Object::Memory(object as usize), operation, object, most, real)
}

pub fn release_through<T>(
    order: Object,
    operation: Operation,
    object: *mut T,
    most: usize,
    real: impl Fn() -> c_int,
) -> c_int {
    let Some(turn) = Turn::take() else {
        if operation == Operation::Wake && turn::in_control() {
            turn::leave_control("a signal handler or an unknown thread woke another");
        }
        return real();
    };
    let mut point = turn.point(operation, object as usize);
    point.always = operation == Operation::Wake;
    let Some(mut turn) = turn.before(&point) else { return real() };
    let is_left_out = match operation {
        Operation::Wake => turn.is_weakened(Weakening::LostWake),
        _ => turn.unlocks_a_stand_in(object as usize),
    };
    if is_left_out {
        return 0;
    }
    let exists = turn.uses_lock(object as usize);
    turn.emit(Event::Release(order));
    let result = if exists { real() } else { 0 };
    if result == 0 {
        turn.emit(Event::Unlocked(object as usize));
    }
    let woken = turn.wake(object as usize, u32::MAX, most);
    turn.after(&point, (woken > 0).then_some(Interest::Handover));
    result
}

/// Only a real attempt to lock tells an error-checking mutex that this thread already holds.
///
/// # Safety
/// The mutex must be initialised for as long as the result is used.
unsafe fn try_mutex(mutex: *mut Mutex) -> impl Attempt {
    move |_: &mut Turn| match pthread_mutex_timedlock::real(mutex, &raw::timespec(0)) {
        ETIMEDOUT => EBUSY,
        result => result,
    }
}

/// # Safety
/// The semaphore must be initialised for as long as the result is used.
unsafe fn try_semaphore(semaphore: *mut Semaphore) -> impl Attempt {
    let attempt = move |_: &mut Turn| if sem_trywait::real(semaphore) == 0 { 0 } else { EBUSY };
    announced(semaphore, Locking::Permit, null(), attempt)
}

/// Semaphores answer with `errno`, and the other locks with their result.
fn to_errno(error: c_int) -> c_int {
    if error == 0 { 0 } else { fail(error) }
}

fn from_errno(result: c_int) -> c_int {
    if result == 0 { 0 } else { super::errno() }
}

/// # Safety
/// The stream must be open for as long as the result is used.
unsafe fn try_stream(stream: *mut Word) -> impl Attempt {
    move |_: &mut Turn| if ftrylockfile::real(stream) == 0 { 0 } else { EBUSY }
}

interpose! {
    fn pthread_mutex_lock(mutex: *mut Mutex) -> c_int {
        unless_open(mutex, || lock_mutex(mutex))
    }
    fn pthread_mutex_trylock(mutex: *mut Mutex) -> c_int {
        let real = || pthread_mutex_trylock::real(mutex);
        unless_open(mutex, || try_once(mutex, trying(mutex, |_: &mut Turn| real())).unwrap_or_else(real))
    }
    fn pthread_mutex_timedlock(mutex: *mut Mutex, time: *const timespec) -> c_int {
        let attempt = announced(mutex, Locking::Exclusive, time, try_mutex(mutex));
        let real = |time| pthread_mutex_timedlock::real(mutex, time);
        unless_open(mutex, || acquire_by(wait_for(mutex), (CLOCK_REALTIME, time), attempt, real))
    }
    fn pthread_mutex_clocklock(mutex: *mut Mutex, clock: clockid_t, time: *const timespec) -> c_int {
        let attempt = announced(mutex, Locking::Exclusive, time, try_mutex(mutex));
        let real = |time| pthread_mutex_clocklock::real(mutex, clock, time);
        unless_open(mutex, || acquire_by(wait_for(mutex), (clock, time), attempt, real))
    }
    fn pthread_mutex_unlock(mutex: *mut Mutex) -> c_int {
        release(Operation::Unlock, mutex, usize::MAX, || pthread_mutex_unlock::real(mutex))
    }

    fn pthread_spin_lock(lock: *mut c_int) -> c_int {
        let attempt = waiting(lock, |_: &mut Turn| pthread_spin_trylock::real(lock));
        unless_open(lock, || acquire(lock, None, attempt).unwrap_or_else(|| pthread_spin_lock::real(lock)))
    }
    fn pthread_spin_trylock(lock: *mut c_int) -> c_int {
        let real = || pthread_spin_trylock::real(lock);
        unless_open(lock, || try_once(lock, trying(lock, |_: &mut Turn| real())).unwrap_or_else(real))
    }
    fn pthread_spin_unlock(lock: *mut c_int) -> c_int {
        release(Operation::Unlock, lock, usize::MAX, || pthread_spin_unlock::real(lock))
    }

    fn flockfile(stream: *mut Word) -> () {
        if acquire(stream, None, waiting(stream, try_stream(stream))).is_none() {
            flockfile::real(stream);
        }
    }
    fn ftrylockfile(stream: *mut Word) -> c_int {
        try_once(stream, trying(stream, try_stream(stream))).unwrap_or_else(|| ftrylockfile::real(stream))
    }
    fn funlockfile(stream: *mut Word) -> () {
        release(Operation::Unlock, stream, usize::MAX, || {
            funlockfile::real(stream);
            0
        });
    }

    fn sem_wait(semaphore: *mut Semaphore) -> c_int {
        let modelled = acquire_as(wait_for(semaphore).cancellable(), None, try_semaphore(semaphore));
        to_errno(modelled.unwrap_or_else(|| from_errno(sem_wait::real(semaphore))))
    }
    fn sem_trywait(semaphore: *mut Semaphore) -> c_int {
        let real = || from_errno(sem_trywait::real(semaphore));
        let attempt = announced(semaphore, Locking::Permit, null(), |_: &mut Turn| real());
        to_errno(try_once(semaphore, attempt).unwrap_or_else(real))
    }
    fn sem_clockwait(semaphore: *mut Semaphore, clock: clockid_t, time: *const timespec) -> c_int {
        let real = |time| from_errno(sem_clockwait::real(semaphore, clock, time));
        to_errno(acquire_by(wait_for(semaphore).cancellable(), (clock, time), try_semaphore(semaphore), real))
    }
    fn sem_timedwait(semaphore: *mut Semaphore, time: *const timespec) -> c_int {
        let real = |time| from_errno(sem_timedwait::real(semaphore, time));
        to_errno(acquire_by(wait_for(semaphore).cancellable(), (CLOCK_REALTIME, time), try_semaphore(semaphore), real))
    }
    fn sem_getvalue(semaphore: *mut Semaphore, value: *mut c_int) -> c_int {
        let real = || sem_getvalue::real(semaphore, value);
        let result = try_once(semaphore, |_: &mut Turn| real()).unwrap_or_else(real);
        Turn::take().and_then(|turn| turn.note_poll(semaphore as usize, *value as u64));
        result
    }
    fn sem_post(semaphore: *mut Semaphore) -> c_int {
        release(Operation::Wake, semaphore, usize::MAX, || sem_post::real(semaphore))
    }
}
