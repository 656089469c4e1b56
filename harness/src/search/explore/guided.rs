//! One seed's sequence of rounds. Nothing here depends on real time, so a budget can only cut it short.
//!
//! A round either follows a lead of the [`Corpus`], or starts afresh. The first fresh rounds are a fixed tour of
//! shapes. Later ones draw a shape and a strategy, and so find paths that no kept schedule is near.

use super::corpus::{Branch, Corpus, Held};
use super::outline;
use crate::ledger::{EntryId, Purpose, Tester};
use crate::model::{Footprint, Shape, Stop};
use crate::protocol::{Mark, OUTSIDE, Scenario, Strategy};
use crate::rng::{Rng, mix};
use crate::round::{Choices, Observation, Setup};
use std::collections::HashMap;
use std::sync::LazyLock;

/// Runs by each copy, each as often as it should be drawn. Some bugs need state from an earlier run.
const RUNS: [u32; 9] = [1, 1, 1, 1, 1, 2, 2, 2, 3];
const STRATEGIES: [Strategy; 4] = [Strategy::Pos, Strategy::Walk, Strategy::Pct, Strategy::Serial];
/// Fresh rounds after which each shape of the tour has had one.
const TOUR: u64 = 6;
/// The steps that the tour's largest round may take.
const MOST_STEPS_OF_A_CROWD: u64 = 3_000_000;
/// A crowd that reaches new code gets these too. Its rounds are slow, so a bug of two switches would take long by branching.
const STRATEGIES_FOR_A_CROWD: [Strategy; 4] = [Strategy::Walk, Strategy::Pos, Strategy::Walk, Strategy::Pos];
/// Making a process reusable costs about as much as one round, and many searches end sooner than this.
const ROUNDS_BEFORE_REUSE: u64 = 2;
/// A longer outline is read only if the runtime met something new in it.
const SHORT_OUTLINE: usize = 300;

/// The benchmark leaves out one part of the search at a time, to show that it pays.
fn is_left_out(part: &str) -> bool {
    static LEFT_OUT: LazyLock<String> = LazyLock::new(|| std::env::var("RACEHORSE_ABLATE").unwrap_or_default());
    !LEFT_OUT.is_empty() && LEFT_OUT.split(',').any(|word| word.eq_ignore_ascii_case(part))
}

/// Of the rounds that draw theirs.
pub fn usual_largest_shape(tester: &Tester) -> Shape {
    Shape::new(tester.settings.threads, tester.settings.runs.min(RUNS[RUNS.len() - 1]))
}

#[derive(Default)]
pub struct Search {
    round: u64,
    fresh_rounds: u64,
    /// Otherwise each round draws its own.
    shape: Option<Shape>,
    only_sites: Option<Vec<u64>>,
    scenario: Option<Scenario>,
    /// How many choices the last round of each shape had.
    choices: HashMap<Shape, u64>,
    pub corpus: Corpus,
    /// Of the round that `next` gave last.
    held: Option<Held>,
    /// A copy's later run has come to something that threads may share.
    later_runs_share: bool,
    /// It has also changed it.
    later_runs_write: bool,
    later_runs_change_state: bool,
    has_had_a_crowd: bool,
    /// The crowd that `next` gave last is the first.
    awaits_first_crowd: bool,
    owed_to_the_crowd: Vec<Strategy>,
}

impl Search {
    pub fn of_shape(shape: Shape) -> Self {
        Self { shape: Some(shape), ..Self::default() }
    }

    /// Switch only at these sites and at outside resources.
    pub fn only_at(self, sites: Vec<u64>) -> Self {
        Self { only_sites: Some(sites), ..self }
    }

    /// Every round makes the same calls of the kit's.
    pub fn of_scenario(self, scenario: Option<Scenario>) -> Self {
        Self { scenario, ..self }
    }

    /// Its copies share only what is set up on first use, and counters. Few schedules show all that those can do.
    pub fn finds_sharing_used_up(&self, tester: &Tester) -> bool {
        let has_a_steady_path =
            tester.footprint.as_ref().is_some_and(|footprint| footprint.is_complete && !footprint.varies());
        // A crowd draws many random numbers, but sees only one time of day, and so may miss a path that the footprint took.
        let mut touches = tester.footprint.iter().flat_map(|footprint| &footprint.touches);
        let may_have_missed_a_path =
            !self.later_runs_share || touches.any(|(_, touch)| touch.keeps_writing && touch.overwrites);
        let shows_the_same = has_a_steady_path || self.has_had_a_crowd && !may_have_missed_a_path;
        let has_later_runs = tester.fit(Shape::new(2, tester.settings.runs)).runs > 1;
        shows_the_same && has_later_runs && !tester.starts_threads() && !self.later_runs_change_state
    }

