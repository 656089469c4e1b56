//! Names what a failure's threads fought over.

use super::conflict::{self, trace};
use super::{distinct, reproduce};
use crate::ledger::{Cause, EntryId, Tester};
use crate::model::{Engine, FoundBy, Resource, Shape, Shared, Stop};
use crate::round::Usages;
use std::collections::BTreeMap;

/// For the entries of a test that fails once it has made `good_for` runs.
pub fn name_what_is_left(tester: &mut Tester, ids: &[EntryId], good_for: u32) -> Result<(), Stop> {
    let objects: Vec<Shared> = if good_for == 0 {
        let written =
            tester.footprint.iter().flat_map(|footprint| footprint.outside()).filter(|(_, touch)| touch.writes);
        written.map(|(object, _)| Shared::named(object)).collect()
    } else if tester.can_be_scheduled() {
        let usages = trace(tester, ids, &tester.scheduled(Shape::new(1, good_for + 1), 0))?;
        let mut left: Vec<_> =
            usages.iter().filter(|usage| usage.by_copies && usage.shared.kind != Resource::Memory).collect();
        left.sort_by_key(|usage| !usage.is_own);
        left.iter().take(3).map(|usage| usage.shared.clone()).collect()
    } else {
        return Ok(());
    };
    ids.iter().for_each(|id| tester.ledger.set_cause(*id, Cause { objects: objects.clone(), ..Cause::default() }));
    Ok(())
}

pub fn name_all(tester: &mut Tester, ids: &[EntryId]) -> Result<(), Stop> {
    conflict::find_among_races(tester, ids)?;
    let mut ids = ids.to_vec();
    ids.retain(|id| {
        let entry = &tester.ledger[*id];
        entry.cause.is_none() && !entry.failure.is_detected() && entry.found_by != FoundBy::Engine(Engine::Loom)
    });
    ids.retain(|id| !adopts_a_known_cause(tester, *id));
    if ids.is_empty() || !tester.can_be_scheduled() || tester.ledger.alone.never_passed {
        return Ok(());
    }
    // One copy after the other: what is shared, and what it holds when nothing overlaps.
    let shape = tester.fit(Shape::new(tester.settings.threads.min(2), 1));
    let survey = trace(tester, &ids, &tester.scheduled(shape, 0).within(tester.steps_to_look_for(&ids)))?;
    let leaders = distinct(tester, &ids);
    let scheduled = having_a_schedule(tester, leaders.clone());
    let mut conflicts = BTreeMap::new();
    if shape.copies > 1 && !tester.ledger.alone.is_spoiled {
        conflicts = conflict::find(tester, &leaders, &survey)?;
    }
    for id in &leaders {
        let with_replay = tester.ledger.ids_where(|entry| entry.replay.is_some());
        let replayed = with_replay.into_iter().find(|other| reproduce::is_among(tester, *id, &[*other]));
        let suspects = replayed.and_then(|other| Some(tester.ledger[other].replay.as_ref()?.suspects.clone()));
        // What has only ever followed a conflict in its round comes of that conflict.
        let is_a_guess = !scheduled.contains(id);
        let inherited = || {
            let cause = tester.ledger[tester.ledger[*id].follows?].cause.clone()?;
            (cause.is_conflict && is_a_guess && !tester.ledger[*id].came_alone).then_some(Cause { is_a_guess, ..cause })
        };
        let cause = conflicts.get(id).cloned().or_else(inherited).unwrap_or_else(|| {
            let objects = suspects.filter(|objects| !objects.is_empty()).unwrap_or_else(|| survey.suspects());
            Cause { advice: advice_on_a_race(tester, *id, &objects, &survey), objects, is_a_guess, ..Cause::default() }
        });
        for same in ids.iter().filter(|other| reproduce::is_among(tester, **other, &[*id])).collect::<Vec<_>>() {
            tester.ledger.set_cause(*same, cause.clone());
        }
    }
    conflicts.keys().try_for_each(|id| conflict::look_for_a_hidden_race(tester, *id, &survey))
}

/// Copies share a static of a library's type whether or not the test meant them to. Only its author can tell.
fn advice_on_a_race(tester: &Tester, id: EntryId, suspects: &[Shared], survey: &Usages) -> Option<&'static str> {
    let usage = survey.iter().find(|usage| suspects.first().is_some_and(|first| first.name == usage.shared.name))?;
    let lone = tester.ledger.ids_where(|entry| entry.came_alone);
    let is_of_copies = !tester.is_pair() && !reproduce::is_among(tester, id, &lone);
    let advice = "the test declares this static, so its copies share it; if they need not, make it a local variable";
    (is_of_copies && usage.is_the_tests && usage.library_state.is_some()).then_some(advice)
}

/// Forgets the causes that later rounds have put in doubt, and returns their entries: a guess, once a schedule has
/// led to its failure, and a conflict, once one run has had its failure alone.
pub fn reopen(tester: &mut Tester) -> Vec<EntryId> {
    let guessed =
        tester.ledger.ids_where(|entry| entry.is_open() && entry.cause.as_ref().is_some_and(|cause| cause.is_a_guess));
    let lone = tester.ledger.ids_where(|entry| entry.is_open() && entry.came_in_a_lone_run);
    let mut reopened =
        tester.ledger.ids_where(|entry| entry.is_open() && entry.cause.as_ref().is_some_and(|cause| cause.is_conflict));
    reopened.retain(|id| reproduce::is_among(tester, *id, &lone));
    reopened.extend(having_a_schedule(tester, guessed));
    reopened.iter().for_each(|id| tester.ledger.forget_cause(*id));
    reopened
}

fn having_a_schedule(tester: &Tester, mut ids: Vec<EntryId>) -> Vec<EntryId> {
    let scheduled = tester.ledger.ids_where(|entry| entry.is_open() && entry.ends_a_schedule());
    ids.retain(|id| reproduce::is_among(tester, *id, &scheduled));
    ids
}

fn adopts_a_known_cause(tester: &mut Tester, id: EntryId) -> bool {
    let explained = tester.ledger.ids_where(|entry| entry.is_open() && entry.cause.is_some());
    let same = explained.into_iter().find(|other| reproduce::is_among(tester, id, &[*other]));
    let Some(cause) = same.and_then(|other| tester.ledger[other].cause.clone()) else { return false };
    tester.ledger.set_cause(id, cause);
    true
}
