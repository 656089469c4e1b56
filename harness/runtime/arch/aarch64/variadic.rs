//! Reads the arguments of a variadic call.

use super::shim::Frame;

/// A `va_list`: the arguments that are still to come.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arguments {
    on_stack: *const usize,
    end_of_integers: *const u8,
    end_of_vectors: *const u8,
    /// Offsets from those ends, which are negative while a register is left.
    next_integer: i32,
    next_vector: i32,
}

impl Arguments {
    /// The arguments of a variadic call, after the first `named`, which are integers or pointers.
    ///
    /// # Safety
    /// The frame must be the shim's, and must outlive the result.
    pub unsafe fn after(frame: *const Frame, named: usize) -> Self {
        let vectors = &raw const (*frame).vectors;
        Self {
            on_stack: (&raw const (*frame).on_stack).cast(),
            end_of_integers: vectors.cast(),
            end_of_vectors: vectors.add(1).cast(),
            next_integer: -8 * (8 - named as i32),
            next_vector: -16 * 8,
        }
    }

    /// # Safety
    /// The next argument must be an integer or a pointer.
    pub unsafe fn integer(&mut self) -> usize {
        if self.next_integer >= 0 {
            self.on_stack = self.on_stack.add(1);
            return *self.on_stack.sub(1);
        }
        self.next_integer += 8;
        *self.end_of_integers.offset(self.next_integer as isize - 8).cast()
    }

    /// # Safety
    /// The next argument must be a `double`, or with `is_long` a `long double`.
    pub unsafe fn skip_float(&mut self, is_long: bool) {
        let size = if is_long { 16 } else { 8 };
        if self.next_vector < 0 {
            self.next_vector += 16;
        } else {
            self.on_stack = ((self.on_stack as usize).next_multiple_of(size) + size) as *const usize;
        }
    }
}
