//! The price of a round, from counts of what it did. The prices are about the CPU time of a release build.

use super::Profile;
use crate::model::{Flavor, Work};
use crate::protocol::ClockMode;
use crate::round::{LongSetUp, Observation, Setup};
use std::time::Duration;

// In nanoseconds.
const NEW_PROCESS: u64 = 1_200_000;
/// The harness's own steps, which every round has, pay for the rest of a round's fixed cost.
const REUSED_PROCESS: u64 = 10_000;
const THREAD: u64 = 60_000;
const THREAD_IN_A_REUSED_PROCESS: u64 = 5_000;
const STEP: u64 = 5;
/// On top of its step, for the memory model and the observers.
const ACCESS: u64 = 40;
const SYSTEM_CALL: u64 = 5_000;
/// Of reading its stack and output.
const FAILURE: u64 = 200_000;
/// How many times as slow the sanitizer's rounds are.
const SANITIZER: u32 = 10;

/// `paid` is its set-up, if an earlier round has had the same. `timeout` is what a round that timed out has waited.
pub fn price_of(
    setup: &Setup,
    observation: &Observation,
    paid: Option<LongSetUp>,
    profile: &Profile,
    timeout: Duration,
) -> Work {
    let (shape, scheduled) = (setup.shape, &observation.scheduled);
    let is_reused = setup.scheduling.reuses_process && !observation.was_refused_reuse;
    let (process, thread) =
        if is_reused { (REUSED_PROCESS, THREAD_IN_A_REUSED_PROCESS) } else { (NEW_PROCESS, THREAD) };
    // Each copy has a thread, and so has each of its runs.
    let start = process + thread * u64::from(shape.copies + shape.total());
    let mut price = Duration::from_nanos(start + FAILURE * observation.all_failures().count() as u64);
    if setup.is_scheduled() {
        let saved = paid.filter(|_| is_reused).map_or(0, |set_up| STEP * set_up.steps + ACCESS * set_up.accesses);
        let steps = of_its_steps(observation).saturating_sub(Duration::from_nanos(saved));
        price += steps + Duration::from_nanos(thread * observation.threads + SYSTEM_CALL * scheduled.system_calls);
        if setup.scheduling.clock != ClockMode::Hurried {
            price += scheduled.virtual_time;
        }
    } else {
        price += profile.run_work.price * shape.total();
        price *= if setup.flavor == Flavor::Tsan { SANITIZER } else { 1 };
    }
    if observation.timed_out {
        price += timeout;
    }
    let sees_its_waits = if setup.is_scheduled() { scheduled.is_deterministic } else { profile.sees_its_waits };
    Work {
        price,
        measured: if sees_its_waits { observation.cpu_time.unwrap_or_default() } else { observation.elapsed },
    }
}

pub(super) fn of_its_steps(observation: &Observation) -> Duration {
    Duration::from_nanos(STEP * observation.scheduled.steps + ACCESS * observation.scheduled.accesses)
}

/// What this run under the scheduler would take on real threads. Its clock has counted its sleeps and its steps.
pub(super) fn of_a_real_run(observation: &Observation) -> Duration {
    let scheduled = &observation.scheduled;
    scheduled.virtual_time + Duration::from_nanos(THREAD * observation.threads + SYSTEM_CALL * scheduled.system_calls)
}
