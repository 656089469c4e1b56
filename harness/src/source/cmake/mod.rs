//! A CMake project as it is, whose tests are those that CTest lists.
//!
//! Each flavor is configured and built in a folder of the cache. `hook.cmake` instruments the targets, and links the
//! runtime into each program, where it takes over `main`.

mod codemodel;
mod ctest;
mod executable;
mod outputs;
mod targets;
mod tree;
mod unseen;

use super::{Built, Listed, Origin, Target, Toolchain};
use crate::error::{Context, Result};
use crate::model::Flavor;
use crate::text::shell_command;
use codemodel::Codemodel;
use ctest::Listing;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use targets::{Collector, maker};
use tree::Tree;

#[derive(Debug)]
pub struct Project {
    pub toolchain: Toolchain,
    /// The folder of the top CMakeLists.txt.
    pub source: PathBuf,
    pub options: Vec<String>,
    pub preset: Option<String>,
}

/// Beside a Cargo.toml, a CMakeLists.txt is more likely a part of that package's build.
pub fn is_project(folder: &Path) -> bool {
    folder.join("CMakeLists.txt").is_file() && !folder.join("Cargo.toml").exists()
}

impl Project {
    fn build_type(&self) -> Option<&str> {
        let setting = self.options.iter().rfind(|option| option.starts_with("-DCMAKE_BUILD_TYPE"))?;
        Some(setting.split_once('=')?.1)
    }

    /// Runs the tests of a fixture, each with whether it has to pass.
    fn run_steps<'a>(&self, steps: impl Iterator<Item = (&'a String, bool)>, flavor: Flavor) -> Result<()> {
        let mut steps = steps.peekable();
        if steps.peek().is_none() {
            return Ok(());
        }
        let tree = Tree::of(self, flavor)?;
        let configuration = tree.codemodel()?.configuration;
        for (name, must_pass) in steps {
            let result = ctest::run_one(tree.ctest(&configuration), name);
            if must_pass {
                result.cannot(format_args!("run {name}, which is part of its fixture"))?;
            }
        }
        Ok(())
    }
}

/// Builds the programs of tests that the usual build leaves out, and returns how many files that took.
fn build_left_out(tree: &Tree, model: &Codemodel, listing: &Listing) -> Result<usize> {
    let built: BTreeSet<_> = listing.tests.iter().filter_map(|entry| Some(&*maker(model, entry)?.name)).collect();
    let mut compiled = if built.is_empty() { 0 } else { tree.build(&model.configuration, &Vec::from_iter(built))? };
    if listing.tests.iter().any(|entry| entry.command.is_empty()) {
        // CTest does not say which program it misses, and some are there to show that they do not compile.
        for target in model.targets.iter().filter(|target| target.program().is_some_and(|file| !file.exists())) {
            compiled += tree.build(&model.configuration, &[&target.name]).unwrap_or(0);
        }
    }
    Ok(compiled)
}

impl Origin for Project {
    fn name(&self) -> String {
        self.source.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn describe(&self) -> String {
        let words: Vec<_> =
            self.preset.iter().map(|name| format!("--preset={name}")).chain(self.options.clone()).collect();
        if words.is_empty() { self.name() } else { format!("{} ({})", self.name(), shell_command(words)) }
    }

    fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    fn compile(&self, flavor: Flavor) -> Result<Built> {
        let tree = Tree::of(self, flavor)?;
        let _lock = tree.lock()?;
        tree.configure()?;
        let model = tree.codemodel()?;
        tree.moves(&model)?.unlink();
        let compiled = tree.build(&model.configuration, &[])?;
        // The build may have configured again.
        let model = tree.codemodel()?;
        let moves = tree.moves(&model)?;
        let list = || moves.lead_tests_there(&model).and_then(|()| Listing::read(tree.ctest(&model.configuration)));
        let listing = list()?;
        moves.unlink();
        let more = build_left_out(&tree, &model, &listing)?;
        let listing = if more > 0 { list()? } else { moves.lead_tests_there(&model).map(|()| listing)? };
        Ok(Built { compiled: compiled + more, ..Collector::collect(&model, &tree, &listing, flavor)? })
    }

    fn hook<'a>(&self, _: &'a Target, _: &str) -> Option<&'a Listed> {
        None
    }

    fn what_hooks_are(&self) -> &'static str {
        "function that racehorse can call in the programs"
    }

    fn set_up(&self, target: &Target, flavor: Flavor) -> Result<()> {
        let before = target.program.iter().flat_map(|program| &program.before);
        self.run_steps(before.map(|(name, must_pass)| (name, *must_pass)), flavor)
    }

    fn clean_up(&self, target: &Target, flavor: Flavor) -> Result<()> {
        let after = target.program.iter().flat_map(|program| &program.after);
        self.run_steps(after.map(|name| (name, true)), flavor)
    }
}
