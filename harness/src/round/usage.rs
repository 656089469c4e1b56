//! How the parties of a traced round used each object, and what the one that failed saw of the others.
//!
//! The **victim** is the run that failed. It is **disturbed** at an object if it reads what another party wrote
//! there. The object is **clobbered** if the victim had also touched it before that write.

use super::trace::Step;
use crate::debuginfo::{Owner, TestCode, is_of_machinery};
use crate::model::{Object, Resource, Shared};
use crate::protocol::{Operation, Who};
use std::collections::{BTreeMap, BTreeSet};

const MOST_SUSPECTS: usize = 3;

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
    pub library_state: Option<LibraryState>,
    pub was_clobbered: bool,
    /// Another party wrote it before the failure, and not just before the victim first did.
    pub was_overwritten: bool,
    /// The number of the victim's last step that was disturbed here, with the address and value that it met.
    pub last_disturbed: Option<(usize, Option<(u64, u64)>)>,
    pub victims_last_step: Option<usize>,
    /// Every address and value that any step met.
    pub values: BTreeSet<(u64, u64)>,
    pub is_at_switch: bool,
    /// It is nameless memory that a runtime or a lock writes, or a static of theirs, and so no use to a reader.
    is_a_runtimes: bool,
    /// Where test code itself touches it, and where anything does.
    pub direct_sites: BTreeSet<u16>,
    pub sites: BTreeSet<u16>,
}

/// A static that code under test writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LibraryState {
    OfTheProject,
    /// Only dependencies write it, or a pool's threads do between jobs. Ids and queues change under every caller.
    Machinery,
}

pub struct Parties {
    test_code: TestCode,
    /// With one copy, its runs are the parties.
    one_copy: bool,
    failed: Option<Who>,
    /// How many steps came before the failure.
    failed_after: usize,
    /// Threads that make steps with no test code on their stack. A pool's work for whichever copy asks.
    workers: BTreeSet<u32>,
}

impl Parties {
    pub fn new(test_code: TestCode, one_copy: bool, failure: Option<(Who, usize)>, steps: &[Step]) -> Self {
        let (failed, failed_after) = (failure.map(|(who, _)| who), failure.map_or(0, |(_, steps)| steps));
        let mut parties = Self { test_code, one_copy, failed, failed_after, workers: BTreeSet::new() };
        let of_threads = steps.iter().filter(|step| step.who.thread != 0 && !step.is_thread_machinery());
        parties.workers = of_threads.filter(|step| !parties.is_for_a_test(step)).map(|step| step.who.thread).collect();
        parties
    }

    fn of(&self, who: Who) -> Option<u32> {
        if self.one_copy { Some(who.run) } else { who.copy }
    }

    fn is_for_a_test(&self, step: &Step) -> bool {
        let mut frames = step.calls.outside_system().map(|code| &code.frame);
        frames.any(|frame| self.test_code.contains(&frame.function, frame.location.as_ref()))
    }

    fn is_worker(&self, step: &Step) -> bool {
        self.workers.contains(&step.who.thread)
    }

    /// By the failing copy, in this run or an earlier one.
    fn is_the_victims(&self, step: &Step) -> bool {
        self.failed.is_some_and(|failed| self.of(step.who) == self.of(failed)) && !self.is_worker(step)
    }

    /// What the failure can have come of: the failing run's steps, and those that workers make for a test.
    fn leads_to_the_failure(&self, step: &Step) -> bool {
        let is_of_the_run = self.is_the_victims(step) && self.failed.is_some_and(|failed| failed.run == step.who.run);
        let is_a_job = self.failed.is_some() && self.is_worker(step) && self.is_for_a_test(step);
        !step.is_cleanup && (is_of_the_run || is_a_job)
    }
}

