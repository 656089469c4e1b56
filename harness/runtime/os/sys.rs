//! Small wrappers over the kernel that several modules share.

use crate::barrier::Futex;
use std::ffi::CStr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Goes through libc's `syscall`, so under `explore` the scheduler sees it.
impl Futex for AtomicU32 {
    fn load(&self) -> u32 {
        self.load(Relaxed)
    }
    fn fetch_add(&self, amount: u32) -> u32 {
        self.fetch_add(amount, Relaxed)
    }
    fn fetch_or(&self, bits: u32) {
        self.fetch_or(bits, Relaxed);
    }
    fn wait(&self, expected: u32) {
        futex(self, libc::FUTEX_WAIT, expected)
    }
    fn wake_all(&self) {
        futex(self, libc::FUTEX_WAKE, i32::MAX as u32)
    }
}

fn futex(word: &AtomicU32, operation: i32, value: u32) {
    let no_timeout = std::ptr::null::<libc::timespec>();
    // SAFETY: the word is a live, aligned u32, which is all that the kernel reads.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, no_timeout) };
}

/// Ends the process without exit handlers, which would race with threads that a test left running.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// The CPU time that all this process's threads have taken so far, in nanoseconds.
pub fn cpu_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel fills in a timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The cores that a thread may run on.
#[derive(Clone, Copy)]
pub struct Cores(libc::cpu_set_t);

impl Cores {
    pub fn of(cores: impl IntoIterator<Item = usize>) -> Self {
        // SAFETY: a cpu_set_t is plain bits, and CPU_SET checks its index.
        unsafe {
            let mut set = std::mem::zeroed();
            cores.into_iter().for_each(|core| libc::CPU_SET(core, &mut set));
            Self(set)
        }
    }

    pub fn allowed() -> Self {
        let mut cores = Self::of([]);
        // SAFETY: the size passed is that of the set.
        unsafe { libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut cores.0) };
        cores
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        // SAFETY: the index is below the size of the set.
        (0..libc::CPU_SETSIZE as usize).filter(|core| unsafe { libc::CPU_ISSET(*core, &self.0) })
    }

    /// Placement is only a hint, so a refusal is ignored. Under `explore`, libc's wrapper is make-believe.
    pub fn confine_this_thread(&self) {
        // SAFETY: the size passed is that of the set.
        unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, size_of::<libc::cpu_set_t>(), &self.0) };
    }
}

/// A copy of a variable's value, which stays good whatever happens to the environment.
pub struct Variable([u8; libc::PATH_MAX as usize + 1]);

impl std::ops::Deref for Variable {
    type Target = CStr;
    fn deref(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).expect("the last byte stays zero")
    }
}

/// Reads a variable without allocating, so that the heap does not depend on the environment. A value that is too long
/// for a path is cut.
pub fn variable(name: &str) -> Option<Variable> {
    let mut terminated = [0u8; 64];
    terminated[..63][..name.len()].copy_from_slice(name.as_bytes());
    let mut copy = Variable([0; libc::PATH_MAX as usize + 1]);
    // SAFETY: the name is NUL-terminated, and `strncpy` leaves the copy's last byte alone. Whoever changes the
    // environment has to see to it that no other thread reads it meanwhile.
    unsafe {
        let value = libc::getenv(terminated.as_ptr().cast());
        if value.is_null() {
            return None;
        }
        libc::strncpy(copy.0.as_mut_ptr().cast(), value, copy.0.len() - 1);
    }
    Some(copy)
}

/// Sends a signal past our own `kill`, which would take it for the test's.
pub fn kill(target: libc::pid_t, signal: i32) {
    // SAFETY: the call takes two numbers.
    unsafe { libc::syscall(libc::SYS_kill, target, signal) };
}

/// Sends a signal to this thread, past our own `raise`.
pub fn raise(signal: i32) {
    // SAFETY: the calls take only numbers.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::syscall(libc::SYS_gettid), signal) };
}
