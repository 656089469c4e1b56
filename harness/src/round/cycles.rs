//! Reads the cycles in the order of locks, and drops those that are not made of waits for locks.

use super::deviations::{About, Remark};
use super::failure::Reader;
use crate::debuginfo::{Calls, Owner};
use crate::model::{Failure, Kind, Location, Nature, ThreadStack};
use crate::protocol::{Event, Taken, Who};
use std::collections::HashMap;

const TITLE: &str = "lock cycle: threads take locks in opposite orders, and could block for good";
const IN_A_DEPENDENCY: &str = "it lies wholly inside dependencies, which take these locks in an order of their own";

/// One thread's part in a cycle.
struct Order<'a> {
    who: Who,
    held: (Taken<'a>, Calls),
    taken: (Taken<'a>, Calls),
}

/// In the order in which their threads came to wait.
pub struct Cycle<'a> {
    /// Of its last event in the log.
    pub position: usize,
    orders: Vec<Order<'a>>,
}

fn line_of(calls: &Calls) -> Option<Location> {
    calls.project_location().or_else(|| calls.locker()?.frame.location.clone())
}

impl Order<'_> {
    fn is_a_wait_within_a_lock(&self) -> bool {
        (self.held.0.is_a_call || self.held.1.takes_a_lock())
            && (self.taken.0.is_a_call || self.taken.1.waits_for_a_lock())
    }

    /// The project takes one of the locks itself, or keeps a dependency's guard from one of its lines to another.
    fn is_the_projects(&self) -> bool {
        let (held, taken) = (&self.held.1, &self.taken.1);
        let locks_directly = |calls: &Calls| calls.locker().is_some_and(|code| code.owner == Owner::Project);
        let lines = held.project_location().zip(taken.project_location());
        locks_directly(held) || locks_directly(taken) || lines.is_some_and(|(one, other)| one != other)
    }
}

impl<'a> Reader<'a> {
    pub fn cycles(&mut self) -> Vec<Cycle<'a>> {
        let (mut cycles, mut orders) = (Vec::new(), Vec::new());
        for (position, event) in self.round.log.events().enumerate() {
            let Event::LockOrder { who, held, taken, ends_cycle } = event else { continue };
            orders.push(Order { who, held: (held, self.calls(held.stack)), taken: (taken, self.calls(taken.stack)) });
            if ends_cycle {
                let mut orders = std::mem::take(&mut orders);
                orders.sort_by_key(|order| order.taken.0.number);
                cycles.extend(orders.iter().all(Order::is_a_wait_within_a_lock).then_some(Cycle { position, orders }));
            }
        }
        cycles
    }

    /// Its places are those at which its threads would wait, as for the deadlock that it foretells.
    pub fn failure_of(&mut self, cycle: &Cycle) -> Failure {
        let mut failure = Failure {
            nature: Nature::LockCycle,
            of_partner: self.setup.members == super::Members::PartnerOnly,
            ..Failure::new(Kind::Deadlock, TITLE.to_owned())
        };
        let (mut names, labels) = (Vec::new(), self.labels());
        for Order { who, held, taken } in &cycle.orders {
            let (thread, [first, second]) = (labels.of(*who), [held, taken].map(|(take, _)| self.name_in(cycle, take)));
            let at = |calls| line_of(calls).map_or_else(|| "an unknown line".to_owned(), |line| line.to_string());
            failure.message +=
                &format!("\n{thread} takes {first} at {}, and then {second} at {}", at(&held.1), at(&taken.1));
            let own = [&taken.1, &held.1].into_iter().find_map(|calls| Some((calls.project_location()?, calls)));
            failure.places.extend(own.map(|(location, calls)| self.place(&location, calls)));
            failure.location = line_of(&taken.1).or(failure.location);
            let titles = [format!("{thread} takes {first}"), format!("{thread} then takes {second}")];
            for ((take, calls), title) in [held, taken].into_iter().zip(titles) {
                failure.stacks.push(ThreadStack { title, frames: calls.shown() });
                names.extend(self.debug.static_at(&self.modules, take.lock).map(|item| item.name.clone()));
                names.extend(calls.functions_and_files());
            }
        }
        failure.stacks.retain(|stack| !stack.frames.is_empty());
        failure.location = failure.location.or_else(|| self.job.location.clone());
        let internal = (!cycle.orders.iter().any(Order::is_the_projects)).then_some(IN_A_DEPENDENCY);
        Failure { suppressible: Some(names), ..failure }.internal_if(internal)
    }

    /// A lock that is no static gets a letter.
    fn name_in(&mut self, cycle: &Cycle, take: &Taken) -> String {
        if let Some(item) = self.debug.static_at(&self.modules, take.lock) {
            return format!("{}{}", item.name, item.field_at(self.modules.offset_of(take.lock)));
        }
        let index = cycle.orders.iter().position(|order| order.held.0.lock == take.lock).unwrap_or_default();
        format!("lock {}", char::from(b'A' + index as u8))
    }

    /// A row for each take. `steps_before` says where in the trace each came, by its number.
    pub fn remarks_on_cycles(&mut self, steps_before: &HashMap<u64, usize>, steps: usize) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for cycle in self.cycles() {
            for Order { who, held, taken } in &cycle.orders {
                let [first, second] = [held, taken].map(|(take, _)| self.name_in(&cycle, take));
                let texts = [None, Some(format!("takes {second} while it holds {first}"))];
                for ((take, calls), text) in [held, taken].into_iter().zip(texts) {
                    remarks.push(Remark {
                        position: cycle.position,
                        steps_before: steps_before.get(&take.number).copied().unwrap_or(steps),
                        about: About::Cycle,
                        who: *who,
                        calls: calls.clone(),
                        operation: "lock".to_owned(),
                        text,
                    });
                }
            }
        }
        remarks
    }
}
