//! The keys of a suite. Their doc comments become the JSON Schema's descriptions.

use super::lists::{self, Regression, Skip, Suppression, Xfail};
use super::values::{Count, List, Pattern, Span, Text, Variable};
use super::{MOST_ROUNDS, MOST_RUNS, MOST_THREADS, Requires};
use crate::model::{Engine, Gap, MemoryModel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Declares a struct that also has the keys of [`Tuning`]. serde's `flatten` would spoil the error messages.
macro_rules! tunable {
    ($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        $(#[$meta])*
        #[serde(deny_unknown_fields, expecting = "a map of keys and values")]
        pub struct $name {
            $($fields)*
            /// The ways to run rounds. By default, `threads` and `explore`.
            pub engines: Option<List<Engine>>,
            /// Copies in a round. By default, 10.
            pub threads: Option<Count<MOST_THREADS>>,
            /// Runs by each copy in a round. By default, 20.
            pub runs: Option<Count<MOST_RUNS>>,
            /// Exactly this many rounds per engine, whatever the budget.
            pub rounds: Option<Count<MOST_ROUNDS>>,
            /// Time per test and engine after which no new round starts. By default, 2s.
            pub budget: Option<Span>,
            /// Time for one run alone. By default, 30s.
            pub timeout: Option<Span>,
            /// Under `explore`, a failure that needs no longer a stall than this is a race. By default, 20ms.
            pub short_timeout: Option<Span>,
            /// Under `explore`, `c11` finds data races and stale loads, and `sc` does not. By default, c11.
            pub memory_model: Option<MemoryModel>,
            /// Under `explore`, vary tokio's tasks. That is the default, and `true` also fails a test that counts on the order in which they begin.
            pub tasks: Option<bool>,
            /// The codes of `not_checked` that fail the gate. By default, none.
            pub deny: Option<List<Gap>>,
        }

        impl $name {
            pub fn tuning(&self) -> Tuning {
                let Self { engines, threads, runs, rounds, budget, timeout, short_timeout, memory_model, tasks, deny, .. } = self.clone();
                Tuning { engines, threads, runs, rounds, budget, timeout, short_timeout, memory_model, tasks, deny }
            }
        }
    };
}

tunable! {
    pub struct Tuning {}
}

impl Tuning {
    pub fn or(&self, weaker: &Self) -> Self {
        let (own, weaker) = (self.tuning(), weaker.clone());
        Self {
            engines: own.engines.or(weaker.engines),
            threads: own.threads.or(weaker.threads),
            runs: own.runs.or(weaker.runs),
            rounds: own.rounds.or(weaker.rounds),
            budget: own.budget.or(weaker.budget),
            timeout: own.timeout.or(weaker.timeout),
            short_timeout: own.short_timeout.or(weaker.short_timeout),
            memory_model: own.memory_model.or(weaker.memory_model),
            tasks: own.tasks.or(weaker.tasks),
            deny: own.deny.or(weaker.deny),
        }
    }
}

tunable! {
    /// A racehorse suite. Every key is optional, and paths are relative to the file.
    #[schemars(title = "racehorse suite")]
    pub struct Keys {
        /// The version of this format: 1.
        #[expect(dead_code, reason = "it is checked before the other keys are read")]
        pub version: Option<Count<1>>,
        /// Also run different tests beside each other.
        pub pairs: Option<bool>,
        /// Also stress the doctests of cargo sources.
        pub doctests: Option<bool>,
        /// Also write a test for each public type that threads can share, and run those.
        pub api: Option<bool>,
        /// For a type's path without the crate, Rust expressions that make one.
        #[serde(default)]
        pub api_constructors: BTreeMap<Text, List<Text>>,
        /// Methods that generated tests are not to call, such as `Pool::shutdown` or `Pool::*`.
        #[serde(default)]
        pub api_exclude: List<Pattern>,
        /// Where tests come from. By default, the package's own tests.
        #[serde(default)]
        pub sources: List<Source>,
        /// Other settings for some tests. Later entries win.
        #[serde(default)]
        pub overrides: List<Override>,
        /// Tests not to run.
        #[serde(default)]
        pub skip: List<lists::OrName<Skip>>,
        /// Tests that are known to fail.
        #[serde(default)]
        pub xfail: List<lists::OrName<Xfail>>,
        /// Failures that each run looks for first. `cargo racehorse keep TOKEN` adds one.
        #[serde(default)]
        pub regressions: List<Regression>,
        /// Reports of data races, by `explore` or `tsan`, to leave out.
        #[serde(default)]
        pub suppressions: List<Suppression>,
        /// Bounds for the `loom` engine.
        pub loom: Option<LoomBounds>,
    }
}

tunable! {
    pub struct Source {
        /// Names the source in test ids. By default, its package or first file.
        pub name: Option<Text>,
        pub cargo: Option<Cargo>,
        pub library: Option<Library>,
        pub cmake: Option<Cmake>,
        /// Take only the tests that match one of these.
        #[serde(default)]
        pub include: List<Pattern>,
        /// Leave out the tests that match one of these.
        #[serde(default)]
        pub exclude: List<Pattern>,
        /// Variables to set for the tests.
        #[serde(default)]
        pub env: BTreeMap<Variable, Text>,
        /// Run every test once per combination of these variables.
        #[serde(default)]
        pub matrix: BTreeMap<Variable, List<Text>>,
        pub requires: Option<Requires>,
        pub hooks: Option<Hooks>,
        /// A round fails if its output holds one of these.
        #[serde(default)]
        pub fail_on_output: List<Text>,
    }
}

tunable! {
    pub struct Override {
        pub test: Pattern,
        pub hooks: Option<Hooks>,
    }
}

/// The tests of a cargo package.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map such as `{ package: NAME }`")]
pub struct Cargo {
    pub manifest: Option<PathBuf>,
    pub package: List<Text>,
    /// Every package of the workspace.
    pub workspace: bool,
    pub features: List<Text>,
    pub all_features: bool,
    pub no_default_features: bool,
    /// Short for `profile: release`.
    pub release: bool,
    pub profile: Option<Text>,
    /// Only the library's unit tests, and any targets under `test`.
    pub lib: bool,
    /// Only these integration test targets.
    pub test: List<Text>,
    /// Also the doctests. By default, as at the top of the suite.
    pub doctests: Option<bool>,
    /// Also generated tests of its public types. By default, as at the top of the suite.
    pub api: Option<bool>,
}

/// The tests that CTest lists for a CMake project.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map such as `{ source: FOLDER }`")]
pub struct Cmake {
    /// The folder of the top CMakeLists.txt. By default, the one above the suite's folder.
    pub source: Option<PathBuf>,
    /// Arguments for the step that configures, such as `-DNAME=VALUE` or `-GNinja`.
    pub options: List<Text>,
    /// A configure preset.
    pub preset: Option<Text>,
}

/// Tests that are `int f(void)` or `void f(void)` symbols of a C or C++ library.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map such as `{ sources: [FILE] }`")]
pub struct Library {
    /// Files to compile.
    pub sources: List<PathBuf>,
    /// A library that is already built, in place of `sources`.
    pub path: Option<PathBuf>,
    /// Makes `path`: one line for the shell, or a list of a program and its arguments.
    pub build: List<Text>,
    /// For the compiler and the linker.
    pub flags: List<Text>,
    pub include_paths: List<PathBuf>,
    /// Names to link with, as in `-lNAME`.
    pub libraries: List<Text>,
    /// Further libraries, built the same way, for the tests to load. Each variable gets one's path.
    pub plugins: BTreeMap<Variable, List<PathBuf>>,
    /// The symbols that are tests. By default, `test_*`.
    pub tests: List<Pattern>,
    /// Hooks and tests that the library need not have.
    pub optional: List<Text>,
    /// For a hook or test that the library may lack, the symbol to use in its place.
    pub fallbacks: BTreeMap<String, String>,
    /// What return values other than 0 mean. By default, `fail`.
    pub codes: BTreeMap<i32, Code>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Code {
    Pass,
    Fail,
    Skip,
    /// The check could not be made.
    Error,
    /// Stops the whole run.
    Fatal,
}

/// Names of functions in the source: `#[test]`s, which may be `#[ignore]`d, or C symbols.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as `{ setup: NAME }`")]
pub struct Hooks {
    /// Once per round, before the copies start.
    pub setup: Option<String>,
    /// Before each run, on its thread.
    pub before_each: Option<String>,
    /// After each run, on its thread.
    pub after_each: Option<String>,
    /// Once per round, after the copies have ended without a failure.
    pub check: Option<String>,
    /// Once per round, last.
    pub teardown: Option<String>,
}

impl Hooks {
    pub fn slots(&mut self) -> [(&'static str, &mut Option<String>); 5] {
        let Self { setup, before_each, after_each, check, teardown } = self;
        [
            ("setup", setup),
            ("before_each", before_each),
            ("after_each", after_each),
            ("check", check),
            ("teardown", teardown),
        ]
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as `{ max_preemptions: 3 }`")]
pub struct LoomBounds {
    pub max_preemptions: Option<u32>,
    pub max_branches: Option<u32>,
    pub max_permutations: Option<u64>,
}
