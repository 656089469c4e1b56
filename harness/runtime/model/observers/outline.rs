//! Writes the round's outline, from which the supervisor picks the steps to hold a thread back at in later rounds.
//!
//! It has the steps that synchronise, and the plain ones where threads have met or on a static. Of a loop it has the
//! first few passes and then ever fewer, so a long test's outline stays short.

use crate::model::arena::Map;
use crate::model::atomics::{Atomic, Change, Ordering, Performed};
use crate::model::board;
use crate::model::event::{Context, Event, Observer};
use crate::model::image::Region;
use crate::model::sites;
use crate::model::step::Point;
use crate::protocol::{MOST_MARKS, Mark, Role};
use std::sync::atomic::Ordering::Relaxed;

/// Later visits to a site are marked only at powers of two.
const EVERY_VISIT_UP_TO: u32 = 4;

/// The rest is kept for steps that synchronise.
const ROOM_FOR_PLAIN_STEPS: usize = 1_500;

#[derive(Default)]
pub struct Outline {
    /// By thread, run and site.
    visits: Map<u32>,
    length: usize,
    /// The mark of the step that is being made, if it has one.
    current: Option<Mark>,
    /// No site is known yet, so every plain step on a static may matter.
    is_first: bool,
}

impl Observer for Outline {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) {
        match event {
            Event::Step(point) if self.length < MOST_MARKS => self.note_step(point, context),
            Event::Atomic(atomic, performed) => self.note_outcome(atomic, performed),
            _ => {}
        }
    }
}

impl Outline {
    pub fn new() -> Self {
        Self { is_first: sites::none_is_known(), ..Self::default() }
    }

    fn note_step(&mut self, point: &Point, Context { me, image, .. }: &Context) {
        self.current = None;
        let synchronises = sites::synchronises(point.site);
        let is_on_a_static = || image.region_of(point.address) == Some(Region::Static);
        let may_race = || point.is_contended() || self.is_first && is_on_a_static();
        if point.address == 0 || !(synchronises || self.length < ROOM_FOR_PLAIN_STEPS && may_race()) {
            return;
        }
        let key = (me.id.index() as u64) << 48 | u64::from(me.who.run) << 16 | u64::from(point.site);
        let visits = self.visits.get_or_insert_with(key, || 0);
        let visit = std::mem::replace(visits, visits.saturating_add(1));
        if visit > EVERY_VISIT_UP_TO && !visit.is_power_of_two() {
            return;
        }
        let role = if synchronises { Role::of_call(point.operation) } else { Role::Plain };
        self.length += 1;
        board::progress().marks.store(self.length as u64, Relaxed);
        self.write(Mark {
            thread: me.name,
            site: point.site,
            visit: u16::try_from(visit).unwrap_or(u16::MAX),
            role,
            writes: point.operation.counts_as_a_write(),
            is_in_a_later_run: me.who.run > 0,
            address: point.address as u64,
            turn: board::progress().segments.load(Relaxed).saturating_sub(1) as u32,
            step: me.steps,
        });
    }

    fn note_outcome(&mut self, atomic: &Atomic, performed: &Performed) {
        let Some(mark) = self.current.take().filter(|mark| mark.address == atomic.address() as u64) else { return };
        let role = match (atomic.change, atomic.ordering, performed.new) {
            (_, _, None) => Role::Synchronises,
            (Change::Update(_, operand), _, Some(new)) if operand > 0 && new.abs_diff(performed.old) == operand => {
                if atomic.ordering == Ordering::SeqCst {
                    Role::Adds
                } else {
                    Role::Counts
                }
            }
            (_, Ordering::Acquire, _) => Role::Acquires,
            (_, Ordering::Release, _) => Role::Releases,
            _ => Role::Synchronises,
        };
        self.write(Mark { role, writes: performed.new.is_some(), ..mark });
        self.current = None;
    }

    fn write(&mut self, mark: Mark) {
        let slots = &board::attached().outline[self.length - 1];
        slots.iter().zip(mark.pack()).for_each(|(slot, word)| slot.store(word, Relaxed));
        self.current = Some(mark);
    }
}
