//! Raw stacks and the module map that the supervisor needs to read them. Nothing here allocates.

use super::board;
use crate::protocol::Event;
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const DEPTH: usize = 64;

pub struct Stack {
    frames: [u64; DEPTH],
    length: usize,
}

extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, interrupted: *mut c_int) -> usize;
}

impl Stack {
    pub const EMPTY: Self = Self { frames: [0; DEPTH], length: 0 };

    pub fn here() -> Self {
        extern "C" fn visit(context: *mut c_void, data: *mut c_void) -> c_int {
            let mut interrupted = 0;
            // SAFETY: `data` is the Stack below, and the context is the unwinder's own.
            let (stack, address) =
                unsafe { (&mut *data.cast::<Stack>(), _Unwind_GetIPInfo(context, &mut interrupted)) };
            // Readers step back from a return address into the call. An interrupted frame has no call.
            stack.frames[stack.length] = address as u64 + u64::from(interrupted != 0);
            stack.length += usize::from(address != 0);
            c_int::from(stack.length == DEPTH)
        }
        let mut stack = Self::EMPTY;
        // SAFETY: `visit` treats its data as a Stack, and stops when that is full.
        unsafe { _Unwind_Backtrace(visit, (&raw mut stack).cast()) };
        stack
    }
}

impl std::ops::Deref for Stack {
    type Target = [u64];
    fn deref(&self) -> &[u64] {
        &self.frames[..self.length]
    }
}

/// A loaded file. The executable comes first, with an empty path.
pub struct Module<'a> {
    pub path: &'a CStr,
    pub base: u64,
    pub headers: &'a [libc::Elf64_Phdr],
}

impl Module<'_> {
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (std::ops::Range<u64>, u32)> + '_ {
        let span = |header: &libc::Elf64_Phdr| self.base + header.p_vaddr..self.base + header.p_vaddr + header.p_memsz;
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind)
            .map(move |header| (span(header), header.p_flags))
    }
}

pub fn for_each_module(mut visit: impl FnMut(&Module)) {
    /// # Safety
    /// Only `dl_iterate_phdr` may call it, with a pointer to the visiting closure as its data.
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `data` is the closure below.
        unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let module = Module { path: CStr::from_ptr(info.dlpi_name), base: info.dlpi_addr, headers };
            (*data.cast::<&mut dyn FnMut(&Module)>())(&module);
        }
        0
    }
    let mut visit: &mut dyn FnMut(&Module) = &mut visit;
    // SAFETY: `call` treats its data as this closure, which outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

#[cfg(flavor = "explore")]
pub fn base_of(path: &[u8]) -> Option<u64> {
    let mut base = None;
    for_each_module(|module| base = base.or((module.path.to_bytes() == path).then_some(module.base)));
    base
}

#[cfg(flavor = "explore")]
pub fn is_in_a_module(address: u64) -> bool {
    let mut is_found = false;
    for_each_module(|module| is_found |= module.segments(libc::PT_LOAD).any(|(span, _)| span.contains(&address)));
    is_found
}

/// The stack of the calling thread, with the thread-locals above it.
#[cfg(flavor = "explore")]
pub fn of_this_thread() -> crate::model::image::Span {
    // SAFETY: the attributes are filled before they are read, and then destroyed.
    unsafe {
        let (mut attributes, mut start, mut length) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
        libc::pthread_attr_getstack(&attributes, &mut start, &mut length);
        libc::pthread_attr_destroy(&mut attributes);
        crate::model::image::Span { start: start as usize, length }
    }
}

/// A digest of the module map that was logged last.
static LOGGED: AtomicU64 = AtomicU64::new(0);

#[cfg(flavor = "explore")]
pub fn forget_logged_modules() {
    LOGGED.store(0, Relaxed);
}

/// Logs the module map, unless it is the same as last time.
pub fn log_modules() {
    let mut digest = 1;
    for_each_module(|module| digest = crate::rng::mix(digest, module.base));
    if LOGGED.swap(digest, Relaxed) == digest {
        return;
    }
    for_each_module(|module| {
        let spans = || module.segments(libc::PT_LOAD).map(|(span, _)| span);
        if let (Some(first), Some(last)) = (spans().next(), spans().last()) {
            let path = module.path.to_bytes();
            board::log(Event::Module { path, base: module.base, start: first.start, end: last.end });
        }
    });
}
