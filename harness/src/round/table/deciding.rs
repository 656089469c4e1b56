//! Finds the steps that decide a failure by when they come, and says what is wrong with each.

use crate::model::Kind;
use crate::protocol::{Operation, Transfer, Who};
use crate::round::races::line_of;
use crate::round::trace::{Ending, Step};
use std::collections::{BTreeMap, HashSet};

/// A hang of many threads at one wait needs only one explained.
const MOST_EARLY_WAKES: usize = 2;

/// By the numbers of the steps. One with no remark is the other half of one that has.
pub type Deciding = BTreeMap<usize, Option<String>>;

pub fn find(steps: &[Step], ending: &Ending) -> Deciding {
    match ending.who {
        Some((who, _)) => pending_write(steps, who, ending.steps_before).unwrap_or_default(),
        None if ending.failure.kind == Kind::Deadlock && ending.failure.is_hang() => {
            early_wakes(&steps[..ending.steps_before])
        }
        None => Deciding::new(),
    }
}

/// The failing thread's last look at memory, or its test's last look at a file, came before another of the test's
/// threads wrote there. An async runtime reads files on threads of its own.
fn pending_write(steps: &[Step], failed: Who, end: usize) -> Option<Deciding> {
    let of_the_run = |step: &&Step| (step.who.copy, step.who.run) == (failed.copy, failed.run) && !step.is_cleanup;
    let looks = || steps[..end].iter().rev().filter(of_the_run).filter(|step| !step.held && step.reads());
    let at_memory = looks().find(|step| step.who == failed && !step.is_on_a_file() && step.is_the_users());
    let at_a_file = looks().find(|step| step.is_on_a_file());
    let too_late = |read: &Step| {
        let later = steps[read.number + 1..].iter().filter(of_the_run).filter(|step| step.who != failed);
        let mut writes = later.filter(|step| step.writes() && !step.held && step.target() == read.target());
        writes.find(|step| step.is_on_a_file() || step.is_the_users())
    };
    let pairs = [at_memory, at_a_file].into_iter().flatten().filter_map(|read| Some((read, too_late(read)?)));
    let (read, write) = pairs.max_by_key(|(read, _)| read.number)?;
    // A row that says `held back before` that very step needs no second one.
    let writers_last = steps[..read.number].iter().rfind(|step| step.actor() == write.actor());
    if writers_last.is_some_and(|step| {
        step.held && step.calls.project_location().is_some_and(|at| Some(at) == write.calls.project_location())
    }) {
        return None;
    }
    let remark = format!("this write was still pending at the read at {}", line_of(&read.calls));
    Some(Deciding::from([(read.number, None), (write.number, Some(remark))]))
}

/// A thread waits for good on a condition variable whose last notification came before it waited.
fn early_wakes(steps: &[Step]) -> Deciding {
    let (mut deciding, mut actors) = (Deciding::new(), HashSet::new());
    let last_of_each = steps.iter().rev().filter(|step| !step.held && actors.insert(step.actor()));
    for wait in last_of_each.filter(|step| step.operation == Operation::Wait && is_on_a_condition(step)) {
        let mut others = steps[..wait.number].iter().rev().filter(|step| step.target() == wait.target() && !step.held);
        // An earlier wait may have been what that notification was for.
        let last = others.find(|step| matches!(step.operation, Operation::Wake | Operation::Wait));
        let is_lost = |wake: &&Step| {
            let before = steps[..wake.number].iter().rfind(|step| {
                step.target() == wake.target()
                    && !step.held
                    && matches!(step.operation, Operation::Wake | Operation::Wait)
            });
            wake.operation == Operation::Wake && before.is_none_or(|step| step.operation == Operation::Wake)
        };
        if let Some(wake) = last.filter(is_lost).filter(|_| deciding.len() < 2 * MOST_EARLY_WAKES) {
            let remark = format!("no thread is waiting yet, so the wait at {} misses this", line_of(&wait.calls));
            deciding.extend([(wake.number, Some(remark)), (wait.number, None)]);
        }
    }
    deciding
}

/// A lock or a semaphore keeps its state, so its waits miss nothing. A runtime's own waits are not the user's to mend.
fn is_on_a_condition(wait: &Step) -> bool {
    let is_a_condition =
        |call: &str| ["Condvar", "cond_", "cnd_", "condition_variable"].iter().any(|part| call.contains(part));
    !wait.calls.is_in_machinery() && wait.calls.0.iter().any(|code| is_a_condition(&code.frame.function))
}

impl Step {
    fn reads(&self) -> bool {
        match &self.io {
            Some(io) => matches!(io.transfer, Transfer::Read | Transfer::Wait),
            None => {
                use Operation::{Load, Lock, Read, Update};
                self.object.is_some() && matches!(self.operation, Read | Load | Update | Lock)
            }
        }
    }

    /// The project's own code asked for it, and would know it by that line.
    fn is_the_users(&self) -> bool {
        let is_a_drop = self.calls.dropped_type().is_some();
        self.calls.project_location().is_some()
            && !(self.is_thread_machinery() || self.is_bookkeeping() || self.calls.is_between_tasks() || is_a_drop)
    }
}
