//! The way into the assembly of each processor's `context.rs`.

use super::Context;
use std::ffi::c_long;

extern "C" {
    fn racehorse_switch(to: *const Context, from: *mut Context);
    fn racehorse_resume(to: *const Context) -> !;
    fn racehorse_unfiltered_call(number: c_long, arguments: &[usize; 6]) -> isize;
    fn racehorse_unfiltered_return();
}

impl Context {
    /// Saves the caller in `from`, and goes on at `to`. It returns when something goes on at `from`.
    ///
    /// # Safety
    /// As for [`Context::resume`], and `from` must be writable.
    #[inline(always)]
    pub unsafe fn switch(from: *mut Self, to: *const Self) {
        racehorse_switch(to, from)
    }

    /// # Safety
    /// [`Context::can_switch`] must hold. The stack and the thread-local storage of `to` must be as they were when it
    /// was made, and no thread may be running on them.
    pub unsafe fn resume(to: *const Self) -> ! {
        racehorse_resume(to)
    }
}

/// As `syscall`, from the one instruction that a filter can tell by [`unfiltered_address`].
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn unfiltered_syscall<const N: usize>(number: c_long, given: [usize; N]) -> isize {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    racehorse_unfiltered_call(number, &arguments)
}

/// The instruction pointer that a filter sees in such a call.
pub fn unfiltered_address() -> usize {
    racehorse_unfiltered_return as unsafe extern "C" fn() as usize
}
