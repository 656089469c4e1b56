//! Where things lie in memory, and a way to copy it.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// 4, 16 or 64 KiB, as the kernel was built.
#[inline]
pub fn page_size() -> usize {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    if KNOWN.load(Relaxed) == 0 {
        // SAFETY: the call takes a number.
        KNOWN.store(unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize, Relaxed);
    }
    KNOWN.load(Relaxed)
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
            "adrp {0}, :got:__start_racehorse_std; ldr {0}, [{0}, :got_lo12:__start_racehorse_std]",
            "adrp {1}, :got:__stop_racehorse_std; ldr {1}, [{1}, :got_lo12:__stop_racehorse_std]",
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
    std::arch::asm!(
        "2: ldp q0, q1, [{from}], 32; stp q0, q1, [{to}], 32; subs {left}, {left}, 32; b.ne 2b",
        from = inout(reg) from => _, to = inout(reg) to => _, left = inout(reg) page_size() => _,
        out("v0") _, out("v1") _,
        options(nostack),
    );
}

/// As [`copy_page`], for `memset`.
///
/// # Safety
/// As for `ptr::write_bytes`, with the length of a page.
pub unsafe fn clear_page(start: usize) {
    std::arch::asm!(
        "2: stp xzr, xzr, [{to}], 16; subs {left}, {left}, 16; b.ne 2b",
        to = inout(reg) start => _, left = inout(reg) page_size() => _,
        options(nostack),
    );
}
