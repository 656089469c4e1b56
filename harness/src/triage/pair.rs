//! Which tests could fail each other, and whose a pair's failure is.
//!
//! A pair is looked at in the check of each of its tests, for that test's failures. A shard or a filter therefore
//! loses no pair.

use super::reproduce;
use crate::ledger::{Cause, Entry, EntryId, Purpose, Tester};
use crate::model::{Flavor, Footprint, Rule, Shape, Stop};
use crate::round::{Members, Setup};
use crate::search::explore::Search;

/// Rounds in which the other test can show that it has a failure by itself.
const ROUNDS_ALONE: u64 = 400;
const SANITIZER_ROUNDS_ALONE: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    MayMeetUnseen,
    /// What both only set up on first use is mostly a constant in the making.
    ShareAFirstUse,
    ShareState,
}

/// How likely two tests are to affect each other. None if their footprints show no way.
pub fn closeness(own: &Footprint, theirs: &Footprint) -> Option<Closeness> {
    let shared = own.touches.iter().filter_map(|(object, mine)| {
        let (_, other) = &theirs.touches[theirs.touches.binary_search_by(|(other, _)| other.cmp(object)).ok()?];
        let keeps_changing = mine.keeps_writing || other.keeps_writing;
        (mine.writes || other.writes).then_some(if keeps_changing {
            Closeness::ShareState
        } else {
            Closeness::ShareAFirstUse
        })
    });
    let is_unknown =
        |one: &Footprint, other: &Footprint| !one.is_complete && (!other.touches.is_empty() || !other.is_complete);
    let may_meet_unseen = !own.unseen.is_disjoint(&theirs.unseen) || is_unknown(own, theirs) || is_unknown(theirs, own);
    shared.max().or(may_meet_unseen.then_some(Closeness::MayMeetUnseen))
}

/// Runs this test after the other, with no overlap at all. True if it then fails.
pub fn fails_after_the_other(tester: &mut Tester) -> Result<bool, Stop> {
    let observation = tester.observe(&Setup::control(2))?;
    tester.ledger.runs += observation.runs;
    super::examine(tester)?;
    let failed = tester.ledger.ids_where(Entry::is_open);
    if failed.is_empty() {
        return Ok(false);
    }
    // Two copies in that order are the same, and replay.
    tester.observe(&tester.scheduled(Shape::new(2, 1), 0))?;
    super::examine(tester)?;
    super::explain(tester)?;
    for id in tester.ledger.ids_where(Entry::is_open) {
        let advice = Some("it fails whenever it runs after the other test, which has to put back what it changed");
        let cause = tester.ledger[id].cause.clone().filter(|cause| !cause.objects.is_empty());
        if let Some(cause) = cause.filter(|_| reproduce::is_among(tester, id, &failed)) {
            tester.ledger.set_cause(id, Cause { advice, ..cause });
        }
    }
    Ok(true)
}

/// Excuse: the failure is the other test's. `check` hands it over to that test.
pub(super) fn examine(tester: &mut Tester, id: EntryId) -> Result<(), Stop> {
    let (entry, Some(partner)) = (&tester.ledger[id], &tester.ledger.partner) else { return Ok(()) };
    let name = partner.name.clone();
    if entry.failure.of_partner {
        tester.ledger.confirm(id, Rule::Pair, format!("it is a failure of {name}, and counts against that test"));
    } else if entry.failure.run.is_none() && partner.starts_threads {
        // A hang, a crash or a data race is nobody's in particular.
        if the_other_has_it_alone(tester, id)? {
            tester.ledger.confirm(id, Rule::Pair, format!("{name} has the same failure by itself"));
        } else {
            tester.ledger.refute(id, Rule::Pair, format!("{name} was not seen to have it by itself"));
        }
    }
    Ok(())
}

fn the_other_has_it_alone(tester: &mut Tester, id: EntryId) -> Result<bool, Stop> {
    let is_sanitized = tester.ledger[id].round.setup.flavor == Flavor::Tsan;
    let mut search = Search::of_shape(Shape::ONCE);
    for round in 0..if is_sanitized { SANITIZER_ROUNDS_ALONE } else { ROUNDS_ALONE } {
        let setup = if is_sanitized { Setup::new(Flavor::Tsan, Shape::ONCE, round) } else { search.next(tester) };
        let theirs = tester.ledger.ids_where(|entry| entry.failure.of_partner);
        let observation =
            search.run(tester, &Setup { members: Members::PartnerOnly, ..setup }, Purpose::Examine(&theirs))?;
        let own = &tester.ledger[id].failure;
        // This test's threads are bystanders of the other's deadlock, and reports differ in their threads' numbers.
        let has_no_values = own.is_hang() || own.is_detected();
        let is_the_same = has_no_values && observation.all_failures().any(|theirs| theirs.happens_where(own));
        if is_the_same || own.is_explained_by(&observation.failures) {
            return Ok(true);
        }
    }
    Ok(false)
}
