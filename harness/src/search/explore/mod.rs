//! Controlled schedules: searching them, and shrinking a failing one.

mod corpus;
mod emphasis;
mod guided;
mod outline;

use super::{Sampler, seems_to_share_nothing};
use crate::ledger::{Purpose, SearchRecord, Tester};
use crate::model::{Footprint, Shape, Stop, Stopped};
use crate::protocol::Record;
use crate::round::{Observation, STEP_LIMIT, Setup};
use emphasis::Emphasis;
pub use guided::{Search, usual_largest_shape};

/// The fewest rounds without a new kind of meeting before the search ends: if its sharing is used up, and otherwise.
pub const PATIENCE: u64 = 20;
const PATIENCE_FOR_LIVE_STATE: u64 = 200;
/// A test whose path varies may reach what it shares only now and then.
const PATIENCE_FOR_A_FIRST_MEETING: u64 = 160;
/// A new scenario of the kit's, or a new order of tasks, can reach a new state with no new kind of meeting.
const PATIENCE_BEYOND_THREADS: u64 = 400;
/// Later rounds seldom reach new code, so only one in four pays for noting who synchronises.
const ROUNDS_NOTING_CALLERS: u64 = 64;
/// A round that takes so many times the steps of the test's others is a suspected livelock.
const FAR_LONGER: u64 = 20;
/// A test that takes more steps than this mostly loops. Its first passes race as well as its last.
pub const LONG_RUN: u64 = 2_000_000;
const STEPS_OF_SHORT_ROUNDS: [u64; 4] = [100_000, 100_000, 300_000, 1_000_000];
/// So many short rounds come before the first whole one.
const SHORT_ROUNDS_FIRST: u64 = 60;

pub struct Explore {
    search: Search,
    emphasis: Emphasis,
    rounds: u64,
    last_novelty: u64,
    /// Since then. A round in which no threads met tried nothing, and is not counted once some have.
    stale_rounds: u64,
    has_met: bool,
    varies_more_than_threads: bool,
    fewest_steps_per_run: Option<u64>,
    /// Steps in short rounds, less those in whole ones.
    steps_owed_to_whole_rounds: i64,
}

impl Explore {
    pub fn new(tester: &Tester) -> Self {
        Self {
            search: Search::default(),
            emphasis: Emphasis::default(),
            rounds: 0,
            last_novelty: 0,
            stale_rounds: 0,
            has_met: false,
            varies_more_than_threads: tester.settings.tasks && tester.starts_threads(),
            fewest_steps_per_run: tester.baseline.steps_per_run,
            steps_owed_to_whole_rounds: 0,
        }
    }

    /// A long test gets many short rounds, and as many steps again in whole ones, since it may fail only at its end.
    fn is_due_a_short_round(&self, tester: &Tester) -> bool {
        let is_long = self.fewest_steps_per_run.map_or(tester.baseline.is_long, |steps| steps > LONG_RUN);
        let first = tester.settings.rounds.map_or(SHORT_ROUNDS_FIRST, |exact| u64::from(exact) / 2);
        is_long && (self.rounds < first.min(SHORT_ROUNDS_FIRST) || self.steps_owed_to_whole_rounds < 0)
    }

    fn limit_steps(&self, setup: &mut Setup, is_short: bool) {
        if is_short {
            setup.scheduling.step_limit = STEPS_OF_SHORT_ROUNDS[self.rounds as usize % STEPS_OF_SHORT_ROUNDS.len()];
            return;
        }
        let usual_steps = self.fewest_steps_per_run.map(|steps| steps * u64::from(setup.shape.total()));
        if let Some(far_longer) = usual_steps.map(|steps| FAR_LONGER * steps).filter(|steps| *steps < STEP_LIMIT) {
            (setup.scheduling.step_limit, setup.scheduling.lets_go_at_limit) = (far_longer.max(STEP_LIMIT / 10), true);
        }
    }

    fn learn_from(&mut self, observation: &Observation) {
        let scheduled = &observation.scheduled;
        self.rounds += 1;
        self.varies_more_than_threads |= observation.kit.scenario.is_some();
        self.has_met |= scheduled.meetings > 0;
        if scheduled.novelties > 0 {
            (self.last_novelty, self.stale_rounds) = (self.rounds, 0);
        } else if scheduled.meetings > 0 || !self.has_met {
            self.stale_rounds += 1;
        }
        self.fewest_steps_per_run = self.fewest_steps_per_run.into_iter().chain(observation.steps_per_run()).min();
    }

    /// A bug of two switches is one of about the square of the places where a switch could matter.
    fn patience(&self, tester: &Tester) -> u64 {
        let varies = tester.copies_may_share() && tester.footprint.as_ref().is_some_and(Footprint::varies);
        let floor = if varies && !self.has_met { PATIENCE_FOR_A_FIRST_MEETING } else { PATIENCE };
        let floor = if self.varies_more_than_threads { PATIENCE_BEYOND_THREADS } else { floor };
        let places = self.search.corpus.size();
        let more = match self.has_met && !self.search.finds_sharing_used_up(tester) {
            true => PATIENCE_FOR_LIVE_STATE + (30.0 * places + places * places) as u64,
            false => (3.0 * places) as u64,
        };
        (floor + more).max(self.last_novelty)
    }
}

impl Sampler for Explore {
    fn largest_shape(&self, tester: &Tester) -> Shape {
        self.search.crowd(tester).unwrap_or(usual_largest_shape(tester))
    }

    fn run_round(&mut self, tester: &mut Tester, purpose: Purpose) -> Result<Observation, Stop> {
        self.emphasis.update(tester, &mut self.search.corpus, self.rounds)?;
        let (mut setup, is_short) = (self.search.next(tester), self.is_due_a_short_round(tester));
        self.limit_steps(&mut setup, is_short);
        setup.scheduling.forgets = self.rounds == 0;
        if setup.shape.copies > 1 && !tester.copies_may_share() {
            // That was a guess, and each round of several copies goes on checking it.
            (setup.scheduling.record, setup.scheduling.reuses_process) = (Record::Footprint, false);
        }
        setup.scheduling.notes_callers = self.rounds < ROUNDS_NOTING_CALLERS || self.rounds.is_multiple_of(4);
        let mut observation = self.search.run(tester, &setup, purpose)?;
        tester.ledger.callers.get_or_insert_default().absorb(std::mem::take(&mut observation.callers));
        if let Some((known, seen)) = tester.footprint.as_mut().zip(observation.footprint.as_ref()) {
            known.absorb(seen);
        }
        let steps = observation.scheduled.steps as i64;
        self.steps_owed_to_whole_rounds += if is_short { steps } else { -steps };
        self.learn_from(&observation);
        tester.baseline.later_runs_only_read = self.search.finds_that_later_runs_only_read(tester);
        Ok(observation)
    }

    fn has_had_enough(&self, tester: &Tester, _: &SearchRecord) -> Option<Stopped> {
        if seems_to_share_nothing(tester) {
            return Some(Stopped::SharesNothing);
        }
        let has_tried_all = self.search.has_made_its_tour() && !self.search.corpus.has_a_promising_lead();
        (has_tried_all && self.stale_rounds >= self.patience(tester)).then_some(Stopped::NothingNew)
    }

    fn still_finds_new_behaviour(&self) -> bool {
        self.search.corpus.has_a_promising_lead() || 2 * self.last_novelty > self.rounds
    }
}
