//! Reads what the memory model found: data races, uses of freed memory, lock cycles, and where it could not tell.

use super::Observation;
use super::failure::Reader;
use super::journal::{Change, Entry, Journal};
use crate::debuginfo::{Calls, owner_of_race};
use crate::model::{Failure, Gap, Kind, Location, Resource, Shared, ThreadStack};
use crate::protocol::{Accessed, Action, Blind, Event, Link, MOST_MODEL_BYTES};

pub fn verb(action: Action) -> &'static str {
    match action {
        Action::Read | Action::VolatileRead => "read",
        Action::Write | Action::VolatileWrite => "write",
        Action::Load => "atomic load",
        Action::Store => "atomic store",
        Action::Free => "free",
        Action::Call => "call",
    }
}

pub fn line_of(calls: &Calls) -> String {
    calls.location().map_or_else(|| "an unknown line".to_owned(), |location| location.to_string())
}

/// The line at which the project's own code makes an access, if that is not the access's own.
pub fn reached_from(calls: &Calls) -> Option<Location> {
    calls.project_location().filter(|own| Some(own) != calls.location().as_ref())
}

impl Reader<'_> {
    /// Returns each report's place in the log.
    pub fn read_races(&mut self, observation: &mut Observation) -> Vec<usize> {
        let mut positions = Vec::new();
        for (position, event) in self.round.log.events().enumerate() {
            match event {
                Event::Blind { blind } => observation.scheduled.blind_spots.push(blind_spot(blind)),
                Event::Race { address, earlier, later } => {
                    let mut failure = self.race(address, earlier, later);
                    if is_new(&failure, observation) {
                        failure.advice = self.advice_on_race(position, earlier, later);
                        observation.detected.push(failure);
                        positions.push(position);
                    }
                }
                _ => {}
            }
        }
        for cycle in self.cycles() {
            let failure = self.failure_of(&cycle);
            if is_new(&failure, observation) {
                observation.detected.push(failure);
                positions.push(cycle.position);
            }
        }
        positions
    }

    fn race(&mut self, address: u64, earlier: Accessed, later: Accessed) -> Failure {
        let sides = [later, earlier].map(|side| (side, self.calls(side.stack)));
        let item = self.debug.static_at(&self.modules, address);
        let lines = |writes: bool| {
            sides
                .iter()
                .filter(|(side, _)| side.action.writes() == writes)
                .filter_map(|(_, calls)| calls.location())
                .collect()
        };
        let shared = Shared {
            kind: if item.is_some() { Resource::Static } else { Resource::Memory },
            name: item.as_ref().map_or("memory on a stack or the heap", |item| &item.name).to_owned(),
            declared: item.as_ref().and_then(|item| Some(item.declaration()?.location.clone())),
            written_at: lines(true),
            read_at: lines(false),
        };
        let (kind, title) = match (earlier.action, later.action) {
            (Action::Free, Action::Free) => (Kind::UseAfterFree, "double free".to_owned()),
            // Nothing keeps that call from coming after the free, so it is one fault in either order.
            (Action::Free, _) | (Action::Call, Action::Free) => (Kind::UseAfterFree, "use after free".to_owned()),
            _ => (Kind::DataRace, format!("data race on {shared}")),
        };
        let use_of_freed = sides.iter().filter(|(side, _)| kind == Kind::UseAfterFree && side.action != Action::Free);
        let mut failure = Failure {
            location: use_of_freed
                .chain(&sides)
                .find_map(|(_, calls)| calls.location())
                .or_else(|| self.job.location.clone()),
            shared: if kind == Kind::DataRace { vec![shared] } else { Vec::new() },
            of_partner: self.setup.members == super::Members::PartnerOnly,
            gist: title.clone(),
            ..Failure::new(kind, title)
        };
        let mut names: Vec<_> = item.iter().map(|item| item.name.clone()).collect();
        for ((side, calls), when) in sides.iter().zip(["", "earlier "]) {
            let title = format!("{when}{} by {}", verb(side.action), self.labels().of(side.who));
            let from = reached_from(calls).map(|own| format!(", from {own}")).unwrap_or_default();
            failure.message += &format!("\n{title} at {}{from}", line_of(calls));
            failure.places.extend(calls.location().map(|location| self.place(&location, &Calls::default())));
            failure
                .stacks
                .extend(Some(ThreadStack { title, frames: calls.shown() }).filter(|stack| !stack.frames.is_empty()));
            names.extend(calls.functions_and_files());
        }
        let internal =
            owner_of_race([&sides[0].1, &sides[1].1], &self.own_packages()).filter(|_| kind == Kind::DataRace);
        Failure { suppressible: Some(names), ..failure }.internal_if(internal)
    }

    /// The names of the workspace's members.
    pub fn own_packages(&self) -> Vec<&str> {
        self.job.group.origin.packages().iter().map(|package| &*package.name).collect()
    }

    fn advice_on_race(&mut self, position: usize, earlier: Accessed, later: Accessed) -> Option<String> {
        if earlier.action == Action::Free {
            return None;
        }
        let journal = Journal::of(&self.round.log, position);
        let first = journal.0.iter().position(|entry| entry.thread == earlier.thread && entry.time >= earlier.time)?;
        Some(format!("{} would have ordered these two", self.stronger_orderings(&journal, first, later.thread)?))
    }

    /// Names what would have made entry `first` happen before the thread's next step.
    pub fn stronger_orderings(&mut self, journal: &Journal, first: usize, thread: u16) -> Option<String> {
        // An ordering inside `Arc` or a lock of std's is not the user's to change.
        let can_change = |entry: &Entry| {
            let calls = self.calls(entry.stack);
            calls.location().is_some() && calls.system_call().is_none_or(|call| call.contains("atomic"))
        };
        let changes = journal.changes_to_order(first, thread, can_change)?;
        let describe = |Change { entry, releases }| {
            let Entry { link, stack, .. } = journal.0[entry];
            let (ordering, operation) = match link {
                Link::Atomic { reads: true, made: Some(_), strength, .. } => match (releases, strength) {
                    _ if strength.acquires || strength.releases => ("AcqRel", "update"),
                    (true, _) => ("Release", "update"),
                    (false, _) => ("Acquire", "update"),
                },
                _ if releases => ("Release", "store"),
                _ => ("Acquire", "load"),
            };
            format!("`{ordering}` on the {operation} at {}", line_of(&self.calls(stack)))
        };
        Some(changes.into_iter().map(describe).collect::<Vec<_>>().join(" and "))
    }
}

fn is_new(failure: &Failure, observation: &Observation) -> bool {
    !observation.detected.iter().any(|known| known.stands_for(failure) && known.suppressible == failure.suppressible)
}

fn blind_spot(blind: Blind) -> (Gap, String) {
    match blind {
        Blind::Volatile => (Gap::Volatile, "races of volatile accesses are taken to be on purpose".to_owned()),
        Blind::Unseen { name } => {
            let name = String::from_utf8_lossy(name);
            (Gap::UnseenOrdering, format!("{name} may synchronise, so it is taken to order all that came before it"))
        }
        Blind::Full => {
            let megabytes = MOST_MODEL_BYTES >> 20;
            (
                Gap::ShadowMemory,
                format!("a round needed over {megabytes} MB for the memory model, and went on without it"),
            )
        }
        Blind::TooManyRaces => (Gap::TooManyRaces, "a round had more data races than are reported".to_owned()),
    }
}
