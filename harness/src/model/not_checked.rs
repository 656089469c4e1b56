//! What a run says nothing about.

use super::words;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct NotChecked {
    pub what: String,
    pub reason: String,
    /// A stable word for the reason. Later releases may add words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub code: String,
    /// `deny` names its code, so it fails the gate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
}

impl NotChecked {
    pub fn new(gap: Gap, what: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { what: what.into(), reason: reason.into(), code: gap.to_string(), denied: false }
    }

    /// Has it fail the gate, if its code is one of these.
    pub fn deny(&mut self, codes: &[Gap]) {
        self.denied |= codes.iter().any(|code| code.to_string() == self.code);
    }
}

words! {
    /// Why something was not checked. Scripts match these words, so they never change.
    #[derive(clap::ValueEnum)]
    pub enum Gap {
        // Of a build.
        Doctests = "doctests",
        CustomHarness = "custom-harness",
        EngineUnavailable = "engine-unavailable",
        UnseenCode = "unseen-code",
        UnseenOrdering = "unseen-ordering",
        NoLoomModel = "no-loom-model",
        UnbuildableTarget = "unbuildable-target",
        OtherBuild = "other-build",
        UnknownExecutor = "unknown-executor",
        OutsideProgram = "outside-program",
        OneCopy = "one-copy",
        NotCalled = "not-called",

        // Of one test's check.
        SkippedItself = "skipped-itself",
        LeftControl = "left-control",
        ForkedThreads = "forked-threads",
        StepLimit = "step-limit",
        FewerCopies = "fewer-copies",
        Conflict = "conflict",
        FailsAlone = "fails-alone",
        TimedOut = "timed-out",
        MadeUpMachine = "made-up-machine",
        MaxTime = "max-time",
        Backstop = "backstop",
        Tasks = "tasks",
        PairsBudget = "pairs-budget",
        Fences = "fences",
        HaltOnError = "halt-on-error",
        Volatile = "volatile",
        ShadowMemory = "shadow-memory",
        TooManyRaces = "too-many-races",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::ValueEnum;

    #[test]
    fn the_flag_spells_each_code_as_suites_and_reports_do() {
        for code in Gap::value_variants() {
            assert_eq!(Gap::from_str(&code.to_string(), false), Ok(*code));
        }
    }
}
