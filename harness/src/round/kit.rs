//! Reads what a test that uses `racehorse-kit` has said of itself.

use super::Observation;
use super::failure::Reader;
use crate::model::{Object, Resource, Touch};
use crate::protocol::kit::{NOTE, SMALL, Space};
use crate::protocol::{Event, Scenario};

#[derive(Clone, Debug, Default)]
pub struct KitUse {
    pub starts_own_copies: bool,
    /// The test has asked which copy it is, or for an instance that its copies share.
    pub copies_cooperate: bool,
    /// The seed of the scenario that failed, or else of the last, and how many calls it has before any is omitted.
    pub scenario: Option<(u64, u32)>,
    /// The same for each of the round's detected failures, which end no run.
    pub scenarios_of_detected: Vec<Option<(u64, u32)>>,
    /// In a control, the scenarios that each of the test's checks allows.
    pub spaces: Vec<Space>,
    /// What it has seen that is no failure. The first line of each names its kind.
    pub notes: Vec<String>,
}

impl Reader<'_> {
    /// It adds to the failures and the footprint, so those come first. `detected` has their places in the log.
    pub fn read_kit_events(&self, observation: &mut Observation, detected: &[usize]) {
        let (mut calls_made, mut is_running) = (None, false);
        observation.kit.scenarios_of_detected = vec![None; detected.len()];
        for (position, event) in self.round.log.events().enumerate() {
            match event {
                Event::CopiesCooperate => observation.kit.copies_cooperate = true,
                Event::StartsOwnCopies => observation.kit.starts_own_copies = true,
                Event::Scenario { seed: SMALL, text, .. } => {
                    observation.kit.spaces.extend(Space::from_text(&String::from_utf8_lossy(text)))
                }
                Event::Scenario { seed: NOTE, text, .. } => {
                    observation.kit.notes.push(String::from_utf8_lossy(text).into())
                }
                Event::Scenario { text: [], .. } => is_running = false,
                Event::Scenario { seed, calls, text } => {
                    observation.kit.scenario = (calls > 0).then_some((seed, calls));
                    (calls_made, is_running) = (Some(text), true);
                    let later = observation.kit.scenarios_of_detected.iter_mut().zip(detected);
                    later.filter(|(_, at)| **at > position).for_each(|(its, _)| *its = observation.kit.scenario);
                }
                _ => {}
            }
        }
        // The kit's own panic lists the calls. A crash, a hang, a call's panic or a detector's report cannot.
        if let Some(text) = calls_made.filter(|_| self.setup.shape.copies == 1) {
            let is_the_only_one = matches!(self.setup.scenario, Some(Scenario::Given { .. }));
            let failures = observation.failures.iter_mut().filter(|failure| is_running && !failure.is_detected());
            for failure in failures.chain(observation.detected.iter_mut().filter(|_| is_the_only_one)) {
                failure.message = format!("{}\n{}", failure.message, String::from_utf8_lossy(text));
            }
        }
        // A footprint is taken with one copy, to which a shared instance looks like its own.
        if let Some(footprint) = observation.footprint.as_mut().filter(|_| observation.kit.copies_cooperate) {
            let name = format!("what the copies of {} share through the kit", self.job.name);
            let instance = Object { kind: Resource::Memory, name, address: 0 };
            footprint.touches.push((instance, Touch { writes: true, keeps_writing: true, overwrites: true }));
            footprint.touches.sort_by(|(one, _), (other, _)| one.cmp(other));
        }
    }
}
