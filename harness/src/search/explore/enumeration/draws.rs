//! Chooses the seed for an enumeration, which tries the schedules of one draw of random numbers and of the time of day.
//!
//! If those decide a test's path, most draws may keep it away from what it shares. The best has the most shared steps.

use crate::protocol::Strategy;
use crate::round::{Choices, Observation, Setup};

/// If so many draws all give the same, the path does not seem to depend on them.
const FEWEST: usize = 8;
pub const MOST: usize = 64;
/// Times that all shapes are enumerated, if draws differ. Even the best draw has only some runs on a rare path.
pub const PASSES: usize = 4;

#[derive(Default)]
pub struct Draws {
    seeds: Vec<u64>,
    /// Under each of the seeds so far.
    shared_steps: Vec<usize>,
}

impl Draws {
    pub fn among(seeds: Vec<u64>) -> Self {
        Self { seeds, shared_steps: Vec::new() }
    }

    /// None once it has chosen.
    pub fn next(&self, base: &Setup) -> Option<Setup> {
        let is_steady = self.shared_steps.len() >= FEWEST && !self.have_differed();
        let seed = *self.seeds.get(self.shared_steps.len()).filter(|_| !is_steady)?;
        // A round that follows a script has no outline.
        let serial =
            Choices::Strategy { strategy: Strategy::Serial, seed, branch: None, only_sites: None, may_deviate: false };
        Some(Setup { seed, ..base.with(|scheduling| (scheduling.choices, scheduling.reuses_process) = (serial, true)) })
    }

    pub fn have_differed(&self) -> bool {
        self.shared_steps.iter().any(|count| *count != self.shared_steps[0])
    }

    pub fn learn(&mut self, observation: &Observation) {
        self.shared_steps.push(observation.scheduled.outline.len());
    }

    /// The first of the best.
    pub fn best(&self) -> Option<u64> {
        self.seeds.iter().zip(&self.shared_steps).rev().max_by_key(|(_, count)| **count).map(|(seed, _)| *seed)
    }
}
