//! Shadow memory: the last few accesses to each eight bytes, and which memory is freed or synchronises.
//!
//! As in ThreadSanitizer (Serebryany and Iskhodzhanov, 2009), a granule has a fixed number of slots, and an access
//! takes the place of those that it makes needless. When all are needed, one is lost: that can hide a race, and never
//! invents one. It is laid out densely, since each fresh page costs a short round more than its accesses do.

use super::stacks::StackId;
use super::units::UNIT;
use super::vector_clock::{Epoch, VectorClock};
use crate::model::arena::{List, Map};
use crate::model::image::Span;
use crate::protocol::Action;

const GRANULE: usize = 8;
const LINE: usize = 128;
const REGION: usize = 4096;
const SLOTS: usize = 4;

/// One access to some bytes of a granule.
#[derive(Clone, Copy)]
pub struct Slot {
    time: u32,
    thread: u16,
    /// A bit for each. None for an empty slot.
    bytes: u8,
    pub action: Action,
    pub stack: StackId,
}

impl Slot {
    pub fn new(Epoch { thread, time }: Epoch, action: Action, stack: StackId) -> Self {
        Self { time, thread, bytes: 0, action, stack }
    }

    pub fn epoch(self) -> Epoch {
        Epoch { thread: self.thread, time: self.time }
    }
}

/// An access that is being made.
pub struct Visit<'a, F> {
    pub epoch: Epoch,
    pub action: Action,
    pub clock: &'a VectorClock,
    /// Called only if the access has to be remembered.
    pub stack: F,
    pub found: Found,
}

#[derive(Default)]
pub struct Found {
    /// An earlier access that it races with, and where.
    pub rival: Option<(usize, Slot)>,
    pub freed: Option<usize>,
    pub touches_units: bool,
}

type Granule = [Slot; SLOTS];

#[derive(Default)]
struct Line {
    /// None if the line is untouched, and one if every access has covered all of it.
    granules: List<Granule>,
    /// A bit for each unit.
    freed: u8,
    synchronises: u8,
}

#[derive(Default)]
pub struct Shadow {
    regions: Map<List<Line>>,
}

/// A bit for each `size` bytes that `start..end` touches, within one group of eight.
#[inline(always)]
fn bits(start: usize, end: usize, size: usize) -> u8 {
    (0xff << (start / size % 8)) & (0xff >> (7 - (end - 1) / size % 8))
}

/// Cuts `start..end` at the multiples of `size`.
#[inline(always)]
fn pieces(start: usize, end: usize, size: usize) -> Pieces {
    Pieces { start, end, size }
}

struct Pieces {
    start: usize,
    end: usize,
    size: usize,
}

impl Iterator for Pieces {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, usize)> {
        let piece = (self.start, self.end.min((self.start | (self.size - 1)).saturating_add(1)));
        self.start = piece.1;
        (piece.0 < piece.1).then_some(piece)
    }
}

impl Shadow {
    #[inline(always)]
    fn line(&mut self, address: usize) -> &mut Line {
        let lines = self.regions.get_or_insert_with((address / REGION) as u64, || {
            let mut lines = List::default();
            lines.grow_to(REGION / LINE, Line::default);
            lines
        });
        &mut lines[address % REGION / LINE]
    }

    /// Visits the lines of the span that exist, each with its part of the span.
    #[inline(always)]
    fn for_each_known_line(&mut self, span: Span, mut visit: impl FnMut(&mut Line, usize, usize)) {
        let mut visit_region = |lines: &mut [Line], start, end| {
            for (start, end) in pieces(start, end, LINE) {
                visit(&mut lines[start % REGION / LINE], start, end);
            }
        };
        if span.length / REGION > self.regions.len().max(1) {
            for (region, lines) in self.regions.iter_mut() {
                let start = region as usize * REGION;
                visit_region(lines, start.max(span.start), start.saturating_add(REGION).min(span.end()));
            }
            return;
        }
        for (start, end) in pieces(span.start, span.end(), REGION) {
            if let Some(lines) = self.regions.get_mut((start / REGION) as u64) {
                visit_region(lines, start, end);
            }
        }
    }

    /// Checks an access against the earlier ones, and remembers it.
    #[inline(always)]
    pub fn access(&mut self, span: Span, visit: &mut Visit<impl FnMut() -> StackId>) {
        let empty = [Slot::new(Epoch::default(), Action::Read, StackId::default()); SLOTS];
        for (start, end) in pieces(span.start, span.end(), LINE) {
            let line = self.line(start);
            visit.found.note_state(line, start, end);
            if visit.found.freed.is_some() {
                return;
            }
            if end - start == LINE && line.granules.len() <= 1 {
                line.granules.grow_to(1, || empty);
                visit.granule(&mut line.granules[0], start, 0xff);
                continue;
            }
            if line.granules.len() <= 1 {
                let whole = line.granules.first().copied().unwrap_or(empty);
                line.granules.grow_to(LINE / GRANULE, || whole);
            }
            for (start, end) in pieces(start, end, GRANULE) {
                visit.granule(&mut line.granules[start % LINE / GRANULE], start, bits(start, end, 1));
            }
        }
    }

