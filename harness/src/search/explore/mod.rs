//! The search of `explore`: an enumeration and a guided search, which share one budget.
//!
//! The guided search opens, since its first guesses find most bugs in a few rounds and show what the copies share.
//! From then on whichever of the two has had less work goes next, until each has had enough.
//!
//! A linearizability check opens with its smallest scenarios instead, so that a bug which needs no more is found on
//! every seed, and needs no shrinking.

mod corpus;
mod enumeration;
mod guided;
mod outline;
mod scenarios;

use super::Search;
use crate::ledger::SearchRecord;
use crate::model::{Covered, Shape, Stopped};
use crate::profile::{LONG_RUN, Subject};
use crate::protocol::Record;
use crate::round::{Observation, STEP_LIMIT, Setup};
use enumeration::Enumeration;
pub use enumeration::{Bounded, Next};
pub use guided::{Guided, usual_largest_shape};
use scenarios::SmallScenarios;
use std::time::Duration;

/// The guided search opens with at most so many rounds, and with fewer if no guess promises much.
const OPENING: u64 = 24;
/// Later rounds seldom reach new code, so only one in four pays for noting who synchronises.
const ROUNDS_NOTING_CALLERS: u64 = 64;
/// A round that takes so many times the steps of the test's others is a suspected livelock.
const FAR_LONGER: u64 = 20;
const STEPS_OF_SHORT_ROUNDS: [u64; 4] = [100_000, 100_000, 300_000, 1_000_000];
/// At most so many short rounds come before the first whole one.
const SHORT_ROUNDS_FIRST: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Enumeration,
    /// The guided search, in a round that follows the test to its end.
    Whole,
    /// The guided search, in a round that a low step limit may end.
    Short,
}

pub struct Explore {
    guided: Guided,
    enumeration: Enumeration,
    /// For a linearizability check, these take the enumeration's place.
    scenarios: Option<SmallScenarios>,
    /// Of the round that `next` gave last.
    part: Part,
    /// The price of each part's rounds, and of all.
    work: [Duration; 3],
    aims: Vec<u16>,
    /// The rounds that it had had when it last began.
    began_after: u64,
    has_opened: bool,
    has_finished_a_run: bool,
    fewest_steps_per_run: Option<u64>,
    /// Of those that count towards the step limit. It is the most, since they depend on what the search has learned.
    most_shared_steps_per_run: u64,
}

impl Explore {
    pub fn new(subject: Subject, aims: &[u16]) -> Self {
        let (work, has_opened, has_finished_a_run, fewest_steps_per_run, most_shared_steps_per_run) =
            Default::default();
        let (guided, enumeration) = (Guided::default().aimed_at(aims.to_vec()), Enumeration::default());
        let scenarios = SmallScenarios::of(subject);
        Self {
            guided,
            enumeration,
            scenarios,
            part: Part::Whole,
            work,
            aims: aims.to_vec(),
            began_after: 0,
            has_opened,
            has_finished_a_run,
            fewest_steps_per_run,
            most_shared_steps_per_run,
        }
    }

    fn work_of(&self, part: Part) -> Duration {
        self.work[part as usize]
    }

    /// As the step limit counts them. None until a round has ended under control.
    fn usual_steps_per_run(&self) -> Option<u64> {
        Some(self.fewest_steps_per_run?.min(self.most_shared_steps_per_run))
    }

    fn limit_steps(&self, subject: Subject, setup: &mut Setup, so_far: &SearchRecord) {
        let scheduling = &mut setup.scheduling;
        let far_longer = self.usual_steps_per_run().map(|steps| FAR_LONGER * steps * u64::from(setup.shape.total()));
        if self.part == Part::Short {
            scheduling.step_limit = STEPS_OF_SHORT_ROUNDS[so_far.rounds as usize % STEPS_OF_SHORT_ROUNDS.len()];
        } else if let Some(far_longer) = far_longer.filter(|steps| *steps < STEP_LIMIT) {
            (scheduling.step_limit, scheduling.lets_go_at_limit) = (far_longer.max(STEP_LIMIT / 10), true);
        } else {
            // A pass needs a finished run, if need be on real threads. But there, copies share again what they conflict over.
            let would_conflict = subject.profile.is_long() && !subject.apart.resources.is_empty();
            scheduling.lets_go_at_limit = !self.has_finished_a_run && !would_conflict;
        }
    }

    fn enumerated_round(&mut self, subject: Subject, so_far: &SearchRecord) -> Option<Setup> {
        if let Some(scenarios) = &mut self.scenarios {
            return scenarios.next(subject);
        }
        let left = subject.settings.budget.saturating_sub(so_far.work.price);
        // A long test may only have failed early. Its first schedule could then take minutes.
        let has_an_end = self.usual_steps_per_run().is_some() || !subject.profile.is_long();
        let is_open =
            self.has_opened && self.has_finished_a_run && has_an_end && !subject.profile.only_draws_scenarios();
        is_open.then(|| self.enumeration.next(subject, &self.guided, left)).flatten()
    }

