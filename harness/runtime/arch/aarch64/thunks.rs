//! Writes the few instructions that an import slot can be pointed at, and reads those that lead to a slot.
//!
//! Rust calls libc through the procedure linkage table here. So C is compiled with `-fno-plt`, and calls it by `blr`.

use super::shim::Record;
use std::ops::Range;
use std::sync::atomic::AtomicU8;

/// The room that any thunk fits in.
pub const BYTES: usize = size_of::<Thunk>();

/// Its code loads the two addresses behind it.
#[repr(C)]
struct Thunk {
    code: [u32; 8],
    addresses: [usize; 2],
}

const JUMP_TO_X17: u32 = 0xd61f_0220;

/// `ldr`, as the instruction at index `at`, of one of the addresses.
const fn load(register: u32, at: u32, address: u32) -> u32 {
    0x5800_0000 | (8 + 2 * address - at) << 5 | register
}

/// The kernel brings the instruction cache up to date when it makes the page executable.
///
/// # Safety
/// There must be room for the code at `thunk`.
unsafe fn write(thunk: usize, code: &[u32], addresses: [usize; 2]) {
    *(thunk as *mut Thunk) = Thunk { code: std::array::from_fn(|at| code.get(at).map_or(0, |word| *word)), addresses };
}

/// Writes a thunk that sets the flag to one, and jumps to the target. It leaves `x16` to the loader's lazy binding.
///
/// # Safety
/// [`BYTES`] bytes must be writable at `thunk`.
pub unsafe fn write_flagging(thunk: usize, flag: &'static AtomicU8, target: usize) {
    // ldr x17, flag; mov w9, 1; strb w9, [x17]; ldr x17, target; br x17
    let code = [load(17, 0, 0), 0x5280_0029, 0x3900_0229, load(17, 3, 1), JUMP_TO_X17];
    write(thunk, &code, [flag.as_ptr() as usize, target]);
}

/// Writes a thunk that leads to the shim. With `only_from_c`, a call by `bl` goes straight to the real function.
///
/// # Safety
/// [`BYTES`] bytes must be writable at `thunk`, and the record must live for as long as the thunk is used.
pub unsafe fn write_to_shim(thunk: usize, record: *const Record, only_from_c: bool) {
    // ldr x16, record; ldr x17, [x16]
    let (first, second) = (load(16, 0, 0), 0xf940_0211);
    let addresses = [record as usize, (*record).real];
    if only_from_c {
        // ldur w9, [x30, -4]; tbnz w9, 30, over; ldr x17, real. That bit is set in `blr`, and not in `bl`.
        write(thunk, &[first, second, 0xb85f_c3c9, 0x37f0_0049, load(17, 4, 1), JUMP_TO_X17], addresses);
    } else {
        write(thunk, &[first, second, JUMP_TO_X17], addresses);
    }
}

/// True if the call that returns to `caller`, and that such a thunk has let through, is one of C's in `code`.
///
/// # Safety
/// There is nothing to uphold, where on x86-64 the code is read.
pub unsafe fn is_call_from_c(caller: usize, code: &Range<usize>) -> bool {
    code.contains(&caller)
}
