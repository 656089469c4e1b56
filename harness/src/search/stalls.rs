//! The search for the least stall that fails a test.
//!
//! Each round stalls one thread of one copy at one moment. The first pass tries `short_timeout` at each, since that
//! decides the verdict. The second tries a little less than the least stall that has failed so far, and bisects where
//! that fails too. A failure that a longer stall would take away again can be missed.

use crate::model::Shape;
use crate::profile::Subject;
use crate::protocol::{Record, Stall};
use crate::round::{Moment, Setup};
use std::collections::HashMap;
use std::time::Duration;

pub const LONGEST_STALL: Duration = Duration::from_secs(2);
/// A margin is known to within one part in so many.
const PRECISION: u32 = 50;

/// The round that lists the moments. In it, and in each stalled one, a thread runs for as long as it can.
pub fn survey(subject: Subject) -> Setup {
    let setup = subject.scheduled(Shape::ONCE, subject.restrictions.seed >> 36).recording(Record::Moments);
    setup.with(|scheduling| (scheduling.timing.sites_under_test, scheduling.reuses_process) = (Vec::new(), true))
}

/// One round for each of these moments, the likeliest first: a line's first visit comes before its second, and each
/// thread's first moments before any thread's later ones. Their stalls still need a length.
pub fn rounds(survey: &Setup, moments: &[Moment]) -> Vec<Setup> {
    let (mut visits, mut of_thread) = (HashMap::new(), HashMap::new());
    let mut ranked = Vec::from_iter(moments.iter().map(|moment| {
        let visit = *visits.entry((&moment.line, moment.kind)).and_modify(|count| *count += 1).or_insert(0);
        let class = (moment.line.is_none(), visit);
        let place = *of_thread.entry((moment.thread, class)).and_modify(|count| *count += 1).or_insert(0);
        ((class, place), Stall { thread: moment.thread, moment: moment.number, nanos: 0 })
    }));
    ranked.sort_by_key(|(rank, _)| *rank);
    let plain = survey.recording(Record::Nothing);
    ranked.into_iter().map(|(_, stall)| plain.with(|scheduling| scheduling.timing.stall = Some(stall))).collect()
}

pub struct Stalls {
    rounds: Vec<Setup>,
    short_timeout: Duration,
    longest: Duration,
    /// How many of the rounds each pass has tried.
    short_tries: usize,
    long_tries: usize,
    /// While it bisects: the longest stall of `least`'s moment that has passed.
    borne: Option<Duration>,
    least: Option<Setup>,
}

impl Stalls {
    pub fn new(rounds: Vec<Setup>, short_timeout: Duration, longest: Duration) -> Self {
        let short_tries = if short_timeout.is_zero() { rounds.len() } else { 0 };
        let long_tries = if short_timeout < longest { 0 } else { rounds.len() };
        Self { rounds, short_timeout, longest, short_tries, long_tries, borne: None, least: None }
    }

    pub fn next_short(&mut self) -> Option<Setup> {
        let round = self.rounds.get(self.short_tries)?.stalling_for(self.short_timeout);
        self.short_tries += 1;
        Some(round)
    }

    pub fn has_short_stalls_left(&self) -> bool {
        self.short_tries < self.rounds.len()
    }

    pub fn is_bisecting(&self) -> bool {
        self.borne.is_some()
    }

    pub fn next_long(&mut self) -> Option<Setup> {
        if let Some((borne, least)) = self.borne.zip(self.least.as_ref()) {
            // Margins spread over orders of magnitude.
            let middle = (borne.as_secs_f64().max(1e-6) * least.stall().as_secs_f64()).sqrt();
            return Some(least.stalling_for(Duration::from_micros((middle * 1e6).ceil() as u64)));
        }
        let less = self.least.as_ref().map_or(self.longest, |least| least.stall() - 2 * least.stall() / PRECISION);
        let round = self.rounds.get(self.long_tries).filter(|_| less > self.short_timeout)?.stalling_for(less);
        self.long_tries += 1;
        Some(round)
    }

    /// Takes the outcome of what `next_long` gave.
    pub fn learn(&mut self, round: Setup, has_failed: bool) {
        if has_failed {
            (self.borne, self.least) = (self.borne.or(Some(self.short_timeout)), Some(round));
        } else if self.borne.is_some() {
            self.borne = Some(round.stall());
        }
        let least = self.least.as_ref().map(Setup::stall).unwrap_or_default();
        self.borne.take_if(|borne| least - *borne <= (least / PRECISION).max(Duration::from_micros(2)));
    }

    pub fn least(&self) -> Option<&Setup> {
        self.least.as_ref()
    }
}
