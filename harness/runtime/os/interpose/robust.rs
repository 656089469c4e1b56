//! Robust mutexes, whose next owner learns that the last one died.
//!
//! The kernel marks them when their holder is quite gone, which is after its last turn and at a moment of its own.
//! So the thread does the kernel's work itself, in that turn. The list is described in set_robust_list(2).

use crate::arch::thread_pointer;
use crate::model::event::{Event, Object};
use crate::model::turn::Turn;
use crate::os::raw;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

const HAS_WAITERS: u32 = 1 << 31;
const OWNER_DIED: u32 = 1 << 30;

#[repr(C)]
struct ListHead {
    /// Each entry is the address of the next, and the last is the head's. The lowest bit is a flag.
    first: usize,
    /// From an entry to its mutex's lock word, which is the mutex's first.
    offset: isize,
}

/// Where libc keeps the head in each thread's descriptor, or zero. The kernel could not say that of a fiber.
static OFFSET_OF_HEAD: AtomicUsize = AtomicUsize::new(0);

pub fn prepare() {
    let (mut head, mut size) = (0usize, 0usize);
    // SAFETY: the kernel writes one word to each.
    unsafe { raw::syscall(libc::SYS_get_robust_list, [0, raw::address(&mut head), raw::address(&mut size)]) };
    OFFSET_OF_HEAD.store(if head == 0 { 0 } else { head.wrapping_sub(thread_pointer()) }, Relaxed);
}

/// # Safety
/// The thread must be about to exit.
pub unsafe fn abandon_held_mutexes(turn: &mut Turn) {
    let offset @ 1.. = OFFSET_OF_HEAD.load(Relaxed) else { return };
    let head = thread_pointer().wrapping_add(offset) as *mut ListHead;
    let mut entry = std::mem::replace(&mut (*head).first, head as usize) & !1;
    while entry != head as usize {
        let mutex = entry.wrapping_add_signed((*head).offset);
        entry = *(entry as *const usize) & !1;
        let word = AtomicU32::from_ptr(mutex as *mut u32);
        word.fetch_or(OWNER_DIED, SeqCst);
        if word.fetch_and(HAS_WAITERS | OWNER_DIED, SeqCst) & HAS_WAITERS != 0 {
            // The waiter may be in another process.
            raw::syscall(libc::SYS_futex, [mutex, libc::FUTEX_WAKE as usize, 1]);
        }
        turn.emit(Event::Release(Object::Memory(mutex)));
        turn.wake(mutex, u32::MAX, usize::MAX);
    }
}
