//! Decides which programs run, and tells a failure of the types from the caller's misuse.

use super::draw::Menu;
use super::program::{Part, Program};
use super::run::{Alone, Record, Run, State};
use super::{Api, text};
use crate::abi::{self, Size, Space};
use crate::counted::DROPPED_TWICE;
use crate::host::{self, Stretch};
use crate::signal::Patience;
use crate::{Payload, RUN_TIME, STRESS_TIME, lock};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// Under plain `cargo test`.
const STRESS_PROGRAMS: u32 = 2_000;
/// A call that stands still for so long is taken to wait. Before that is a failure, it gets the last chance.
const USUAL: Patience = Patience(2);
const LAST_CHANCE: Patience = Patience(600);
const MOST_ORDERS: usize = 3_000;
/// The thread of a call that waits for good stays. A run begins no program once it has left so many.
const MOST_THREADS_LEFT: usize = 24;
/// Results are compared for one program in so many, if its threads make at most so many calls.
const ONE_IN: u64 = 8;
const MOST_CALLS_COMPARED: usize = 3;

enum Problem {
    Panic(Payload),
    Other(String),
}

/// A static lock stays poisoned for the runs that judge the panic which poisoned it.
fn is_new(panic: &Payload) -> bool {
    !crate::text_of(panic).to_lowercase().contains("poison")
}

fn first_panic(run: &Run) -> Option<Payload> {
    let panics = run.lanes.iter().filter_map(|lane| lock(&lane.log).panic.take());
    panics.min_by_key(|panic| !is_new(panic))
}

/// What one run of a program came to.
#[derive(Default)]
struct Outcome {
    states: Vec<State>,
    /// In the order in which the calls began.
    records: Vec<Record>,
    has_panicked: bool,
    /// Other than over a lock that an earlier panic has poisoned.
    has_panicked_anew: bool,
}

impl Outcome {
    fn of(run: &Run) -> Result<Self, Problem> {
        if run.tally.was_misused.load(Relaxed) {
            return Err(Problem::Other(DROPPED_TWICE.to_owned()));
        }
        let mut records: Vec<Record> = run.lanes.iter().flat_map(|lane| lock(&lane.log).records.clone()).collect();
        records.sort_by_key(|record| record.tick);
        let has_panicked = run.lanes.iter().any(|lane| lock(&lane.log).panic.is_some());
        let has_panicked_anew = run.lanes.iter().any(|lane| lock(&lane.log).panic.as_ref().is_some_and(is_new));
        Ok(Self { states: run.states(), records, has_panicked, has_panicked_anew })
    }

    fn waiting_lanes(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.states.len()).filter(|lane| self.states[*lane] != State::Idle)
    }

    /// A bit for each call that may have had no effect. A `try_lock` may fail only because another call is under way.
    fn declined(&self) -> u64 {
        let declined = self.records.iter().filter(|record| matches!(record.result.as_deref(), None | Some("false")));
        declined.map(|record| 1 << record.call).sum()
    }

    fn results(&self) -> Vec<(usize, &Option<String>)> {
        let mut results: Vec<_> = self.records.iter().map(|record| (record.call, &record.result)).collect();
        results.sort();
        results
    }

    /// True if the calls, one at a time, have failed as they did at once. After a panic anything may follow. Which of
    /// several calls is left waiting is seldom promised, so any will do, but for one that was given up.
    fn excuses(&self, at_once: &Self) -> bool {
        let was_given_up =
            |lane: usize| matches!(self.states[lane], State::Busy(Some(call)) if at_once.declined() >> call & 1 == 1);
        self.has_panicked_anew
            || self.has_panicked && !at_once.has_panicked_anew
            || !at_once.has_panicked && self.waiting_lanes().any(|lane| !was_given_up(lane))
    }
}

