//! Waiting for other threads: condition variables, barriers and `pthread_once`.

use super::locks::{self, Deadline, lock_mutex, pthread_mutex_unlock, release};
use super::memory::POISON;
use super::{cancellation, interpose};
use crate::model::event::{Event, Object};
use crate::model::threads::Wait;
use crate::model::turn::{self, Turn};
use crate::os::clock;
use crate::os::raw;
use crate::protocol::Operation;
use libc::{CLOCK_REALTIME, EBUSY, ETIMEDOUT, clockid_t, timespec};
use libc::{pthread_cond_t as Cond, pthread_mutex_t as Mutex};
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

/// Where in a condition variable glibc counts its waiters.
const OFFSET_OF_WAITERS: usize = 32;

/// None if the real call has to be made instead. Leaving control during the wait is a spurious wake-up.
///
/// # Safety
/// The condition and the mutex must be initialised, and this thread must hold the mutex.
unsafe fn wait_on(condition: *mut Cond, mutex: *mut Mutex, deadline: Deadline) -> Option<c_int> {
    cancellation::deferring(|| unlock_wait_and_lock(condition, mutex, deadline))
}

/// # Safety
/// As for [`wait_on`].
unsafe fn unlock_wait_and_lock(condition: *mut Cond, mutex: *mut Mutex, deadline: Deadline) -> Option<c_int> {
    let mut turn = Turn::take()?.before_call(Operation::Wait, condition as usize, true)?.cancellation_point()?;
    // Only now is the condition used. It may be freed as soon as this thread has been woken.
    turn.uses_lock(condition as usize);
    if !turn.unlocks_a_stand_in(mutex as usize) {
        let error = if turn.uses_lock(mutex as usize) { pthread_mutex_unlock::real(mutex) } else { 0 };
        if error != 0 {
            return Some(error);
        }
        turn.emit(Event::Release(Object::Memory(mutex as usize)));
        turn.emit(Event::Unlocked(mutex as usize));
        turn.wake(mutex as usize, u32::MAX, usize::MAX);
    }
    let deadline = deadline.map(|(clock, time)| clock::deadline_at(&turn, clock, &time));
    if turn.wakes_spuriously() {
        drop(turn);
        return Some(lock_mutex(mutex));
    }
    let (mut timed_out, mut is_cancelled) = (false, false);
    turn.me_mut().cancellation.has_ended_a_wait = false;
    if let Some(mut turn) = turn.block(Wait::on(Operation::Wait, condition as usize, deadline).cancellable()) {
        (timed_out, is_cancelled) = (turn.timed_out(), turn.me().cancellation.has_ended_a_wait);
        if !timed_out && !is_cancelled {
            turn.emit(Event::Acquire(Object::Memory(condition as usize)));
        }
    }
    let error = lock_mutex(mutex);
    // Cleanup handlers run with the mutex held. A thread that a signal woke first returns, so that none is lost.
    if is_cancelled {
        drop(Turn::take().and_then(Turn::cancellation_point));
    }
    Some(if error == 0 && timed_out { ETIMEDOUT } else { error })
}

/// # Safety
/// The pointers must be valid for `pthread_cond_timedwait`.
unsafe fn wait_until(
    condition: *mut Cond,
    mutex: *mut Mutex,
    (clock, time): (clockid_t, *const timespec),
    real: impl FnOnce(*const timespec) -> c_int,
) -> c_int {
    let modelled = locks::deadline(clock, time).ok().and_then(|deadline| wait_on(condition, mutex, deadline));
    modelled.unwrap_or_else(|| locks::with_real_time(clock, time, real))
}

/// # Safety
/// The condition must be readable.
unsafe fn notify(condition: *mut Cond, most: usize, real: unsafe fn(*mut Cond) -> c_int) -> c_int {
    // libc would take poison for waiters and wait for them, which is a hang with no replay in place of the finding.
    let may_be_poison = Turn::take().is_some_and(|turn| turn.reuses_blocks());
    let is_poison = || condition.cast::<[u8; 8]>().byte_add(OFFSET_OF_WAITERS).read_volatile() == [POISON; 8];
    release(Operation::Wake, condition, most, || if may_be_poison && is_poison() { 0 } else { real(condition) })
}

/// `pthread_barrier_t` as glibc uses it, and the word at its end that glibc leaves alone.
#[repr(C)]
pub struct Barrier {
    counters: [u32; 2],
    parties: u32,
    more: [u32; 3],
    newest_waiter: *const Waiter,
}

/// Lies on the stack of a thread at a barrier. It tells that thread, should the round leave control before its next
/// turn, that the others have gone on. It also orders the thread after them, since the barrier may be freed by then.
struct Waiter {
    is_released: AtomicBool,
    older: *const Waiter,
}

