//! Excuse: ThreadSanitizer does not model fences, so it reports accesses that they order.

use super::{Lab, Outcome};
use crate::ledger::EntryId;
use crate::model::{Gap, Nature, Rule, Stop};

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    if lab.ledger[id].failure.nature != Nature::Fenced {
        return Ok(Outcome::default());
    }
    let reason = "rayon's and crossbeam's queues rely on fences, which ThreadSanitizer does not model";
    lab.ledger.leave_unchecked(Gap::Fences, format!("data races of {} inside crossbeam", lab.ledger.name), reason);
    Ok(Outcome::holds(Rule::Fence, reason))
}