    pub fn finds_that_later_runs_only_read(&self, tester: &Tester) -> bool {
        let may_settle = tester.footprint.as_ref().is_some_and(|footprint| {
            footprint.sees_everything() && !footprint.touches.iter().any(|(_, touch)| touch.keeps_writing)
        });
        may_settle && self.has_made_its_tour() && self.finds_sharing_used_up(tester) && !self.later_runs_write
    }

    pub fn has_made_its_tour(&self) -> bool {
        self.fresh_rounds >= TOUR
    }

    /// Many copies with many runs, for state that takes long to build up. None if later runs do nothing new.
    pub fn crowd(&self, tester: &Tester) -> Option<Shape> {
        let most_runs = MOST_STEPS_OF_A_CROWD / tester.baseline.steps_per_run.unwrap_or(u64::MAX).max(1);
        let shape = Shape::new(tester.settings.threads, tester.settings.runs);
        let shape = shape.within(u32::MAX, most_runs.try_into().unwrap_or(u32::MAX));
        let varies = tester.footprint.as_ref().is_some_and(Footprint::varies);
        let is_worth_it = tester.copies_may_share() && !tester.is_pair() && !is_left_out("crowd");
        (is_worth_it && (self.later_runs_write || varies) && shape.runs > 1).then_some(shape)
    }

    /// Few copies and few runs find nearly every bug, and leave far fewer schedules to get lost among.
    fn draw_shape(&self, tester: &Tester, rng: &mut Rng) -> Shape {
        let most_copies = tester.settings.threads;
        let weights: &[(u32, usize)] = match (tester.starts_threads(), tester.copies_may_share()) {
            _ if tester.is_pair() => &[(2, 1)],
            // Its own threads are where a bug would be. Two copies only check that they share nothing.
            (true, false) => &[(1, 19), (2, 1)],
            (true, true) => &[(1, 20), (2, 14), (3, 5), (most_copies, 1)],
            (false, _) => &[(2, 24), (3, 12), (4, 3), (most_copies, 1)],
        };
        let copies: Vec<u32> = weights.iter().flat_map(|(copies, weight)| vec![*copies; *weight]).collect();
        Shape::new(rng.pick(&copies), rng.pick(if tester.copies_may_share() { &RUNS } else { &[1] }))
    }

    fn next_fresh(&mut self, tester: &Tester, rng: &mut Rng) -> (Shape, Strategy) {
        let strategies: Vec<_> = STRATEGIES.into_iter().filter(|one| !is_left_out(&format!("{one:?}"))).collect();
        let (drawn, strategy) = (self.draw_shape(tester, rng), rng.pick(&strategies));
        let lockstep = if is_left_out("lockstep") { strategy } else { Strategy::Lockstep };
        let has_copies = tester.copies_may_share() && !tester.is_pair();
        let fewest = if tester.starts_threads() && !tester.is_pair() { 1 } else { 2 };
        let crowd = self.crowd(tester);
        let stop = match self.fresh_rounds {
            0 if fewest == 1 => (Shape::new(1, 1), Strategy::Serial),
            1 if fewest == 1 => (Shape::new(if has_copies { 2 } else { 1 }, 1), lockstep),
            0 => (Shape::new(if has_copies { 3 } else { 2 }, 1), lockstep),
            1 => (Shape::new(2, 1), Strategy::Serial),
            2..=4 if !has_copies => (Shape::new(fewest, 1), Strategy::Serial),
            5 if !has_copies => (Shape::new(2, 1), strategy),
            2 => (Shape::new(2, 2), Strategy::Serial),
            3 => (Shape::new(tester.settings.threads, 1), lockstep),
            _ if !self.has_had_a_crowd && crowd.is_some() => {
                (self.has_had_a_crowd, self.awaits_first_crowd) = (true, true);
                (crowd.unwrap_or(drawn), Strategy::Serial)
            }
            _ if !self.owed_to_the_crowd.is_empty() => {
                (crowd.unwrap_or(drawn), self.owed_to_the_crowd.pop().unwrap_or(strategy))
            }
            _ if self.later_runs_change_state && rng.one_in(12) => (Shape::new(4, 3), strategy),
            _ => (drawn, strategy),
        };
        self.fresh_rounds += 1;
        (Shape::new(stop.0.copies.min(tester.settings.threads), stop.0.runs.min(tester.settings.runs)), stop.1)
    }