/// None if the real call has to be made instead.
///
/// # Safety
/// The barrier must be initialised.
unsafe fn wait_at_barrier(barrier: *mut Barrier) -> Option<c_int> {
    if cancellation::is_asynchronous() {
        // It could unwind while the barrier points at its stack.
        turn::leave_control("a thread that can be cancelled at any moment waits at a barrier");
    }
    let (address, object) = (barrier as usize, Object::Memory(barrier as usize));
    let mut turn = Turn::take()?.before_call(Operation::Wait, address, true)?;
    if !turn.uses_lock(address) {
        return Some(0);
    }
    turn.emit(Event::Release(object));
    let others = (*barrier).parties as usize - 1;
    if turn.threads.blocked().filter(|thread| thread.wait.address == address).count() == others {
        turn.emit(Event::Acquire(object));
        let mut waiter = (*barrier).newest_waiter;
        for _ in 0..others {
            let older = (*waiter).older;
            turn.emit(Event::Release(Object::Memory(waiter as usize)));
            (*waiter).is_released.store(true, SeqCst);
            waiter = older;
        }
        turn.wake(address, u32::MAX, others);
        return Some(libc::PTHREAD_BARRIER_SERIAL_THREAD);
    }
    let me = Waiter { is_released: AtomicBool::new(false), older: (*barrier).newest_waiter };
    (*barrier).newest_waiter = &me;
    if let Some(mut turn) = turn.block(Wait::on(Operation::Wait, address, None)) {
        turn.emit(Event::Acquire(Object::Memory(&raw const me as usize)));
    }
    me.is_released.load(SeqCst).then_some(0)
}

/// Wakes the threads that wait for a `pthread_once`, even when its routine throws.
struct OnceRunning(*mut c_int);

impl Drop for OnceRunning {
    fn drop(&mut self) {
        release(Operation::Unlock, self.0, usize::MAX, || 0);
    }
}

interpose! {
    fn pthread_cond_wait(condition: *mut Cond, mutex: *mut Mutex) -> c_int {
        wait_on(condition, mutex, None).unwrap_or_else(|| pthread_cond_wait::real(condition, mutex))
    }
    fn pthread_cond_timedwait(condition: *mut Cond, mutex: *mut Mutex, time: *const timespec) -> c_int {
        let clock = time.as_ref().map_or(CLOCK_REALTIME, |time| clock::clock_of(raw::nanos(time)));
        wait_until(condition, mutex, (clock, time), |time| pthread_cond_timedwait::real(condition, mutex, time))
    }
    fn pthread_cond_clockwait(condition: *mut Cond, mutex: *mut Mutex, clock: clockid_t, time: *const timespec) -> c_int {
        wait_until(condition, mutex, (clock, time), |time| pthread_cond_clockwait::real(condition, mutex, clock, time))
    }
    fn pthread_cond_signal(condition: *mut Cond) -> c_int {
        notify(condition, 1, pthread_cond_signal::real)
    }
    fn pthread_cond_broadcast(condition: *mut Cond) -> c_int {
        notify(condition, usize::MAX, pthread_cond_broadcast::real)
    }

    fn pthread_barrier_wait(barrier: *mut Barrier) -> c_int {
        wait_at_barrier(barrier).unwrap_or_else(|| pthread_barrier_wait::real(barrier))
    }

    fn pthread_once(once: *mut c_int, routine: usize) -> c_int {
        // Poison reads as done, and that path uses nothing.
        if let Some(mut turn) = Turn::take() {
            if turn.has_been_freed(once as usize) {
                turn.uses_lock(once as usize);
            }
        }
        // glibc sets the lowest bit while a routine runs, and the next when one has finished.
        let state = || once.read_volatile();
        if state() & 2 == 0 && locks::acquire(once, None, |_: &mut Turn| if state() & 1 == 0 { 0 } else { EBUSY }).is_some() {
            // The step after `acquire` may have let another thread in, but nothing comes between these two.
            while state() & 1 != 0 && Turn::take().and_then(|turn| turn.block(Wait::on(Operation::Lock, once as usize, None))).is_some() {}
            turn::emit(Event::Acquire(Object::Memory(once as usize)));
            let _running = OnceRunning(once);
            let result = pthread_once::real(once, routine);
            // Other threads can see that it is done, from the step that wakes them on.
            turn::emit(Event::Release(Object::Memory(once as usize)));
            return result;
        }
        turn::emit(Event::Acquire(Object::Memory(once as usize)));
        pthread_once::real(once, routine)
    }
}
