//! Chooses the seed for an enumeration, which tries the schedules of one draw of random numbers and of the time of day.
//!
//! If those decide a test's path, most draws may keep it away from what it shares. The best is where threads meet most.

use crate::round::{Observation, Setup};

/// If so many draws all give the same, the path does not seem to depend on them.
const FEWEST: usize = 8;
/// Enough that three of four runs nearly always take a path of one in four.
pub const MOST: usize = 64;

#[derive(Default)]
pub struct Draws {
    seeds: Vec<u64>,
    /// Under each of the seeds so far.
    meetings: Vec<u64>,
}

impl Draws {
    pub fn among(seeds: Vec<u64>) -> Self {
        Self { seeds, meetings: Vec::new() }
    }

    /// None once it has chosen.
    pub fn next(&self, base: &Setup) -> Option<Setup> {
        let is_steady = self.meetings.len() >= FEWEST && self.meetings.iter().all(|count| *count == self.meetings[0]);
        let seed = *self.seeds.get(self.meetings.len()).filter(|_| !is_steady)?;
        Some(Setup { seed, ..base.with(|scheduling| scheduling.reuses_process = true) })
    }

    pub fn learn(&mut self, observation: &Observation) {
        self.meetings.push(observation.scheduled.meetings);
    }

    /// The first of the best.
    pub fn best(&self) -> Option<u64> {
        self.seeds.iter().zip(&self.meetings).rev().max_by_key(|(_, count)| **count).map(|(seed, _)| *seed)
    }
}
