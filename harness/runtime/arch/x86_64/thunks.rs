//! Writes the few instructions that an import slot can be pointed at, and reads those that lead to a slot.
//!
//! C calls libc through the procedure linkage table here, and Rust by an indirect call.

use super::shim::Record;
use std::ops::Range;
use std::sync::atomic::AtomicU8;

/// The room that any thunk fits in.
pub const BYTES: usize = 48;

/// # Safety
/// There must be room for the code at `thunk`.
unsafe fn write<'a>(thunk: usize, code: impl IntoIterator<Item = &'a [u8]>) {
    for (offset, byte) in code.into_iter().flatten().enumerate() {
        *((thunk + offset) as *mut u8) = *byte;
    }
}

/// Writes a thunk that sets the flag to one, and jumps to the target.
///
/// # Safety
/// [`BYTES`] bytes must be writable at `thunk`.
pub unsafe fn write_flagging(thunk: usize, flag: &'static AtomicU8, target: usize) {
    let (flag, target) = ((flag.as_ptr() as usize).to_le_bytes(), target.to_le_bytes());
    // mov r11, flag; mov byte ptr [r11], 1; mov r11, target; jmp r11
    let code: [&[u8]; 5] = [b"\x49\xbb", &flag, b"\x41\xc6\x03\x01\x49\xbb", &target, b"\x41\xff\xe3"];
    write(thunk, code);
}

/// Writes a thunk that leads to the shim. With `only_from_c`, an indirect call goes straight to the real function.
///
/// # Safety
/// [`BYTES`] bytes must be writable at `thunk`, and the record must live for as long as the thunk is used.
pub unsafe fn write_to_shim(thunk: usize, record: *const Record, only_from_c: bool) {
    let (real, record) = ((*record).real.to_le_bytes(), (record as usize).to_le_bytes());
    // mov r11, [rsp]; cmp byte ptr [r11 - 5], 0xe8; je over; mov r11, real; jmp r11
    let unless_direct: [&[u8]; 3] = [b"\x4c\x8b\x1c\x24\x41\x80\x7b\xfb\xe8\x74\x0d\x49\xbb", &real, b"\x41\xff\xe3"];
    // mov r11, record; jmp [r11]
    let to_the_shim: [&[u8]; 3] = [b"\x49\xbb", &record, b"\x41\xff\x23"];
    write(thunk, unless_direct.into_iter().filter(|_| only_from_c).chain(to_the_shim));
}

/// True if the direct call that returns to `caller` goes to an indirect jump in `code`.
///
/// # Safety
/// The four bytes before `caller`, and all of `code`, must be readable.
pub unsafe fn is_call_from_c(caller: usize, code: &Range<usize>) -> bool {
    let stub = caller.wrapping_add_signed(((caller - 4) as *const i32).read_unaligned() as isize);
    // The jump may follow `endbr64`, and have the prefix `bnd`.
    code.contains(&stub)
        && code.contains(&(stub + 6))
        && matches!(
            *(stub as *const [u8; 7]),
            [0xff, 0x25, ..] | [0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, _] | [0xf3, 0x0f, 0x1e, 0xfa, 0xf2, 0xff, 0x25]
        )
}
