//! The ways to run rounds, and the build that each needs.

use super::words;
use serde::{Deserialize, Serialize};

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
}

words! {
    /// What `explore` lets atomics do, and whether it looks for data races.
    #[derive(clap::ValueEnum)]
    pub enum MemoryModel {
        /// That of C++20 and Rust: stale loads, spurious events, and reports of data races
        C11 = "c11",
        /// Sequential consistency: every load reads the last store, and no data race is reported
        Sc = "sc",
    }
}

/// One way to compile a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Flavor {
    Plain,
    Explore,
    Tsan,
    Loom,
}

impl Flavor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Explore => "explore",
            Self::Tsan => "tsan",
            Self::Loom => "loom",
        }
    }

    /// The one that gets the credit for what an experiment in this flavor finds.
    pub fn engine(self) -> Engine {
        match self {
            Self::Plain => Engine::Threads,
            Self::Explore => Engine::Explore,
            Self::Tsan => Engine::Tsan,
            Self::Loom => Engine::Loom,
        }
    }

    pub fn is_instrumented(self) -> bool {
        matches!(self, Self::Explore | Self::Tsan)
    }
}

/// What ran the round in which a failure came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FoundBy {
    /// One copy on real threads.
    Control,
    Engine(Engine),
}

impl std::fmt::Display for FoundBy {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Control => out.write_str("control"),
            Self::Engine(engine) => engine.fmt(out),
        }
    }
}
