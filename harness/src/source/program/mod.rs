//! Tests that are programs, or cases of a framework inside one. Each is a target of its own, since each has its own
//! command line.

mod catch2;
mod doctest;
pub mod framework;
pub mod googletest;
mod pattern;

use crate::model::Location;
pub use framework::Framework;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

/// Why a program has no copies.
pub const OWN_THREADS_ONLY: &str = "each runs once in a process, so only threads of its own can race";

/// What is known of a program besides how to start it. The rules for its result are CTest's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub framework: Option<Framework>,
    /// The runtime takes over the test inside the framework. Otherwise a round is one run of the whole program.
    pub has_copies: bool,
    pub will_fail: bool,
    /// Dying by a signal is one way to fail as expected. It is to rustdoc, and not to CTest.
    pub may_crash: bool,
    pub skip_code: Option<i32>,
    /// If there are any, one of them has to match the output, and the exit code does not count.
    pub pass_patterns: Vec<String>,
    pub fail_patterns: Vec<String>,
    pub skip_patterns: Vec<String>,
    pub timeout: Option<Duration>,
    /// It shares something outside its process with other tests, and so must not run beside them.
    pub runs_alone: bool,
    /// Other tests that have to run before it, each with whether it has to pass, and those that run after it.
    pub before: Vec<(String, bool)>,
    pub after: Vec<String>,
}

/// How a round's process ended, when no signal ended it.
pub struct Exit<'a> {
    pub code: i32,
    pub printed: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    Skipped(String),
    Failed {
        message: String,
        location: Option<Location>,
    },
    /// The program ended well, but without running the test.
    NotRun,
}

impl Program {
    /// Fails for a pattern that cannot be read, which would otherwise never match.
    pub fn check_patterns(&self) -> Result<(), String> {
        let mut patterns = self.pass_patterns.iter().chain(&self.fail_patterns).chain(&self.skip_patterns);
        patterns.try_for_each(|text| pattern::compile(text).map(drop))
    }

    pub fn has_patterns(&self) -> bool {
        [&self.pass_patterns, &self.fail_patterns, &self.skip_patterns].iter().any(|patterns| !patterns.is_empty())
    }

    /// Whether its result is that of all its cases together, so that they cannot be judged one by one.
    pub fn is_judged_whole(&self) -> bool {
        self.will_fail || !self.pass_patterns.is_empty()
    }

    /// `root` is what the paths in its messages are relative to.
    pub fn read_exit(&self, exit: &Exit, root: &Path) -> Outcome {
        let Exit { code, printed } = *exit;
        let found = |patterns| pattern::first_match(patterns, printed);
        if self.skip_code == Some(code) {
            return Outcome::Skipped(format!("it exited with {code}, its SKIP_RETURN_CODE"));
        } else if let Some(line) = found(&self.skip_patterns) {
            return Outcome::Skipped(format!("its output matches SKIP_REGULAR_EXPRESSION: {line}"));
        }
        let fault = if let Some(line) = found(&self.fail_patterns) {
            Some(format!("its output matches FAIL_REGULAR_EXPRESSION: {line}"))
        } else if self.pass_patterns.is_empty() {
            (code != 0).then(|| format!("the program exited with status {code}"))
        } else if found(&self.pass_patterns).is_none() {
            Some(format!("its output does not match PASS_REGULAR_EXPRESSION: {}", self.pass_patterns.join(";")))
        } else {
            None
        };
        let frameworks_word = || self.framework?.read_output(printed, root);
        match (fault, self.will_fail) {
            (Some(_), true) => Outcome::Passed,
            (None, true) => {
                Outcome::Failed { message: "it is expected to fail, but passed".to_owned(), location: None }
            }
            (Some(message), false) => match frameworks_word() {
                Some(failed @ Outcome::Failed { .. }) => failed,
                Some(skipped @ Outcome::Skipped(_))
                    if self.framework == Some(Framework::Catch2) && code == catch2::ALL_SKIPPED =>
                {
                    skipped
                }
                _ => Outcome::Failed { message, location: None },
            },
            (None, false) if self.is_judged_whole() => Outcome::Passed,
            (None, false) => match frameworks_word() {
                Some(Outcome::Failed { .. }) | None => Outcome::Passed,
                Some(other) => other,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(program: &Program, code: i32, printed: &str) -> bool {
        program.read_exit(&Exit { code, printed }, Path::new("/")) == Outcome::Passed
    }

    #[test]
    fn a_pass_pattern_replaces_the_exit_code_and_a_fail_pattern_beats_it() {
        let program =
            Program { pass_patterns: vec!["^ok".into()], fail_patterns: vec!["leak".into()], ..Program::default() };
        assert!(passes(&program, 3, "ok"));
        assert!(!passes(&program, 0, "not\nok"));
        assert!(!passes(&program, 0, "ok, but a leak"));
        let inverted = Program { will_fail: true, ..program };
        assert!(!passes(&inverted, 3, "ok"));
        assert!(passes(&inverted, 0, "ok, but a leak"));
    }
}
