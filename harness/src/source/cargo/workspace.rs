//! What we need to know of a cargo workspace before building it.

use super::hollow;
use crate::error::{Context, Result};
use crate::source::Toolchain;
use crate::source::process::run;
use cargo_metadata::{Dependency, DependencyKind, Metadata, MetadataCommand};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub manifest: PathBuf,
    /// cargo picks it when no package is named.
    pub is_default: bool,
    /// The root file of its library, if cargo runs that one's doctests.
    pub doctested: Option<PathBuf>,
    pub has_examples: bool,
    /// Binaries or examples.
    pub has_programs: bool,
    pub has_features: bool,
    /// By the names that its manifest gives them.
    pub dependencies: Vec<String>,
    /// Packages that it has as dev-dependencies, and in no other way.
    pub only_for_tests: Vec<String>,
    pub test_targets: Vec<String>,
    /// Its crate's name and root file.
    pub library: Option<(String, PathBuf)>,
}

impl Package {
    pub fn folder(&self) -> &Path {
        self.manifest.parent().unwrap_or(&self.manifest)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub root: PathBuf,
    pub target_directory: PathBuf,
    pub packages: Vec<Package>,
    /// Folders of the packages that are in the build only because racehorse is a dev-dependency.
    pub only_for_racehorse: Vec<PathBuf>,
}

pub fn nearest_manifest(folder: &Path) -> Option<PathBuf> {
    folder.canonicalize().ok()?.ancestors().map(|folder| folder.join("Cargo.toml")).find(|manifest| manifest.is_file())
}

fn only_for_tests(dependencies: &[Dependency]) -> Vec<String> {
    let is_built_in = |name: &String| {
        dependencies.iter().any(|other| other.name == *name && other.kind != DependencyKind::Development)
    };
    dependencies.iter().map(|dependency| dependency.name.clone()).filter(|name| !is_built_in(name)).collect()
}

impl Workspace {
    pub fn load(toolchain: &Toolchain, manifest: &Path, flags: &[String]) -> Result<Self> {
        let metadata = |arguments: &[&str]| -> Result<Metadata> {
            let mut cargo = toolchain.cargo();
            cargo.args(["metadata", "--format-version=1", "--manifest-path"]).arg(manifest).args(arguments).args(flags);
            MetadataCommand::parse(run(&mut cargo)?).cannot("read cargo's metadata")
        };
        crate::cache::remembered(&("workspace", manifest), || {
            let members = metadata(&["--no-deps"])?;
            let uses_racehorse = members
                .packages
                .iter()
                .flat_map(|package| &package.dependencies)
                .any(|dependency| dependency.name == "racehorse");
            // Leaving packages out only saves time, so a graph that cannot be had offline is no error.
            let graph = uses_racehorse
                .then(|| metadata(&["--all-features", "--offline", "--filter-platform", &toolchain.triple]).ok());
            let packages = members.packages.iter().map(|package| Package {
                name: package.name.to_string(),
                version: package.version.to_string(),
                manifest: package.manifest_path.clone().into(),
                is_default: members.workspace_default_members.contains(&package.id),
                doctested: package
                    .targets
                    .iter()
                    .find(|target| target.doctest)
                    .map(|target| target.src_path.clone().into()),
                has_programs: package.targets.iter().any(|target| target.is_bin() || target.is_example()),
                has_examples: package.targets.iter().any(|target| target.is_example()),
                library: package
                    .targets
                    .iter()
                    .find(|target| target.is_lib() || target.is_rlib())
                    .map(|target| (target.name.replace('-', "_"), target.src_path.clone().into())),
                has_features: !package.features.is_empty(),
                dependencies: package
                    .dependencies
                    .iter()
                    .map(|dependency| dependency.rename.as_ref().unwrap_or(&dependency.name).clone())
                    .collect(),
                only_for_tests: only_for_tests(&package.dependencies),
                test_targets: package
                    .targets
                    .iter()
                    .filter(|target| target.is_test())
                    .map(|target| target.name.clone())
                    .collect(),
            });
            Ok(Self {
                packages: packages.collect(),
                only_for_racehorse: graph.flatten().as_ref().map(hollow::only_for_racehorse).unwrap_or_default(),
                root: members.workspace_root.into(),
                target_directory: members.target_directory.into(),
            })
        })
    }
}
