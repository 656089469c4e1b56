//! Takes the kit's smallest scenarios in order, and enumerates the schedules of each.

mod smallest;

use super::enumeration::{Bounded, Next, base_of};
use crate::model::Shape;
use crate::profile::Subject;
use crate::protocol::Scenario;
use crate::protocol::kit::{Call, SMALL_CALLS, seed_of};
use crate::round::{Observation, Setup};
use std::ops::RangeInclusive;

/// The sizes of the scenarios in each stage, and its bound on preemptions. Each costs a few times the one before.
const STAGES: [(RangeInclusive<usize>, u32); 3] = [(0..=3, 1), (0..=3, 2), (4..=SMALL_CALLS, 1)];
/// A scenario with more schedules than this has long calls, in which the guided search does better.
const MOST_ROUNDS: u32 = 300;

pub struct SmallScenarios {
    /// Each comes with the index of its stage.
    later: Box<dyn Iterator<Item = (usize, Vec<Call>)> + Send>,
    /// None once all have been tried.
    current: Option<Current>,
    /// The round that `next` gave, until it is learned.
    pending: Option<Setup>,
}

struct Current {
    stage: usize,
    calls: Vec<Call>,
    /// As the subject gave it. If triage has restricted the rounds since, the scenario starts again.
    base: Setup,
    search: Bounded,
    rounds: u32,
}

fn setup_of(subject: Subject, calls: &[Call]) -> Setup {
    Setup { scenario: Some(Scenario::Given { seed: seed_of(calls), omitted: 0 }), ..base_of(subject, Shape::ONCE) }
}

impl SmallScenarios {
    /// None for a test that has no linearizability check, or whose kit is too old to say what it allows.
    pub fn of(subject: Subject) -> Option<Self> {
        let spaces = subject.profile.spaces.clone();
        let mut later = Box::new(STAGES.into_iter().enumerate().flat_map(move |(stage, (sizes, _))| {
            smallest::in_order(spaces.clone(), sizes).map(move |calls| (stage, calls))
        }));
        let (stage, calls) = later.next().filter(|_| !subject.is_pair)?;
        let base = setup_of(subject, &calls);
        let current = Some(Current { stage, search: Bounded::new(&base), calls, base, rounds: 0 });
        Some(Self { later, current, pending: None })
    }

    pub fn is_in_its_first_stage(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.stage == 0)
    }

    pub fn next(&mut self, subject: Subject) -> Option<Setup> {
        let current = self.current.as_mut()?;
        if current.base != setup_of(subject, &current.calls) {
            current.begin(subject);
            self.pending = None;
        }
        while self.pending.is_none() {
            let (_, most_preemptions) = STAGES[current.stage];
            match current.search.next() {
                Ok(setup) if current.rounds < MOST_ROUNDS => self.pending = Some(setup),
                Err(Next::Finished) if current.search.preemptions < most_preemptions => {
                    current.search.raise_the_bound()
                }
                _ => {
                    let Some(next) = self.later.next() else {
                        self.current = None;
                        return None;
                    };
                    (current.stage, current.calls) = next;
                    current.begin(subject);
                }
            }
        }
        self.pending.clone()
    }

    pub fn learn(&mut self, observation: &Observation) {
        self.pending = None;
        if let Some(current) = &mut self.current {
            current.rounds += 1;
            current.search.learn(observation);
        }
    }
}

impl Current {
    fn begin(&mut self, subject: Subject) {
        (self.base, self.rounds) = (setup_of(subject, &self.calls), 0);
        self.search.start_again_from(&self.base);
    }
}
