//! The Rust toolchain that a project uses, and what it can do.

use super::config::{self, Config};
use super::process::run;
use crate::error::{Error, Result};
use crate::model::Engine;
use crate::os::{IN_A_CONTAINER, processor};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolchain {
    /// Where rustup and cargo look for the project's own settings.
    pub directory: PathBuf,
    /// All that `rustc -vV` prints.
    pub version: String,
    pub sysroot: PathBuf,
    pub rustc: PathBuf,
    pub host: String,
    /// What tests are built for: the host, unless cargo's config says otherwise.
    pub triple: String,
    /// Further targets that cargo's config names. Their builds are not stressed.
    pub other_triples: Vec<String>,
    pub wrapper: Option<PathBuf>,
    /// From the config or from a variable, whichever cargo obeys.
    pub rustflags: Vec<String>,
    pub is_offline: bool,
}

/// From what `rustc -vV` or `cargo -vV` prints.
pub fn host_in(version: &str) -> Result<&str> {
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    host.ok_or_else(|| Error::Setup(format!("this version names no host: {version}")))
}

fn cargo_program() -> PathBuf {
    std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()).into()
}

fn cargo_in(directory: &Path) -> Command {
    let mut cargo = Command::new(cargo_program());
    cargo.current_dir(directory).env("CARGO_TERM_COLOR", "never");
    // Under `cargo test` these describe the outer package, and would make build scripts run again.
    let is_outer = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_EXE_", "OUT_DIR"].iter().any(|start| name.starts_with(start))
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_outer(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo
}

impl Toolchain {
    /// The one that cargo uses in this folder.
    pub fn find(directory: &Path, is_offline: bool) -> Result<Self> {
        crate::cache::remembered(&("toolchain", directory), || {
            let mut configs = config::probe(|| cargo_in(directory), is_offline)?;
            let (first, any) = configs.first_key_value().expect("a probe has an answer");
            let plain = Self::of(any.rustc.clone(), directory, is_offline)?;
            let triple = if configs.contains_key(&plain.host) { plain.host.clone() } else { first.clone() };
            let Config { wrapper, rustflags, .. } = configs.remove(&triple).expect("it is one of the keys");
            Ok(Self { triple, other_triples: configs.into_keys().collect(), wrapper, rustflags, ..plain })
        })
    }

    /// For C and C++, which are built for this machine whatever cargo's config says.
    pub fn without_config(directory: &Path, is_offline: bool) -> Result<Self> {
        let rustc = ["RUSTC", "CARGO_BUILD_RUSTC"].into_iter().find_map(std::env::var_os);
        crate::cache::remembered(&("host toolchain", directory), || {
            let plain = Self::of(rustc.unwrap_or_else(|| "rustc".into()).into(), directory, is_offline)?;
            Ok(Self { triple: processor::native(&plain.host), ..plain })
        })
    }

    fn of(rustc: PathBuf, directory: &Path, is_offline: bool) -> Result<Self> {
        let ask = |arguments: &[&str]| run(Command::new(&rustc).args(arguments).current_dir(directory));
        let (version, sysroot) = rayon::join(|| ask(&["-vV"]), || ask(&["--print", "sysroot"]));
        let version = version?;
        let host = host_in(&version)?.to_owned();
        Ok(Self {
            directory: directory.to_owned(),
            sysroot: sysroot?.trim_end().into(),
            triple: host.clone(),
            other_triples: Vec::new(),
            wrapper: None,
            rustflags: Vec::new(),
            is_offline,
            rustc,
            version,
            host,
        })
    }

    pub fn release(&self) -> &str {
        crate::text::first_line(&self.version)
    }

    /// With all of the user's settings.
    pub fn cargo(&self) -> Command {
        cargo_in(&self.directory)
    }

    /// The same compiler from any directory, which rustup's proxy is not.
    pub fn own_rustc(&self) -> PathBuf {
        Some(self.sysroot.join("bin/rustc")).filter(|rustc| rustc.exists()).unwrap_or_else(|| self.rustc.clone())
    }

    pub fn rustdoc(&self) -> PathBuf {
        let beside_rustc = Some(self.sysroot.join("bin/rustdoc")).filter(|rustdoc| rustdoc.exists());
        std::env::var_os("RUSTDOC").map(PathBuf::from).or(beside_rustc).unwrap_or_else(|| "rustdoc".into())
    }

    /// The cargo that came with the compiler, if one did.
    pub fn own_cargo(&self) -> PathBuf {
        Some(self.sysroot.join("bin/cargo")).filter(|cargo| cargo.exists()).unwrap_or_else(cargo_program)
    }

    pub fn libraries(&self, triple: &str) -> PathBuf {
        self.sysroot.join("lib/rustlib").join(triple).join("lib")
    }

    /// The target whose std comes instrumented for ThreadSanitizer, if it is installed.
    pub fn sanitizer_target(&self) -> Option<String> {
        Some(format!("{}tsan", self.triple)).filter(|triple| self.libraries(triple).exists())
    }

    pub fn builds_for_this_system(&self) -> bool {
        self.triple.split('-').any(|part| part == std::env::consts::OS)
    }

    /// Why an engine cannot run here, and the fix if there is one.
    pub fn obstacle(&self, engine: Engine) -> Option<String> {
        let has_sanitizer = || {
            let files = std::fs::read_dir(self.libraries(&self.triple)).into_iter().flatten().flatten();
            files.into_iter().any(|file| file.file_name().to_string_lossy().ends_with("_rt.tsan.a"))
        };
        match engine {
            _ if !self.builds_for_this_system() => {
                Some(format!("cargo's config builds for {}, and racehorse runs tests on Linux only", self.triple))
            }
            Engine::Explore if !processor::is_known(&self.triple) || !self.triple.ends_with("-unknown-linux-gnu") => {
                Some(format!(
                    "it needs Linux with glibc on x86-64 or aarch64, and this is {}; {IN_A_CONTAINER}",
                    self.triple
                ))
            }
            Engine::Explore if self.triple != processor::native(&self.triple) => {
                Some(format!("cargo's config builds for {}, which is not this machine's processor", self.triple))
            }
            Engine::Tsan if self.sanitizer_target().is_some() => None,
            Engine::Tsan if !has_sanitizer() => {
                Some(format!("{} has no ThreadSanitizer for {}", self.release(), self.triple))
            }
            Engine::Tsan if !self.sysroot.join("lib/rustlib/src/rust/library/Cargo.lock").exists() => Some(
                "std has to be instrumented, and its source is missing; run `rustup component add rust-src`".to_owned(),
            ),
            _ => None,
        }
    }
}
