//! The functions that code compiled for ThreadSanitizer calls. We define them in the sanitizer's place.
//!
//! Each symbol is a few instructions: they put the caller's address in the sixth argument, and jump. So a function
//! here takes six registers, of which it may use fewer.

use super::atomics::{Access, Atomic, Change, Ordering};
use super::hooks;
use core::sync::atomic::Ordering::SeqCst;

macro_rules! export {
    (@plain $target:path, $($symbol:expr),+) => {$(
        $crate::arch::symbols::weak_symbol!($symbol, $target);
    )+};
    (@$width:ident $target:path, $($name:expr),+) => {$(
        $crate::arch::symbols::weak_symbol!(concat!("__tsan_", $name), $target, $crate::arch::symbols::pass_caller!($width));
    )+};
    ($target:path, $($name:expr),+) => {
        export!(@narrow $target, $($name),+);
    };
}
pub(crate) use export;

type Unused = core::mem::MaybeUninit<usize>;

extern "C" fn access<const SIZE: usize, const WRITES: bool, const VOLATILE: bool>(
    address: usize,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    instruction: usize,
) {
    hooks::plain(Access { address, length: SIZE, writes: WRITES, is_volatile: VOLATILE, instruction })
}

extern "C" fn range<const WRITES: bool>(
    address: usize,
    length: usize,
    _: Unused,
    _: Unused,
    _: Unused,
    instruction: usize,
) {
    hooks::plain(Access { address, length, writes: WRITES, is_volatile: false, instruction })
}

extern "C" fn volatile_range(address: usize, length: usize, writes: i32, _: Unused, _: Unused, instruction: usize) {
    hooks::plain(Access { address, length, writes: writes != 0, is_volatile: true, instruction })
}

/// # Safety
/// The arguments must be valid for `memmove`.
unsafe extern "C" fn copy(to: *mut u8, from: *const u8, length: usize, _: Unused, _: Unused, caller: usize) -> *mut u8 {
    hooks::plain(Access::read(from as usize, length, caller));
    // The two halves are two sites. One byte back is still within the call.
    hooks::plain(Access::write(to as usize, length, caller - 1));
    core::ptr::copy(from, to, length);
    to
}

/// # Safety
/// The arguments must be valid for `memset`.
unsafe extern "C" fn fill(to: *mut u8, byte: i32, length: usize, _: Unused, _: Unused, caller: usize) -> *mut u8 {
    hooks::plain(Access::write(to as usize, length, caller));
    core::ptr::write_bytes(to, byte as u8, length);
    to
}

/// Each C++ destructor stores the pointer to its class's table again, also while a thread still calls through it.
///
/// # Safety
/// The slot must be readable.
unsafe extern "C" fn vptr_update(slot: *const usize, new: usize, _: Unused, _: Unused, _: Unused, caller: usize) {
    if slot.read_unaligned() != new {
        hooks::plain(Access::write(slot as usize, 8, caller));
    }
}

extern "C" fn fence(order: u64) {
    core::sync::atomic::fence(SeqCst);
    hooks::fence(Ordering::from_c(order));
}

extern "C" fn compiler_fence(order: u64) {
    hooks::compiler_fence(Ordering::from_c(order));
}

/// The kinds are the rewriter's `Effect` and `Fence`. The first may read and write memory unseen.
extern "C" fn assembly(kind: i32) {
    match kind {
        5 => hooks::fence(Ordering::Acquire),
        6 => hooks::fence(Ordering::Release),
        _ => hooks::assembly(kind == 4),
    }
}

/// Stands where inline assembly had nothing but a system call, and returns as that does.
///
/// # Safety
/// The arguments must be valid for the system call.
unsafe extern "C" fn assembly_syscall(
    number: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    super::system_call(number as i64, [a, b, c, d, e, f])
}

/// Returns the function to call in the place of this one, which returns nothing or a number.
extern "C" fn wake(function: usize) -> usize {
    extern "C" fn wakes_nobody() -> usize {
        0
    }
    if hooks::loses_a_wake() { wakes_nobody as extern "C" fn() -> usize as usize } else { function }
}

extern "C" fn nothing() {}

extern "C" fn module_loaded() {
    super::module_loaded()
}

export!(range<false>, "read_range");
export!(range<true>, "write_range");
export!(volatile_range, "volatile_range");
export!(access<8, false, false>, "vptr_read");
export!(vptr_update, "vptr_update");
export!(copy, "memcpy", "memmove");
export!(fill, "memset");
export!(fence, "atomic_thread_fence");
export!(compiler_fence, "atomic_signal_fence");
export!(assembly, "asm");
export!(wake, "wake");
export!(@plain assembly_syscall, "__tsan_asm_syscall");
export!(module_loaded, "init");
export!(nothing, "func_entry", "func_exit");

/// An operand fills two registers, or the low part of one.
fn operand<const BYTES: usize>(low: u64, high: u64) -> u128 {
    (u128::from(high) << 64 | u128::from(low)) & (u128::MAX >> (128 - 8 * BYTES))
}

fn combine<const BYTES: usize, const KIND: char>(old: u128, operand: u128) -> u128 {
    let signed = |value: u128| (value << (128 - 8 * BYTES)) as i128;
    match KIND {
        '+' => old.wrapping_add(operand),
        '-' => old.wrapping_sub(operand),
        '&' => old & operand,
        '|' => old | operand,
        '^' => old ^ operand,
        '!' => !(old & operand),
        '>' if signed(old) > signed(operand) => old,
        '<' if signed(old) < signed(operand) => old,
        'M' => old.max(operand),
        'm' => old.min(operand),
        _ => operand,
    }
}

