//! The package, features and profile of the `cargo test` that started us. cargo does not pass them on,
//! but our own path names the profile, and cargo's fingerprint of us lists the features.

use crate::plan::options::Selection;
use std::path::{Path, PathBuf};

pub fn selection(suites: Vec<PathBuf>) -> Selection {
    let executable = std::env::current_exe().unwrap_or_default();
    let profile_folder = executable.parent().filter(|folder| folder.ends_with("deps")).and_then(Path::parent);
    let profile = profile_folder.and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
    let features = profile_folder.and_then(|folder| features(folder, &executable));
    let no_default_features = features.as_ref().is_some_and(|(on, declared)| {
        declared.iter().any(|name| name == "default") && on.iter().all(|name| name != "default")
    });
    Selection {
        suites,
        manifest_path: std::env::var_os("CARGO_MANIFEST_DIR")
            .and_then(|folder| Path::new(&folder).join("Cargo.toml").canonicalize().ok()),
        features: features.map(|(on, _)| on).unwrap_or_default().into_iter().filter(|name| name != "default").collect(),
        no_default_features,
        profile: profile.filter(|name| name != "debug"),
        is_inherited: true,
        ..Selection::default()
    }
}

/// Those that are on, and those that the package declares.
fn features(profile_folder: &Path, executable: &Path) -> Option<(Vec<String>, Vec<String>)> {
    let hash = executable.file_name()?.to_str()?.rsplit('-').next()?;
    let folder = profile_folder.join(".fingerprint").join(format!("{}-{hash}", std::env::var("CARGO_PKG_NAME").ok()?));
    let file = std::fs::read_dir(folder)
        .ok()?
        .flatten()
        .map(|entry| entry.path())
        .find(|file| file.extension().is_some_and(|end| end == "json"))?;
    let fingerprint: serde_json::Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let list = |key: &str| serde_json::from_str(fingerprint[key].as_str()?).ok();
    Some((list("features")?, list("declared_features").unwrap_or_default()))
}
