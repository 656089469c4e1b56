//! Gives each copy a temporary folder of its own, inside the round's, if the request says so.
//!
//! The environment stays as it is. Only `getenv` gives another answer, by the copy for which its thread works.

use super::board;
use std::cell::Cell;
use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

static FOLDERS: OnceLock<Vec<CString>> = OnceLock::new();

thread_local! {
    static COPY: Cell<Option<u32>> = const { Cell::new(None) };
}

pub fn begin() {
    let request = board::request();
    let make = |copy: u32| {
        let path = [request.tmpdir, format!("/copy-{}", copy + 1).as_bytes()].concat();
        if let Err(error) = std::fs::create_dir(OsStr::from_bytes(&path)) {
            board::fault(&format!("cannot make a copy's temporary folder: {error}"));
        }
        CString::new(path).expect("it names a folder")
    };
    if request.apart.tmpdir && request.copies > 1 {
        FOLDERS.get_or_init(|| (0..request.copies).map(make).collect());
    }
}

/// From now on this thread works for that copy.
pub fn enter(copy: Option<u32>) {
    COPY.set(copy);
}

pub fn copy() -> Option<u32> {
    COPY.get()
}

/// What this thread is to be told of the variable, if that is not what the environment says.
pub fn own_value_of(variable: &[u8]) -> Option<*const c_char> {
    let folders = FOLDERS.get().filter(|_| crate::protocol::names_the_tmpdir(variable))?;
    Some(folders.get(copy()? as usize)?.as_ptr())
}

/// Under the scheduler, `interpose` has these.
#[cfg(all(target_env = "gnu", not(portable), not(flavor = "explore")))]
pub mod interposed {
    use std::ffi::{CStr, c_char};

    extern "C" {
        static environ: *const *const c_char;
    }

    /// It does not look libc's up, since an allocator or a sanitizer may call it before that can be done.
    ///
    /// # Safety
    /// The name must be NUL-terminated, and no other thread may be changing the environment.
    unsafe fn look_up(name: *const c_char) -> *const c_char {
        let (name, mut next) = (CStr::from_ptr(name).to_bytes(), environ);
        if let Some(own) = super::own_value_of(name) {
            return own;
        }
        while !name.is_empty() && !next.is_null() && !next.read().is_null() {
            let entry = next.read();
            // An entry that is shorter differs at its NUL.
            let mut wanted = name.iter().chain(b"=").enumerate();
            if wanted.all(|(index, byte)| entry.add(index).read() as u8 == *byte) {
                return entry.add(name.len() + 1);
            }
            next = next.add(1);
        }
        std::ptr::null()
    }

    crate::os::symbols::interpose! {
        fn getenv(name: *const c_char) -> *const c_char {
            look_up(name)
        }
        fn secure_getenv(name: *const c_char) -> *const c_char {
            look_up(name)
        }
    }
}
