//! Excuse: the time that the scheduler skips made the failure.
//!
//! The experiment follows the same schedule, and really waits out each sleep and each stall. The failure has to come
//! every time on our clock, and never then. A test that does not repeat proves nothing by passing, so its failure stands.

use super::{Lab, Outcome};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Nature, Rule, Stop};
use crate::profile::Restriction;
use crate::protocol::ClockMode;

const TRIES_WITH_REAL_WAITS: u32 = 2;
const TRIES_ON_OUR_CLOCK: u32 = 3;

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (failure, round) = (&lab.ledger[id].failure, &lab.ledger[id].round);
    let ours = round.setup.clone();
    let has_skipped = round.used_clock && ours.scheduling.clock == ClockMode::Hurried;
    // No clock makes a bad pointer right, and out of control a round hangs in real time.
    if !has_skipped || failure.nature == Nature::MemoryFault || failure.is_hang() && round.left_control {
        return Ok(Outcome::default());
    }
    // A timeout of minutes may have come, which the test never meets in a run that passes.
    let usual = lab.profile.baseline.run_time.unwrap_or_default();
    if round.virtual_time > 2 * (usual + lab.subject().allowance()) {
        return Ok(Outcome::refuted(Rule::Clock, "its schedule would take too long with real waits"));
    }
    let patient = ours.with(|scheduling| scheduling.clock = ClockMode::Patient);
    for _ in 0..TRIES_WITH_REAL_WAITS {
        if lab.shows(id, &patient)? {
            return Ok(Outcome::refuted(Rule::Clock, "it comes with real waits too"));
        }
    }
    for _ in 0..TRIES_ON_OUR_CLOCK {
        if !lab.shows(id, &ours)? {
            return Ok(Outcome::refuted(
                Rule::Clock,
                "it does not come again on our clock either, so nothing is shown",
            ));
        }
    }
    let evidence = "its schedule fails only if time is skipped, so the search went on with real waits";
    Ok(Outcome::holds(Rule::Clock, evidence).with(Restriction::RealWaits))
}

/// No time passes for a sleep that is cut short, and a test that times it can tell.
pub(super) fn examine_cut_sleep(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let Some((site, _)) = lab.ledger[id].round.cut_sleep else { return Ok(Outcome::default()) };
    let ours = lab.ledger[id].round.setup.clone();
    let waited_out = ours.with(|scheduling| scheduling.timing.waits_out_a_cut_sleep = true);
    if !lab.run(&waited_out, Purpose::Examine(&[id]))?.failures.is_empty() || !lab.shows(id, &ours)? {
        return Ok(Outcome::refuted(Rule::Clock, "it does not go when the sleep takes its whole time"));
    }
    Ok(Outcome::holds(Rule::Clock, "its schedule fails only if a sleep ends before its time")
        .with(Restriction::WholeSleep(site)))
}
