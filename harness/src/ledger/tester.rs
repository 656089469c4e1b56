//! The one way to run a round of a test. Whatever fails there is in the ledger before the caller hears of it.

use super::entry::FailedRound;
use super::{Entry, EntryId, Ledger};
use crate::model::{
    Engine, Failure, Flavor, Footprint, FoundBy, Gap, MemoryModel, Nature, NotChecked, Rule, Shape, Stop,
};
use crate::plan::Settings;
use crate::protocol::ClockMode;
use crate::round::{Baseline, Observation, Runner, STEP_LIMIT, Setup, steps_to_meet_again};
use crate::suite::Lists;
use crate::text::{count, one_line};
use std::time::{Duration, Instant};

/// Of a round that something outside keeps killing.
const MOST_TRIES: u32 = 3;

pub struct Tester<'a> {
    runner: &'a mut dyn Runner,
    began: Instant,
    /// How not-checked entries name the test.
    pub name: String,
    pub settings: &'a Settings,
    pub lists: Lists<'a>,
    pub ledger: Ledger,
    pub baseline: Baseline,
    /// None where the test cannot run under the scheduler.
    pub footprint: Option<Footprint>,
    pub conditions: Conditions,
    /// Digests of the functions in which a switch has failed the test before.
    pub aims: Vec<u16>,
    pub pursuit: Pursuit,
    /// When it has to make way for tests that have had no round yet.
    pub slice_ends: Option<Instant>,
}

/// How the engines may run the test without drawing a failure of our own making. Triage sets these.
#[derive(Clone, Debug)]
pub struct Conditions {
    /// The test's own, so that no other test's presence changes its rounds.
    pub seed: u64,
    pub most_copies: u32,
    /// The most runs that one copy has been tried for in one process.
    pub runs_tried_alone: u32,
    /// The most that were asked of it under the scheduler, whether or not it got through them.
    pub runs_rehearsed: u32,
    /// No process may hold a second run of it.
    pub is_once_only: bool,
    pub clock: ClockMode,
    pub real_cores: bool,
    pub can_be_scheduled: bool,
    pub reuses_processes: bool,
}

/// How `explore` looks for a failure that is known from a token.
#[derive(Default)]
pub struct Pursuit {
    /// These come before its own rounds.
    pub schedules: Vec<Setup>,
    /// Its budget does not end it before this round.
    pub least_rounds: u64,
    /// Its guesses do not end it before this round.
    pub wanted_rounds: u64,
}

