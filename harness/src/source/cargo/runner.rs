//! Learns the directory and variables that cargo gives each test binary, by being its runner. The same goes
//! for rustdoc, with its arguments.

use super::{Package, Workspace};
use crate::error::{Context, Result};
use crate::launcher::Binary;
use crate::model::Flavor;
use crate::source::process::run;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

const FLAG: &str = "--racehorse-runner";
/// Set where cargo takes us for rustdoc.
const RUSTDOC_VARIABLE: &str = "RACEHORSE_RUSTDOC";

#[derive(Serialize, Deserialize)]
struct Launch {
    program: PathBuf,
    arguments: Vec<String>,
    directory: PathBuf,
    environment: Vec<(OsString, OsString)>,
}

pub fn install(cargo: &mut Command, triples: [&str; 2]) {
    for triple in triples {
        // cargo splits the variable at spaces.
        let variable = format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace(['-', '.'], "_"));
        cargo.env(variable, format!("{} {FLAG}", crate::os::own_executable()));
    }
}

pub fn act() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1).peekable();
    let (program, arguments) = if words.next_if(|first| first == FLAG).is_some() {
        (words.next().map(PathBuf::from), Vec::new())
    } else if std::env::var_os(RUSTDOC_VARIABLE).is_some() && words.peek()?.as_encoded_bytes().starts_with(b"-") {
        // As rustc's wrapper, we would get its path first.
        (Some(PathBuf::new()), words.map(|word| word.to_string_lossy().into_owned()).collect())
    } else {
        return None;
    };
    let launch = std::env::current_dir().ok().zip(program).and_then(|(directory, program)| {
        serde_json::to_string(&Launch { program, arguments, directory, environment: std::env::vars_os().collect() })
            .ok()
    });
    Some(launch.inspect(|json| println!("{json}")).map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS))
}

/// What the runner printed, without the variables that we set only to steer `cargo`.
pub fn launches(printed: &str, cargo: &Command, flavor: Flavor) -> Vec<Binary> {
    let ours: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    let steering: Vec<_> = cargo.get_envs().filter(|(_, value)| value.is_some()).map(|(name, _)| name).collect();
    let launches = printed.lines().filter_map(|line| serde_json::from_str::<Launch>(line).ok());
    let binaries = launches.map(|Launch { program, arguments, directory, environment }| {
        let removed = ours
            .keys()
            .filter(|name| environment.iter().all(|(kept, _)| kept != *name))
            .map(|name| (name.clone(), None));
        let changed =
            environment.iter().filter(|(name, value)| ours.get(name) != Some(value) && !steering.contains(&&**name));
        let environment = removed.chain(changed.map(|(name, value)| (name.clone(), Some(value.clone())))).collect();
        Binary { flavor, program, arguments, library: None, directory, environment }
    });
    binaries.collect()
}

/// How `cargo`, a `cargo test` that names no target, would start rustdoc for each library.
pub fn calls_of_rustdoc<'a>(
    cargo: &mut Command,
    workspace: &'a Workspace,
    flavor: Flavor,
) -> Result<Vec<(&'a Package, Binary)>> {
    let ours = std::env::current_exe().cannot("find our own executable")?;
    let printed = run(cargo.arg("--doc").env("RUSTDOC", ours).env(RUSTDOC_VARIABLE, ""))?;
    let with_its_package = |rustdoc: Binary| {
        let its_folder = rustdoc.environment.iter().find(|(name, _)| name == "CARGO_MANIFEST_DIR");
        let its_folder =
            its_folder.and_then(|(_, folder)| folder.clone()).or_else(|| std::env::var_os("CARGO_MANIFEST_DIR"))?;
        Some((workspace.packages.iter().find(|package| package.folder() == its_folder)?, rustdoc))
    };
    Ok(launches(&printed, cargo, flavor).into_iter().filter_map(with_its_package).collect())
}
