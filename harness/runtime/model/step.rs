//! The steps that hooks and interposed calls make. Each may switch threads, so each takes the turn and gives it back.

use super::chooser::Interest;
use super::event::Event;
use super::execution::Execution;
use super::sites;
use super::turn::Turn;
use crate::protocol::{MomentKind, OUTSIDE, Operation, Place, Wire};
use crate::rng::mix;

/// Polls of an unchanged value, close together and with no write between, that make a spin loop.
const SPIN_POLLS: u32 = 8;
/// Steps between two such polls. An unoptimised spin loop with a backoff stays well below this.
const SPIN_GAP: u64 = 400;

/// A step that a thread is about to make.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub operation: Operation,
    /// Zero for a step that names no memory.
    pub address: usize,
    pub length: usize,
    pub site: u16,
    /// The step is worth a switch wherever it is, and not only where threads have met. For rare and telling calls.
    pub always: bool,
    /// Set for a resource outside memory.
    pub outside: Option<Place<'a>>,
}

impl Point<'_> {
    pub fn always(self) -> Self {
        Self { always: true, ..self }
    }

    pub fn is_contended(&self) -> bool {
        self.always || sites::is_contended(self.site)
    }
}

/// The values that a thread has lately read without changing anything.
#[derive(Default)]
pub struct Polls {
    seen: [(usize, u64); 8],
    next: usize,
    repeats: u32,
    last_step: u64,
}

impl Polls {
    /// True if this poll shows that the thread spins.
    fn add(&mut self, address: usize, value: u64, step: u64) -> bool {
        if step - std::mem::replace(&mut self.last_step, step) > SPIN_GAP {
            self.repeats = 0;
        } else if self.seen.contains(&(address, value)) {
            self.repeats = (self.repeats + 1) % SPIN_POLLS;
            return self.repeats == 0;
        } else {
            self.seen[self.next] = (address, value);
            self.next = (self.next + 1) % self.seen.len();
            self.repeats = 0;
        }
        false
    }
}

impl Execution {
    /// The step of a call that synchronises on the object at this address.
    #[inline(always)]
    pub fn point(&self, operation: Operation, address: usize) -> Point<'static> {
        self.point_in(0, operation, address)
    }

    #[inline(always)]
    pub(super) fn point_in(&self, instruction: usize, operation: Operation, address: usize) -> Point<'static> {
        let site = sites::site(self.me(), instruction ^ operation as usize, true);
        Point { operation, address, length: 8, site, always: false, outside: None }
    }

    /// The thread has changed something that others may wait for, so it does not spin. Zero is for no memory.
    pub fn note_write(&mut self, address: usize) {
        if !self.me().stack.holds(address) {
            self.me_mut().polls.repeats = 0;
            self.end_fruitless_yields();
        }
    }
}

impl Turn {
    /// The step before an operation that synchronises.
    pub fn before(mut self, point: &Point) -> Option<Self> {
        self = self.moment(point.site, MomentKind::Step)?;
        self.me_mut().quantum.has_synchronised = true;
        self = self.step(point, if point.is_contended() { Interest::Always } else { Interest::LoneAtomic })?;
        if !self.me().in_harness {
            self.emit(Event::Step(point));
        }
        Some(self)
    }

    /// Makes a point and the step before it, for a call that needs no step after.
    #[inline(always)]
    pub fn before_call(self, operation: Operation, address: usize, always: bool) -> Option<Self> {
        let point = Point { always, ..self.point(operation, address) };
        self.before(&point)
    }

    /// The step after such an operation, since the code that comes next may make none of its own.
    pub fn after(self, point: &Point, interest: Option<Interest>) -> Option<Self> {
        let usual = if sites::is_contended(point.site) { Interest::Always } else { Interest::LoneAtomic };
        let moment = Point { operation: Operation::Continue, site: sites::after(point.site), ..*point };
        self.step(&moment, interest.unwrap_or(usual))
    }

    /// The step before a call that reads or changes something outside memory. If each copy has its own of that, it
    /// `is_apart`, and they do not meet there.
    pub fn before_outside(mut self, place: Place, writes: bool, is_apart: bool) -> Option<Self> {
        let mut digest = self.me().who.copy.filter(|_| is_apart).map_or(0, |copy| u64::from(copy) + 1);
        place.put(&mut |word| digest = mix(digest, word));
        let operation = if writes { Operation::Write } else { Operation::Read };
        let point = Point { outside: Some(place), ..self.point(operation, (digest | OUTSIDE) as usize) };
        self = self.before(&point)?;
        if sites::is_contended(point.site) {
            // std holds a lock around some of these calls, so the telling moment comes after it has returned.
            self.me_mut().deferred_site = Some(sites::after(point.site));
            self.me_mut().stop_at = 0;
        }
        Some(self)
    }

    /// The thread has looked at something and changed nothing. If it keeps seeing the same, it yields.
    pub fn note_poll(mut self, address: usize, value: u64) -> Option<Self> {
        let me = self.me_mut();
        if me.polls.add(address, value, me.steps) { self.yield_now() } else { Some(self) }
    }
}
