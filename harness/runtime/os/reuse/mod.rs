//! Runs round after round in one process, by putting back all that a round changed.
//!
//! Making a process and its threads would be nearly all of a short round's time. So this process takes a [`snapshot`]
//! where a new one would begin its round, and runs the round's threads as [`fibers`]. Where the round would end its
//! process, a **control loop** takes over, on a stack of its own. It answers the supervisor, closes the new
//! descriptors, puts back the [`mappings`] and the memory, and goes on from the snapshot again.
//!
//! After a long set-up the process takes a new snapshot. From then on it gets only rounds with that set-up.
//!
//! Invariants:
//! - A round changes nothing else. The kernel sees to that: a [`filter`] traps any other system call before it has an
//!   effect.
//! - A round does what it would do in a process of its own. One that needs more than that, or needs real threads, is
//!   **refused**, and the supervisor runs it again in such a process.

mod descriptors;
pub mod fibers;
mod filter;
mod mappings;
mod snapshot;
mod table;
mod traps;

use super::board;
use super::raw::{self, OWN_MEMORY};
use crate::arch::{Context, unfiltered_syscall};
use crate::model::image::Span;
use crate::model::turn;
use crate::protocol::{Bell, Handshake, Reply};
use mappings::Mappings;
use snapshot::Snapshot;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
pub use traps::set_name;

/// All that outlives a round. It lies in a mapping of its own, which is not put back. All zeroes is a valid value.
#[repr(C)]
struct Process {
    /// Where each round begins.
    start: Context,
    /// Where the control loop waits for the round to end.
    control: Context,
    reply: u32,
    id: u32,
    name: fibers::Name,
    signal_mask: u64,
    inherited: descriptors::Inherited,
    mappings: Mappings,
    snapshot: Snapshot,
    scratch: [u64; 32 << 10],
    signal_stack: [u8; 256 << 10],
    control_stack: [u8; 256 << 10],
}

const PROCESS: Span = Span { start: OWN_MEMORY.start, length: size_of::<Process>() };

static INDEX: AtomicU8 = AtomicU8::new(0);
static IS_REUSED: AtomicBool = AtomicBool::new(false);

/// True in a process that runs round after round, whose threads are fibers.
#[inline(always)]
pub fn is_reused() -> bool {
    IS_REUSED.load(Relaxed)
}

/// # Safety
/// The process must be reused, and the reference must not be used after another call of this, or a switch.
unsafe fn process() -> &'static mut Process {
    &mut *(PROCESS.start as *mut Process)
}

/// Returns once for each round, with the process as it is now. `index` is that of its handshake.
pub fn begin(index: u8, has_lost_threads: bool) {
    INDEX.store(index, Relaxed);
    if has_lost_threads {
        give_up(Reply::Refused);
    } else if !Context::can_switch() || !raw::map_at(PROCESS, 0, libc::PROT_READ | libc::PROT_WRITE) {
        give_up(Reply::Unavailable);
    }
    IS_REUSED.store(true, Relaxed);
    // SAFETY: the process is reused from here on. The control loop has its stack to itself.
    unsafe {
        let process = process();
        (process.id, process.signal_mask) = (std::process::id(), traps::set_signal_mask(None));
        raw::syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, raw::address(&mut process.name)]);
        traps::install(&mut process.signal_stack);
        if descriptors::list(&mut process.inherited).and_then(|()| filter::install(&process.inherited)).is_none() {
            give_up(Reply::Unavailable);
        }
        let control = Context::calling(control_loop, process.control_stack.as_ptr_range().end as usize);
        Context::switch(&raw mut process.start, &control);
    }
}

/// Takes a new snapshot here, from which this round and every later one goes on.
pub fn keep_set_up() {
    if !is_reused() {
        return;
    }
    // SAFETY: the process is reused, so the control loop has saved its context and waits.
    unsafe {
        process().reply = Reply::SetUp.pack();
        let contexts = PROCESS.start as *mut Process;
        Context::switch(&raw mut (*contexts).start, &raw const (*contexts).control);
    }
}

fn handshake() -> &'static Handshake {
    &board::attached().handshakes[usize::from(INDEX.load(Relaxed))]
}

/// Answers the first request without running it, and exits.
fn give_up(reply: Reply) -> ! {
    await_request();
    answer_and_retire(reply)
}

fn answer_and_retire(reply: Reply) -> ! {
    handshake().has_retired.store(1, Relaxed);
    answer(reply.pack());
    retire()
}

/// The supervisor starts another process for the next round.
fn retire() -> ! {
    handshake().has_retired.store(1, Relaxed);
    loop {
        // SAFETY: the call takes a number.
        unsafe { unfiltered_syscall(libc::SYS_exit_group, [0]) };
    }
}

