//! When `--max-time` runs out.

use crate::triage::time_spent;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Deadline {
    began: Instant,
    limit: Option<Duration>,
    /// Of the limit. Only a test that still lacks its first rounds gets the rest.
    share_for_searching_on: f64,
    /// If judging does not count: how much of it came before, and the workers that the rest is spread over.
    without_judging: Option<(Duration, u32)>,
}

impl Deadline {
    pub fn after(limit: Option<Duration>) -> Self {
        Self { began: Instant::now(), limit, share_for_searching_on: 1.0, without_judging: None }
    }

    pub fn searching_on_for(self, share_for_searching_on: f64) -> Self {
        Self { share_for_searching_on, ..self }
    }

    /// While one worker of two judges a failure, the time runs half as fast.
    pub fn without_judging(self, workers: usize) -> Self {
        Self { without_judging: Some((time_spent::judging_until(self.began), workers.max(1) as u32)), ..self }
    }

    pub fn is_set(self) -> bool {
        self.limit.is_some()
    }

    pub fn has_passed(self) -> bool {
        self.time_until_late_by(Duration::ZERO).is_some_and(|left| left.is_zero())
    }

    pub fn lets_search_on(self) -> bool {
        self.limit.is_none_or(|limit| self.spent().as_secs_f64() < self.share_for_searching_on * limit.as_secs_f64())
    }

    /// At the least, since judging may put it off.
    pub fn time_until_late_by(self, grace: Duration) -> Option<Duration> {
        Some(self.limit?.saturating_add(grace).saturating_sub(self.spent()))
    }

    fn spent(self) -> Duration {
        let now = Instant::now();
        let judging = |(before, workers)| time_spent::judging_until(now).saturating_sub(before) / workers;
        (now - self.began).saturating_sub(self.without_judging.map_or(Duration::ZERO, judging))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn judging_puts_off_only_a_deadline_that_leaves_it_out() {
        let _judging = time_spent::Judging::begin();
        let usual = Deadline::after(Some(Duration::from_millis(20)));
        let patient = usual.without_judging(1);
        std::thread::sleep(Duration::from_millis(30));
        assert!(usual.has_passed() && !usual.lets_search_on());
        assert!(!patient.has_passed() && patient.lets_search_on());
        assert!(!Deadline::after(None).has_passed());
    }
}
