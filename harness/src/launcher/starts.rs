//! Counts the launchers that have started, since each has run its program's constructors.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

static BY_ALL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static BY_THIS_WORKER: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn count_one() {
    BY_ALL.fetch_add(1, SeqCst);
    BY_THIS_WORKER.set(BY_THIS_WORKER.get() + 1);
}

pub fn started_by_other_workers() -> u64 {
    BY_ALL.load(SeqCst) - BY_THIS_WORKER.get()
}
