//! Lines and stacks of the code under test.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ThreadStack {
    pub title: String,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    pub function: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

impl Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // A dependency is known by its own folder, without the cache around it.
        let in_registry = self.file.split_once("/registry/src/").and_then(|(_, rest)| rest.split_once('/'));
        write!(out, "{}:{}", in_registry.map_or(&*self.file, |(_, path)| path), self.line)
    }
}

/// Where a failure happened, as text of the source, so that it stays the same when lines move.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Such as `push: assert!(self.length < CAPACITY);`.
    pub statement: String,
    /// The test's own statement that led there, if that is another.
    pub caller: Option<String>,
    /// Another name for the statement, which suites may hold.
    pub alias: Option<String>,
}

impl Place {
    /// True for the statement with its caller, or without. How either is laid out does not matter.
    pub fn is_named_by(&self, text: &str) -> bool {
        let is_it = |own: &str| Self::squeeze(own) == Self::squeeze(text);
        let is_it_with_caller = |own: &str| self.caller.iter().any(|caller| is_it(&format!("{own} <- {caller}")));
        [&self.statement].into_iter().chain(&self.alias).any(|own| is_it(own) || is_it_with_caller(own))
    }

    /// Leaves out what a formatter may add or remove.
    pub fn squeeze(code: &str) -> String {
        let dense: String = code.split_whitespace().collect();
        dense.replace(",)", ")").replace(",]", "]").replace(",}", "}").replace(';', "")
    }
}

impl Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.caller {
            Some(caller) => write!(out, "{} <- {caller}", self.statement),
            None => out.write_str(&self.statement),
        }
    }
}
