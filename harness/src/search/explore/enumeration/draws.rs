//! Chooses the seed for an enumeration, which tries the schedules of one draw of random numbers and of the time of day.
//!
//! If those decide a test's path, most draws may keep it away from what it shares. The best has the most shared steps.

use crate::round::{Observation, Setup};

/// If so many draws all give the same, the path does not seem to depend on them.
const FEWEST: usize = 8;
/// Enough that three of four runs nearly always take a path of one in four.
pub const MOST: usize = 64;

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
        let is_steady =
            self.shared_steps.len() >= FEWEST && self.shared_steps.iter().all(|count| *count == self.shared_steps[0]);
        let seed = *self.seeds.get(self.shared_steps.len()).filter(|_| !is_steady)?;
        Some(Setup { seed, ..base.with(|scheduling| scheduling.reuses_process = true) })
    }

    pub fn learn(&mut self, observation: &Observation) {
        self.shared_steps.push(observation.scheduled.outline.len());
    }

    /// The first of the best.
    pub fn best(&self) -> Option<u64> {
        self.seeds.iter().zip(&self.shared_steps).rev().max_by_key(|(_, count)| **count).map(|(seed, _)| *seed)
    }
}
