//! Switches between fibers, and reads the system call that a seccomp filter has trapped.

use std::ffi::c_long;

/// All that a fiber needs to go on from a call of a function or of the kernel.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Context {
    /// x0 to x30. A function preserves those from x19 on, and a system call all but x0. libc passes a new thread its
    /// function in them.
    registers: [usize; 31],
    stack_pointer: usize,
    instruction: usize,
    thread_pointer: usize,
    /// d8 to d15.
    floats: [u64; 8],
    float_control: u64,
}

// Going on by `ret` needs no landing pad, where libc's code is guarded by branch target identification.
std::arch::global_asm!(
    ".pushsection .text.racehorse_context,\"ax\",@progbits",
    ".globl racehorse_switch, racehorse_resume, racehorse_unfiltered_call, racehorse_unfiltered_return",
    ".hidden racehorse_switch, racehorse_resume, racehorse_unfiltered_call, racehorse_unfiltered_return",
    ".p2align 2",
    "racehorse_switch:",
    "stp x19, x20, [x1, 152]; stp x21, x22, [x1, 168]; stp x23, x24, [x1, 184]",
    "stp x25, x26, [x1, 200]; stp x27, x28, [x1, 216]; stp x29, x30, [x1, 232]",
    "mov x16, sp; stp x16, x30, [x1, 248]",
    "mrs x16, tpidr_el0; str x16, [x1, 264]",
    "stp d8, d9, [x1, 272]; stp d10, d11, [x1, 288]; stp d12, d13, [x1, 304]; stp d14, d15, [x1, 320]",
    "mrs x16, fpcr; str x16, [x1, 336]",
    "racehorse_resume:",
    "mov x16, x0",
    "ldr x17, [x16, 336]; msr fpcr, x17",
    "ldp d8, d9, [x16, 272]; ldp d10, d11, [x16, 288]; ldp d12, d13, [x16, 304]; ldp d14, d15, [x16, 320]",
    "ldr x17, [x16, 264]; msr tpidr_el0, x17",
    "ldp x0, x1, [x16]; ldp x2, x3, [x16, 16]; ldp x4, x5, [x16, 32]; ldp x6, x7, [x16, 48]",
    "ldp x8, x9, [x16, 64]; ldp x10, x11, [x16, 80]; ldp x12, x13, [x16, 96]; ldp x14, x15, [x16, 112]",
    "ldp x19, x20, [x16, 152]; ldp x21, x22, [x16, 168]; ldp x23, x24, [x16, 184]",
    "ldp x25, x26, [x16, 200]; ldp x27, x28, [x16, 216]; ldp x29, x30, [x16, 232]",
    "ldr x17, [x16, 248]; mov sp, x17",
    "ldr x17, [x16, 256]; ret x17",
    "racehorse_unfiltered_call:",
    "mov x8, x0; mov x16, x1",
    "ldp x0, x1, [x16]; ldp x2, x3, [x16, 16]; ldp x4, x5, [x16, 32]",
    "svc 0",
    "racehorse_unfiltered_return:",
    "ret",
    ".popsection",
);

impl Context {
    /// True if the kernel lets a program change its thread pointer without a system call.
    pub fn can_switch() -> bool {
        true
    }

    /// Calls `entry` on the stack that ends at `top`, with the thread-local storage of the calling thread.
    pub fn calling(entry: unsafe extern "C" fn() -> !, top: usize) -> Self {
        Self {
            stack_pointer: top & !15,
            instruction: entry as usize,
            thread_pointer: thread_pointer(),
            ..Self::default()
        }
    }

    /// The same place in the code, for a new thread that `clone` would have made there.
    pub fn of_child(mut self, stack_pointer: usize, thread_pointer: usize) -> Self {
        self.registers[0] = 0;
        Self { stack_pointer, thread_pointer, ..self }
    }
}

/// The address just above the running thread's descriptor, where its thread-locals begin.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: any program may read this register.
    unsafe { std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

/// The record that the kernel puts first after the general registers of a signal's frame.
#[repr(C, align(16))]
struct SavedFloats {
    header: [u32; 2],
    status: u32,
    control: u32,
    vectors: [u128; 32],
}

/// A system call that the kernel has not made, as the handler of `SIGSYS` sees it.
pub struct Trapped<'a>(pub &'a mut libc::ucontext_t);

impl Trapped<'_> {
    pub fn number(&self) -> c_long {
        self.0.uc_mcontext.regs[8] as c_long
    }

    pub fn arguments(&self) -> [usize; 6] {
        std::array::from_fn(|index| self.0.uc_mcontext.regs[index] as usize)
    }

    /// Of `clone`, whose order differs by processor: the flags, the stack, the parent's and the child's word for the
    /// thread's id, and the thread pointer.
    pub fn arguments_of_clone(&self) -> [usize; 5] {
        let [flags, stack, parent_word, thread_pointer, child_word, _] = self.arguments();
        [flags, stack, parent_word, child_word, thread_pointer]
    }

    /// The call returns this when the handler does.
    pub fn set_result(&mut self, result: isize) {
        self.0.uc_mcontext.regs[0] = result as u64;
    }

    /// Goes on after the call without returning from the handler. That loses the registers that a function need not
    /// preserve among the vectors, and x16 to x18, which suits only a call that has a function to itself.
    pub fn returning(&self, result: usize) -> Context {
        let saved = &self.0.uc_mcontext;
        let mut registers = saved.regs.map(|register| register as usize);
        registers[0] = result;
        let after_the_registers = (&raw const saved.pstate as usize + 8).next_multiple_of(16);
        // SAFETY: the record lies within the context, which libc leaves unnamed from there on.
        let floats = unsafe { &*(after_the_registers as *const SavedFloats) };
        Context {
            registers,
            stack_pointer: saved.sp as usize,
            instruction: saved.pc as usize,
            thread_pointer: thread_pointer(),
            floats: std::array::from_fn(|index| floats.vectors[8 + index] as u64),
            float_control: floats.control.into(),
        }
    }
}
