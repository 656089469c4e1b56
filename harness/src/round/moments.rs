//! Reads where a round's threads could be stalled, and what a stalled round relied on.

use super::failure::Reader;
use crate::debuginfo::{Calls, Owner, TestCode};
use crate::model::Location;
use crate::protocol::{Event, MomentKind, Who};
use std::collections::{HashMap, HashSet};

/// A point at which a thread could be stalled.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    /// These two are as in a `Stall`.
    pub thread: u16,
    pub number: u64,
    pub kind: MomentKind,
    /// The project's innermost line.
    pub line: Option<Location>,
    /// The run's own thread, or a task, is in test code there, or has just begun a call from there, or its work.
    pub is_between_calls: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Reliance {
    /// The one that stalled.
    pub thread: String,
    pub stalled_at: Option<Location>,
    pub waited_at: Option<Location>,
}

/// The innermost of the project's code is no test code.
pub(super) fn is_under_test(calls: &Calls, test_code: &TestCode) -> bool {
    calls.0.iter().find(|code| code.owner == Owner::Project).is_some_and(|code| !test_code.holds(code))
}

/// A library goes on until the whole is written. A short write would only split what the test then reads.
fn writes_it_all(calls: &Calls) -> bool {
    let mut inner = calls.0.iter().take_while(|code| code.owner != Owner::Project);
    inner.any(|code| {
        ["write_all", "WriteAll", "write_fmt", "flush", "copy"].iter().any(|name| code.frame.function.contains(name))
    })
}

impl Reader<'_> {
    /// Of several in a row at one line of one call, only the first and each reading of a clock.
    pub fn moments(&mut self) -> Vec<Moment> {
        let (test_code, mut moments, mut last) = (self.test_code(), Vec::new(), HashMap::new());
        let mut begun = HashSet::new();
        for event in self.round.log.events() {
            let Event::Moment { who, task, thread, number, kind, stack } = event else { continue };
            let calls = self.calls(stack);
            let (line, call) = (calls.project_location(), calls.0.iter().find(|code| test_code.holds(code)));
            let call = call.and_then(|code| code.frame.location.clone());
            let before = last.insert((thread, task), (line.clone(), call.clone()));
            let begins_a_call = before.as_ref().is_none_or(|(_, earlier)| *earlier != call);
            let begins_its_work = line.is_some()
                && before.as_ref().is_none_or(|(earlier, _)| earlier.is_none())
                && begun.insert((thread, task));
            let is_the_tests = who.thread == 0 || task != 0;
            let is_between_calls = is_the_tests
                && line.is_some()
                && (begins_a_call || begins_its_work || !is_under_test(&calls, &test_code));
            if kind != MomentKind::Step || begins_a_call || before.is_none_or(|(earlier, _)| earlier != line) {
                moments.push(Moment { thread, number, kind, line, is_between_calls });
            }
        }
        moments
    }

    pub fn sites_under_test(&mut self) -> Vec<(u16, bool)> {
        let (mut test_code, mut sites) = (None, Vec::new());
        for event in self.round.log.events() {
            let Event::Site { site, writes, stack } = event else { continue };
            let test_code = test_code.get_or_insert_with(|| self.test_code());
            let calls = self.calls(stack);
            sites.push((site, is_under_test(&calls, test_code) && !(writes && writes_it_all(&calls))));
        }
        sites
    }

    /// The time that was relied on is that of the last wait of another thread to time out. Failing that, it is the
    /// stalled thread's own last, or else the last reading of a clock before the stall.
    pub fn reliance(&mut self) -> Reliance {
        let (mut stalled, mut reading, mut waits): (_, _, Vec<(Who, &[u64])>) = (None, None, Vec::new());
        for event in self.round.log.events() {
            match event {
                Event::Stalls { who, stack, is_its_child, .. } => stalled = Some((who, stack, is_its_child)),
                Event::TimedOut { who, stack, .. } if stalled.is_some() => waits.push((who, stack)),
                Event::UsedTheWorld { step } if stalled.is_none() => reading = Some(step.stack),
                Event::Panics { .. } | Event::Failed { .. } if stalled.is_some() => break,
                _ => {}
            }
        }
        let Some((who, stack, is_its_child)) = stalled else { return Reliance::default() };
        waits.sort_by_key(|(waiter, _)| *waiter != who);
        let mut candidates = reading.into_iter().chain(waits.into_iter().map(|(_, stack)| stack)).rev();
        let waited_at = candidates.find_map(|stack| self.calls(stack).project_location());
        let calls = self.calls(stack);
        let thread = match who.thread {
            _ if is_its_child => "its child".to_owned(),
            0 => "its own thread".to_owned(),
            number => format!("its thread {number}"),
        };
        Reliance { thread, stalled_at: calls.project_location().or(calls.location()), waited_at }
    }
}
