//! Each engine's search chooses its rounds. A search is a value: it runs nothing, reads no clock and judges nothing.

pub mod explore;
pub mod stalls;
mod threads;
mod tsan;

use crate::ledger::SearchRecord;
use crate::model::{Covered, Engine, Shape, Stopped};
use crate::profile::Subject;
use crate::round::{Observation, Setup};

pub trait Search: Send {
    /// The largest round that it would like to run. Controls show how much of that the test can take.
    fn largest_shape(&self, subject: Subject) -> Shape;

    fn next(&mut self, subject: Subject, so_far: &SearchRecord) -> Setup;

    /// `so_far` counts this round too.
    fn learn(&mut self, _: Subject, _: &Setup, _: &Observation, _so_far: &SearchRecord) {}

    /// Its own reason to stop, if it has one.
    fn has_had_enough(&mut self, subject: Subject, so_far: &SearchRecord) -> Option<Stopped>;

    /// The copies now share less, so what it has learned of their schedules no longer holds.
    fn begin_again(&mut self, _: Subject, _so_far: &SearchRecord) {}

    /// It will cut its next round short on purpose.
    fn next_is_short(&self, _: Subject, _so_far: &SearchRecord) -> bool {
        false
    }

    /// It has cut each of its rounds short on purpose, so it may not stop yet.
    fn owes_a_whole_round(&self) -> bool {
        false
    }

    /// It has seen that a second run in a process only reads what the first one left.
    fn later_runs_only_read(&self, _: Subject) -> bool {
        false
    }

    fn covered(&self) -> Option<Covered> {
        None
    }
}

/// None for `loom`, whose one round is a whole search. `aims` are functions in which a switch has failed the test.
pub fn of(engine: Engine, subject: Subject, earlier: &[SearchRecord], aims: &[u16]) -> Option<Box<dyn Search>> {
    match engine {
        Engine::Explore => Some(Box::new(explore::Explore::new(subject, aims))),
        Engine::Threads => Some(Box::new(threads::Threads::after(earlier))),
        Engine::Tsan => Some(Box::new(tsan::Tsan)),
        Engine::Loom => None,
    }
}
