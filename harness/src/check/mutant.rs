//! One mutant's check, as a value that can be paused: a search of each test that reaches it, until one fails.
//!
//! It runs no control and tries no excuse. The test's own check has had those, and its rounds keep to what that found.
//!
//! A failure counts if the same schedule passes with no mutation. That one round takes the place of every excuse.

use super::sites::Sites;
use super::token::Token;
use super::{case_of, neighbours};
use crate::ledger::{Alone, Entry, EntryId, FailedRound, Purpose, SearchRecord};
use crate::model::{Change, Engine, Failure, Kind, Mutant, Rule, Stop};
use crate::plan::{Job, Plan};
use crate::profile::{Profile, Restrictions};
use crate::round::{ProcessRunner, Runner, Worker, aim_at, without_closures};
use crate::search::Search;
use crate::search::explore::Explore;
use crate::triage::Case;
use std::sync::Arc;
use std::time::Duration;

/// Each test first gets one part in so many of the work that its own search had, and these rounds at the least.
const FIRST_SHARE: u32 = 40;
const FIRST_ROUNDS: u64 = 6;
/// Then they take turns, until together they have had one test's budget. Much less would go to changing launchers.
const ONE_TURN: Duration = Duration::from_millis(100);

const LEAST_TIMEOUT: Duration = Duration::from_secs(2);
const RUNS_IN_A_TIMEOUT: u32 = 10;

/// What a test's check has learned of the unchanged code.
pub struct Survey {
    pub sites: Sites,
    profile: Profile,
    restrictions: Restrictions,
    alone: Alone,
    /// Those that were set aside, for another reason than a long stall.
    failures: Vec<Failure>,
    /// Of its search.
    work: Duration,
}

impl Survey {
    pub(super) fn of(plan: &Plan, job: &Job, case: &mut Case, worker: &mut Worker) -> Option<Self> {
        let sites = Sites::read(plan, job, &[&case.ledger.callers.take()?], &mut worker.debug);
        let entries = case.ledger.entries().map(|(_, entry)| entry);
        let failures = entries.filter(|entry| entry.excuse().is_none_or(|excuse| excuse.rule != Rule::Margin));
        Some(Self {
            sites,
            profile: case.profile.clone(),
            restrictions: case.restrictions.clone(),
            alone: case.ledger.alone.clone(),
            failures: failures.map(|entry| entry.failure.clone()).collect(),
            work: case.ledger.searches.iter().map(|search| search.work.price).sum(),
        })
    }

    pub fn has_met_at(&self, mutant: &Mutant) -> bool {
        self.sites.reached.get(&mutant.site).is_some_and(|reached| reached.has_met)
    }
}

/// A wake can be missed where no threads meet, since a task may wake itself.
fn is_likely(survey: &Survey, mutant: &Mutant) -> bool {
    survey.has_met_at(mutant) || mutant.change == Change::LostWake
}

/// A failure that the unchanged code does not have.
pub struct Catch<'a> {
    pub job: &'a Job,
    pub failure: Failure,
    pub token: Token,
}

pub struct MutantCheck<'a> {
    pub mutant: &'a Mutant,
    /// The likeliest come last.
    not_begun: Vec<(&'a Job, &'a Survey)>,
    trials: Vec<Trial<'a>>,
    /// Of the turns that its tests have taken.
    work: Duration,
    pub catch: Option<Catch<'a>>,
    /// Why one of its tests could not be searched.
    pub fault: Option<String>,
}

impl<'a> MutantCheck<'a> {
    /// A `try_lock` can show an open lock even where the order is fixed, so that gets one round of every test.
    pub fn new(mutant: &'a Mutant, mut tests: Vec<(&'a Job, &'a Survey)>) -> Self {
        tests.retain(|(_, survey)| is_likely(survey, mutant) || mutant.change == Change::OpenLock);
        tests.sort_by_key(|(_, survey)| (!survey.has_met_at(mutant), !survey.profile.starts_threads, survey.work));
        tests.reverse();
        Self { mutant, not_begun: tests, trials: Vec::new(), work: Duration::ZERO, catch: None, fault: None }
    }

    pub fn has_had_its_first_rounds(&self) -> bool {
        self.not_begun.is_empty()
    }

    pub fn tests_searched(&self) -> usize {
        self.trials.len()
    }

    pub fn rounds(&self) -> u64 {
        self.trials.iter().map(|trial| trial.record.rounds).sum()
    }

    pub fn is_done(&self) -> bool {
        self.catch.is_some() || self.not_begun.is_empty() && self.next_turn().is_none()
    }

    fn next_turn(&self) -> Option<usize> {
        let has_work_left = |settings: &crate::plan::Settings| settings.rounds.is_some() || self.work < settings.budget;
        let open =
            self.trials.iter().enumerate().filter(|(_, trial)| !trial.is_done && has_work_left(&trial.job.settings));
        open.min_by_key(|(_, trial)| trial.turns).map(|(index, _)| index)
    }

    /// Gives one test its first rounds, or one more turn. The error is that `--max-time` has cut that short.
    pub fn advance(&mut self, seed: u64, worker: &mut Worker) -> Result<(), Stop> {
        let (index, work, rounds) = match (self.not_begun.pop(), self.next_turn()) {
            (Some((job, survey)), _) => {
                self.trials.push(Trial::new(job, survey, self.mutant, seed));
                match is_likely(survey, self.mutant) {
                    true => (self.trials.len() - 1, survey.work / FIRST_SHARE, FIRST_ROUNDS),
                    false => (self.trials.len() - 1, Duration::ZERO, 1),
                }
            }
            (None, Some(index)) => (index, ONE_TURN, 1),
            (None, None) => return Ok(()),
        };
        let trial = &mut self.trials[index];
        let (before, is_a_turn) = (trial.record.work.amount(), trial.turns > 0);
        let ended = trial.search_for(work, rounds, worker);
        trial.is_done |= !is_likely(trial.survey, self.mutant);
        self.work += if is_a_turn { trial.record.work.amount().saturating_sub(before) } else { Duration::ZERO };
        match ended {
            Ok(catch) => self.catch = catch,
            Err(stop @ Stop::OutOfTime { .. }) => return Err(stop),
            Err(stop) => (trial.is_done, self.fault) = (true, Some(format!("{}: {stop}", trial.job.id))),
        }
        Ok(())
    }

