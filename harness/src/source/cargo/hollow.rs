//! As a dev-dependency, racehorse and all it depends on would be compiled again in each flavor, for
//! nothing. The wrapper compiles an empty crate in place of each.

use cargo_metadata::{Metadata, PackageId};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

/// Serves as a library, a macro crate, a build script, and racehorse itself.
pub fn source(is_proc_macro: bool) -> &'static str {
    if is_proc_macro { "" } else { "pub fn main() -> std::process::ExitCode { std::process::ExitCode::SUCCESS }" }
}

pub fn only_for_racehorse(metadata: &Metadata) -> Vec<PathBuf> {
    let Some(resolve) = &metadata.resolve else { return Vec::new() };
    let edges: HashMap<&PackageId, _> = resolve.nodes.iter().map(|node| (&node.id, &node.dependencies)).collect();
    let ours: Vec<_> =
        metadata.packages.iter().filter(|package| *package.name == "racehorse").map(|package| &package.id).collect();
    let mut needed: BTreeSet<&PackageId> = metadata.workspace_members.iter().collect();
    let mut pending: Vec<_> = needed.iter().copied().collect();
    while let Some(package) = pending.pop() {
        let dependencies = edges.get(package).into_iter().copied().flatten();
        pending.extend(dependencies.filter(|dependency| !ours.contains(dependency) && needed.insert(dependency)));
    }
    let unneeded = metadata.packages.iter().filter(|package| !needed.contains(&package.id));
    unneeded.filter_map(|package| package.manifest_path.parent()).map(PathBuf::from).collect()
}