#[track_caller]
pub fn check(api: &Arc<Api>) {
    let _stretch = Stretch::of_the_kit();
    let menu = Menu::of(api);
    if !menu.has_a_start() {
        host::refuse("no call can be made; add an operation that gives a handle and takes none, and one that takes it");
    }
    host::starts_own_copies();
    let plan = host::plan();
    if plan.is_some_and(|plan| plan.is_control) {
        // What fails alone is judged for each program. With no operations, racehorse lists no small scenarios.
        let size = Size { before: 0, threads: 0, calls: 0, after: 0 };
        return host::announce(abi::SMALL, 0, &Space { size, operations: Vec::new() }.to_text());
    }
    let (first, count, omitted) =
        plan.map_or((0, STRESS_PROGRAMS, 0), |plan| (plan.seed, plan.scenarios, plan.omitted));
    // Under the scheduler nothing may depend on the time.
    let time = if plan.is_some() { RUN_TIME } else { STRESS_TIME };
    let deadline = plan.is_none_or(|plan| !plan.is_scheduled).then(|| Instant::now() + time);
    let mut threads_left = 0;
    for seed in (first..).take(count as usize) {
        let whole = menu.draw(seed);
        let calls = whole.calls.len();
        let program = Arc::new(if omitted == 0 { whole } else { whole.without(api, omitted) });
        // Writing the text takes longer than the calls do, and racehorse runs a failing program again by itself.
        host::announce(seed, calls, &if count == 1 { text::rust(api, &program) } else { format!("scenario {seed}") });
        let mut judge = Judge { api, program: &program, threads_left: &mut threads_left, last_panic: None };
        let judged = match omitted & abi::ONE_AT_A_TIME {
            0 => judge.run(plan.is_some() && seed % ONE_IN == 0),
            _ => judge.run_every_order(),
        };
        if let Err(problem) = judged {
            match plan {
                Some(_) => host::announce(seed, calls, &text::rust(api, &program)),
                None => eprintln!("{}", text::rust(api, &program)),
            }
            match problem {
                Problem::Panic(payload) => std::panic::resume_unwind(payload),
                Problem::Other(message) => panic!("{message}"),
            }
        }
        if threads_left > MOST_THREADS_LEFT || deadline.is_some_and(|deadline| Instant::now() > deadline) {
            break;
        }
    }
    host::announce(0, 0, "");
}

struct Judge<'a> {
    api: &'a Arc<Api>,
    program: &'a Arc<Program>,
    threads_left: &'a mut usize,
    /// Of the last run whose calls came one at a time.
    last_panic: Option<Payload>,
}

