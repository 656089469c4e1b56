//! Building sources into binaries that hold the runtime, and listing their tests.

pub mod cargo;
pub mod changes;
pub mod cmake;
mod config;
mod instrument;
pub mod library;
mod link;
mod origin;
mod own_build;
mod process;
mod program;
mod runtime;
mod sysroot;
mod toolchain;

use crate::launcher::Binary;
use crate::model::{Flavor, Gap, Location, NotChecked};
pub use instrument::native::gap_in_shared_libraries;
pub use origin::{Fault, Member, Origin, build};
pub use program::googletest::obstacle_to_copies;
pub use program::{Exit, Outcome, Program};
pub use runtime::ENTRY_SYMBOL;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
pub use toolchain::Toolchain;

/// Builds start this same executable in the place of some of their tools. None if it was started as itself.
pub fn act_for_a_build() -> Option<std::process::ExitCode> {
    link::act().or_else(cargo::act_for_cargo)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    /// What the runtime looks up, where that is not the name.
    pub symbol: Option<String>,
    pub location: Option<Location>,
    /// Why `cargo test` would not run it.
    pub ignored: Option<String>,
    /// The builds that have this test, since `cfg(loom)` adds and removes some.
    pub flavors: Vec<Flavor>,
    /// It is a native function that returns nothing.
    pub is_void: bool,
}

/// A test binary of a package, a library, or one command line of a program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    pub source: String,
    pub name: String,
    /// Tells apart the targets of one name, where each has one test. It is the same in every flavor.
    pub case: String,
    /// Set if its test is a program, or lies in one that has its own `main`.
    pub program: Option<Program>,
    /// What the paths in its panics are relative to.
    pub root: PathBuf,
    /// For an integration test, the crate that is all test code.
    pub test_crate: Option<String>,
    pub binaries: BTreeMap<Flavor, Binary>,
    pub tests: Vec<Listed>,
    /// It holds native code without instrumentation, so any test may share state unseen.
    pub has_unseen_code: bool,
    /// Some of its synchronisation calls no hook, so `explore` has to run it with `memory_model: sc`.
    pub has_unseen_ordering: bool,
    /// Set if we wrote its tests.
    pub generated: Option<cargo::Generated>,
}

impl Target {
    /// The same target, perhaps in another flavor.
    pub fn is(&self, other: &Self) -> bool {
        (&self.case, &self.name, &self.source) == (&other.case, &other.name, &other.source)
    }

    pub fn listed(&self, name: &str) -> Option<&Listed> {
        self.tests.binary_search_by_key(&name, |test| &test.name).ok().map(|index| &self.tests[index])
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Built {
    pub targets: Vec<Target>,
    pub not_checked: Vec<NotChecked>,
    /// Targets that an instrumented flavor lacks, since they do not compile with its runtime.
    pub refused: Vec<Refused>,
    /// How many crates or files had to be compiled.
    pub compiled: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refused {
    pub source: String,
    pub name: String,
    pub reason: String,
}

fn unseen_library(name: &str) -> NotChecked {
    let reason = "it was not compiled with instrumentation, so `explore` and `tsan` see only its calls to libc";
    NotChecked::new(Gap::UnseenCode, format!("memory accesses in the native library {name}"), reason)
}

impl Built {
    /// Takes in another flavor of the same source.
    pub fn absorb(&mut self, other: Self) {
        self.compiled += other.compiled;
        self.not_checked.extend(other.not_checked);
        for mut target in other.targets {
            let Some(known) = self.targets.iter_mut().find(|known| known.is(&target)) else {
                self.targets.push(target);
                continue;
            };
            known.has_unseen_code |= target.has_unseen_code;
            known.has_unseen_ordering |= target.has_unseen_ordering;
            known.binaries.append(&mut target.binaries);
            known.tests.append(&mut target.tests);
            known.tests.sort_by(|a, b| a.name.cmp(&b.name));
            known.tests.dedup_by(|later, first| {
                let same = later.name == first.name;
                if same {
                    first.flavors.append(&mut later.flavors);
                }
                same
            });
        }
    }
}

/// None outside a git repository.
pub fn commit_of(folder: &std::path::Path) -> Option<String> {
    process::run(std::process::Command::new("git").args(["rev-parse", "HEAD"]).current_dir(folder)).ok()
}
