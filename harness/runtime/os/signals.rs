//! Logs the stack of a thread that crashes, or that the supervisor asks about.

use super::stack::{self, Stack};
use super::{board, engine, sys};
use crate::arch;
use crate::protocol::{Event, STACK_SIGNAL};
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

pub const FATAL: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

static EARLIER_ACTIONS: OnceLock<[libc::sigaction; FATAL.len()]> = OnceLock::new();

pub fn install() {
    // The unwinder sets itself up on first use, which must not happen inside a handler.
    Stack::here();
    EARLIER_ACTIONS.get_or_init(|| FATAL.map(|signal| handle(signal, on_fatal, libc::SA_ONSTACK)));
    handle(STACK_SIGNAL, on_stack_request, 0);
    let no_core_files = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit is a valid rlimit.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core_files) };
}

fn handle(signal: c_int, handler: Handler, flags: c_int) -> libc::sigaction {
    // SAFETY: zeroes are a valid sigaction, and each handler here avoids allocation and std's locks.
    unsafe {
        let (mut action, mut earlier): (libc::sigaction, _) = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = flags | libc::SA_SIGINFO;
        libc::sigaction(signal, &action, &mut earlier);
        earlier
    }
}

/// True if the processor raised the signal, for another reason than the end of the stack.
///
/// # Safety
/// The arguments must be those that the kernel passed to a handler.
unsafe fn is_fault_of_the_code(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    /// More than any frame of the runtime's.
    const NEAR: usize = 64 << 10;
    let Some(stack_pointer) = arch::stack_pointer(&*context.cast()) else { return false };
    (*info).si_code > 0 && ((*info).si_addr() as usize).abs_diff(stack_pointer) > NEAR
}

extern "C" fn on_fatal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler that has SA_SIGINFO.
    let in_runtime = engine::is_at_own_work() && unsafe { is_fault_of_the_code(info, context) };
    engine::end();
    stack::log_modules();
    board::log(Event::Signalled { signal, in_runtime, stack: &Stack::here() });
    let index = FATAL.iter().position(|fatal| *fatal == signal);
    let Some(earlier) = EARLIER_ACTIONS.get().zip(index).map(|(actions, index)| &actions[index]) else { return };
    // SAFETY: this puts back an action that `sigaction` returned.
    unsafe {
        libc::sigaction(signal, earlier, std::ptr::null_mut());
        // std's handler has to see the fault itself, to tell a stack overflow. It will recur on return.
        if earlier.sa_sigaction == libc::SIG_DFL {
            sys::raise(signal);
        }
    }
}

extern "C" fn on_stack_request(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    engine::end();
    let mut name = [0u8; 17];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes();
    stack::log_modules();
    board::log(Event::Standing { who: None, name, waits_on: 0, word: 0, stack: &Stack::here() });
    // The round is about to be killed. If the thread went on, its call would fail with `EINTR`, and so might the test.
    loop {
        // SAFETY: no descriptor is given, so the pointer is not read.
        unsafe { libc::poll(std::ptr::null_mut(), 0, -1) };
    }
}
