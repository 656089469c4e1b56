//! `set_value_at_thread_exit` and its kin, for which libstdc++'s own compiled code makes the future ready.
//!
//! The waiting side is in headers, and so instrumented. We do the other side in libstdc++'s place, with the same
//! atomic operations on the same objects, whose layout is part of its ABI.

use super::{Call, Description};
use crate::model::atomics::{Atomic, Change, Ordering};
use crate::os::hooks;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// `std::__future_base::_State_baseV2::_Make_ready::_M_set`, which enters its object in the thread's list.
const ENTER: &[u8] = b"_ZNSt13__future_base13_State_baseV211_Make_ready6_M_setEv";
const READY: u128 = 1;
const HAS_WAITERS: u32 = 1 << 31;

type Callback = unsafe extern "C-unwind" fn(*mut Entry);

#[repr(C)]
struct Entry {
    next: usize,
    callback: Callback,
    /// These two are a `weak_ptr`.
    state: *mut State,
    counts: *mut Counts,
}

#[repr(C)]
struct State {
    methods: usize,
    result: usize,
    status: u32,
}

/// What the owners of a `shared_ptr` have in common.
#[repr(C)]
struct Counts {
    methods: *const Methods,
    owners: u32,
    /// All the owners together count as one.
    observers: u32,
}

#[repr(C)]
struct Methods {
    destructors: [usize; 2],
    dispose: unsafe extern "C-unwind" fn(*mut Counts),
    destroy: unsafe extern "C-unwind" fn(*mut Counts),
}

/// libstdc++'s callback, and the call that our steps are shown at.
static REAL_CALLBACK: AtomicUsize = AtomicUsize::new(0);
static CALLER: AtomicUsize = AtomicUsize::new(0);

pub fn describe(name: &[u8]) -> Option<Description> {
    /// # Safety
    /// The call must be one of [`ENTER`].
    unsafe fn wrap(call: &mut Call, _: [usize; 6]) {
        let frame = &mut *call.frame;
        CALLER.store(frame.caller, Relaxed);
        (frame.integers[1], frame.target) = (frame.target, enter as *const () as usize);
    }
    (name == ENTER).then_some(wrap)
}

/// # Safety
/// `real` must be [`ENTER`], and `entry` what it was called on.
unsafe extern "C-unwind" fn enter(entry: *mut Entry, real: Callback) {
    real(entry);
    REAL_CALLBACK.store(std::mem::replace(&mut (*entry).callback, make_ready) as usize, Relaxed);
}

/// Returns the old value.
///
/// # Safety
/// The word must be live.
unsafe fn change(word: *mut u32, change: Change) -> u32 {
    hooks::atomic(&Atomic::new(word.cast(), 4, change, Ordering::AcqRel, CALLER.load(Relaxed))).old as u32
}

/// True if that was the last.
///
/// # Safety
/// The count must be live, and include the caller.
unsafe fn leave(count: *mut u32) -> bool {
    change(count, Change::Update(u128::wrapping_sub, 1)) == 1
}

/// # Safety
/// Only libstdc++ may call it, once, with an entry that has been through [`enter`].
unsafe extern "C-unwind" fn make_ready(entry: *mut Entry) {
    let (state, counts) = ((*entry).state, std::mem::replace(&mut (*entry).counts, std::ptr::null_mut()));
    // With its `weak_ptr` empty, the real callback only deletes the entry.
    std::mem::transmute::<usize, Callback>(REAL_CALLBACK.load(Relaxed))(entry);
    let (owners, observers) = (&raw mut (*counts).owners, &raw mut (*counts).observers);
    if change(owners, Change::Update(|owners, _| if owners == 0 { 0 } else { owners + 1 }, 0)) > 0 {
        let status = &raw mut (*state).status;
        if change(status, Change::Update(|_, new| new, READY)) & HAS_WAITERS != 0 {
            libc::syscall(libc::SYS_futex, status, libc::FUTEX_WAKE, i32::MAX);
        }
        if leave(owners) {
            ((*(*counts).methods).dispose)(counts);
            leave(observers);
        }
    }
    if leave(observers) {
        ((*(*counts).methods).destroy)(counts);
    }
}
