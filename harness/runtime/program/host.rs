//! Our own program, which loads a C or C++ library and runs its tests.

use crate::native::describe;
use crate::os::{board, start, sys};
use crate::protocol::LIBRARY_VARIABLE;
use crate::round;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

pub fn host_main() -> ! {
    let Some(path) = sys::variable(LIBRARY_VARIABLE).filter(|_| board::attach()) else {
        eprintln!("racehorse starts this program itself, to load a library under test");
        sys::exit_now(2)
    };
    start::buffer_output_by_line();
    super::watch_for_exit();
    // SAFETY: running the library's code is this process's purpose. It is never unloaded, as thread-local
    // destructors may point into it: `serve` does not return.
    match unsafe { Library::open(Some(OsStr::from_bytes(path.to_bytes())), RTLD_NOW | RTLD_GLOBAL) } {
        Ok(library) => round::serve(&library),
        Err(error) => board::fault(&describe(&error)),
    }
}
