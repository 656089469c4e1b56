//! Finds, in a round of copies that passed, where one could change a file that another is using.

use super::trace::Step;
use crate::protocol::{Segment, Who};
use std::collections::{BTreeMap, BTreeSet};

/// A schedule for each place at which the first copy comes back to a file, the last one first. It holds that copy there,
/// lets another make its first change to the file, and goes back.
pub fn schedules(steps: &[Step]) -> Vec<Vec<Segment>> {
    let on_files = steps.iter().filter(|step| step.who.copy.is_some() && step.is_on_a_file());
    let on_files: Vec<_> = on_files.filter_map(|step| Some((step, step.target()?.0))).collect();
    let first_copy = on_files.first().and_then(|(step, _)| step.who.copy);
    let (own, others): (Vec<_>, Vec<_>) = on_files.into_iter().partition(|(step, _)| step.who.copy == first_copy);

    let (mut first_uses, mut first_changes) = (BTreeMap::new(), BTreeMap::new());
    first_uses.extend(own.iter().rev().map(|(step, file)| (*file, step.number)));
    first_changes
        .extend(others.iter().rev().filter(|(step, _)| step.writes()).map(|(step, file)| (*file, step.position)));

    let (mut places, mut schedules) = (BTreeSet::new(), Vec::new());
    for (held, file) in own.into_iter().rev().filter(|(step, file)| step.number > first_uses[file]) {
        let place = (held.calls.location(), held.io.is_some(), held.writes(), file);
        if let Some(change) = first_changes.get(file).filter(|_| places.insert(place)) {
            let intruder = Segment { until: change.until.map(|steps| steps + 1), ..*change };
            // The copy has to start a thread before that can be held.
            let parent = steps.iter().find(|step| held.who.thread != 0 && step.who == Who { thread: 0, ..held.who });
            let [start, rest] = [parent, Some(held)].map(|step| Some(Segment { until: None, ..step?.position }));
            schedules.push(start.into_iter().chain([held.position, intruder]).chain(rest).collect());
        }
    }
    schedules
}
