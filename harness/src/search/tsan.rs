//! The barrier pool under ThreadSanitizer, which sees data races that fail no assertion.

use super::Sampler;
use crate::ledger::{Purpose, SearchRecord, Tester};
use crate::model::{Engine, Flavor, Shape, Stop, Stopped};
use crate::rng::mix;
use crate::round::{Observation, Setup};

/// The sanitizer reasons about order, not luck, so more rounds add little.
const USUAL_ROUNDS: u64 = 5;

pub struct Tsan(pub Shape);

impl Sampler for Tsan {
    fn largest_shape(&self, _: &Tester) -> Shape {
        self.0
    }

    fn run_round(&mut self, tester: &mut Tester, purpose: Purpose) -> Result<Observation, Stop> {
        let seed = mix(tester.conditions.seed, tester.ledger.rounds_of(Engine::Tsan));
        tester.run(&Setup::new(Flavor::Tsan, tester.fit(self.0), seed), purpose)
    }

    fn has_had_enough(&self, _: &Tester, so_far: &SearchRecord) -> Option<Stopped> {
        (so_far.rounds >= USUAL_ROUNDS).then_some(Stopped::RanUsualRounds)
    }
}
