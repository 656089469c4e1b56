//! Tells whether a shared library has taken the place of glibc's allocator. If so, every block has to go to it.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

const UNKNOWN: u8 = 0;
const GLIBC: u8 = 1;
const REPLACED: u8 = 2;

static ALLOCATOR: AtomicU8 = AtomicU8::new(UNKNOWN);

/// The first call comes with the process's first allocation, before it has a second thread.
#[inline]
pub fn is_replaced() -> bool {
    if ALLOCATOR.load(Relaxed) == UNKNOWN {
        // An older glibc allocates while it looks.
        ALLOCATOR.store(GLIBC, Relaxed);
        if library_with(c"malloc") != library_with(c"gnu_get_libc_version") {
            ALLOCATOR.store(REPLACED, Relaxed);
        }
    }
    ALLOCATOR.load(Relaxed) == REPLACED
}

/// The address of the first library that defines this function.
#[cold]
fn library_with(function: &CStr) -> *mut c_void {
    // SAFETY: the name ends in a NUL, and any bits are a valid `Dl_info`.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(libc::dlsym(libc::RTLD_NEXT, function.as_ptr()), &mut found);
        found.dli_fbase
    }
}
