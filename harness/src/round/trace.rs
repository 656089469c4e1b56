//! The steps of a traced round, with names and lines.

use super::deviations::About;
use super::failure::Reader;
use super::journal::Journal;
use super::table::Table;
use super::usage::{Parties, Usages};
use super::{Observation, Trace};
use crate::debuginfo::{Calls, Owner, Static, TestCode};
use crate::model::{Nature, Object, Resource, ScheduleTable};
use crate::protocol::{Event, Operation, Place, Who};
use std::collections::HashSet;
use std::rc::Rc;

pub struct Step {
    pub who: Who,
    /// tokio's id of the task that made it, or zero.
    pub task: u64,
    pub operation: Operation,
    pub held: bool,
    pub calls: Calls,
    pub object: Option<Object>,
    /// The static that the object is, or is reached from.
    pub item: Option<Rc<Static>>,
    /// Which part of that static, such as `.savings`. Often empty.
    pub field: String,
    pub site: u16,
    /// Its place in the round.
    pub number: usize,
    /// It is made by a destructor, while a panic unwinds, and so comes after the failure.
    pub is_cleanup: bool,
    /// The address, and what it held before the step.
    pub memory: Option<(u64, u64)>,
}

impl Step {
    /// The same for all steps of one thread, or of one task on whichever thread.
    pub fn actor(&self) -> (Who, u64) {
        (if self.task == 0 { self.who } else { Who { thread: 0, ..self.who } }, self.task)
    }

    /// std's locks look at their state and their poison flag besides locking, and an `Arc` counts its owners.
    pub fn is_bookkeeping(&self) -> bool {
        let inner = self.calls.0.iter().take_while(|code| code.owner == Owner::System);
        let is_in =
            |module: &str| inner.clone().any(|code| code.frame.function.trim_start_matches('<').starts_with(module));
        self.operation == Operation::Load && is_in("std::sync::poison")
            || is_in("alloc::sync::Arc") && self.object.as_ref().is_some_and(|object| object.kind == Resource::Memory)
    }

    pub fn is_thread_machinery(&self) -> bool {
        is_thread_machinery(&self.calls)
    }
}

/// Starting and joining threads shares counters and results, in ways that std keeps safe.
pub fn is_thread_machinery(calls: &Calls) -> bool {
    let is_threads = |call: &str| {
        call.contains("std::thread::") && !["park", "sleep", "LocalKey"].iter().any(|own| call.contains(own))
    };
    calls.outside_system().next().is_none() || calls.system_call().is_some_and(is_threads)
}

