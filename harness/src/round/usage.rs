//! How the parties of a traced round used each object, and what the one that failed saw of the others.
//!
//! The victim is **disturbed** at an object if it reads what another party wrote there. The object is **clobbered** if
//! the victim had also touched it before that write.

use super::parties::Parties;
use super::trace::Step;
use crate::debuginfo::is_of_machinery;
use crate::model::{Location, Object, Resource, Shared};
use crate::protocol::{Operation, Segment};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

const MOST_SUSPECTS: usize = 3;

/// For each copy and run, the number of its first step that may be in the code under test.
type FirstCalls = BTreeMap<(Option<u32>, u32), usize>;

#[derive(Debug, Default)]
pub struct Usages {
    /// Of each object that somebody wrote.
    pub by_object: BTreeMap<Object, Usage>,
    /// The victim used a file or a port after another party had changed one. It may have reached that very one
    /// through its folder or an open descriptor.
    pub files_disturbed: bool,
}

#[derive(Debug)]
pub struct Usage {
    pub shared: Shared,
    /// One thread wrote it, and another touched it.
    pub is_contested: bool,
    /// Different copies did, and not only one copy's threads.
    pub by_copies: bool,
    /// It is outside memory, or a static of the test that test code itself writes.
    pub is_own: bool,
    /// Test code declares it, whoever writes it.
    pub is_the_tests: bool,
    /// It is a static that the code under test declares or writes.
    pub is_library_state: bool,
    /// Workers update it atomically at one line, and nothing else touches it.
    pub is_a_workers_counter: bool,
    /// Some, and all, of the steps on it take or give back a lock.
    pub has_a_lock: bool,
    pub is_only_a_lock: bool,
    pub was_clobbered: bool,
    /// The line of the victim's last read, if another party had reset it: clobbered it with a store that came before
    /// any call of that run's, and so was no doing of the code under test.
    pub read_after_a_reset_at: Option<Location>,
    /// The turns that end just before the last read at each line.
    pub before_last_reads: BTreeMap<Location, Segment>,
    /// The turn that ends just before it is first reset, by a party that was not the first to use it.
    pub before_a_reset: Option<Segment>,
    /// Another party wrote it before the failure, and not just before the victim first did.
    pub was_overwritten: bool,
    pub was_disturbed: bool,
    /// It was disturbed, and not only by a value that it had left there itself.
    pub was_changed: bool,
    /// Another party wrote some part of it before the victim's last step here.
    pub was_met: bool,
    pub was_written_by_the_victim: bool,
    pub victims_last_step: Option<usize>,
    pub is_at_switch: bool,
    /// It is nameless memory that a runtime or a lock writes, or a static of theirs, and so no use to a reader.
    pub is_a_runtimes: bool,
    pub sites: BTreeSet<u16>,
}

