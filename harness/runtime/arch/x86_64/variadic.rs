//! Reads the arguments of a variadic call.

use super::shim::Frame;

/// A `va_list`: the arguments that are still to come.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arguments {
    /// Offsets into `registers`.
    next_integer: u32,
    next_vector: u32,
    on_stack: *const usize,
    registers: *const u8,
}

const END_OF_INTEGERS: u32 = 48;
const END_OF_VECTORS: u32 = 176;

impl Arguments {
    /// The arguments of a variadic call, after the first `named`, which are integers or pointers.
    ///
    /// # Safety
    /// The frame must be the shim's, and must outlive the result.
    pub unsafe fn after(frame: *const Frame, named: usize) -> Self {
        let (on_stack, registers) = ((&raw const (*frame).on_stack).cast(), frame.cast());
        Self { next_integer: 8 * named as u32, next_vector: END_OF_INTEGERS, on_stack, registers }
    }

    /// # Safety
    /// The next argument must be on the stack.
    unsafe fn pop(&mut self) -> usize {
        self.on_stack = self.on_stack.add(1);
        *self.on_stack.sub(1)
    }

    /// # Safety
    /// The next argument must be an integer or a pointer.
    pub unsafe fn integer(&mut self) -> usize {
        if self.next_integer >= END_OF_INTEGERS {
            return self.pop();
        }
        self.next_integer += 8;
        *self.registers.add(self.next_integer as usize - 8).cast()
    }

    /// # Safety
    /// The next argument must be a `double`, or with `is_long` a `long double`.
    pub unsafe fn skip_float(&mut self, is_long: bool) {
        if is_long {
            self.on_stack = ((self.on_stack as usize).next_multiple_of(16) + 16) as *const usize;
        } else if self.next_vector < END_OF_VECTORS {
            self.next_vector += 16;
        } else {
            self.pop();
        }
    }
}
