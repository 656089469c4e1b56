//! Real threads, released together by a barrier. It reaches what the scheduler cannot see.

use super::{Sampler, seems_to_share_nothing, shape_on_real_threads};
use crate::ledger::{Purpose, SearchRecord, Tester};
use crate::model::{Engine, Flavor, Footprint, Shape, Stop, Stopped};
use crate::rng::mix;
use crate::round::{Observation, Setup};

/// Where `explore` met no unseen code and ran out of new schedules, so many rounds are enough, with half its effort.
const ROUNDS_BESIDE_EXPLORE: u64 = 3;

pub struct Threads {
    shape: Shape,
    rounds: u64,
}

impl Threads {
    pub fn new(tester: &mut Tester) -> Self {
        Self { shape: shape_on_real_threads(tester), rounds: 0 }
    }
}

impl Sampler for Threads {
    fn largest_shape(&self, _: &Tester) -> Shape {
        self.shape
    }

    fn run_round(&mut self, tester: &mut Tester, purpose: Purpose) -> Result<Observation, Stop> {
        // Whatever is set up on first use can race only once in a process, so most rounds are short.
        let varies_runs = tester.settings.rounds.is_none() && !tester.settings.runs_are_named;
        let runs = if varies_runs && !self.rounds.is_multiple_of(3) { self.shape.runs.min(2) } else { self.shape.runs };
        let shape = tester.fit(Shape { runs, ..self.shape });
        let setup = Setup::new(Flavor::Plain, shape, mix(tester.conditions.seed, self.rounds));
        self.rounds += 1;
        tester.run(&setup, purpose)
    }

    fn has_had_enough(&self, tester: &Tester, so_far: &SearchRecord) -> Option<Stopped> {
        if seems_to_share_nothing(tester) {
            return Some(Stopped::SharesNothing);
        }
        let mut searches = tester.ledger.searches.iter();
        let explored = searches.find(|search| search.engine == Engine::Explore && search.is_complete())?;
        let sees_everything = tester.footprint.as_ref().is_some_and(Footprint::sees_everything);
        let has_had_its_share = so_far.rounds >= ROUNDS_BESIDE_EXPLORE && so_far.effort >= explored.effort / 2;
        (sees_everything && has_had_its_share).then_some(Stopped::LeftToExplore)
    }
}
