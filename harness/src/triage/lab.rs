//! The one way to run a round of a test. Whatever fails there is in the ledger before the caller hears of it.

use crate::ledger::{Entry, EntryId, Ledger, Purpose, Sighting};
use crate::model::{Apart, Failure, Nature, Rule, Stop, Work};
use crate::plan::Settings;
use crate::profile::{Profile, Restrictions, Subject, price_of};
use crate::round::{Observation, Runner, STEP_LIMIT, Setup, steps_to_meet_again};
use crate::search::explore::Guided;
use crate::suite::Lists;
use crate::text::{count, one_line};
use std::time::Duration;

/// Of a round that something outside keeps killing.
const MOST_TRIES: u32 = 3;

/// All that is known of one test, or of one pair.
pub struct Case<'a> {
    pub settings: Settings,
    pub lists: Lists<'a>,
    pub profile: Profile,
    pub restrictions: Restrictions,
    pub ledger: Ledger,
}

impl Case<'_> {
    pub fn subject(&self) -> Subject<'_> {
        let Self { settings, profile, restrictions, ledger, .. } = self;
        let (apart, alone) = (&restrictions.apart, &ledger.alone);
        Subject { settings, profile, restrictions, apart, alone, is_pair: ledger.partner.is_some() }
    }

    pub fn lab<'l>(&'l mut self, runner: &'l mut dyn Runner) -> Lab<'l> {
        let Self { settings, lists, profile, restrictions, ledger } = self;
        Lab { runner, lists: *lists, settings, profile, restrictions, apart: restrictions.apart.clone(), ledger }
    }

    /// Its rounds keep apart just what the entry's round did, so that they can show the same failure.
    pub fn lab_for<'l>(&'l mut self, id: EntryId, runner: &'l mut dyn Runner) -> Lab<'l> {
        let mut lab = self.lab(runner);
        lab.apart.tmpdir |= lab.ledger[id].round.setup.apart.tmpdir;
        lab.apart.resources = lab.ledger[id].kept_apart().to_vec();
        lab
    }
}

/// A case on loan to an experiment, which can add evidence to the ledger and change nothing else.
pub struct Lab<'l> {
    runner: &'l mut dyn Runner,
    pub lists: Lists<'l>,
    pub settings: &'l Settings,
    pub profile: &'l Profile,
    pub restrictions: &'l Restrictions,
    pub apart: Apart,
    pub ledger: &'l mut Ledger,
}

/// The work that an experiment may spend.
#[derive(Clone, Copy)]
pub struct Allowance {
    since: Work,
    most: Duration,
}

