//! Runs one engine's search a round at a time, with triage after each, and says when it has run enough.

use super::pursuit::Pursuit;
use crate::ledger::{Entry, Purpose, SearchRecord};
use crate::model::{Engine, FoundBy, Gap, Nature, Stop, Stopped, Verdict, Work};
use crate::round::{Observation, Runner};
use crate::search::{self, Search};
use crate::suite::Xfail;
use crate::suite::values::Day;
use crate::triage::{self, Case, repeat};
use crate::verdict;
use std::time::Duration;

/// Of `explore`'s. A round of another engine has many more runs, and one is enough.
pub const FIRST_ROUNDS: u64 = 10;
/// After a finding, the least number of rounds in which a different one could still turn up.
const ROUNDS_AFTER_A_FINDING: u64 = 8;

pub struct Pace {
    pub engine: Engine,
    search: Box<dyn Search>,
    exact_rounds: Option<u32>,
    /// Of its record in the ledger, which is kept current in case the check ends early.
    index: usize,
    findings: usize,
    /// The rounds and the work until then.
    last_finding: Option<(u64, Duration)>,
    timed_out: bool,
    /// How many resources the copies were kept apart at, when the search last began.
    kept_apart: usize,
    /// Then no control has to show how many runs a process can bear.
    pub later_runs_only_read: bool,
}

impl Pace {
    /// None for an engine that has no search.
    pub fn begin(case: &mut Case, engine: Engine, exact_rounds: Option<u32>, pursuit: &Pursuit) -> Option<Self> {
        let (search, index) =
            (search::of(engine, case.subject(), &case.ledger.searches, &pursuit.aims)?, case.ledger.searches.len());
        case.ledger.searches.push(SearchRecord::new(engine));
        let (findings, last_finding, timed_out, later_runs_only_read) = Default::default();
        let kept_apart = case.restrictions.apart.resources.len();
        let pace = Self {
            engine,
            search,
            exact_rounds,
            index,
            findings,
            last_finding,
            timed_out,
            kept_apart,
            later_runs_only_read,
        };
        Some(Self { findings: pace.findings_in(case).count(), ..pace })
    }

    /// Runs one more round. False if the search has ended instead.
    pub fn step(&mut self, case: &mut Case, runner: &mut dyn Runner, pursuit: &Pursuit) -> Result<bool, Stop> {
        let kept_apart = case.restrictions.apart.resources.len();
        if std::mem::replace(&mut self.kept_apart, kept_apart) != kept_apart {
            // What lies behind a conflict gets a budget of its own.
            case.ledger.searches[self.index].work = Work::default();
            self.search.begin_again(case.subject(), &case.ledger.searches[self.index]);
        }
        if !self.later_runs_only_read {
            // The other engines have already scaled their rounds to the test's speed.
            let wanted = self.search.largest_shape(case.subject()).total();
            repeat::allow(&mut case.lab(runner), wanted, if self.engine == Engine::Explore { 0 } else { wanted })?;
            triage::examine(case, runner)?;
        }
        if let Some(stopped) = self.reason_to_stop(case, pursuit) {
            if self.engine == Engine::Explore && case.ledger.awaits_judging() && !case.ledger.alone.never_passed {
                // If that is a conflict, there is more to search behind it.
                return self.judge(case, runner).map(|()| true);
            }
            let record = &mut case.ledger.searches[self.index];
            tracing::debug!("{} stops after round {}: {stopped}", self.engine, record.rounds);
            (record.stopped, record.covered) = (stopped, self.search.covered());
            record.has_fewer_copies = case.restrictions.most_copies < case.settings.threads;
            return Ok(false);
        }
        let (record, before) = (&case.ledger.searches[self.index], case.ledger.work);
        let (setup, number) = (self.search.next(case.subject(), record), record.rounds + 1);
        let mut observation = case.lab(runner).run(&setup, Purpose::Search(self.engine, number))?;

        case.profile.absorb(&observation);
        case.ledger.runs += observation.runs;
        if setup.scheduling.notes_callers {
            case.ledger.callers.get_or_insert_default().absorb(std::mem::take(&mut observation.callers));
        }
        let record = &mut case.ledger.searches[self.index];
        (record.rounds, record.runs) = (number, record.runs + observation.runs);
        record.kept_apart = setup.apart.resources.len();
        (record.work, record.covered) = (record.work + (case.ledger.work - before), self.search.covered());
        if let Some(gap) = gap_in(&observation) {
            *record.gaps.entry(gap).or_default() += 1;
        }
        self.timed_out |= observation.timed_out;
        self.search.learn(case.subject(), &setup, &observation, &case.ledger.searches[self.index]);
        if self.engine == Engine::Explore {
            self.later_runs_only_read = self.search.later_runs_only_read(case.subject());
        }

        triage::examine(case, runner)?;
        let (findings, record) = (self.findings_in(case).count(), &case.ledger.searches[self.index]);
        if findings > std::mem::replace(&mut self.findings, findings) {
            self.last_finding = Some((record.rounds, record.work.price));
        }
        // The check cannot pause before that, and a search may go on for long behind a known failure.
        if self.last_finding.is_some() && self.has_looked_on(case) && !case.ledger.alone.never_passed {
            self.judge(case, runner)?;
        }
        Ok(true)
    }

