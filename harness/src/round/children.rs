//! Reads what a round's children did, and says which of them were not followed.

use super::Observation;
use super::failure::Reader;
use crate::debuginfo::{Modules, with_bytes};
use crate::launcher::Round;
use crate::model::{Gap, ScheduleTable, Shape, Stop};
use crate::protocol::{Event, Record};
use object::{Object, ObjectSymbol};

impl<'a> Reader<'a> {
    /// Adds their races to the observation, and in a trace their rows to its schedules.
    pub fn read_children(&mut self, observation: &mut Observation) -> Result<(), Stop> {
        let round = self.round;
        self.list_other_programs(observation);
        // A crowd may have more children than there are boards, but they do the same as those of one run.
        if round.has_threads_in_a_child && self.setup.shape == Shape::ONCE {
            leave_unchecked(
                observation,
                "a child of it starts threads, which could not be put under the scheduler".into(),
            );
        }
        for (index, child) in round.children.iter().enumerate() {
            for event in child.log.events() {
                match event {
                    Event::Fault { message } => return Err(Stop::Error(format!("in a child: {message}"))),
                    Event::LeftControl { reason } => leave_unchecked(
                        observation,
                        format!("the threads of a child left the scheduler's control: {reason}"),
                    ),
                    _ => {}
                }
            }
            self.of_child(index + 1, child).add_to(observation);
        }
        Ok(())
    }

    fn of_child(&mut self, number: usize, round: &'a Round) -> Reader<'_> {
        Reader {
            round,
            child: Some(number),
            modules: Modules::of(&round.log, &round.program),
            debug: self.debug,
            ..*self
        }
    }

    fn add_to(&mut self, parents: &mut Observation) {
        let mut own =
            Observation { failures: parents.failures.first().cloned().into_iter().collect(), ..Observation::default() };
        let races = self.read_races(&mut own);
        if let Some(trace) = &mut parents.trace {
            let mut tables = self.trace(&mut own, &races).tables.into_iter();
            if let Some(before) = tables.by_ref().take(own.failures.len()).last() {
                trace.tables.iter_mut().take(parents.failures.len()).for_each(|table| put_before(&before, table));
            }
            trace.tables.extend(tables);
        }
        parents.detected.extend(own.detected);
        parents.scheduled.blind_spots.extend(own.scheduled.blind_spots);
    }

    /// A footprint is enough to name them.
    fn list_other_programs(&self, observation: &mut Observation) {
        for event in self.round.log.events().filter(|_| self.setup.scheduling.record == Record::Footprint) {
            let Event::StartsProgram { name } = event else { continue };
            let name = String::from_utf8_lossy(name);
            if which::which(&*name).ok().and_then(|path| with_bytes(&path, may_start_threads)) == Some(true) {
                let name = name.rsplit('/').next().unwrap_or_default();
                leave_unchecked(
                    observation,
                    format!("it runs `{name}`, which may start threads, and was not built for the scheduler"),
                );
            }
        }
    }
}

fn leave_unchecked(observation: &mut Observation, reason: String) {
    observation.scheduled.blind_spots.push((Gap::ForkedThreads, reason));
}

/// A program that holds the runtime defines these itself. One that is linked statically does not tell.
fn may_start_threads(program: &[u8]) -> Option<bool> {
    let program = object::File::parse(program).ok()?;
    let imports = Vec::from_iter(
        program.dynamic_symbols().filter(|symbol| symbol.is_undefined()).filter_map(|symbol| symbol.name().ok()),
    );
    let holds_the_runtime = program.symbol_by_name(crate::source::ENTRY_SYMBOL).is_some();
    let starts_one = |name: &&str| {
        ["pthread_create", "thrd_create", "_M_start_thread", "GOMP_parallel"].iter().any(|call| name.contains(call))
    };
    Some(!holds_the_runtime && (imports.len() <= 1 || imports.iter().any(starts_one)))
}

/// A test mostly fails on what its child has done, so the child's rows come first.
fn put_before(childs: &ScheduleTable, table: &mut ScheduleTable) {
    table.steps.splice(0..0, childs.steps.iter().cloned());
    table.threads.splice(0..0, childs.threads.iter().cloned());
    table.switches += childs.switches;
    table.stale_loads += childs.stale_loads;
    table.spurious_events += childs.spurious_events;
    table.left_out += childs.left_out;
}
