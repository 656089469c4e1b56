//! The instruction that calls the kernel. The stubs compile this file too, so it uses only `core`.

/// Returns the negated error number on failure, and leaves `errno` alone.
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn syscall<const N: usize>(number: core::ffi::c_long, given: [usize; N]) -> isize {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    let result;
    core::arch::asm!(
        "syscall",
        inlateout("rax") number as isize => result,
        in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
        in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
        lateout("rcx") _, lateout("r11") _,
        options(nostack),
    );
    result
}
