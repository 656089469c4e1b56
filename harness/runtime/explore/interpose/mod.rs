//! Our definitions of libc functions, by family. The executable's symbols come first, so every library
//! in the process calls these. Each falls back on the real function when the thread has no turn.
//!
//! Every function here is `unsafe` for the one reason: it trusts its arguments as libc's own would.

mod descriptors;
mod futex;
mod locks;
mod machine;
mod memory;
mod resources;
mod threads;
mod time;

pub use machine::unpin;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Defines each function as a weak symbol, and `name::real` as the definition that it hides.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result $body

        mod $name {
            #[allow(unused_imports)]
            use super::*;

            #[allow(dead_code)]
            pub unsafe fn real($($argument: $type),*) -> $result {
                static ADDRESS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
                let address = $crate::explore::interpose::next_definition(&ADDRESS, concat!(stringify!($name), "\0"));
                std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $result>(address)($($argument),*)
            }
        }

        std::arch::global_asm!(
            concat!(".pushsection .text.racehorse.", stringify!($name), ",\"ax\",@progbits"),
            concat!(".weak ", stringify!($name)),
            concat!(".type ", stringify!($name), ",@function"),
            concat!(stringify!($name), ":"),
            "jmp {}",
            ".popsection",
            sym $name,
        );
    )*};
}
use interpose;

type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
/// `dlsym`, taken before a footprint can count our own lookups as the test's.
static LOOKUP: AtomicUsize = AtomicUsize::new(0);

pub fn prepare() {
    LOOKUP.store(libc::dlsym as Lookup as usize, Relaxed);
    threads::prepare();
}

pub fn begin(entropy: u64) {
    machine::begin(entropy);
}

unsafe fn next_definition(cache: &AtomicUsize, name: &str) -> usize {
    if cache.load(Relaxed) == 0 {
        let lookup = std::mem::transmute::<usize, Option<Lookup>>(LOOKUP.load(Relaxed)).unwrap_or(libc::dlsym);
        // Asked without a version, older glibc answers with the condition variables of 2002.
        let versioned = name.starts_with("pthread_cond_") && !name.contains("clock");
        let address = if versioned {
            libc::dlvsym(libc::RTLD_NEXT, name.as_ptr().cast(), c"GLIBC_2.3.2".as_ptr())
        } else {
            lookup(libc::RTLD_NEXT, name.as_ptr().cast())
        };
        cache.store(address as usize, Relaxed);
    }
    cache.load(Relaxed)
}

/// Sets `errno`, and returns what libc returns with it.
unsafe fn fail<T: From<i8>>(error: c_int) -> T {
    *libc::__errno_location() = error;
    T::from(-1)
}

unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() { b"" } else { CStr::from_ptr(text).to_bytes() }
}
