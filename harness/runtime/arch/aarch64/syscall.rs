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
        "svc 0",
        in("x8") number,
        inlateout("x0") arguments[0] as isize => result,
        in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3], in("x4") arguments[4], in("x5") arguments[5],
        options(nostack),
    );
    result
}
