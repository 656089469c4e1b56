//! The part of LLVM's C API that the rewriter uses, which LLVM 18 and later have.
//!
//! Every handle here comes from the module that rustc is about to optimise on this thread, and none outlives that
//! call. That, and giving each function the kind of value that it is documented to take, makes the calls sound.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::OnceLock;

pub type Pointer = *mut c_void;

/// Looks a symbol up in the libraries after this one. It is not linked, since other programs load this library too.
pub fn find(name_with_nul: &str) -> usize {
    extern "C" {
        fn dlsym(handle: isize, name: *const c_char) -> usize;
    }
    const RTLD_NEXT: isize = -1;
    // SAFETY: callers end the name with a NUL.
    let address = unsafe { dlsym(RTLD_NEXT, name_with_nul.as_ptr().cast()) };
    assert!(address != 0, "this LLVM has no {}", name_with_nul.trim_end_matches('\0'));
    address
}

/// Calls a function of the C API. Its signature is that of the arguments given, and of the result that is asked for.
macro_rules! llvm {
    (@inferred $argument:expr) => { _ };
    ($name:ident($($argument:expr),*) $(-> $result:ty)?) => {{
        static ADDRESS: OnceLock<usize> = OnceLock::new();
        let address = *ADDRESS.get_or_init(|| find(concat!(stringify!($name), "\0")));
        // SAFETY: each use has the types of llvm-c/Core.h. For the handles, see the top of this file.
        let function = unsafe {
            std::mem::transmute::<usize, extern "C" fn($(llvm!(@inferred $argument)),*) $(-> $result)?>(address)
        };
        function($($argument),*)
    }};
}

// It comes after the macro, which it uses.
mod builder;
pub use builder::Builder;

const UNNAMED: *const c_char = c"".as_ptr();
/// Stands for the function itself, where an attribute could also be a parameter's.
const WHOLE_FUNCTION: u32 = u32::MAX;

fn c_string(text: &str) -> CString {
    CString::new(text).expect("our names hold no NUL")
}

fn text(get: impl FnOnce(*mut usize) -> *const u8) -> String {
    let mut length = 0;
    let start = get(&raw mut length);
    if length == 0 {
        return String::new();
    }
    // SAFETY: LLVM returned that many bytes.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start, length) }).into_owned()
}

/// One of LLVM's linked lists.
fn list(first: Pointer, next: impl Fn(Pointer) -> Pointer) -> impl Iterator<Item = Pointer> {
    let present = |item: Pointer| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |item| present(next(*item)))
}

fn attribute_kind(name: &str) -> u32 {
    llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr(), name.len()) -> u32)
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Module(pub Pointer);

impl Module {
    fn context(self) -> Pointer {
        llvm!(LLVMGetModuleContext(self) -> Pointer)
    }

    pub fn target(self) -> String {
        let triple = llvm!(LLVMGetTarget(self) -> *const c_char);
        // SAFETY: LLVM returns a string that ends in a NUL, and that lives as long as the module.
        unsafe { CStr::from_ptr(triple) }.to_string_lossy().into_owned()
    }

    pub fn functions(self) -> impl Iterator<Item = Value> {
        list(llvm!(LLVMGetFirstFunction(self) -> Pointer), |item| llvm!(LLVMGetNextFunction(item) -> Pointer))
            .map(Value)
    }

    /// A section that is never loaded, and that linkers keep.
    pub fn add_section(self, name: &str) {
        let code = format!(".pushsection {name},\"\",@progbits\n.byte 1\n.popsection\n");
        llvm!(LLVMAppendModuleInlineAsm(self, code.as_ptr(), code.len()));
    }

    pub fn add_attribute(self, function: Value, name: &str) {
        let attribute = llvm!(LLVMCreateEnumAttribute(self.context(), attribute_kind(name), 0u64) -> Pointer);
        llvm!(LLVMAddAttributeAtIndex(function, WHOLE_FUNCTION, attribute));
    }

