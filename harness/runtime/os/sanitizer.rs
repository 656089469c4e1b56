//! What ThreadSanitizer needs of us.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

/// The sanitizer starts a thread of its own with the first of the program's, and another in each fork. If the first
/// comes before the fork, each round has exactly one, which can then be told from the test's.
pub fn start_its_thread() {
    extern "C" fn nothing(_: *mut c_void) -> *mut c_void {
        null_mut()
    }
    let mut thread = 0;
    // SAFETY: the thread uses nothing, and is joined only if it was made.
    unsafe {
        if libc::pthread_create(&mut thread, null(), nothing, null_mut()) == 0 {
            libc::pthread_join(thread, null_mut());
        }
    }
}

/// The sanitizer orders `epoll_ctl` before `epoll_wait` on one descriptor and its `dup`s, but does not see
/// `fcntl` make one. mio makes its second that way, so every tokio socket would draw reports.
///
/// # Safety
/// The arguments must be valid for libc's `fcntl`.
#[no_mangle]
unsafe extern "C" fn fcntl(descriptor: c_int, command: c_int, argument: usize) -> c_int {
    // SAFETY: this is the call that was asked for, and `dup3` then only repeats what it has done.
    unsafe {
        let result = libc::syscall(libc::SYS_fcntl, descriptor, command, argument) as c_int;
        if result >= 0 && [libc::F_DUPFD, libc::F_DUPFD_CLOEXEC].contains(&command) {
            libc::dup3(descriptor, result, if command == libc::F_DUPFD { 0 } else { libc::O_CLOEXEC });
        }
        result
    }
}
