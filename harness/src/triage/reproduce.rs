//! Turns a failure under the scheduler into a small round that shows it every time.

use super::{Lab, distinct, with_the_world};
use crate::ledger::{Entry, EntryId, Purpose, Replay};
use crate::model::Stop;
use crate::protocol::Record;
use crate::round::{Meetings, Setup, Trace};
use crate::triage::shrink::shrink;

/// Shrinking takes many rounds, and later failures are mostly variations of the first.
const MOST_SHRUNK: usize = 3;
const MOST_REPLAYS: usize = 100;

pub(super) fn all(lab: &mut Lab, ids: &[EntryId]) -> Result<(), Stop> {
    let has_a_replay = |entry: &Entry| entry.replay.is_some();
    let mut ids = ids.to_vec();
    ids.retain(|id| lab.ledger[*id].round.setup.is_scheduled() && lab.twin(*id, has_a_replay).is_none());
    if lab.ledger.alone.is_spoiled {
        return Ok(());
    }
    for (number, id) in (lab.ledger.ids_where(has_a_replay).len()..MOST_REPLAYS).zip(distinct(lab, &ids)) {
        let (round, comes_first) = (lab.ledger[id].round.clone(), lab.ledger[id].follows.is_none());
        if !round.is_deterministic {
            if round.left_control || !with_the_world::try_to_replay(lab, id)? {
                lab.ledger
                    .note("a failure came in a round that the scheduler did not fully control, so it has no replay");
            }
            continue;
        }
        let shrunk = if number < MOST_SHRUNK && comes_first { Some(shrink(lab, id)?) } else { None };
        let is_shown = shrunk.map_or(Ok(false), |setup| try_replay(lab, id, &setup))?;
        // A schedule ends at its round's first failure, so a later one may well not come again.
        if !is_shown && !try_replay(lab, id, &round.setup)? && comes_first {
            lab.ledger.note("the test is not deterministic: a failure did not come again under its own schedule, so it has no replay");
        }
    }
    Ok(())
}

/// True if one of these entries is the same failure.
pub(super) fn is_among(lab: &Lab, id: EntryId, others: &[EntryId]) -> bool {
    others.iter().any(|other| lab.is_the_same(*other, &lab.ledger[id].failure))
}

/// Enters the round as the entry's replay, if it shows the failure twice.
pub fn try_replay(lab: &mut Lab, id: EntryId, setup: &Setup) -> Result<bool, Stop> {
    // The first round learns where threads meet, and only those steps are traced in the second.
    let first = lab.run(&setup.knowing(&Meetings::default()), Purpose::Examine(&[id]))?;
    if lab.sighting_of(id, &first).is_none() {
        return Ok(false);
    }
    let traced = lab.run(&setup.knowing(&first.scheduled.met).recording(Record::Trace), Purpose::Examine(&[id]))?;
    let sighting = traced.all_failures().cloned().enumerate().find(|(_, failure)| lab.is_the_same(id, failure));
    let Some((index, failure)) = sighting else { return Ok(false) };
    let Trace { usages, tables, aims, .. } = traced.trace.unwrap_or_default();
    let table = tables.into_iter().nth(index).unwrap_or_default();
    let replay = Replay { setup: setup.clone(), failure, table, aims, suspects: usages.suspects() };
    lab.ledger.set_replay(id, replay);
    Ok(true)
}