/// # Safety
/// `at` must be an atomic of `BYTES` bytes.
unsafe extern "C" fn load<const BYTES: usize>(
    at: *mut u8,
    order: u64,
    _: Unused,
    _: Unused,
    _: Unused,
    caller: usize,
) -> u128 {
    hooks::atomic(&Atomic::new(at, BYTES, Change::Load, Ordering::from_c(order), caller)).old
}

/// # Safety
/// `at` must be an atomic of `BYTES` bytes.
unsafe extern "C" fn update<const BYTES: usize, const KIND: char>(
    at: *mut u8,
    a: u64,
    b: u64,
    c: u64,
    _: Unused,
    caller: usize,
) -> u128 {
    let (value, ordering) = (operand::<BYTES>(a, b), Ordering::from_c(if BYTES == 16 { c } else { b }));
    let change = if KIND == 'S' { Change::Store(value) } else { Change::Update(combine::<BYTES, KIND>, value) };
    hooks::atomic(&Atomic::new(at, BYTES, change, ordering, caller)).old
}

/// The orderings of a 16-byte compare-exchange do not fit in five registers, so it counts as `SeqCst`.
fn orderings<const BYTES: usize>(success: u64, failure: u64) -> [Ordering; 2] {
    if BYTES == 16 { [Ordering::SeqCst; 2] } else { [success, failure].map(Ordering::from_c) }
}

/// LLVM's form: returns the old value.
///
/// # Safety
/// `at` must be an atomic of `BYTES` bytes.
unsafe extern "C" fn exchange_value<const BYTES: usize>(
    at: *mut u8,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    caller: usize,
) -> u128 {
    let (expected, new) = (operand::<BYTES>(a, b), operand::<BYTES>(if BYTES == 16 { c } else { b }, d));
    let [ordering, on_failure] = orderings::<BYTES>(c, d);
    let change = Change::CompareExchange { expected, new, on_failure, is_weak: false };
    hooks::atomic(&Atomic::new(at, BYTES, change, ordering, caller)).old
}

/// GCC's form: returns success, and on failure leaves the old value in `wanted`.
///
/// # Safety
/// `at` must be an atomic of `BYTES` bytes, and `wanted` readable and writable for as many.
unsafe extern "C" fn exchange_in_place<const BYTES: usize, const WEAK: bool>(
    at: *mut u8,
    wanted: *mut u8,
    a: u64,
    b: u64,
    c: u64,
    caller: usize,
) -> i32 {
    let mut expected = 0u128;
    wanted.copy_to((&raw mut expected).cast(), BYTES);
    let [ordering, on_failure] = orderings::<BYTES>(b, c);
    let change = Change::CompareExchange { expected, new: operand::<BYTES>(a, b), on_failure, is_weak: WEAK };
    let performed = hooks::atomic(&Atomic::new(at, BYTES, change, ordering, caller));
    if performed.new.is_none() {
        wanted.copy_from((&raw const performed.old).cast(), BYTES);
    }
    i32::from(performed.new.is_some())
}

macro_rules! export_size {
    ($($bytes:literal $bits:literal $width:ident),*) => {$(
        export!(access<$bytes, false, false>, concat!("read", $bytes), concat!("unaligned_read", $bytes));
        export!(access<$bytes, true, false>, concat!("write", $bytes), concat!("unaligned_write", $bytes));
        export!(access<$bytes, true, false>, concat!("read_write", $bytes), concat!("unaligned_read_write", $bytes));
        export!(access<$bytes, false, true>, concat!("volatile_read", $bytes), concat!("unaligned_volatile_read", $bytes));
        export!(access<$bytes, true, true>, concat!("volatile_write", $bytes), concat!("unaligned_volatile_write", $bytes));
        export!(load<$bytes>, concat!("atomic", $bits, "_load"));
        export!(@$width update<$bytes, 'S'>, concat!("atomic", $bits, "_store"));
        export!(@$width update<$bytes, '='>, concat!("atomic", $bits, "_exchange"));
        export!(@$width update<$bytes, '+'>, concat!("atomic", $bits, "_fetch_add"));
        export!(@$width update<$bytes, '-'>, concat!("atomic", $bits, "_fetch_sub"));
        export!(@$width update<$bytes, '&'>, concat!("atomic", $bits, "_fetch_and"));
        export!(@$width update<$bytes, '|'>, concat!("atomic", $bits, "_fetch_or"));
        export!(@$width update<$bytes, '^'>, concat!("atomic", $bits, "_fetch_xor"));
        export!(@$width update<$bytes, '!'>, concat!("atomic", $bits, "_fetch_nand"));
        export!(@$width update<$bytes, '>'>, concat!("atomic", $bits, "_fetch_max"));
        export!(@$width update<$bytes, '<'>, concat!("atomic", $bits, "_fetch_min"));
        export!(@$width update<$bytes, 'M'>, concat!("atomic", $bits, "_fetch_umax"));
        export!(@$width update<$bytes, 'm'>, concat!("atomic", $bits, "_fetch_umin"));
        export!(@$width exchange_value<$bytes>, concat!("atomic", $bits, "_compare_exchange_val"));
        export!(exchange_in_place<$bytes, false>, concat!("atomic", $bits, "_compare_exchange_strong"));
        export!(exchange_in_place<$bytes, true>, concat!("atomic", $bits, "_compare_exchange_weak"));
    )*};
}
export_size!(1 8 narrow, 2 16 narrow, 4 32 narrow, 8 64 narrow, 16 128 wide);