impl Lab<'_> {
    pub fn subject(&self) -> Subject<'_> {
        let Self { settings, profile, restrictions, apart, ledger, .. } = self;
        Subject { settings, profile, restrictions, apart, alone: &ledger.alone, is_pair: ledger.partner.is_some() }
    }

    pub fn run(&mut self, setup: &Setup, purpose: Purpose) -> Result<Observation, Stop> {
        let (first_new, mut setup, mut tries) = (self.ledger.next_id(), setup.clone(), 0);
        // A conflict whose experiments were cut short would show as a race, which its xfail entry does not cover.
        let may_be_cut = matches!(purpose, Purpose::Search(..)) || !self.ledger.awaits_judging();
        setup.has_a_new_launcher |= self.ledger.alone.needs_new_launchers == Some(true);
        while tries < MOST_TRIES {
            setup.scheduling.reuses_process &= self.subject().may_reuse_processes();
            let observation = self.runner.run(&setup, &self.profile.baseline, may_be_cut)?;
            log_round(&setup, purpose, &observation);
            let (test_has_threads, test_catches_panics) =
                (self.profile.can_race_alone(), self.profile.only_draws_scenarios());
            let round =
                Sighting { setup: &setup, purpose, observation: &observation, test_has_threads, test_catches_panics };
            self.ledger.enter(&round, &self.profile.baseline, self.lists);
            let paid = observation.scheduled.set_up.filter(|set_up| self.ledger.set_ups.note(set_up.key));
            self.ledger.work += price_of(&setup, &observation, paid, self.profile, self.settings.timeout);
            if let Some(stop) = observation.stop {
                return Err(stop);
            } else if observation.was_interrupted {
                // Its failures count, but what it lacks is no evidence. It gets a process of its own.
                continue;
            }
            tries += 1;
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

    /// Runs a search's next round, as an experiment on these failures. The setup that comes back runs it again.
    pub fn look_for(&mut self, ids: &[EntryId], search: &mut Guided) -> Result<(Setup, Observation), Stop> {
        let setup = search.next(self.subject()).within(self.steps_to_look_for(ids));
        let observation = self.run(&setup, Purpose::Examine(ids))?;
        search.learn(self.subject(), &setup, &observation);
        Ok((setup.to_repeat(&observation), observation))
    }

    pub fn sighting_of<'o>(&self, id: EntryId, observation: &'o Observation) -> Option<&'o Failure> {
        observation.all_failures().find(|failure| self.is_the_same(id, failure))
    }

    /// The seed of the kit's scenario in which the round had this failure, and how many calls that has.
    pub fn scenario_of(&self, id: EntryId, observation: &Observation) -> Option<(u64, u32)> {
        let mut detected = observation.detected.iter().zip(&observation.kit.scenarios_of_detected);
        detected.find(|(failure, _)| self.is_the_same(id, failure)).map_or(observation.kit.scenario, |(_, its)| *its)
    }

    pub fn is_the_same(&self, id: EntryId, failure: &Failure) -> bool {
        self.ledger.is_the_same(id, failure, self.lists)
    }

    /// An entry for the same failure as this one, which may be itself, of which this holds.
    pub fn twin(&self, id: EntryId, holds: impl Fn(&Entry) -> bool) -> Option<&Entry> {
        let is_a_twin = |other: EntryId| self.is_the_same(other, &self.ledger[id].failure);
        self.ledger.entries().find(|(other, entry)| holds(entry) && is_a_twin(*other)).map(|(_, entry)| entry)
    }

    /// The step limit of a round that looks for these failures. A long test may have failed early in its run, and
    /// one round that follows it to its end would use an experiment's whole allowance. Real threads do not tell how early.
    pub fn steps_to_look_for(&self, ids: &[EntryId]) -> u64 {
        let needed = |id: &EntryId| {
            let scheduled = self.twin(*id, |entry| entry.round.setup.is_scheduled());
            steps_to_meet_again(scheduled.map_or(self.profile.steps, |entry| entry.round.steps))
        };
        ids.iter().map(needed).max().filter(|_| self.profile.is_long()).unwrap_or(STEP_LIMIT)
    }

    /// So many times the test's allowance, from now on.
    pub fn allow(&self, times: f64) -> Allowance {
        let most = Duration::try_from_secs_f64(self.subject().allowance().as_secs_f64() * times);
        Allowance { since: self.ledger.work, most: most.unwrap_or(Duration::MAX) }
    }

    pub fn has_left(&mut self, Allowance { since, most }: Allowance) -> bool {
        !self.ledger.has_spent(self.ledger.work - since, most)
    }
}

fn log_round(setup: &Setup, purpose: Purpose, observation: &Observation) {
    let why = || match purpose {
        Purpose::Search(engine, number) => format!("{engine} round {number}"),
        Purpose::Examine([]) | Purpose::ExamineFromRun([], _) => "control".to_owned(),
        Purpose::Examine([first, ..]) | Purpose::ExamineFromRun([first, ..], _) => {
            format!("experiment on failure {first}")
        }
    };
    let outcome = || match (observation.all_failures().next(), &observation.scheduled.left_control) {
        (Some(failure), _) => format!("{}: {}", failure.kind, one_line(failure.headline())),
        (None, Some(reason)) => format!("passed, but left control: {reason}"),
        (None, None) if observation.was_interrupted => "was cut off".to_owned(),
        (None, None) if observation.scheduled.met_step_limit => "met the step limit".to_owned(),
        (None, None) => "passed".to_owned(),
    };
    let (runs, time) = (count(observation.runs, "run"), observation.elapsed);
    tracing::debug!("{} ({setup}): {runs} in {time:.1?}: {}", why(), outcome());
}