/// # Safety
/// It must run on the control stack, and `start` must hold the context that switched to it.
unsafe extern "C" fn control_loop() -> ! {
    take_snapshot().unwrap_or_else(|reply| give_up(reply));
    loop {
        process().mappings.begin_round();
        await_request();
        board::progress().pid.store(process().id.into(), Relaxed);
        board::leave_out_cpu_time_so_far();
        let contexts = PROCESS.start as *mut Process;
        Context::switch(&raw mut (*contexts).control, &raw const (*contexts).start);

        if Reply::unpack(process().reply) == Reply::SetUp {
            // What lies in the kernel, or is shared with the frozen fork, would not be put back.
            let is_in_memory =
                !descriptors::any_is_open_but(&process().inherited) && !process().mappings.has_shared_memory();
            if !is_in_memory || take_snapshot().is_err() {
                answer_and_retire(Reply::Refused);
            }
            answer(Reply::SetUp.pack());
            continue;
        }
        // The supervisor reads the round while this process cleans up.
        let Process { reply, inherited, mappings, snapshot, scratch, .. } = process();
        answer(*reply);
        descriptors::close_all_but(inherited);
        mappings.end_round();
        if snapshot.restore(mappings, scratch).is_none() {
            retire();
        }
    }
}

/// The error says whether the program or the machine is the obstacle.
///
/// # Safety
/// Only the control loop may call it.
unsafe fn take_snapshot() -> Result<(), Reply> {
    let Process { mappings, snapshot, scratch, .. } = process();
    let text = std::slice::from_raw_parts_mut(scratch.as_mut_ptr().cast(), size_of_val(scratch));
    mappings.survey(PROCESS, text).ok_or(Reply::Refused)?;
    snapshot.take().ok_or(Reply::Unavailable)
}

fn futex(bell: &Bell, operation: i32, value: u32) {
    // SAFETY: the word lies on the board, and the timeout is null.
    unsafe { unfiltered_syscall(libc::SYS_futex, [bell.word().as_ptr() as usize, operation as usize, value as usize]) };
}

fn await_request() {
    let handshake = handshake();
    handshake.request.spin(handshake.spins.load(Relaxed));
    while !handshake.request.wait(|value| futex(&handshake.request, libc::FUTEX_WAIT, value)) {}
}

fn answer(reply: u32) {
    let handshake = handshake();
    handshake.outcome.store(reply, Relaxed);
    handshake.reply.ring(|| futex(&handshake.reply, libc::FUTEX_WAKE, 1));
}

/// Leaves the round for good, from wherever it is.
fn end_round(reply: Reply) -> ! {
    assert!(is_reused());
    // Nothing that the control loop does is a step.
    turn::freeze();
    // SAFETY: the process is reused, so the control loop has saved its context and waits.
    unsafe {
        process().reply = reply.pack();
        Context::resume(&raw const process().control)
    }
}

/// Ends the round as if its process exited.
fn exit(status: i32) -> ! {
    // It may be inside a signal's handler.
    reset_signal_mask();
    end_round(Reply::Exited(status as u8))
}

/// Ends a round that has reached its own end. It returns only in a process that is not reused.
pub fn finish() {
    if is_reused() {
        end_round(Reply::Exited(0));
    }
}

/// Ends a round that has to have a process of its own.
fn refuse() -> ! {
    reset_signal_mask();
    end_round(Reply::Refused)
}

/// Returns only in a process that is not reused.
pub fn require_real_threads() {
    if is_reused() {
        refuse();
    }
}

fn reset_signal_mask() {
    // SAFETY: only a reused process comes here.
    traps::set_signal_mask(Some(unsafe { process().signal_mask }));
}

/// The id and the name that the kernel has for the one real thread.
fn first_thread() -> (u32, fibers::Name) {
    assert!(is_reused());
    // SAFETY: the process is reused.
    let process = unsafe { process() };
    (process.id, process.name)
}

/// Has `map` make a mapping of the runtime's, unless an earlier round has left the same.
pub fn map_own(span: Span, guard: usize, map: impl FnOnce() -> bool) -> bool {
    // SAFETY: the process is reused.
    if is_reused() { unsafe { process().mappings.map_own(span, guard, map) } } else { map() }
}

/// # Safety
/// The memory must come from `map_own`, and must not be used again.
pub unsafe fn release_own(span: Span) {
    if is_reused() {
        process().mappings.release_own(span);
    } else {
        raw::syscall(libc::SYS_munmap, [span.start, span.length]);
    }
}
