//! A check that `--max-time` has cut short, so that other tests get their rounds, and that may go on later.

use super::{Checked, Ledgers, Progress};
use crate::interrupt::OUT_OF_TIME;
use crate::ledger::{Conditions, Ledger, SearchRecord, Tester};
use crate::model::{Engine, Footprint, Gap, NotChecked, Stopped};
use crate::plan::Job;
use crate::rng::mix;
use crate::round::Baseline;
use crate::search::COPIES_OF_A_SLOW_TEST;
use std::time::{Duration, Instant};

pub struct Paused {
    ledger: Ledger,
    baseline: Baseline,
    footprint: Option<Footprint>,
    conditions: Conditions,
    elapsed: Duration,
    /// It made way before its first round.
    pub is_put_off: bool,
}

pub fn wants_more_time(ledger: &Ledger) -> bool {
    ledger.searches.iter().any(|search| search.stopped == Stopped::OutOfTime)
}

/// For a check whose slice ended in the middle of its work. Each engine that has not ended is left to go on later.
pub(super) fn make_way(mut tester: Tester, engines: Vec<Engine>, began: Instant) -> Progress {
    let searches = &mut tester.ledger.searches;
    for engine in engines {
        if searches.iter().all(|search| search.engine != engine) {
            searches.push(SearchRecord::new(engine));
        }
    }
    let unfinished = searches.iter_mut().filter(|search| search.stopped == Stopped::EndedEarly);
    unfinished.for_each(|search| search.stopped = Stopped::OutOfTime);
    let is_put_off = !tester.ledger.has_a_round();
    Progress::Paused(Box::new(Paused { is_put_off, ..Paused::of(tester, began) }))
}

impl Paused {
    pub(super) fn of(tester: Tester, began: Instant) -> Self {
        let Tester { ledger, baseline, footprint, conditions, .. } = tester;
        Self { ledger, baseline, footprint, conditions, elapsed: began.elapsed(), is_put_off: false }
    }

    /// What the controls that come before its first round are likely to take. A test with threads needs none.
    pub fn time_for_controls(&self) -> Duration {
        self.baseline.run_time.filter(|_| !self.baseline.starts_threads).unwrap_or_default()
            * (COPIES_OF_A_SLOW_TEST + 1)
    }

    /// As if it had never been paused.
    pub(super) fn began(&self) -> Instant {
        Instant::now() - self.elapsed
    }

    /// What its searches had learned is gone, so they take a new seed rather than repeat their first rounds.
    pub(super) fn resume(self, tester: &mut Tester) {
        let rounds = self.ledger.searches.iter().map(|search| search.rounds).sum();
        let seed = if rounds > 0 { mix(self.conditions.seed, rounds) } else { self.conditions.seed };
        tester.conditions = Conditions { seed, ..self.conditions };
        (tester.ledger, tester.baseline, tester.footprint) = (self.ledger, self.baseline, self.footprint);
    }

    /// Judges what there is. Not for one that is put off.
    pub fn finish(self, job: &Job, run_seed: u64) -> Checked {
        let (began, mut own) = (self.began(), self.ledger);
        for search in own.searches.iter().filter(|search| search.rounds == 0 && search.stopped == Stopped::OutOfTime) {
            let what = format!("{} under {}", job.id, search.engine);
            own.not_checked.push(NotChecked::new(Gap::MaxTime, what, OUT_OF_TIME));
        }
        if job.settings.pairs {
            own.not_checked.push(NotChecked::new(Gap::MaxTime, format!("pairs of {}", job.id), OUT_OF_TIME));
        }
        let ledgers =
            Ledgers { own, pairs: Vec::new(), untried_pairs: None, footprint: self.footprint, stop: None, began };
        Checked::new(job, run_seed, ledgers)
    }
}
