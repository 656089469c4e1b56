//! How the runtime puts its own function in the place of one of libc's.
//!
//! The executable's symbols come first, so every library in the process calls ours. They are weak, so a program that
//! defines such a function itself still links, and keeps its own.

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
                use $crate::os::symbols::Hidden;
                #[link_section = "racehorse_hidden"]
                static HIDDEN: Hidden = Hidden::named(concat!(stringify!($name), "\0"));
                let address = HIDDEN.address();
                std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $result>(address)($($argument),*)
            }
        }

        $crate::arch::symbols::weak_symbol!(stringify!($name), $name);
    )*};
}
pub(crate) use interpose;

/// The definition that one of ours hides. All of them lie in one section.
pub struct Hidden {
    /// It ends in a NUL.
    name: &'static str,
    /// Zero until it has been looked up, and [`MISSING`] if this libc has no such function.
    address: AtomicUsize,
}

/// A call of it crashes, as one of null would.
const MISSING: usize = 1;

impl Hidden {
    pub const fn named(name: &'static str) -> Self {
        assert!(matches!(name.as_bytes().last(), Some(0)));
        Self { name, address: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.look_up(),
            known => known,
        }
    }

    #[cold]
    fn look_up(&self) -> usize {
        let name = self.name;
        // Asked without a version, older glibc answers with the condition variables, timers and `realpath` of 2002.
        let version = match name {
            _ if name.starts_with("pthread_cond_") && !name.contains("clock") => Some(c"GLIBC_2.3.2"),
            _ if name.starts_with("timer_") => Some(c"GLIBC_2.3.3"),
            "realpath\0" => Some(c"GLIBC_2.3"),
            _ => None,
        };
        // SAFETY: the name and the version end in a NUL.
        let address = unsafe {
            let versioned =
                version.map(|version| libc::dlvsym(libc::RTLD_NEXT, name.as_ptr().cast(), version.as_ptr()));
            // A processor that came later has neither those nor these versions.
            versioned
                .filter(|found| !found.is_null())
                .unwrap_or_else(|| libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()))
        };
        self.address.store((address as usize).max(MISSING), Relaxed);
        self.address.load(Relaxed)
    }
}

/// Looks all of them up, which each round would otherwise do again, and a footprint would take for the test's doing.
#[cfg(flavor = "explore")]
pub fn prepare() {
    extern "C" {
        static __start_racehorse_hidden: u8;
        static __stop_racehorse_hidden: u8;
    }
    let (start, stop) = (&raw const __start_racehorse_hidden as usize, &raw const __stop_racehorse_hidden as usize);
    // SAFETY: the section holds nothing but these statics. The test is not to find the error of a failed lookup.
    unsafe {
        (start..stop).step_by(size_of::<Hidden>()).for_each(|hidden| _ = (*(hidden as *const Hidden)).address());
        libc::dlerror();
    }
}
