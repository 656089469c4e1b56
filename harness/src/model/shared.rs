//! What threads can fight over.

use super::{Location, words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shared {
    pub kind: Resource,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Location>,
    pub written_at: BTreeSet<Location>,
    pub read_at: BTreeSet<Location>,
}

words! {
    pub enum Resource {
        Variable = "variable",
        WorkingDirectory = "working-directory",
        File = "file",
        Port = "port",
        Static = "static",
        Memory = "memory",
    }
}

impl Resource {
    pub fn is_memory(self) -> bool {
        matches!(self, Self::Static | Self::Memory)
    }
}

impl Shared {
    pub fn new(kind: Resource, name: &str) -> Self {
        let (written_at, read_at) = Default::default();
        Self { kind, name: name.to_owned(), declared: None, written_at, read_at }
    }

    /// For an object of which no more is known than its name.
    pub fn named(object: &Object) -> Self {
        Self::new(object.kind, &object.name)
    }
}

impl Display for Shared {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            Resource::Variable => write!(out, "the environment variable {}", self.name),
            Resource::WorkingDirectory => out.write_str("the working directory"),
            Resource::Memory => out.write_str(&self.name),
            kind => write!(out, "the {kind} {}", self.name),
        }
    }
}

/// One thing that threads can share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Object {
    pub kind: Resource,
    pub name: String,
    /// Tells apart statics of one name, and pieces of nameless memory.
    pub address: u64,
}

impl Object {
    /// Other processes see it too: it is a port, or a file outside the round's `TMPDIR`.
    pub fn is_outside(&self) -> bool {
        let is_the_kernels = ["/proc/", "/sys/"].iter().any(|folder| self.name.starts_with(folder));
        self.kind == Resource::Port || self.kind == Resource::File && self.name.starts_with('/') && !is_the_kernels
    }
}
