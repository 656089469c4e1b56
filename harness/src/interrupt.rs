//! Stopping a run early, on a signal or a `fatal` code, so that it still reports what was done.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Once, OnceLock};

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static FATAL: OnceLock<String> = OnceLock::new();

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

pub fn reason() -> Option<&'static str> {
    FATAL.get().map(String::as_str).or_else(|| SIGNALLED.load(Relaxed).then_some("the run was interrupted"))
}