    /// For a long test, which `explore` first follows only through its start.
    pub fn is_past_its_opening(&self, case: &Case) -> bool {
        let record = &case.ledger.searches[self.index];
        let has_opened = || record.rounds >= FIRST_ROUNDS || !self.search.next_is_short(case.subject(), record);
        self.engine == Engine::Explore && case.profile.is_long() && has_opened()
    }

    fn judge(&mut self, case: &mut Case, runner: &mut dyn Runner) -> Result<(), Stop> {
        triage::judge(case, runner)?;
        (self.findings, self.last_finding) = (self.findings_in(case).count(), None);
        Ok(())
    }

    /// What a control met by luck is still worth finding under the scheduler, for its replay.
    fn findings_in<'c>(&self, case: &'c Case) -> impl Iterator<Item = &'c Entry> + use<'c> {
        let takes_any = self.engine != Engine::Explore;
        let standing = verdict::standing(&case.ledger, case.lists);
        standing.filter(move |entry| takes_any || entry.found_by == FoundBy::Engine(Engine::Explore))
    }

    fn reason_to_stop(&mut self, case: &mut Case, pursuit: &Pursuit) -> Option<Stopped> {
        let record = &case.ledger.searches[self.index];
        let is_before = |round: u64| self.engine == Engine::Explore && record.rounds < round;
        if self.exact_rounds.is_some_and(|exact| record.rounds >= exact.into()) {
            return Some(Stopped::RanExactRounds);
        } else if self.timed_out {
            return Some(Stopped::TimedOut);
        } else if case.ledger.alone.fails_in_every_process()
            || self.engine == Engine::Explore && !case.restrictions.can_be_scheduled
        {
            return Some(Stopped::CannotGoOn);
        } else if self.exact_rounds.is_some() || record.rounds == 0 {
            return None;
        } else if self.has_found_enough(case) {
            return Some(Stopped::Failed);
        } else if is_before(pursuit.least_rounds) || self.search.owes_a_whole_round() {
            return None;
        }
        let (is_wanted, work, budget) = (is_before(pursuit.wanted_rounds), record.work, case.settings.budget);
        let enough = if is_wanted { None } else { self.search.has_had_enough(case.subject(), record) };
        let for_its_budget = if work.price >= budget { Stopped::BudgetSpent } else { Stopped::Backstop };
        enough.or_else(|| case.ledger.has_spent(work, budget).then_some(for_its_budget))
    }

    /// While only narrow xfail entries excuse the test, a different failure would still change its verdict. So would
    /// a race behind a conflict, and a round that passes, if none has. A lock cycle's deadlock would tell more than it.
    fn has_found_enough(&self, case: &Case) -> bool {
        let entries = || case.lists.xfails.iter().filter(|entry| !entry.has_expired(Day::today()));
        let is_decisive = |found: &Entry| {
            let may_cover = |entry: &Xfail| {
                let is_for_conflicts = entry.verdict == Some(Verdict::Conflict);
                entry.describes(&found.failure) && entry.with.is_none() && (found.is_a_conflict() || !is_for_conflicts)
            };
            let may_hide_a_race = self.engine == Engine::Explore && found.is_a_conflict();
            let may_come_true = found.failure.nature == Nature::LockCycle;
            !may_hide_a_race && !may_come_true && !entries().any(may_cover)
                || entries().any(|entry| entry.is_unconditional())
        };
        // Each scenario of an `api` check is a test of its own, and the commonest bug would hide the others.
        let has_other_scenarios = case.profile.only_draws_scenarios()
            && case.ledger.searches[self.index].work.price < case.settings.budget / 4;
        let goes_on = case.settings.searches_on || case.ledger.alone.never_passed || has_other_scenarios;
        !goes_on && self.has_looked_on(case) && self.findings_in(case).any(is_decisive)
    }

    fn has_looked_on(&self, case: &Case) -> bool {
        let record = &case.ledger.searches[self.index];
        self.last_finding.is_none_or(|(round, work)| {
            record.rounds >= round + round.max(ROUNDS_AFTER_A_FINDING)
                || record.work.price >= work + case.settings.budget / 20
        })
    }
}

fn gap_in(observation: &Observation) -> Option<(Gap, String)> {
    if observation.scheduled.met_step_limit {
        Some((Gap::StepLimit, "the test met the step limit before its end".to_owned()))
    } else if let Some(reason) = &observation.scheduled.left_control {
        Some((Gap::LeftControl, format!("the threads left the scheduler's control: {reason}")))
    } else if let Some(reason) = &observation.skipped {
        Some((Gap::SkippedItself, reason.clone()))
    } else {
        observation.was_halted.then(|| (Gap::HaltOnError, "TSAN_OPTIONS has `halt_on_error`".to_owned()))
    }
}
