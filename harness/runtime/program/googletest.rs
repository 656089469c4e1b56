//! Runs copies of one GoogleTest case, from inside the program's own `main`.
//!
//! The supervisor compiles a small adapter against the project's GoogleTest (`source/program/googletest.cc`), and we
//! load it. It calls [`run_copies`] where GoogleTest would run the case, and tells us of each failed assertion.

use super::Main;
use crate::arch;
use crate::os::stack::{self, Stack};
use crate::os::{board, engine, start, sys};
use crate::panics::{self, Failure};
use crate::protocol::{BENIGN_VARIABLE, Event, GOOGLETEST_VARIABLE, Stage};
use crate::round::{self, Function, Tests};
use libloading::os::unix::{Library, RTLD_NOW};
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The adapter declares the same struct.
#[repr(C)]
struct Callbacks {
    test: *const u8,
    test_length: usize,
    run_copies: extern "C" fn(Run),
    failed: unsafe extern "C" fn(*const c_char, c_int, *const c_char),
    skipped: unsafe extern "C" fn(*const c_char),
}

/// Makes a fixture, runs the case in it, and destroys it.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Run(crate::native::Entry);

type Install = unsafe extern "C" fn(Callbacks);

/// The adapter's entry, and the program's own `main`.
static LOADED: OnceLock<(Install, Main)> = OnceLock::new();
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static RUNS_ENDED: AtomicBool = AtomicBool::new(false);
static COPIES_USED_CLOCK: AtomicU64 = AtomicU64::new(0);

/// The `main` to run in place of the program's. None if the supervisor named no adapter.
pub fn load(programs_main: Main) -> Option<Main> {
    let path = sys::variable(GOOGLETEST_VARIABLE)?;
    // SAFETY: the adapter is ours, and defines this function. It is never unloaded.
    let install = unsafe {
        Library::open(Some(OsStr::from_bytes(path.to_bytes())), RTLD_NOW).and_then(|adapter| {
            let install = *adapter.get::<Install>(b"racehorse_install")?;
            std::mem::forget(adapter);
            Ok(install)
        })
    };
    let install = install.unwrap_or_else(|error| board::fault(&crate::native::describe(&error)));
    LOADED.get_or_init(|| (install, programs_main));
    Some(main)
}

/// # Safety
/// The arguments must be those that glibc passes to a program's `main`.
unsafe extern "C-unwind" fn main(count: c_int, arguments: usize, environment: usize) -> c_int {
    let (install, programs_main) = LOADED.get().expect("`load` has returned this function");
    let test = board::request().test;
    mark_benign_statics();
    install(Callbacks { test: test.as_ptr(), test_length: test.len(), run_copies, failed, skipped });
    let (count, arguments) = if cfg!(flavor = "explore") { with_a_seed(count, arguments) } else { (count, arguments) };
    programs_main(count, arguments, environment)
}

/// GoogleTest takes `random_seed()` from the real time of day, and a case that uses it would never repeat a schedule.
///
/// # Safety
/// As for [`main`].
unsafe fn with_a_seed(count: c_int, arguments: usize) -> (c_int, usize) {
    const FLAG: &str = "--gtest_random_seed=";
    const MOST: u64 = 99_999;
    let given = std::slice::from_raw_parts(arguments as *const *const c_char, count as usize);
    let is_the_flag = |argument: &*const c_char| CStr::from_ptr(*argument).to_bytes().starts_with(FLAG.as_bytes());
    if given.iter().any(is_the_flag) || sys::variable("GTEST_RANDOM_SEED").is_some() {
        return (count, arguments);
    }
    let flag = format!("{FLAG}{:05}\0", 1 + board::request().seed % MOST).leak();
    (count + 1, [given, &[flag.as_ptr().cast(), std::ptr::null()]].concat().leak().as_mut_ptr() as usize)
}

/// Each fixture of a `TEST_P` stores the address of its parameter in one static. Copies all store the same.
fn mark_benign_statics() {
    type Annotate = unsafe extern "C" fn(*const c_char, c_int, u64, usize, *const c_char);
    let Some(offsets) = std::env::var_os(BENIGN_VARIABLE) else { return };
    std::env::remove_var(BENIGN_VARIABLE);
    let mut base = None;
    stack::for_each_module(|module| base = base.or(Some(module.base)));
    // SAFETY: where the function exists, it has this signature, and only notes the address.
    unsafe {
        let Ok(annotate) = Library::this().get::<Annotate>(b"AnnotateBenignRaceSized") else { return };
        for offset in offsets.to_string_lossy().split(',').filter_map(|offset| offset.parse::<u64>().ok()) {
            annotate(c"".as_ptr(), 0, base.unwrap_or(0) + offset, size_of::<usize>(), c"a test's parameter".as_ptr());
        }
    }
}

extern "C" fn run_copies(run: Run) {
    board::log(Event::CopiesBegan);
    // GoogleTest times each test, which says nothing of what the test does.
    board::progress().used_clock.store(0, Relaxed);
    engine::leave_test_code();
    round::run_copies(&run);
    start::do_not_wait_for(board::request().copies);
    COPIES_USED_CLOCK.store(board::progress().used_clock.load(Relaxed), Relaxed);
    RUNS_ENDED.store(true, Relaxed);
    round::enter_test_code(Default::default());
}

/// As the program exits. True if copies have run to their end.
pub fn finish() -> bool {
    let runs_ended = RUNS_ENDED.load(Relaxed);
    if runs_ended {
        board::progress().used_clock.store(COPIES_USED_CLOCK.load(Relaxed), Relaxed);
    }
    runs_ended
}

/// Comes on the thread of the assertion, which may be one that the test started. `file` may be null.
///
/// # Safety
/// The message must be NUL-terminated, and the file null or NUL-terminated.
unsafe extern "C" fn failed(file: *const c_char, line: c_int, message: *const c_char) {
    HAS_FAILED.store(true, Relaxed);
    let text = |text| CStr::from_ptr(text).to_string_lossy().trim_end().to_owned();
    let position = (!file.is_null() && line > 0).then(|| (text(file), line as u32));
    if panics::is_worth_logging(&format!("{position:?}"), "") {
        let failure = Failure { position, stack: Stack::here().to_vec(), ..Failure::saying(text(message)) };
        round::log_failure(&failure, engine::who(), Stage::Test, false, None);
    }
}

/// # Safety
/// The reason must be NUL-terminated.
unsafe extern "C" fn skipped(reason: *const c_char) {
    board::log(Event::Skipped { reason: CStr::from_ptr(reason).to_string_lossy().trim_end() });
}

impl Tests for Run {
    fn find(&self, _: &str) -> Result<Box<dyn Function + '_>, String> {
        Ok(Box::new(*self))
    }

    fn stack_size_of_a_copy(&self) -> usize {
        8 << 20
    }
}

impl Function for Run {
    fn call(&self) -> Result<(), Failure> {
        // SAFETY: the adapter's function takes no arguments, and no exception can unwind out of the call.
        unsafe { arch::call_as_outermost_frame(self.0) };
        if HAS_FAILED.load(Relaxed) { Err(Failure { is_logged: true, ..Failure::default() }) } else { Ok(()) }
    }

    fn thread_name(&self) -> Option<&str> {
        None
    }
}
