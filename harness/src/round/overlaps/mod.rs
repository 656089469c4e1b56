//! Whether each call from the test ran whole, in a traced round.
//!
//! A call is **broken** if, between its first step and its last, a rival touches memory that the call touches too, and
//! one of the two writes. If no call is broken, the steps can be reordered, with the same outcome, so that each runs whole.
//!
//! Where a call was held back, every other thread is a rival. Where it waits, only the other copies are, since its own
//! threads and a pool's may be what it waits for. Every doubt counts as a broken call.

mod calls;

use super::parties::Parties;
use super::trace::Step;
use crate::debuginfo::is_of_machinery;
use crate::model::{Object, Resource};
use crate::protocol::{AFTERWARDS, Operation, Segment, Who};
use calls::{Call, calls_of};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Debug, Default)]
pub struct Overlaps {
    /// Some call may be broken, at no object that is known.
    is_in_doubt: bool,
    /// What broken calls and their rivals touched.
    broken_at: BTreeSet<Object>,
    /// The forced switches that lie inside a call, whether or not they broke it.
    pub switches_inside: Vec<SwitchInside>,
    /// The sites at which a switch is outside any call.
    pub boundaries: BTreeSet<u16>,
}

#[derive(Debug)]
pub struct SwitchInside {
    pub turn: Segment,
    /// Where that turn could end instead: after the call, and before it.
    pub other_ends: Vec<Option<u64>>,
}

type Actor = (Who, u64);

impl Overlaps {
    pub fn unknown() -> Self {
        Self { is_in_doubt: true, ..Self::default() }
    }

    pub fn has_a_broken_call(&self) -> bool {
        !self.breaks_calls_only_at(|_| false)
    }

    pub fn breaks_calls_only_at(&self, is_allowed: impl Fn(&Object) -> bool) -> bool {
        !self.is_in_doubt && self.broken_at.iter().all(is_allowed)
    }

    pub fn breaks_a_call_at(&self, name: &str) -> bool {
        self.broken_at.iter().any(|object| object.name == name)
    }

    /// `steps` go on past the failure. If the trace `is_cut_off`, a thread's last call may have had more.
    pub(super) fn of(steps: &[Step], parties: &Parties, is_cut_off: bool) -> Self {
        let mut by_actor: HashMap<Actor, Vec<&Step>> = HashMap::new();
        let mut overlaps = Self::default();
        for step in steps.iter().filter(|step| step.who.copy.is_some() && step.calls.outside_system().next().is_some())
        {
            by_actor.entry(step.actor()).or_default().push(step);
            if parties.is_direct(step) {
                overlaps.boundaries.extend([step.site, step.site | AFTERWARDS]);
            }
        }
        // A child that is held back before it execs has its hands on what every other call has open.
        overlaps.is_in_doubt = steps.iter().any(|step| step.held && step.operation == Operation::Fork);
        let mut actors = Vec::from_iter(by_actor.into_values());
        actors.sort_by_key(|own| own[0].number);
        for own in &actors {
            for call in calls_of(own, parties) {
                let made = || call.steps.iter().filter(|step| is_made(step));
                overlaps.boundaries.extend(made().next().map(|first| first.site));
                overlaps.boundaries.extend(made().next_back().map(|last| last.site | AFTERWARDS));
                overlaps.look_into(&call, own, steps, parties, is_cut_off);
                overlaps.look_into_its_workers(&call, own, steps, parties);
            }
        }
        overlaps
    }

