//! Reads a traced round: its steps with names and lines, and a schedule for each of its failures.

mod step;

use super::deviations::{About, Freed, Remark};
use super::failure::Reader;
use super::journal::Journal;
use super::moments::is_under_test;
use super::parties::Parties;
use super::table::Table;
use super::usage::Usages;
use super::{Observation, Overlaps, Trace};
use crate::debuginfo::{Static, TestCode};
use crate::model::{Failure, Nature, Object, Resource, ScheduleTable};
use crate::protocol::{self, Event, IN_TMPDIR, Operation, Place, Segment, Transfer, Who};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
pub use step::{Channel, Io, Step, Target, is_thread_machinery};

/// Where a schedule ends.
pub struct Ending<'a> {
    pub failure: &'a Failure,
    /// The thread and the task that failed. None for a hang or a crash, and for a race, whose last access has a row.
    pub who: Option<(Who, u64)>,
    pub steps_before: usize,
}

/// What a traced round's log holds.
#[derive(Default)]
struct Story {
    steps: Vec<Step>,
    remarks: Vec<Remark>,
    /// Each has the number of the step that follows it.
    panics: Vec<Step>,
    /// The run that failed first, and how many steps came before it said so.
    failed: Option<(Who, usize)>,
    /// The log had no room for its last steps.
    has_overflowed: bool,
    /// Some of those came before the failure.
    misses_the_failure: bool,
}

impl Story {
    /// A run may only pass on the panic of another thread. The schedule ends at that panic.
    fn ending<'a>(&self, failure: &'a Failure) -> Ending<'a> {
        let Some((run, steps_before)) = self.failed else {
            return Ending { failure, who: None, steps_before: self.steps.len() };
        };
        let is_at_its_line = |panic: &&Step| {
            failure.location.is_some() && panic.calls.0.iter().any(|code| code.frame.location == failure.location)
        };
        let mut there = self.panics.iter().filter(is_at_its_line);
        let of_its_copy = there.clone().find(|panic| panic.who.copy == run.copy);
        match there.clone().rfind(|panic| panic.who == run).or(of_its_copy).or(there.next()) {
            Some(panic) => Ending { failure, who: Some((panic.who, panic.task)), steps_before: panic.number },
            None => Ending { failure, who: Some((run, 0)), steps_before },
        }
    }
}

/// True if a thread or a task has lost its turn against its will, in the middle of the code under test.
fn interrupts_a_call(steps: &[Step], test_code: &TestCode) -> bool {
    let is_inside = |step: &Step| !step.calls.is_between_tasks() && is_under_test(&step.calls, test_code);
    steps.iter().enumerate().filter(|(_, step)| is_inside(step)).any(|(index, step)| {
        if step.held {
            // Before a call's first step, it is only late.
            let before = steps[..index].iter().rfind(|earlier| earlier.actor() == step.actor() && !earlier.held);
            return step.follows_omitted || step.operation == Operation::Continue || before.is_some_and(is_inside);
        }
        // It did not ask to wait for a lock of its runtime's.
        step.operation == Operation::Wait && step.calls.is_in_machinery()
    })
}

