//! Tells which of a round's effects are only the library's own work of starting, joining and ending threads.

use super::failure::Reader;
use crate::debuginfo::{Calls, Owner};
use crate::protocol::Event;

/// How the names of the functions that do that work begin.
const MACHINERY: [&str; 4] = ["std::thread::", "std::sys::thread::", "std::sys::pal::unix::", "pthread_"];
/// Parts of the names of those beside them that a test can tell the order of.
const FOR_THE_TEST: [&str; 8] = ["is_finished", "_np", "park", "sleep", "yield", "::local::", "time", "futex"];
/// What the machinery calls on its way, with our own frames and those of libc.
const HELPERS: [&str; 6] = ["core::", "alloc::", "std::sys::", "racehorse_runtime::", "__tsan", "syscall"];

/// A thread's outermost frames are always the machinery's, so it has to be reached through its own helpers alone. In
/// doubt it is not, which only costs rounds.
fn is_machinery(calls: &Calls) -> bool {
    let mut inner = calls.0.iter().take_while(|code| code.owner == Owner::System);
    let verdict = inner.find_map(|code| {
        let name = code.frame.function.trim_start_matches('<');
        let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let is_of_threads = !name.starts_with("pthread_") || ["pthread_create", "pthread_join"].contains(&name);
        if starts(&MACHINERY) && is_of_threads && !FOR_THE_TEST.iter().any(|part| name.contains(part)) {
            Some(true)
        } else if name.contains("is_finished") || name.contains("__rust_begin_short_backtrace") {
            Some(false)
        } else {
            (!starts(&MACHINERY) && !starts(&HELPERS)).then_some(false)
        }
    });
    verdict == Some(true)
}

impl Reader<'_> {
    pub fn origins(&mut self) -> Vec<(u64, bool)> {
        let mut origins = Vec::new();
        for event in self.round.log.events() {
            if let Event::Origin { origin, stack } = event {
                origins.push((origin, is_machinery(&self.calls(stack))));
            }
        }
        origins
    }
}
