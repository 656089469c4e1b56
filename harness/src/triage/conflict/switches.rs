//! Brings a failure about again while switching threads only at some sites, and at outside resources.

use crate::ledger::{EntryId, Purpose};
use crate::model::{Shape, Stop};
use crate::protocol::{AFTERWARDS, Mark, OUTSIDE, Segment};
use crate::round::{Observation, Setup, steps_to_meet_again};
use crate::search::explore::Guided;
use crate::triage::Lab;
use crate::triage::shrink::drop_switches;
use std::collections::BTreeMap;

/// Moving a switch takes a round.
const MOST_SWITCHES_MOVED: usize = 12;

pub struct Switches(Vec<u64>);

/// How a search for the failures goes.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// Its rounds take these in turn.
    pub shapes: &'a [Shape],
    pub rounds: usize,
    /// For each failure, how many rounds that show it are looked into.
    pub most_tries: usize,
}

impl Switches {
    /// With the moment after each, where a thread can be held back too.
    pub fn at<'a>(sites: impl Iterator<Item = &'a u16>) -> Self {
        Self(sites.flat_map(|site| [*site, site | AFTERWARDS]).map(u64::from).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each round that begins with one of the failures goes to `settles`. Returns those that it settled.
    pub fn search(
        &self,
        lab: &mut Lab,
        ids: &[EntryId],
        Trial { shapes, rounds, most_tries }: Trial,
        mut settles: impl FnMut(&mut Lab, EntryId, Setup) -> Result<bool, Stop>,
    ) -> Result<Vec<EntryId>, Stop> {
        let mut searches: Vec<_> =
            shapes.iter().map(|shape| Guided::of_shape(lab.subject().fit(*shape)).only_at(self.0.clone())).collect();
        let (mut tries, mut settled) = (BTreeMap::from_iter(ids.iter().map(|id| (*id, most_tries))), Vec::new());
        let allowance = lab.allow(5.0);
        for round in 0..rounds {
            if tries.values().all(|left| *left == 0) || !lab.has_left(allowance) {
                break;
            }
            let (setup, observation) = lab.look_for(ids, &mut searches[round % shapes.len()])?;
            let shown = tries.iter_mut().find(|(id, _)| begins_with(lab, **id, &observation));
            if let Some((id, left @ 1..)) = shown {
                *left -= 1;
                if settles(lab, *id, setup)? {
                    *left = 0;
                    settled.push(*id);
                }
            }
        }
        Ok(settled)
    }

    /// A search seldom meets a failure that is rare among the test's others. This starts from a round that has it, and
    /// lets each thread that was held back run on to the next of these sites. None if the failure then goes.
    pub fn moved_from(&self, lab: &mut Lab, id: EntryId, failing: Setup) -> Result<Option<Setup>, Stop> {
        let failing = drop_switches(lab, id, failing)?;
        let original = lab.run(&failing, Purpose::Examine(&[id]))?.scheduled;
        if failing.size().2 > MOST_SWITCHES_MOVED {
            return Ok(None);
        }
        // As in a search, no load is stale and no compare-exchange fails spuriously.
        let plain =
            failing.with(|scheduling| scheduling.deviations.clear()).within(steps_to_meet_again(original.steps));
        let mut schedule = Vec::new();
        for &Segment { thread, until } in failing.schedule() {
            schedule.push(Segment { thread, until: None });
            let Some(until) = until else { continue };
            let passed = self.steps_of(thread, &original.outline).take_while(|step| *step < until).count();
            // Each change shifts the count of steps, so the thread has to be followed there anew.
            let running_on = lab.run(&plain.following(schedule.clone()), Purpose::Examine(&[id]))?.scheduled;
            schedule.pop();
            schedule.push(Segment { thread, until: self.steps_of(thread, &running_on.outline).nth(passed) });
        }
        let moved = plain.following(schedule);
        let observation = lab.run(&moved, Purpose::Examine(&[id]))?;
        let is_at_a_site = |turn: &Segment| {
            let steps = || self.steps_of(turn.thread, &observation.scheduled.outline);
            turn.until.is_none_or(|until| steps().any(|step| step == until))
        };
        Ok((begins_with(lab, id, &observation) && moved.schedule().iter().all(is_at_a_site)).then_some(moved))
    }

    /// The thread's steps at which it may be held back.
    fn steps_of(&self, thread: u16, outline: &[Mark]) -> impl Iterator<Item = u64> {
        let allows = |mark: &&Mark| self.0.contains(&mark.site.into()) || mark.address & OUTSIDE != 0;
        outline.iter().filter(move |mark| mark.thread == thread).filter(allows).map(|mark| mark.step)
    }
}

fn begins_with(lab: &Lab, id: EntryId, observation: &Observation) -> bool {
    let first = observation.failures.first().filter(|_| observation.scheduled.left_control.is_none());
    first.is_some_and(|failure| lab.is_the_same(id, failure))
}
