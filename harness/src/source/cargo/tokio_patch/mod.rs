//! Makes a copy of tokio's source that asks the scheduler which task goes next, and whether one has to yield.
//!
//! Every `explore` build gets it, so that a run without `tasks` can say what it left unchecked, and a schedule can
//! name its tasks. It changes nothing until the scheduler says so. A tokio that lacks any of the lines of `edits` is
//! built as it is, and listed.

mod edits;

use super::loom_patch::copy_tree;
use crate::cache;
use crate::debuginfo::Owner;
use crate::error::Result;
use crate::model::{Gap, NotChecked};
use crate::text::hex_digest;
use cargo_metadata::Artifact;
use edits::{EDITS, OPTIONAL};
use std::path::{Path, PathBuf};

const CALLS: &str = include_str!("calls.rs.txt");
const TASK_CALL: &str = include_str!("../../../../runtime/protocol/task_call.rs");

/// Crates that run several tasks on one thread. async-std and smol use the first.
const OTHER_EXECUTORS: [&str; 7] =
    ["async_executor", "futures_executor", "glommio", "monoio", "compio_runtime", "embassy_executor", "edge_executor"];

/// Changes with what is put into tokio, which cargo cannot see.
pub fn digest() -> String {
    hex_digest(&(CALLS, TASK_CALL, EDITS, OPTIONAL))
}

/// Each file that changes, with its new text. None for a tokio that we do not know.
fn edited(lib: &Path) -> Option<Vec<(&'static str, String)>> {
    // cargo would watch our copy for changes, and miss those to a checkout that is being worked on.
    if Owner::of_source(&std::path::absolute(lib).ok()?.to_string_lossy()) != Owner::Dependency {
        return None;
    }
    let source = lib.parent()?;
    let mut files = vec![("lib.rs", std::fs::read_to_string(lib).ok()? + &CALLS.replace("TASK_CALL", TASK_CALL))];
    let mut apply = |(places, old, new): edits::Edit| {
        let file = places.iter().find(|file| source.join(file).is_file())?;
        if files.iter().all(|(known, _)| known != file) {
            files.push((file, std::fs::read_to_string(source.join(file)).ok()?));
        }
        let (_, text) = files.iter_mut().find(|(known, text)| known == file && text.contains(old))?;
        let new = new.replace("@ask(", "crate::racehorse::ask(crate::racehorse::TaskCall::");
        let new = new.replace("@tell(", "crate::racehorse::tell(crate::racehorse::TaskCall::");
        *text = text.replacen(old, &new.replace("@old", old), 1);
        Some(())
    };
    EDITS.into_iter().try_for_each(&mut apply)?;
    OPTIONAL.into_iter().for_each(|edit| _ = apply(edit));
    Some(files)
}

/// The copy's `lib.rs`.
pub fn patched(lib: &Path) -> Result<Option<PathBuf>> {
    let Some(files) = edited(lib) else { return Ok(None) };
    let copy = cache::make_once(&format!("tokio-{}", hex_digest(&(lib, &files))), |copy| {
        copy_tree(lib.parent().unwrap_or(lib), copy)?;
        files.iter().try_for_each(|(file, text)| cache::write(&copy.join(file), text))
    })?;
    Ok(Some(copy.join("lib.rs")))
}

/// True if this tokio's workers need no further dependency, so that our copy can have them whatever the features say.
pub fn can_have_workers(lib: &Path) -> bool {
    let manifest = lib.ancestors().nth(2).and_then(|root| std::fs::read_to_string(root.join("Cargo.toml")).ok());
    manifest.is_some_and(|text| text.contains("\nrt-multi-thread = [\"rt\"]")) && edited(lib).is_some()
}

/// The executors in a build whose tasks we cannot reach. `packages` are those under test.
pub fn unknown_executors<'a>(artifacts: impl Iterator<Item = &'a Artifact>, packages: &str) -> Vec<NotChecked> {
    let gap = |artifact: &Artifact| {
        let (name, lib) = (&artifact.target.name, artifact.target.src_path.as_std_path());
        let has_a_runtime = artifact.features.iter().any(|feature| feature == "rt" || feature == "rt-core");
        let reason = if OTHER_EXECUTORS.contains(&&**name) {
            "racehorse can vary only tokio's".to_owned()
        } else if name == "tokio" && has_a_runtime && edited(lib).is_none() {
            let folder = lib.ancestors().nth(2).and_then(Path::file_name).unwrap_or_default().display();
            format!("racehorse does not know this source of tokio ({folder})")
        } else {
            return None;
        };
        let what = format!("the order of any tasks that {packages} runs on {}", name.replace('_', "-"));
        Some(NotChecked::new(Gap::UnknownExecutor, what, reason))
    };
    artifacts.filter(|artifact| artifact.target.is_lib()).filter_map(gap).collect()
}
