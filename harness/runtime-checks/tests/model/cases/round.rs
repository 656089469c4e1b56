//! An execution that a test drives by hand: it says which thread moves, and what that thread does.

use crate::fake::CALLER;
use crate::model::atomics::{Access, Atomic, Change, Ordering, Performed};
use crate::model::board;
use crate::model::event::{Context, Event};
use crate::model::execution::{Execution, Prepared};
use crate::model::image::Image;
use crate::model::threads::{Status, ThreadId, Wait};
use crate::protocol::{self, Action, ClockMode, Operation, STEP_LIMIT, Scheduling, Wire};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const MILLISECOND: u64 = 1_000_000;

/// The clock, the arena and the board belong to the process, so one test at a time uses them.
pub fn alone() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    let guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    board::attached().take_log();
    board::progress().reset();
    guard
}

/// Follows an empty script under the memory model. Whatever is not named here is zero or absent.
pub fn scheduling() -> Scheduling<'static> {
    Scheduling {
        script: Some(&[]),
        models_memory: true,
        step_limit: STEP_LIMIT,
        short_timeout: MILLISECOND,
        timeout: 1_000 * MILLISECOND,
        clock: ClockMode::Hurried,
        ..Scheduling::take(&mut &[0; 64][..]).unwrap()
    }
}

pub struct Round {
    execution: Execution,
    _alone: MutexGuard<'static, ()>,
}

impl Deref for Round {
    type Target = Execution;
    fn deref(&self) -> &Execution {
        &self.execution
    }
}

impl DerefMut for Round {
    fn deref_mut(&mut self) -> &mut Execution {
        &mut self.execution
    }
}

/// The model knows memory by its address, so none is used twice.
pub fn word() -> &'static AtomicU64 {
    Box::leak(Box::default())
}

pub fn address(word: &AtomicU64) -> usize {
    word.as_ptr() as usize
}

fn atomic(word: &'static AtomicU64, change: Change, ordering: Ordering) -> Atomic {
    // SAFETY: the word is an atomic of eight bytes, and is never freed.
    unsafe { Atomic::new(word.as_ptr().cast(), 8, change, ordering, 0) }
}

impl Round {
    /// The main thread has started so many threads of the test.
    pub fn new<const THREADS: usize>() -> (Self, [ThreadId; THREADS]) {
        Self::under(scheduling())
    }

    pub fn under<const THREADS: usize>(scheduling: Scheduling<'static>) -> (Self, [ThreadId; THREADS]) {
        let _alone = alone();
        let mut round = Self { execution: Execution::new(Prepared::new(Image::default()), &scheduling, 0), _alone };
        let threads = std::array::from_fn(|_| round.start_thread());
        (round, threads)
    }

    pub fn start_thread(&mut self) -> ThreadId {
        let thread = self.add_thread().unwrap();
        self.threads[thread].in_harness = false;
        thread
    }

    /// Makes the thread the mover, at a new place in the code.
    pub fn on(&mut self, thread: ThreadId) -> &mut Self {
        CALLER.set(CALLER.get() + 1);
        self.mover = thread;
        self
    }

    pub fn then(&mut self, event: Event) -> &mut Self {
        self.emit(event);
        self
    }

    pub fn read(&mut self, word: &AtomicU64) -> &mut Self {
        self.then(Event::Access(Access::read(address(word), 8, 0)))
    }

    pub fn write(&mut self, word: &AtomicU64) -> &mut Self {
        self.then(Event::Access(Access::write(address(word), 8, 0)))
    }

    pub fn fence(&mut self, ordering: Ordering) -> &mut Self {
        self.then(Event::Fence(ordering))
    }

    fn change(&mut self, word: &'static AtomicU64, change: Change, ordering: Ordering) -> &mut Self {
        let atomic = atomic(word, change, ordering);
        self.then(Event::Atomic(&atomic, atomic.perform()))
    }

    pub fn store(&mut self, word: &'static AtomicU64, value: u64, ordering: Ordering) -> &mut Self {
        self.change(word, Change::Store(value.into()), ordering)
    }

    pub fn increment(&mut self, word: &'static AtomicU64, ordering: Ordering) -> &mut Self {
        self.change(word, Change::Update(u128::wrapping_add, 1), ordering)
    }

    /// Loads the newest store.
    pub fn load(&mut self, word: &'static AtomicU64, ordering: Ordering) -> &mut Self {
        self.change(word, Change::Load, ordering)
    }

    /// The values that a load could read now, newest first.
    pub fn may_load(&mut self, word: &'static AtomicU64, ordering: Ordering) -> Vec<u64> {
        let (load, newest) = (atomic(word, Change::Load, ordering), word.load(Relaxed).into());
        let Execution { memory, threads, image, mover, .. } = &mut self.execution;
        let most = memory.may_miss(&load, newest, &Context { me: &threads[*mover], threads, image });
        (0..=most).map(|missed| memory.stale_value(&load, newest, missed) as u64).collect()
    }

    /// Loads a value that `may_load` allows.
    pub fn load_value(&mut self, word: &'static AtomicU64, value: u64, ordering: Ordering) -> &mut Self {
        let allowed = self.may_load(word, ordering);
        let missed = allowed.iter().position(|allowed| *allowed == value).expect("the value is allowed") as u8;
        let load = atomic(word, Change::Load, ordering);
        self.then(Event::Atomic(&load, Performed { old: value.into(), missed, ..load.perform() }))
    }

    /// Blocks the mover as `Turn::block` does, but passes no turn.
    pub fn wait(&mut self, wait: Wait) {
        let order = self.threads.live().map(|thread| thread.wait_order).max().unwrap() + 1;
        let me = self.me_mut();
        (me.status, me.wait, me.wait_order) = (Status::Blocked, wait, order);
    }

    pub fn sleep(&mut self, nanos: u64) {
        let deadline = self.deadline_after(nanos);
        self.wait(Wait::on(Operation::Sleep, 0, Some(deadline)));
    }

    pub fn blocked(&self) -> Vec<usize> {
        self.threads.blocked().map(|thread| thread.id.index()).collect()
    }

    /// The earlier and the later action of each race since the last call.
    pub fn races(&self) -> Vec<(Action, Action)> {
        let log = board::attached().take_log();
        let actions = |event| match event {
            protocol::Event::Race { earlier, later, .. } => Some((earlier.action, later.action)),
            _ => None,
        };
        log.events().filter_map(actions).collect()
    }
}
