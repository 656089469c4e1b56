//! Memory on which an annotation allows races. Constructors name it before there is a round, so the table is static.

use crate::model::image::Span;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Starts and lengths. A free place has the start zero.
static SPANS: [[AtomicUsize; 2]; 4096] = [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; 4096];
/// No later place has ever been taken.
static USED: AtomicUsize = AtomicUsize::new(0);

pub fn note_benign(span: Span) {
    for (index, [start, length]) in SPANS.iter().enumerate() {
        let (Ok(known) | Err(known)) = start.compare_exchange(0, span.start, Relaxed, Relaxed);
        if known == 0 || known == span.start {
            length.fetch_max(span.length, Relaxed);
            USED.fetch_max(index + 1, Relaxed);
            return;
        }
    }
}

pub fn holds(address: usize) -> bool {
    let mut used = SPANS[..USED.load(Relaxed)].iter();
    used.any(|[start, length]| Span { start: start.load(Relaxed), length: length.load(Relaxed) }.holds(address))
}

/// An annotation ends with its block, or it would hide a race in the next one at that address.
pub fn forget(block: Span) {
    for [start, length] in SPANS[..USED.load(Relaxed)].iter().filter(|[start, _]| block.holds(start.load(Relaxed))) {
        length.store(0, Relaxed);
        start.store(0, Relaxed);
    }
}
