//! What a test can be found to be, the kinds of failure, and the rules by which one is set aside.

use super::words;

words! {
    #[derive(Default)]
    pub enum Verdict {
        #[default]
        Error = "error",
        Broken = "broken",
        Race = "race",
        Conflict = "conflict",
        Xpass = "xpass",
        Unrepeatable = "unrepeatable",
        Xfail = "xfail",
        Skipped = "skipped",
        Pass = "pass",
    }
}

words! {
    #[derive(Default)]
    pub enum Kind {
        #[default]
        Panic = "panic",
        Crash = "crash",
        Deadlock = "deadlock",
        Timeout = "timeout",
        DataRace = "data-race",
        UseAfterFree = "use-after-free",
        Check = "check",
        Output = "output",
    }
}

words! {
    /// An excuse: why a failure is no finding.
    pub enum Rule {
        /// One copy meets it too, once it has made as many runs.
        Repeat = "repeat",
        /// It comes of our copies and workers wanting the machine at once.
        Load = "load",
        /// It needs a longer stall than `short_timeout`.
        Margin = "margin",
        /// It comes of the time that the scheduler skips.
        Clock = "clock",
        /// It comes of an order of tasks that the test's own runtime never has.
        Order = "order",
        /// The calls that the kit drew also have it one at a time.
        Misuse = "misuse",
        /// It comes of the scheduler's made-up machine.
        Machine = "machine",
        /// It comes of giving each copy its own folder, file, variable or static.
        Apart = "apart",
        /// Something outside killed the round, and the next try lived.
        Killed = "killed",
        /// It only passes on an earlier failure of its round.
        Aftermath = "aftermath",
        /// One test of a pair has it without the other, or it is the other test's.
        Pair = "pair",
        /// The sanitizer does not model the fences that order these accesses.
        Fence = "fence",
        /// It lies wholly inside the allocator or the C++ standard library.
        Internals = "internals",
        /// One of the suite's `suppressions` matches it.
        Suppression = "suppression",
    }
}

/// Why a check ended early.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    Skipped(String),
    Error(String),
    /// `--max-time` ran out. If `has_hung`, it did so in a round that should long have ended.
    OutOfTime {
        has_hung: bool,
    },
}

pub const OUT_OF_TIME: &str = "`--max-time` ran out";

impl std::fmt::Display for Stop {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Skipped(reason) | Self::Error(reason) => out.write_str(reason),
            Self::OutOfTime { has_hung: false } => write!(out, "{OUT_OF_TIME} before it had a round"),
            Self::OutOfTime { has_hung: true } => {
                write!(out, "{OUT_OF_TIME} while a round of it was blocked or spinning; run it with no limit")
            }
        }
    }
}