impl Usages {
    pub fn of(steps: &[Step], parties: &Parties) -> Self {
        let mut by_object: BTreeMap<&Object, Vec<&Step>> = BTreeMap::new();
        let mut first_calls = FirstCalls::new();
        let (mut file_was_changed, mut files_disturbed) = (false, false);
        for step in steps.iter().filter(|step| step.who.copy.is_some() && !step.is_thread_machinery()) {
            if let Entry::Vacant(first) = first_calls.entry((step.who.copy, step.who.run))
                && (step.follows_omitted || step.calls.outside_system().next().is_some() && parties.is_in_a_call(step))
            {
                first.insert(step.number);
            }
            let is_file = step.object.as_ref().is_some_and(|object| is_file_or_port(object.kind));
            let may_reach_one = is_file || step.operation == Operation::Io;
            files_disturbed |= file_was_changed && may_reach_one && parties.leads_to_the_failure(step);
            file_was_changed |= is_file && step.operation.writes() && !step.held && !parties.is_the_victims(step);
            parties.shared_object(step).inspect(|object| by_object.entry(object).or_default().push(step));
        }
        let usages = by_object
            .iter()
            .filter_map(|(object, steps)| Some(((*object).clone(), usage(object, steps, parties, &first_calls)?)));
        Self { by_object: usages.collect(), files_disturbed }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Usage> + Clone {
        self.by_object.values()
    }

    /// What the threads most likely fought over.
    pub fn suspects(&self) -> Vec<Shared> {
        let mut ranked: Vec<_> = self.iter().filter(|usage| usage.is_contested && !usage.is_a_runtimes).collect();
        ranked.sort_by_key(|usage| (!usage.was_clobbered, !usage.is_at_switch, usage.shared.kind == Resource::Memory));
        // Nameless memory is named once, and only where it is the best that there is.
        let named =
            ranked.iter().enumerate().filter(|(rank, usage)| *rank == 0 || usage.shared.kind != Resource::Memory);
        named.map(|(_, usage)| usage.shared.clone()).take(MOST_SUSPECTS).collect()
    }
}

fn is_file_or_port(kind: Resource) -> bool {
    matches!(kind, Resource::File | Resource::Port)
}

/// None for an object that nobody wrote.
fn usage(object: &Object, steps: &[&Step], parties: &Parties, first_calls: &FirstCalls) -> Option<Usage> {
    let made: Vec<&Step> =
        steps.iter().filter(|step| !step.held && step.operation != Operation::Continue).copied().collect();
    let item = steps.first()?.item.as_ref();
    // A stripped library writes its own data where we cannot see.
    let is_unseen = object.kind == Resource::Static && item.is_none();
    let thread = |step: &&Step| (parties.of(step.who), (step.who.thread, step.task));
    let writers: BTreeSet<_> = made.iter().filter(|step| is_unseen || step.operation.writes()).map(thread).collect();
    let users: BTreeSet<_> = made.iter().map(thread).collect();
    let (first_party, _) = *writers.first()?;

    let declaration = item.and_then(|item| item.declaration());
    let is_the_tests = parties.test_code.declares(&object.name, declaration.map(|declared| &declared.location));
    let writes = || made.iter().filter(|step| step.operation.writes());
    let is_library_state =
        object.kind == Resource::Static && (!is_the_tests || writes().any(|step| !parties.is_direct(step)));
    let lines = |writes: bool| {
        made.iter().filter(|step| step.operation.writes() == writes).filter_map(|step| step.calls.location()).collect()
    };
    let disturbed: Vec<_> = (0..made.len()).filter_map(|index| disturbance(object, &made[..=index], parties)).collect();
    let victims_first_write = writes().find(|step| parties.leads_to_the_failure(step)).map_or(0, |step| step.number);
    let mut foreign_writes = writes().filter(|step| !parties.is_the_victims(step));
    let victims_last_step = made.iter().rfind(|step| parties.leads_to_the_failure(step)).map(|step| step.number);
    let is_a_reset = |write: &Step| {
        let first_call = first_calls.get(&(write.who.copy, write.who.run));
        only_overwrites(write) && first_call.is_none_or(|first| write.number < *first)
    };
    let last_read = disturbed.last().filter(|seen| seen.reads && Some(seen.step.number) == victims_last_step);
    let after_a_reset = last_read.filter(|seen| seen.is_clobbered && is_a_reset(seen.write));
    let is_of_the_first = |step: &Step| parties.of(step.who) == parties.of(made[0].who);
    let reads = made.iter().filter(|step| !step.operation.writes());
    Some(Usage {
        shared: Shared {
            kind: object.kind,
            name: object.name.clone(),
            declared: declaration.map(|declared| declared.location.clone()),
            written_at: lines(true),
            read_at: lines(false),
        },
        is_contested: users.len() > 1,
        by_copies: users.iter().any(|(party, _)| *party != first_party),
        is_own: !object.kind.is_memory() || is_the_tests && writes().any(|step| parties.is_direct(step)),
        is_the_tests,
        is_library_state,
        is_a_workers_counter: made.iter().all(|step| {
            let is_an_update = step.operation == Operation::Update && !step.is_on_a_lock();
            is_an_update && parties.is_worker(step) && step.calls.location() == made[0].calls.location()
        }),
        has_a_lock: made.iter().any(|step| step.is_on_a_lock()),
        is_only_a_lock: made.iter().all(|step| step.is_on_a_lock()),
        was_clobbered: disturbed.iter().any(|seen| seen.is_clobbered),
        read_after_a_reset_at: after_a_reset.and_then(|seen| seen.step.calls.location()),
        before_last_reads: reads.filter_map(|step| Some((step.calls.location()?, step.position))).collect(),
        before_a_reset: made.iter().find(|step| !is_of_the_first(step) && is_a_reset(step)).map(|step| step.position),
        was_overwritten: foreign_writes.any(|step| (victims_first_write..parties.failed_after).contains(&step.number)),
        was_disturbed: disturbed.iter().any(|seen| seen.reads),
        was_changed: disturbed.iter().any(|seen| seen.reads && !seen.is_as_it_was_left),
        was_met: writes().any(|step| !parties.is_the_victims(step) && Some(step.number) < victims_last_step),
        was_written_by_the_victim: writes().any(|step| parties.leads_to_the_failure(step)),
        victims_last_step,
        is_a_runtimes: (object.kind == Resource::Memory || is_of_machinery(&object.name))
            && writes().any(|step| step.calls.is_in_machinery()),
        is_at_switch: steps.iter().any(|step| step.held),
        sites: steps.iter().map(|step| step.site).collect(),
    })
}

fn only_overwrites(step: &Step) -> bool {
    matches!(step.operation, Operation::Write | Operation::Store)
}

/// A step towards the failure that follows another party's write.
struct Disturbance<'s> {
    step: &'s Step,
    write: &'s Step,
    /// It does not just overwrite what is there.
    reads: bool,
    is_clobbered: bool,
    is_as_it_was_left: bool,
}

/// Looks at the last of one object's steps.
fn disturbance<'s>(object: &Object, steps: &[&'s Step], parties: &Parties) -> Option<Disturbance<'s>> {
    let (step, earlier) = steps.split_last().filter(|(step, _)| parties.leads_to_the_failure(step))?;
    let address = |step: &Step| step.memory.map(|(address, _)| address);
    let mut backwards = earlier.iter().rev().filter(|other| address(other) == address(step));
    let write =
        backwards.clone().find(|other| other.operation.writes()).filter(|write| !parties.is_the_victims(write))?;
    let last_own = backwards.clone().find(|other| parties.is_the_victims(other) && parties.leads_to_the_failure(other));
    // A worker may have written for the victim, which then counts on another value than the one that it left.
    let mut since = backwards.clone().take_while(|other| last_own.is_some_and(|own| other.number > own.number));
    let may_count_on_a_change = since.any(|other| parties.is_worker(other) && other.operation.writes());
    let is_clobbered = last_own.filter(|own| own.number < write.number).is_some_and(|own| {
        // A lock that the other party took and gave back has not changed.
        let first_foreign = backwards.rfind(|other| other.number > own.number).and_then(|other| other.memory);
        step.memory.is_none() || first_foreign != step.memory
    });
    let reads = is_file_or_port(object.kind) || !only_overwrites(step);
    Some(Disturbance {
        step,
        write,
        reads,
        is_clobbered,
        is_as_it_was_left: last_own.is_some() && !is_clobbered && !may_count_on_a_change,
    })
}
