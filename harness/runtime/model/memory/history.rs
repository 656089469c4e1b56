//! The last few stores to one atomic, and which of them a load may read.
//!
//! Modification order is the order of execution. A load may miss the newest stores, up to the first that it cannot:
//! one that happens before it, or that a load which happens before it has read (coherence), or that the total order of
//! `SeqCst` operations puts before it.
//!
//! That total order is the order of execution too, with one exception. A stale `SeqCst` load takes its place just
//! before the `SeqCst` operations that it missed, if nothing that has to precede it lies later. Without this, a store
//! that waits in x86's store buffer while a `SeqCst` load passes it could not be shown.

use super::stacks::StackId;
use super::vector_clock::{Epoch, VectorClock};
use crate::model::arena::List;
use crate::model::image::Span;

const MOST_STORES: usize = 8;
/// Loads that may miss one store. So a spin loop ends, even in a round that makes every load stale.
const MOST_MISSES: u8 = 16;
const NEVER: u32 = u32::MAX;

pub struct Store {
    /// Unique within the round.
    pub id: u64,
    pub value: u128,
    /// What an acquire load of it acquires, which includes the release sequences that it continues.
    pub released: VectorClock,
    /// Kept only in a trace. None for what the atomic held when we first saw it.
    pub writer: Option<(Epoch, StackId)>,
    /// On the scheduler's clock.
    made_at: u64,
    /// Each thread's first load of it, or the store itself.
    witnesses: List<Epoch>,
    misses: u8,
    /// The first and last places in the total order of the `SeqCst` operations that wrote or read it.
    first_seq_cst: u32,
    last_seq_cst: u32,
}

impl Store {
    pub fn new(id: u64, value: u128, released: VectorClock, made_at: u64) -> Self {
        let witnesses = List::default();
        Self { id, value, released, writer: None, made_at, witnesses, misses: 0, first_seq_cst: NEVER, last_seq_cst: 0 }
    }

    pub fn note_witness(&mut self, epoch: Epoch) {
        if self.witnesses.iter().all(|known| known.thread != epoch.thread) {
            self.witnesses.push(epoch);
        }
    }

    pub fn note_seq_cst(&mut self, place: u32) {
        (self.first_seq_cst, self.last_seq_cst) = (self.first_seq_cst.min(place), self.last_seq_cst.max(place));
    }

    fn is_seen_by(&self, clock: &VectorClock) -> bool {
        self.witnesses.iter().any(|witness| clock.sees(*witness))
    }
}

/// A load that is about to be made.
pub struct Loader<'a> {
    pub clock: &'a VectorClock,
    /// For a `SeqCst` load, all that is known at the `SeqCst` fences so far.
    pub fences: Option<&'a VectorClock>,
    /// Stores made before this time have reached every thread.
    pub horizon: u64,
}

pub struct History {
    pub span: Span,
    /// Oldest first, and never empty.
    stores: List<Store>,
}

impl History {
    /// `seq_cst_count` stands for whatever `SeqCst` operations this memory has had before.
    pub fn new(span: Span, first: Store, seq_cst_count: u32) -> Self {
        let mut stores = List::default();
        stores.push(Store { last_seq_cst: seq_cst_count, ..first });
        Self { span, stores }
    }

    /// The store that a load reads if it misses so many.
    pub fn store(&mut self, missed: u8) -> &mut Store {
        let index = self.stores.len() - 1 - usize::from(missed);
        &mut self.stores[index]
    }

    pub fn is_known_only_to(&self, thread: u16) -> bool {
        self.stores.iter().flat_map(|store| store.witnesses.iter()).all(|witness| witness.thread == thread)
    }

    pub fn push(&mut self, store: Store) {
        if self.stores.len() == MOST_STORES {
            let oldest = self.stores.remove(0);
            self.stores[0].last_seq_cst = self.stores[0].last_seq_cst.max(oldest.last_seq_cst);
        }
        self.stores.push(store);
    }

    /// How many of the newest stores the load may miss.
    pub fn may_miss(&self, Loader { clock, fences, horizon }: Loader) -> u8 {
        let mut missed = 0;
        for (index, store) in self.stores.iter().enumerate().skip(1).rev() {
            let has_arrived = store.made_at < horizon || store.misses >= MOST_MISSES;
            if has_arrived || store.is_seen_by(clock) || store.first_seq_cst <= clock.last_fence {
                break;
            }
            if let Some(fences) = fences {
                let earlier = self.stores[..index].iter().map(|earlier| earlier.last_seq_cst);
                let must_follow = earlier.fold(clock.last_seq_cst.max(fences.last_fence), u32::max);
                if store.is_seen_by(fences) || store.first_seq_cst <= must_follow {
                    break;
                }
            }
            missed += 1;
        }
        missed
    }

    /// Counts a miss of the newest stores. Returns the first place in the total order that any of them has.
    pub fn miss(&mut self, missed: u8) -> Option<u32> {
        let mut first = NEVER;
        for store in self.stores.iter_mut().rev().take(missed.into()) {
            store.misses += 1;
            first = first.min(store.first_seq_cst);
        }
        (first != NEVER).then_some(first)
    }
}
