//! Stopping a run early, on a signal, a `fatal` code or `--max-time`, so that it still reports what was done.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static FATAL: OnceLock<String> = OnceLock::new();

static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

thread_local! {
    /// How far this worker may go beyond the deadline.
    static OVERTIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub const OUT_OF_TIME: &str = "`--max-time` ran out";
/// A slow test has used its slice of `--max-time`, and will be taken up again.
pub const MADE_WAY: &str = "it made way for other tests";

pub fn listen() {
    static LISTENING: Once = Once::new();
    // If a handler cannot be set, or at a second Ctrl-C, we just die. The launchers then clean up by themselves.
    LISTENING.call_once(|| {
        let _ = signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&SIGNALLED));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            let _ = signal_hook::flag::register(signal, Arc::clone(&SIGNALLED));
        }
    });
}

pub fn stop_everything(reason: String) {
    let _ = FATAL.set(reason);
}

pub fn set_deadline(deadline: Option<Instant>) {
    *DEADLINE.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
}

pub fn with_overtime<T>(overtime: Duration, work: impl FnOnce() -> T) -> T {
    let before = OVERTIME.replace(overtime);
    let result = work();
    OVERTIME.set(before);
    result
}

pub fn reason() -> Option<&'static str> {
    if let Some(reason) = FATAL.get() {
        return Some(reason);
    } else if SIGNALLED.load(Relaxed) {
        return Some("the run was interrupted");
    }
    let deadline = *DEADLINE.lock().unwrap_or_else(PoisonError::into_inner);
    deadline.is_some_and(|deadline| Instant::now() >= deadline + OVERTIME.get()).then_some(OUT_OF_TIME)
}
