//! Suites: the YAML files that say what to stress, how hard, and what is already known.

mod lists;
mod requires;
pub mod values;
mod yaml;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::text::short_path;
pub use lists::{Skip, Suppression, Xfail};
pub use requires::Requires;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use values::{Count, List, Pattern, Span, Text, Variable};
pub use yaml::quoted;

pub const MOST_THREADS: u32 = 1024;
pub const MOST_RUNS: u32 = 1_000_000;
pub const MOST_ROUNDS: u32 = 100_000_000;
const MOST_COMBINATIONS: usize = 1024;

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
            /// Under `explore`, a timeout this short can expire while other threads run. By default, 1ms.
            pub short_timeout: Option<Span>,
        }

        impl $name {
            pub fn tuning(&self) -> Tuning {
                let Self { engines, threads, runs, rounds, budget, timeout, short_timeout, .. } = self.clone();
                Tuning { engines, threads, runs, rounds, budget, timeout, short_timeout }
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
        /// ThreadSanitizer reports to leave out.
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
}

/// Tests that are `int f(void)` symbols of a C or C++ library.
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

#[derive(Debug, Default)]
pub struct Suite {
    pub name: String,
    /// None for the suite that stands in when there is no file.
    pub path: Option<PathBuf>,
    pub keys: Keys,
    pub text: String,
}

impl Suite {
    pub fn implicit() -> Self {
        Self { name: "default".to_owned(), ..Self::default() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = yaml::read_text(path).map_err(|error| Error::Usage(format!("{}: {error}", short_path(path))))?;
        Self::parse(path, text)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut suite = Self { name, path: std::path::absolute(path).ok(), text, keys: Keys::default() };
        suite.keys = yaml::parse(&suite.text).map_err(|fault| Error::Usage(suite.cite(fault.line, &fault.message)))?;
        suite.validate()?;
        Ok(suite)
    }

    pub fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("."))
    }

    /// `key` is a dotted path, such as `sources.0.cargo`.
    pub fn say_at(&self, key: &str, message: &str) -> String {
        self.cite(yaml::line_of(&self.text, &key.split('.').collect::<Vec<_>>()), message)
    }

    pub fn error_at(&self, key: &str, message: &str) -> Error {
        Error::Usage(self.say_at(key, message))
    }

    fn cite(&self, line: Option<usize>, message: &str) -> String {
        let file = self.path.as_deref().map_or_else(|| self.name.clone(), short_path);
        format!("{file}:{}: {message}", line.unwrap_or(1))
    }

    fn validate(&self) -> Result<()> {
        let tunings = [("engines".to_owned(), self.keys.tuning())]
            .into_iter()
            .chain(
                self.keys
                    .sources
                    .iter()
                    .enumerate()
                    .map(|(index, source)| (format!("sources.{index}.engines"), source.tuning())),
            )
            .chain(
                self.keys
                    .overrides
                    .iter()
                    .enumerate()
                    .map(|(index, entry)| (format!("overrides.{index}.engines"), entry.tuning())),
            );
        for (key, tuning) in tunings {
            if tuning.engines.is_some_and(|engines| engines.is_empty()) {
                return Err(self.error_at(&key, "no engine is named; leave `engines` out for the default"));
            } else if tuning.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
                return Err(self.error_at(&key.replace("engines", "timeout"), "`timeout` must be more than zero"));
            }
        }
        if let Some(index) =
            self.keys.suppressions.iter().position(|entry| entry.race.is_some() == entry.deadlock.is_some())
        {
            return Err(
                self.error_at(&format!("suppressions.{index}"), "a suppression needs one of `race` and `deadlock`")
            );
        }
        self.keys.sources.iter().enumerate().try_for_each(|(index, source)| self.validate_source(index, source))
    }

    fn validate_source(&self, index: usize, source: &Source) -> Result<()> {
        let fault = |key: &str, message: &str| Err(self.error_at(&format!("sources.{index}.{key}"), message));
        let must_exist = |key: &str, path: &Path| match self.folder().join(path).exists() {
            true => Ok(()),
            false => {
                fault(key, &format!("`{}` does not exist; paths are relative to the suite's file", path.display()))
            }
        };
        for (name, values) in &source.matrix {
            let distinct: std::collections::BTreeSet<_> = values.iter().collect();
            if values.is_empty() || distinct.len() < values.len() {
                return fault(
                    &format!("matrix.{name}"),
                    &format!("`{name}` needs at least one value, and each only once"),
                );
            }
        }
        if source.matrix.values().fold(1usize, |product, values| product.saturating_mul(values.len()))
            > MOST_COMBINATIONS
        {
            return fault(
                "matrix",
                &format!("the matrix has more than {MOST_COMBINATIONS} combinations; split the source"),
            );
        } else if source.fail_on_output.iter().any(|text| text.is_empty()) {
            return fault("fail_on_output", "an empty text would match any output; remove it");
        }
        if let Some((key, name, meant)) = source.requires.as_ref().and_then(Requires::misspelling) {
            return fault(
                &format!("requires.{key}"),
                &format!("no machine's {key} is `{name}`; did you mean `{meant}`?"),
            );
        }
        if let Some(manifest) = source.cargo.as_ref().and_then(|cargo| cargo.manifest.as_ref()) {
            must_exist("cargo.manifest", manifest)?;
        }
        let Some(library) = &source.library else { return Ok(()) };
        if source.cargo.is_some() {
            return fault("library", "a source has either `cargo` or `library`; start another with `- `");
        } else if library.sources.is_empty() == library.path.is_none() {
            return fault("library", "a library needs either `sources` to compile or the `path` of a built one");
        } else if library.path.is_none() && !library.build.is_empty() {
            return fault("library.build", "`build` goes with `path`; racehorse compiles `sources` itself");
        } else if library.codes.get(&0).is_some_and(|code| *code != Code::Pass) {
            return fault("library.codes", "0 always passes");
        }
        library.sources.iter().try_for_each(|path| must_exist("library.sources", path))?;
        library.plugins.values().flatten().try_for_each(|path| must_exist("library.plugins", path))
    }
}

pub fn schema() -> schemars::Schema {
    let mut schema = schemars::schema_for!(Keys);
    schema.insert(
        "patternProperties".to_owned(),
        serde_json::json!({ "^(x-|\\.)": { "description": "Holds anchors." } }),
    );
    schema
}

/// The suite files directly in a folder.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let paths = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = paths.map_err(|error| Error::Usage(format!("{}: {error}", short_path(folder))))?;
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|path| path.extension().is_some_and(|end| end == "yaml" || end == "yml") && !is_hidden(path));
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests;
