//! Decides which scenarios run, and what a history that no order explains amounts to.
//!
//! Under racehorse a run is a few scenarios: racehorse repeats it, chooses the schedule, and shrinks a failure by naming
//! calls to leave out. Under plain `cargo test` this module does the repeating and shrinking, on real threads.

use super::history::{self, History, Outcome, Referee};
use super::order::{self, Alone, FailsAlone, Search};
use super::scenario::{self, Scenario, Signature, Size};
use super::subject::Subject;
use crate::host::{self, Plan, Stretch};
use crate::signal::Patience;
use crate::{Payload, abi};
use crate::{RUN_TIME, STRESS_TIME};
use std::time::{Duration, Instant};

/// Under plain `cargo test`.
const STRESS_SCENARIOS: u64 = 2_000;
/// These bound a control.
const CONTROL_TIME: Duration = Duration::from_millis(40);
const CONTROL_SCENARIOS: u64 = 200;
/// Before a failure is reported, its calls have to give the same results alone so many times.
const REPEATS_ALONE: usize = 24;

const NO_ORDER: &str = "not linearizable: no order of these calls gives these results when they run one at a time";
const HINT_FOR_A_HANG: &str = "the calls ran alone; one that may wait for another has to be a `blocking_op`";

enum Problem {
    /// The check cannot tell right from wrong.
    Unfit(String),
    FailsAlone(String),
    /// It holds the table of calls.
    NoOrder(String),
    Panic(Payload),
}

impl From<FailsAlone> for Problem {
    fn from(failure: FailsAlone) -> Self {
        Self::FailsAlone(failure.0)
    }
}

pub struct Checker<'s, 'a> {
    pub subject: &'s dyn Subject<'a>,
    pub model: Option<&'s dyn Subject<'a>>,
    pub signatures: &'s [Signature],
    pub size: Size,
}

impl<'s, 'a> Checker<'s, 'a> {
    #[track_caller]
    pub fn check(&self) {
        if let Some(obstacle) = scenario::obstacle(self.signatures, self.size) {
            host::refuse(&obstacle);
        }
        let _stretch = Stretch::of_the_kit();
        host::starts_own_copies();
        let plan = host::plan();
        let checked = match plan {
            None => self.control().and_then(|()| self.stress()),
            // Other scenarios in a later run could make a test that is broken look as if it only did not repeat.
            Some(plan) if plan.is_control && plan.seed > 0 => return,
            Some(plan) if plan.is_control => {
                host::announce(abi::SMALL, 0, &scenario::space(self.signatures, self.size).to_text());
                self.control()
            }
            Some(plan) => self.follow(plan),
        };
        if !matches!(checked, Err(Problem::Panic(_))) {
            host::announce(0, 0, "");
        }
        match checked {
            Ok(()) => {}
            Err(Problem::Panic(payload)) => std::panic::resume_unwind(payload),
            Err(Problem::NoOrder(table)) => panic!("{NO_ORDER}\n{table}"),
            Err(Problem::FailsAlone(message))
                if plan.is_some_and(|plan| plan.is_control) || self.control().is_err() =>
            {
                panic!("{message}")
            }
            // A panic that no control has would be taken for a race.
            Err(Problem::FailsAlone(message) | Problem::Unfit(message)) => host::refuse(&message),
        }
    }

