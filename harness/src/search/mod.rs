//! The engines choose rounds. They judge nothing: what fails goes into the ledger, and they carry on.

pub mod explore;
pub mod loom;
mod threads;
mod tsan;

use crate::ledger::{Purpose, SearchRecord, Tester};
use crate::model::{Engine, Footprint, Shape, Stop, Stopped};
use crate::round::Observation;

/// For a test of which not even one run fits into a round.
pub const COPIES_OF_A_SLOW_TEST: u32 = 3;

/// An engine that samples rounds, one at a time.
pub trait Sampler {
    /// The largest round that it would like to run. Controls show how much of that the test can take.
    fn largest_shape(&self, tester: &Tester) -> Shape;

    fn run_round(&mut self, tester: &mut Tester, purpose: Purpose) -> Result<Observation, Stop>;

    /// Its own reason to stop, if it has one.
    fn has_had_enough(&self, tester: &Tester, so_far: &SearchRecord) -> Option<Stopped>;

    /// More time would probably not be wasted.
    fn still_finds_new_behaviour(&self) -> bool {
        false
    }
}

/// None for `loom`, whose one round is a whole search.
pub fn sampler(engine: Engine, tester: &mut Tester) -> Option<Box<dyn Sampler>> {
    match engine {
        Engine::Threads => Some(Box::new(threads::Threads::new(tester))),
        Engine::Explore => Some(Box::new(explore::Explore::new(tester))),
        Engine::Tsan => Some(Box::new(tsan::Tsan(shape_on_real_threads(tester)))),
        Engine::Loom => None,
    }
}

/// A slow test gets fewer runs.
fn shape_on_real_threads(tester: &mut Tester) -> Shape {
    let copies = if tester.needs_no_copy() { 1 } else { tester.settings.threads };
    let asked = Shape::new(copies, tester.settings.runs);
    if tester.conditions.is_once_only && !tester.is_pair() {
        return Shape::ONCE;
    }
    let fitting = tester.runs_that_fit();
    let is_very_slow = fitting == 0 && !tester.settings.threads_are_named;
    let copies = if is_very_slow { asked.copies.min(COPIES_OF_A_SLOW_TEST) } else { asked.copies };
    let shape = Shape::new(copies, (fitting / copies).clamp(1, asked.runs));
    let start = "it is slow, so a round was";
    if shape != asked && tester.ledger.alone.limit.is_none() && !tester.ledger.has_a_note_that_starts(start) {
        tester.ledger.note(format!("{start} {shape} (copies x runs) rather than {asked}"));
    }
    shape
}

fn seems_to_share_nothing(tester: &Tester) -> bool {
    let can_race = |footprint: &Footprint| match tester.conditions.is_once_only {
        true => tester.starts_threads() || !footprint.is_complete,
        false => footprint.can_race(),
    };
    !tester.is_pair() && tester.footprint.as_ref().is_some_and(|footprint| !can_race(footprint))
}
