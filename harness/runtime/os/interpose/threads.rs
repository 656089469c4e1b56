//! Starting, joining and ending threads.

use super::{cancellation, interpose, locks, robust, stacks};
use crate::model::arena;
use crate::model::chooser::Interest;
use crate::model::image::Span;
use crate::model::threads::{Status, ThreadId};
use crate::model::turn::{Seat, Turn};
use crate::os::processes::{note_refusal, note_unfollowed_thread};
use crate::os::reuse::{self, fibers};
use crate::os::{children, clock, raw, stack};
use crate::protocol::Operation;
use libc::{clockid_t, pthread_attr_t, pthread_t, timespec};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// libc calls key destructors in up to this many passes.
const DESTRUCTOR_PASSES: usize = 4;
static EXIT_KEY: AtomicU32 = AtomicU32::new(0);

/// What a new thread needs before it has the turn.
struct Launch {
    seat: &'static Seat,
    start: Start,
    argument: *mut c_void,
    stack: Span,
    signal_stack: Span,
}

pub fn prepare() {
    let mut key = 0;
    // SAFETY: the key is written before any thread uses it.
    unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) };
    EXIT_KEY.store(key, Relaxed);
}

/// Makes the round's first thread one that can exit, and be joined or cancelled, like those that it starts.
pub fn adopt_the_first() {
    watch_for_exit();
    if let Some(mut turn) = Turn::take() {
        // SAFETY: the call takes no arguments.
        turn.me_mut().handle = unsafe { libc::pthread_self() };
    }
}

fn watch_for_exit() {
    // SAFETY: `prepare` has made the key, whose value is only a count.
    unsafe { libc::pthread_setspecific(EXIT_KEY.load(Relaxed), std::ptr::null::<c_void>().wrapping_byte_add(1)) };
}

/// Asks to be called again until the last pass, so that the test's thread-local destructors are scheduled too.
///
/// # Safety
/// Only libc may call it, as the destructor of a thread's key.
unsafe extern "C" fn on_exit(pass: *mut c_void) {
    if (pass as usize) < DESTRUCTOR_PASSES {
        libc::pthread_setspecific(EXIT_KEY.load(Relaxed), pass.wrapping_byte_add(1));
    } else if let Some(mut turn) = Turn::take() {
        if turn.ends_the_program() {
            // libc would do this too, but only after the thread's last turn.
            drop(turn);
            libc::exit(0);
        }
        robust::abandon_held_mutexes(&mut turn);
        turn.exit();
    }
}

/// # Safety
/// It must be the start of a new thread, with the `Launch` that was made for that thread.
unsafe extern "C-unwind" fn start_scheduled(launch: *mut c_void) -> *mut c_void {
    let launch = &*launch.cast::<Launch>();
    watch_for_exit();
    // All fibers share the signal stack of their one kernel thread.
    if launch.signal_stack.length > 0 && !reuse::is_reused() {
        let Span { start, length } = launch.signal_stack;
        let stack = libc::stack_t { ss_sp: start as *mut c_void, ss_flags: 0, ss_size: length };
        libc::sigaltstack(&stack, std::ptr::null_mut());
    }
    if let Some(mut turn) = launch.seat.sit_down() {
        crate::os::tmpdir::enter(turn.me().who.copy);
        let own = if launch.stack.length > 0 { launch.stack } else { stack::of_this_thread() };
        turn.me_mut().set_stack(own);
    }
    (launch.start)(launch.argument)
}

