//! What an atomic operation reads, acquires and releases.

use super::history::{History, Loader, Store};
use super::order::Order;
use super::stacks::DEEP;
use super::units::Unit;
use super::vector_clock::VectorClock;
use super::{Memory, benign, number, strength, unit};
use crate::Os;
use crate::model::atomics::{Atomic, Change, Ordering, Performed};
use crate::model::clock;
use crate::model::event::Context;
use crate::model::image::Span;
use crate::model::platform::Platform;
use crate::protocol::{Action, Link};

/// Nanoseconds after which every thread sees a store. Real ones take far less, and a step counts as one.
const STALE_FOR: u64 = 100_000;

fn span_of(atomic: &Atomic) -> Span {
    Span { start: atomic.address(), length: atomic.bytes() }
}

/// The history of an atomic that now holds `value`. It starts anew if it was of another size or has another value.
fn history<'a>(unit: &'a mut Unit, span: Span, value: u128, order: &Order, stores_made: &mut u64) -> &'a mut History {
    let found =
        unit.histories.iter().position(|known| (known.span.start, known.span.length) == (span.start, span.length));
    if let Some(index) = found.filter(|index| unit.histories[*index].store(0).value == value) {
        return &mut unit.histories[index];
    }
    unit.blur(span);
    // Code that we cannot follow may have stored the value.
    let mut released = VectorClock::default();
    released.join(&unit.blurred);
    released.join(&order.unseen);
    *stores_made += 1;
    unit.histories.push(History::new(span, Store::new(*stores_made, value, released, 0), order.seq_cst_count));
    unit.histories.last_mut().expect("it was just added")
}

impl Memory {
    /// How many of the newest stores this load may miss. `newest` is what the memory holds.
    pub fn may_miss(&mut self, load: &Atomic, newest: u128, context: &Context) -> u8 {
        let (me, span) = (number(context.me.id), span_of(load));
        if !self.order.of(me).has_clean_stack {
            self.begin_thread(context);
        }
        // Where each copy has a static for itself, the history holds the stores of them all.
        if benign::holds(span.start) {
            return 0;
        }
        // However short a sleep was, the stores from before its end have arrived.
        let slept_until = context.me.wait.deadline.filter(|_| context.me.timed_out).unwrap_or(0);
        let horizon = clock::now().saturating_sub(STALE_FOR).max(slept_until.min(clock::now()));
        let fences = (load.ordering == Ordering::SeqCst).then_some(&self.order.fences);
        let unit = unit(&mut self.units, &mut self.shadow, span.start);
        let history = history(unit, span, newest, &self.order, &mut self.stores_made);
        history.may_miss(Loader { clock: self.order.clock(me), fences, horizon })
    }

    /// Comes after `may_miss`, which must have allowed so many.
    pub fn stale_value(&mut self, load: &Atomic, newest: u128, missed: u8) -> u128 {
        let unit = unit(&mut self.units, &mut self.shadow, load.address());
        history(unit, span_of(load), newest, &self.order, &mut self.stores_made).store(missed).value
    }

    pub(super) fn atomic(&mut self, atomic: &Atomic, performed: Performed, context: &Context) {
        let (me, span, missed) = (number(context.me.id), span_of(atomic), performed.missed);
        let (reads, writes) = (!matches!(atomic.change, Change::Store(_)), performed.new.is_some());
        let ordering = match atomic.change {
            Change::CompareExchange { on_failure, .. } if !writes => on_failure,
            _ => atomic.ordering,
        };
        let epoch = self.order.epoch(me);
        let stack = self.reports.is_tracing().then(|| self.stacks.here(context.me, DEEP));
        let unit = unit(&mut self.units, &mut self.shadow, span.start);
        let history = history(unit, span, performed.newest, &self.order, &mut self.stores_made);

        let is_lone_local = context.me.stack.holds(span.start) && history.is_known_only_to(me);
        let first_missed = history.miss(missed);
        let mut place = None;
        if ordering == Ordering::SeqCst {
            self.order.seq_cst_count += 1;
            place = Some(first_missed.map_or(self.order.seq_cst_count, |missed| missed - 1));
        }
        let state = self.order.of(me);
        state.clock.last_seq_cst = state.clock.last_seq_cst.max(place.unwrap_or(0));
        state.ends_in_locked_instruction = Os::UPDATES_ARE_FENCES
            && atomic.ordering == Ordering::SeqCst
            && reads
            && !matches!(atomic.change, Change::Load);

        let previous = history.store(missed);
        let previous_id = previous.id;
        if reads {
            previous.note_witness(epoch);
            place.inspect(|place| previous.note_seq_cst(*place));
            if ordering.acquires() { &mut state.clock } else { &mut state.unacquired }.join(&previous.released);
        }
        // A relaxed store counts as made at the fence before it, since whoever reads it may free its memory.
        let mut access_epoch = epoch;
        if let Some(value) = performed.new {
            let mut released = VectorClock::default();
            released.join(if ordering.releases() { &state.clock } else { &state.fenced });
            if released.epoch_of(me).time > 0 {
                access_epoch = released.epoch_of(me);
            }
            // In C++20, only read-modify-writes continue a release sequence.
            if reads {
                released.join(&previous.released);
            }
            self.stores_made += 1;
            let mut store = Store::new(self.stores_made, value, released, clock::now());
            store.writer = stack.map(|stack| (epoch, stack));
            store.note_witness(epoch);
            place.inspect(|place| store.note_seq_cst(*place));
            history.push(store);
        }

        if let Some(stack) = stack {
            let made = writes.then_some(self.stores_made);
            let link = Link::Atomic { previous: previous_id, reads, made, strength: strength(ordering) };
            self.reports.journal(epoch, link, self.stacks.frames(stack));
            if missed > 0 {
                self.reports.stale_load(history, missed, stack, &self.stacks, context);
            }
        }
        self.check(span, if writes { Action::Store } else { Action::Load }, access_epoch, context);
        let state = self.order.of(me);
        // Also after a relaxed store, so that an access can be placed before or after it in the journal.
        if writes {
            state.clock.tick(me);
        }
        // A locked instruction on a local that no other thread has used is the other way to write x86's full fence.
        if state.ends_in_locked_instruction && is_lone_local {
            self.fence(Ordering::SeqCst, context);
        }
    }
}
