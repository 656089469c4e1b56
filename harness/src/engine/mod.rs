//! The ways to run rounds. Each adds its findings to a [`Stress`], and says how far it got.

pub mod explore;
pub mod loom;
mod pace;
pub mod threads;
pub mod tsan;

use crate::check::Stress;
use crate::report::words;
use crate::source::Flavor;
use crate::verdict::Stop;
pub use pace::has_timed_out;

words! {
    #[derive(clap::ValueEnum)]
    pub enum Engine {
        /// Real threads, released together by a barrier
        Threads = "threads",
        /// One thread at a time under a seeded scheduler, with replay
        Explore = "explore",
        /// The barrier pool under ThreadSanitizer
        Tsan = "tsan",
        /// The crate's own loom models
        Loom = "loom",
    }
}

impl Engine {
    pub fn flavor(self) -> Flavor {
        match self {
            Self::Threads => Flavor::Plain,
            Self::Explore => Flavor::Explore,
            Self::Tsan => Flavor::Tsan,
            Self::Loom => Flavor::Loom,
        }
    }

    pub fn run(self, stress: &mut Stress) -> Result<(), Stop> {
        match self {
            Self::Threads => threads::run(stress),
            Self::Explore => explore::run(stress),
            Self::Tsan => tsan::run(stress),
            Self::Loom => loom::run(stress),
        }
    }
}
