//! The turn: the right to move, and the only way to the [`Execution`].
//!
//! Each thread has a [`Seat`] on which it parks. The thread with the turn signals the next one's seat, and then
//! parks on its own. That signal is all the synchronisation that the execution needs.
//!
//! Invariants:
//! - At most one [`Turn`] exists. A thread can make one only while the round is under control, and from outside the
//!   scheduler. Under control, all but one of the scheduled threads are inside it, parked.
//! - Whatever may switch threads consumes the `Turn`, and gives back an `Option<Turn>`. So no reference into the
//!   execution lives across a switch.
//! - Any thread may make the round **leave control**, at any time and for good. Parked threads then wake with `None`,
//!   and make the real call instead. A thread that holds the `Turn` keeps it until it drops it, and nobody gets another.
//!
//! Limit: a thread that was not started through `pthread_create` has no seat. Its first access ends control.

use super::event::Event;
use super::execution::Execution;
use super::platform::{Os, Parker, Platform, Signal};
use super::{arena, board, clock};
use crate::protocol;
use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, compiler_fence};

const NOT_BEGUN: u8 = 0;
const IN_CONTROL: u8 = 1;
/// Every thread runs freely, on the real calls.
const LEFT_CONTROL: u8 = 2;
/// The round is over. Threads without the turn stay parked.
const FROZEN: u8 = 3;
static MODE: AtomicU8 = AtomicU8::new(NOT_BEGUN);
static TAKEN: AtomicBool = AtomicBool::new(false);
static LEAVING: AtomicBool = AtomicBool::new(false);

struct Slot(UnsafeCell<MaybeUninit<Execution>>);

// SAFETY: it is written before control begins, and is then reached only through the one `Turn`.
unsafe impl Sync for Slot {}

static EXECUTION: Slot = Slot(UnsafeCell::new(MaybeUninit::uninit()));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    WithoutSeat,
    Outside,
    /// In the scheduler, whose own calls pass straight through to libc, as do those of a signal handler.
    Inside,
}

thread_local! {
    static POSITION: Cell<Position> = const { Cell::new(Position::WithoutSeat) };
    static AT_OWN_WORK: Cell<bool> = const { Cell::new(false) };
}

/// Proof that this thread has the turn. It cannot be sent to another.
pub struct Turn(PhantomData<*const ()>);

impl Turn {
    /// None if this thread is not under the scheduler, or is inside it already.
    #[inline(always)]
    pub fn take() -> Option<Self> {
        if POSITION.get() != Position::Outside || !in_control() {
            return None;
        }
        POSITION.set(Position::Inside);
        // A signal handler must find the thread inside for as long as it uses the execution.
        compiler_fence(SeqCst);
        Some(Self(PhantomData))
    }

    /// As `take`, but also None while the thread runs the harness's own code.
    pub fn in_test_code() -> Option<Self> {
        Self::take().filter(|turn| !turn.me().in_harness)
    }

    /// Gives the turn to the thread that the execution names as its mover, and waits to get it back.
    pub(super) fn hand_over_and_wait(self, mine: &'static Seat) -> Option<Self> {
        self.hand_over();
        mine.wait_for_turn()
    }

    /// Nothing that this thread does afterwards is scheduled.
    pub(super) fn hand_over(self) {
        let next = self.me().seat;
        std::mem::forget(self);
        next.signal(Signal::HasTurn);
    }

    /// Leaves control, and returns the `None` that the caller passes on.
    pub fn leave_control<T>(self, reason: &str) -> Option<T> {
        leave_control(reason);
        None
    }
}

impl Execution {
    /// Waits in the kernel. Meanwhile the board names no holder, so the supervisor does not take this for a stuck turn.
    pub fn waiting_for_real<T>(&mut self, wait: impl FnOnce(&mut Execution) -> T) -> T {
        let holder = board::progress().turn_holder.swap(0, Relaxed);
        let result = wait(self);
        if in_control() {
            board::progress().turn_holder.store(holder, Relaxed);
        }
        result
    }
}

impl std::ops::Deref for Turn {
    type Target = Execution;
    #[inline(always)]
    fn deref(&self) -> &Execution {
        // SAFETY: control has begun, so the slot is filled, and this is the only Turn.
        unsafe { (*EXECUTION.0.get()).assume_init_ref() }
    }
}

impl std::ops::DerefMut for Turn {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Execution {
        // SAFETY: control has begun, so the slot is filled, and this is the only Turn.
        unsafe { (*EXECUTION.0.get()).assume_init_mut() }
    }
}

impl Drop for Turn {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        POSITION.set(Position::Outside);
    }
}

/// Tells the observers, if this thread is under the scheduler.
pub fn emit(event: Event) {
    if let Some(mut turn) = Turn::take() {
        turn.emit(event);
    }
}

#[inline(always)]
pub fn in_control() -> bool {
    MODE.load(Relaxed) == IN_CONTROL
}

pub fn has_begun() -> bool {
    MODE.load(Relaxed) != NOT_BEGUN
}

