//! Makes steps of what libc and libstdc++ do to the test's memory, from a description of each function.
//!
//! Standing in for `strlen` or `memcpy` by its symbol would catch every library's calls, and the runtime's own. So
//! only the import slots of instrumented modules are changed. Each leads through a thunk to one shim, which saves
//! the argument registers, has the description announce the accesses, and jumps to the real function. The stack
//! is then as the caller left it, so variadic functions and exceptions need nothing more.
//!
//! Limits: the accesses come before the call, so one that depends on its result is left out. Where a length is in
//! doubt, the shorter is taken, since a byte too many could be a false report.

mod cxx;
mod formats;
mod strings;

use super::atomics::Access;
use super::imports::{self, Import};
use super::interpose::kernel_order::{self, Channel};
use super::stack::{self, Module};
use super::{hooks, raw};
use crate::model::arena::{self, List};
use crate::model::turn::Turn;
use std::ops::Range;

const THUNK_BYTES: usize = 48;
/// More would only be a format with very many strings.
const MOST_ACCESSES: usize = 8;

/// Rust code calls these too, and so does the runtime. The rewriter announces the test's, and ours are no steps.
const USED_BY_RUST: [&[u8]; 9] =
    [b"memcpy", b"memmove", b"memset", b"memcmp", b"bcmp", b"memchr", b"memrchr", b"strlen", b"strncpy"];

/// What the shim has put on the stack. It starts like the register save area of a `va_list`.
#[repr(C)]
struct Frame {
    integers: [usize; 6],
    vectors: [[u64; 2]; 8],
    rax: usize,
    /// Where the shim goes next.
    target: usize,
    rbp: usize,
    caller: usize,
    on_stack: [usize; 0],
}

/// A call that is about to be made. It holds the turn, so a description's own calls of libc are not described.
struct Call {
    frame: *mut Frame,
    turn: Turn,
    accesses: [Option<Access>; MOST_ACCESSES],
    /// What it writes to in the kernel, after those accesses.
    releases: Option<Channel>,
}

/// Gets the first six integer arguments, and trusts them as the function would.
type Description = unsafe fn(&mut Call, [usize; 6]);

impl Call {
    fn access(&mut self, address: usize, length: usize, writes: bool) {
        // SAFETY: the frame lives for as long as the call. Reads and writes are two sites, both within the call.
        let instruction = unsafe { (*self.frame).caller } - usize::from(writes);
        if let Some(free) = self.accesses.iter_mut().find(|access| access.is_none()).filter(|_| address != 0) {
            *free = Some(Access { writes, ..Access::read(address, length, instruction) });
        }
    }

    fn reads(&mut self, address: usize, length: usize) {
        self.access(address, length, false);
    }

    fn writes(&mut self, address: usize, length: usize) {
        self.access(address, length, true);
    }
}

/// What a thunk passes to the shim.
#[repr(C)]
struct Function {
    shim: unsafe extern "C" fn(),
    real: usize,
    description: Description,
    /// Set if only calls through the procedure linkage table in this code count. C calls that way, and Rust does not.
    linkage: Option<Range<usize>>,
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
    "call {before}",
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
    before = sym before,
);

unsafe extern "C" fn before(frame: *mut Frame, function: &Function) {
    (*frame).target = function.real;
    if function.linkage.as_ref().is_some_and(|code| !is_call_of_a_stub((*frame).caller, code)) {
        return;
    }
    let Some(turn) = Turn::in_test_code() else { return };
    let error = *libc::__errno_location();
    let mut call = Call { frame, turn, accesses: [None; MOST_ACCESSES], releases: None };
    (function.description)(&mut call, (*frame).integers);
    drop(call.turn);
    call.accesses.into_iter().flatten().for_each(hooks::plain);
    if let Some((channel, mut turn)) = call.releases.zip(Turn::take()) {
        kernel_order::release(&mut turn, channel);
    }
    *libc::__errno_location() = error;
}

