//! Runs an engine's rounds, with triage after each, until it has run enough.

use super::budget::{self, Share};
use crate::ledger::{Entry, Purpose, SearchRecord, Tester};
use crate::model::{Engine, FoundBy, Gap, Stop, Stopped};
use crate::round::Observation;
use crate::search::{self, Sampler};
use crate::suite::values::Day;
use crate::triage::{self, repeat};
use crate::verdict;
use std::time::{Duration, Instant};

/// After a finding, the least number of rounds in which a different one could still turn up.
const ROUNDS_AFTER_A_FINDING: u64 = 8;

struct Pace {
    engine: Engine,
    exact_rounds: Option<u32>,
    share: Option<Share>,
    /// Of its entry in the ledger, which is kept current in case the check is interrupted.
    index: usize,
    began: Instant,
    /// What it may spend. That grows if it is lent time.
    budget: Duration,
    standing: usize,
    /// The rounds and the effort until then.
    last_finding: Option<(u64, Duration)>,
    timed_out: bool,
}

/// Goes on with the engine's search if `--max-time` has cut one short.
pub fn search(
    tester: &mut Tester,
    engine: Engine,
    exact_rounds: Option<u32>,
    share: Option<Share>,
) -> Result<(), Stop> {
    let Some(mut sampler) = search::sampler(engine, tester) else { return Ok(()) };
    let searches = &mut tester.ledger.searches;
    let index = searches.iter().position(|search| search.engine == engine && search.stopped == Stopped::OutOfTime);
    let index = index.unwrap_or_else(|| {
        searches.push(SearchRecord::new(engine));
        searches.len() - 1
    });
    let mut pace = Pace {
        engine,
        exact_rounds,
        share,
        index,
        began: Instant::now(),
        budget: if share.is_some() && !tester.settings.budget_is_named {
            Duration::MAX
        } else {
            tester.settings.budget
        },
        standing: verdict::standing(&tester.ledger, tester.lists).count(),
        last_finding: None,
        timed_out: false,
    };
    let stopped = loop {
        let (wanted, controls_began) = (sampler.largest_shape(tester).total(), Instant::now());
        if !pace.is_out_of_time(tester) {
            // The other engines have already scaled their rounds to the test's speed.
            repeat::allow(tester, wanted, if engine == Engine::Explore { 0 } else { wanted })?;
        }
        triage::examine(tester)?;
        // Controls do not count against the budget.
        pace.began += controls_began.elapsed();
        if let Some(stopped) = pace.reason_to_stop(tester, &*sampler) {
            break stopped;
        }
        let number = tester.ledger.searches[index].rounds + 1;
        let observation = sampler.run_round(tester, Purpose::Search(engine, number))?;
        pace.count(tester, &observation);
        triage::examine(tester)?;
        pace.look_for_a_new_finding(tester);
    };
    let search = &mut tester.ledger.searches[index];
    tracing::debug!("{engine} stops after round {}: {stopped}", search.rounds);
    (search.stopped, search.has_fewer_copies) = (stopped, tester.conditions.most_copies < tester.settings.threads);
    if exact_rounds.is_none() && share.is_none() {
        budget::give_back(pace.budget.saturating_sub(search.effort));
    }
    Ok(())
}

fn gap_in(observation: &Observation) -> Option<(Gap, String)> {
    if let Some(reason) = &observation.scheduled.left_control {
        Some((Gap::LeftControl, format!("the threads left the scheduler's control: {reason}")))
    } else if let Some(reason) = &observation.skipped {
        Some((Gap::SkippedItself, reason.clone()))
    } else if observation.scheduled.met_step_limit {
        Some((Gap::StepLimit, "the test met the step limit before its end".to_owned()))
    } else {
        observation.was_halted.then(|| (Gap::HaltOnError, "TSAN_OPTIONS has `halt_on_error`".to_owned()))
    }
}

