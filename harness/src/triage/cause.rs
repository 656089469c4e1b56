//! Names what a failure's threads fought over.

use super::conflict::{self, trace};
use super::{Lab, distinct, reproduce};
use crate::ledger::{Cause, Entry, EntryId};
use crate::model::{Engine, FoundBy, Resource, Shape, Shared, Stop};
use crate::round::Usages;
use std::collections::BTreeMap;

/// For the entries of a test that fails once it has made `good_for` runs.
pub fn name_what_is_left(lab: &mut Lab, ids: &[EntryId], good_for: u32) -> Result<(), Stop> {
    let objects: Vec<Shared> = if good_for == 0 {
        let written =
            lab.profile.footprint.iter().flat_map(|footprint| footprint.outside()).filter(|(_, touch)| touch.writes);
        written.map(|(object, _)| Shared::named(object)).collect()
    } else if lab.restrictions.can_be_scheduled {
        let usages = trace(lab, ids, &lab.subject().scheduled(Shape::new(1, good_for + 1), 0))?;
        let mut left: Vec<_> =
            usages.iter().filter(|usage| usage.by_copies && usage.shared.kind != Resource::Memory).collect();
        left.sort_by_key(|usage| !usage.is_own);
        left.iter().take(3).map(|usage| usage.shared.clone()).collect()
    } else {
        return Ok(());
    };
    ids.iter().for_each(|id| lab.ledger.set_cause(*id, Cause { objects: objects.clone(), ..Cause::default() }));
    Ok(())
}

pub fn name_all(lab: &mut Lab, ids: &[EntryId]) -> Result<(), Stop> {
    conflict::find_among_races(lab, ids)?;
    let mut ids = ids.to_vec();
    ids.retain(|id| {
        let entry = &lab.ledger[*id];
        entry.cause.is_none() && !entry.failure.is_detected() && entry.found_by != FoundBy::Engine(Engine::Loom)
    });
    ids.retain(|id| !adopts_a_known_cause(lab, *id));
    if ids.is_empty() || !lab.restrictions.can_be_scheduled || lab.ledger.alone.never_passed {
        return Ok(());
    }
    // One copy after the other: what is shared, and what it holds when nothing overlaps.
    let shape = lab.subject().fit(Shape::new(2, 1));
    let survey = trace(lab, &ids, &lab.subject().scheduled(shape, 0).within(lab.steps_to_look_for(&ids)))?;
    let leaders = distinct(lab, &ids);
    let scheduled: Vec<_> = leaders.iter().copied().filter(|id| has_a_schedule(lab, *id)).collect();
    let mut conflicts = BTreeMap::new();
    if shape.copies > 1 && !lab.ledger.alone.is_spoiled {
        conflicts = conflict::find(lab, &leaders, &survey)?;
    }
    for id in &leaders {
        let replayed = lab.twin(*id, |entry| entry.replay.is_some()).and_then(|entry| entry.replay.as_ref());
        let suspects = replayed.map(|replay| replay.suspects.clone());
        // What has only ever followed a conflict in its round comes of that conflict.
        let is_a_guess = !scheduled.contains(id);
        let inherited = || {
            let cause = lab.ledger[lab.ledger[*id].follows?].cause.clone()?;
            (cause.is_conflict && is_a_guess && !lab.ledger[*id].came_alone).then_some(Cause { is_a_guess, ..cause })
        };
        let cause = conflicts.get(id).cloned().or_else(inherited).unwrap_or_else(|| {
            let objects = suspects.filter(|objects| !objects.is_empty()).unwrap_or_else(|| survey.suspects());
            Cause { advice: advice_on_a_race(lab, *id, &objects, &survey), objects, is_a_guess, ..Cause::default() }
        });
        for same in ids.iter().filter(|other| reproduce::is_among(lab, **other, &[*id])).collect::<Vec<_>>() {
            lab.ledger.set_cause(*same, cause.clone());
        }
    }
    conflicts.keys().try_for_each(|id| conflict::look_for_a_hidden_race(lab, *id, &survey))
}

/// Copies share a static of a library's type whether or not the test meant them to. Only its author can tell.
fn advice_on_a_race(lab: &Lab, id: EntryId, suspects: &[Shared], survey: &Usages) -> Option<&'static str> {
    let usage = survey.iter().find(|usage| suspects.first().is_some_and(|first| first.name == usage.shared.name))?;
    let is_of_copies = !lab.subject().is_pair && lab.twin(id, |entry| entry.came_alone).is_none();
    let advice = "the test declares this static, so its copies share it; if they need not, make it a local variable";
    (is_of_copies && usage.is_the_tests && usage.library_state.is_some()).then_some(advice)
}

/// Forgets the causes that later rounds have put in doubt: a guess, once a schedule has led to its failure, and a
/// conflict, once one run has had its failure alone.
pub fn reopen(lab: &mut Lab) {
    for id in lab.ledger.ids_where(Entry::is_open) {
        let Some(cause) = &lab.ledger[id].cause else { continue };
        let came_alone = || lab.twin(id, |entry| entry.is_open() && entry.came_in_a_lone_run).is_some();
        if cause.is_conflict && came_alone() || cause.is_a_guess && has_a_schedule(lab, id) {
            lab.ledger.forget_cause(id);
        }
    }
}

fn has_a_schedule(lab: &Lab, id: EntryId) -> bool {
    lab.twin(id, |entry| entry.is_open() && entry.ends_a_schedule()).is_some()
}

fn adopts_a_known_cause(lab: &mut Lab, id: EntryId) -> bool {
    let explained = lab.twin(id, |entry| entry.is_open() && entry.cause.is_some());
    let Some(cause) = explained.and_then(|entry| entry.cause.clone()) else { return false };
    lab.ledger.set_cause(id, cause);
    true
}
