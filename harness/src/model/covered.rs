//! The bound within which every schedule of a test was tried.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// Every order of the threads was tried for so many copies and runs, with up to so many forced switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Covered {
    pub copies: u32,
    pub runs: u32,
    pub preemptions: u32,
}

impl Display for Covered {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let switches = if self.preemptions == 1 { "switch" } else { "switches" };
        write!(out, "{} x {} up to {} forced {switches}", self.copies, self.runs, self.preemptions)
    }
}
