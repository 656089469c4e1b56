//! Which steps are on something that a second thread uses, and which pass something between two.

use crate::protocol::Operation;
use crate::round::trace::{Step, Target};
use std::collections::{HashMap, HashSet};

pub struct Meetings<'a> {
    /// The files, sockets and pipes that several threads use.
    pub shared_channels: HashSet<Target<'a>>,
    /// The counts of owners that the test looks at, as with `Weak::upgrade`. It then matters who drops an `Arc` when.
    pub watched_counts: HashSet<Target<'a>>,
    pub communicating: HashSet<usize>,
}

impl<'a> Meetings<'a> {
    pub fn of(steps: &'a [Step]) -> Self {
        let (mut first_users, mut shared_channels) = (HashMap::new(), HashSet::new());
        for step in steps.iter().filter(|step| step.io.is_some() || step.is_on_a_file()) {
            let Some(target) = step.target() else { continue };
            if *first_users.entry(target).or_insert(step.actor()) != step.actor() {
                shared_channels.insert(target);
            }
        }
        let watchers = steps.iter().filter(|step| step.looks_at_owners());
        let watched_counts = watchers.filter_map(Step::target).collect();
        Self { shared_channels, watched_counts, communicating: communicating(steps) }
    }
}

/// The numbers of the steps that follow another thread's on their object, and of those that they follow.
/// One of the two has to write, and what a thread set up before it started another does not count.
fn communicating(steps: &[Step]) -> HashSet<usize> {
    let mut found = HashSet::new();
    let mut latest: HashMap<_, [Option<&Step>; 2]> = HashMap::new();
    let first_switch = steps.windows(2).position(|pair| pair[0].held || pair[0].actor() != pair[1].actor());
    let last_spawn =
        steps[..first_switch.map_or(0, |at| at + 1)].iter().rposition(|step| step.operation == Operation::Spawn);
    let is_for_the_test = |step: &&Step| !step.held && (step.is_on_a_file() || !step.calls.is_between_tasks());
    for step in steps[last_spawn.unwrap_or(0)..].iter().filter(is_for_the_test) {
        if step.operation == Operation::Wait || step.waits() {
            found.insert(step.number);
        }
        let Some(target) = step.target() else { continue };
        let [write, read] = latest.entry(target).or_default();
        let rivals = [*write, read.filter(|_| step.writes())];
        for rival in rivals.into_iter().flatten().filter(|rival| rival.actor() != step.actor()) {
            found.extend([rival.number, step.number]);
        }
        if step.writes() { (*write, *read) = (Some(step), None) } else { *read = Some(step) }
    }
    found
}
