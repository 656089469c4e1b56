//! The control for giving each copy its own of something, and the excuse that follows from it.
//!
//! A test may count on there being one of it for all, as when it keeps its first temporary folder in a static. So two
//! copies have to pass that way, one after the other, before any search does the same.

use super::Lab;
use crate::model::{Apart, Rule, Shape, Stop};
use crate::profile::Restriction;
use crate::round::Setup;

/// None if the test cannot bear it.
pub fn try_out(lab: &mut Lab, apart: Apart) -> Result<Option<Restriction>, Stop> {
    let shape = lab.subject().fit(Shape::new(2, 1));
    if shape.copies < 2 || !lab.restrictions.can_be_scheduled || lab.ledger.alone.never_passed {
        return Ok(None);
    }
    let (sharing, first_new) = (lab.subject().scheduled(shape, 0), lab.ledger.next_id());
    let control = lab.observe(&Setup { apart: apart.clone(), ..sharing.clone() })?;
    let has_ended = control.runs == u64::from(shape.total());
    // Only the temporary folder stays a copy's own once a round has left control.
    let kept_control = control.scheduled.left_control.is_none() || apart.resources.is_empty();
    if control.failures.is_empty() && has_ended && kept_control {
        tracing::debug!("its copies no longer share {}", apart.describe());
        return Ok(Some(Restriction::Apart(apart)));
    } else if control.failures.is_empty() {
        return Ok(None);
    }
    let (ids, together) = (lab.ledger.ids_since(first_new), lab.observe(&sharing)?);
    for id in ids {
        if !together.all_failures().any(|failure| failure.happens_where(&lab.ledger[id].failure)) {
            let evidence = format!("two copies in a row have it only if they do not share {}", apart.describe());
            lab.ledger.confirm(id, Rule::Apart, evidence);
        }
    }
    Ok(None)
}
