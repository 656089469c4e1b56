//! Tries every schedule with 0, then 1, then 2 preemptions, in growing shapes, and knows what that has covered.
//!
//! It varies only the order of threads. Stale loads, spurious events, short waits that end early, and other random
//! numbers and times of day are left to the guided search.
//!
//! Conflicts within std's own starting and joining of threads give no switch, since a test cannot see their order. Plain
//! accesses count only where the memory model is off or has seen a race: otherwise their order follows from the rest. A
//! round that does not do what its script foretold ends the enumeration with no claim, as the test is not deterministic or an
//! effect is missing.

mod bounded;
mod draws;
mod graph;
#[cfg(test)]
mod tests;
mod walk;

use super::Guided;
use crate::model::{Covered, Footprint, Shape};
use crate::profile::Subject;
use crate::protocol::yields_per_turn;
use crate::rng::mix;
use crate::round::{Observation, Setup};
pub use bounded::Bounded;
use draws::Draws;
use std::time::Duration;
pub use walk::Next;

/// Nearly all known bugs need no more (Lu and others, ASPLOS 2008).
const MOST_PREEMPTIONS: u32 = 2;
/// A bound is not begun if it is likely to take so many times the work that is left. The estimate is rough.
const HOPELESS: f64 = 3.0;

#[derive(Default)]
pub struct Enumeration {
    current: Option<Attempt>,
    /// Those that have been begun.
    shapes: Vec<Shape>,
    /// The round that `next` gave, until it is learned.
    pending: Option<Setup>,
    /// Of the earlier shapes.
    covered: Option<Covered>,
    has_left_a_bound_open: bool,
    is_over: bool,
    has_had_openings: bool,
    depends_on_draws: bool,
    /// Through all the shapes.
    finished_passes: usize,
}

/// The enumeration of one shape.
struct Attempt {
    /// As the subject gave it. If triage has restricted the rounds since, the attempt starts again.
    base: Setup,
    /// These come first.
    draws: Draws,
    search: Bounded,
    covered: Option<Covered>,
    /// The price of its rounds so far, and as it stood when the last bound was finished.
    work: Duration,
    work_of_the_last_bound: Duration,
    most_work: Duration,
}

impl Enumeration {
    /// The highest bound, in the largest shape that has reached it.
    pub fn covered(&self) -> Option<Covered> {
        let current = self.current.as_ref().and_then(|attempt| attempt.covered);
        self.covered.into_iter().chain(current).max_by_key(|covered| covered.preemptions)
    }

    /// It has finished every bound of every shape.
    pub fn is_finished(&self) -> bool {
        self.is_over && !self.has_left_a_bound_open && self.covered.is_some()
    }

    pub fn leaves_nothing_to_sample(&self) -> bool {
        self.is_finished() && !self.has_had_openings
    }

    /// None once it has finished all that the work which is `left` can buy.
    pub fn next(&mut self, subject: Subject, guided: &Guided, left: Duration) -> Option<Setup> {
        if self.current.as_ref().is_some_and(|attempt| attempt.base != base_of(subject, attempt.base.shape)) {
            (self.current, self.pending) = (None, None);
            self.shapes.pop();
        }
        while self.pending.is_none() && !self.is_over {
            let Some(attempt) = &mut self.current else {
                self.begin_a_shape(subject, guided, left);
                continue;
            };
            if let Some(draw) = attempt.draws.next(&attempt.base.knowing(&guided.met)) {
                self.pending = Some(draw);
                continue;
            } else if let Some(seed) = std::mem::take(&mut attempt.draws).best() {
                attempt.search = Bounded::new(&Setup { seed, ..attempt.base.knowing(&guided.met) });
            }
            match attempt.search.next() {
                Ok(setup) if attempt.work < attempt.most_work => self.pending = Some(setup),
                Err(Next::Finished) if attempt.goes_on_to_the_next_bound(left) => {}
                Err(Next::Finished) => self.end_the_shape(),
                ended => {
                    if ended == Err(Next::NotDeterministic) {
                        attempt.covered = None;
                    }
                    let why = ended.err().unwrap_or(Next::TooLarge);
                    tracing::debug!("the enumeration of {} ends: {why:?}", attempt.base.shape);
                    // A larger shape would fare no better.
                    self.end_the_shape();
                    self.is_over = true;
                }
            }
        }
        self.pending.clone()
    }

