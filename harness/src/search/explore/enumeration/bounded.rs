//! Every schedule of one round's setup with no preemption, then with one, and so on.

use super::graph::Graph;
use super::walk::{Next, Walk};
use crate::model::{Kind, MemoryModel};
use crate::protocol::{Change, IN_KIT};
use crate::round::{Observation, Setup, Tracking};
use std::collections::BTreeMap;

pub struct Bounded {
    /// Its `met` and its `tracking` grow with what the rounds show.
    base: Setup,
    graph: Graph,
    walk: Walk,
    /// That of the walk.
    pub preemptions: u32,
    /// Whether each origin so far is in the thread machinery.
    origins: BTreeMap<u64, bool>,
    /// What the last round showed to stand in the way.
    obstacle: Option<Next>,
}

impl Bounded {
    pub fn new(base: &Setup) -> Self {
        let tracking = Tracking { known_origins: Vec::new(), has_plain_accesses: false };
        let base = base.with(|scheduling| (scheduling.tracking, scheduling.reuses_process) = (Some(tracking), true));
        Self {
            base,
            graph: Graph::default(),
            walk: Walk::new(0),
            preemptions: 0,
            origins: BTreeMap::new(),
            obstacle: None,
        }
    }

    /// Begins anew with another setup of the same test, and keeps what it has learned of the test's code.
    pub fn start_again_from(&mut self, base: &Setup) {
        let known = &mut self.base.scheduling;
        let (tracking, met) = (known.tracking.take(), std::mem::take(&mut known.met));
        *self = Self { origins: std::mem::take(&mut self.origins), ..Self::new(base) };
        (self.base.scheduling.tracking, self.base.scheduling.met) = (tracking, met);
    }

    /// Any other answer than a round ends this bound. A round has to be learned before the next call.
    pub fn next(&mut self) -> Result<Setup, Next> {
        match self.obstacle.take() {
            Some(obstacle) => Err(obstacle),
            None if self.graph.rounds() == 0 => Ok(self.base.clone()),
            None => match self.walk.next(&self.graph) {
                Next::Round(schedule) => Ok(self.base.following(schedule)),
                end => Err(end),
            },
        }
    }

    /// For a round that has been learned. std's own bookkeeping of threads is right whatever its loads read.
    pub fn has_an_opening(&self, observation: &Observation) -> bool {
        let mut effects = observation.scheduled.effects.iter().flatten();
        effects.any(|effect| effect.change == Change::HasAnOpening && self.origins.get(&effect.origin) != Some(&true))
    }

    pub fn raise_the_bound(&mut self) {
        self.preemptions += 1;
        self.walk = Walk::new(self.preemptions);
    }

    pub fn learn(&mut self, observation: &Observation) {
        let (scheduled, scheduling) = (&observation.scheduled, &mut self.base.scheduling);
        let tracking = scheduling.tracking.as_mut().expect("`new` has set it");
        if !scheduled.origins.is_empty() {
            self.origins.extend(scheduled.origins.iter().copied());
            tracking.known_origins = self.origins.keys().copied().collect();
        }
        // With no data race, the order of plain accesses follows from that of the rest. Otherwise each is a transition
        // where threads have met, and transitions from before that was known cannot be compared with later ones.
        let may_race = scheduling.memory_model == MemoryModel::Sc
            || !observation.detected.is_empty()
            || !scheduled.blind_spots.is_empty();
        let has_new_sites = scheduled.met.sites() != scheduling.met.sites();
        let starts_again = if tracking.has_plain_accesses { has_new_sites } else { may_race };
        (tracking.has_plain_accesses, scheduling.met) =
            (tracking.has_plain_accesses || may_race, scheduled.met.clone());

        // A crash leaves no word of which thread had the turn.
        let is_cut_off =
            observation.failures.first().is_some_and(|one| matches!(one.kind, Kind::Crash | Kind::Timeout));
        let is_machinery = |origin| origin == IN_KIT || self.origins.get(&origin) == Some(&true);
        match &scheduled.effects {
            _ if !scheduled.is_deterministic => self.obstacle = Some(Next::NotDeterministic),
            Some(_) if starts_again => (self.graph, self.walk) = (Graph::default(), Walk::new(self.preemptions)),
            Some(effects)
                if !is_cut_off && !scheduled.met_step_limit && self.graph.add_round(effects, is_machinery).is_ok() => {}
            _ => self.obstacle = Some(Next::TooLarge),
        }
    }
}
