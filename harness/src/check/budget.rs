//! How much time a search has used, and how much it may have.

use crate::ledger::{Ledger, SearchRecord, Tester};
use crate::model::Engine;
use crate::protocol::ClockMode;
use crate::round::Observation;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// About what starting and watching a round costs outside its process.
const OVERHEAD: Duration = Duration::from_micros(300);
/// However busy the machine is, a search ends after so many times its budget.
pub const MOST_SLOWDOWN: u32 = 10;
/// With what it is lent, a search has at most so many budgets.
const MOST_BUDGETS: u32 = 5;
/// Of `explore`'s. A round of another engine has many more runs, and it gets one.
const FIRST_ROUNDS: u64 = 10;

/// What searches that ended early have left. A run begins with some, or one of a few tests would have none to borrow.
static SPARE: Mutex<Duration> = Mutex::new(Duration::from_secs(12));

/// The time that the round would have taken on an idle machine, so that a busy one tries as many schedules.
pub fn effort_of(tester: &Tester, engine: Engine, observation: &Observation) -> Duration {
    let may_have_waited = match engine {
        Engine::Explore => tester.conditions.clock != ClockMode::Hurried || !observation.scheduled.is_deterministic,
        _ => tester.footprint.as_ref().is_none_or(|footprint| footprint.uses_clock || !footprint.sees_everything()),
    };
    match observation.cpu_time.filter(|_| !may_have_waited) {
        Some(cpu_time) => observation.elapsed.min(cpu_time + OVERHEAD),
        None => observation.elapsed,
    }
}

pub fn give_back(unspent: Duration) {
    *SPARE.lock().unwrap_or_else(PoisonError::into_inner) += unspent;
}

/// More time for a search that has spent `so_far`. Its second budget does not depend on what other tests have left.
pub fn borrow(budget: Duration, so_far: Duration) -> Duration {
    if so_far <= budget {
        return budget;
    }
    let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    let lent = budget.min(*spare).min((budget * MOST_BUDGETS).saturating_sub(so_far));
    *spare -= lent;
    lent
}

/// A test's part of `--max-time`, for now.
#[derive(Clone, Copy)]
pub enum Share {
    /// It ends between rounds after the first of these times, and in the middle of one after the second.
    FirstRounds {
        unless_after: Instant,
        slice_ends: Instant,
    },
    Until(Instant),
}

impl Share {
    /// `search` is one of the ledger's.
    pub fn is_used(self, search: &SearchRecord, ledger: &Ledger) -> bool {
        match self {
            Self::FirstRounds { unless_after, .. } => {
                let first = if search.engine == Engine::Explore { FIRST_ROUNDS } else { 1 };
                search.rounds >= first || ledger.has_a_round() && Instant::now() >= unless_after
            }
            // Its controls may take the whole share, and would again in the next.
            Self::Until(end) => search.rounds > 0 && Instant::now() >= end,
        }
    }

    /// The part of it for the next of so many searches.
    pub fn split(self, searches: usize) -> Self {
        let (Self::Until(end), now) = (self, Instant::now()) else { return self };
        Self::Until(now + end.saturating_duration_since(now) / searches as u32)
    }
}
