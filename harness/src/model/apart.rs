//! What each copy of a round has for itself, though the test means one thing for all.

use super::{Resource, Shared};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Apart {
    pub tmpdir: bool,
    /// What its copies have fought over, in the order in which that was found. Only the scheduler can keep these apart.
    pub resources: Vec<(Resource, String)>,
}

impl Apart {
    pub fn holds(&self, kind: Resource, name: &str) -> bool {
        self.names(kind).any(|known| known == name)
    }

    pub fn names(&self, kind: Resource) -> impl Iterator<Item = &str> {
        self.resources.iter().filter(move |(known, _)| *known == kind).map(|(_, name)| &**name)
    }

    /// Such as "the environment variable LEVEL and the working directory".
    pub fn describe(&self) -> String {
        let named = self.resources.iter().map(|(kind, name)| Shared::new(*kind, name).to_string());
        let mut all: Vec<_> = self.tmpdir.then(|| "the temporary folder".to_owned()).into_iter().chain(named).collect();
        let last = all.pop().unwrap_or_default();
        if all.is_empty() { last } else { format!("{} and {last}", all.join(", ")) }
    }
}