    pub fn link_in(self, bitcode: &[u8]) {
        let buffer =
            llvm!(LLVMCreateMemoryBufferWithMemoryRangeCopy(bitcode.as_ptr(), bitcode.len(), UNNAMED) -> Pointer);
        let mut other = Module(std::ptr::null_mut());
        let failed = llvm!(LLVMParseBitcodeInContext2(self.context(), buffer, &raw mut other) -> i32) != 0
            || llvm!(LLVMLinkModules2(self, other) -> i32) != 0;
        assert!(!failed, "LLVM cannot read the bitcode of the standard library");
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Type(Pointer);

impl Type {
    pub fn field(self, index: u32) -> Type {
        llvm!(LLVMStructGetTypeAtIndex(self, index) -> Type)
    }

    pub fn is_void_or_integer(self) -> bool {
        const VOID_AND_INTEGER: [u32; 2] = [0, 8];
        VOID_AND_INTEGER.contains(&llvm!(LLVMGetTypeKind(self) -> u32))
    }

    fn is_pointer(self) -> bool {
        const POINTER: u32 = 12;
        llvm!(LLVMGetTypeKind(self) -> u32) == POINTER
    }
}

/// The instructions that the rewriter tells apart.
pub enum Kind {
    WeakExchange,
    MinOrMax(&'static str),
    Load,
    Store,
    VolatileLoad,
    VolatileStore,
    VolatileCopy,
    Assembly {
        text: String,
        constraints: String,
    },
    /// `_mm_mfence`, `__dmb` or `__dsb`.
    MemoryFence,
    /// A call of `memcmp`, which is what comparing slices comes to.
    Comparison,
    Other,
}

/// Numbers of `LLVMOpcode`.
mod opcode {
    pub const INVOKE: u32 = 5;
    pub const LOAD: u32 = 27;
    pub const STORE: u32 = 28;
    pub const TRUNCATE: u32 = 30;
    pub const CALL: u32 = 45;
    pub const COMPARE_EXCHANGE: u32 = 56;
    pub const READ_MODIFY_WRITE: u32 = 57;
    pub const CALL_AND_BRANCH: u32 = 67;
}

/// From `LLVMAtomicOrdering` to C's `memory_order`.
fn memory_order(ordering: u32) -> u64 {
    match ordering {
        4 => 2,
        5 => 3,
        6 => 4,
        7 => 5,
        _ => 0,
    }
}

/// A function, an instruction or a constant.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Value(Pointer);

impl Value {
    pub fn name(self) -> String {
        text(|length| llvm!(LLVMGetValueName2(self, length) -> *const u8))
    }

    pub fn type_of(self) -> Type {
        llvm!(LLVMTypeOf(self) -> Type)
    }

    pub fn is_declaration(self) -> bool {
        llvm!(LLVMIsDeclaration(self) -> i32) != 0
    }

    pub fn has_attribute(self, name: &str) -> bool {
        !llvm!(LLVMGetEnumAttributeAtIndex(self, WHOLE_FUNCTION, attribute_kind(name)) -> Pointer).is_null()
    }

    pub fn returns_through_memory(self) -> bool {
        const FIRST_PARAMETER: u32 = 1;
        !llvm!(LLVMGetEnumAttributeAtIndex(self, FIRST_PARAMETER, attribute_kind("sret")) -> Pointer).is_null()
    }

    pub fn move_to_section(self, name: &str) {
        llvm!(LLVMSetSection(self, c_string(name).as_ptr()));
    }

    /// A function's, as they are now: the caller may replace each.
    pub fn instructions(self) -> Vec<Value> {
        let first = llvm!(LLVMGetFirstBasicBlock(self) -> Pointer);
        let blocks = list(first, |block| llvm!(LLVMGetNextBasicBlock(block) -> Pointer));
        let within = |block| {
            list(
                llvm!(LLVMGetFirstInstruction(block) -> Pointer),
                |item| llvm!(LLVMGetNextInstruction(item) -> Pointer),
            )
        };
        blocks.flat_map(within).map(Value).collect()
    }

    pub fn operand(self, index: u32) -> Value {
        llvm!(LLVMGetOperand(self, index) -> Value)
    }

    fn opcode(self) -> u32 {
        llvm!(LLVMGetInstructionOpcode(self) -> u32)
    }

    /// A variable on the function's own stack.
    pub fn is_local(self) -> bool {
        !llvm!(LLVMIsAAllocaInst(self) -> Pointer).is_null()
    }

    /// It neither unwinds to a handler nor jumps to a label.
    pub fn is_plain_call(self) -> bool {
        self.opcode() == opcode::CALL
    }

    /// Of a load or a store.
    pub fn is_atomic(self) -> bool {
        llvm!(LLVMGetOrdering(self) -> u32) != 0
    }

    fn users(self) -> impl Iterator<Item = Value> {
        list(llvm!(LLVMGetFirstUse(self) -> Pointer), |usage| llvm!(LLVMGetNextUse(usage) -> Pointer))
            .map(|usage| llvm!(LLVMGetUser(usage) -> Value))
    }

    /// Of this function.
    pub fn calls(self) -> Vec<Value> {
        let is_a_call = |user: &Value| [opcode::CALL, opcode::INVOKE].contains(&user.opcode());
        self.users().filter(|user| is_a_call(user) && llvm!(LLVMGetCalledValue(*user) -> Pointer) == self.0).collect()
    }

    /// The callee is a call's last operand.
    pub fn set_callee(self, callee: Value) {
        llvm!(LLVMSetOperand(self, llvm!(LLVMGetNumOperands(self) -> u32) - 1, callee));
    }

    /// A `bool` is loaded as a byte, and cut down to a bit whether or not anything uses that.
    pub fn is_unused(self) -> bool {
        self.users().all(|user| user.opcode() == opcode::TRUNCATE && user.is_unused())
    }

    /// And its column too.
    pub fn has_the_line_of(self, other: Value) -> bool {
        llvm!(LLVMInstructionGetDebugLoc(self) -> Pointer) == llvm!(LLVMInstructionGetDebugLoc(other) -> Pointer)
    }

    pub fn kind(self) -> Kind {
        let is_volatile = || llvm!(LLVMGetVolatile(self) -> i32) != 0;
        match self.opcode() {
            opcode::COMPARE_EXCHANGE if llvm!(LLVMGetWeak(self) -> i32) != 0 => Kind::WeakExchange,
            opcode::READ_MODIFY_WRITE => match llvm!(LLVMGetAtomicRMWBinOp(self) -> u32) {
                7 => Kind::MinOrMax("max"),
                8 => Kind::MinOrMax("min"),
                9 => Kind::MinOrMax("umax"),
                10 => Kind::MinOrMax("umin"),
                _ => Kind::Other,
            },
            opcode::LOAD if is_volatile() => Kind::VolatileLoad,
            opcode::STORE if is_volatile() => Kind::VolatileStore,
            opcode::LOAD => Kind::Load,
            opcode::STORE => Kind::Store,
            opcode::CALL | opcode::INVOKE | opcode::CALL_AND_BRANCH => self.kind_of_call(),
            _ => Kind::Other,
        }
    }

    fn kind_of_call(self) -> Kind {
        let callee = llvm!(LLVMGetCalledValue(self) -> Value);
        if !llvm!(LLVMIsAInlineAsm(callee) -> Pointer).is_null() {
            Kind::Assembly {
                text: text(|length| llvm!(LLVMGetInlineAsmAsmString(callee, length) -> *const u8)),
                constraints: text(|length| llvm!(LLVMGetInlineAsmConstraintString(callee, length) -> *const u8)),
            }
        } else if llvm!(LLVMIsAIntrinsicInst(self) -> Pointer).is_null() {
            let has_three_arguments = llvm!(LLVMGetNumArgOperands(self) -> u32) == 3;
            let compares = has_three_arguments && matches!(&*callee.name(), "memcmp" | "bcmp");
            if compares { Kind::Comparison } else { Kind::Other }
        } else if !llvm!(LLVMIsAMemIntrinsic(self) -> Pointer).is_null() {
            let is_volatile = llvm!(LLVMConstIntGetZExtValue(self.operand(3)) -> u64) != 0;
            if is_volatile { Kind::VolatileCopy } else { Kind::Other }
        } else if matches!(&*callee.name(), "llvm.x86.sse2.mfence" | "llvm.aarch64.dmb" | "llvm.aarch64.dsb") {
            Kind::MemoryFence
        } else {
            Kind::Other
        }
    }

    pub fn ordering(self) -> u64 {
        memory_order(llvm!(LLVMGetOrdering(self) -> u32))
    }

    /// On success, and on failure.
    pub fn exchange_orderings(self) -> [u64; 2] {
        [llvm!(LLVMGetCmpXchgSuccessOrdering(self) -> u32), llvm!(LLVMGetCmpXchgFailureOrdering(self) -> u32)]
            .map(memory_order)
    }

    pub fn replace_with(self, other: Value) {
        llvm!(LLVMReplaceAllUsesWith(self, other));
        llvm!(LLVMInstructionEraseFromParent(self));
    }
}
