//! What has changed since a git revision, and which packages' tests that can affect.
//!
//! A package is *touched* if a file in its folder changed, if git cannot tell whether one did, or if it names a file of
//! a touched package. Its tests are affected if it, or any package that they are built from, is touched. A changed
//! file that belongs to no member, or that steers the whole build, affects every test.
//!
//! Every doubt counts as a change. What cannot be seen is a path that a test puts together while it runs, out of
//! parts that `names` does not know, and a change to the machine or to an ignored lock file.

mod git;
mod graph;
mod lines;
mod names;

use super::cargo::{Package, Workspace};
pub use git::Changes;
use graph::Graph;
pub use lines::ChangedLines;
use std::collections::BTreeSet;
use std::path::Path;

/// Wherever one of these lies, it can change how any package is built or run.
const STEERING: [&str; 7] =
    ["Cargo.toml", "Cargo.lock", ".cargo", "rust-toolchain", "rust-toolchain.toml", "suites", ".gitattributes"];

/// By the names of a workspace's members.
#[derive(Default)]
pub struct Unaffected {
    /// No change can affect their tests.
    pub tests: BTreeSet<String>,
    /// No affected test is built from them either.
    pub unneeded: BTreeSet<String>,
}

impl Changes {
    pub fn unaffected_in(&self, workspace: &Workspace) -> Unaffected {
        let Some((touched, graph)) = self.touched(workspace).zip(Graph::of(workspace)) else {
            return Unaffected::default();
        };
        let (mut tests, mut needed) = (BTreeSet::new(), graph.needed_by_others());
        for package in &workspace.packages {
            let parts = graph.parts_of_tests(&package.name);
            if parts.iter().any(|part| touched.contains(part) || graph.is_outsider(part)) {
                needed.extend(parts);
            } else {
                tests.insert(package.name.clone());
            }
        }
        Unaffected { unneeded: tests.iter().filter(|name| !needed.contains(name.as_str())).cloned().collect(), tests }
    }

    /// None if every package may be.
    fn touched<'a>(&self, workspace: &'a Workspace) -> Option<BTreeSet<&'a str>> {
        let changed: Vec<_> = self.files_but_for(&workspace.target_directory).collect();
        let mut touched = BTreeSet::new();
        for file in &changed {
            let steers =
                file.strip_prefix(&self.root).ok()?.iter().any(|part| STEERING.iter().any(|name| part == *name));
            let owner = owner_of(workspace, file).filter(|_| !steers)?;
            // A manifest in between is that of a package outside the workspace, such as a vendored one.
            let mut between = file.ancestors().take_while(|folder| *folder != owner.folder());
            if between.any(|folder| folder.join("Cargo.toml").exists()) {
                return None;
            }
            touched.insert(&*owner.name);
        }
        let mut naming = Vec::new();
        for package in &workspace.packages {
            if touched.contains(&*package.name) {
                continue;
            }
            let named = names::of(package, workspace, self, &changed);
            if named.may_have_changed || !self.sees_all_of(package) {
                touched.insert(&*package.name);
            }
            naming.push((&*package.name, named.packages));
        }
        while let Some((name, _)) =
            naming.iter().find(|(name, named)| !touched.contains(name) && !named.is_disjoint(&touched))
        {
            touched.insert(*name);
        }
        Some(touched)
    }

    /// False for a package in a submodule or another repository, and for one whose code git ignores.
    fn sees_all_of(&self, package: &Package) -> bool {
        let is_code = |path: &Path| {
            let is_among_code = ["src", "tests"].iter().any(|folder| path.starts_with(package.folder().join(folder)));
            is_among_code && (path.is_dir() || path.extension().is_some_and(|end| end == "rs"))
        };
        self.tracked.contains(&package.manifest) && !self.ignored.iter().any(|path| is_code(path))
    }
}

/// The innermost member whose folder holds the path.
fn owner_of<'a>(workspace: &'a Workspace, path: &Path) -> Option<&'a Package> {
    let holders = workspace.packages.iter().filter(|package| path.starts_with(package.folder()));
    holders.max_by_key(|package| package.folder().as_os_str().len())
}
