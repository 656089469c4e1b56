//! What libstdc++ does in its own compiled code: it works on strings, and synchronises without a hook.

use super::{Call, Description};
use crate::model::atomics::{Atomic, Change, Ordering};
use crate::model::event::{Event, Object};
use crate::model::turn;
use crate::os::hooks;
use std::ffi::c_int;

/// How the members of `std::string` are mangled, and those that are `const`.
const STRING: &[u8] = b"_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";
const CONSTANT_STRING: &[u8] = b"_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";
/// A string's pointer and length stand for all of it.
const STRING_BYTES: usize = 16;

/// Members such as `begin` are not `const`, and still count as reads. `aS` is `=`, and `pL` is `+=`.
const CHANGING: &str = "aS pL 6assign 6append 6insert 5erase 7replace 9push_back 8pop_back 5clear 6resize 7reserve
    4swap 9_M_assign 9_M_append 10_M_replace 14_M_replace_aux 9_M_mutate 8_M_erase";
const READING: &str = "7compare 4size 6length 5empty 5c_str 4data 4find 5rfind ix 2at";
/// Their second argument is another string.
const COPYING: &str = "C1ERKS4_ C2ERKS4_ aSERKS4_ 6assignERKS4_ 9_M_assignERKS4_ 6appendERKS4_ pLERKS4_";

/// Each may drop the last reference to an exception, or to its message, and then frees it.
const DROPPING: &str = "__cxa_end_catch _ZNSt15__exception_ptr13exception_ptr10_M_release
    _ZNSt15__exception_ptr13exception_ptrD _ZNSt15__exception_ptr13exception_ptraS _ZNSt13__future_base12_Result_baseD
    _ZNSt16nested_exceptionD _ZNSt13runtime_errorD _ZNSt11logic_errorD _ZNSt12system_errorD";
/// Stands for the reference counts of all exceptions.
static EXCEPTIONS: u8 = 0;

fn starts_with_any(name: &[u8], starts: &str) -> bool {
    starts.split_ascii_whitespace().any(|start| name.starts_with(start.as_bytes()))
}

fn describe_string(name: &[u8]) -> Option<Description> {
    let member = name.strip_prefix(STRING).or(name.strip_prefix(CONSTANT_STRING))?;
    if starts_with_any(member, COPYING) {
        Some(|call, [this, other, ..]| {
            call.reads(other, STRING_BYTES);
            call.writes(this, STRING_BYTES);
        })
    } else if starts_with_any(member, CHANGING) {
        Some(|call, [this, ..]| call.writes(this, STRING_BYTES))
    } else if starts_with_any(member, READING) {
        Some(|call, [this, ..]| call.reads(this, STRING_BYTES))
    } else {
        None
    }
}

/// Has the shim call `wrapper(guard, real function, caller)`.
///
/// # Safety
/// The described function must be a `Guarding` one, and the wrapper must do its work.
unsafe fn wrap(call: &mut Call, wrapper: unsafe extern "C-unwind" fn(*mut u8, Guarding, usize) -> c_int) {
    let frame = &mut *call.frame;
    (frame.integers[1], frame.integers[2], frame.target) = (frame.target, frame.caller, wrapper as usize);
}

/// The functions around the first use of a function's static. The guard's first byte is set once that is over.
type Guarding = unsafe extern "C-unwind" fn(*mut u8) -> c_int;

/// # Safety
/// `guard` must be the guard of a static, and `real` the function of libstdc++ that was called on it.
unsafe extern "C-unwind" fn acquire_guard(guard: *mut u8, real: Guarding, _: usize) -> c_int {
    let is_first = real(guard);
    turn::emit(Event::Acquire(Object::Memory(guard as usize)));
    is_first
}

/// # Safety
/// `guard` must be the guard of a static, and `real` the function of libstdc++ that was called on it.
unsafe extern "C-unwind" fn release_guard(guard: *mut u8, real: Guarding, caller: usize) -> c_int {
    // Later uses only load that byte, in instrumented code.
    turn::emit(Event::Release(Object::Memory(guard as usize)));
    hooks::atomic(&Atomic::new(guard, 1, Change::Store(1), Ordering::Release, caller));
    real(guard)
}

pub fn describe(name: &[u8]) -> Option<Description> {
    // SAFETY: each wrapper makes the call that was asked for.
    let description: Description = unsafe {
        match name {
            b"__cxa_guard_acquire" => |call, _| wrap(call, acquire_guard),
            b"__cxa_guard_release" => |call, _| wrap(call, release_guard),
            b"__cxa_guard_abort" => |call, [guard, ..]| call.turn.emit(Event::Release(Object::Memory(guard))),
            _ if starts_with_any(name, DROPPING) => |call, _| {
                let counts = Object::Memory(&raw const EXCEPTIONS as usize);
                call.turn.emit(Event::Acquire(counts));
                call.turn.emit(Event::Release(counts));
            },
            _ => return describe_string(name),
        }
    };
    Some(description)
}
