//! The scheduler's record of each thread, from its start to its exit.

use super::raw;
use super::state::{Table, state};
use crate::protocol::{Operation, Who};
use crate::rng::mix;
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

const MOST_THREADS: usize = u16::MAX as usize;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Status {
    #[default]
    Runnable,
    Blocked,
    Exited,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub operation: Operation,
    /// What another thread names to wake this one.
    pub address: usize,
    pub bits: u32,
    /// On the scheduler's clock.
    pub deadline: Option<u64>,
    pub descriptors: *const [libc::pollfd],
}

impl Wait {
    pub fn on(operation: Operation, address: usize, deadline: Option<u64>) -> Self {
        Self { operation, address, bits: u32::MAX, deadline, descriptors: &[] }
    }
}

impl Default for Wait {
    fn default() -> Self {
        Self::on(Operation::Wait, 0, None)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: usize,
    pub length: usize,
}

impl Span {
    #[inline(always)]
    pub fn holds(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.length
    }
}

#[derive(Default)]
pub struct Thread {
    /// Order of creation, from one.
    pub index: u16,
    pub parent: u16,
    /// See `Segment::thread`.
    pub name: u16,
    pub turn: AtomicU32,
    pub kernel_id: AtomicU32,
    pub handle: Cell<libc::pthread_t>,
    /// The start routine and its argument.
    pub entry: Cell<(usize, usize)>,
    children: Cell<u32>,
    pub who: Cell<Who>,
    /// Harness code runs first, is never held back, and is not part of the schedule.
    pub in_harness: Cell<bool>,

    pub status: Cell<Status>,
    pub wait: Cell<Wait>,
    pub wait_order: Cell<u64>,
    pub waits_briefly: Cell<bool>,
    pub timed_out: Cell<bool>,
    pub priority: Cell<u64>,
    /// The address of the step at which the thread was last held back.
    pub pending: Cell<usize>,

    pub steps: Cell<u64>,
    /// The step at which the scheduler next has to look up from the fast path.
    pub stop_at: Cell<u64>,
    pub quantum_ends: Cell<u64>,
    /// A site to offer at the very next step, whatever that is.
    pub deferred_site: Cell<Option<u16>>,
    pub polls: Cell<super::observe::Polls>,
    /// Virtual time that passed while the thread could have run.
    pub held_for: Cell<u64>,

    /// The stack, with the thread-locals above it.
    pub stack: Cell<Span>,
    /// Memory that no other thread can know of: the stack, until the thread starts another.
    pub private: Cell<Span>,
    exit_lock: ExitLock,
}

/// A robust mutex, which the kernel releases once the thread that holds it is gone.
struct ExitLock(UnsafeCell<libc::pthread_mutex_t>);

impl Default for ExitLock {
    fn default() -> Self {
        Self(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER))
    }
}

type Slot = UnsafeCell<std::mem::MaybeUninit<Thread>>;
// SAFETY: any bits are a valid MaybeUninit.
static THREADS: Table<Slot, MOST_THREADS> = unsafe { Table::zeroed() };
// SAFETY: zero is a valid u16.
static LIVE: Table<Cell<u16>, MOST_THREADS> = unsafe { Table::zeroed() };
static STARTED: AtomicU32 = AtomicU32::new(0);
state! {
    LIVE_COUNT: usize = 0;
    EXITING: Option<&'static Thread> = None;
    LAST_EXITED: Option<u32> = None;
}

pub fn begin() -> &'static Thread {
    let main = add(None).expect("the table is empty");
    main.in_harness.set(true);
    let top = &raw const main as usize;
    main.started_here(Span { start: top - (8 << 20), length: (8 << 20) + 4096 });
    main
}

