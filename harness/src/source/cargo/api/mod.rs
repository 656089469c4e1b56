//! The target `api`: tests that we write for a library's public types, and build against the kit.
//!
//! ```text
//! rustdoc  ->  surface  ->  family  ->  operation  ->  draft  ->  compile
//! ```
//!
//! The plain build writes the tests, and the other flavors compile the same file.

mod arguments;
mod compile;
mod draft;
mod family;
mod operation;
mod parameters;
mod results;
mod rustdoc;
mod stubs;
mod surface;
mod ty;

use super::runner;
use super::wrapper::Wrapping;
use super::{Package, Packages};
use crate::cache;
use crate::error::{Context, Result};
use crate::launcher::Binary;
use crate::model::{Flavor, Gap, NotChecked};
use crate::protocol::CONFINED_VARIABLE;
use crate::source::{Built, Listed, Target};
use crate::suite::values::Pattern;
use crate::text::{count, did_you_mean, hex_digest};
use compile::{CRATE, Compiler};
pub use draft::Generated;
use draft::{Draft, Rejected};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;

/// What a suite says of the generated tests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wishes {
    /// A type's path without the crate, and an expression.
    pub constructors: Vec<(String, String)>,
    pub excluded: Vec<String>,
}

impl Wishes {
    /// By each name that its type has, or its own.
    fn leaves_out(&self, labels: &[String]) -> bool {
        let mut patterns = self.excluded.iter().filter_map(|text| text.parse::<Pattern>().ok());
        patterns.any(|pattern| labels.iter().any(|label| pattern.matches(label)))
    }

    /// It is no error, since another package or feature may have that name.
    fn warn_of_unknown_names(&self, names: &[String]) {
        let constructors = self.constructors.iter().map(|(name, _)| ("api_constructors", name));
        for (key, text) in constructors.chain(self.excluded.iter().map(|pattern| ("api_exclude", pattern))) {
            if !text.parse::<Pattern>().is_ok_and(|pattern| names.iter().any(|name| pattern.matches(name))) {
                let hint = did_you_mean(text, names.iter().map(String::as_str));
                crate::status::say("warning", &format!("`{key}` has `{text}`, which names nothing public{hint}"));
            }
        }
    }
}

/// One package's tests, kept until the library, the suite or racehorse changes.
#[derive(Serialize, Deserialize)]
struct Kept {
    stamp: String,
    generated: Generated,
}

/// `cargo` is a `cargo test` of the packages that names no target. `home` is ours to fill, for all flavors.
pub fn build(
    packages: &Packages,
    wishes: &Wishes,
    wrapping: &Wrapping,
    cargo: &mut Command,
    home: &Path,
) -> Result<Built> {
    let mut built = Built::default();
    let mut names = Vec::new();
    for (package, rustdoc) in runner::calls_of_rustdoc(cargo, &packages.workspace, wrapping.flavor)? {
        let Some((library, _)) = &package.library else { continue };
        let folder = home.join(&package.name);
        std::fs::create_dir_all(&folder).cannot(format_args!("create {}", folder.display()))?;
        let _lock = cache::Lock::exclusive(&folder.with_extension("lock"))?;
        let compiler = Compiler::new(&packages.toolchain, wrapping, library, rustdoc, &folder)?;
        let generated = tests_of(package, wishes, &compiler, wrapping.flavor)?;
        names.extend(generated.names.clone());
        built.not_checked.extend(generated.not_checked.clone());
        if generated.tests.is_empty() {
            let reason = "it has no public type that threads can share or hand over, and that we can make";
            built.not_checked.push(NotChecked::new(Gap::NotCalled, format!("the API of {}", package.name), reason));
            continue;
        }
        let (mut binary, is_new) = compiler.link(&generated)?;
        binary.environment.push((CONFINED_VARIABLE.into(), Some("".into())));
        built.compiled += usize::from(is_new);
        built.targets.push(target(packages, package, binary, generated)?);
    }
    if wrapping.flavor == Flavor::Plain {
        wishes.warn_of_unknown_names(&names);
    }
    Ok(built)
}

fn tests_of(package: &Package, wishes: &Wishes, compiler: &Compiler, flavor: Flavor) -> Result<Generated> {
    let file = compiler.folder.join("generated.json");
    let ours = std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok();
    let stamp = hex_digest(&(compiler.libraries_written(), wishes, ours));
    let kept = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice::<Kept>(&json).ok());
    let generated = match kept.filter(|kept| kept.stamp == stamp || flavor != Flavor::Plain) {
        Some(kept) => kept.generated,
        None => {
            let kept = Kept { stamp, generated: write_tests(package, wishes, compiler)? };
            cache::write(&file, serde_json::to_vec(&kept).cannot("keep the generated tests")?)?;
            kept.generated
        }
    };
    if flavor == Flavor::Plain {
        let (tests, methods) = (count(generated.tests.len(), "test"), count(generated.methods, "method"));
        crate::status::say(
            "Generated",
            &format!("{tests} of {}, for {} of {methods}", package.name, generated.methods_called),
        );
    }
    Ok(generated)
}

fn write_tests(package: &Package, wishes: &Wishes, compiler: &Compiler) -> Result<Generated> {
    let described = compiler.describe().and_then(|json| rustdoc::read(&json));
    let mut surface = described.cannot(format_args!("read the API of {}", package.name))?;
    if !may_have_global_state(package) {
        // A test of these would pass, and have checked nothing.
        surface.functions.retain(|function| function.owner.is_some() || function.mentions_one_of(&surface.definitions));
    }
    let draft = Draft::new(surface, wishes);
    let mut rejected = Rejected::new();
    compiler.probe(draft.stubs.iter().map(|stub| stub.code.clone()).collect(), draft.links(), &mut rejected)?;
    loop {
        // An assertion on a constant fails only once its code is generated.
        let generated = draft.finish(&package.name, &rejected)?;
        if generated.tests.is_empty() || !compiler.rejects_more(&generated, &mut rejected)? {
            return Ok(generated);
        }
    }
}

/// By the words of its source, so it errs towards yes.
fn may_have_global_state(package: &Package) -> bool {
    let folder = package.library.as_ref().and_then(|(_, root)| root.parent());
    let files = folder.and_then(|folder| cache::files_below(folder).ok()).unwrap_or_default();
    let is_telling = |word: &str| matches!(word, "static" | "unsafe") || word.starts_with("std::env");
    let sources = files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "rs"));
    sources
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .any(|text| text.split([' ', '\n', '\t', '{']).any(is_telling))
}

fn target(packages: &Packages, package: &Package, binary: Binary, generated: Generated) -> Result<Target> {
    let root = packages.workspace.root.clone();
    let listed = if binary.flavor.is_instrumented() { Vec::new() } else { super::list(&binary, &root)? };
    let named = |listed: Listed| {
        let test = generated.tests.iter().find(|test| test.function == listed.name)?;
        Some(Listed { name: test.name.clone(), symbol: Some(listed.name.clone()), ..listed })
    };
    let mut tests: Vec<_> = listed.into_iter().filter_map(named).collect();
    tests.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(Target {
        source: package.name.clone(),
        name: "api".to_owned(),
        // The package may have a tests/api.rs.
        case: "generated".to_owned(),
        test_crate: Some(CRATE.to_owned()),
        binaries: [(binary.flavor, binary)].into(),
        generated: Some(generated),
        root,
        tests,
        ..Target::default()
    })
}