    /// `own` are all the steps of the call's thread or task.
    fn look_into(&mut self, call: &Call, own: &[&Step], steps: &[Step], parties: &Parties, is_cut_off: bool) {
        let (first, last) = (call.steps[0], call.steps[call.steps.len() - 1]);
        let (earlier, later) = (
            &own[..own.partition_point(|step| step.number < first.number)],
            &own[own.partition_point(|step| step.number <= last.number)..],
        );
        // The steps that were left out may have begun this call, and have touched whatever the thread did before.
        let unseen = if first.follows_omitted { earlier } else { &[] };
        let made = || call.steps.iter().filter(|step| is_made(step)).map(|step| step.number);
        let start = call.source_among(earlier, parties).or(unseen.last().copied()).map(|step| step.number);
        let Some(start) = start.or(made().next()) else { return };
        let is_unfinished = later.is_empty() && (is_cut_off || last.held && last.operation != Operation::Continue);
        let end = if is_unfinished { usize::MAX } else { made().next_back().unwrap_or(0) };

        let mut touched: BTreeMap<&Object, bool> = BTreeMap::new();
        for step in unseen.iter().filter(|step| parties.is_in_a_call(step)).chain(&call.steps) {
            memory_of(step, parties).inspect(|object| *touched.entry(object).or_default() |= writes(step));
        }
        touched.extend(settings_read_back(call, parties).into_iter().map(|object| (object, false)));
        let (mut is_held, mut is_asleep) = (false, false);
        for step in steps.get(start..end.min(parties.failed_after)).unwrap_or_default() {
            if step.actor() == first.actor() {
                (is_held, is_asleep) = (step.held && call.holds(step), step.operation == Operation::Sleep);
                if is_held {
                    let after = later.iter().find(|step| is_made(step)).and_then(|next| next.position.until);
                    let before = first.position.until.filter(|_| first.number < step.number).map(Some);
                    let other_ends = [after].into_iter().chain(before).collect();
                    self.switches_inside.push(SwitchInside { turn: step.position, other_ends });
                }
            } else if let Some(object) = parties.shared_object(step).filter(|_| is_made(step) && !step.is_cleanup) {
                // A worker's job is over when it waits, but not when it sleeps. A runtime's statics change at any wait.
                let is_of_another_copy = parties.of(step.who) != parties.of(first.who)
                    && (is_asleep || !parties.is_worker(step) && !call.is_a_workers())
                    && !is_of_machinery(&object.name);
                let is_in_conflict = touched.get(object).is_some_and(|is_written| *is_written || writes(step));
                if (is_held || is_of_another_copy) && is_in_conflict {
                    self.broken_at.insert(object.clone());
                }
            }
        }
    }

    /// What workers do while a call waits may be a part of it. If another copy's call comes in between, it breaks this one
    /// at each static that a worker writes then, and that two copies touch.
    fn look_into_its_workers(&mut self, call: &Call, own: &[&Step], steps: &[Step], parties: &Parties) {
        let waits = |step: &&&Step| matches!(step.operation, Operation::Wait | Operation::Join) && !step.held;
        let Some(last_wait) = call.steps.iter().rfind(waits).filter(|_| !call.is_a_workers()) else { return };
        let end = own.iter().map(|step| step.number).find(|number| *number > last_wait.number).unwrap_or(usize::MAX);
        let meanwhile = steps.get(call.steps[0].number..end.min(parties.failed_after)).unwrap_or_default();
        let meanwhile = meanwhile.iter().filter(|step| !step.held && !step.is_cleanup && parties.is_in_a_call(step));
        let is_a_rival = |step: &Step| {
            let is_anothers = step.who.copy.is_some() && parties.of(step.who) != parties.of(last_wait.who);
            is_anothers && !parties.is_worker(step) && step.calls.outside_system().next().is_some()
        };
        if !meanwhile.clone().any(is_a_rival) {
            return;
        }
        let mut uses: BTreeMap<&Object, (BTreeSet<Option<u32>>, bool)> = BTreeMap::new();
        for step in meanwhile {
            let is_the_projects = |object: &&Object| object.kind == Resource::Static && !is_of_machinery(&object.name);
            let Some(object) = parties.shared_object(step).filter(is_the_projects) else { continue };
            let (users, is_written_by_a_worker) = uses.entry(object).or_default();
            users.insert(parties.of(step.who));
            *is_written_by_a_worker |= parties.is_worker(step) && writes(step);
        }
        let broken = uses.into_iter().filter(|(_, (users, is_written))| users.len() > 1 && *is_written);
        self.broken_at.extend(broken.map(|(object, _)| object.clone()));
    }
}

/// The variables, or the working directory, that a call sets and then reads itself. To it they are as good as its statics.
fn settings_read_back<'s>(call: &Call<'s>, parties: &Parties) -> Vec<&'s Object> {
    let (mut written, mut read_back) = (BTreeSet::new(), Vec::new());
    for step in &call.steps {
        let is_a_setting = |object: &&Object| matches!(object.kind, Resource::Variable | Resource::WorkingDirectory);
        match parties.shared_object(step).filter(is_a_setting) {
            Some(object) if step.operation.writes() => _ = written.insert(object),
            Some(object) if written.contains(object) => read_back.push(object),
            _ => {}
        }
    }
    read_back
}

fn is_made(step: &Step) -> bool {
    step.io.is_some()
        || step.uses_the_world
        || !step.held && step.operation != Operation::Continue && step.object.is_some()
}

fn memory_of<'s>(step: &'s Step, parties: &Parties) -> Option<&'s Object> {
    parties.shared_object(step).filter(|object| object.kind.is_memory())
}

/// A stripped library writes its own data where we cannot see.
fn writes(step: &Step) -> bool {
    let is_unseen = step.item.is_none() && step.object.as_ref().is_some_and(|object| object.kind == Resource::Static);
    step.operation.writes() || is_unseen
}
