//! A failing schedule as a reader wants it: thread, source line and operation.

use super::Location;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ScheduleTable {
    pub copies: u32,
    /// In order of their first step.
    pub threads: Vec<String>,
    /// Times that a thread was held back although it could have gone on.
    pub switches: usize,
    /// Loads that did not read the newest store.
    #[serde(default)]
    pub stale_loads: usize,
    /// Weak compare-exchanges that failed, and waits that ended, for no reason.
    #[serde(default)]
    pub spurious_events: usize,
    /// It was found on x86, whose processors would not do this, though others and the compiler may.
    #[serde(default)]
    pub beyond_x86: bool,
    /// The runtime of a plain `#[tokio::test]` was given workers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_workers: bool,
    pub steps: Vec<Row>,
    /// Steps on shared state that have no row, to keep the table short.
    #[serde(default)]
    pub left_out: usize,
    /// The forced switches among those. They are the earliest.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub switches_left_out: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub thread: String,
    pub operation: String,
    pub held: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The text of that line.
    pub source: String,
    /// Which store a stale load read and which it missed, or what else is remarkable about the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    /// Where that line's function was called, if the line is all there is to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Line>,
    /// Where the step lies in the dependency that the line calls, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub location: Location,
    pub source: String,
}

impl Row {
    /// Each with the words that tie it to the row.
    pub fn further_lines(&self) -> impl Iterator<Item = (&'static str, &Line)> {
        self.inside.iter().rev().map(|line| ("in", line)).chain(self.caller.iter().map(|line| ("called from", line)))
    }
}
