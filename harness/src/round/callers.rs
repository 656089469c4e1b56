//! Reads the stacks that locked or used atomics in a round.
//!
//! They stay addresses until the run is over: reading debug information would take a search's time.

use super::failure::Reader;
use crate::model::{Caller, Callers, Change};
use crate::protocol::{Event, Synchronisation};

impl Reader<'_> {
    pub fn callers(&self) -> Callers {
        let mut callers = Callers::default();
        for event in self.round.log.events() {
            match event {
                Event::Caller { key, did, stack } => {
                    let only_loads = matches!(did, Synchronisation::Atomic { writes: false, .. });
                    let is_libcs = matches!(did, Synchronisation::LockCall | Synchronisation::Wake);
                    let (stack, changes) = (self.modules.locate(stack), changes_of(did));
                    callers.stacks.insert(key, Caller { stack, changes, is_libcs, only_loads });
                }
                Event::CallerMet { key } => _ = callers.met.insert(key),
                _ => {}
            }
        }
        callers
    }
}

/// Rust's locks are made of atomics, so only a stack tells whether one of those takes a lock.
fn changes_of(did: Synchronisation) -> &'static [Change] {
    use Change::{LostWake, NoFence, OpenLock, Relaxed, Split};
    match did {
        Synchronisation::Atomic { updates: true, is_relaxed: false, .. } => &[OpenLock, Split, Relaxed],
        Synchronisation::Atomic { updates: true, .. } => &[OpenLock, Split],
        Synchronisation::Atomic { is_relaxed: false, .. } => &[OpenLock, Relaxed],
        Synchronisation::Atomic { .. } | Synchronisation::LockCall => &[OpenLock],
        Synchronisation::Fence => &[NoFence],
        Synchronisation::Wake | Synchronisation::WakeCall => &[LostWake],
        Synchronisation::Wait => &[],
    }
}
