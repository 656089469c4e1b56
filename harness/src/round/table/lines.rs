//! The lines by which a reader knows a step.
//!
//! The first is the project's own. If that is all there is to its function, the caller says more. If the step lies in
//! a dependency, the bug may be there, so the lines in the crate that the project called follow. They do not for a
//! runtime, a lock or a collector, whose insides say nothing of a bug in their users.

use crate::debuginfo::{Calls, Code, Owner};
use crate::model::{Line, Location};
use crate::round::trace::Step;
use std::collections::HashMap;

/// The step's own line there, and the one that called it.
const MOST_LINES_INSIDE: usize = 2;
const LONGEST_SOURCE: usize = 100;

#[derive(Default)]
pub struct Whereabouts {
    pub own: Option<Line>,
    pub caller: Option<Line>,
    pub inside: Vec<Line>,
    /// The crate, if the step is its runtime's, lock's or collector's.
    pub machinery: Option<String>,
}

#[derive(Default)]
pub struct Sources(HashMap<String, String>);

fn crate_of(code: &Code) -> &str {
    code.frame.function.trim_start_matches('<').split("::").next().unwrap_or_default()
}

impl Sources {
    /// A runtime's thread uses a file for the project, so that step has a row even with no line of the project's.
    pub fn whereabouts_of(&mut self, step: &Step) -> Whereabouts {
        let whereabouts = self.whereabouts(&step.calls);
        if whereabouts.own.is_some() || !step.is_on_a_file() {
            return whereabouts;
        }
        Whereabouts { own: step.calls.location().map(|at| self.line(&at)), ..Whereabouts::default() }
    }

    pub fn whereabouts(&mut self, calls: &Calls) -> Whereabouts {
        let inner = calls.in_dependencies();
        let machinery = inner.iter().rfind(|code| code.is_machinery());
        let machinery = machinery.map(|code| crate_of(code).replace('_', "-"));
        let project = calls.outside_system().filter(|code| code.owner == Owner::Project);
        let mut own_lines: Vec<_> = project.filter_map(|code| code.frame.location.as_ref()).collect();
        own_lines.dedup();
        if calls.is_between_tasks() {
            own_lines.clear();
        }
        let called = inner.last().filter(|_| machinery.is_none()).map(|code| crate_of(code));
        let of_the_called = inner.iter().filter(|code| Some(crate_of(code)) == called);
        let mut inside: Vec<_> = of_the_called.filter_map(|code| code.frame.location.as_ref()).collect();
        inside.dedup();
        inside.truncate(MOST_LINES_INSIDE);
        let own = own_lines.first().copied().or_else(|| (!inside.is_empty()).then(|| inside.remove(0)));
        let caller = own_lines.get(1).filter(|_| inner.is_empty() && self.is_a_whole_function(own_lines[0]));
        Whereabouts {
            own: own.map(|at| self.line(at)),
            caller: caller.map(|at| self.line(at)),
            inside: inside.into_iter().map(|at| self.line(at)).collect(),
            machinery,
        }
    }

    fn text(&mut self, at: &Location) -> &str {
        self.0.entry(at.file.clone()).or_insert_with(|| std::fs::read_to_string(&at.file).unwrap_or_default())
    }

    pub fn line(&mut self, at: &Location) -> Line {
        let text = self.text(at).lines().nth(at.line.saturating_sub(1) as usize).unwrap_or_default();
        Line { location: at.clone(), source: text.trim().chars().take(LONGEST_SOURCE).collect() }
    }

    fn is_a_whole_function(&mut self, at: &Location) -> bool {
        crate::debuginfo::is_a_whole_function(self.text(at), at)
    }
}
