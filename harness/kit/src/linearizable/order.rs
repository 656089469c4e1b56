//! Looks for an order of a history's calls that gives the same results when they run alone.
//!
//! It is Wing and Gong's search (1993): try each call that no unfinished call precedes, and go back when a result
//! differs. An instance cannot be copied or undone, so going back means running the prefix again on a fresh one.
//! Calls are tried in the order in which they ended, which is nearly always right at once.
//!
//! An order is one of beginnings. A call that waits stays pending, and a later call may end it, as a `recv` ends the
//! `send` of a channel with no room. In the end, just those calls must be pending that waited for good in the history.
//! So a lost wake-up has no order.

use super::history::{History, Outcome, Record};
use super::scenario::Scenario;
use super::subject::{Instance, Pending, Started, Subject, Value};
use crate::signal::{Patience, Signal};
use crate::text_of;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// Something is wrong with no second thread. It holds the message.
pub struct FailsAlone(pub String);

/// A fresh instance, on which calls begin one at a time.
pub struct Alone<'s, 'a> {
    scenario: &'s Scenario<'s>,
    pending: Vec<(usize, Pending<'a>)>,
    instance: Box<dyn Instance<'a> + 's>,
    signal: Arc<Signal>,
    patience: Patience,
    /// The calls that have begun, by their indices in the scenario.
    pub order: Vec<usize>,
    /// By the same index. None until the call has ended.
    pub results: Vec<Option<Box<dyn Value>>>,
}

pub fn fresh<'s, 'a>(subject: &'s dyn Subject<'a>) -> Result<Box<dyn Instance<'a> + 's>, FailsAlone> {
    let made = catch_unwind(AssertUnwindSafe(|| subject.fresh()));
    made.map_err(|payload| FailsAlone(format!("the constructor panics: {}", text_of(&payload))))
}

impl<'s, 'a> Alone<'s, 'a> {
    pub fn new(subject: &'s dyn Subject<'a>, scenario: &'s Scenario, patience: Patience) -> Result<Self, FailsAlone> {
        Ok(Self {
            scenario,
            pending: Vec::new(),
            instance: fresh(subject)?,
            signal: Arc::default(),
            patience,
            order: Vec::new(),
            results: scenario.calls.iter().map(|_| None).collect(),
        })
    }

    /// Returns once every call has ended or waits.
    pub fn begin(&mut self, index: usize) -> Result<(), FailsAlone> {
        self.order.push(index);
        let ran = catch_unwind(AssertUnwindSafe(|| {
            match self.instance.start(self.scenario.calls[index]) {
                Started::Done(value) => self.results[index] = Some(value),
                Started::Waiting(future) => self.pending.push((index, future)),
            }
            while !self.pending.is_empty() && self.poll_pending() && self.signal.wait_with(self.patience) {}
        }));
        ran.map_err(|payload| {
            let calls = self.scenario.labels(&self.order);
            FailsAlone(format!("a call panics when run alone: {}\nthe calls were {calls}", text_of(&payload)))
        })
    }

    /// True if some are still pending.
    fn poll_pending(&mut self) -> bool {
        let waker = Waker::from(Arc::clone(&self.signal));
        self.pending.retain_mut(|(index, future)| {
            let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) else { return true };
            self.results[*index] = Some(value);
            false
        });
        !self.pending.is_empty()
    }
}

/// A set of calls, with a bit for each index in the scenario.
type Calls = u64;

/// Under racehorse this is most of a scenario's steps, and tests are not optimised. So it keeps to plain loops.
pub struct Search<'s, 'a> {
    reference: &'s dyn Subject<'a>,
    scenario: &'s Scenario<'s>,
    /// In the order in which the calls ended.
    records: Vec<&'s Record>,
    patience: Patience,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(
        reference: &'s dyn Subject<'a>,
        scenario: &'s Scenario,
        history: &'s History,
        patience: Patience,
    ) -> Self {
        let mut records: Vec<&Record> = history.iter().collect();
        records.sort_by_key(|record| record.ended);
        Self { reference, scenario, records, patience }
    }

    pub fn finds_an_order(&self) -> Result<bool, FailsAlone> {
        self.completes(self.after(&[])?, 0, 0)
    }

    fn after(&self, prefix: &[usize]) -> Result<Alone<'s, 'a>, FailsAlone> {
        let mut alone = Alone::new(self.reference, self.scenario, self.patience)?;
        for index in prefix {
            alone.begin(*index)?;
        }
        Ok(alone)
    }

    /// True if some order that starts as this one did explains the history. The results of `agreed` have been compared.
    fn completes(&self, alone: Alone<'s, 'a>, begun: Calls, mut agreed: Calls) -> Result<bool, FailsAlone> {
        // The earliest end of a call that has not ended alone. Only one that waits for good has none.
        let mut first_end = usize::MAX;
        for record in &self.records {
            let call = 1 << record.index;
            if agreed & call != 0 {
                continue;
            }
            match (&alone.results[record.index], &record.outcome) {
                (None, _) if record.ended < first_end => first_end = record.ended,
                (None, _) => {}
                (Some(own), Outcome::Returned(theirs)) if own.equals(&**theirs) => agreed |= call,
                (Some(_), _) => return Ok(false),
            }
        }
        if alone.order.len() == self.records.len() {
            return Ok(first_end == usize::MAX);
        }
        let prefix = alone.order.clone();
        let mut unused = Some(alone);
        for record in &self.records {
            let call = 1 << record.index;
            if begun & call != 0 || record.began >= first_end {
                continue;
            }
            let mut alone = match unused.take() {
                Some(alone) => alone,
                None => self.after(&prefix)?,
            };
            alone.begin(record.index)?;
            if self.completes(alone, begun | call, agreed)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
