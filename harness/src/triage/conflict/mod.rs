//! Tells a test's conflict from a library's race.
//!
//! A conflict needs an experiment: the failure has to come again when threads are switched only at the test's own
//! resources, in a round where no state of the code under test can account for it. When in doubt it stays a race.
//! One assertion can fail for both reasons, so a conflict is then searched for a race that hides behind it.

mod switches;

use super::reproduce;
use crate::ledger::{Cause, Entry, EntryId, FailedRound, Purpose};
use crate::model::{Engine, Failure, FoundBy, Kind, Resource, Shape, Shared, Stop};
use crate::protocol::Record;
use crate::round::{LibraryState, Setup, Usage, Usages};
use crate::triage::Lab;
use crate::triage::shrink::drop_switches;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use switches::{Switches, Trial};

pub const MOST_CULPRITS: usize = 8;

/// Some failures need a second run, or a third copy.
const COPIES: Trial =
    Trial { shapes: &[Shape::new(2, 1), Shape::new(2, 2), Shape::new(3, 1)], rounds: 200, most_tries: 4 };
const ONE_COPY: Trial = Trial { shapes: &[Shape::ONCE, Shape::new(1, 2), Shape::ONCE], rounds: 200, most_tries: 1 };
const ONE_RUN: Trial = Trial { shapes: &[Shape::ONCE], ..ONE_COPY };
/// Where a test has one conflict, most rounds end with that one.
const BEHIND_A_CONFLICT: Trial = Trial { rounds: 1_000, ..COPIES };
const FOR_A_HIDDEN_RACE: Trial = Trial { most_tries: 40, ..COPIES };

pub fn trace(lab: &mut Lab, ids: &[EntryId], setup: &Setup) -> Result<Usages, Stop> {
    // A trace holds the steps at which threads are known to meet, and the search that failed knows most of those.
    let known = ids.iter().map(|id| &lab.ledger[*id].round.setup.scheduling.met).chain([&setup.scheduling.met]);
    let setup = setup.knowing(known.max_by_key(|met| met.sites()).unwrap_or(&setup.scheduling.met));
    let observation = lab.run(&setup.recording(Record::Trace), Purpose::Examine(ids))?;
    Ok(observation.trace.unwrap_or_default().usages)
}

/// A data race is a conflict if two copies have it on a static that only the test writes, when one runs after the
/// other and nothing passes between them. A broken lock would need a switch, or would have passed something on.
pub fn find_among_races(lab: &mut Lab, ids: &[EntryId]) -> Result<(), Stop> {
    let mut races = ids.to_vec();
    races.retain(|id| {
        let entry = &lab.ledger[*id];
        entry.failure.kind == Kind::DataRace && entry.round.setup.is_scheduled() && !entry.came_alone
    });
    if races.is_empty() || !lab.restrictions.can_be_scheduled {
        return Ok(());
    }
    let setup = lab.subject().scheduled(lab.subject().fit(Shape::new(2, 1)), 0).recording(Record::Trace);
    let survey = lab.run(&setup, Purpose::Examine(&races))?;
    let unordered: Vec<_> = survey.detected.iter().filter(|race| race.advice.is_none()).collect();
    races.retain(|id| {
        // One order shows only some of the pairs of lines. With no threads, the others are between copies too.
        let on_its_static =
            |race: &Failure| static_of(race).is_some_and(|name| Some(name) == static_of(&lab.ledger[*id].failure));
        unordered.iter().any(|race| lab.is_the_same(*id, race) || !lab.profile.starts_threads && on_its_static(race))
    });
    let usages = survey.trace.unwrap_or_default().usages;
    let own_static = |id: EntryId| {
        let name = static_of(&lab.ledger[id].failure)?;
        let usage = usages.iter().find(|usage| usage.shared.kind == Resource::Static && usage.shared.name == *name)?;
        (usage.is_own && usage.by_copies && usage.library_state.is_none()).then(|| usage.shared.clone())
    };
    // Memory without a name is most likely what such a static leads to.
    let any_static = races.iter().find_map(|id| own_static(*id));
    let is_nameless = |id: EntryId| lab.ledger[id].failure.shared.iter().all(|shared| shared.kind == Resource::Memory);
    let culprit = |id: EntryId| if is_nameless(id) { any_static.clone() } else { own_static(id) };
    let conflicts: Vec<_> = races.iter().filter_map(|id| Some((*id, culprit(*id)?))).collect();
    for (id, culprit) in conflicts {
        let advice = Some(advice(Resource::Static));
        lab.ledger.set_cause(id, Cause { is_conflict: true, objects: vec![culprit], advice, ..Cause::default() });
    }
    Ok(())
}

fn static_of(race: &Failure) -> Option<&String> {
    race.raced_static().map(|shared| &shared.name)
}

