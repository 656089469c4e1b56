//! Turns a failure under the scheduler into a small round that shows it every time.

use super::distinct;
use crate::ledger::{EntryId, Purpose, Replay, Tester};
use crate::model::Stop;
use crate::protocol::Record;
use crate::round::{Setup, Trace};
use crate::triage::shrink::shrink;

/// Shrinking takes many rounds, and later failures are mostly variations of the first.
const MOST_SHRUNK: usize = 3;
const MOST_REPLAYS: usize = 100;

pub(super) fn all(tester: &mut Tester, ids: &[EntryId]) -> Result<(), Stop> {
    let with_replay = tester.ledger.ids_where(|entry| entry.replay.is_some());
    let mut ids = ids.to_vec();
    ids.retain(|id| tester.ledger[*id].round.setup.is_scheduled() && !is_among(tester, *id, &with_replay));
    if tester.ledger.alone.is_spoiled {
        return Ok(());
    }
    for (number, id) in (with_replay.len()..MOST_REPLAYS).zip(distinct(tester, &ids)) {
        let (round, comes_first) = (tester.ledger[id].round.clone(), tester.ledger[id].follows.is_none());
        if !round.is_deterministic {
            tester
                .ledger
                .note("a failure came in a round that the scheduler did not fully control, so it has no replay");
            continue;
        }
        let setup = if number < MOST_SHRUNK && comes_first { shrink(tester, id)? } else { round.setup };
        // A schedule ends at its round's first failure, so a later one may well not come again.
        if !try_replay(tester, id, &setup)? && comes_first {
            tester.ledger.note("the test is not deterministic: a failure did not come again under its own schedule, so it has no replay");
        }
    }
    Ok(())
}

/// True if one of these entries is the same failure.
pub(super) fn is_among(tester: &Tester, id: EntryId, others: &[EntryId]) -> bool {
    others.iter().any(|other| tester.is_the_same(*other, &tester.ledger[id].failure))
}

/// Enters the round as the entry's replay, if it shows the failure twice.
pub fn try_replay(tester: &mut Tester, id: EntryId, setup: &Setup) -> Result<bool, Stop> {
    // The first round learns where threads meet, and only those steps are traced in the second.
    if !tester.shows(id, &setup.with(|scheduling| scheduling.forgets = true))? {
        return Ok(false);
    }
    let traced = tester.run(&setup.recording(Record::Trace), Purpose::Examine(&[id]))?;
    let sighting = traced.all_failures().cloned().enumerate().find(|(_, failure)| tester.is_the_same(id, failure));
    let Some((index, failure)) = sighting else { return Ok(false) };
    let Trace { usages, tables, aims } = traced.trace.unwrap_or_default();
    let table = tables.into_iter().nth(index).unwrap_or_default();
    let replay = Replay { setup: setup.clone(), failure, table, aims, suspects: usages.suspects() };
    tester.ledger.set_replay(id, replay);
    Ok(true)
}