impl Reader<'_> {
    /// `races` has the place in the log of each failure that the memory model reported.
    pub fn trace(&mut self, observation: &mut Observation, races: &[usize]) -> Trace {
        let mut story = self.story();
        if observation.failures.first().is_some_and(|failure| failure.nature == Nature::DoublePanic) {
            story.steps.iter_mut().for_each(|step| step.is_cleanup = false);
        }
        let has_died = observation.failures.iter().any(|failure| failure.run.is_none());
        // What came after the failure is only for the reader. It is no evidence of the cause.
        let steps = &story.steps[..story.failed.map_or(story.steps.len(), |(_, steps)| steps)];
        // A failed `assert` in C ends the process, so the last thread to move is the one that failed.
        let died = steps
            .last()
            .map(|step| (step.who, steps.len()))
            .filter(|_| !observation.failures.iter().all(|end| end.is_hang()));
        let parties = Parties::new(self.test_code(), self.setup, story.failed.or(died), steps);
        let usages = Usages::of(steps, &parties);
        let overlaps = match story.failed {
            _ if story.misses_the_failure => Overlaps::unknown(),
            failed => Overlaps::of(&story.steps, &parties, failed.is_none() || story.has_overflowed || has_died),
        };
        if let Some(first) = observation.failures.first_mut() {
            first.advice = self.advice_on_stale_load();
        }
        let (labels, copies, schedule) =
            (self.labels().with_tasks_of(&story.steps), self.setup.shape.copies, self.round.schedule.as_deref());
        // A schedule ends at the round's first failure, or at the access that the model reported.
        let table = |failure: &Failure, end: Option<usize>| {
            let is_shown = |remark: &&Remark| match end {
                _ if remark.about.is_of_one_finding() => Some(remark.position) == end,
                end => end.is_none_or(|end| remark.position < end),
            };
            let remarks: Vec<_> = story.remarks.iter().filter(is_shown).collect();
            let count = |about| remarks.iter().filter(|remark| remark.about == about).count();
            let ends = remarks.iter().filter(|remark| matches!(remark.about, About::Race | About::Cycle));
            let (steps, ending) = match ends.max_by_key(|remark| remark.steps_before) {
                Some(Remark { steps_before, .. }) => {
                    (&story.steps[..*steps_before], Ending { failure, who: None, steps_before: *steps_before })
                }
                None => (&story.steps[..], story.ending(failure)),
            };
            let journal = || Journal::of(&self.round.log, end.unwrap_or(usize::MAX));
            ScheduleTable {
                on_workers: self.child.is_none() && self.setup.scheduling.tasks == protocol::TaskMode::OnWorkers,
                stale_loads: count(About::StaleLoad),
                spurious_events: count(About::SpuriousFailure) + count(About::SpuriousWake),
                beyond_x86: crate::os::processor::IS_X86
                    && (count(About::SpuriousFailure) > 0 || count(About::StaleLoad) > 0 && journal().is_beyond_x86()),
                ..Table { steps, remarks: &remarks, usages: &usages, labels: &labels, ending, copies, schedule }.build()
            }
        };
        let failures = &observation.failures;
        let mut tables = failures.first().map_or(Vec::new(), |first| vec![table(first, None); failures.len()]);
        tables.extend(observation.detected.iter().zip(races).map(|(race, position)| table(race, Some(*position))));
        let test_code = self.test_code();
        let disturbs_code_under_test = interrupts_a_call(steps, &test_code);
        let (aims, reliance) = (super::sites::aims_of(steps), self.reliance());
        let intrusions = if observation.failures.is_empty() { super::intrusions::schedules(steps) } else { Vec::new() };
        Trace { aims, usages, overlaps, reliance, intrusions, disturbs_code_under_test, tables }
    }

    fn story(&mut self) -> Story {
        let (mut story, mut frees, mut takes) = (Story::default(), Vec::new(), HashMap::new());
        for (position, event) in self.round.log.events().enumerate() {
            let number = story.steps.len();
            story.remarks.extend(self.remark_on_free(event, position, &frees));
            story.remarks.extend(self.remark(event, position, number));
            match event {
                Event::Failed { who, .. } => story.failed = story.failed.or(Some((who, number))),
                Event::Step { step } => story.steps.push(self.step(step, number)),
                Event::Transferred { step, transfer, name } => {
                    let io = self.io(transfer, name);
                    story.steps.extend(io.map(|io| Step { io: Some(io), ..self.step(step, number) }));
                }
                Event::Overflow => (story.has_overflowed, story.misses_the_failure) = (true, story.failed.is_none()),
                Event::Took { number: take } => _ = takes.insert(take, number),
                Event::UsedTheWorld { step } => {
                    story.steps.push(Step { uses_the_world: true, ..self.step(step, number) })
                }
                Event::Panics { step } => story.panics.push(self.step(step, number)),
                Event::Freed { who, start, length } => {
                    frees.push(Freed { who, block: start..start + length, steps_before: number })
                }
                _ => {}
            }
        }
        story.remarks.extend(self.remarks_on_cycles(&takes, story.steps.len()));
        // tokio's workers are tasks too, and are better known as threads.
        let of_the_project = story.steps.iter().filter(|step| step.task != 0 && !step.calls.is_between_tasks());
        let tasks: HashSet<u64> = of_the_project.map(|step| step.task).collect();
        let all = story.steps.iter_mut().chain(&mut story.panics);
        all.filter(|step| !tasks.contains(&step.task)).for_each(|step| step.task = 0);
        story
    }

    fn step(&mut self, step: protocol::Step, number: usize) -> Step {
        let (object, item) = self.object_at(step.place).unzip();
        let item = item.flatten();
        let field = match (&item, step.place) {
            (Some(item), Place::Memory { root: Some(root), .. }) => Some(item.field_at(self.modules.offset_of(root))),
            _ => None,
        };
        Step {
            who: step.who,
            task: step.task,
            field: field.unwrap_or_default(),
            operation: step.operation,
            held: step.held,
            position: Segment::unpack(step.position),
            follows_omitted: step.follows_omitted,
            calls: self.calls(step.stack),
            object,
            item,
            io: None,
            uses_the_world: false,
            site: step.site,
            number,
            is_cleanup: step.unwinding,
            memory: match step.place {
                Place::Memory { address, value, .. } => Some((address, value)),
                _ => None,
            },
        }
    }

    /// None for a device, and for closing a file, which tells its other users nothing. An eventfd is mostly a runtime's
    /// way to wake a thread, so only a wait for one is shown.
    fn io(&mut self, transfer: Transfer, name: &[u8]) -> Option<Io> {
        let channel = if name.starts_with(b"socket:") {
            Channel::Socket
        } else if name.starts_with(b"pipe:") {
            Channel::Pipe(String::from_utf8_lossy(name).into_owned())
        } else if name.ends_with(b"[eventfd]") && transfer == Transfer::Wait {
            Channel::Counter
        } else if name.starts_with(b"/") && transfer != Transfer::Close {
            let path = name.strip_suffix(b" (deleted)").unwrap_or(name);
            Channel::File(self.object_at(Place::File { path })?.0.name)
        } else {
            return None;
        };
        Some(Io { transfer, channel })
    }

    /// None for what is not worth a reader's attention, such as std's own statics.
    pub fn object_at(&mut self, place: Place) -> Option<(Object, Option<Rc<Static>>)> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let named = |kind, name: String, address| Some((Object { kind, name, address }, None));
        let nameless = |address: u64| named(Resource::Memory, "memory on a stack or the heap".to_owned(), address & !7);
        match place {
            Place::Nowhere => None,
            Place::Memory { address, root: Some(root), .. } => match self.debug.static_at(&self.modules, root) {
                // A shared instance is reached from the kit's registry, but is the test's.
                Some(item) if item.is_the_kits() && address != root => nameless(address),
                Some(item) if item.is_system(self.toolchain_statics) || self.is_tokios(&item) => None,
                Some(item) => {
                    let object = Object { kind: Resource::Static, name: item.name.clone(), address: item.address };
                    Some((object, Some(item)))
                }
                None => named(Resource::Static, format!("data of {}", self.modules.file_name(root)), 0),
            },
            Place::Memory { address, .. } => nameless(address),
            Place::ForeignMemory => named(Resource::Memory, "memory from before the test".to_owned(), 0),
            Place::Variable { name } => named(Resource::Variable, text(name), 0),
            Place::WorkingDirectory => named(Resource::WorkingDirectory, "cwd".to_owned(), 0),
            Place::Port { number } => named(Resource::Port, number.to_string(), 0),
            Place::File { path } if crate::os::is_device(path) => None,
            Place::File { path } => {
                named(Resource::File, text(path).replace(&*self.round.tmpdir.to_string_lossy(), IN_TMPDIR), 0)
            }
        }
    }

    /// Every runtime that tokio starts draws its ids from statics, its own and mio's. Only their own tests could fail
    /// by those.
    pub fn is_tokios(&self, item: &Static) -> bool {
        let Some((name @ ("tokio" | "mio"), _)) = item.name.split_once("::") else { return false };
        self.job.group.origin.packages().iter().all(|package| package.name != name)
    }

    pub fn test_code(&mut self) -> TestCode {
        let names = [Some(self.job), self.partner].into_iter().flatten().map(|job| job.name.clone()).collect();
        super::test_code_of(self.job, names, self.setup.flavor, self.debug)
    }
}
