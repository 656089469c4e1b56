//! Puts a traced round's stale loads, spurious events, stalls and races in words, for its schedule.

use super::failure::Reader;
use super::journal::Journal;
use super::races::{line_of, verb};
use crate::debuginfo::Calls;
use crate::protocol::{Accessed, Action, Event, Expiry, Link, Operation, Stored, Who};
use crate::text::brief;
use std::time::Duration;

/// A row that the schedule always shows.
pub struct Remark {
    /// Its place in the log, and how many steps come before it.
    pub position: usize,
    pub steps_before: usize,
    pub about: About,
    pub who: Who,
    pub calls: Calls,
    pub operation: String,
    pub text: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum About {
    StaleLoad,
    SpuriousFailure,
    SpuriousWake,
    /// A stall, or a wait that ends early.
    Time,
    Race,
    /// The free that a later access finds done. It has the position of that access.
    Free,
    /// A take of a lock. It has the position of its cycle.
    Cycle,
}

impl About {
    /// It belongs only in the schedule of its own finding.
    pub fn is_of_one_finding(self) -> bool {
        matches!(self, Self::Race | Self::Free | Self::Cycle)
    }
}

/// A block that a thread freed, after so many steps.
pub struct Freed {
    pub who: Who,
    pub block: std::ops::Range<u64>,
    pub steps_before: usize,
}

impl Reader<'_> {
    pub fn remark(&mut self, event: Event, position: usize, steps_before: usize) -> Option<Remark> {
        let (about, who, stack, operation, text) = match event {
            Event::StaleLoad { who, stack, read, missed } => {
                let text = format!("reads {}, and misses {}", self.stored(read), self.stored(missed));
                (About::StaleLoad, who, stack, "stale load", text)
            }
            Event::Spurious { who, operation: Operation::Update, stack } => {
                let text = "the weak compare-exchange fails though the value is as expected".to_owned();
                (About::SpuriousFailure, who, stack, "spurious failure", text)
            }
            Event::Spurious { who, stack, .. } => {
                (About::SpuriousWake, who, stack, "spurious wake-up", "the wait ends though nobody woke it".to_owned())
            }
            Event::Stalls { who, nanos, is_its_child, stack } => {
                let (stalled, time) =
                    (if is_its_child { "its child" } else { "it" }, brief(Duration::from_nanos(nanos)));
                (About::Time, who, stack, "stall", format!("{stalled} stands still for {time}"))
            }
            Event::TimedOut { who, expiry: Expiry::AfterAStall { nanos }, stack } => {
                let text =
                    format!("the threads that could move have stalled for {}", brief(Duration::from_nanos(nanos)));
                (About::Time, who, stack, "time is up", text)
            }
            Event::TimedOut { who, expiry: Expiry::CutShort { .. }, stack } => {
                (About::Time, who, stack, "time is up", "a sleep of the code under test may end at any step".to_owned())
            }
            Event::Race { earlier, later, .. } => {
                let relation = if earlier.action == Action::Free { "comes after" } else { "races with" };
                let (action, line) = (verb(earlier.action), line_of(&self.calls(earlier.stack)));
                let text = format!("{relation} the {action} by {} at {line}", self.labels().of(earlier.who));
                (About::Race, later.who, later.stack, verb(later.action), text)
            }
            _ => return None,
        };
        let calls = self.calls(stack);
        Some(Remark { position, steps_before, about, who, calls, operation: operation.to_owned(), text: Some(text) })
    }

    /// For a use of freed memory, the row of the free. It is no step, so nothing else would show it.
    pub fn remark_on_free(&mut self, event: Event, position: usize, frees: &[Freed]) -> Option<Remark> {
        let Event::Race { address, earlier: earlier @ Accessed { action: Action::Free, who, .. }, later } = event
        else {
            return None;
        };
        // The second of two frees may be in the log already.
        let mut of_the_block = frees.iter().filter(|freed| freed.who == who && freed.block.contains(&address));
        let second = of_the_block.next_back();
        let first =
            if later.action == Action::Free && later.who == who { of_the_block.next_back().or(second) } else { second };
        let (calls, operation) = (self.calls(earlier.stack), verb(Action::Free).to_owned());
        let steps_before = first?.steps_before;
        Some(Remark { position, steps_before, about: About::Free, who, calls, operation, text: None })
    }

    fn stored(&mut self, Stored { who, value, stack, .. }: Stored) -> String {
        // A large value is most likely an address.
        let value = if value < 1 << 32 { value.to_string() } else { format!("{value:#x}") };
        match who {
            Some(who) => format!("{value}, which {} stored at {}", self.labels().of(who), line_of(&self.calls(stack))),
            None => format!("the initial {value}"),
        }
    }

    /// What would have ruled out the round's last stale load, if a stronger ordering would.
    pub fn advice_on_stale_load(&mut self) -> Option<String> {
        let stale_loads = self.round.log.events().enumerate().filter_map(|(position, event)| match event {
            Event::StaleLoad { missed, .. } => Some((position, missed.id)),
            _ => None,
        });
        let (position, missed) = stale_loads.last()?;
        let mut journal = Journal::of(&self.round.log, position);
        let load = journal.0.pop()?;
        let store = journal
            .0
            .iter()
            .position(|entry| matches!(entry.link, Link::Atomic { made, .. } if made == Some(missed)))?;
        let orderings = self.stronger_orderings(&journal, store, load.thread)?;
        Some(format!("{orderings} would have ruled out the stale load at {}", line_of(&self.calls(load.stack))))
    }
}