    fn next_branch(&mut self, tester: &Tester, rng: &mut Rng) -> Option<Branch> {
        let is_due =
            if self.corpus.has_a_promising_lead() { self.round % 4 != 3 } else { self.round.is_multiple_of(2) };
        // A round with no switch gives the plainest leads.
        let has_had_a_serial_round = self.fresh_rounds > u64::from(!tester.starts_threads() || tester.is_pair());
        let branch = (is_due && has_had_a_serial_round && !is_left_out("branch"))
            .then(|| self.corpus.next_branch(rng))
            .flatten();
        // Triage may since have found that the test cannot bear that round.
        branch.filter(|branch| self.shape.is_some() || tester.fit(branch.round.shape) == branch.round.shape)
    }

    pub fn next(&mut self, tester: &Tester) -> Setup {
        let seed = match self.shape {
            Some(Shape { copies, runs }) => mix(tester.conditions.seed, u64::from(copies) << 32 | u64::from(runs)),
            None => tester.conditions.seed,
        };
        let mut rng = Rng(mix(seed, self.round));
        let (only_sites, seed) = (self.only_sites.clone(), rng.next());
        let (mut setup, strategy, branch) = match self.next_branch(tester, &mut rng) {
            Some(Branch { round, prefix, hold, held }) => {
                self.held = held;
                (
                    tester
                        .scheduled(round.shape, round.seed)
                        .with(|scheduling| scheduling.deviations.clone_from(&round.scheduling.deviations)),
                    Strategy::Steady,
                    Some((prefix, hold)),
                )
            }
            None => {
                let (shape, strategy) = self.next_fresh(tester, &mut rng);
                // A short seed keeps the token short.
                (tester.scheduled(self.shape.unwrap_or(tester.fit(shape)), rng.next() >> 36), strategy, None)
            }
        };
        self.round += 1;
        setup.scheduling.reuses_process =
            tester.conditions.reuses_processes && self.round > ROUNDS_BEFORE_REUSE && !is_left_out("reuse");
        let expected_choices = self.choices.get(&setup.shape).copied().unwrap_or(0);
        setup.scheduling.choices = Choices::Strategy { strategy, seed, branch, only_sites, expected_choices };
        Setup { scenario: self.scenario, ..setup }
    }

    pub fn run(&mut self, tester: &mut Tester, setup: &Setup, purpose: Purpose) -> Result<Observation, Stop> {
        let observation = tester.run(setup, purpose)?;
        let scheduled = &observation.scheduled;
        if scheduled.choices > 0 {
            self.choices.insert(setup.shape, scheduled.choices);
        }
        if std::mem::take(&mut self.awaits_first_crowd) && self.corpus.lacks_a_site_of(&scheduled.outline) {
            self.owed_to_the_crowd = STRATEGIES_FOR_A_CROWD.to_vec();
        }
        let held = self.held.take();
        let is_short = scheduled.outline.len() < SHORT_OUTLINE;
        let is_worth_reading =
            scheduled.novelties > 0 || is_short || held.is_some() || self.corpus.lacks_a_spot_of(&scheduled.outline);
        // Copies that share nothing would only make every branch twice as long.
        let has_idle_copies =
            setup.shape.copies > 1 && self.shape.is_none() && !tester.copies_may_share() && !tester.is_pair();
        if is_worth_reading && !has_idle_copies && scheduled.schedule.is_some() && observation.failures.is_empty() {
            self.learn(setup.to_repeat(&observation), &scheduled.outline, held);
        }
        Ok(observation)
    }

    fn learn(&mut self, round: Setup, outline: &[Mark], held: Option<Held>) {
        self.later_runs_share |= outline.iter().any(|mark| mark.is_in_a_later_run);
        self.later_runs_write |= outline.iter().any(|mark| mark.is_in_a_later_run && mark.writes);
        self.later_runs_change_state |= outline::later_runs_change_state(outline);
        let may_hold = |mark: &Mark| {
            self.only_sites
                .as_ref()
                .is_none_or(|sites| sites.contains(&mark.site.into()) || mark.address & OUTSIDE != 0)
        };
        self.corpus.learn(round, outline, held, may_hold);
    }

    /// Runs the next round, as an experiment on these failures. The setup that comes back runs it again.
    pub fn look_for(&mut self, tester: &mut Tester, ids: &[EntryId]) -> Result<(Setup, Observation), Stop> {
        let setup = self.next(tester).within(tester.steps_to_look_for(ids));
        let observation = self.run(tester, &setup, Purpose::Examine(ids))?;
        Ok((setup.to_repeat(&observation), observation))
    }
}
