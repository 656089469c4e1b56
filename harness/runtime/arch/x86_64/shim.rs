//! Runs a function of ours before a call, whatever the call's signature.
//!
//! The shim saves the argument registers, calls our function, restores them, and jumps to the real one. The stack is
//! then as the caller left it, so variadic functions and exceptions need nothing more.

/// What the shim has put on the stack. It starts like the register save area of a `va_list`.
#[repr(C)]
pub struct Frame {
    pub integers: [usize; 6],
    vectors: [[u64; 2]; 8],
    rax: usize,
    /// Where the shim goes next. `before` has to set it.
    pub target: usize,
    rbp: usize,
    pub caller: usize,
    pub(super) on_stack: [usize; 0],
}

pub type Before = unsafe extern "C" fn(*mut Frame, *const Record);

/// What a thunk passes to the shim, in `r11`. The assembly counts on this layout.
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
    "racehorse_described_call:",
    ".cfi_startproc",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "sub rsp, 192",
    "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    r"movups [rsp + 48 + 16 * \n], xmm\n",
    ".endr",
    "mov [rsp + 176], rax",
    "mov rdi, rsp",
    "mov rsi, r11",
    "call [r11 + 8]",
    "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]; mov r8, [rsp + 32]; mov r9, [rsp + 40]",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    r"movups xmm\n, [rsp + 48 + 16 * \n]",
    ".endr",
    "mov rax, [rsp + 176]",
    "mov r11, [rsp + 184]",
    "leave",
    ".cfi_def_cfa rsp, 8",
    "jmp r11",
    ".cfi_endproc",
    ".size racehorse_described_call, . - racehorse_described_call",
    ".popsection",
);
