//! How the runtime puts its own function in the place of one of libc's.
//!
//! The executable's symbols come first, so every library in the process calls ours. They are weak, so a program that
//! defines such a function itself still links, and keeps its own.

use std::ffi::{c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Defines each function as a weak symbol, and `name::real` as the definition that it hides.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        /// # Safety
        /// The arguments must be valid for libc's function of this name.
        pub unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result $body

        pub mod $name {
            #[allow(unused_imports)]
            use super::*;

            /// # Safety
            /// The arguments must be valid for libc's function of this name.
            #[allow(dead_code)]
            pub unsafe fn real($($argument: $type),*) -> $result {
                static ADDRESS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
                let address = $crate::os::symbols::next_definition(&ADDRESS, concat!(stringify!($name), "\0"));
                std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $result>(address)($($argument),*)
            }
        }

        $crate::arch::symbols::weak_symbol!(stringify!($name), $name);
    )*};
}
pub(crate) use interpose;

type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
/// `dlsym`, taken before a footprint can count our own lookups as the test's.
static LOOKUP: AtomicUsize = AtomicUsize::new(0);

#[cfg(flavor = "explore")]
pub fn prepare() {
    LOOKUP.store(libc::dlsym as Lookup as usize, Relaxed);
}

/// # Safety
/// The name must end in a NUL.
pub unsafe fn next_definition(cache: &AtomicUsize, name: &str) -> usize {
    if cache.load(Relaxed) == 0 {
        let lookup = std::mem::transmute::<usize, Option<Lookup>>(LOOKUP.load(Relaxed)).unwrap_or(libc::dlsym);
        // Asked without a version, older glibc answers with the condition variables and timers of 2002.
        let address = if name.starts_with("pthread_cond_") && !name.contains("clock") {
            libc::dlvsym(libc::RTLD_NEXT, name.as_ptr().cast(), c"GLIBC_2.3.2".as_ptr())
        } else if name.starts_with("timer_") {
            libc::dlvsym(libc::RTLD_NEXT, name.as_ptr().cast(), c"GLIBC_2.3.3".as_ptr())
        } else {
            lookup(libc::RTLD_NEXT, name.as_ptr().cast())
        };
        cache.store(address as usize, Relaxed);
    }
    cache.load(Relaxed)
}