    /// For an access that can race with nothing, and so need not be remembered.
    #[inline(always)]
    pub fn glance(&mut self, span: Span, found: &mut Found) {
        self.for_each_known_line(span, |line, start, end| found.note_state(line, start, end));
    }

    /// An access to the span that does not happen before the clock. One that may be reported is preferred.
    pub fn unordered_in(&mut self, span: Span, clock: &VectorClock) -> Option<(usize, Slot)> {
        let mut found = Found::default();
        self.for_each_known_line(span, |line, start, end| {
            let step = if line.granules.len() == 1 { LINE } else { GRANULE };
            for (start, _) in pieces(start, end, step) {
                let slots = line.granules.get(start % LINE / step).into_iter().flatten();
                for slot in slots.filter(|slot| slot.bytes != 0 && !clock.follows(slot.epoch())) {
                    found.note_rival(start, *slot);
                }
            }
        });
        found.rival
    }

    /// Forgets all about the span. `forget_unit` gets the address of each unit in it that synchronised.
    pub fn clear(&mut self, span: Span, mut forget_unit: impl FnMut(usize)) {
        self.for_each_known_line(span, |line, start, end| {
            let units = bits(start, end, UNIT);
            if line.synchronises & units != 0 {
                let marked = (0..8).filter(|unit| line.synchronises & units & (1 << unit) != 0);
                marked.for_each(|unit| forget_unit(start / LINE * LINE + unit * UNIT));
            }
            (line.freed, line.synchronises) = (line.freed & !units, line.synchronises & !units);
            if end - start == LINE {
                line.granules = List::default();
            } else if let Some(whole) = line.granules.first().copied() {
                line.granules.grow_to(LINE / GRANULE, || whole);
                for (start, _) in pieces(start, end, GRANULE) {
                    line.granules[start % LINE / GRANULE].iter_mut().for_each(|slot| slot.bytes = 0);
                }
            }
        });
    }

    pub fn mark_freed(&mut self, span: Span) {
        for (start, end) in pieces(span.start, span.end(), LINE) {
            self.line(start).freed |= bits(start, end, UNIT);
        }
    }

    pub fn is_freed(&mut self, address: usize) -> bool {
        self.line(address).freed & bits(address, address + 1, UNIT) != 0
    }

    pub fn mark_synchronising(&mut self, address: usize) {
        self.line(address).synchronises |= bits(address, address + 1, UNIT);
    }
}

impl Found {
    /// Notes whether this part of the line is freed, or synchronises.
    #[inline(always)]
    fn note_state(&mut self, line: &Line, start: usize, end: usize) {
        let units = bits(start, end, UNIT);
        self.touches_units |= line.synchronises & units != 0;
        if line.freed & units != 0 && self.freed.is_none() {
            let first = start / LINE * LINE + UNIT * (line.freed & units).trailing_zeros() as usize;
            self.freed = Some(first.max(start));
        }
    }

    fn note_rival(&mut self, address: usize, slot: Slot) {
        if self.rival.is_none_or(|(_, known)| known.action.is_volatile()) {
            self.rival = Some((address, slot));
        }
    }
}

/// True if whatever races with `earlier` also races with a later access of this kind.
#[inline(always)]
fn supersedes(later: Action, earlier: Action) -> bool {
    (later.writes() || !earlier.writes())
        && (!later.is_atomic() || earlier.is_atomic())
        && (!later.is_volatile() || earlier.is_volatile())
}

impl<F: FnMut() -> StackId> Visit<'_, F> {
    #[inline(always)]
    fn granule(&mut self, slots: &mut Granule, address: usize, bytes: u8) {
        // Whatever has come since the same access in the same epoch was checked against that one.
        let is_the_same = |slot: &Slot| slot.epoch() == self.epoch && slot.action == self.action;
        if !slots.iter().any(|slot| is_the_same(slot) && slot.bytes & bytes == bytes) {
            self.check_and_remember(slots, address, bytes);
        }
    }

    fn check_and_remember(&mut self, slots: &mut Granule, address: usize, bytes: u8) {
        let action = self.action;
        for slot in slots.iter_mut().filter(|slot| slot.bytes & bytes != 0) {
            let conflicts =
                (action.writes() || slot.action.writes()) && !(action.is_atomic() && slot.action.is_atomic());
            let is_ordered = self.clock.follows(slot.epoch());
            if conflicts && !is_ordered {
                self.found.note_rival(address, *slot);
            } else if is_ordered && supersedes(action, slot.action) {
                slot.bytes &= !bytes;
            }
        }
        let new = Slot { bytes, ..Slot::new(self.epoch, action, (self.stack)()) };
        let is_twin = |slot: &&mut Slot| (slot.epoch(), slot.action, slot.stack) == (new.epoch(), action, new.stack);
        if let Some(twin) = slots.iter_mut().find(is_twin) {
            twin.bytes |= bytes;
            return;
        }
        // A plain write can race with the most, and an access that this one follows has been partly stood in for.
        let worth = |slot: &&mut Slot| {
            let is_plain_write = slot.action.writes() && !slot.action.is_atomic();
            (slot.bytes != 0, is_plain_write, !self.clock.follows(slot.epoch()))
        };
        if let Some(least) = slots.iter_mut().min_by_key(worth) {
            *least = new;
        }
    }
}
