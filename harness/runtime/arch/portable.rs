//! Stands in for the module of a processor that has none.

use std::ffi::c_int;

/// Here an uncaught C++ exception does reach the caller.
///
/// # Safety
/// `entry` must be safe to call.
pub unsafe fn call_as_outermost_frame(entry: unsafe extern "C" fn() -> c_int) -> c_int {
    entry()
}

pub fn stack_pointer(_: &libc::ucontext_t) -> Option<usize> {
    None
}