impl Pace {
    fn count(&mut self, tester: &mut Tester, observation: &Observation) {
        let effort = budget::effort_of(tester, self.engine, observation);
        tester.ledger.runs += observation.runs;
        let search = &mut tester.ledger.searches[self.index];
        search.rounds += 1;
        search.effort += effort;
        if let Some(gap) = gap_in(observation) {
            *search.gaps.entry(gap).or_default() += 1;
        }
        self.timed_out |= observation.timed_out;
    }

    fn look_for_a_new_finding(&mut self, tester: &Tester) {
        let standing = verdict::standing(&tester.ledger, tester.lists).count();
        if standing > std::mem::replace(&mut self.standing, standing) {
            let search = &tester.ledger.searches[self.index];
            self.last_finding = Some((search.rounds, search.effort));
        }
    }

    fn is_out_of_time(&self, tester: &Tester) -> bool {
        self.share.is_some_and(|share| share.is_used(&tester.ledger.searches[self.index], &tester.ledger))
    }

    fn reason_to_stop(&mut self, tester: &Tester, sampler: &dyn Sampler) -> Option<Stopped> {
        let search = &tester.ledger.searches[self.index];
        let is_out_of_time = self.is_out_of_time(tester);
        let enough = if self.exact_rounds.is_some_and(|exact| search.rounds >= exact.into()) {
            Some(Stopped::RanExactRounds)
        } else if self.timed_out {
            Some(Stopped::TimedOut)
        } else if tester.ledger.alone.fails_in_every_process()
            || self.engine == Engine::Explore && !tester.can_be_scheduled()
        {
            Some(Stopped::CannotGoOn)
        } else if self.exact_rounds.is_some() || search.rounds == 0 {
            None
        } else if self.has_found_enough(tester, search, is_out_of_time) {
            Some(Stopped::Failed)
        } else if search.rounds < tester.settings.least_rounds.into() {
            None
        } else {
            let is_before = |round: u64| self.engine == Engine::Explore && search.rounds < round;
            if is_before(tester.pursuit.least_rounds) {
                return is_out_of_time.then_some(Stopped::OutOfTime);
            }
            let is_wanted = is_before(tester.pursuit.wanted_rounds);
            let enough = sampler.has_had_enough(tester, search).filter(|_| !is_wanted);
            enough.or_else(|| self.has_spent_its_budget(tester, sampler, search).then_some(Stopped::BudgetSpent))
        };
        enough.or(is_out_of_time.then_some(Stopped::OutOfTime))
    }

    fn has_spent_its_budget(&mut self, tester: &Tester, sampler: &dyn Sampler, search: &SearchRecord) -> bool {
        if search.effort >= self.budget && !tester.settings.budget_is_named && sampler.still_finds_new_behaviour() {
            self.budget += budget::borrow(tester.settings.budget, self.budget);
        }
        search.effort >= self.budget || self.began.elapsed() >= self.budget.saturating_mul(budget::MOST_SLOWDOWN)
    }

    /// While only narrow xfail entries excuse the test, a different failure would still change its verdict.
    fn has_found_enough(&self, tester: &Tester, search: &SearchRecord, is_out_of_time: bool) -> bool {
        // What a control met by luck is still worth finding under the scheduler, for its replay.
        let counts =
            |entry: &&Entry| self.engine != Engine::Explore || entry.found_by == FoundBy::Engine(Engine::Explore);
        let mut failures = verdict::standing(&tester.ledger, tester.lists).filter(counts).map(|entry| &entry.failure);
        let entries = || tester.lists.xfails.iter().filter(|entry| !entry.has_expired(Day::today()));
        let excuses_anything = entries().any(|entry| entry.is_unconditional());
        let may_be_covered = |failure| entries().any(|entry| entry.describes(failure) && entry.with.is_none());
        let is_settled = failures.any(|failure| excuses_anything || !may_be_covered(failure));
        let has_looked_on = self.last_finding.is_none_or(|(round, effort)| {
            search.rounds >= round + round.max(ROUNDS_AFTER_A_FINDING)
                || search.effort >= effort + tester.settings.budget / 20
        });
        is_settled && (has_looked_on || is_out_of_time) && !tester.settings.searches_on
    }
}
