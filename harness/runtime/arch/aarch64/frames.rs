//! Walks, ends and inspects the frames of a stack.

use std::ffi::c_int;

/// The return addresses of this thread's callers. Code that was compiled without frame pointers is passed over, or
/// ends the walk.
///
/// # Safety
/// If this thread runs on `stack`, all of that above its stack pointer must be readable.
#[cfg(flavor = "explore")]
#[inline(always)]
pub unsafe fn by_frame_pointers(stack: std::ops::Range<usize>) -> impl Iterator<Item = u64> {
    /// Pointer authentication puts its signature above these.
    const ADDRESS_BITS: u64 = (1 << 48) - 1;
    let (frame, lowest);
    std::arch::asm!("mov {}, x29", "mov {}, sp", out(reg) frame, out(reg) lowest, options(nomem, nostack));
    crate::arch::frame_records(frame, lowest, stack).map(|address| address & ADDRESS_BITS)
}

/// The stack pointer of the code that a signal interrupted.
pub fn stack_pointer(context: &libc::ucontext_t) -> Option<usize> {
    Some(context.uc_mcontext.sp as usize)
}

// The unwinder finds no caller beyond this frame. An uncaught C++ exception therefore terminates where
// it was thrown, with its stack intact, and never enters Rust.
std::arch::global_asm!(
    ".pushsection .text.racehorse_call_outermost,\"ax\",@progbits",
    ".globl racehorse_call_outermost",
    ".p2align 2",
    "racehorse_call_outermost:",
    ".cfi_startproc",
    ".cfi_undefined x30",
    "stp x29, x30, [sp, -16]!",
    "mov x29, sp",
    "blr x0",
    "ldp x29, x30, [sp], 16",
    "ret",
    ".cfi_endproc",
    ".popsection",
);

extern "C" {
    /// Calls C or C++ code so that none of its exceptions can reach Rust.
    #[link_name = "racehorse_call_outermost"]
    pub fn call_as_outermost_frame(entry: unsafe extern "C" fn() -> c_int) -> c_int;
}
