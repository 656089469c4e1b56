//! Runs a scenario on threads, and records when each call began and ended, and what it returned.
//!
//! Time is one counter that every call takes a ticket from, before and after. So a call that ended before another
//! began also happens before it, and a structure need not be sequentially consistent to pass. The price is that a
//! race detector sees a data race only between calls that overlap.

use super::scenario::{Part, Scenario};
use super::subject::{Instance, Pending, Started, Value};
use crate::host::{self, Stretch};
use crate::signal::{Patience, Signal};
use crate::{Payload, lock};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

pub enum Outcome {
    Returned(Box<dyn Value>),
    Panicked(Payload),
    /// It had not ended when no thread could go on.
    Waits,
}

pub struct Record {
    /// The index of the call in its scenario.
    pub index: usize,
    pub began: usize,
    /// The largest number for a call that waits.
    pub ended: usize,
    pub outcome: Outcome,
}

/// A record for each call that began.
pub type History = Vec<Record>;

/// What to make of calls that all wait.
pub trait Referee {
    /// False if they should have ended, which is then given `last_chance` to happen.
    fn accepts(&self, history: &History) -> bool;
    fn last_chance(&self) -> Patience;
}

struct Stage<'r, 'a> {
    scenario: &'r Scenario<'r>,
    instance: &'r dyn Instance<'a>,
    clock: AtomicUsize,
    arrived: AtomicUsize,
    progress: Mutex<Progress>,
    /// Tells the test's thread of a change in `progress`.
    changed: Signal,
    /// One for each thread.
    wakers: Vec<Arc<Signal>>,
}

#[derive(Default)]
struct Progress {
    history: History,
    /// Threads that have not ended, and do not wait.
    running: usize,
    /// The history is final, and the waiting calls are to be dropped.
    is_over: bool,
}

fn all_returned(history: &[Record]) -> bool {
    history.iter().all(|record| matches!(record.outcome, Outcome::Returned(_)))
}

/// The records are in the order in which the calls ended.
pub fn record(scenario: &Scenario, instance: &dyn Instance, referee: &dyn Referee) -> History {
    let threads = scenario.threads();
    let stage = Stage {
        scenario,
        instance,
        clock: AtomicUsize::new(0),
        arrived: AtomicUsize::new(0),
        progress: Mutex::new(Progress { running: threads, ..Progress::default() }),
        changed: Signal::default(),
        wakers: (0..threads).map(|_| Arc::default()).collect(),
    };
    let mut history = stage.make_calls(Part::Before);
    if all_returned(&history) {
        lock(&stage.progress).history = history;
        stage.run_threads(referee);
        history = std::mem::take(&mut lock(&stage.progress).history);
    }
    if all_returned(&history) {
        history.extend(stage.make_calls(Part::After));
    }
    history.sort_by_key(|record| record.ended);
    history
}

impl Stage<'_, '_> {
    fn run_threads(&self, referee: &dyn Referee) {
        let may_wait = self.scenario.may_wait();
        std::thread::scope(|scope| {
            for thread in 0..self.wakers.len() {
                scope.spawn(move || {
                    let _stretch = Stretch::of_the_kit();
                    let records = self.make_calls(Part::Thread(thread));
                    self.publish(records);
                    if may_wait {
                        self.changed.raise();
                    }
                });
            }
            if may_wait {
                self.watch(referee);
                self.wakers.iter().for_each(|waker| waker.raise());
            }
        });
    }

    /// Returns once every thread has ended, or waits for good.
    fn watch(&self, referee: &dyn Referee) {
        let waits = |record: &Record| matches!(record.outcome, Outcome::Waits);
        loop {
            let progress = lock(&self.progress);
            let (is_running, any_waits) = (progress.running > 0, progress.history.iter().any(waits));
            drop(progress);
            if is_running {
                self.changed.wait();
                continue;
            } else if !any_waits {
                return;
            } else if self.changed.wait_with(Patience::BRIEF) {
                continue;
            }
            let mut progress = lock(&self.progress);
            if progress.running == 0 && !referee.accepts(&progress.history) {
                drop(progress);
                if self.changed.wait_with(referee.last_chance()) {
                    continue;
                }
                progress = lock(&self.progress);
            }
            if progress.running == 0 {
                progress.is_over = true;
                return;
            }
        }
    }

