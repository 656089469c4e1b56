//! Excuse: the calls that an `api` check drew also fail when they run one at a time, in a fresh process.
//!
//! The kit mostly tells that by itself. It cannot if a call ends the process, or if the calls at once have changed a static.

use super::{Lab, Outcome};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Nature, Rule, Stop};
use crate::protocol::Scenario;
use crate::protocol::kit::ONE_AT_A_TIME;
use crate::round::Setup;

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (failure, setup) = (&lab.ledger[id].failure, lab.ledger[id].round.setup.clone());
    // No use of safe calls may damage memory.
    if !lab.profile.only_draws_scenarios() || failure.nature == Nature::MemoryFault {
        return Ok(Outcome::default());
    }
    let again = lab.run(&setup, Purpose::Examine(&[id]))?;
    let Some((seed, _)) = lab.scenario_of(id, &again) else { return Ok(Outcome::default()) };
    let omitted = if let Some(Scenario::Given { omitted, .. }) = setup.scenario { omitted } else { 0 };
    let scenario = Some(Scenario::Given { seed, omitted: omitted | ONE_AT_A_TIME });
    Ok(match lab.shows(id, &Setup { scenario, ..lab.subject().scheduled(setup.shape, setup.seed) })? {
        true => Outcome::holds(Rule::Misuse, "the same calls also have it when they run one at a time"),
        false => Outcome::refuted(Rule::Misuse, "no order of the same calls has it when they run one at a time"),
    })
}
