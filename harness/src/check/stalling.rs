//! Runs the search for a test's least stall a round at a time, after `explore`'s other rounds.

use crate::ledger::{Entry, EntryId, Margin, Purpose};
use crate::model::{Rule, Stop, Stopped, Work};
use crate::protocol::{ClockMode, Record};
use crate::round::{Observation, Runner, Setup};
use crate::search::stalls::{self, LONGEST_STALL, Stalls};
use crate::triage::{self, Case};
use crate::verdict;

/// Each pass may take one part in so many of the budget.
const SHARE_OF_SHORT_STALLS: u32 = 4;
const SHARE_OF_LONG_STALLS: u32 = 8;

pub struct Stalling {
    /// None until the moments are known.
    search: Option<Stalls>,
    has_tried_short_stalls: bool,
    /// The ledger's, when this pass began.
    work: Work,
}

impl Stalling {
    /// None if no stall could change the test's result.
    pub fn begin(case: &Case) -> Option<Self> {
        let subject = case.subject();
        let is_open =
            !case.ledger.alone.never_passed && !case.ledger.alone.fails_in_every_process() && !has_a_race(case);
        // The kit takes a call that is late for one that waits for good.
        let is_worth_it =
            (case.profile.uses_clock || case.profile.starts_children) && !subject.is_pair && !subject.needs_no_copy();
        (is_open && is_worth_it && case.restrictions.can_be_scheduled).then_some(Self {
            search: None,
            has_tried_short_stalls: false,
            work: case.ledger.work,
        })
    }

    /// Runs one more round. False if the search has ended instead.
    pub fn step(&mut self, case: &mut Case, runner: &mut dyn Runner) -> Result<bool, Stop> {
        let Some(search) = &mut self.search else {
            let survey = stalls::survey(case.subject());
            let observation = run(case, runner, &survey, &[])?;
            // A stall has to be all that makes the difference.
            let moments = if observation.failures.is_empty() { &observation.moments[..] } else { &[] };
            let survey = survey.within(crate::round::steps_to_meet_again(observation.scheduled.steps).max(STEPS));
            let longest = match survey.scheduling.clock {
                ClockMode::Hurried => LONGEST_STALL,
                // With real waits a stall takes its time, so it only has to outlast the test's own sleeps.
                ClockMode::Patient => {
                    LONGEST_STALL.min(2 * observation.scheduled.virtual_time).min(case.settings.budget / 2)
                }
            };
            self.search = Some(Stalls::new(stalls::rounds(&survey, moments), case.settings.short_timeout, longest));
            return Ok(true);
        };
        let (spent, budget) = (case.ledger.work - self.work, case.settings.budget);
        if has_a_race(case) {
            return Ok(false);
        } else if !self.has_tried_short_stalls {
            let may_go_on = !case.ledger.has_spent(spent, budget / SHARE_OF_SHORT_STALLS);
            if let Some(round) = may_go_on.then(|| search.next_short()).flatten() {
                return run(case, runner, &round, &[]).map(|_| true);
            } else if let Some(record) = case.ledger.searches.last_mut().filter(|_| search.has_short_stalls_left()) {
                record.stopped = Stopped::BudgetSpent;
            }
            (self.has_tried_short_stalls, self.work) = (true, case.ledger.work);
            return Ok(true);
        }
        let share = budget / SHARE_OF_LONG_STALLS;
        // Half a bisection would give too large a margin.
        let may_go_on = !case.ledger.has_spent(spent, if search.is_bisecting() { budget } else { share });
        if let Some(round) = may_go_on.then(|| search.next_long()).flatten() {
            let known = case.ledger.ids_where(is_beyond_the_margin);
            let observation = run(case, runner, &round, &known)?;
            let needs_the_stall = |failure| {
                let lab = case.ledger.entries().filter(|(id, _)| case.ledger.is_the_same(*id, failure, case.lists));
                lab.map(|(_, entry)| entry).any(is_beyond_the_margin)
            };
            search.learn(round, observation.failures.first().is_some_and(needs_the_stall));
            return Ok(true);
        }
        if let Some(least) = search.least() {
            describe(case, runner, least)?;
        }
        Ok(false)
    }
}

/// Enough for other threads to spin through the longest stall.
const STEPS: u64 = 20_000_000;

fn is_beyond_the_margin(entry: &Entry) -> bool {
    entry.excuse().is_some_and(|excuse| excuse.rule == Rule::Margin)
}

/// One that no list covers, so that nothing more can change the verdict.
fn has_a_race(case: &Case) -> bool {
    let is_listed = |entry: &Entry| case.lists.xfails.iter().any(|xfail| xfail.describes(&entry.failure));
    let mut standing = verdict::standing(&case.ledger, case.lists);
    !case.settings.searches_on && standing.any(|entry| !entry.is_a_conflict() && !is_listed(entry))
}

fn run(case: &mut Case, runner: &mut dyn Runner, setup: &Setup, known: &[EntryId]) -> Result<Observation, Stop> {
    let observation = case.lab(runner).run(setup, Purpose::Examine(known))?;
    triage::examine(case, runner)?;
    if case.ledger.awaits_judging() {
        triage::judge(case, runner)?;
    }
    Ok(observation)
}

/// Enters the margin, if its round fails again in a process of its own.
fn describe(case: &mut Case, runner: &mut dyn Runner, least: &Setup) -> Result<(), Stop> {
    let setup = least.with(|scheduling| scheduling.reuses_process = false);
    let known = case.ledger.ids_where(is_beyond_the_margin);
    let traced = run(case, runner, &setup.recording(Record::Trace), &known)?;
    let reliance = traced.trace.unwrap_or_default().reliance;
    case.ledger.margin = traced.failures.into_iter().next().map(|failure| Margin { setup, failure, reliance });
    Ok(())
}
