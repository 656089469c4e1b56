//! The code under test, with one piece of its synchronisation weakened at run time.

use super::{CodeAddress, Location, words};
use std::collections::BTreeSet;
use std::fmt::{self, Display};

words! {
    pub enum Change {
        /// An atomic operation has the ordering `Relaxed`.
        Relaxed = "relaxed",
        /// A fence is left out.
        NoFence = "no-fence",
        /// A read-modify-write or a compare-exchange is a load, and then a store.
        Split = "split",
        /// A lock excludes no one.
        OpenLock = "open-lock",
        /// A notify or a wake is not made.
        LostWake = "lost-wake",
    }
}

/// One call or operation in the source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub location: Location,
    /// Zero if the compiler did not say.
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mutant {
    pub site: Site,
    pub change: Change,
}

impl Display for Mutant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} at {}:{}", self.change, self.site.location, self.site.column)
    }
}

/// A mutant as one test's binary has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mutation {
    pub mutant: Mutant,
    /// Generics and inlining make several calls of one site.
    pub calls: BTreeSet<CodeAddress>,
}