/// None if the thread has to be started outside the scheduler.
///
/// # Safety
/// The arguments must be valid for `pthread_create`.
unsafe fn create(
    handle: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> Option<c_int> {
    let mut turn = Turn::take()?;
    let point = turn.point(Operation::Spawn, 0).always();
    turn = turn.before(&point)?;
    let Some(child) = turn.add_thread() else { return turn.meet_limit() };
    let (seat, placement) = (turn.threads[child].seat, stacks::place(attributes, child, &turn.threads));
    let stacks::Placement { attributes, stack, signal_stack } = placement;
    let launch = arena::leak(Launch { seat, start, argument, stack, signal_stack });
    seat.parker.fiber.expect();
    let error = pthread_create::real(handle, &attributes, start_scheduled, std::ptr::from_mut(launch).cast());
    if error != 0 {
        stacks::release(child);
        turn.threads.remove(child);
        return Some(error);
    }
    turn.threads[child].handle = *handle;
    turn.after(&point, Some(Interest::Always));
    Some(0)
}

/// libc reuses handles, so the newest thread with this one is meant.
pub fn with_handle(turn: &Turn, handle: pthread_t) -> Option<ThreadId> {
    turn.threads.ever_started().rfind(|thread| thread.handle == handle).map(|thread| thread.id)
}

/// Waits for the thread's last turn, or for the deadline. None if the real call has to be made instead.
///
/// # Safety
/// The handle and the result must be valid for `pthread_join`.
unsafe fn join(handle: pthread_t, result: *mut *mut c_void, deadline: Option<(clockid_t, &timespec)>) -> Option<c_int> {
    let mut turn = Turn::take()?;
    let target = with_handle(&turn, handle)?;
    if target == turn.me().id {
        return None;
    }
    turn = turn.before_call(Operation::Join, 0, false)?;
    let deadline = deadline.map(|(clock, time)| clock::deadline_at(&turn, clock, time));
    turn = turn.join(target, deadline)?;
    if turn.threads[target].status != Status::Exited {
        return Some(libc::ETIMEDOUT);
    }
    // The turn is kept, so that what libc frees here is no part of the test.
    let error = pthread_join::real(handle, result);
    if error == 0 {
        stacks::release(target);
    }
    Some(error)
}

interpose! {
    fn pthread_create(handle: *mut pthread_t, attributes: *const pthread_attr_t, start: Start, argument: *mut c_void) -> c_int {
        if !children::before_starting_a_thread() {
            note_unfollowed_thread();
        }
        let scheduled = create(handle, attributes, start, argument);
        note_refusal(scheduled.unwrap_or_else(|| pthread_create::real(handle, attributes, start, argument)))
    }

    fn pthread_join(handle: pthread_t, result: *mut *mut c_void) -> c_int {
        join(handle, result, None).unwrap_or_else(|| pthread_join::real(handle, result))
    }
    fn pthread_tryjoin_np(handle: pthread_t, result: *mut *mut c_void) -> c_int {
        match cancellation::without_points(|| join(handle, result, Some((libc::CLOCK_MONOTONIC, &raw::timespec(0))))) {
            Some(libc::ETIMEDOUT) => libc::EBUSY,
            joined => joined.unwrap_or_else(|| pthread_tryjoin_np::real(handle, result)),
        }
    }
    fn pthread_timedjoin_np(handle: pthread_t, result: *mut *mut c_void, time: *const timespec) -> c_int {
        let (clock, real) = (libc::CLOCK_REALTIME, |time| pthread_timedjoin_np::real(handle, result, time));
        join(handle, result, time.as_ref().map(|time| (clock, time)))
            .unwrap_or_else(|| locks::with_real_time(clock, time, real))
    }
    fn pthread_clockjoin_np(handle: pthread_t, result: *mut *mut c_void, clock: clockid_t, time: *const timespec) -> c_int {
        if !locks::is_valid_clock(clock) {
            return libc::EINVAL;
        }
        join(handle, result, time.as_ref().map(|time| (clock, time)))
            .unwrap_or_else(|| locks::with_real_time(clock, time, |time| pthread_clockjoin_np::real(handle, result, clock, time)))
    }

    fn pthread_detach(handle: pthread_t) -> c_int {
        let error = pthread_detach::real(handle);
        if error == 0 {
            stacks::note_detached(handle);
        }
        error
    }
    fn pthread_getattr_np(handle: pthread_t, attributes: *mut pthread_attr_t) -> c_int {
        if stacks::describe(handle, attributes) { 0 } else { pthread_getattr_np::real(handle, attributes) }
    }

    // std calls these two for each thread. A fiber would get the same from the kernel's stand-in, at far greater cost.
    fn gettid() -> u32 {
        if reuse::is_reused() { fibers::running_id() } else { raw::thread_id() }
    }
    fn pthread_setname_np(handle: pthread_t, name: *const c_char) -> c_int {
        let text = CStr::from_ptr(name);
        if !reuse::is_reused() || handle != libc::pthread_self() || text.count_bytes() >= size_of::<fibers::Name>() {
            return pthread_setname_np::real(handle, name);
        }
        reuse::set_name(text);
        0
    }

    fn sched_yield() -> c_int {
        match Turn::take() {
            Some(turn) => drop(turn.yield_now()),
            None => raw::yield_core(),
        }
        0
    }
}
