//! Tests that are symbols of a C or C++ library.

use crate::arch;
use crate::os::board;
use crate::panics::Failure;
use crate::round::{Function, Tests};
use libloading::os::unix::Library;
use std::error::Error;
use std::ffi::c_int;

pub type Entry = unsafe extern "C" fn() -> c_int;

pub fn describe(error: &libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}"))
}

impl Tests for Library {
    fn find(&self, name: &str) -> Result<Box<dyn Function + '_>, String> {
        // SAFETY: the suite promises that its tests and hooks are `int f(void)` or `void f(void)`.
        let entry = unsafe { self.get::<Entry>(name.as_bytes()) }.map_err(|error| describe(&error))?;
        let is_void = board::request().void_functions.split(' ').any(|function| function == name);
        Ok(Box::new(Symbol { entry: *entry, is_void }))
    }

    fn stack_size_of_a_copy(&self) -> usize {
        8 << 20
    }
}

struct Symbol {
    entry: Entry,
    /// What it seems to return is then whatever was left in a register.
    is_void: bool,
}

impl Function for Symbol {
    fn call(&self) -> Result<(), Failure> {
        // SAFETY: the entry takes no arguments, and no exception can unwind out of the call.
        let code = unsafe { arch::call_as_outermost_frame(self.entry) };
        if self.is_void || code == 0 || board::request().passing_codes.contains(&(code as u64)) {
            return Ok(());
        }
        Err(Failure {
            code: Some(code),
            stack: vec![self.entry as usize as u64 + 1],
            ..Failure::saying(format!("returned {code}"))
        })
    }

    fn thread_name(&self) -> Option<&str> {
        None
    }
}
