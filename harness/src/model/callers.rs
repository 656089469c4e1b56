//! The project's code that locks or uses atomics, and the part of it that never met a second thread.

use super::{Change, Location};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

/// A file, and the offset of an instruction in it.
pub type CodeAddress = (Arc<Path>, u64);

#[derive(Clone, Debug)]
pub struct Caller {
    /// Its calls, innermost first.
    pub stack: Vec<CodeAddress>,
    /// Those that an operation of its kind could have.
    pub changes: &'static [Change],
    /// It is a call of libc's.
    pub is_libcs: bool,
    pub only_loads: bool,
}

/// Stacks at which the test synchronised. Their keys hold for all tests of one binary.
#[derive(Clone, Debug, Default)]
pub struct Callers {
    pub stacks: BTreeMap<u64, Caller>,
    /// Those that met another thread there, where either could have come first.
    pub met: BTreeSet<u64>,
}

impl Callers {
    pub fn absorb(&mut self, other: Self) {
        self.stacks.extend(other.stacks);
        self.met.extend(other.met);
    }
}

/// A function that locks or uses atomics at a site where it never met another thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unshared {
    pub function: String,
    pub location: Location,
    /// The lines of those sites. A call of what synchronises is one too.
    #[serde(default)]
    pub lines: BTreeSet<u32>,
    /// A test ran it. Otherwise only its text shows that it synchronises.
    #[serde(default)]
    pub reached: bool,
    /// Its text from `location` on, for the first functions of a list.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
}
