//! The words that every other folder speaks. Nothing here imports from the rest of racehorse.

mod apart;
mod callers;
mod code;
mod covered;
mod engine;
mod failure;
mod footprint;
mod mutant;
mod not_checked;
mod shape;
mod shared;
mod stopped;
mod table;
mod verdict;
mod work;

pub use apart::Apart;
pub use callers::{Caller, Callers, CodeAddress, Unshared};
pub use code::{Frame, Location, Place, ThreadStack};
pub use covered::Covered;
pub use engine::{Engine, Flavor, FoundBy, MemoryModel};
pub use failure::{Failure, Nature, gist};
pub use footprint::{Asker, Footprint, Touch};
pub use mutant::{Change, Mutant, Mutation, Site};
pub use not_checked::{Gap, NotChecked};
pub use shape::Shape;
pub use shared::{Object, Resource, Shared};
pub use stopped::Stopped;
pub use table::{Line, Row, ScheduleTable};
pub use verdict::{Kind, OUT_OF_TIME, Rule, Stop, Verdict};
pub use work::Work;

/// An enum whose variants print as they are spelled in JSON and YAML.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { $($(#[$variant_meta])* #[serde(rename = $word)] $variant),* }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad(match self { $(Self::$variant => $word),* })
            }
        }
    };
}
pub(crate) use words;
