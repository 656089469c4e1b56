//! Where things lie in memory, and a way to copy it.

use std::ops::Range;

pub const fn page_size() -> usize {
    4096
}

/// The instrumented copy of the prebuilt std keeps its code in a section of its own.
#[inline(always)]
pub fn section_of_std() -> Range<usize> {
    let (start, stop): (usize, usize);
    // SAFETY: this only reads two addresses that the linker filled in. Without the section, both are zero.
    unsafe {
        std::arch::asm!(
            ".weak __start_racehorse_std",
            ".weak __stop_racehorse_std",
            "mov {}, [rip + __start_racehorse_std@GOTPCREL]",
            "mov {}, [rip + __stop_racehorse_std@GOTPCREL]",
            out(reg) start,
            out(reg) stop,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    start..stop
}

/// Copies without calling `memcpy`, for when the import slots and libc's state are among what is overwritten.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, with the length of a page.
pub unsafe fn copy_page(from: usize, to: usize) {
    std::arch::asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") page_size() => _, options(nostack));
}

/// As [`copy_page`], for `memset`.
///
/// # Safety
/// As for `ptr::write_bytes`, with the length of a page.
pub unsafe fn clear_page(start: usize) {
    std::arch::asm!("rep stosb", in("al") 0u8, inout("rdi") start => _, inout("rcx") page_size() => _, options(nostack));
}