pub fn find(lab: &mut Lab, leaders: &[EntryId], survey: &Usages) -> Result<BTreeMap<EntryId, Cause>, Stop> {
    let mut panics = leaders.to_vec();
    panics.retain(|id| lab.ledger[*id].failure.is_a_panic());
    let (lone, of_copies): (Vec<_>, Vec<_>) =
        panics.into_iter().partition(|id| lab.twin(*id, |entry| entry.is_open() && entry.came_alone).is_some());
    let of_leftovers = caused_by_an_earlier_run(lab, lone)?;
    let mut open = [&of_copies[..], &of_leftovers].concat();

    // The survey may not have taken the path on which the test uses its resources.
    let mut traces = Vec::new();
    for id in &open {
        if let Some(setup) = lab.ledger[*id].replay.as_ref().map(|replay| replay.setup.clone()) {
            traces.push(trace(lab, &open, &setup)?);
        }
    }
    let own: Vec<_> = traces.iter().chain([survey]).flat_map(Usages::iter).filter(|usage| usage.is_own).collect();
    let mut conflicts = BTreeMap::new();
    if open.is_empty() || own.is_empty() {
        return Ok(conflicts);
    }
    let switches = Switches::at(own.iter().flat_map(|usage| &usage.direct_sites));
    if lab.profile.starts_threads && !lab.subject().is_pair {
        // What one copy's threads can do to each other is a race.
        for (ids, trial) in [(&of_copies, ONE_COPY), (&of_leftovers, ONE_RUN)] {
            let races = switches.search(lab, ids, trial, |_, _, _| Ok(true))?;
            open.retain(|id| !races.contains(id));
        }
    }
    for id in open.clone() {
        let Some(failing) = failing_round_of_copies(lab, id) else { continue };
        let Some(setup) = switches.moved_from(lab, id, failing)? else { continue };
        conflicts.extend(conflict_in(lab, id, setup, survey)?.map(|cause| (id, cause)));
    }
    open.retain(|id| !conflicts.contains_key(id));
    let trial = if conflicts.is_empty() { COPIES } else { BEHIND_A_CONFLICT };
    switches.search(lab, &open, trial, |lab, id, setup| {
        let setup = drop_switches(lab, id, setup)?;
        conflicts.extend(conflict_in(lab, id, setup, survey)?.map(|cause| (id, cause)));
        Ok(conflicts.contains_key(&id))
    })?;
    Ok(conflicts)
}

fn failing_round_of_copies(lab: &Lab, id: EntryId) -> Option<Setup> {
    let same = lab.ledger.entries().filter(|(_, entry)| entry.is_open() && lab.is_the_same(id, &entry.failure));
    let replays = same.filter_map(|(_, entry)| entry.replay.as_ref());
    replays.map(|replay| replay.setup.clone()).find(|setup| setup.shape.copies > 1)
}

/// `setup` has the failure, and switches only at the test's own resources.
fn conflict_in(lab: &mut Lab, id: EntryId, setup: Setup, survey: &Usages) -> Result<Option<Cause>, Stop> {
    let usages = trace(lab, &[id], &setup)?;
    let objects = culprits(&usages);
    if objects.is_empty() || blames_the_library(&usages, survey) {
        let why = if objects.is_empty() { "the test's own resources were left alone" } else { "other state changed" };
        tracing::debug!("that round shows no conflict, since {why}");
        return Ok(None);
    }
    let (similar_files, advice) = (similar_files(survey, &objects), Some(advice(objects[0].kind)));
    Ok(Some(Cause { is_conflict: true, objects, similar_files, advice, is_a_guess: false }))
}

/// Of failures that came with one copy: those that no first run has had, and that a second run has with no switch.
/// Such a test would be unrepeatable, if its threads did not sometimes let that run pass.
fn caused_by_an_earlier_run(lab: &mut Lab, mut ids: Vec<EntryId>) -> Result<Vec<EntryId>, Stop> {
    let is_of_a_first_run = |entry: &Entry| entry.is_open() && entry.came_in_a_lone_run;
    ids.retain(|id| lab.profile.starts_threads && lab.twin(*id, is_of_a_first_run).is_none());
    if !ids.is_empty() {
        let twice = lab.subject().scheduled(Shape::new(1, 2), 0).within(lab.steps_to_look_for(&ids));
        let observation = lab.run(&twice, Purpose::Examine(&ids))?;
        ids.retain(|id| lab.sighting_of(*id, &observation).is_some_and(|failure| failure.run == Some(1)));
    }
    Ok(ids)
}

