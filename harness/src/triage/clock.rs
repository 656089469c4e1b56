//! Excuse: the scheduler's clock made the failure.
//!
//! That clock skips time that nobody uses, and runs on while a thread is held back. The experiment follows the same
//! schedule on both clocks. The failure has to come every time on ours, and never on an honest one. A test that
//! does not repeat proves nothing by passing, so its failure stands.

use super::{Lab, Outcome};
use crate::ledger::EntryId;
use crate::model::{Nature, Rule, Stop};
use crate::profile::Restriction;
use crate::protocol::ClockMode;

const TRIES_ON_AN_HONEST_CLOCK: u32 = 2;
const TRIES_ON_OURS: u32 = 3;

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (failure, round) = (&lab.ledger[id].failure, &lab.ledger[id].round);
    // No clock makes a bad pointer right, and out of control a round hangs in real time.
    if !round.used_clock || failure.nature == Nature::MemoryFault || failure.is_hang() && round.left_control {
        return Ok(Outcome::default());
    }
    let ours = round.setup.clone();
    let on = |clock| ours.with(|scheduling| scheduling.clock = clock);
    if ours.scheduling.clock == ClockMode::Compensated {
        return Ok(match lab.shows(id, &on(ClockMode::Patient))? {
            true => Outcome::default(),
            false => Outcome::holds(Rule::Clock, "it came only in an experiment, whose threads' clocks disagree"),
        });
    }
    for _ in 0..TRIES_ON_AN_HONEST_CLOCK {
        if lab.shows(id, &on(ClockMode::Compensated))? {
            return Ok(Outcome::refuted(Rule::Clock, "it comes on an honest clock too"));
        }
    }
    for _ in 0..TRIES_ON_OURS {
        if !lab.shows(id, &ours)? {
            return Ok(Outcome::refuted(
                Rule::Clock,
                "it does not come again on our clock either, so nothing is shown",
            ));
        }
    }
    if ours.scheduling.clock == ClockMode::Hurried && !lab.shows(id, &on(ClockMode::Patient))? {
        let evidence = "its schedule fails only if time is skipped, so the search went on with real waits";
        return Ok(Outcome::holds(Rule::Clock, evidence).with(Restriction::RealWaits));
    }
    Ok(Outcome::holds(
        Rule::Clock,
        "its schedule fails only if a thread sees the time for which the scheduler held it back",
    ))
}
