//! Whether each call from the test ran whole, in a traced round.
//!
//! A **call** is all that the code under test does for one place in test code. It is **broken** if, between its first
//! step and its last, a rival touches memory that the call touches too, and one of the two writes. If no call is broken,
//! the steps can be reordered, with the same outcome, so that each runs whole.
//!
//! Where a call was held back, every other thread is a rival. Where it waits, only the other copies are, since its own
//! threads and a pool's may be what it waits for. Every doubt counts as a broken call.

use super::parties::Parties;
use super::trace::Step;
use crate::debuginfo::is_of_machinery;
use crate::model::{Object, Resource};
use crate::protocol::{AFTERWARDS, Operation, Segment, Who};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Debug, Default)]
pub struct Overlaps {
    pub has_a_broken_call: bool,
    /// The names of what those calls and their rivals touched.
    pub broken_at: BTreeSet<String>,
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

struct Call<'a> {
    /// The places in test code that led to it, outermost first. A worker has none.
    callers: Vec<u64>,
    steps: Vec<&'a Step>,
}

impl Overlaps {
    pub fn unknown() -> Self {
        Self { has_a_broken_call: true, ..Self::default() }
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
        let mut actors = Vec::from_iter(by_actor.into_values());
        actors.sort_by_key(|own| own[0].number);
        for own in &actors {
            for call in calls_of(own, parties) {
                let made = || call.steps.iter().filter(|step| is_made(step));
                overlaps.boundaries.extend(made().next().map(|first| first.site));
                overlaps.boundaries.extend(made().next_back().map(|last| last.site | AFTERWARDS));
                overlaps.look_into(&call, own, steps, parties, is_cut_off);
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
        let Some(start) = unseen.last().map(|step| step.number).or(made().next()) else { return };
        let is_unfinished = later.is_empty() && (is_cut_off || last.held && last.operation != Operation::Continue);
        let end = if is_unfinished { usize::MAX } else { made().next_back().unwrap_or(0) };

        let mut touched: BTreeMap<&Object, bool> = BTreeMap::new();
        for step in unseen.iter().filter(|step| !parties.is_direct(step)).chain(&call.steps) {
            memory_of(step, parties).inspect(|object| *touched.entry(object).or_default() |= writes(step));
        }
        let mut held: Option<&Step> = None;
        for step in steps.get(start..end.min(parties.failed_after)).unwrap_or_default() {
            if step.actor() == first.actor() {
                let is_of_the_call = || call.steps.binary_search_by_key(&step.number, |own| own.number).is_ok();
                held = Some(step).filter(|step| step.held && is_of_the_call());
                let after = later.iter().find(|step| is_made(step)).and_then(|next| next.position.until);
                let before = first.position.until.filter(|_| first.number < step.number).map(Some);
                let other_ends = || [after].into_iter().chain(before).collect();
                self.switches_inside
                    .extend(held.map(|_| SwitchInside { turn: step.position, other_ends: other_ends() }));
            } else if let Some(object) = memory_of(step, parties).filter(|_| is_made(step) && !step.is_cleanup) {
                let is_of_another_copy = parties.of(step.who) != parties.of(first.who) && !parties.is_worker(step);
                // A runtime's statics change whenever any thread waits.
                let is_a_rival =
                    held.is_some() || is_of_another_copy && !is_of_machinery(&object.name) && !is_a_workers(call);
                if is_a_rival && touched.get(object).is_some_and(|is_written| *is_written || writes(step)) {
                    self.has_a_broken_call = true;
                    self.broken_at.insert(object.name.clone());
                }
            }
        }
    }
}

/// All that a worker does counts as one call, which is over whenever it waits.
fn is_a_workers(call: &Call) -> bool {
    call.callers.is_empty() && call.steps[0].who.thread != 0
}

fn is_made(step: &Step) -> bool {
    step.io.is_some() || !step.held && step.operation != Operation::Continue && step.object.is_some()
}

fn memory_of<'s>(step: &'s Step, parties: &Parties) -> Option<&'s Object> {
    parties.shared_object(step).filter(|object| object.kind.is_memory())
}

/// A stripped library writes its own data where we cannot see.
fn writes(step: &Step) -> bool {
    let is_unseen = step.item.is_none() && step.object.as_ref().is_some_and(|object| object.kind == Resource::Static);
    step.operation.writes() || is_unseen
}

/// Takes the steps of one thread or task. Calls from one place count as one, unless a step from elsewhere comes between.
fn calls_of<'a>(own: &[&'a Step], parties: &Parties) -> Vec<Call<'a>> {
    let (mut ended, mut open): (Vec<Call>, Vec<Call>) = Default::default();
    for step in own {
        let frames: Vec<_> = step.calls.outside_system().collect();
        let is_test_code = |depth: &usize| parties.is_test_code(frames[*depth], step);
        let callers: Vec<u64> =
            (0..frames.len()).rev().filter(is_test_code).map(|depth| frames[depth].call_site).collect();
        // A future that is not being polled has not returned. Nor can a stack that is too deep show that a call has.
        let is_polled = step
            .calls
            .0
            .iter()
            .any(|code| ["::poll", "block_on"].iter().any(|name| code.frame.function.contains(name)));
        if !is_polled && !callers.is_empty() {
            ended.extend(open.extract_if(.., |call| !callers.starts_with(&call.callers)));
        }
        let is_too_deep = callers.is_empty() && step.who.thread == 0;
        match open.iter_mut().rfind(|call| call.callers == callers || is_too_deep) {
            _ if parties.is_direct(step) => {}
            Some(call) => call.steps.push(step),
            None => open.push(Call { callers, steps: vec![step] }),
        }
    }
    ended.extend(open);
    ended
}
