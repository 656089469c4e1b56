//! Stands in for the kernel at the system calls that the filter traps, or refuses the round.
#![allow(non_upper_case_globals)]

use super::{fibers, refuse};
use crate::arch::{Trapped, calls, unfiltered_syscall};
use crate::os::raw;
use libc::*;
use std::ffi::CStr;

/// The files of a process in /proc that say nothing of its threads, descriptors or memory.
const UNREVEALING: [&[u8]; 5] = [b"cgroup", b"mountinfo", b"exe", b"cmdline", b"timers"];

/// The handler may be left by a jump, so the kernel must have nothing to undo at its end.
///
/// # Safety
/// The memory must be used for nothing else.
pub unsafe fn install(signal_stack: &mut [u8]) {
    let stack = stack_t { ss_sp: signal_stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: signal_stack.len() };
    sigaltstack(&stack, std::ptr::null_mut());
    let mut action: sigaction = std::mem::zeroed();
    action.sa_sigaction = on_trap as unsafe extern "C" fn(_, _, _) as usize;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaction(SIGSYS, &action, std::ptr::null_mut());
}

/// # Safety
/// Only the kernel may call it, as a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_trap(_: c_int, _: *mut siginfo_t, context: *mut ucontext_t) {
    let mut call = Trapped(&mut *context);
    let (number, arguments) = (call.number(), call.arguments());
    let [a, b, c, ..] = arguments;
    let only_reads = |flags: usize| flags as c_int & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) == 0;
    let result = match number {
        SYS_clone | SYS_clone3 => fibers::clone(&call),
        SYS_exit => fibers::exit(),
        SYS_exit_group => super::exit(a as c_int),
        SYS_gettid => Some(fibers::running_id() as isize),
        SYS_prctl if a as c_int == PR_SET_NAME && b != 0 => {
            set_name(CStr::from_ptr(b as *const c_char));
            Some(0)
        }
        SYS_prctl if a as c_int == PR_GET_NAME && b != 0 => {
            *(b as *mut fibers::Name) = fibers::running_name().get();
            Some(0)
        }
        // This is how `abort` begins.
        SYS_tgkill if b as u32 == fibers::running_id() && c as c_int == SIGABRT => {
            Some(unfiltered_syscall(number, [a, a, c]))
        }
        SYS_brk | SYS_mmap | SYS_mremap | SYS_munmap | SYS_mprotect | SYS_madvise => {
            super::process().mappings.change(number, arguments)
        }
        calls::OPEN if only_reads(b) => look_up(number, arguments, a),
        SYS_openat if only_reads(c) => look_up(number, arguments, b),
        calls::ACCESS => look_up(number, arguments, a),
        SYS_faccessat | SYS_newfstatat | SYS_statx => look_up(number, arguments, b),
        _ => None,
    };
    call.set_result(result.unwrap_or_else(|| refuse()));
}

/// Of the running fiber. The kernel cuts a longer name too.
pub fn set_name(text: &CStr) {
    let mut name = fibers::Name::default();
    name[..15].iter_mut().zip(text.to_bytes()).for_each(|(slot, byte)| *slot = *byte);
    fibers::running_name().set(name);
}

/// Makes a call that opens or asks about a path. None if its answer could show that the threads are fibers.
///
/// # Safety
/// `path` must be the argument that the kernel reads as a path.
unsafe fn look_up(number: c_long, arguments: [usize; 6], path: usize) -> Option<isize> {
    let result = unfiltered_syscall(number, arguments);
    let is_readable = path != 0 && result != -EFAULT as isize && result != -EINVAL as isize;
    let reveals = is_readable && describes_a_process(CStr::from_ptr(path as *const c_char).to_bytes());
    (!reveals).then_some(result)
}

fn describes_a_process(path: &[u8]) -> bool {
    let mut parts = path.split(|byte| *byte == b'/').filter(|part| !part.is_empty());
    if parts.next() != Some(b"proc") {
        return false;
    }
    let Some(folder) = parts.next() else { return true };
    let is_of_a_process = folder.ends_with(b"self") || folder[0].is_ascii_digit();
    is_of_a_process && !parts.next().is_some_and(|file| UNREVEALING.contains(&file))
}

/// Returns the mask from before. The filter ignores any other change of it.
pub fn set_signal_mask(mut mask: Option<u64>) -> u64 {
    let (new, mut old) = (mask.as_mut().map_or(0, raw::address), 0u64);
    // SAFETY: the kernel reads and writes eight bytes, and takes null for no change.
    unsafe { unfiltered_syscall(SYS_rt_sigprocmask, [SIG_SETMASK as usize, new, raw::address(&mut old), 8]) };
    old
}
