//! Reads a footprint out of a round's steps.

use super::Observation;
use super::failure::Reader;
use super::races::line_of;
use crate::model::{Asker, Footprint, Object, Resource, Touch};
use crate::protocol::{Event, Operation, Who};
use std::collections::{BTreeMap, HashMap};

/// A static such as `std::cout` lies in a program's own data, though it is libstdc++'s. The others are libc's.
fn is_kept_for_a_library(name: &str) -> bool {
    name.starts_with("std::") || ["completed", "__libc_single_threaded"].contains(&name)
}

impl Reader<'_> {
    pub fn footprint(&mut self, observation: &Observation) -> Footprint {
        let round = self.round;
        let fails_at_once = observation.failures.first().is_some_and(|failure| failure.run == Some(0));
        let mut footprint = Footprint {
            is_complete: round.runs > 0 && round.left_control().is_none() && !fails_at_once,
            starts_threads: observation.started_threads,
            uses_clock: round.used_clock,
            uses_entropy: round.used_entropy,
            ..Footprint::default()
        };
        let mut touches: BTreeMap<Object, Touch> = BTreeMap::new();
        let (mut changed, mut binds) = (Vec::new(), HashMap::new());
        for event in round.log.events() {
            match event {
                Event::Step { step } => {
                    let Some((object, _)) = self.object_at(step.place) else { continue };
                    let touch = touches.entry(object).or_default();
                    touch.writes |= step.operation.writes();
                    touch.keeps_writing |= step.operation.writes() && step.who.run > 0;
                    touch.overwrites |= matches!(step.operation, Operation::Write | Operation::Store);
                }
                Event::ChangedUnseen { address } => changed.extend(self.debug.static_at(&self.modules, address)),
                Event::Unseen { symbol } => _ = footprint.unseen.insert(String::from_utf8_lossy(symbol).into_owned()),
                Event::AskedForTmpdir { who, stack } => {
                    footprint.tmpdir_asker = footprint.tmpdir_asker.max(self.asker(who, stack))
                }
                Event::Binds { who, port, claims_it, has_got_it, stack } => {
                    // That the next run binds a fixed port again is our doing.
                    let earlier = binds.get(&(who.run, port)).copied().filter(|_| claims_it);
                    binds.extend(has_got_it.then_some(((who.run, port), stack)));
                    footprint
                        .released_ports
                        .extend(earlier.map(|earlier| [earlier, stack].map(|at| self.own_line(at))));
                }
                Event::DrewEntropy { stack } => _ = footprint.draws.insert(self.draw(stack)),
                Event::Overflow => footprint.is_complete = false,
                _ => {}
            }
        }
        // Prebuilt std writes statics on the test's behalf, as when it completes a `Once`. So does inline assembly.
        changed.retain(|item| !is_kept_for_a_library(&item.name) && !self.is_tokios(item));
        for item in changed.iter().filter(|item| !item.is_system(self.toolchain_statics)) {
            let object = Object { kind: Resource::Static, name: item.name.clone(), address: item.address };
            if !touches.contains_key(&object) {
                footprint.changed_unseen.insert(item.name.clone());
            }
            touches.entry(object).or_default().writes = true;
        }
        if self.job.group.instrumented.get().is_some_and(|target| target.has_unseen_code) {
            footprint.has_unseen_code = true;
            footprint.unseen.insert("a native library".to_owned());
        }
        // Its own threads write each other's stacks, which are no part of what copies share.
        touches.retain(|object, _| object.kind != Resource::Memory || !footprint.starts_threads);
        footprint.touches = touches.into_iter().collect();
        footprint
    }

    /// The project's line, if the stack has one.
    fn own_line(&mut self, stack: &[u64]) -> String {
        let calls = self.calls(stack);
        calls.project_location().map_or_else(|| line_of(&calls), |location| location.to_string())
    }

    fn draw(&mut self, stack: &[u64]) -> String {
        if self.calls(stack).0.iter().any(|code| code.frame.function.contains("RandomState")) {
            return "the hasher's seed, which sets the order of a `HashMap` or a `HashSet`".to_owned();
        }
        format!("the random numbers drawn at {}", self.own_line(stack))
    }

    fn asker(&mut self, who: Who, stack: &[u64]) -> Asker {
        let (calls, test_code) = (self.calls(stack), self.test_code());
        let is_for_a_test = calls.0.iter().any(|code| code.frame.function.starts_with("testing::TempDir"))
            || calls.outside_system().next().is_some_and(|code| test_code.holds(code));
        match who.copy.filter(|_| is_for_a_test) {
            Some(_) if who.thread == 0 => Asker::Test,
            Some(_) => Asker::TestsThread,
            None => Asker::Other,
        }
    }

    /// Why a framework's case that does all this cannot have copies.
    pub fn obstacle_to_copies(&self, footprint: &Footprint) -> Option<&'static str> {
        let written = footprint.touches.iter().filter(|(_, touch)| touch.writes).map(|(object, _)| &object.name);
        let mut symbols = footprint.unseen.iter().chain(written).filter(|_| self.job.has_copies_in_a_program());
        symbols.find_map(|symbol| crate::source::obstacle_to_copies(symbol))
    }
}