    pub fn learn(&mut self, observation: &Observation, price: Duration) {
        let (Some(setup), Some(attempt)) = (self.pending.take(), &mut self.current) else { return };
        if setup.scheduling.tracking.is_none() {
            attempt.draws.learn(observation);
            self.depends_on_draws |= attempt.draws.have_differed();
            return;
        }
        attempt.work += price;
        attempt.search.learn(observation);
        self.has_had_openings |= attempt.search.has_an_opening(observation);
    }

    fn begin_a_shape(&mut self, subject: Subject, guided: &Guided, left: Duration) {
        let mut shapes = shapes_of(subject, guided).iter().map(|shape| subject.fit(*shape));
        let Some(shape) = shapes.find(|shape| !self.shapes.contains(shape)) else {
            self.finished_passes += 1;
            self.shapes.clear();
            self.is_over =
                !self.depends_on_draws || self.has_left_a_bound_open || self.finished_passes == draws::PASSES;
            return;
        };
        // How large a shape is shows only on the way. The first may have all the work that is left, and a later one half.
        let most_work = if self.shapes.is_empty() { Duration::MAX } else { left / 2 };
        let (base, (covered, work, work_of_the_last_bound)) = (base_of(subject, shape), Default::default());
        let search = Bounded::new(&base.knowing(&guided.met));
        let may_depend_on_draws = subject.profile.footprint_is(Footprint::varies)
            && guided.later_runs_change_state
            && !subject.profile.starts_threads
            && !subject.may_have_a_set_up();
        let unused = seeds(subject).skip(self.finished_passes * draws::MOST);
        let draws = Draws::among(unused.take(if may_depend_on_draws { draws::MOST } else { 0 }).collect());
        self.shapes.push(shape);
        self.current = Some(Attempt { base, draws, search, covered, work, work_of_the_last_bound, most_work });
    }

    fn end_the_shape(&mut self) {
        self.covered = self.covered();
        let reached = self.current.take().and_then(|attempt| attempt.covered);
        self.has_left_a_bound_open |= reached.is_none_or(|covered| covered.preemptions < MOST_PREEMPTIONS);
    }
}

impl Attempt {
    /// Notes that a bound is finished.
    fn goes_on_to_the_next_bound(&mut self, left: Duration) -> bool {
        let (Shape { copies, runs }, preemptions) = (self.base.shape, self.search.preemptions);
        let covered = *self.covered.insert(Covered { copies, runs, preemptions });
        tracing::debug!("every schedule of {covered} has been tried");
        // With n places to switch at there are about n^k / k! schedules of k preemptions.
        let earlier = std::mem::replace(&mut self.work_of_the_last_bound, self.work);
        let growth =
            if preemptions == 0 { 1.0 } else { self.work.div_duration_f64(earlier) / f64::from(preemptions + 1) };
        let affordable = left.min(self.most_work.saturating_sub(self.work)).as_secs_f64();
        let is_hopeless = (growth - 1.0) * self.work.as_secs_f64() > HOPELESS * affordable;
        self.search.raise_the_bound();
        preemptions < MOST_PREEMPTIONS && !is_hopeless
    }
}

fn shapes_of(subject: Subject, guided: &Guided) -> &'static [Shape] {
    const SHAPES: [Shape; 4] = [Shape::ONCE, Shape::new(2, 1), Shape::new(2, 2), Shape::new(3, 1)];
    match (subject.profile.starts_threads, subject.profile.copies_may_share()) {
        _ if subject.is_pair => &SHAPES[1..2],
        // One run draws many scenarios, and no bound on it would cover the test.
        _ if guided.has_had_a_scenario => &[],
        _ if subject.needs_no_copy() => &SHAPES[..1],
        (true, false) => &SHAPES[..1],
        (true, true) => &SHAPES[..2],
        (false, false) => &[],
        (false, true) if guided.finds_sharing_used_up(subject) => &SHAPES[1..2],
        (false, true) => &SHAPES[1..],
    }
}

/// Those with which a yield ends a turn at once.
fn seeds(subject: Subject) -> impl Iterator<Item = u64> {
    let all = (0..).map(move |attempt| mix(subject.restrictions.seed, attempt) >> 36);
    all.filter(|seed| yields_per_turn(*seed) == 0)
}

pub(super) fn base_of(subject: Subject, shape: Shape) -> Setup {
    let base = subject.scheduled(subject.fit(shape), seeds(subject).next().unwrap_or_default());
    base.with(|scheduling| scheduling.sets_up_first = subject.may_have_a_set_up())
}
