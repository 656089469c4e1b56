//! Cancelling a thread. libc keeps the state and unwinds, and the model decides when.

use super::{interpose, threads};
use crate::model::turn::Turn;
use libc::pthread_t;
use std::ffi::c_int;
use std::ptr::null_mut;

/// `PTHREAD_CANCEL_ENABLE` and the like.
const ENABLE: c_int = 0;
const DISABLE: c_int = 1;
const DEFERRED: c_int = 0;
const ASYNCHRONOUS: c_int = 1;

/// A thread that cancels itself needs no signal, so a fiber can do that too.
pub fn request() {
    // SAFETY: the handle is this thread's.
    unsafe { pthread_cancel::real(libc::pthread_self()) };
}

pub fn act() {
    // SAFETY: the call takes no arguments, and the test has asked for the unwinding.
    unsafe { pthread_testcancel::real() }
}

pub fn is_asynchronous() -> bool {
    Turn::take().is_some_and(|turn| turn.me().cancellation.is_asynchronous)
}

/// For a call that has to put something back before its thread unwinds.
pub fn deferring<T>(call: impl FnOnce() -> T) -> T {
    if !is_asynchronous() {
        return call();
    }
    // SAFETY: libc takes a null for the old type.
    let set = |kind| unsafe { pthread_setcanceltype(kind, null_mut()) };
    set(DEFERRED);
    let result = call();
    set(ASYNCHRONOUS);
    result
}

/// For a call that is no cancellation point, though the one that stands in for it is.
pub fn without_points<T>(call: impl FnOnce() -> T) -> T {
    let has_points = |turn: Turn| !turn.me().cancellation.is_disabled && !turn.me().cancellation.is_asynchronous;
    if !Turn::take().is_some_and(has_points) {
        return call();
    }
    // SAFETY: libc takes a null for the old state.
    let set = |state| unsafe { pthread_setcancelstate(state, null_mut()) };
    set(DISABLE);
    let result = call();
    set(ENABLE);
    result
}

interpose! {
    fn pthread_cancel(handle: pthread_t) -> c_int {
        let is_made = Turn::take().is_some_and(|turn| threads::with_handle(&turn, handle).is_some_and(|id| turn.cancel(id)));
        if is_made { 0 } else { pthread_cancel::real(handle) }
    }
    fn pthread_testcancel() -> () {
        drop(Turn::take().and_then(Turn::poll_for_cancellation));
        pthread_testcancel::real()
    }
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int {
        if let Some(mut turn) = Turn::take().filter(|_| [ENABLE, DISABLE].contains(&state)) {
            turn.me_mut().cancellation.is_disabled = state == DISABLE;
            turn.before_asynchronous_cancellation();
        }
        pthread_setcancelstate::real(state, old)
    }
    fn pthread_setcanceltype(kind: c_int, old: *mut c_int) -> c_int {
        if let Some(mut turn) = Turn::take().filter(|_| [DEFERRED, ASYNCHRONOUS].contains(&kind)) {
            turn.me_mut().cancellation.is_asynchronous = kind == ASYNCHRONOUS;
            turn.before_asynchronous_cancellation();
        }
        pthread_setcanceltype::real(kind, old)
    }
}