impl Conditions {
    pub fn new(seed: u64) -> Self {
        let (most_copies, clock) = (u32::MAX, ClockMode::Hurried);
        Self {
            seed,
            most_copies,
            runs_tried_alone: 1,
            runs_rehearsed: 0,
            is_once_only: false,
            clock,
            real_cores: false,
            can_be_scheduled: true,
            reuses_processes: true,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// One of an engine's own rounds, counted from one.
    Search(Engine, u64),
    /// A control or an experiment. Where it brings about one of these entries' failures, that is the same entry.
    Examine(&'a [EntryId]),
}

impl<'a> Tester<'a> {
    pub fn new(runner: &'a mut dyn Runner, name: &str, settings: &'a Settings, lists: Lists<'a>, seed: u64) -> Self {
        Self {
            runner,
            began: Instant::now(),
            name: name.to_owned(),
            settings,
            lists,
            ledger: Ledger::default(),
            baseline: Baseline::default(),
            footprint: None,
            aims: Vec::new(),
            pursuit: Pursuit::default(),
            slice_ends: None,
            conditions: Conditions {
                is_once_only: (settings.threads, settings.runs) == (1, 1),
                ..Conditions::new(seed)
            },
        }
    }

    /// For a check that was under way before this tester was made.
    pub fn since(self, began: Instant) -> Self {
        Self { began, ..self }
    }

    pub fn run(&mut self, setup: &Setup, purpose: Purpose) -> Result<Observation, Stop> {
        let first_new = self.ledger.next_id();
        let mut tries = 0;
        while tries < MOST_TRIES {
            let slice_ends = self.slice_ends.filter(|_| self.can_make_way());
            if slice_ends.is_some_and(|end| Instant::now() + self.least_time_of(setup) >= end) {
                return Err(Stop::Error(crate::interrupt::MADE_WAY.to_owned()));
            }
            self.baseline.cut_off = slice_ends.filter(|_| !self.may_leave_a_file());
            let observation = self.runner.run(setup, &self.baseline)?;
            log_round(setup, purpose, &observation);
            self.enter(setup, purpose, &observation);
            if observation.was_interrupted {
                // Its failures count, but what it lacks is no evidence. The runner says if the check has to end.
                continue;
            }
            tries += 1;
            if let Some(reason) = observation.needs_own_process.filter(|_| !self.conditions.is_once_only) {
                self.conditions.is_once_only = true;
                self.not_checked(Gap::OneCopy, format!("{} beside copies of itself", self.name), reason);
            }
            if observation.failures.iter().all(|failure| failure.nature != Nature::Killed) {
                let killed = self.ledger.ids_where(|entry| entry.failure.nature == Nature::Killed);
                for id in killed.into_iter().filter(|id| *id >= first_new) {
                    self.ledger.confirm(id, Rule::Killed, "the test did not send the signal, and the next try lived");
                }
                return Ok(observation);
            }
        }
        Err(Stop::Error(format!("a signal from outside killed a round {MOST_TRIES} times in a row")))
    }

    /// A failure is never left half examined.
    fn can_make_way(&self) -> bool {
        self.ledger.entries.is_empty() && self.footprint.is_some()
    }

    /// If a round were cut off. A footprint that was cut short may lack a file that comes late in the test.
    fn may_leave_a_file(&self) -> bool {
        self.footprint.as_ref().is_some_and(Footprint::writes_outside) || self.baseline.footprint_cut_after.is_some()
    }

    /// Under the scheduler a test may skip its waits, or meet a step limit.
    fn least_time_of(&self, setup: &Setup) -> Duration {
        self.baseline.run_time.filter(|_| !setup.is_scheduled()).unwrap_or_default() * setup.shape.runs
    }

    /// A round that is about no failure in particular.
    pub fn observe(&mut self, setup: &Setup) -> Result<Observation, Stop> {
        self.run(setup, Purpose::Examine(&[]))
    }

    /// Runs a round, and returns the entry's failure if that came again.
    pub fn provoke(&mut self, id: EntryId, setup: &Setup) -> Result<Option<Failure>, Stop> {
        let observation = self.run(setup, Purpose::Examine(&[id]))?;
        Ok(self.sighting_of(id, &observation).cloned())
    }

    pub fn shows(&mut self, id: EntryId, setup: &Setup) -> Result<bool, Stop> {
        Ok(self.provoke(id, setup)?.is_some())
    }

    pub fn sighting_of<'o>(&self, id: EntryId, observation: &'o Observation) -> Option<&'o Failure> {
        observation.all_failures().find(|failure| self.is_the_same(id, failure))
    }

    pub fn is_the_same(&self, id: EntryId, failure: &Failure) -> bool {
        let known = &self.ledger[id].failure;
        known.is_like(failure) && failure.nature != Nature::Killed && !self.lists.tell_apart(known, failure)
    }

    fn enter(&mut self, setup: &Setup, purpose: Purpose, observation: &Observation) {
        let is_alone = setup.shape.copies == 1 && !self.is_pair() && !setup.is_handicapped();
        let has_threads = observation.started_threads || self.baseline.starts_threads || setup.flavor == Flavor::Loom;
        let (found_by, round_number, subjects) = match purpose {
            Purpose::Search(engine, number) => (FoundBy::Engine(engine), number, &[][..]),
            Purpose::Examine(subjects) => match setup.flavor {
                Flavor::Plain if setup.shape.copies == 1 && !self.is_pair() => (FoundBy::Control, 1, subjects),
                flavor => (FoundBy::Engine(flavor.engine()), self.ledger.rounds_of(flavor.engine()).max(1), subjects),
            },
        };
        let (first_new, mut leader) = (self.ledger.next_id(), None);
        for failure in observation.all_failures() {
            let sighting = Entry {
                round_number,
                found_after: self.began.elapsed(),
                follows: leader.filter(|_| !failure.is_detected()),
                came_alone: is_alone,
                came_without_threads: is_alone && !has_threads,
                came_in_a_lone_run: is_alone && failure.run.unwrap_or(0) == 0,
                ..Entry::new(failure.clone(), found_by, FailedRound::new(setup, observation))
            };
            let id = match subjects.iter().find(|id| self.is_the_same(**id, failure)) {
                Some(id) => {
                    self.ledger.entries[id.0].absorb(&sighting);
                    *id
                }
                None => self.count_or_add(sighting, first_new, matches!(purpose, Purpose::Search(..))),
            };
            leader = leader.or(Some(id));
        }
        self.note_thread_panics(setup, observation);
        for (gap, reason) in &observation.scheduled.blind_spots {
            if !self.ledger.not_checked.iter().any(|known| known.reason == *reason) {
                self.not_checked(*gap, format!("some data races of {}", self.name), reason);
            }
        }
    }

    /// `first_new` is the first entry that this round made, if it made any.
    fn count_or_add(&mut self, sighting: Entry, first_new: EntryId, counts: bool) -> EntryId {
        let takes_it = |(id, known): &(EntryId, &Entry)| {
            let is_its_twin = *id >= first_new
                && known.failure.message == sighting.failure.message
                && known.failure.stands_for(&sighting.failure);
            (is_its_twin || known.can_count(&sighting)) && !self.lists.tell_apart(&known.failure, &sighting.failure)
        };
        let Some((id, _)) = self.ledger.entries().find(takes_it) else { return self.ledger.add(sighting) };
        let known = &mut self.ledger.entries[id.0];
        known.count += u64::from(counts);
        known.absorb(&sighting);
        known.prefer(sighting);
        id
    }

    /// Under `cargo test` too, a panic on a thread that nobody joins fails nothing.
    fn note_thread_panics(&mut self, setup: &Setup, observation: &Observation) {
        if !observation.failures.is_empty() || setup.is_handicapped() {
            return;
        }
        for panic in &observation.thread_panics {
            if self.baseline.deliberate_panics.contains(&panic.location) {
                continue;
            } else if setup.flavor == Flavor::Plain && setup.shape == Shape::ONCE {
                self.baseline.deliberate_panics.push(panic.location.clone());
                continue;
            }
            let at = panic.location.as_ref().map(|location| format!(" at {location}")).unwrap_or_default();
            let start = format!("a thread panicked{at}, and the test did not notice");
            if !self.ledger.has_a_note_that_starts(&start) {
                self.ledger.note(format!("{start}: {}", panic.headline()));
            }
        }
    }

    pub fn is_pair(&self) -> bool {
        self.ledger.partner.is_some()
    }

    pub fn can_be_scheduled(&self) -> bool {
        self.conditions.can_be_scheduled && self.runner.has(Flavor::Explore)
    }

    /// As far as its footprint tells.
    pub fn copies_may_share(&self) -> bool {
        self.footprint.as_ref().is_none_or(Footprint::is_shared_by_copies)
    }

    /// The kit starts all the threads that the test needs.
    pub fn needs_no_copy(&self) -> bool {
        self.baseline.starts_own_copies && !self.is_pair()
    }

    pub fn starts_threads(&self) -> bool {
        self.baseline.starts_threads || self.footprint.as_ref().is_some_and(|footprint| footprint.starts_threads)
    }

    /// Cuts a shape down to what the test is known to bear, so that no round fails only for its size.
    pub fn fit(&self, shape: Shape) -> Shape {
        let most_runs = match &self.ledger.alone.limit {
            _ if self.conditions.is_once_only && !self.is_pair() => 1,
            Some(limit) => limit.good_for,
            None if self.copies_may_share() => self.conditions.runs_tried_alone,
            None => u32::MAX,
        };
        shape.within(if self.needs_no_copy() { 1 } else { self.conditions.most_copies }, most_runs)
    }

    /// One copy. In a pair, that runs each of the two tests.
    pub fn alone(&self, runs: u32) -> Shape {
        Shape::new(
            1,
            if self.is_pair() {
                2
            } else if self.conditions.is_once_only {
                1
            } else {
                runs
            },
        )
    }

    /// A round under the scheduler, in which each thread runs for as long as it can.
    pub fn scheduled(&self, shape: Shape, seed: u64) -> Setup {
        Setup::new(Flavor::Explore, shape, seed).with(|scheduling| {
            (scheduling.clock, scheduling.real_cores) = (self.conditions.clock, self.conditions.real_cores);
            // For other engines, the scheduler only takes footprints and names causes.
            let explores = self.settings.engines.contains(&Engine::Explore);
            scheduling.memory_model = if explores { self.settings.memory_model } else { MemoryModel::Sc };
            scheduling.varies_tasks = explores && self.settings.tasks;
        })
    }

    /// The unit in which experiments are given time. A small budget must not make them inconclusive.
    pub fn allowance(&self) -> Duration {
        self.settings.budget.max(Duration::from_secs(2))
    }

    /// The step limit of a round that looks for these failures. A long test may have failed early in its run, and
    /// one round that follows it to its end would use an experiment's whole time. A round that meets it shows nothing.
    pub fn steps_to_look_for(&self, ids: &[EntryId]) -> u64 {
        let affordable = (self.baseline.steps_per_second * self.allowance().as_secs_f64()) as u64;
        let needed = |id: &EntryId| {
            let sightings = self.ledger.entries.iter().filter(|entry| self.is_the_same(*id, &entry.failure));
            let scheduled = sightings.map(|entry| &entry.round).filter(|round| round.setup.is_scheduled());
            scheduled.map(|round| steps_to_meet_again(round.steps)).min().unwrap_or(affordable)
        };
        ids.iter().map(needed).max().filter(|_| self.baseline.is_long).unwrap_or(STEP_LIMIT)
    }

    /// How many runs fit into one round, if they took turns.
    pub fn runs_that_fit(&self) -> u32 {
        let is_exact = self.settings.rounds.is_some() || self.settings.runs_are_named;
        let room = if is_exact { 2 * self.allowance() } else { self.allowance() / 2 };
        room.div_duration_f64(self.baseline.run_time.unwrap_or_default()).min(u32::MAX.into()) as u32
    }

    /// As `runs_that_fit`, but a control leaves most of a slice of `--max-time` to the test's first rounds.
    pub fn runs_for_a_control(&self) -> u32 {
        let Some(end) = self.slice_ends else { return self.runs_that_fit() };
        let room = end.saturating_duration_since(Instant::now()) / 4;
        self.runs_that_fit().min(room.div_duration_f64(self.baseline.run_time.unwrap_or_default()) as u32)
    }

    pub fn not_checked(&mut self, gap: Gap, what: String, reason: impl Into<String>) {
        let item = NotChecked::new(gap, what, reason);
        tracing::debug!("not checked: {}", one_line(&format!("{}: {}", item.what, item.reason)));
        self.ledger.not_checked.push(item);
    }
}

fn log_round(setup: &Setup, purpose: Purpose, observation: &Observation) {
    let why = || match purpose {
        Purpose::Search(engine, number) => format!("{engine} round {number}"),
        Purpose::Examine([]) => "control".to_owned(),
        Purpose::Examine([first, ..]) => format!("experiment on failure {}", first.0 + 1),
    };
    let outcome = || match (observation.all_failures().next(), &observation.scheduled.left_control) {
        (Some(failure), _) => format!("{}: {}", failure.kind, one_line(failure.headline())),
        (None, Some(reason)) => format!("passed, but left control: {reason}"),
        (None, None) if observation.scheduled.met_step_limit => "met the step limit".to_owned(),
        (None, None) => "passed".to_owned(),
    };
    tracing::debug!(
        "{} ({setup}): {} in {:.1?}: {}",
        why(),
        count(observation.runs, "run"),
        observation.elapsed,
        outcome()
    );
}