impl Usages {
    pub fn of(steps: &[Step], parties: &Parties) -> Self {
        let mut by_object: BTreeMap<&Object, Vec<&Step>> = BTreeMap::new();
        let (mut file_was_changed, mut files_disturbed) = (false, false);
        for step in steps.iter().filter(|step| step.who.copy.is_some() && !step.is_thread_machinery()) {
            let is_file = step.object.as_ref().is_some_and(|object| is_file_or_port(object.kind));
            let may_reach_one = is_file || step.operation == Operation::Io;
            files_disturbed |= file_was_changed && may_reach_one && parties.leads_to_the_failure(step);
            file_was_changed |= is_file && step.operation.writes() && !step.held && !parties.is_the_victims(step);
            step.object.iter().for_each(|object| by_object.entry(object).or_default().push(step));
        }
        let usages =
            by_object.iter().filter_map(|(object, steps)| Some(((*object).clone(), usage(object, steps, parties)?)));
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
fn usage(object: &Object, steps: &[&Step], parties: &Parties) -> Option<Usage> {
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
    let is_direct = |step: &Step| {
        let Some(code) = step.calls.outside_system().next() else { return false };
        // A method of the static's own type is code under test, wherever it is written.
        parties.test_code.contains(&code.frame.function, code.frame.location.as_ref())
            && !declaration.is_some_and(|declared| is_method_of(&code.frame.function, &declared.type_name))
    };
    let is_memory = matches!(object.kind, Resource::Static | Resource::Memory);
    let is_the_tests = parties.test_code.declares(&object.name, declaration.map(|declared| &declared.location));
    let writes = || made.iter().filter(|step| step.operation.writes());
    let is_library_state = object.kind == Resource::Static && (!is_the_tests || writes().any(|step| !is_direct(step)));
    let is_the_projects =
        |step: &&Step| step.calls.outside_system().next().is_some_and(|code| code.owner == Owner::Project);
    let is_between_jobs = |step: &&Step| parties.is_worker(step) && !parties.is_for_a_test(step);
    let is_machinery = !is_unseen && !writes().any(is_the_projects) || made.iter().any(is_between_jobs);
    let lines = |writes: bool| {
        made.iter().filter(|step| step.operation.writes() == writes).filter_map(|step| step.calls.location()).collect()
    };
    let disturbed: Vec<_> = (0..made.len()).filter_map(|index| disturbance(object, &made[..=index], parties)).collect();
    let victims_first_write = writes().find(|step| parties.leads_to_the_failure(step)).map_or(0, |step| step.number);
    let mut foreign_writes = writes().filter(|step| !parties.is_the_victims(step));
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
        is_own: !is_memory || is_the_tests && writes().any(|step| is_direct(step)),
        is_the_tests,
        library_state: is_library_state.then_some(if is_machinery {
            LibraryState::Machinery
        } else {
            LibraryState::OfTheProject
        }),
        was_clobbered: disturbed.iter().any(|seen| seen.is_clobbered),
        was_overwritten: foreign_writes.any(|step| (victims_first_write..parties.failed_after).contains(&step.number)),
        last_disturbed: disturbed.iter().rfind(|seen| seen.reads).map(|seen| (seen.step.number, seen.step.memory)),
        victims_last_step: made.iter().rfind(|step| parties.leads_to_the_failure(step)).map(|step| step.number),
        values: made.iter().filter_map(|step| step.memory).collect(),
        is_a_runtimes: (object.kind == Resource::Memory || is_of_machinery(&object.name))
            && writes().any(|step| step.calls.is_in_machinery()),
        is_at_switch: steps.iter().any(|step| step.held),
        direct_sites: steps.iter().filter(|step| is_direct(step)).map(|step| step.site).collect(),
        sites: steps.iter().map(|step| step.site).collect(),
    })
}

fn is_method_of(function: &str, type_name: &str) -> bool {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut types = function.split(is_separator).filter(|word| word.starts_with(char::is_uppercase));
    types.any(|name| type_name.split(is_separator).any(|part| part == name))
}

/// A step towards the failure that follows another party's write.
struct Disturbance<'a> {
    step: &'a Step,
    /// It does not just overwrite what is there.
    reads: bool,
    is_clobbered: bool,
}

/// Looks at the last of one object's steps.
fn disturbance<'a>(object: &Object, steps: &[&'a Step], parties: &Parties) -> Option<Disturbance<'a>> {
    let (step, earlier) = steps.split_last().filter(|(step, _)| parties.leads_to_the_failure(step))?;
    let address = |step: &Step| step.memory.map(|(address, _)| address);
    let mut backwards = earlier.iter().rev().filter(|other| address(other) == address(step));
    let write =
        backwards.clone().find(|other| other.operation.writes()).filter(|write| !parties.is_the_victims(write))?;
    let last_own = backwards.clone().find(|other| parties.is_the_victims(other) && parties.leads_to_the_failure(other));
    let is_clobbered = last_own.filter(|own| own.number < write.number).is_some_and(|own| {
        // A lock that the other party took and gave back has not changed.
        let first_foreign = backwards.rfind(|other| other.number > own.number).and_then(|other| other.memory);
        step.memory.is_none() || first_foreign != step.memory
    });
    let reads = is_file_or_port(object.kind) || !matches!(step.operation, Operation::Write | Operation::Store);
    Some(Disturbance { step, reads, is_clobbered })
}
