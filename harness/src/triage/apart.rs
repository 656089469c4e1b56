//! The control for giving each copy its own of something, and the excuse that follows from it.
//!
//! A test may count on there being one of it for all, as when it keeps its first temporary folder in a static. So two
//! copies have to pass that way, one after the other, before any search does the same. A file that the test uses
//! as a lock shows only once copies overlap, and is found by the excuse.

use super::{Lab, Outcome};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Apart, Resource, Rule, Shape, Stop};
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

/// Excuse: with the files shared, the same schedule makes a copy wait, and does not have the failure.
pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (setup, apart) = (lab.ledger[id].round.setup.clone(), lab.apart.clone());
    let before_files = apart.resources.iter().take_while(|(kind, _)| *kind != Resource::File);
    let sharing = Apart { tmpdir: false, resources: before_files.cloned().collect() };
    if sharing == apart || setup.shape.copies == 1 || !lab.ledger[id].round.is_deterministic {
        return Ok(Outcome::default());
    }
    let separate = lab.run(&setup, Purpose::Examine(&[id]))?;
    let together = lab.run(&Setup { apart: sharing.clone(), ..setup }, Purpose::Examine(&[id]))?;
    // A wait for the kernel's lock on a file ends control.
    let waits = together.scheduled.waits > separate.scheduled.waits || together.scheduled.left_control.is_some();
    let has_it = together.all_failures().any(|failure| failure.happens_where(&lab.ledger[id].failure));
    // A conflict alone changes how often a test's own threads wait.
    let is_comparable = together.failures.is_empty() || !lab.profile.starts_threads;
    if !waits || has_it || !is_comparable || lab.sighting_of(id, &separate).is_none() {
        return Ok(Outcome::default());
    }
    let evidence = "its copies use a file as a lock, and the same schedule does not have it if they share their files";
    Ok(Outcome::holds(Rule::Apart, evidence).with(Restriction::Apart(sharing)))
}
