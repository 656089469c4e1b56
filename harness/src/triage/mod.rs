//! Controls, excuses, causes and pairs: experiments that add to the ledger.
//!
//! An excuse is one module with one `examine` function. It needs a positive experiment on the same failure: that
//! the failure comes with no concurrency too, or goes when only an artefact of ours is removed. It then changes the
//! tester's conditions, so that the search goes on without that artefact. Anything less leaves the failure standing.

mod aftermath;
mod cause;
mod clock;
mod conflict;
pub mod control;
mod fence;
pub mod load;
mod machine;
pub mod pair;
pub mod repeat;
pub mod reproduce;
mod reuse;
mod shrink;
mod spoil;

use crate::ledger::{Entry, EntryId, Tester};
use crate::model::Stop;
pub use conflict::MOST_CULPRITS;

type Excuse = fn(&mut Tester, EntryId) -> Result<(), Stop>;

/// These need no round.
const EVIDENT: [Excuse; 2] = [aftermath::examine, fence::examine];
/// `spoil` excuses nothing. It comes early because no later experiment could tell anything if it holds.
const EXPERIMENTAL: [Excuse; 7] = [
    load::examine_handicapped,
    reuse::examine,
    repeat::examine,
    spoil::examine,
    clock::examine,
    machine::examine,
    load::examine,
];

/// Experiments can meet new failures, which get experiments of their own. After so many passes the rest stand.
const MOST_PASSES: usize = 3;
/// The same holds for finding replays and causes. The rest are then races.
const MOST_PASSES_TO_EXPLAIN: usize = 8;

/// Tries the excuses on each failure that has not had them yet.
pub fn examine(tester: &mut Tester) -> Result<(), Stop> {
    for pass in 0..=MOST_PASSES {
        for id in tester.ledger.ids_where(|entry| !entry.is_examined) {
            try_excuses(tester, id, &EVIDENT)?;
            if pass < MOST_PASSES && !tester.ledger[id].failure.is_detected() && !is_known_to_stand(tester, id) {
                try_excuses(tester, id, &EXPERIMENTAL)?;
            }
            try_excuses(tester, id, if pass < MOST_PASSES { &[pair::examine] } else { &[] })?;
            tester.ledger.mark_examined(id);
        }
    }
    Ok(())
}

fn try_excuses(tester: &mut Tester, id: EntryId, excuses: &[Excuse]) -> Result<(), Stop> {
    for excuse in excuses {
        if tester.ledger[id].is_open() && !tester.ledger.alone.is_spoiled {
            excuse(tester, id)?;
        }
    }
    Ok(())
}

/// The same failure has already come in a round that nothing excuses.
fn is_known_to_stand(tester: &Tester, id: EntryId) -> bool {
    let failure = &tester.ledger[id].failure;
    tester
        .ledger
        .entries()
        .any(|(other, entry)| entry.is_examined && entry.is_open() && tester.is_the_same(other, failure))
}

/// Once the engines are done: finds a replay and a cause for each failure that stands.
pub fn explain(tester: &mut Tester) -> Result<(), Stop> {
    let mut first_new = None;
    for _ in 0..MOST_PASSES_TO_EXPLAIN {
        let next = tester.ledger.next_id();
        let (mut ids, reopened) = (tester.ledger.ids_where(Entry::is_open), cause::reopen(tester));
        ids.retain(|id| first_new.is_none_or(|first| *id >= first) || reopened.contains(id));
        if ids.is_empty() {
            break;
        }
        reproduce::all(tester, &ids)?;
        cause::name_all(tester, &ids)?;
        examine(tester)?;
        first_new = Some(next);
    }
    Ok(())
}

/// One entry for each failure among these. Of a deadlock's, it is the one with the fewest bystanders.
fn distinct(tester: &Tester, ids: &[EntryId]) -> Vec<EntryId> {
    let mut ids = ids.to_vec();
    ids.sort_by_key(|id| (tester.ledger[*id].follows.is_some(), tester.ledger[*id].failure.places.len()));
    let mut leaders: Vec<EntryId> = Vec::new();
    for id in ids {
        if !leaders.iter().any(|leader| tester.is_the_same(*leader, &tester.ledger[id].failure)) {
            leaders.push(id);
        }
    }
    leaders
}
