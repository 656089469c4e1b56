//! Excuse: the failure lies wholly inside the allocator, the C++ standard library or a dependency's locks.

use super::{Lab, Outcome};
use crate::ledger::EntryId;
use crate::model::{Nature, Rule, Stop};

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let Nature::Internal(reason) = lab.ledger[id].failure.nature else { return Ok(Outcome::default()) };
    Ok(Outcome::holds(Rule::Internals, reason))
}
