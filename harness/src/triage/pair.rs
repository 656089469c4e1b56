//! Which tests could fail each other, and whose a pair's failure is.
//!
//! A pair is looked at in the check of each of its tests, for that test's failures. A shard or a filter therefore
//! loses no pair.

use super::{Case, Lab, Outcome};
use crate::ledger::{Cause, Entry, EntryId, Purpose};
use crate::model::{Flavor, Footprint, Rule, Shape, Stop};
use crate::round::{Members, Runner, Setup};
use crate::search::explore::Guided;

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
pub fn fails_after_the_other(case: &mut Case, runner: &mut dyn Runner) -> Result<bool, Stop> {
    case.ledger.runs += case.lab(runner).observe(&Setup::control(2))?.runs;
    super::examine(case, runner)?;
    let failed = case.ledger.ids_where(Entry::is_open);
    if failed.is_empty() {
        return Ok(false);
    }
    // Two copies in that order are the same, and replay.
    let in_that_order = case.subject().scheduled(Shape::new(2, 1), 0);
    case.lab(runner).observe(&in_that_order)?;
    super::judge(case, runner)?;
    let lab = case.lab(runner);
    for id in lab.ledger.ids_where(Entry::is_open) {
        let advice = Some("it fails whenever it runs after the other test, which has to put back what it changed");
        let cause = lab.ledger[id].cause.clone().filter(|cause| !cause.objects.is_empty());
        if let Some(cause) = cause.filter(|_| super::reproduce::is_among(&lab, id, &failed)) {
            lab.ledger.set_cause(id, Cause { advice, ..cause });
        }
    }
    Ok(true)
}

/// Excuse: the failure is the other test's. `check` hands it over to that test.
pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (entry, Some(partner)) = (&lab.ledger[id], &lab.ledger.partner) else { return Ok(Outcome::default()) };
    let name = partner.name.clone();
    Ok(if entry.failure.of_partner {
        Outcome::holds(Rule::Pair, format!("it is a failure of {name}, and counts against that test"))
    } else if entry.failure.run.is_some() || !partner.starts_threads {
        // Only a hang, a crash or a data race is nobody's in particular.
        Outcome::default()
    } else if the_other_has_it_alone(lab, id)? {
        Outcome::holds(Rule::Pair, format!("{name} has the same failure by itself"))
    } else {
        Outcome::refuted(Rule::Pair, format!("{name} was not seen to have it by itself"))
    })
}

fn the_other_has_it_alone(lab: &mut Lab, id: EntryId) -> Result<bool, Stop> {
    let is_sanitized = lab.ledger[id].round.setup.flavor == Flavor::Tsan;
    let mut search = Guided::of_shape(Shape::ONCE);
    for round in 0..if is_sanitized { SANITIZER_ROUNDS_ALONE } else { ROUNDS_ALONE } {
        let setup =
            if is_sanitized { Setup::new(Flavor::Tsan, Shape::ONCE, round) } else { search.next(lab.subject()) };
        let theirs = lab.ledger.ids_where(|entry| entry.failure.of_partner);
        let setup = Setup { members: Members::PartnerOnly, ..setup };
        let observation = lab.run(&setup, Purpose::Examine(&theirs))?;
        search.learn(lab.subject(), &setup, &observation);
        let own = &lab.ledger[id].failure;
        // This test's threads are bystanders of the other's deadlock, and reports differ in their threads' numbers.
        let has_no_values = own.is_hang() || own.is_detected();
        let is_the_same = has_no_values && observation.all_failures().any(|theirs| theirs.happens_where(own));
        if is_the_same || own.is_explained_by(&observation.failures) {
            return Ok(true);
        }
    }
    Ok(false)
}