/// None once the table is full.
pub fn add(parent: Option<&Thread>) -> Option<&'static Thread> {
    let index = count().checked_add(1).filter(|index| usize::from(*index) < MOST_THREADS)?;
    let lineage =
        parent.map_or(0, |parent| mix(parent.name.into(), parent.children.replace(parent.children.get() + 1).into()));
    let name = (0..).map(|probe| mix(lineage, probe) as u16).find(|name| live().all(|other| other.name != *name))?;
    let thread = Thread { index, name, parent: parent.map_or(0, |parent| parent.index), ..Thread::default() };
    // SAFETY: this slot has not been handed out, so nothing refers to it.
    let thread = unsafe { (*THREADS[usize::from(index)].get()).write(thread) };
    STARTED.store(index.into(), SeqCst);
    LIVE[LIVE_COUNT.replace(LIVE_COUNT.get() + 1)].set(index);
    Some(thread)
}

pub fn count() -> u16 {
    STARTED.load(SeqCst) as u16
}

pub fn get(index: u16) -> &'static Thread {
    debug_assert!((1..=count()).contains(&index));
    // SAFETY: indexes come from `add`, which filled the slot.
    unsafe { (*THREADS[usize::from(index)].get()).assume_init_ref() }
}

pub fn live() -> impl ExactSizeIterator<Item = &'static Thread> + Clone {
    LIVE[..LIVE_COUNT.get()].iter().map(|index| get(index.get()))
}

pub fn runnable() -> impl Iterator<Item = &'static Thread> + Clone {
    live().filter(|thread| thread.status.get() == Status::Runnable)
}

pub fn blocked() -> impl Iterator<Item = &'static Thread> + Clone {
    live().filter(|thread| thread.status.get() == Status::Blocked)
}

pub fn ever_started() -> impl DoubleEndedIterator<Item = &'static Thread> {
    (1..=count()).map(get)
}

impl Thread {
    pub fn is(&self, other: &Thread) -> bool {
        self.index == other.index
    }

    pub fn started_here(&self, stack: Span) {
        self.kernel_id.store(raw::thread_id(), Relaxed);
        self.stack.set(stack);
        self.private.set(stack);
    }

    pub fn wake(&self, timed_out: bool) {
        self.status.set(Status::Runnable);
        self.timed_out.set(timed_out);
    }

    pub fn remove(&self) {
        self.status.set(Status::Exited);
        let slots = &LIVE[..LIVE_COUNT.replace(LIVE_COUNT.get() - 1)];
        let from_here = slots.iter().position(|slot| slot.get() == self.index).unwrap_or(slots.len());
        slots[from_here..].windows(2).for_each(|pair| pair[0].set(pair[1].get()));
    }

    /// After its last turn a thread still frees memory. The next one waits for that, so addresses repeat.
    pub fn announce_exit(&'static self) {
        // SAFETY: the attributes are initialised before use, and the mutex never moves.
        unsafe {
            let mut attributes = std::mem::zeroed();
            libc::pthread_mutexattr_init(&mut attributes);
            libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
            if libc::pthread_mutex_init(self.exit_lock.0.get(), &attributes) == 0 {
                libc::pthread_mutex_lock(self.exit_lock.0.get());
                EXITING.set(Some(self));
            }
        }
        LAST_EXITED.set(Some(self.kernel_id.load(Relaxed)));
    }

    pub fn note_joined(&self) {
        LAST_EXITED.set(LAST_EXITED.get().filter(|id| *id != self.kernel_id.load(Relaxed)));
    }
}

pub fn await_exit() {
    if let Some(thread) = EXITING.take() {
        // SAFETY: `announce_exit` initialised the mutex. Locking it succeeds once its owner has died.
        unsafe {
            libc::pthread_mutex_lock(thread.exit_lock.0.get());
            libc::pthread_mutex_unlock(thread.exit_lock.0.get());
        }
    }
}

/// libc reuses a detached thread's stack only once the kernel is quite done with the thread.
pub fn await_free_stack() {
    if let Some(id) = LAST_EXITED.take() {
        while raw::thread_exists(id) {
            raw::poll(&mut [], 10_000);
        }
    }
}
