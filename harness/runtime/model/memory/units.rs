//! What the model keeps for memory through which threads synchronise, by 16 bytes.
//!
//! That is `malloc`'s alignment and the widest atomic, so no unit spans two blocks, and no atomic two units.

use super::history::History;
use super::locks::LockId;
use super::vector_clock::VectorClock;
use crate::model::arena::List;
use crate::model::image::Span;

pub const UNIT: usize = 16;

#[derive(Default)]
pub struct Unit {
    /// They do not overlap.
    pub histories: List<History>,
    /// Locks and the like, by their address.
    objects: List<(usize, VectorClock)>,
    /// Those that have been taken, by their address.
    pub locks: List<(usize, LockId)>,
    /// What was released here by stores that have no history: volatile ones, and those of another size. Whoever
    /// acquires from this unit gets all of it, which may hide a race but cannot invent one.
    pub blurred: VectorClock,
}

fn overlap(one: Span, other: Span) -> bool {
    one.start < other.end() && other.start < one.end()
}

impl Unit {
    pub fn object(&mut self, address: usize) -> &mut VectorClock {
        let index = self.objects.iter().position(|(known, _)| *known == address).unwrap_or(self.objects.len());
        if index == self.objects.len() {
            self.objects.push((address, VectorClock::default()));
        }
        &mut self.objects[index].1
    }

    /// Ends the histories of these bytes, and keeps what their last stores released.
    pub fn blur(&mut self, span: Span) {
        while let Some(mut history) = self.take_history_in(span) {
            self.blurred.join(&history.store(0).released);
        }
    }

    /// For a plain write, which every earlier store happens before, unless that is a data race.
    pub fn overwrite(&mut self, span: Span) {
        while self.take_history_in(span).is_some() {}
        self.forget_locks_in(span);
    }

    pub fn forget_locks_in(&mut self, span: Span) {
        while let Some(index) = self.locks.iter().position(|(address, _)| span.holds(*address)) {
            self.locks.remove(index);
        }
    }

    fn take_history_in(&mut self, span: Span) -> Option<History> {
        let index = self.histories.iter().position(|history| overlap(history.span, span))?;
        Some(self.histories.remove(index))
    }

    /// Joins in all that the last stores to these bytes released.
    pub fn acquire_into(&mut self, clock: &mut VectorClock, span: Span) {
        clock.join(&self.blurred);
        for history in self.histories.iter_mut().filter(|history| overlap(history.span, span)) {
            clock.join(&history.store(0).released);
        }
    }
}
