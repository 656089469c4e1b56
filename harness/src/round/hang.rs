//! Reads where the threads of a hung round stand.

use super::failure::Reader;
use super::races::reached_from;
use crate::debuginfo::{Calls, owner_of_wait};
use crate::model::{Failure, Kind, ThreadStack};
use crate::protocol::Event;
use crate::text::count;
use std::collections::{BTreeMap, BTreeSet};

const MOST_STACKS: usize = 8;

impl Reader<'_> {
    /// `earlier` is a panic that may have left the threads waiting.
    pub fn hang(&mut self, kind: Kind, earlier: Option<&Failure>) -> Failure {
        // Threads that stand at the same line are told of once.
        let mut crowds: BTreeMap<String, (Vec<String>, Calls)> = BTreeMap::new();
        let (mut places, labels) = (BTreeSet::new(), self.labels());
        let mut internal = None;
        for event in self.round.log.events() {
            let Event::Standing { who, name, waits_on, word, stack } = event else { continue };
            let calls = self.calls(stack);
            internal = internal.or(owner_of_wait(&calls, word).filter(|_| kind == Kind::Deadlock));
            let Some(code) = calls.outside_system().next() else { continue };
            // A dependency's threads all park at one line, and its idle workers are no part of the hang.
            places.extend(calls.project_location().map(|location| self.place(&location, &calls)));
            let mut at = calls.location().map_or_else(|| code.frame.function.clone(), |location| location.to_string());
            at.extend(reached_from(&calls).map(|own| format!(", from {own}")));
            let call = calls.system_call().map(|call| format!(" in {call}")).unwrap_or_default();
            let object = self
                .debug
                .static_at(&self.modules, waits_on)
                .map(|item| format!(" on {}{}", item.name, item.field_at(self.modules.offset_of(waits_on))));
            let label = who.map_or_else(|| format!("thread '{}'", String::from_utf8_lossy(name)), |who| labels.of(who));
            let spot = format!("{call}{} at {at}", object.unwrap_or_default());
            crowds.entry(spot).or_insert((Vec::new(), calls)).0.push(label);
        }
        let (headline, verb) = match kind {
            Kind::Deadlock => ("every thread is blocked for good", "waiting"),
            _ if self.round.met_step_limit() => {
                ("a round ran far longer than the others, and did not end on real threads either", "standing")
            }
            _ => ("no run ended within the timeout", "standing"),
        };
        let mut message = headline.to_owned();
        let mut stacks = Vec::new();
        for (spot, (labels, calls)) in &crowds {
            let title = match &labels[..] {
                [only] => format!("{only} is {verb}{spot}"),
                _ => format!("{} are {verb}{spot}", count(labels.len(), "thread")),
            };
            message += &format!("\n{title}");
            stacks.push(ThreadStack { title, frames: calls.shown() });
        }
        stacks.truncate(MOST_STACKS);
        message.extend(earlier.map(|panic| format!("\na thread had panicked before: {}", panic.headline())));
        // A thread that waits for another to end is not where the fault is, and neither is a runtime's idle worker.
        let is_idle = |calls: &Calls| calls.is_in_machinery() && calls.project_location().is_none();
        let at_fault = crowds
            .iter()
            .min_by_key(|(spot, (_, calls))| (is_idle(calls), spot.contains("join") || spot.contains("scope")));
        let line = |calls: &Calls| calls.project_location().filter(|_| calls.is_in_machinery()).or(calls.location());
        let location = at_fault.and_then(|(_, (_, calls))| line(calls)).or_else(|| self.job.location.clone());
        Failure { location, places, stacks, ..Failure::new(kind, message) }.internal_if(internal)
    }
}
