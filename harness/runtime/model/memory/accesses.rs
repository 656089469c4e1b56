//! Checks reads, writes and frees against the shadow.

use super::quarantine::Quarantine;
use super::shadow::{Found, Slot, Visit};
use super::stacks::{DEEP, SHALLOW};
use super::units::UNIT;
use super::vector_clock::Epoch;
use super::{Memory, benign, number, unit};
use crate::model::atomics::Access;
use crate::model::event::Context;
use crate::model::image::Span;
use crate::protocol::{Action, Blind, MOST_MODEL_BYTES};

impl Memory {
    #[inline(always)]
    pub(super) fn plain(&mut self, access: Access, context: &Context) {
        let (span, me) = (Span { start: access.address, length: access.length }, number(context.me.id));
        if span.length > MOST_MODEL_BYTES {
            return self.give_up();
        } else if access.is_volatile {
            return self.volatile(span, access.writes, context);
        }
        let (action, epoch) = (if access.writes { Action::Write } else { Action::Read }, self.order.epoch(me));
        if self.check(span, action, epoch, context) && access.writes {
            for address in (span.start / UNIT * UNIT..span.end()).step_by(UNIT) {
                if let Some(unit) = self.units.get_mut((address / UNIT) as u64) {
                    unit.overwrite(span);
                }
            }
        }
    }

    /// Code that uses volatile accesses as flags counts on each store to release and each load to acquire, by the
    /// processor's order or by barriers around them.
    fn volatile(&mut self, span: Span, writes: bool, context: &Context) {
        let me = number(context.me.id);
        let (action, epoch) = (if writes { Action::VolatileWrite } else { Action::VolatileRead }, self.order.epoch(me));
        self.check(span, action, epoch, context);
        let unit = unit(&mut self.units, &mut self.shadow, span.start);
        if writes {
            unit.blur(span);
            self.order.release(me, &mut unit.blurred);
        } else {
            unit.acquire_into(&mut self.order.of(me).clock, span);
            self.order.acquire_unseen(me);
        }
    }

    /// Reports what is wrong with the access, and remembers it. True if it touches memory that synchronises.
    #[inline(always)]
    pub(super) fn check(&mut self, span: Span, action: Action, epoch: Epoch, context: &Context) -> bool {
        let (state, own_stack) = (self.order.of(epoch.thread), context.me.stack);
        if state.ignores > 0 || context.me.in_harness {
            return false;
        }
        let (stacks, mut stack) = (&mut self.stacks, None);
        let depth = if own_stack.holds(span.start) { SHALLOW } else { DEEP };
        let stack = || *stack.get_or_insert_with(|| stacks.here(context.me, depth));
        let mut visit = Visit { epoch, action, clock: &state.clock, stack, found: Found::default() };
        if self.rivals == 0 {
            self.shadow.glance(span, &mut visit.found);
        } else {
            self.shadow.access(span, &mut visit);
        }
        let Found { rival, freed, touches_units } = visit.found;
        if let Some(address) = freed {
            self.report_use_of_freed(address, action, context);
        } else if let Some((address, rival)) = rival {
            self.report(address, rival, action, context);
        }
        touches_units
    }

    /// Freeing a block writes all of it.
    pub(super) fn check_free(&mut self, block: Span, context: &Context) {
        if self.shadow.is_freed(block.start) {
            return self.report_use_of_freed(block.start, Action::Free, context);
        }
        let state = self.order.of(number(context.me.id));
        if state.ignores == 0 && !context.me.in_harness {
            if let Some((address, rival)) = self.shadow.unordered_in(block, &state.clock) {
                self.report(address, rival, Action::Free, context);
            }
        }
        benign::forget(block);
        self.clear(block);
    }

    /// True if a block of this size would be held back when it is freed.
    pub fn quarantines(&self, length: usize) -> bool {
        self.is_on && !self.reuses_blocks && Quarantine::takes(length)
    }

    /// Comes after `Event::Freed`. Returns the address of the block that the allocator is to get now, if any.
    pub fn dispose_of(&mut self, block: Span, context: &Context) -> Option<usize> {
        if self.quarantine_holds(block.start) {
            // It has been reported. libc would only abort, or let two later blocks overlap.
            return None;
        } else if !self.quarantines(block.length) || context.me.in_harness {
            return Some(block.start);
        }
        let epoch = self.order.epoch(number(context.me.id));
        let free = Slot::new(epoch, Action::Free, self.stacks.here(context.me, DEEP));
        self.shadow.mark_freed(block);
        let evicted = self.quarantine.add(block, free)?;
        self.clear(evicted);
        Some(evicted.start)
    }

    pub fn quarantine_holds(&mut self, address: usize) -> bool {
        self.is_on && self.shadow.is_freed(address)
    }

    #[cold]
    fn report_use_of_freed(&mut self, address: usize, action: Action, context: &Context) {
        if let Some(free) = self.quarantine.free_of(address) {
            self.report(address, free, action, context);
        }
    }

    #[cold]
    fn report(&mut self, address: usize, earlier: Slot, action: Action, context: &Context) {
        if earlier.action != Action::Free && (earlier.action.is_volatile() || action.is_volatile()) {
            return self.reports.note_blind(Blind::Volatile);
        } else if earlier.action != Action::Free && benign::holds(address) {
            return;
        }
        let epoch = self.order.epoch(number(context.me.id));
        let later = Slot::new(epoch, action, self.stacks.here(context.me, DEEP));
        self.reports.race(address, earlier, later, &self.stacks, context);
    }
}
