//! Switches between fibers, and reads the system call that a seccomp filter has trapped.

use std::ffi::c_long;

/// All that a fiber needs to go on from a call of a function or of the kernel.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Context {
    /// rbx, rbp and r12 to r15.
    preserved: [usize; 6],
    stack_pointer: usize,
    instruction: usize,
    thread_pointer: usize,
    sse_control: u32,
    x87_control: u32,
    /// A system call preserves these too. libc passes a new thread its function in them.
    arguments: [usize; 6],
    result: usize,
}

std::arch::global_asm!(
    ".pushsection .text.racehorse_context,\"ax\",@progbits",
    ".globl racehorse_switch, racehorse_resume, racehorse_unfiltered_call, racehorse_unfiltered_return",
    ".hidden racehorse_switch, racehorse_resume, racehorse_unfiltered_call, racehorse_unfiltered_return",
    "racehorse_switch:",
    "mov [rsi], rbx; mov [rsi + 8], rbp; mov [rsi + 16], r12; mov [rsi + 24], r13; mov [rsi + 32], r14; mov [rsi + 40], r15",
    "lea rax, [rsp + 8]; mov [rsi + 48], rax",
    "mov rax, [rsp]; mov [rsi + 56], rax",
    "mov rax, fs:[0]; mov [rsi + 64], rax",
    "stmxcsr [rsi + 72]; fnstcw [rsi + 76]",
    "racehorse_resume:",
    "mov r11, rdi",
    "mov rbx, [r11]; mov rbp, [r11 + 8]; mov r12, [r11 + 16]; mov r13, [r11 + 24]; mov r14, [r11 + 32]; mov r15, [r11 + 40]",
    "mov rax, [r11 + 64]; wrfsbase rax",
    "ldmxcsr [r11 + 72]; fldcw [r11 + 76]",
    "mov rdi, [r11 + 80]; mov rsi, [r11 + 88]; mov rdx, [r11 + 96]; mov r10, [r11 + 104]; mov r8, [r11 + 112]; mov r9, [r11 + 120]",
    "mov rax, [r11 + 128]",
    "mov rsp, [r11 + 48]",
    "jmp [r11 + 56]",
    "racehorse_unfiltered_call:",
    "mov rax, rdi; mov r11, rsi",
    "mov rdi, [r11]; mov rsi, [r11 + 8]; mov rdx, [r11 + 16]; mov r10, [r11 + 24]; mov r8, [r11 + 32]; mov r9, [r11 + 40]",
    "syscall",
    "racehorse_unfiltered_return:",
    "ret",
    ".popsection",
);

/// What `mxcsr` and the x87 control word hold when a program starts.
const INITIAL_CONTROLS: (u32, u32) = (0x1f80, 0x37f);

impl Context {
    /// True if the kernel lets a program change its thread pointer without a system call.
    pub fn can_switch() -> bool {
        const FSGSBASE: libc::c_ulong = 1 << 1;
        // SAFETY: the call takes a number.
        unsafe { libc::getauxval(libc::AT_HWCAP2) & FSGSBASE != 0 }
    }

    /// Calls `entry` on the stack that ends at `top`, with the thread-local storage of the calling thread.
    pub fn calling(entry: unsafe extern "C" fn() -> !, top: usize) -> Self {
        let (sse_control, x87_control) = INITIAL_CONTROLS;
        // A function expects a return address below an aligned stack pointer.
        let (stack_pointer, instruction) = ((top & !15) - 8, entry as usize);
        Self {
            stack_pointer,
            instruction,
            thread_pointer: thread_pointer(),
            sse_control,
            x87_control,
            ..Self::default()
        }
    }

    /// The same place in the code, for a new thread that `clone` would have made there.
    pub fn of_child(self, stack_pointer: usize, thread_pointer: usize) -> Self {
        Self { stack_pointer, thread_pointer, result: 0, ..self }
    }
}

/// The address of the running thread's descriptor, below which its thread-locals lie.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI has the descriptor begin with its own address.
    unsafe { std::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// A system call that the kernel has not made, as the handler of `SIGSYS` sees it.
pub struct Trapped<'a>(pub &'a mut libc::ucontext_t);

impl Trapped<'_> {
    fn register(&self, index: i32) -> usize {
        self.0.uc_mcontext.gregs[index as usize] as usize
    }

    pub fn number(&self) -> c_long {
        self.register(libc::REG_RAX) as c_long
    }

    pub fn arguments(&self) -> [usize; 6] {
        use libc::{REG_R8, REG_R9, REG_R10, REG_RDI, REG_RDX, REG_RSI};
        [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|index| self.register(index))
    }

    /// Of `clone`, whose order differs by processor: the flags, the stack, the parent's and the child's word for the
    /// thread's id, and the thread pointer.
    pub fn arguments_of_clone(&self) -> [usize; 5] {
        let [flags, stack, parent_word, child_word, thread_pointer, _] = self.arguments();
        [flags, stack, parent_word, child_word, thread_pointer]
    }

    /// The call returns this when the handler does.
    pub fn set_result(&mut self, result: isize) {
        self.0.uc_mcontext.gregs[libc::REG_RAX as usize] = result as i64;
    }

    /// Goes on after the call without returning from the handler. That loses the vector registers, which suits only a
    /// call that has a function to itself.
    pub fn returning(&self, result: usize) -> Context {
        use libc::{REG_R12, REG_R13, REG_R14, REG_R15, REG_RBP, REG_RBX};
        // SAFETY: the kernel points to the state that it has saved beside this context.
        let floating_point = unsafe { self.0.uc_mcontext.fpregs.as_ref() };
        let (sse_control, x87_control) =
            floating_point.map_or(INITIAL_CONTROLS, |saved| (saved.mxcsr, saved.cwd.into()));
        Context {
            preserved: [REG_RBX, REG_RBP, REG_R12, REG_R13, REG_R14, REG_R15].map(|index| self.register(index)),
            stack_pointer: self.register(libc::REG_RSP),
            instruction: self.register(libc::REG_RIP),
            thread_pointer: thread_pointer(),
            sse_control,
            x87_control,
            arguments: self.arguments(),
            result,
        }
    }
}
