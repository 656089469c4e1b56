//! Called from the copy of loom that the `loom` engine builds, since loom itself does not say whether
//! a search ran to its end.

use crate::os::board;
use crate::protocol::Event;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

static DEADLINE: OnceLock<Instant> = OnceLock::new();
static BEGAN: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_budget(nanos: Option<u64>) {
    if let Some(nanos) = nanos {
        DEADLINE.get_or_init(|| Instant::now() + Duration::from_nanos(nanos));
    }
}

pub(crate) fn began_any() -> bool {
    BEGAN.load(Relaxed)
}

pub fn began(preemption_bound: Option<usize>) {
    BEGAN.store(true, Relaxed);
    board::log(Event::ModelBegan { preemption_bound });
}

/// Ends the round once the budget is spent. Returning instead would look like a full search to the test.
pub fn iterated() {
    let Some(deadline) = DEADLINE.get() else { return };
    board::progress().beats.fetch_add(1, Relaxed);
    board::progress().steps.fetch_add(1, Relaxed);
    if Instant::now() > *deadline {
        board::log(Event::StepLimit);
        board::finish();
    }
}

pub fn completed() {
    board::log(Event::ModelCompleted);
}