    fn draw(&self, seed: u64) -> Scenario<'s> {
        Scenario::draw(self.signatures, self.size, seed)
    }

    fn named_by(&self, seed: u64) -> Option<Scenario<'s>> {
        match abi::calls_of(seed) {
            Some(calls) => Scenario::of_calls(self.signatures, self.size, calls),
            None => Some(self.draw(seed)),
        }
    }

    /// Runs scenarios with no second thread.
    fn control(&self) -> Result<(), Problem> {
        host::announce(0, 0, HINT_FOR_A_HANG);
        let began = Instant::now();
        for number in (0..CONTROL_SCENARIOS).take_while(|_| began.elapsed() < CONTROL_TIME) {
            let scenario = self.draw(number);
            self.compare_alone(&scenario, &Vec::from_iter(0..scenario.calls.len()))?;
        }
        Ok(())
    }

    fn follow(&self, plan: Plan) -> Result<(), Problem> {
        // Under the scheduler nothing may depend on the time, and a test that reads no clock is easier to judge.
        let began = (!plan.is_scheduled).then(Instant::now);
        for seed in (plan.seed..).take(plan.scenarios as usize) {
            let Some(whole) = self.named_by(seed) else { continue };
            let all_calls = whole.calls.len();
            let scenario = if plan.omitted == 0 { whole } else { whole.without(plan.omitted) };
            // No calls to leave out tells racehorse that shrinking has gone too far.
            let calls = if scenario.threads() > 1 { all_calls } else { 0 };
            host::announce(seed, calls, &scenario.to_string());
            self.run(&scenario)?;
            if began.is_some_and(|began| began.elapsed() > RUN_TIME) {
                break;
            }
        }
        Ok(())
    }

    fn stress(&self) -> Result<(), Problem> {
        let Some((mut scenario, mut problem)) = self.first_problem(|number| self.draw(number)) else { return Ok(()) };
        for index in (0..scenario.calls.len()).rev() {
            let smaller = scenario.without(1 << index);
            if matches!(problem, Problem::NoOrder(_)) && smaller.threads() > 1 {
                (scenario, problem) = self.first_problem(|_| smaller.clone()).unwrap_or((scenario, problem));
            }
        }
        if let Problem::Panic(_) = problem {
            eprintln!("{scenario}");
        }
        Err(problem)
    }

    fn first_problem(&self, scenario: impl Fn(u64) -> Scenario<'s>) -> Option<(Scenario<'s>, Problem)> {
        let began = Instant::now();
        let mut scenarios = (0..STRESS_SCENARIOS).take_while(|_| began.elapsed() < STRESS_TIME).map(scenario);
        scenarios.find_map(|scenario| self.run(&scenario).err().map(|problem| (scenario, problem)))
    }

    fn run(&self, scenario: &Scenario) -> Result<(), Problem> {
        let judge = Judge { reference: self.model.unwrap_or(self.subject), scenario };
        let history = history::record(scenario, &*order::fresh(self.subject)?, &judge);
        if judge.explains(&history, Patience::BRIEF)? || judge.explains(&history, judge.patience_with_a_call())? {
            return Ok(());
        }
        let order: Vec<usize> = history.iter().map(|record| record.index).collect();
        for _ in 0..if scenario.may_wait() { 1 } else { REPEATS_ALONE } {
            self.compare_alone(scenario, &order)?;
        }
        let table = history::table(scenario, &history);
        let panic = history.into_iter().find_map(|record| match record.outcome {
            Outcome::Panicked(payload) => Some(Problem::Panic(payload)),
            _ => None,
        });
        Err(panic.unwrap_or(Problem::NoOrder(table)))
    }

    /// Two fresh instances, and the model, have to agree on these calls, as far as none of them waits.
    fn compare_alone(&self, scenario: &Scenario, order: &[usize]) -> Result<(), Problem> {
        let results = |subject| {
            let mut alone = Alone::new(subject, scenario, Patience::BRIEF)?;
            let mut results = Vec::new();
            for index in order {
                alone.begin(*index)?;
                let Some(result) = alone.results[*index].take() else { break };
                results.push(result);
            }
            Ok::<_, FailsAlone>(results)
        };
        let first = results(self.subject)?;
        for (other, is_model) in [(self.subject, false)].into_iter().chain(self.model.map(|model| (model, true))) {
            let second = results(other)?;
            let Some(at) = first.iter().zip(&second).position(|(one, other)| !one.equals(&**other)) else { continue };
            let (call, calls) = (scenario.label(order[at]), scenario.labels(&order[..=at]));
            let (one, other) = (&first[at], &second[at]);
            return Err(if is_model {
                Problem::FailsAlone(format!(
                    "the structure and its model differ when run alone\n{call} gives {one:?}, and the model {other:?}; \
                     the calls were {calls}"
                ))
            } else {
                Problem::Unfit(format!(
                    "the results of {call} vary when run alone, so they cannot be checked\nit gave {one:?} and then \
                     {other:?}; the calls were {calls}\nreturn only what the calls decide: sort a list, and leave out \
                     times, addresses and ids"
                ))
            });
        }
        Ok(())
    }
}

struct Judge<'s, 'a> {
    reference: &'s dyn Subject<'a>,
    scenario: &'s Scenario<'s>,
}

fn is_scheduled() -> bool {
    host::plan().is_some_and(|plan| plan.is_scheduled)
}

impl Judge<'_, '_> {
    fn explains(&self, history: &History, patience: Patience) -> Result<bool, FailsAlone> {
        Search::new(self.reference, self.scenario, history, patience).finds_an_order()
    }

    /// For the search that has the last word. On real threads, a busy machine must not make a call look blocked.
    fn patience_with_a_call(&self) -> Patience {
        Patience(if is_scheduled() { 4 } else { 50 })
    }
}

impl Referee for Judge<'_, '_> {
    fn accepts(&self, history: &History) -> bool {
        self.explains(history, Patience::BRIEF).unwrap_or(false)
    }

    fn last_chance(&self) -> Patience {
        Patience(if is_scheduled() { 40 } else { 600 })
    }
}
