//! Excuse: the failure only passes on an earlier one of its round.
//!
//! A poisoned lock, a closed channel or a thread left waiting is what a panic does to the other copies. The earlier
//! failure is in the ledger and is judged for itself. If the same echo ever comes first in a round, it stands.

use super::{Lab, Outcome};
use crate::ledger::EntryId;
use crate::model::{Rule, Stop};

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let entry = &lab.ledger[id];
    let Some(leader) = entry.follows.filter(|_| entry.is_an_echo()) else { return Ok(Outcome::default()) };
    let evidence = format!("it came only after this failure: {}", lab.ledger[leader].failure.headline());
    Ok(Outcome::holds(Rule::Aftermath, evidence))
}
