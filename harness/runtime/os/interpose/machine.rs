//! What a program could learn about the machine, fixed so that a round repeats on another.

use super::{as_errno, interpose};
use crate::model::turn::Turn;
use crate::os::sys::Cores;
use crate::os::{raw, reuse};
use std::ffi::{c_int, c_long};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Enough for a thread pool to race with itself.
const CORES: usize = 4;

static IS_MADE_UP: AtomicBool = AtomicBool::new(false);
static ALLOWED: OnceLock<Cores> = OnceLock::new();

/// Pins the round to the core it is on: handing the turn to a thread there needs no second core to wake.
/// Fibers share a core anyway.
pub fn begin(real_cores: bool) {
    if real_cores {
        return;
    }
    IS_MADE_UP.store(true, Relaxed);
    if reuse::is_reused() {
        return;
    }
    ALLOWED.get_or_init(Cores::allowed);
    // SAFETY: the call takes no arguments.
    if let Ok(core) = usize::try_from(unsafe { sched_getcpu::real() }) {
        Cores::of([core]).confine_this_thread();
    }
}

fn is_made_up() -> bool {
    IS_MADE_UP.load(Relaxed)
}

pub fn note_entropy() {
    if Turn::in_test_code().is_some() {
        crate::os::board::progress().used_entropy.store(1, Relaxed);
    }
}

pub fn unpin() {
    ALLOWED.get().inspect(|cores| cores.confine_this_thread());
}

/// False if the real source has to be asked.
///
/// # Safety
/// The buffer must be null, or writable for `length` bytes.
pub unsafe fn fill_with_entropy(buffer: *mut u8, length: usize) -> bool {
    note_entropy();
    let Some(mut turn) = Turn::take().filter(|_| !buffer.is_null()) else { return false };
    turn.emit(crate::model::event::Event::DrawsEntropy);
    (0..length).for_each(|offset| buffer.add(offset).write(turn.entropy.next() as u8));
    true
}

interpose! {
    fn getrandom(buffer: *mut u8, length: usize, flags: u32) -> isize {
        // Asked for nothing, the kernel only judges the flags.
        let is_valid = raw::syscall(libc::SYS_getrandom, [0, 0, flags as usize]) != -libc::EINVAL as isize;
        if is_valid && fill_with_entropy(buffer, length) {
            return length as isize;
        }
        as_errno(raw::syscall(libc::SYS_getrandom, [buffer as usize, length, flags as usize]))
    }
    fn getentropy(buffer: *mut u8, length: usize) -> c_int {
        if length <= 256 && fill_with_entropy(buffer, length) { 0 } else { getentropy::real(buffer, length) }
    }
    fn sched_getaffinity(pid: c_int, size: usize, set: *mut u8) -> c_int {
        if !is_made_up() || size == 0 || size % 8 != 0 || set.is_null() {
            return sched_getaffinity::real(pid, size, set);
        }
        set.write_bytes(0, size);
        set.write((1 << CORES) - 1);
        0
    }
    // The made-up cores may not exist, and the round has to stay on its one real core.
    fn sched_setaffinity(pid: c_int, size: usize, set: *const u8) -> c_int {
        if is_made_up() { 0 } else { sched_setaffinity::real(pid, size, set) }
    }
    fn pthread_setaffinity_np(thread: usize, size: usize, set: *const u8) -> c_int {
        if is_made_up() { 0 } else { pthread_setaffinity_np::real(thread, size, set) }
    }
    fn pthread_getaffinity_np(thread: usize, size: usize, set: *mut u8) -> c_int {
        let error = pthread_getaffinity_np::real(thread, size, set);
        if error == 0 && is_made_up() { sched_getaffinity(0, size, set) } else { error }
    }
    fn sched_getcpu() -> c_int {
        if is_made_up() { 0 } else { sched_getcpu::real() }
    }
    fn get_nprocs() -> c_int {
        sysconf(libc::_SC_NPROCESSORS_ONLN) as c_int
    }
    fn sysconf(name: c_int) -> c_long {
        let counts_cores = name == libc::_SC_NPROCESSORS_ONLN || name == libc::_SC_NPROCESSORS_CONF;
        if counts_cores && is_made_up() { CORES as c_long } else { sysconf::real(name) }
    }
}
