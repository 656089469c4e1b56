//! Real threads, released together by a barrier. It reaches what the scheduler cannot see.

use super::Search;
use crate::ledger::SearchRecord;
use crate::model::{Engine, Flavor, Footprint, Shape, Stopped};
use crate::profile::Subject;
use crate::rng::mix;
use crate::round::Setup;
use std::time::Duration;

/// Where `explore` met no unseen code and ran out of new schedules, so many rounds are enough, with some of its work.
const ROUNDS_BESIDE_EXPLORE: u64 = 3;

pub struct Threads {
    /// None unless `explore` was complete.
    work_beside_explore: Option<Duration>,
}

impl Threads {
    pub fn after(earlier: &[SearchRecord]) -> Self {
        let explored = earlier.iter().find(|search| search.engine == Engine::Explore && search.is_complete());
        Self { work_beside_explore: explored.map(|search| search.work.price / 4) }
    }
}

impl Search for Threads {
    fn largest_shape(&self, subject: Subject) -> Shape {
        let shape = subject.shape_on_real_threads();
        if subject.restrictions.threads_has_one_copy { Shape::new(1, shape.runs) } else { shape }
    }

    fn next(&mut self, subject: Subject, so_far: &SearchRecord) -> Setup {
        // Whatever is set up on first use can race only once in a process, so most rounds are short.
        let varies_runs = subject.settings.rounds.is_none() && !subject.settings.runs_are_named;
        let Shape { copies, runs } = self.largest_shape(subject);
        let runs = if varies_runs && !so_far.rounds.is_multiple_of(3) { runs.min(2) } else { runs };
        subject.on_real_threads(
            Flavor::Plain,
            subject.fit(Shape { copies, runs }),
            mix(subject.restrictions.seed, so_far.rounds),
        )
    }

    fn has_had_enough(&mut self, subject: Subject, so_far: &SearchRecord) -> Option<Stopped> {
        if subject.seems_to_share_nothing_on_real_threads() {
            return Some(Stopped::SharesNothing);
        }
        let has_had_its_part =
            so_far.rounds >= ROUNDS_BESIDE_EXPLORE && so_far.work.price >= self.work_beside_explore?;
        (has_had_its_part && subject.profile.footprint_is(Footprint::sees_everything)).then_some(Stopped::LeftToExplore)
    }
}