/// The thunk has seen that a direct call may end here. True if it goes to an indirect jump.
unsafe fn is_call_of_a_stub(caller: usize, code: &Range<usize>) -> bool {
    let stub = caller.wrapping_add_signed(((caller - 4) as *const i32).read_unaligned() as isize);
    // The jump may follow `endbr64`, and have the prefix `bnd`.
    code.contains(&stub)
        && code.contains(&(stub + 6))
        && matches!(
            *(stub as *const [u8; 7]),
            [0xff, 0x25, ..] | [0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, _] | [0xf3, 0x0f, 0x1e, 0xfa, 0xf2, 0xff, 0x25]
        )
}

/// None if the function has no description, is not the system's, or has its thunk already.
fn function_of(import: &Import, module: &Module) -> Option<Function> {
    let name = import.name.to_bytes();
    let description = strings::describe(name).or_else(|| formats::describe(name)).or_else(|| cxx::describe(name))?;
    let (code, _) = module.segments(libc::PT_LOAD).find(|(_, flags)| flags & libc::PF_X != 0)?;
    // SAFETY: the slot is one of the module's own, and the name ends in a NUL.
    let real = unsafe {
        let is_still_unbound = code.contains(&(*import.slot as u64));
        if is_still_unbound { libc::dlsym(libc::RTLD_DEFAULT, import.name.as_ptr()) as usize } else { *import.slot }
    };
    let has_the_runtime = module.path.is_empty();
    let linkage = (has_the_runtime && USED_BY_RUST.contains(&name)).then_some(code.start as usize..code.end as usize);
    imports::is_in_system_library(real)?.then_some(Function {
        shim: racehorse_described_call,
        real,
        description,
        linkage,
    })
}

unsafe fn write_thunk(thunk: usize, function: &'static Function) {
    let (real, record) = (function.real.to_le_bytes(), (std::ptr::from_ref(function) as usize).to_le_bytes());
    // mov r11, [rsp]; cmp byte ptr [r11 - 5], 0xe8; je over; mov r11, real; jmp r11
    let unless_direct: [&[u8]; 3] = [b"\x4c\x8b\x1c\x24\x41\x80\x7b\xfb\xe8\x74\x0d\x49\xbb", &real, b"\x41\xff\xe3"];
    // mov r11, record; jmp [r11]
    let to_the_shim: [&[u8]; 3] = [b"\x49\xbb", &record, b"\x41\xff\x23"];
    let parts = unless_direct.into_iter().filter(|_| function.linkage.is_some()).chain(to_the_shim);
    for (offset, byte) in parts.flatten().enumerate() {
        *((thunk + offset) as *mut u8) = *byte;
    }
}

/// Changes the slots of the modules that are new since the last time.
pub fn install() {
    let mut found: List<(Import, &'static Function)> = List::default();
    stack::for_each_module(|module| {
        if module.path.is_empty() || imports::is_instrumented(module) {
            imports::for_each_reference(module, |import| {
                if let Some(function) = function_of(&import, module) {
                    found.push((import, arena::leak(function)));
                }
            });
        }
    });
    if found.is_empty() {
        return;
    }
    let thunks = raw::map(found.len() * THUNK_BYTES);
    for (index, (_, function)) in found.iter().enumerate() {
        // SAFETY: the thunk lies in the new mapping.
        unsafe { write_thunk(thunks + index * THUNK_BYTES, function) };
    }
    imports::protect(thunks, found.len() * THUNK_BYTES, libc::PROT_READ | libc::PROT_EXEC);
    for (import, function) in found.iter() {
        // All pointers to one function get the same thunk, so that they still compare equal.
        let is_same = |(other, its): &(Import, &Function)| other.name == import.name && its.linkage == function.linkage;
        // SAFETY: the thunk ends in the function that the slot had.
        found.iter().position(is_same).inspect(|first| unsafe { import.point_at(thunks + first * THUNK_BYTES) });
    }
}
