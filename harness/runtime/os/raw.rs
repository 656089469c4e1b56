//! System calls that bypass libc, and so bypass our own definitions of its functions.

use super::reuse;
pub use crate::arch::syscall;
use crate::arch::{page_size, unfiltered_syscall};
use crate::model::image::Span;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

/// As the folder of `openat` and its kin. Not every processor has the older calls, which take none.
pub const WORKING_DIRECTORY: usize = libc::AT_FDCWD as usize;

/// The address of a value, for the kernel to read or fill in.
pub fn address<T: ?Sized>(value: &mut T) -> usize {
    (value as *mut T).cast::<u8>() as usize
}

/// Where the runtime maps its own memory. It is far from where the kernel puts the test's mappings, whose addresses then
/// do not depend on ours. A reused process has its books at the start, and the tables and the stacks follow.
pub const OWN_MEMORY: Span = Span { start: 0x2000_0000_0000, length: 0x2000_0000_0000 };
const TABLES: usize = OWN_MEMORY.start + (1 << 32);
pub const STACKS: usize = OWN_MEMORY.start + OWN_MEMORY.length / 2;

const PRIVATE_ZEROES: usize = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as usize;

/// Zeroed memory that can be read and written.
pub fn map(length: usize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(TABLES);
    let (length, access) = (length.next_multiple_of(page_size()), libc::PROT_READ | libc::PROT_WRITE);
    let start = NEXT.fetch_add(length, Relaxed);
    if start + length <= STACKS && map_at(Span { start, length }, 0, access) {
        return start;
    }
    // SAFETY: the kernel chooses the address, so the new mapping overlaps nothing.
    let mapping = unsafe { syscall(libc::SYS_mmap, [0, length, access as usize, PRIVATE_ZEROES, usize::MAX, 0]) };
    if mapping < 0 {
        crate::os::board::shortage("the scheduler cannot map memory for its tables");
    }
    mapping as usize
}

/// Maps zeroed memory just there, within [`OWN_MEMORY`], with nothing in the `guard` bytes below it. False if it cannot.
/// A round may ask for each address once.
pub fn map_at(span: Span, guard: usize, access: i32) -> bool {
    // SAFETY: the address is only a hint, so the new mapping overlaps nothing, and nobody knows of it if it is unmapped.
    reuse::map_own(span, guard, || unsafe {
        let arguments = [span.start, span.length, access as usize, PRIVATE_ZEROES, usize::MAX, 0];
        let mapping = unfiltered_syscall(libc::SYS_mmap, arguments);
        if mapping >= 0 && mapping as usize != span.start {
            unfiltered_syscall(libc::SYS_munmap, [mapping as usize, span.length]);
        }
        mapping as usize == span.start
    })
}

/// # Safety
/// The memory must come from `map`, and must not be used again.
pub unsafe fn unmap(start: usize, length: usize) {
    reuse::release_own(Span { start, length });
}

/// The word may be shared with another process.
pub fn futex(word: &AtomicU32, operation: i32, value: u32) {
    // SAFETY: the word is a live, aligned u32, and the timeout is null.
    unsafe { syscall(libc::SYS_futex, [word.as_ptr() as usize, operation as usize, value as usize]) };
}

pub fn thread_id() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { syscall(libc::SYS_gettid, []) as u32 }
}

pub fn yield_core() {
    // SAFETY: the call takes no arguments.
    unsafe { syscall(libc::SYS_sched_yield, []) };
}

pub fn thread_exists(id: u32) -> bool {
    // SAFETY: signal zero is delivered to nobody.
    unsafe { syscall(libc::SYS_tgkill, [std::process::id() as usize, id as usize, 0]) == 0 }
}

pub fn nanos(time: &libc::timespec) -> u64 {
    (time.tv_sec.max(0) as u64).saturating_mul(1_000_000_000).saturating_add(time.tv_nsec.max(0) as u64)
}

/// The kernel refuses any other time.
pub fn is_valid(time: &libc::timespec) -> bool {
    time.tv_sec >= 0 && (0..1_000_000_000).contains(&time.tv_nsec)
}

pub fn timespec(nanos: u64) -> libc::timespec {
    libc::timespec { tv_sec: (nanos / 1_000_000_000) as i64, tv_nsec: (nanos % 1_000_000_000) as i64 }
}

pub fn now(clock: libc::clockid_t) -> u64 {
    let mut time = timespec(0);
    // SAFETY: the kernel fills in a timespec.
    unsafe { syscall(libc::SYS_clock_gettime, [clock as usize, address(&mut time)]) };
    nanos(&time)
}

/// True if any descriptor is ready.
pub fn poll(descriptors: &mut [libc::pollfd], nanos: u64) -> bool {
    let count = descriptors.len();
    // SAFETY: the kernel gets `count` descriptors, a timespec and no signal mask.
    unsafe { syscall(libc::SYS_ppoll, [address(descriptors), count, address(&mut timespec(nanos))]) > 0 }
}

pub fn has_children() -> bool {
    let mut info = [0u64; 16];
    let flags = (libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) as usize;
    // SAFETY: the buffer is as large as a siginfo_t, and WNOWAIT reaps nothing.
    unsafe { syscall(libc::SYS_waitid, [libc::P_ALL as usize, 0, address(&mut info), flags]) == 0 }
}
