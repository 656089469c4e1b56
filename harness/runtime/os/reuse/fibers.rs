//! Runs a round's threads as fibers on the process's one kernel thread.
//!
//! libc makes each thread as usual, with its descriptor and its thread-local storage, up to the `clone`. That call is
//! trapped, and only notes where the child would have begun. A switch changes the thread pointer with the other
//! registers. At the end libc runs the destructors, and its `exit` is trapped too. So a round allocates and frees
//! exactly what it would on real threads.
//!
//! Invariant: only the fiber that has the turn runs, until its `exit`. No other kernel thread exists.

use super::refuse;
use crate::arch::{self, Context, Trapped};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

/// Above every id that the kernel gives, and within the bits that a mutex has for its owner.
const FIRST_ID: u32 = 1 << 28;

/// As the kernel keeps it, with a NUL at its end.
pub type Name = [u8; 16];

#[derive(Default)]
pub struct Fiber {
    context: Cell<Context>,
    id: Cell<u32>,
    /// The address of the word that the kernel would clear at its exit, which is how libc joins it.
    id_word: Cell<usize>,
    name: Cell<Name>,
}

// SAFETY: a fiber is used only in a process that has one kernel thread.
unsafe impl Sync for Fiber {}

/// Holds a fiber, or none.
struct Slot(AtomicPtr<Fiber>);

impl Slot {
    const fn empty() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    fn get(&self) -> Option<&'static Fiber> {
        // SAFETY: only `set` stores anything but null.
        unsafe { self.0.load(Relaxed).as_ref() }
    }

    fn set(&self, fiber: &'static Fiber) {
        self.0.store(std::ptr::from_ref(fiber).cast_mut(), Relaxed);
    }

    fn take(&self) -> Option<&'static Fiber> {
        self.get().inspect(|_| self.0.store(std::ptr::null_mut(), Relaxed))
    }
}

static RUNNING: Slot = Slot::empty();
/// It has been given the turn, and runs once the running fiber parks or exits.
static NEXT: Slot = Slot::empty();
/// The next `clone` starts it.
static EXPECTED: Slot = Slot::empty();
static STARTED: AtomicU32 = AtomicU32::new(0);

impl Fiber {
    /// Makes this the fiber of the process's first thread, unless another is. Returns its id.
    pub fn adopt(&'static self) -> u32 {
        if RUNNING.get().is_none() {
            let (id, name) = super::first_thread();
            self.id.set(id);
            self.name.set(name);
            RUNNING.set(self);
        }
        self.id.get()
    }

    /// Comes before the call of libc's `pthread_create`.
    pub fn expect(&'static self) {
        EXPECTED.set(self);
    }

    pub fn wake(&'static self) {
        NEXT.set(self);
    }

    /// Lets the fiber run that has been woken. It returns when this one has been.
    pub fn park(&self) {
        let Some(next) = NEXT.take() else { refuse() };
        RUNNING.set(next);
        // SAFETY: that fiber is parked or new, so nothing has run on its stack since its context was made.
        unsafe { Context::switch(self.context.as_ptr(), next.context.as_ptr()) };
    }
}

pub fn running_id() -> u32 {
    RUNNING.get().map_or_else(|| super::first_thread().0, |fiber| fiber.id.get())
}

pub fn running_name() -> &'static Cell<Name> {
    RUNNING.get().map_or_else(|| refuse(), |fiber| &fiber.name)
}

/// The start of the kernel's `clone_args`.
#[repr(C)]
struct CloneArguments {
    flags: usize,
    process_descriptor: usize,
    child_word: usize,
    parent_word: usize,
    exit_signal: usize,
    stack: usize,
    stack_size: usize,
    thread_pointer: usize,
}

/// Does for a fiber what `clone` or `clone3` does for a thread.
///
/// # Safety
/// The call must be one of those two, and the handler's frame must hold nothing to drop.
pub(super) unsafe fn clone(call: &Trapped) -> ! {
    let (Some(child), Some(parent)) = (EXPECTED.take(), RUNNING.get()) else { refuse() };
    let [flags, stack, parent_word, child_word, thread_pointer] = if call.number() == libc::SYS_clone {
        call.arguments_of_clone()
    } else {
        let given = &*(call.arguments()[0] as *const CloneArguments);
        [given.flags, given.stack + given.stack_size, given.parent_word, given.child_word, given.thread_pointer]
    };
    let needed = libc::CLONE_THREAD | libc::CLONE_SETTLS | libc::CLONE_PARENT_SETTID | libc::CLONE_CHILD_CLEARTID;
    if flags as i32 & needed != needed {
        refuse();
    }
    let id = FIRST_ID + STARTED.fetch_add(1, Relaxed);
    let afterwards = call.returning(id as usize);
    child.context.set(afterwards.of_child(stack, thread_pointer));
    child.id.set(id);
    child.id_word.set(child_word);
    // libc keeps that word at the same place in each thread's descriptor, the first thread's too.
    parent.id_word.set(arch::thread_pointer().wrapping_add(child_word.wrapping_sub(thread_pointer)));
    child.name.set(parent.name.get());
    *(parent_word as *mut u32) = id;
    // Returning from the handler would cost a system call.
    Context::resume(&afterwards)
}

/// Does for the running fiber what `exit` does for a thread.
///
/// # Safety
/// That fiber must have made the call, and the handler's frame must hold nothing to drop.
pub(super) unsafe fn exit() -> ! {
    // A thread that exits has passed the turn on, unless it has bypassed libc.
    let (Some(exiting), Some(next)) = (RUNNING.get(), NEXT.take()) else { refuse() };
    if exiting.id_word.get() == 0 || std::ptr::eq(exiting, next) {
        refuse();
    }
    *(exiting.id_word.get() as *mut u32) = 0;
    RUNNING.set(next);
    Context::resume(next.context.as_ptr())
}
