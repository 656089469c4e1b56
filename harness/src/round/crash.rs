//! Reads a round whose process ended before the round did.

use super::failure::{Reader, in_stage};
use crate::model::{Failure, Kind, Nature, Stop, ThreadStack};
use crate::os;
use crate::protocol::{Event, Stage};
use std::process::ExitStatus;

/// What glibc and std print before they abort over damaged memory.
const DAMAGED_MEMORY: [&str; 6] =
    ["free()", "malloc()", "double free", "corrupted ", "stack smashing", "unsafe precondition"];

impl Reader<'_> {
    pub fn crash(&mut self, status: ExitStatus) -> Result<Failure, Stop> {
        let signalled = self.round.log.events().find_map(|event| match event {
            Event::Signalled { in_runtime, stack, .. } => Some((in_runtime, stack)),
            _ => None,
        });
        let (in_runtime, stack) = signalled.unwrap_or_default();
        if in_runtime {
            return Err(Stop::Error(format!(
                "racehorse's scheduler crashed ({status}); this is no finding about the test"
            )));
        }
        let (kind, mut nature, message) = describe(status, &self.round.output.text());
        if os::was_killed(status) && !self.round.signalled_itself && self.setup.debugger.is_none() {
            nature = if os::the_kernel_ran_out_of_memory() { Nature::Refused } else { Nature::Killed };
        }
        let calls = self.calls(stack);
        let location = calls.location().or_else(|| self.job.location.clone());
        let stack = ThreadStack { title: "where it ended".to_owned(), frames: calls.shown() };
        let failure = Failure {
            nature,
            places: location.iter().map(|location| self.place(location, &calls)).collect(),
            location,
            stacks: if stack.frames.is_empty() { Vec::new() } else { vec![stack] },
            ..Failure::new(kind, message)
        };
        Ok(if kind == Kind::Panic && self.round.ended_in_check { in_stage(failure, Stage::Check) } else { failure })
    }
}

/// C's `assert` and C++'s uncaught exceptions abort, but are the test's own way to fail.
fn describe(status: ExitStatus, printed: &str) -> (Kind, Nature, String) {
    let line_with =
        |parts: &[&str]| printed.lines().find(|line| parts.iter().any(|part| line.contains(part))).map(str::trim);
    if let Some(code) = status.code() {
        return (Kind::Crash, Nature::Exit, format!("the process exited with status {code} before the test ended"));
    } else if line_with(&["has overflowed its stack"]).is_some() {
        return (Kind::Crash, Nature::StackOverflow, "a thread overflowed its stack".to_owned());
    }
    let signal = status.to_string().replace("signal:", "signal").replace(" (core dumped)", "");
    let killed = |nature, remark: Option<&str>| {
        let remark = remark.map(|line| format!("\n{line}")).unwrap_or_default();
        (Kind::Crash, nature, format!("the process was killed by {signal}{remark}"))
    };
    if !os::has_aborted(status) {
        let is_fault = os::had_memory_fault(status);
        killed(if is_fault { Nature::MemoryFault } else { Nature::Ordinary }, line_with(&DAMAGED_MEMORY))
    } else if let Some(line) = line_with(&[": Assertion "]) {
        (Kind::Panic, Nature::Ordinary, format!("assertion {}", line.split(": Assertion ").nth(1).unwrap_or(line)))
    } else if let Some(line) = line_with(&["terminate called after", "terminating due to", "terminating with"]) {
        let what = line_with(&["what():"]).map(|what| what.replacen("what(): ", ":", 1)).unwrap_or_default();
        let nature = if line.contains("std::bad_alloc") { Nature::OutOfMemory } else { Nature::Ordinary };
        (Kind::Panic, nature, format!("uncaught C++ exception {}{what}", line.split('\'').nth(1).unwrap_or(line)))
    } else if let Some(line) = line_with(&DAMAGED_MEMORY) {
        killed(Nature::MemoryFault, Some(line))
    } else if let Some(line) = line_with(&["memory allocation of "]) {
        killed(Nature::OutOfMemory, Some(line))
    } else if let Some(line) = line_with(&["panic in a destructor during cleanup"]) {
        killed(Nature::DoublePanic, Some(line))
    } else {
        killed(Nature::Ordinary, line_with(&["terminate called"]))
    }
}
