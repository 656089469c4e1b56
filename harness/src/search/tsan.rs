//! The barrier pool under ThreadSanitizer, which sees data races that fail no assertion.

use super::Search;
use crate::ledger::SearchRecord;
use crate::model::{Flavor, Shape, Stopped};
use crate::profile::Subject;
use crate::rng::mix;
use crate::round::Setup;

/// The sanitizer reasons about order, not luck, so more rounds add little.
const USUAL_ROUNDS: u64 = 5;

pub struct Tsan;

impl Search for Tsan {
    fn largest_shape(&self, subject: Subject) -> Shape {
        subject.shape_on_real_threads()
    }

    fn next(&mut self, subject: Subject, so_far: &SearchRecord) -> Setup {
        subject.on_real_threads(
            Flavor::Tsan,
            subject.fit(self.largest_shape(subject)),
            mix(subject.restrictions.seed, so_far.rounds),
        )
    }

    fn has_had_enough(&mut self, _: Subject, so_far: &SearchRecord) -> Option<Stopped> {
        (so_far.rounds >= USUAL_ROUNDS).then_some(Stopped::RanUsualRounds)
    }
}