    /// For a thread that ends or begins to wait.
    fn publish(&self, records: Vec<Record>) {
        let mut progress = lock(&self.progress);
        if !progress.is_over {
            progress.history.extend(records);
            progress.running -= 1;
        }
    }

    /// Returns the records that are not published yet.
    fn make_calls(&self, part: Part) -> Vec<Record> {
        let indices = self.scenario.indices_in(part);
        let mut records = Vec::with_capacity(indices.len());
        if let Part::Thread(_) = part {
            host::line_up(&self.arrived, self.wakers.len());
        }
        for index in indices {
            let call = self.scenario.calls[index];
            // A switch before the ticket lets another thread's call end before this one begins.
            let stretch = Stretch::new(!matches!(part, Part::Thread(_)));
            let began = self.clock.fetch_add(1, SeqCst);
            let outcome = catch_unwind(AssertUnwindSafe(|| match self.instance.start(call) {
                Started::Done(value) => Outcome::Returned(value),
                Started::Waiting(future) => self.wait_for(future, index, began, &mut records),
            }));
            drop(stretch);
            let ended = self.clock.fetch_add(1, SeqCst);
            let outcome = outcome.unwrap_or_else(Outcome::Panicked);
            let has_returned = matches!(outcome, Outcome::Returned(_));
            records.push(Record { index, began, ended, outcome });
            if !has_returned {
                break;
            }
        }
        records
    }

    fn wait_for(&self, mut future: Pending, index: usize, began: usize, earlier: &mut Vec<Record>) -> Outcome {
        let Part::Thread(thread) = self.scenario.calls[index].part else { unreachable!("only a thread's calls wait") };
        let waker = Waker::from(Arc::clone(&self.wakers[thread]));
        loop {
            if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Outcome::Returned(value);
            }
            let _stretch = Stretch::of_the_kit();
            earlier.push(Record { index, began, ended: usize::MAX, outcome: Outcome::Waits });
            self.publish(std::mem::take(earlier));
            self.changed.raise();
            self.wakers[thread].wait();
            let mut progress = lock(&self.progress);
            if progress.is_over {
                return Outcome::Waits;
            }
            progress.history.retain(|record| record.index != index);
            progress.running += 1;
            self.changed.raise();
        }
    }
}

/// A line for each call, by thread. The numbers show which calls overlapped.
pub fn table(scenario: &Scenario, history: &History) -> String {
    let mut records: Vec<&Record> = history.iter().collect();
    records.sort_by_key(|record| record.index);
    let call = |record: &Record| match &record.outcome {
        Outcome::Returned(value) => format!("{} -> {value:?}", scenario.label(record.index)),
        Outcome::Panicked(_) => format!("{} panics", scenario.label(record.index)),
        Outcome::Waits => format!("{} waits for good", scenario.label(record.index)),
    };
    let width = records.iter().map(|record| call(record).chars().count()).max().unwrap_or(0).min(60);
    let first_tick = 2 * scenario.indices_in(Part::Before).len();
    let line = |record: &&Record| {
        let part = scenario.calls[record.index].part;
        let time = match (part, &record.outcome) {
            (Part::Before | Part::After, _) => String::new(),
            (_, Outcome::Waits) => format!("from tick {}", record.began - first_tick + 1),
            _ => format!("from tick {} to {}", record.began - first_tick + 1, record.ended - first_tick + 1),
        };
        format!("{part}  {:width$}  {time}", call(record)).trim_end().to_owned()
    };
    records.iter().map(line).collect::<Vec<_>>().join("\n")
}
