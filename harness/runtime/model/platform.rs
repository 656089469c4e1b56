//! All that the model needs of the operating system and the processor.
//!
//! The crate's root names the one implementation as `Os`, so each call is static and can be inlined. The runtime binds
//! it to Linux, and the model's unit tests bind it to a fake.

use super::clock::ClockKind;
use super::image::Span;
use crate::protocol::{Board, Event, Request};
use std::ops::Deref;

pub(crate) use crate::Os;

pub type Parker = <Os as Platform>::Parker;
pub type Descriptor = <Os as Platform>::Descriptor;
pub type Imports = <Os as Platform>::Imports;

/// Why a parked thread is woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    HasTurn = 1,
    /// The round has left control.
    Released,
}

/// Who could still make a descriptor ready, while no thread of the process moves. The later ones take longer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waker {
    Nobody,
    /// It has data of the process's own to deliver, which one of its timers may let through.
    Kernel,
    /// Another process, a device, or something that we cannot tell.
    Stranger,
}

pub trait Platform {
    /// What one thread waits on while it does not have the turn.
    type Parker: Default + Sync + 'static;
    /// A descriptor and what a thread waits for on it.
    type Descriptor: Copy;
    /// The functions that instrumented code takes from libraries, and which of them it has called.
    type Imports;

    /// The size in bytes of the largest kind of lock.
    const LARGEST_LOCK: usize;
    /// True if the processor makes a full fence of each `SeqCst` read-modify-write, so that code may count on it.
    const UPDATES_ARE_FENCES: bool;

    // The supervisor.

    fn board() -> &'static Board;
    fn request() -> Request<'static>;
    fn log(event: Event);
    /// Ends the round, and its process.
    fn finish() -> !;
    /// The round has come to the end of a long set-up. This may return again for later rounds with the same one, each
    /// time with that round's request on the board.
    fn keep_set_up();

    // Memory.

    /// Returns zeroed, page-aligned memory that does not come from the global allocator.
    fn map(length: usize) -> usize;
    /// # Safety
    /// The memory must come from `map`, and must not be used again.
    unsafe fn unmap(address: usize, length: usize);

    // Threads.

    /// Makes the parker the calling thread's.
    fn adopt(parker: &'static Self::Parker);
    /// The number by which the supervisor knows the parker's thread.
    fn thread_id(parker: &Self::Parker) -> u32;
    /// Leaves a signal for the parker's thread, and wakes it. What came before happens before its `take_signal`.
    fn signal(parker: &'static Self::Parker, signal: Signal);
    fn take_signal(parker: &Self::Parker) -> Option<Signal>;
    /// Blocks the calling thread until its parker holds a signal. It may return sooner.
    fn park(parker: &Self::Parker);
    /// The calling thread has had its last turn. True if `await_exit` can wait for it.
    ///
    /// # Safety
    /// The parker must be this thread's, and no thread may call `await_exit` on it before this returns.
    unsafe fn announce_exit(parker: &'static Self::Parker) -> bool;
    /// Waits until the thread has run the last of its code.
    fn await_exit(parker: &'static Self::Parker);
    /// Waits until a new thread could be given the stack of this one, which has exited.
    fn await_free_stack(parker: &Self::Parker);
    /// Asks the system to cancel the calling thread. One that is asynchronous unwinds from here.
    fn cancel_this_thread();
    /// Unwinds the calling thread, if the system has a request for it that is due.
    fn act_on_cancellation();
    fn yield_core();
    /// Lets the calling thread run on any core again.
    fn unpin();

    // The world outside the process.

    /// A thread of this copy moves next. Puts in place whatever the request gives each copy for itself.
    fn switch_to_copy(copy: u32);
    /// Real time, in nanoseconds.
    fn now(clock: ClockKind) -> u64;
    /// Waits for up to `nanos` of real time. True if any descriptor is ready.
    fn poll(descriptors: &mut [Self::Descriptor], nanos: u64) -> bool;
    /// True if the last `poll` found the descriptor ready.
    fn is_ready(descriptor: &Self::Descriptor) -> bool;
    fn has_children() -> bool;
    /// Lets the child that was stopped for a stall go on, if there is one.
    fn resume_the_stalled_child();
    fn has_alarm() -> bool;
    fn waker_of(descriptors: &mut [Self::Descriptor]) -> Waker;

    // Code and stacks.

    /// True for an instruction of the prebuilt std.
    fn is_in_std(instruction: usize) -> bool;
    /// False once the module with these statics has been unloaded.
    fn is_still_loaded(statics: Span) -> bool;
    /// Where the module with this path is loaded. The program's path is empty.
    fn base_of(path: &[u8]) -> Option<u64>;
    /// Tells the supervisor where the modules lie, which it needs to read a stack.
    fn log_modules();
    /// The return addresses of the calling thread, innermost first.
    fn backtrace() -> impl Deref<Target = [u64]>;
    /// As `backtrace`, but far faster. It passes over or ends at code without frame pointers.
    ///
    /// # Safety
    /// If the calling thread runs on `stack`, all of that above its stack pointer must be readable.
    unsafe fn by_frame_pointers(stack: Span) -> impl Iterator<Item = u64>;
    /// Must come before the round starts a thread.
    fn watch_imports() -> Self::Imports;
    fn forget_calls(imports: &Self::Imports);
    /// The names of those that have been called.
    fn called(imports: &Self::Imports) -> impl Iterator<Item = &'static [u8]>;
}
