//! Which locks each thread holds, from which `orders` learns in what order it takes them.
//!
//! libc's locks announce themselves. Rust's are inlined atomics, which `words` tells by their values. That is a guess,
//! and it errs towards seeing a lock. A false one that two threads seem to have in common can only hide a cycle, and
//! the supervisor drops any cycle whose stacks do not name a lock that it knows.
//!
//! A lock lives from its first use until its memory is freed or written over, as by a move or a new stack frame.

mod holds;
mod orders;
mod words;

use super::stacks::DEEP;
use super::units::UNIT;
use super::{Memory, number, unit};
use crate::model::arena::List;
use crate::model::event::{Context, Locking};
use crate::model::image::Span;
use crate::model::threads::ThreadId;
pub use holds::Holds;
use holds::Take;
pub use orders::Orders;

/// Counts the round's locks. One that takes another's place in memory has its own.
pub type LockId = u32;

/// The addresses of the locks on each thread's stack, in order.
#[derive(Default)]
pub struct OnStacks(List<List<usize>>);

impl Memory {
    fn known_lock(&mut self, address: usize) -> Option<LockId> {
        let known = &self.units.get_mut((address / UNIT) as u64)?.locks;
        known.iter().find(|(known, _)| *known == address).map(|(_, lock)| *lock)
    }

    fn lock_at(&mut self, address: usize, context: &Context) -> LockId {
        if let Some(lock) = self.known_lock(address) {
            return lock;
        }
        let lock = self.holds.add_lock(address);
        unit(&mut self.units, &mut self.shadow, address).locks.push((address, lock));
        let is_elsewhere = context.image.heap.holds(address) || context.image.executable.holds(address);
        let owner = if is_elsewhere { None } else { context.threads.live().find(|thread| thread.stack.holds(address)) };
        if let Some(owner) = owner {
            self.on_stacks.0.grow_to(owner.id.index() + 1, List::default);
            let addresses = &mut self.on_stacks.0[owner.id.index()];
            if let Err(place) = addresses.binary_search(&address) {
                addresses.push(address);
                addresses[place..].rotate_right(1);
            }
        }
        lock
    }

    pub(super) fn forget_lock(&mut self, address: usize) {
        if let Some(unit) = self.units.get_mut((address / UNIT) as u64) {
            unit.forget_locks_in(Span { start: address, length: 1 });
        }
    }

    /// A write to a stack that no other thread knows yet is no event, but may put a new lock in an old one's place.
    #[inline(always)]
    pub fn note_write_by(&mut self, thread: ThreadId, span: Span) {
        let Some(addresses) = self.on_stacks.0.get(thread.index()) else { return };
        if addresses.first().zip(addresses.last()).is_some_and(|(low, high)| *low < span.end() && span.start <= *high) {
            self.forget_locks_on_stack(thread, span);
        }
    }

    #[inline(never)]
    fn forget_locks_on_stack(&mut self, thread: ThreadId, span: Span) {
        let first = self.on_stacks.0[thread.index()].partition_point(|address| *address < span.start);
        while self.on_stacks.0[thread.index()].get(first).is_some_and(|address| span.holds(*address)) {
            let address = self.on_stacks.0[thread.index()].remove(first);
            self.forget_lock(address);
        }
    }

    /// Without `is_a_call`, it is only a guess that this is a lock.
    pub(super) fn take_lock(&mut self, address: usize, how: Locking, is_a_call: bool, context: &Context) {
        if context.me.in_harness {
            return;
        }
        let lock = self.lock_at(address, context);
        if how == Locking::Permit && self.holds.is_passed_on(lock) {
            return;
        }
        let take = Take::new(lock, how, is_a_call, self.stacks.here(context.me, DEEP));
        if let Some(number) = self.holds.take(number(context.me.id), take) {
            self.reports.note_take(number);
        }
    }

    pub(super) fn unlock_by_call(&mut self, address: usize, context: &Context) {
        let lock = self.lock_at(address, context);
        self.release_lock(lock, context);
    }

    /// Only now is it known that the thread held the lock all along, and did not hand its guard to another.
    fn release_lock(&mut self, lock: LockId, context: &Context) {
        let me = number(context.me.id);
        if let Some(held) = self.holds.release(me, lock) {
            for taken in self.holds.taken_since(me, held) {
                self.orders.add(held, taken, context.me, &self.holds, &self.stacks);
            }
        }
    }
}
