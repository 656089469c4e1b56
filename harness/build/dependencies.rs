//! Copies the sources of the runtime's dependencies, which cargo has fetched, for the library to embed.
//!
//! The runtime is compiled later, by the user's rustc, perhaps on a machine with no registry. Each copy gets
//! a manifest that names its neighbours by path, so that build resolves nothing and fetches nothing.
//!
//! Exact versions in our own manifest would do that too, but would force them on every project that has racehorse as a
//! dev-dependency.

use crate::variable;
use serde_json::Value;
use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// No library is compiled from these. Licences are kept.
const LEFT_OUT: [&str; 8] =
    ["Cargo.lock", "Cargo.toml", "Cargo.toml.orig", "CHANGELOG.md", "benches", "examples", "target", "tests"];

/// Fills the folder with one package for each crate. A failure is left in the file `missing`, and becomes an
/// error only when a runtime is needed: as a dev-dependency, we must not stop a project's other tests from building.
pub fn gather(folder: &Path) {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder).expect("OUT_DIR is writable");
    let mut digest = DefaultHasher::new();
    if let Err(error) = resolve().and_then(|metadata| copy_packages(&metadata, folder, &mut digest)) {
        println!("cargo::warning=cannot find the sources of the runtime's dependencies, so no test can be stressed");
        fs::write(folder.join("missing"), error.to_string()).expect("OUT_DIR is writable");
        // A file that does not exist has cargo run this script again next time.
        println!("cargo::rerun-if-changed={}", folder.join("again").display());
    }
    println!("cargo::rustc-env=RACEHORSE_DEPENDENCIES={:016x}", digest.finish());
}

/// cargo tells a build script neither which lock file nor which config is in use, so this tries each that can be.
fn resolve() -> Result<Value> {
    let started_in = std::env::var_os("PWD").map(PathBuf::from);
    let folders: Vec<_> =
        [variable("CARGO_MANIFEST_DIR")].into_iter().chain(started_in).chain([variable("OUT_DIR")]).collect();
    let nearest_lock =
        |folder: &PathBuf| folder.ancestors().map(|up| up.join("Cargo.lock")).find(|lock| lock.is_file());
    let mut locks: Vec<_> = folders.iter().filter_map(nearest_lock).map(Some).collect();
    locks.dedup();
    // Without `--locked`, `cargo install` has fetched the newest versions, and not those of any lock file.
    locks.push(None);
    let mut failure = String::new();
    for lock in &locks {
        for folder in &folders {
            match metadata(lock.as_deref(), folder) {
                Ok(metadata) => {
                    lock.iter().for_each(|lock| println!("cargo::rerun-if-changed={}", lock.display()));
                    return Ok(metadata);
                }
                Err(error) => failure = error.to_string(),
            }
        }
    }
    Err(failure.into())
}

/// The graph of runtime/manifest.toml, at the versions in `lock`, with the config that applies in `folder`.
fn metadata(lock: Option<&Path>, folder: &Path) -> Result<Value> {
    let package = variable("OUT_DIR").join("resolve");
    let _ = fs::remove_dir_all(&package);
    fs::create_dir_all(&package)?;
    fs::write(package.join("Cargo.toml"), fs::read("runtime/manifest.toml")?)?;
    if let Some(lock) = lock {
        fs::write(package.join("Cargo.lock"), fs::read(lock)?)?;
    }
    let output = Command::new(variable("CARGO"))
        .args(["metadata", "--format-version=1", "--offline", "--filter-platform"])
        .arg(variable("TARGET"))
        .arg("--manifest-path")
        .arg(package.join("Cargo.toml"))
        .env("CARGO_RESOLVER_LOCKFILE_PATH", package.join("Cargo.lock"))
        .env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback")
        .env("CARGO_TARGET_DIR", package.join("target"))
        .env("CARGO_BUILD_BUILD_DIR", package.join("target"))
        .current_dir(folder)
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| "cargo's metadata lacks a field".into())
}

fn copy_packages(metadata: &Value, folder: &Path, digest: &mut DefaultHasher) -> Result<()> {
    let package_of = |id: &Value| {
        list(&metadata["packages"])
            .iter()
            .find(|package| package["id"] == *id)
            .ok_or("cargo's metadata lacks a package")
    };
    for node in list(&metadata["resolve"]["nodes"]).iter().filter(|node| node["id"] != metadata["resolve"]["root"]) {
        let package = package_of(&node["id"])?;
        let source = Path::new(text(&package["manifest_path"])?).parent().ok_or("a manifest has no folder")?;
        let mut manifest = manifest_head(package, node, source)?;
        for dependency in list(&node["deps"]) {
            let name = text(&package_of(&dependency["pkg"])?["name"])?;
            for kind in list(&dependency["dep_kinds"]) {
                let table = if kind["kind"] == "build" { "build-dependencies" } else { "dependencies" };
                let entry = format!("[{table}.{}]\npackage = \"{name}\"\npath = \"../{name}\"\n", dependency["name"]);
                if !manifest.contains(&entry) {
                    manifest += &entry;
                }
            }
        }
        // This fails if the graph ever holds two versions of one crate.
        let copy = folder.join(text(&package["name"])?);
        fs::create_dir(&copy)?;
        manifest.hash(digest);
        fs::write(copy.join("Cargo.toml"), manifest)?;
        copy_tree(source, &copy, &LEFT_OUT, digest)?;
    }
    Ok(())
}

/// All but the dependencies, with exactly the features that are on. JSON's strings and lists are TOML's too.
fn manifest_head(package: &Value, node: &Value, source: &Path) -> Result<String> {
    let target_of = |kind: &str| list(&package["targets"]).iter().find(|target| target["kind"][0] == kind);
    let path_of = |target: &Value| -> Result<Value> {
        Ok(Path::new(text(&target["src_path"])?).strip_prefix(source)?.to_string_lossy().replace('\\', "/").into())
    };
    let library = target_of("lib").ok_or("a dependency of the runtime is no plain library")?;
    let script = target_of("custom-build").map_or(Ok(Value::Bool(false)), path_of)?;
    let mut head = String::from("[package]\n");
    for key in ["name", "version", "edition"] {
        writeln!(head, "{key} = {}", package[key])?;
    }
    writeln!(head, "build = {script}\n[lib]\nname = {}\npath = {}", library["name"], path_of(library)?)?;
    let features: Vec<_> = list(&node["features"]).iter().filter(|name| *name != "default").cloned().collect();
    writeln!(head, "[features]\ndefault = {}", Value::from(features.clone()))?;
    for feature in features {
        writeln!(head, "{feature} = []")?;
    }
    Ok(head)
}

fn copy_tree(from: &Path, to: &Path, left_out: &[&str], digest: &mut DefaultHasher) -> Result<()> {
    fs::create_dir_all(to)?;
    let mut names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.retain(|name| !name.to_string_lossy().starts_with('.') && left_out.iter().all(|other| name != other));
    names.sort();
    for name in names {
        if from.join(&name).is_dir() {
            copy_tree(&from.join(&name), &to.join(&name), &[], digest)?;
        } else {
            let content = fs::read(from.join(&name))?;
            (&name, &content).hash(digest);
            fs::write(to.join(&name), content)?;
        }
    }
    Ok(())
}
