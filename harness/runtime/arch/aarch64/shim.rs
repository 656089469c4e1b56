//! Runs a function of ours before a call, whatever the call's signature.
//!
//! The shim saves the argument registers, calls our function, restores them, and jumps to the real one. The stack is
//! then as the caller left it, so variadic functions and exceptions need nothing more.

/// What the shim has put on the stack.
#[repr(C)]
pub struct Frame {
    pub integers: [usize; 6],
    more_integers: [usize; 2],
    pub(super) vectors: [[u64; 2]; 8],
    /// The address of a result that is returned in memory.
    x8: usize,
    /// Where the shim goes next. `before` has to set it.
    pub target: usize,
    x29: usize,
    pub caller: usize,
    pub(super) on_stack: [usize; 0],
}

pub type Before = unsafe extern "C" fn(*mut Frame, *const Record);

/// What a thunk passes to the shim, in `x16`. The assembly counts on this layout.
#[repr(C)]
pub struct Record {
    shim: unsafe extern "C" fn(),
    before: Before,
    pub real: usize,
}

impl Record {
    pub fn new(before: Before, real: usize) -> Self {
        Self { shim: racehorse_described_call, before, real }
    }
}

extern "C" {
    fn racehorse_described_call();
}

std::arch::global_asm!(
    ".pushsection .text.racehorse_described_call,\"ax\",@progbits",
    ".globl racehorse_described_call",
    ".hidden racehorse_described_call",
    ".type racehorse_described_call,@function",
    ".p2align 2",
    "racehorse_described_call:",
    ".cfi_startproc",
    "sub sp, sp, 224",
    ".cfi_def_cfa_offset 224",
    "stp x29, x30, [sp, 208]",
    ".cfi_offset x29, -16",
    ".cfi_offset x30, -8",
    "add x29, sp, 208",
    "stp x0, x1, [sp]; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]",
    "stp q0, q1, [sp, 64]; stp q2, q3, [sp, 96]; stp q4, q5, [sp, 128]; stp q6, q7, [sp, 160]",
    "str x8, [sp, 192]",
    "mov x0, sp",
    "mov x1, x16",
    "ldr x17, [x16, 8]",
    "blr x17",
    "ldp x0, x1, [sp]; ldp x2, x3, [sp, 16]; ldp x4, x5, [sp, 32]; ldp x6, x7, [sp, 48]",
    "ldp q0, q1, [sp, 64]; ldp q2, q3, [sp, 96]; ldp q4, q5, [sp, 128]; ldp q6, q7, [sp, 160]",
    "ldp x8, x17, [sp, 192]",
    "ldp x29, x30, [sp, 208]",
    "add sp, sp, 224",
    ".cfi_def_cfa_offset 0",
    ".cfi_restore x29",
    ".cfi_restore x30",
    "br x17",
    ".cfi_endproc",
    ".size racehorse_described_call, . - racehorse_described_call",
    ".popsection",
);