/// True if state of the code under test can account for the traced failure.
fn blames_the_library(usages: &Usages, survey: &Usages) -> bool {
    let named = usages.by_object.iter().filter(|(object, _)| object.kind != Resource::Memory);
    let last_disturbed = named.clone().filter_map(|(_, usage)| usage.last_disturbed).map(|(step, _)| step).max();
    named.filter(|(_, usage)| !usage.is_own).any(|(object, usage)| {
        // The last thing that the victim read from another copy, and one that it does not meet without an overlap.
        let is_usual = |seen| survey.by_object.get(object).is_some_and(|usual| usual.values.contains(&seen));
        let is_caught_halfway = usage
            .last_disturbed
            .is_some_and(|(step, seen)| Some(step) == last_disturbed && !seen.is_some_and(is_usual));
        match usage.library_state {
            Some(LibraryState::OfTheProject) => usage.was_clobbered || is_caught_halfway,
            Some(LibraryState::Machinery) => is_caught_halfway,
            None => false,
        }
    })
}

/// What was changed under the victim, and what it touched last. An xfail entry for any one of them excuses the
/// finding, so the test's other resources are left out.
fn culprits(usages: &Usages) -> Vec<Shared> {
    // A child process or libc can read a variable or a file where we do not see it, but not a static.
    let may_be_at_fault = |usage: &&Usage| match usage.shared.kind {
        Resource::Static | Resource::Memory => usage.last_disturbed.is_some() || usage.was_clobbered,
        Resource::Variable | Resource::WorkingDirectory => usage.last_disturbed.is_some() || usage.was_overwritten,
        Resource::File | Resource::Port => usage.by_copies || usages.files_disturbed,
    };
    let mut own: Vec<_> = usages.iter().filter(|usage| usage.is_own).filter(may_be_at_fault).collect();
    let last = own.iter().filter_map(|usage| usage.victims_last_step).max();
    own.retain(|usage| usage.was_clobbered || usage.victims_last_step == last);
    own.sort_by_key(|usage| {
        (!usage.was_clobbered, usage.shared.kind != Resource::WorkingDirectory, Reverse(usage.victims_last_step))
    });
    own.iter().map(|usage| usage.shared.clone()).take(MOST_CULPRITS).collect()
}

fn similar_files(survey: &Usages, culprits: &[Shared]) -> Vec<Shared> {
    let is_file = |shared: &&Shared| shared.kind == Resource::File;
    let lines: Vec<_> = culprits.iter().filter(is_file).flat_map(|file| &file.written_at).collect();
    let files = survey.iter().filter(|usage| usage.by_copies).map(|usage| &usage.shared).filter(is_file);
    files.filter(|file| file.written_at.iter().any(|line| lines.contains(&line))).cloned().collect()
}

/// Looks for a round in which the conflict's assertion fails although its resources were left alone.
pub fn look_for_a_hidden_race(lab: &mut Lab, id: EntryId, survey: &Usages) -> Result<(), Stop> {
    let library = survey.iter().filter(|usage| usage.library_state.is_some() && !usage.is_own && usage.by_copies);
    let switches = Switches::at(library.flat_map(|usage| &usage.sites));
    if switches.is_empty() {
        return Ok(());
    }
    switches.search(lab, &[id], FOR_A_HIDDEN_RACE, |lab, id, setup| {
        let traced = lab.run(&setup.recording(Record::Trace), Purpose::Examine(&[id]))?;
        let (Some(failure), Some(trace)) = (lab.sighting_of(id, &traced), &traced.trace) else { return Ok(false) };
        let own_is_disturbed = trace.usages.iter().any(|usage| usage.is_own && usage.last_disturbed.is_some());
        if own_is_disturbed || trace.usages.files_disturbed || !blames_the_library(&trace.usages, survey) {
            return Ok(false);
        }
        let race = Entry::new(failure.clone(), FoundBy::Engine(Engine::Explore), FailedRound::new(&setup, &traced));
        let Entry { round_number, found_after, .. } = lab.ledger[id];
        let race = lab.ledger.add(Entry { round_number, found_after, is_examined: true, is_explained: true, ..race });
        let blamed =
            trace.usages.iter().filter(|usage| usage.library_state.is_some() && usage.last_disturbed.is_some());
        lab.ledger
            .set_cause(race, Cause { objects: blamed.map(|usage| usage.shared.clone()).collect(), ..Cause::default() });
        reproduce::try_replay(lab, race, &setup)?;
        Ok(true)
    })?;
    Ok(())
}

fn advice(resource: Resource) -> &'static str {
    match resource {
        Resource::Variable => {
            "pass the value in rather than set the variable, or hold one lock in every test that uses it"
        }
        Resource::WorkingDirectory => {
            "use absolute paths, or hold one lock in every test that depends on the working directory"
        }
        Resource::File => "give each run a path of its own, such as one in a new temporary directory",
        Resource::Port => "bind port 0, and ask the socket which port it got",
        Resource::Static | Resource::Memory => {
            "make the state local to the test, or hold one lock for the whole of each test that uses it"
        }
    }
}