    fn is_due_an_enumerated_round(&self, subject: Subject, so_far: &SearchRecord) -> bool {
        match (&self.scenarios, subject.settings.rounds) {
            // A round that draws is many scenarios, so an equal share of the work would leave few such rounds.
            (Some(_), Some(exact)) => so_far.rounds < u64::from(exact) / 2,
            (Some(small), None) if small.is_in_its_first_stage() && so_far.work.price < subject.settings.budget / 2 => {
                true
            }
            _ => {
                self.work_of(Part::Enumeration) <= self.work_of(Part::Whole) + self.work_of(Part::Short)
                    || self.guided_has_had_enough(subject)
            }
        }
    }

    fn guided_has_had_enough(&self, subject: Subject) -> bool {
        self.guided.has_had_enough(subject, self.enumeration.leaves_nothing_to_sample())
    }
}

impl Search for Explore {
    fn largest_shape(&self, subject: Subject) -> Shape {
        self.guided.crowd(subject).unwrap_or(usual_largest_shape(subject))
    }

    fn next(&mut self, subject: Subject, so_far: &SearchRecord) -> Setup {
        let is_due = self.is_due_an_enumerated_round(subject, so_far);
        let enumerated = if is_due { self.enumerated_round(subject, so_far) } else { None };
        self.part = match enumerated {
            Some(_) => Part::Enumeration,
            None if self.next_is_short(subject, so_far) => Part::Short,
            None => Part::Whole,
        };
        let mut setup = enumerated.unwrap_or_else(|| self.guided.next(subject));
        self.limit_steps(subject, &mut setup, so_far);
        if setup.shape.copies > 1 && !subject.profile.copies_may_share() {
            // That was a guess, and each round of several copies goes on checking it.
            (setup.scheduling.record, setup.scheduling.sets_up_first) = (Record::Footprint, false);
        }
        setup.scheduling.notes_callers =
            subject.settings.surveys || so_far.rounds < ROUNDS_NOTING_CALLERS || so_far.rounds.is_multiple_of(4);
        setup
    }

    fn learn(&mut self, subject: Subject, setup: &Setup, observation: &Observation, so_far: &SearchRecord) {
        let price = so_far.work.price - self.work.iter().sum::<Duration>();
        self.work[self.part as usize] += price;
        match (self.part, &mut self.scenarios) {
            (Part::Enumeration, Some(scenarios)) => scenarios.learn(observation),
            (Part::Enumeration, None) => self.enumeration.learn(observation, price),
            (Part::Whole | Part::Short, _) => self.guided.learn(subject, setup, observation),
        }
        self.has_opened |= so_far.rounds >= self.began_after + OPENING || self.guided.has_tried_its_guesses();
        self.has_finished_a_run |= observation.runs > 0 || !observation.failures.is_empty();
        self.fewest_steps_per_run = self.fewest_steps_per_run.into_iter().chain(observation.steps_per_run()).min();
        let shared = observation.scheduled.shared_steps.checked_div(observation.runs);
        let shared = shared.filter(|_| observation.failures.is_empty()).unwrap_or(0);
        self.most_shared_steps_per_run = self.most_shared_steps_per_run.max(shared);
    }

    fn has_had_enough(&mut self, subject: Subject, so_far: &SearchRecord) -> Option<Stopped> {
        if subject.seems_to_share_nothing() {
            return Some(Stopped::SharesNothing);
        } else if !self.guided_has_had_enough(subject) || self.enumerated_round(subject, so_far).is_some() {
            return None;
        }
        Some(if self.enumeration.is_finished() { Stopped::Enumerated } else { Stopped::NothingNew })
    }

    fn begin_again(&mut self, subject: Subject, so_far: &SearchRecord) {
        *self = Self { began_after: so_far.rounds, ..Self::new(subject, &self.aims) };
    }

    /// A long test gets many short rounds, and as much work again in whole ones, since it may fail only at its end.
    fn next_is_short(&self, subject: Subject, so_far: &SearchRecord) -> bool {
        let is_long = self.usual_steps_per_run().unwrap_or(subject.profile.steps) > LONG_RUN;
        let is_early = match subject.settings.rounds {
            Some(exact) => so_far.rounds < SHORT_ROUNDS_FIRST.min(u64::from(exact) / 2),
            None => so_far.rounds < SHORT_ROUNDS_FIRST && so_far.work.amount() < subject.settings.budget / 2,
        };
        is_long && (is_early || self.work_of(Part::Short) < self.work_of(Part::Whole))
    }

    fn owes_a_whole_round(&self) -> bool {
        !self.has_finished_a_run && self.work_of(Part::Whole).is_zero()
    }

    fn later_runs_only_read(&self, subject: Subject) -> bool {
        self.guided.finds_that_later_runs_only_read(subject)
    }

    fn covered(&self) -> Option<Covered> {
        self.enumeration.covered()
    }
}
