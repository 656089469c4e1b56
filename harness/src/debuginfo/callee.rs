//! Tells from a stack what the project's innermost call is: an atomic, a lock, a wake, or none of its own making.

use super::functions::LOCKING_METHODS;
use super::{Code, DebugInfo, Owner};
use crate::model::{Change, CodeAddress};
use std::rc::Rc;

/// Of crates that only wrap the processor's atomics, and take the ordering from their caller.
const ATOMIC_METHODS: [&str; 6] = ["load", "store", "swap", "compare_", "fetch_", "fence"];
const CRATES_OF_LOCKS: [&str; 3] = ["std::sync::", "lock_api::", "spin::"];

/// What lies between the project's innermost call and the runtime.
pub struct Callee {
    pub call: CodeAddress,
    pub caller: Rc<Code>,
    /// Innermost first. It is empty if the project's own code makes the operation.
    frames: Vec<Rc<Code>>,
}

impl DebugInfo {
    /// None if the project has no frame in the stack.
    pub fn callee_in(&mut self, stack: &[CodeAddress]) -> Option<Callee> {
        let mut frames = Vec::new();
        for call in stack {
            for code in self.code_at(&call.0, call.1) {
                if code.owner == Owner::Project {
                    return Some(Callee { call: call.clone(), caller: code, frames });
                } else if code.frame.function.contains("racehorse_runtime") {
                    frames.clear();
                } else {
                    frames.push(code);
                }
            }
        }
        None
    }
}

fn file_of(code: &Code) -> &str {
    code.frame.location.as_ref().and_then(|at| at.file.rsplit('/').next()).unwrap_or_default()
}

/// Of a Rust function.
fn name_of(code: &Code) -> &str {
    let path = &code.frame.function;
    let without_arguments =
        path.rsplit_once("::<").filter(|(_, rest)| rest.ends_with('>')).map_or(&**path, |(path, _)| path);
    without_arguments.rsplit("::").next().unwrap_or_default()
}

impl Callee {
    fn has(&self, holds: impl Fn(&str) -> bool) -> bool {
        self.frames.iter().any(|code| holds(&code.frame.function))
    }

    fn is_in_rust(&self) -> bool {
        file_of(&self.caller).ends_with(".rs")
    }

    /// The project has chosen the operation and its ordering.
    pub fn is_an_atomic(&self) -> bool {
        self.frames.last().is_none_or(|called| {
            let path = called.frame.location.as_ref().map_or("", |at| &at.file);
            match called.owner {
                Owner::System => path.contains("atomic") && !path.contains("shared_ptr"),
                _ => {
                    let is_a_wrapper =
                        called.frame.function.to_lowercase().contains("atomic") && !path.contains("atomic_cell");
                    is_a_wrapper && ATOMIC_METHODS.iter().any(|start| name_of(called).starts_with(start))
                }
            }
        })
    }

    fn is_a_lock(&self, is_libcs: bool) -> bool {
        let Some(called) = self.frames.last() else { return is_libcs };
        let path = called.frame.function.trim_start_matches('<');
        if !self.is_in_rust() {
            return is_libcs && called.owner == Owner::System && path.contains("lock");
        }
        let is_zero_when_free = self.frames.iter().any(|code| code.is_of_a_lock())
            || self.has(|function| function.contains("spin::")) && !self.has(|function| function.contains("ticket"));
        is_zero_when_free
            && CRATES_OF_LOCKS.iter().any(|start| path.starts_with(start))
            && LOCKING_METHODS.contains(&name_of(called))
    }

    fn is_a_wake(&self, is_libcs: bool) -> bool {
        if !self.is_in_rust() {
            return self.frames.last().is_none_or(|called| called.frame.function.contains("notify_"));
        }
        // A function that is passed by its name, as to `for_each`, is called through a shim.
        !is_libcs && self.frames.first().is_none_or(|caller| caller.frame.function.contains("ops::function::Fn"))
    }

    /// True if the change could be made to the project's own text here. `is_libcs` is about the innermost call.
    pub fn allows(&self, change: Change, is_libcs: bool) -> bool {
        match change {
            Change::Relaxed | Change::Split | Change::NoFence => self.is_an_atomic(),
            Change::OpenLock => self.is_a_lock(is_libcs),
            Change::LostWake => self.is_a_wake(is_libcs),
        }
    }

    /// Counting an `Arc`'s owners and starting a thread take atomics too, but say nothing of the caller's own state.
    pub fn is_bookkeeping(&self) -> bool {
        let inner = self.frames.iter().take_while(|code| code.owner == Owner::System);
        inner.map(|code| code.frame.function.trim_start_matches('<')).any(|path| {
            path.starts_with("alloc::sync::") || path.starts_with("std::thread::") && !path.contains("park")
        })
    }

    /// It ends a guard or a handle, which says no more than the call that made it.
    pub fn is_a_drop(&self) -> bool {
        self.frames.last().is_some_and(|called| {
            ["drop_in_place", "mem::drop", "::~"].iter().any(|part| called.frame.function.contains(part))
        })
    }
}
