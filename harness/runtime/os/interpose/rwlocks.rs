//! Read-write locks. A writer that waits with the scheduler is unknown to the real lock, so its precedence is kept here.
//!
//! Writers release the lock's address, and readers the next byte's. Only writers acquire both, so two readers are
//! not ordered.

use super::interpose;
use super::locks::{self, Attempt};
use crate::model::event::{Event, Locking, Object};
use crate::model::threads::Wait;
use crate::model::turn::Turn;
use crate::os::raw;
use crate::protocol::Operation;
use libc::{CLOCK_REALTIME, EBUSY, EDEADLK, clockid_t, timespec};
use std::ffi::c_int;
use std::ptr::null;

/// `pthread_rwlock_t` as glibc's headers lay it out. Static initialisers make that part of its ABI.
#[repr(C)]
pub struct RwLock {
    counters: [u32; 6],
    /// The kernel's id of the thread that holds it for writing.
    writer: u32,
    unused: [u32; 5],
    kind: u32,
}

/// `PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP`. glibc lets readers in first under every other kind.
const PREFERS_WRITERS: u32 = 2;

/// The numbers are the bits of a thread's wait.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Reader = 1,
    Writer = 2,
}

impl Role {
    fn locking(self) -> Locking {
        if self == Self::Reader { Locking::Shared } else { Locking::Exclusive }
    }
}

fn readers_of(lock: *mut RwLock) -> Object {
    Object::Memory(lock as usize + 1)
}

fn has_waiting_writer(turn: &Turn, lock: *mut RwLock) -> bool {
    turn.threads.live().any(|thread| thread.wait.address == lock as usize && thread.wait.bits == Role::Writer as u32)
}

/// # Safety
/// The lock must be initialised for as long as the result is used.
unsafe fn attempt(lock: *mut RwLock, role: Role) -> impl Attempt {
    move |turn: &mut Turn| match role {
        Role::Reader if (*lock).kind == PREFERS_WRITERS && has_waiting_writer(turn, lock) => EBUSY,
        Role::Reader => pthread_rwlock_tryrdlock::real(lock),
        Role::Writer => {
            let result = pthread_rwlock_trywrlock::real(lock);
            if result == 0 {
                turn.emit(Event::Acquire(readers_of(lock)));
            }
            result
        }
    }
}

/// `real` is the call that was asked for.
///
/// # Safety
/// The lock must be initialised, and the time null or readable.
unsafe fn acquire(
    lock: *mut RwLock,
    role: Role,
    (clock, time): (clockid_t, *const timespec),
    real: impl FnOnce(*const timespec) -> c_int,
) -> c_int {
    let Ok(deadline) = locks::deadline(clock, time) else { return libc::EINVAL };
    let try_lock = locks::announced(lock, role.locking(), time, attempt(lock, role));
    let is_mine = || (*lock).writer != 0 && (*lock).writer == raw::thread_id();
    locks::unless_open(lock, || {
        let modelled =
            locks::acquire_as(Wait { bits: role as u32, ..locks::wait_for(lock) }, deadline, |turn: &mut Turn| {
                if is_mine() { EDEADLK } else { try_lock(turn) }
            });
        if let Some(mut turn) = Turn::take().filter(|_| role == Role::Writer && modelled == Some(libc::ETIMEDOUT)) {
            turn.wake(lock as usize, Role::Reader as u32, usize::MAX);
        }
        modelled.unwrap_or_else(|| locks::with_real_time(clock, time, real))
    })
}

/// # Safety
/// The lock must be initialised.
unsafe fn try_once(lock: *mut RwLock, role: Role, real: unsafe fn(*mut RwLock) -> c_int) -> c_int {
    let attempt = locks::announced(lock, role.locking().tried(), null(), attempt(lock, role));
    locks::unless_open(lock, || locks::try_once(lock, attempt).unwrap_or_else(|| real(lock)))
}

interpose! {
    fn pthread_rwlock_rdlock(lock: *mut RwLock) -> c_int {
        acquire(lock, Role::Reader, (CLOCK_REALTIME, null()), |_| pthread_rwlock_rdlock::real(lock))
    }
    fn pthread_rwlock_wrlock(lock: *mut RwLock) -> c_int {
        acquire(lock, Role::Writer, (CLOCK_REALTIME, null()), |_| pthread_rwlock_wrlock::real(lock))
    }
    fn pthread_rwlock_tryrdlock(lock: *mut RwLock) -> c_int {
        try_once(lock, Role::Reader, pthread_rwlock_tryrdlock::real)
    }
    fn pthread_rwlock_trywrlock(lock: *mut RwLock) -> c_int {
        try_once(lock, Role::Writer, pthread_rwlock_trywrlock::real)
    }
    fn pthread_rwlock_clockrdlock(lock: *mut RwLock, clock: clockid_t, time: *const timespec) -> c_int {
        acquire(lock, Role::Reader, (clock, time), |time| pthread_rwlock_clockrdlock::real(lock, clock, time))
    }
    fn pthread_rwlock_clockwrlock(lock: *mut RwLock, clock: clockid_t, time: *const timespec) -> c_int {
        acquire(lock, Role::Writer, (clock, time), |time| pthread_rwlock_clockwrlock::real(lock, clock, time))
    }
    fn pthread_rwlock_timedrdlock(lock: *mut RwLock, time: *const timespec) -> c_int {
        acquire(lock, Role::Reader, (CLOCK_REALTIME, time), |time| pthread_rwlock_timedrdlock::real(lock, time))
    }
    fn pthread_rwlock_timedwrlock(lock: *mut RwLock, time: *const timespec) -> c_int {
        acquire(lock, Role::Writer, (CLOCK_REALTIME, time), |time| pthread_rwlock_timedwrlock::real(lock, time))
    }
    fn pthread_rwlock_unlock(lock: *mut RwLock) -> c_int {
        let order = if (*lock).writer == 0 { readers_of(lock) } else { Object::Memory(lock as usize) };
        locks::release_through(order, Operation::Unlock, lock, usize::MAX, || pthread_rwlock_unlock::real(lock))
    }
}
