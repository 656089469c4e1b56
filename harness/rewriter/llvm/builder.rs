//! Makes new instructions.

use super::{Module, Pointer, Type, UNNAMED, Value, c_string, find};
use std::sync::OnceLock;

/// Adds instructions in front of one, with its line of source.
pub struct Builder {
    raw: Pointer,
    module: Module,
}

impl Builder {
    pub fn before(module: Module, instruction: Value) -> Self {
        let raw = llvm!(LLVMCreateBuilderInContext(module.context()) -> Pointer);
        llvm!(LLVMPositionBuilderBefore(raw, instruction));
        llvm!(LLVMSetCurrentDebugLocation2(raw, llvm!(LLVMInstructionGetDebugLoc(instruction) -> Pointer)));
        Self { raw, module }
    }

    pub fn void(&self) -> Type {
        llvm!(LLVMVoidTypeInContext(self.module.context()) -> Type)
    }

    pub fn integer(&self, bits: u64) -> Type {
        llvm!(LLVMIntTypeInContext(self.module.context(), bits as u32) -> Type)
    }

    pub fn number(&self, bits: u64, value: u64) -> Value {
        llvm!(LLVMConstInt(self.integer(bits), value, 0i32) -> Value)
    }

    /// In bytes.
    pub fn size_of(&self, value: Value) -> u64 {
        llvm!(LLVMStoreSizeOfType(llvm!(LLVMGetModuleDataLayout(self.module) -> Pointer), value.type_of()) -> u64)
    }

    /// Between integers of any widths, or an integer and a pointer.
    pub fn convert(&self, value: Value, to: Type) -> Value {
        if value.type_of().is_pointer() {
            llvm!(LLVMBuildPtrToInt(self.raw, value, to, UNNAMED) -> Value)
        } else if to.is_pointer() {
            llvm!(LLVMBuildIntToPtr(self.raw, value, to, UNNAMED) -> Value)
        } else {
            llvm!(LLVMBuildIntCast2(self.raw, value, to, 0i32, UNNAMED) -> Value)
        }
    }

    /// A variable on the function's stack. It is made on entry, or a loop would make it again and again.
    pub fn local(&self, function: Value, of: Type) -> Value {
        let first = llvm!(LLVMGetFirstInstruction(llvm!(LLVMGetEntryBasicBlock(function) -> Pointer)) -> Value);
        llvm!(LLVMBuildAlloca(Self::before(self.module, first).raw, of, UNNAMED) -> Value)
    }

    pub fn load(&self, of: Type, address: Value) -> Value {
        llvm!(LLVMBuildLoad2(self.raw, of, address, UNNAMED) -> Value)
    }

    pub fn store(&self, value: Value, address: Value) -> Value {
        llvm!(LLVMBuildStore(self.raw, value, address) -> Value)
    }

    /// A struct with these fields, and zeroes in the others.
    pub fn record(&self, of: Type, fields: &[(u32, Value)]) -> Value {
        let mut record = llvm!(LLVMConstNull(of) -> Value);
        for (index, field) in fields {
            record = llvm!(LLVMBuildInsertValue(self.raw, record, *field, *index, UNNAMED) -> Value);
        }
        record
    }

    pub fn call(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        const NO_TAIL_CALL: u32 = 3;
        let (name, count) = (c_string(name), arguments.len() as u32);
        let parameters: Vec<Type> = arguments.iter().map(|argument| argument.type_of()).collect();
        let signature = llvm!(LLVMFunctionType(result, parameters.as_ptr(), count, 0i32) -> Type);
        let mut function = llvm!(LLVMGetNamedFunction(self.module, name.as_ptr()) -> Value);
        if function.0.is_null() {
            function = llvm!(LLVMAddFunction(self.module, name.as_ptr(), signature) -> Value);
            self.module.add_attribute(function, "nounwind");
        }
        let call = llvm!(LLVMBuildCall2(self.raw, signature, function, arguments.as_ptr(), count, UNNAMED) -> Value);
        // The runtime knows the place by the return address.
        llvm!(LLVMSetTailCallKind(call, NO_TAIL_CALL));
        call
    }

    /// Has LLVM's ThreadSanitizer pass leave the instruction alone.
    pub fn hide_from_pass(&self, instruction: Value) {
        let (context, name) = (self.module.context(), "nosanitize");
        let kind = llvm!(LLVMGetMDKindIDInContext(context, name.as_ptr(), name.len() as u32) -> u32);
        let empty = llvm!(LLVMMDNodeInContext2(context, std::ptr::null::<Pointer>(), 0usize) -> Pointer);
        llvm!(LLVMSetMetadata(instruction, kind, llvm!(LLVMMetadataAsValue(context, empty) -> Value)));
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        llvm!(LLVMDisposeBuilder(self.raw));
    }
}
