//! Excuse: what an earlier round left in a reused process made the failure.
//!
//! That should never be, since the runtime puts everything back. The experiment follows the failure's schedule: it
//! has to pass each time in a fresh process, and to fail each time as a process's second round.

use super::{Lab, Outcome};
use crate::ledger::EntryId;
use crate::model::{Rule, Stop};
use crate::profile::Restriction;

const TRIES: u32 = 2;

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let round = lab.ledger[id].round.clone();
    for _ in 0..TRIES {
        if !round.was_in_a_reused_process || lab.shows(id, &round.setup)? {
            return Ok(Outcome::default());
        }
    }
    let reused = round.setup.with(|scheduling| scheduling.reuses_process = true);
    for _ in 0..TRIES {
        if lab.shows(id, &reused)? || !lab.shows(id, &reused)? {
            return Ok(Outcome::refuted(Rule::Machine, "it does not come again after another round in one process"));
        }
    }
    Ok(Outcome::holds(Rule::Machine, "it comes only in a process that has run a round before")
        .with(Restriction::NoReuse))
}