/// Instrumented code calls this when it gets no turn. If its thread has no seat, the round leaves control.
#[inline(always)]
pub fn notice_stray_thread() {
    if in_control() && POSITION.get() == Position::WithoutSeat {
        leave_control("a thread was started without pthread_create");
    }
}

/// Marks work that touches nothing of the test's, so that a crash in it is known to be ours.
#[inline(always)]
pub fn own_work<T>(work: impl FnOnce() -> T) -> T {
    AT_OWN_WORK.set(true);
    compiler_fence(SeqCst);
    let result = work();
    compiler_fence(SeqCst);
    AT_OWN_WORK.set(false);
    result
}

pub fn is_at_own_work() -> bool {
    AT_OWN_WORK.get()
}

/// Puts the round under the scheduler, with the turn at this thread.
pub(super) fn take_control(execution: Execution) {
    assert!(!TAKEN.swap(true, SeqCst), "a process runs one round");
    let seat = execution.me().seat;
    Os::adopt(&seat.parker);
    board::progress().turn_holder.store(Os::thread_id(&seat.parker).into(), Relaxed);
    // SAFETY: no Turn can exist yet.
    unsafe { (*EXECUTION.0.get()).write(execution) };
    POSITION.set(Position::Outside);
    MODE.store(IN_CONTROL, SeqCst);
}

/// Lets every thread run. Modelled waits end as spurious wake-ups, and are made again for real.
pub fn leave_control(reason: &str) {
    if !in_control() || LEAVING.swap(true, SeqCst) {
        return Os::yield_core();
    }
    // The supervisor says for how long the turn was stuck, which is time that really passed.
    clock::run_freely(board::progress().let_go.load(Relaxed));
    MODE.store(LEFT_CONTROL, SeqCst);
    board::progress().turn_holder.store(0, Relaxed);
    board::log(protocol::Event::LeftControl { reason });
    seats().for_each(|seat| seat.signal(Signal::Released));
    Os::resume_the_stalled_child();
    Os::unpin();
}

/// The child of a fork has no other thread to wake, and nothing to tell the supervisor.
pub fn leave_control_in_forked_child() {
    clock::run_freely(0);
    MODE.store(LEFT_CONTROL, SeqCst);
}

/// Lets a child take control anew. It has only the calling thread, which holds no `Turn`.
pub(super) fn forget_the_parents_round() {
    TAKEN.store(false, SeqCst);
    LEAVING.store(false, SeqCst);
    NEWEST_SEAT.store(std::ptr::null_mut(), SeqCst);
}

/// Ends the round. No thread gets a `Turn` from now on.
pub fn freeze() {
    let _ = MODE.compare_exchange(IN_CONTROL, FROZEN, SeqCst, SeqCst);
}

fn seats() -> impl Iterator<Item = &'static Seat> {
    // SAFETY: the pointer is null or a seat, and seats are never freed.
    std::iter::successors(unsafe { NEWEST_SEAT.load(SeqCst).as_ref() }, |seat| seat.older)
}

static NEWEST_SEAT: AtomicPtr<Seat> = AtomicPtr::new(std::ptr::null_mut());

/// Where a thread waits for its turn. It is the part of a thread's record that is used without the turn.
pub struct Seat {
    pub parker: Parker,
    /// Another thread has cancelled it, and the system has yet to hear of that.
    pub(super) has_a_request: AtomicBool,
    older: Option<&'static Seat>,
}

impl Seat {
    pub(super) fn new() -> &'static Self {
        // SAFETY: the pointer is null or a seat, and seats are never freed.
        let older = unsafe { NEWEST_SEAT.load(SeqCst).as_ref() };
        let seat: &Self = arena::leak(Self { parker: Parker::default(), has_a_request: AtomicBool::new(false), older });
        NEWEST_SEAT.store(std::ptr::from_ref(seat).cast_mut(), SeqCst);
        seat
    }

    /// The first thing that a new thread does.
    ///
    /// # Safety
    /// The seat must have been made for this thread, which must have no other.
    pub unsafe fn sit_down(&'static self) -> Option<Turn> {
        POSITION.set(Position::Inside);
        Os::adopt(&self.parker);
        self.wait_for_turn()
    }

    fn signal(&'static self, signal: Signal) {
        Os::signal(&self.parker, signal);
    }

    fn wait_for_turn(&self) -> Option<Turn> {
        loop {
            let signal = Os::take_signal(&self.parker);
            if MODE.load(SeqCst) == LEFT_CONTROL {
                Os::unpin();
                POSITION.set(Position::Outside);
                return self.pass_request_on(None);
            } else if signal == Some(Signal::HasTurn) {
                board::progress().turn_holder.store(Os::thread_id(&self.parker).into(), Relaxed);
                return self.pass_request_on(Some(Turn(PhantomData).arrive()));
            } else if board::progress().let_go.load(Relaxed) != 0 {
                leave_control("a thread blocked or looped where the scheduler cannot see");
            } else {
                Os::park(&self.parker);
            }
        }
    }
}