    /// The clock has ended a search, so another run may go further.
    pub fn has_met_the_backstop(&self) -> bool {
        self.trials.iter().any(|trial| trial.record.work.is_mispriced())
    }
}

/// The search of one test.
struct Trial<'a> {
    job: &'a Job,
    survey: &'a Survey,
    case: Case<'a>,
    search: Explore,
    record: SearchRecord,
    /// Failures that the unchanged code has too.
    not_the_mutants: Vec<EntryId>,
    turns: u32,
    is_done: bool,
}

impl<'a> Trial<'a> {
    fn new(job: &'a Job, survey: &'a Survey, mutant: &Mutant, seed: u64) -> Self {
        let mut case = case_of(job, seed);
        let mutation = survey.sites.mutations.get(mutant).cloned().map(Arc::new);
        case.restrictions = Restrictions { mutation, ..survey.restrictions.clone() };
        (case.profile, case.ledger.alone) = (survey.profile.clone(), survey.alone.clone());
        let aims = Vec::from_iter(
            survey.sites.reached.get(&mutant.site).map(|reached| aim_at(without_closures(&reached.function))),
        );
        let (search, record) = (Explore::new(case.subject(), &aims), SearchRecord::new(Engine::Explore));
        Self { job, survey, case, search, record, not_the_mutants: Vec::new(), turns: 0, is_done: false }
    }

    /// Goes on for so much work, and so many rounds at the least.
    fn search_for(&mut self, work: Duration, rounds: u64, worker: &mut Worker) -> Result<Option<Catch<'a>>, Stop> {
        let _lock = neighbours::lock_for(self.job, &self.case.profile)?;
        // Many mutants hang, and the usual timeout allows for a test whose time is not known.
        let (mut job, run_time) = (self.job.clone(), self.survey.profile.baseline.run_time.unwrap_or_default());
        job.settings.timeout = job.settings.timeout.min(LEAST_TIMEOUT + RUNS_IN_A_TIMEOUT * run_time);
        let runner = &mut ProcessRunner::new(&job, None, worker);
        let (until, least) = (self.record.work.amount() + work, self.record.rounds + rounds);
        self.turns += 1;
        while !self.is_done
            && (self.record.work.amount() < until || self.record.rounds < least || self.search.owes_a_whole_round())
        {
            if let Some(catch) = self.run_a_round(runner)? {
                return Ok(Some(catch));
            }
            self.is_done = match self.job.settings.rounds {
                Some(exact) => self.record.rounds >= exact.into(),
                None => self.search.has_had_enough(self.case.subject(), &self.record).is_some(),
            };
        }
        Ok(None)
    }

    fn run_a_round(&mut self, runner: &mut dyn Runner) -> Result<Option<Catch<'a>>, Stop> {
        let (case, record) = (&mut self.case, &mut self.record);
        let (mut setup, before) = (self.search.next(case.subject(), record), case.ledger.work);
        setup.scheduling.notes_callers = false;
        let observation = case.lab(runner).run(&setup, Purpose::Search(Engine::Explore, record.rounds + 1))?;
        case.profile.absorb(&observation);
        (record.rounds, record.runs) = (record.rounds + 1, record.runs + observation.runs);
        record.work += case.ledger.work - before;
        self.search.learn(case.subject(), &setup, &observation, record);
        for id in case.ledger.ids_where(Entry::is_open) {
            let Some(failure) = self.case.lab(runner).sighting_of(id, &observation).cloned() else { continue };
            let round = FailedRound::new(&setup, &observation);
            if !self.not_the_mutants.contains(&id) && self.is_the_mutants(id, &round, runner)? {
                let token = Token::of_round(self.job, &round.setup, &failure);
                return Ok(Some(Catch { job: self.job, failure, token }));
            }
        }
        Ok(None)
    }

    /// If this round cannot tell, the next that has the failure is asked.
    fn is_the_mutants(&mut self, id: EntryId, round: &FailedRound, runner: &mut dyn Runner) -> Result<bool, Stop> {
        let failure = &self.case.ledger[id].failure;
        let change = round.setup.scheduling.mutation.as_ref().map(|mutation| mutation.mutant.change);
        // Out of control, a thread unlocks the real lock, which it never took.
        let may_be_ours = round.left_control && change == Some(Change::OpenLock) && !failure.is_detected();
        let is_known = self.survey.failures.iter().any(|known| known.is_like(failure));
        if may_be_ours || is_known || self.case.lists.suppression_of(failure).is_some() {
            return Ok(false);
        }
        let is_a_timeout = failure.kind == Kind::Timeout;
        let lab = &mut self.case.lab(runner);
        // One timeout may be a busy machine's doing.
        if is_a_timeout && !lab.shows(id, &round.setup)? {
            return Ok(false);
        }
        let comes_unchanged = lab.shows(id, &round.setup.with(|scheduling| scheduling.mutation = None))?;
        self.not_the_mutants.extend(comes_unchanged.then_some(id));
        Ok(!comes_unchanged)
    }
}