impl Reader<'_> {
    /// `races` has the place in the log of each failure that the memory model reported.
    pub fn trace(&mut self, observation: &mut Observation, races: &[usize]) -> Trace {
        let (mut steps, mut remarks, mut failed) = (Vec::new(), Vec::new(), None);
        for (position, event) in self.round.log.events().enumerate() {
            remarks.extend(self.remark(event, position, steps.len()));
            if let Event::Failed { who, .. } = event {
                failed = failed.or(Some((who, steps.len())));
            }
            let Event::Step { step } = event else { continue };
            let (object, item) = self.object_at(step.place).unzip();
            let item = item.flatten();
            let field = match (&item, step.place) {
                (Some(item), Place::Memory { root: Some(root), .. }) => {
                    Some(item.field_at(self.modules.offset_of(root)))
                }
                _ => None,
            };
            steps.push(Step {
                who: step.who,
                task: step.task,
                field: field.unwrap_or_default(),
                operation: step.operation,
                held: step.held,
                calls: self.calls(step.stack),
                object,
                item,
                site: step.site,
                number: steps.len(),
                is_cleanup: step.unwinding,
                memory: match step.place {
                    Place::Memory { address, value, .. } => Some((address, value)),
                    _ => None,
                },
            });
        }
        // tokio's workers are tasks too, and are better known as threads.
        let of_the_project = steps.iter().filter(|step| step.task != 0 && !step.calls.is_between_tasks());
        let tasks: HashSet<u64> = of_the_project.map(|step| step.task).collect();
        steps.iter_mut().filter(|step| !tasks.contains(&step.task)).for_each(|step| step.task = 0);
        if observation.failures.first().is_some_and(|failure| failure.nature == Nature::DoublePanic) {
            steps.iter_mut().for_each(|step| step.is_cleanup = false);
        }
        // A failed `assert` in C ends the process, so the last thread to move is the one that failed.
        let died = steps
            .last()
            .map(|step| (step.who, steps.len()))
            .filter(|_| !observation.failures.iter().all(|end| end.is_hang()));
        let parties = Parties::new(self.test_code(), self.setup.shape.copies == 1, failed.or(died), &steps);
        let usages = Usages::of(&steps, &parties);
        if let Some(first) = observation.failures.first_mut() {
            first.advice = self.advice_on_stale_load();
        }
        let (labels, copies, schedule) =
            (self.labels().with_tasks_of(&steps), self.setup.shape.copies, self.round.schedule.as_deref());
        // A schedule ends at the round's first failure, or at the access that the model reported.
        let table = |end: Option<usize>| {
            let is_shown =
                |position, about| Some(position) == end || about != About::Race && end.is_none_or(|end| position < end);
            let remarks: Vec<_> = remarks.iter().filter(|remark| is_shown(remark.position, remark.about)).collect();
            let count = |about| remarks.iter().filter(|remark| remark.about == about).count();
            let (steps, ending) = match remarks.last().filter(|_| end.is_some()) {
                Some(race) => (&steps[..race.steps_before], None),
                None => (&steps[..], failed.map(|(who, _)| who).zip(observation.failures.first())),
            };
            let journal = || Journal::of(&self.round.log, end.unwrap_or(usize::MAX));
            ScheduleTable {
                stale_loads: count(About::StaleLoad),
                spurious_events: count(About::SpuriousFailure) + count(About::SpuriousWake),
                beyond_x86: count(About::SpuriousFailure) > 0
                    || count(About::StaleLoad) > 0 && journal().is_beyond_x86(),
                ..Table { steps, remarks: &remarks, usages: &usages, labels: &labels, ending, copies, schedule }.build()
            }
        };
        let mut tables =
            observation.failures.first().map_or(Vec::new(), |_| vec![table(None); observation.failures.len()]);
        tables.extend(races.iter().map(|position| table(Some(*position))));
        Trace { usages, tables, aims: super::sites::aims_of(&steps) }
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
                named(Resource::File, text(path).replace(&*self.round.tmpdir.to_string_lossy(), "$TMPDIR"), 0)
            }
        }
    }

    /// Every runtime that tokio starts draws its ids from statics, its own and mio's. Only their own tests could fail
    /// by those.
    pub fn is_tokios(&self, item: &Static) -> bool {
        let Some((name @ ("tokio" | "mio"), _)) = item.name.split_once("::") else { return false };
        self.job.group.origin.packages().iter().all(|package| package.name != name)
    }

    fn test_code(&mut self) -> TestCode {
        let names = [Some(self.job), self.partner].into_iter().flatten().map(|job| job.name.clone()).collect();
        let case = self.job.location.as_ref().filter(|_| self.job.has_copies_in_a_program());
        TestCode::new(self.job.group.target.test_crate.clone(), names, self.native_test_files())
            .with_case_in(case.map(|location| location.file.clone()))
    }

    /// A C or C++ file is test code if it exports only tests and hooks, and the code under test is elsewhere.
    fn native_test_files(&mut self) -> Vec<String> {
        let group = &self.job.group;
        let Some(library) = group.binary(self.setup.flavor).and_then(|binary| binary.library) else {
            return Vec::new();
        };
        let exported = self.debug.exported_functions(&library);
        let of_the_project = exported.iter().filter(|(_, file)| Owner::of_source(file) == Owner::Project);
        let (tests, others): (Vec<_>, Vec<_>) = of_the_project.partition(|(name, _)| group.test_symbols.contains(name));
        let links_one = group.origin.links_code_under_test();
        if others.is_empty() && !links_one {
            return Vec::new();
        }
        let files = tests.into_iter().map(|(_, file)| file.clone());
        files.filter(|file| others.iter().all(|(_, other)| *other != file)).collect()
    }
}