impl Judge<'_> {
    fn run(&mut self, compares_results: bool) -> Result<(), Problem> {
        let run = Run::start(self.api, self.program, None);
        run.settle(USUAL);
        let mut outcome = self.outcome_of(&run)?;
        if run.has_ended() && !outcome.has_panicked {
            if run.tally.alive.load(Relaxed) > 0 {
                self.note(
                    "a value was still alive when every handle had been dropped, so it leaks or is dropped later",
                );
            }
            return if compares_results { self.compare_results(&outcome) } else { Ok(()) };
        }
        if run.has_begun_no_thread() || !self.no_order_excuses(&outcome)? {
            return Ok(());
        }
        if !outcome.has_panicked {
            run.settle(LAST_CHANCE);
            let later = Outcome::of(&run)?;
            let has_moved = later.states != outcome.states || later.has_panicked;
            if run.has_ended() && !later.has_panicked || has_moved && !self.no_order_excuses(&later)? {
                return Ok(());
            }
            outcome = later;
        }
        if let Some(payload) = first_panic(&run) {
            return Err(Problem::Panic(payload));
        }
        let name = |lane: usize| match outcome.states[lane] {
            State::Busy(Some(call)) => format!("`{}`", text::expression(self.api, &self.program.calls[call])),
            _ => "a drop".to_owned(),
        };
        let waiting: Vec<_> = outcome.waiting_lanes().map(name).collect();
        Err(Problem::Other(format!(
            "a call waits for good, and does not in any order of the same calls one at a time\nwaiting: {}",
            waiting.join(" and ")
        )))
    }

    /// For racehorse, which asks in a fresh process. In this one, the calls at once may have changed a static.
    fn run_every_order(&mut self) -> Result<(), Problem> {
        self.some_order(&Outcome::default(), Alone::default(), &mut { MOST_ORDERS }, |alone| alone.has_panicked)?;
        self.last_panic.take().map_or(Ok(()), |panic| Err(Problem::Panic(panic)))
    }

    fn outcome_of(&mut self, run: &Run) -> Result<Outcome, Problem> {
        let outcome = Outcome::of(run)?;
        *self.threads_left += outcome.waiting_lanes().count();
        Ok(outcome)
    }

    fn note(&self, headline: &str) {
        host::announce(abi::NOTE, 0, &format!("{headline}\n{}", text::rust(self.api, self.program)));
    }

    fn no_order_excuses(&mut self, at_once: &Outcome) -> Result<bool, Problem> {
        let mut orders_left = MOST_ORDERS;
        let is_concurrent = |call: &usize| matches!(self.program.calls[*call].part, Part::Thread(_));
        let concurrent: u64 = (0..self.program.calls.len()).filter(is_concurrent).map(|call| 1 << call).sum();
        let (declined, mut skipped) = (at_once.declined() & concurrent, at_once.declined() & concurrent);
        loop {
            for is_leisurely in [false, true] {
                if self.some_order(at_once, Alone { skipped, is_leisurely }, &mut orders_left, |alone| {
                    alone.excuses(at_once)
                })? {
                    return Ok(false);
                }
            }
            if orders_left == 0 {
                self.note("a call panicked or waited, among too many calls to tell whether that is misuse");
                return Ok(false);
            } else if skipped == 0 {
                return Ok(true);
            }
            // The next smaller subset.
            skipped = (skipped - 1) & declined;
        }
    }

    fn compare_results(&mut self, at_once: &Outcome) -> Result<(), Problem> {
        let concurrent = || self.program.calls.iter().filter(|call| matches!(call.part, Part::Thread(_)));
        let may_be_cancelled = concurrent().any(|call| text::expression(self.api, call).contains("Wait::Cancel"));
        if concurrent().count() > MOST_CALLS_COMPARED || may_be_cancelled {
            return Ok(());
        }
        let mut orders_left = MOST_ORDERS;
        // An order that did not get to its end tells nothing of its results.
        let may_agree =
            |alone: &Outcome| alone.results() == at_once.results() || alone.waiting_lanes().next().is_some();
        if self.some_order(at_once, Alone::default(), &mut orders_left, may_agree)? {
            return Ok(());
        }
        // Results such as addresses and ids vary by themselves.
        let [one, other] = [(); 2].map(|()| self.one_at_a_time(at_once, Alone::default(), &mut Vec::new()));
        if one?.results() == other?.results() {
            let result = |record: &Record| {
                let call = text::expression(self.api, &self.program.calls[record.call]);
                Some(format!("{call} -> {}", record.result.as_deref().unwrap_or("None")))
                    .filter(|it| !it.ends_with(' '))
            };
            let results: Vec<_> = at_once.records.iter().filter_map(result).collect();
            self.note(&format!("not linearizable: no order of some calls gives their results\n{}", results.join("\n")));
        }
        Ok(())
    }

    /// Walks the orders depth first, from the one that is most like what happened.
    fn some_order(
        &mut self,
        at_once: &Outcome,
        alone: Alone,
        orders_left: &mut usize,
        holds: impl Fn(&Outcome) -> bool,
    ) -> Result<bool, Problem> {
        let mut choices: Vec<Choice> = Vec::new();
        while *orders_left > 0 {
            *orders_left -= 1;
            if holds(&self.one_at_a_time(at_once, alone, &mut choices)?) {
                return Ok(true);
            }
            let Some(last) = choices.iter().rposition(|choice| choice.taken + 1 < choice.among) else { break };
            choices.truncate(last + 1);
            choices[last].taken += 1;
        }
        Ok(false)
    }

    /// Follows the choices, and adds those that it makes beyond them. A call that blocks lets the next one begin.
    fn one_at_a_time(
        &mut self,
        at_once: &Outcome,
        alone: Alone,
        choices: &mut Vec<Choice>,
    ) -> Result<Outcome, Problem> {
        let run = Run::start(self.api, self.program, Some(alone));
        for step in 0.. {
            run.settle(USUAL);
            let place = |(lane, state): (usize, &State)| {
                let State::AtTheGate(call) = state else { return None };
                let tick = at_once.records.iter().find(|record| Some(record.call) == *call).map(|record| record.tick);
                Some((tick.unwrap_or(usize::MAX), lane))
            };
            let mut ready: Vec<_> = run.states().iter().enumerate().filter_map(place).collect();
            ready.sort();
            if ready.is_empty() {
                break;
            } else if step == choices.len() {
                choices.push(Choice { taken: 0, among: ready.len() });
            }
            run.let_go(ready[choices[step].taken % ready.len()].1);
        }
        let outcome = self.outcome_of(&run);
        self.last_panic = first_panic(&run);
        outcome
    }
}

/// Which of the threads that were ready went next.
struct Choice {
    taken: usize,
    among: usize,
}
