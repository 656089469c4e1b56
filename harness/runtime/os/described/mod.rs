//! Makes steps of what libc and libstdc++ do to the test's memory, from a description of each function.
//!
//! Standing in for `strlen` or `memcpy` by its symbol would catch every library's calls, and the runtime's own. So
//! only the import slots of instrumented modules are changed. Each leads through a thunk to `arch::shim`, which has
//! the description announce the accesses, and then jumps to the real function.
//!
//! Limits: the accesses come before the call, so one that depends on its result is left out. Where a length is in
//! doubt, the shorter is taken, since a byte too many could be a false report.

mod cxx;
mod formats;
mod futures;
mod locks;
mod strings;

use super::imports::{self, Import};
use super::interpose::kernel_order::{self, Channel};
use super::stack::{self, Module};
use super::{hooks, raw};
use crate::arch::shim::{Frame, Record};
use crate::arch::thunks;
use crate::model::arena::{self, List};
use crate::model::atomics::Access;
use crate::model::turn::Turn;
use crate::protocol::USED_BY_RUST;
use std::ops::Range;

/// More would only be a format with very many strings.
const MOST_ACCESSES: usize = 8;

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

/// A described function. The shim is given its address, and reads the record at its start.
#[repr(C)]
struct Function {
    record: Record,
    description: Description,
    /// Set if only the calls of C in this code count, and not those of Rust.
    linkage: Option<Range<usize>>,
}

impl Function {
    /// Points at the whole function, so that `before` can get it back.
    fn record(&'static self) -> *const Record {
        std::ptr::from_ref(self).cast()
    }
}

/// # Safety
/// Only the shim may call it, with the record of a `Function`.
unsafe extern "C" fn before(frame: *mut Frame, record: *const Record) {
    let function = &*record.cast::<Function>();
    (*frame).target = function.record.real;
    if function.linkage.as_ref().is_some_and(|code| !thunks::is_call_from_c((*frame).caller, code)) {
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

/// None if the function has no description, is not the system's, or has its thunk already.
fn function_of(import: &Import, module: &Module) -> Option<Function> {
    let name = import.name.to_bytes();
    let families = [strings::describe, formats::describe, cxx::describe, futures::describe, locks::describe];
    let description = families.iter().find_map(|describe| describe(name))?;
    let (code, _) = module.segments(libc::PT_LOAD).find(|(_, flags)| flags & libc::PF_X != 0)?;
    // SAFETY: the slot is one of the module's own, and the name ends in a NUL.
    let real = unsafe {
        let is_still_unbound = code.contains(&(*import.slot as u64));
        if is_still_unbound { libc::dlsym(libc::RTLD_DEFAULT, import.name.as_ptr()) as usize } else { *import.slot }
    };
    let has_the_runtime = module.path.is_empty();
    let linkage = (has_the_runtime && USED_BY_RUST.contains(&name)).then_some(code.start as usize..code.end as usize);
    imports::is_in_system_library(real)?.then_some(Function { record: Record::new(before, real), description, linkage })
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
    let code = raw::map(found.len() * thunks::BYTES);
    for (index, (_, function)) in found.iter().enumerate() {
        // SAFETY: the thunk lies in the new mapping.
        unsafe { thunks::write_to_shim(code + index * thunks::BYTES, function.record(), function.linkage.is_some()) };
    }
    imports::protect(code, found.len() * thunks::BYTES, libc::PROT_READ | libc::PROT_EXEC);
    for (import, function) in found.iter() {
        // All pointers to one function get the same thunk, so that they still compare equal.
        let is_same = |(other, its): &(Import, &Function)| other.name == import.name && its.linkage == function.linkage;
        // SAFETY: the thunk ends in the function that the slot had.
        found.iter().position(is_same).inspect(|first| unsafe { import.point_at(code + first * thunks::BYTES) });
    }
}
