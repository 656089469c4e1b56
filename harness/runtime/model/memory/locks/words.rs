//! Guesses from an atomic operation's values what it does to a lock.
//!
//! It is exact for std's and parking_lot's `Mutex` and `RwLock`. Any other lock that is taken by one update with
//! `Acquire`, or by setting a flag, is followed well enough to count as a common lock around others.

use crate::model::atomics::{Atomic, Change, Ordering, Performed};
use crate::model::event::{Context, Locking};
use crate::model::memory::{Memory, number};

/// The bits of std's `RwLock` that count readers. All are set for a writer.
const STD_READERS: u128 = (1 << 30) - 1;
/// Of parking_lot's `RwLock`.
const PARKED: u128 = 3;
const UPGRADABLE: u128 = 4;
const WRITER: u128 = 8;
const ONE_READER: u128 = 16;

/// An operation that has changed a word.
struct Transition<'a> {
    atomic: &'a Atomic,
    old: u128,
    new: u128,
}

impl Transition<'_> {
    fn takes(&self) -> bool {
        let Atomic { change, ordering, .. } = *self.atomic;
        let sets_a_flag = ordering.acquires() && (self.old, self.new) == (0, 1);
        !matches!(change, Change::Store(_)) && (ordering == Ordering::Acquire || sets_a_flag)
    }

    /// Otherwise others may be inside too, as with a reader, or a count such as an `Arc`'s. std's `Mutex` is locked as
    /// by a first reader, and only its unlocking tells it apart.
    fn excludes_others(&self) -> bool {
        let Self { old, new, .. } = *self;
        match self.atomic.bytes() {
            4 => old == 0 && new != 1 || new & STD_READERS == STD_READERS,
            8 => old == 0 && new != ONE_READER || new & !old & (WRITER | UPGRADABLE) != 0 && (old ^ new) & PARKED == 0,
            _ => true,
        }
    }

    /// A reader subtracts what it has added, where a mutex is set to zero.
    fn subtracts(&self) -> bool {
        matches!(self.atomic.change, Change::Update(_, operand) if Some(operand) == self.old.checked_sub(self.new))
    }

    fn downgrades(&self) -> bool {
        match self.atomic.bytes() {
            4 => self.old & STD_READERS == STD_READERS && self.new & STD_READERS == 1,
            8 => self.old & WRITER != 0 && self.new & WRITER == 0 && self.new >= ONE_READER,
            _ => false,
        }
    }

    /// Once a thread has parked on one of parking_lot's locks, it may be handed the lock with no operation of its own.
    fn parks(&self) -> bool {
        let bit = match self.atomic.bytes() {
            1 => 2,
            8 => 1,
            _ => return false,
        };
        let exchanges = matches!(self.atomic.change, Change::CompareExchange { .. });
        let sets_the_bit = exchanges || matches!(self.atomic.change, Change::Update(_, 2));
        self.atomic.ordering == Ordering::Relaxed && sets_the_bit && self.new == self.old | bit
    }
}

impl Memory {
    pub(in super::super) fn follow_lock_word(&mut self, atomic: &Atomic, performed: Performed, context: &Context) {
        let Some(new) = performed.new.filter(|new| *new != performed.old) else { return };
        let (transition, address) = (Transition { atomic, old: performed.old, new }, atomic.address());
        if transition.takes() {
            // Whether it would have waited, only its stack can tell.
            let how = if transition.excludes_others() { Locking::Exclusive } else { Locking::Shared };
            return self.take_lock(address, how, false, context);
        }
        let Some(lock) = self.known_lock(address) else { return };
        if new == 0 {
            self.holds.set_in_doubt(lock, false);
        }
        if !self.holds.is_held(lock) {
            return;
        }
        if atomic.ordering.releases() {
            let downgrades = transition.downgrades() && self.holds.is_held_by(number(context.me.id), lock);
            if !transition.subtracts() {
                self.holds.note_unlike_a_reader(number(context.me.id), lock);
            }
            self.release_lock(lock, context);
            if downgrades {
                let is_upgradable = atomic.bytes() == 8 && new & UPGRADABLE != 0;
                let how = if is_upgradable { Locking::TriedExclusive } else { Locking::TriedShared };
                self.take_lock(address, how, false, context);
            }
        } else if transition.parks() {
            self.holds.set_in_doubt(lock, true);
        } else if new == 0 {
            self.holds.end_all(lock);
        }
    }
}
