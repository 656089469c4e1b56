//! How glibc starts and ends a program.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Takes the count of arguments, the arguments and the environment.
pub type Main = unsafe extern "C-unwind" fn(c_int, usize, usize) -> c_int;

/// What a program's `_start` passes to `__libc_start_main`.
pub struct Start {
    pub main: Main,
    pub count: c_int,
    pub arguments: usize,
    pub rest: [usize; 4],
}

extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    static stdout: *mut libc::FILE;
}

impl Start {
    /// Runs the program's constructors, then `main`, then `exit`.
    ///
    /// # Safety
    /// The fields must be what `_start` passed, but for `main`, and a process may do this only once.
    pub unsafe fn run(self) -> c_int {
        type Real = unsafe extern "C-unwind" fn(Main, c_int, usize, usize, usize, usize, usize) -> c_int;
        let real = libc::dlsym(libc::RTLD_NEXT, c"__libc_start_main".as_ptr());
        let [init, fini, loaders_fini, stack_end] = self.rest;
        std::mem::transmute::<*mut c_void, Real>(real)(
            self.main,
            self.count,
            self.arguments,
            init,
            fini,
            loaders_fini,
            stack_end,
        )
    }
}

/// The handler gets the exit code. It runs after all that are registered later, destructors of statics among them.
pub fn at_exit(handler: extern "C" fn(c_int, *mut c_void)) {
    // SAFETY: the handler is a plain function, and ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// After `pthread_exit` in `main`, glibc ends the program with its last thread. This has it leave so many out of its
/// count, which are no part of the program and never exit. Before 2.34 the count cannot be reached.
pub fn do_not_wait_for(threads: u32) {
    // SAFETY: the names end in a NUL. The symbol is an unsigned int, which glibc changes only atomically.
    unsafe {
        let count = libc::dlvsym(libc::RTLD_DEFAULT, c"__nptl_nthreads".as_ptr(), c"GLIBC_PRIVATE".as_ptr());
        if count.is_null() {
            // The test is not to find the error.
            libc::dlerror();
            return;
        }
        let but_this_one = |count: u32| Some(count.saturating_sub(threads).max(1));
        let _ = AtomicU32::from_ptr(count.cast()).fetch_update(Relaxed, Relaxed, but_this_one);
    }
}

/// Keeps what a test prints before it crashes.
pub fn buffer_output_by_line() {
    // SAFETY: the stream is libc's own, and libc provides the buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}
