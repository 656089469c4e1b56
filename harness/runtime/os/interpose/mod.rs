//! Our definitions of libc functions, by family. The executable's symbols come first, so every library
//! in the process calls these. Each falls back on the real function when the thread has no turn.
//!
//! Pointers are taken as pointers, since C may pass a null where libc would answer with an error.

pub mod cancellation;
mod closing;
mod conditions;
mod descriptors;
mod futex;
pub mod kernel_order;
mod locks;
mod machine;
mod mappings;
mod memory;
mod polling;
mod positions;
pub mod resources;
mod robust;
mod rwlocks;
mod short;
pub mod signals;
mod sockets;
mod stacks;
mod system_calls;
mod threads;
mod time;
mod transfers;

use crate::os::symbols::interpose;
pub use closing::{make_descriptors_telling, step_at_descriptor_table};
pub use machine::unpin;
pub use stacks::keep_all_stacks;
use std::ffi::{CStr, c_char, c_int};
pub use system_calls::system_call;
pub use threads::adopt_the_first;

/// A pointer or a length that is only passed on.
type Word = usize;

pub fn prepare() {
    crate::os::symbols::prepare();
    robust::prepare();
    stacks::prepare();
    threads::prepare();
}

pub fn begin(real_cores: bool) {
    machine::begin(real_cores);
}

fn errno() -> c_int {
    // SAFETY: libc gives each thread a valid `errno` of its own.
    unsafe { *libc::__errno_location() }
}

fn set_errno(error: c_int) {
    // SAFETY: libc gives each thread a valid `errno` of its own.
    unsafe { *libc::__errno_location() = error };
}

/// Sets `errno`, and returns what libc returns with it.
fn fail<T: From<i8>>(error: c_int) -> T {
    set_errno(error);
    T::from(-1)
}

/// # Safety
/// The text must be null, or NUL-terminated and left alone for `'a`.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() { b"" } else { CStr::from_ptr(text).to_bytes() }
}

/// Turns the result of a system call into that of libc's function, which sets `errno`.
fn as_errno(result: isize) -> isize {
    if result < 0 { fail(-result as c_int) } else { result }
}
