//! The stacks of scheduled threads, which the runtime maps in libc's stead.
//!
//! A stack's address then follows from the order in which threads started and ended, on real threads as on fibers, and
//! a reused process can keep it mapped from round to round. Stacks of one size lie in one **lane**, so that rounds
//! with more or fewer threads still find theirs where they were.

use crate::arch::page_size;
use crate::model::arena::List;
use crate::model::image::Span;
use crate::model::threads::{Status, ThreadId, Threads};
use crate::os::{raw, stack};
use libc::{pthread_attr_t, pthread_t};
use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

const LANE_BYTES: usize = 1 << 38;
/// It lies above each stack. std would otherwise map, guard and unmap one for each thread.
const SIGNAL_STACK_BYTES: usize = 64 << 10;

extern "C" {
    fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
    fn pthread_attr_setstack(attributes: *mut pthread_attr_t, start: usize, size: usize) -> c_int;
}

#[derive(Clone, Copy)]
struct Stack {
    span: Span,
    /// So many bytes below it stay unmapped.
    guard: usize,
    /// None once its thread has been joined.
    owner: Option<ThreadId>,
    is_detached: bool,
}

struct Stacks {
    all: Option<List<Stack>>,
    lanes: usize,
}

/// Threads also come here after the round has left control.
static STACKS: Mutex<Stacks> = Mutex::new(Stacks { all: None, lanes: 0 });
static ACCESS: AtomicI32 = AtomicI32::new(libc::PROT_READ | libc::PROT_WRITE);

fn stacks() -> MutexGuard<'static, Stacks> {
    STACKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// gcc's nested functions put code on the stack, and their module says so.
pub fn prepare() {
    stack::for_each_module(|module| {
        if module.segments(libc::PT_GNU_STACK).any(|(_, flags)| flags & libc::PF_X != 0) {
            ACCESS.fetch_or(libc::PROT_EXEC, Relaxed);
        }
    });
}

impl Stacks {
    /// libc keeps a thread's descriptor, to which its handle points, at the top of its stack.
    fn of(&mut self, handle: pthread_t) -> Option<&mut Stack> {
        self.all.as_mut()?.iter_mut().find(|stack| stack.span.holds(handle as usize))
    }

    /// Returns the index of a stack of this size that no thread needs any more, or of a new one.
    fn find_or_map(&mut self, length: usize, guard: usize, threads: &Threads) -> Option<usize> {
        let all = self.all.get_or_insert_with(List::default);
        let fits = |stack: &Stack| (stack.span.length, stack.guard) == (length, guard);
        let is_free = |stack: &Stack| {
            stack.owner.is_none_or(|owner| stack.is_detached && threads[owner].status == Status::Exited)
        };
        if let Some(index) = all.iter().position(|stack| fits(stack) && is_free(stack)) {
            return Some(index);
        }
        let last_end = all.iter().rfind(|stack| fits(stack)).map(|stack| stack.span.end() + SIGNAL_STACK_BYTES);
        let bottom = last_end.unwrap_or(raw::STACKS + self.lanes * LANE_BYTES);
        let with_signal_stack =
            Span { start: bottom.checked_add(guard)?, length: length.checked_add(SIGNAL_STACK_BYTES)? };
        let has_room = with_signal_stack.end() < bottom / LANE_BYTES * LANE_BYTES + LANE_BYTES;
        if !has_room || !raw::OWN_MEMORY.holds(bottom) || !raw::map_at(with_signal_stack, guard, ACCESS.load(Relaxed)) {
            return None;
        }
        self.lanes += usize::from(last_end.is_none());
        all.push(Stack { span: Span { length, ..with_signal_stack }, guard, owner: None, is_detached: false });
        Some(all.len() - 1)
    }
}

/// How a new thread is to be started.
pub struct Placement {
    /// A shallow copy, which must not be destroyed.
    pub attributes: pthread_attr_t,
    /// With the thread's descriptor and its thread-locals. Empty if libc is to map it.
    pub stack: Span,
    /// Empty unless the stack is ours.
    pub signal_stack: Span,
}

/// Gives the child a stack, unless the attributes name one, or there is no room, which is then for libc to deal with.
///
/// # Safety
/// The attributes must be null or valid. Each thread that has exited must have run the last of its code.
pub unsafe fn place(given: *const pthread_attr_t, child: ThreadId, threads: &Threads) -> Placement {
    let mut attributes = std::mem::zeroed();
    match given.as_ref() {
        Some(given) => attributes = *given,
        None => _ = libc::pthread_attr_init(&mut attributes),
    }
    let (mut own_start, mut own_size, mut stack_size, mut guard, mut state) = (std::ptr::null_mut(), 0, 0, 0, 0);
    libc::pthread_attr_getstack(&attributes, &mut own_start, &mut own_size);
    libc::pthread_attr_getstacksize(&attributes, &mut stack_size);
    libc::pthread_attr_getguardsize(&attributes, &mut guard);
    pthread_attr_getdetachstate(&attributes, &mut state);
    let mut placement = Placement { attributes, stack: Span::default(), signal_stack: Span::default() };
    // Attributes that name no stack have its top at zero.
    if (own_start as usize).wrapping_add(own_size) != 0 {
        return Placement { stack: Span { start: own_start as usize, length: own_size }, ..placement };
    }
    let [Some(length), Some(guard)] = [stack_size, guard].map(|size| size.checked_next_multiple_of(page_size())) else {
        return placement;
    };
    let mut stacks = stacks();
    let index = stacks.find_or_map(length, guard, threads);
    if let Some((index, all)) = index.zip(stacks.all.as_mut()) {
        let stack = &mut all[index];
        (stack.owner, stack.is_detached) = (Some(child), state == libc::PTHREAD_CREATE_DETACHED);
        pthread_attr_setstack(&mut placement.attributes, stack.span.start, length);
        placement.stack = stack.span;
        placement.signal_stack = Span { start: stack.span.end(), length: SIGNAL_STACK_BYTES };
    }
    placement
}

/// The thread has been joined, or could not be started.
pub fn release(owner: ThreadId) {
    let mut stacks = stacks();
    let mut all = stacks.all.iter_mut().flat_map(|all| all.iter_mut());
    if let Some(stack) = all.find(|stack| stack.owner == Some(owner)) {
        stack.owner = None;
    }
}

pub fn note_detached(handle: pthread_t) {
    if let Some(stack) = stacks().of(handle) {
        stack.is_detached = true;
    }
}

/// Does what `pthread_getattr_np` does, which would say that our stacks have no guard. False if the stack is not ours.
///
/// # Safety
/// The attributes must be writable.
pub unsafe fn describe(handle: pthread_t, attributes: *mut pthread_attr_t) -> bool {
    let Some(stack) = stacks().of(handle).copied() else { return false };
    libc::pthread_attr_init(attributes);
    pthread_attr_setstack(attributes, stack.span.start, stack.span.length);
    libc::pthread_attr_setguardsize(attributes, stack.guard);
    if stack.is_detached {
        libc::pthread_attr_setdetachstate(attributes, libc::PTHREAD_CREATE_DETACHED);
    }
    true
}

/// For a forked child. Its threads count from the start again, and it may run on any of these stacks.
pub fn keep_all_stacks() {
    for stack in stacks().all.iter_mut().flat_map(|all| all.iter_mut()) {
        (stack.owner, stack.is_detached) = (Some(ThreadId::MAIN), false);
    }
}
