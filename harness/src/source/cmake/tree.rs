//! One flavor's build folder: configuring it, building it, and running ctest in it.

use super::Project;
use super::codemodel::{self, Codemodel};
use super::outputs::{MOVED, Moves};
use crate::cache;
use crate::debuginfo::FRAMEWORK_LIBRARIES;
use crate::error::{Context, Result};
use crate::model::Flavor;
use crate::source::instrument::native;
use crate::source::link;
use crate::source::process::run;
use crate::source::runtime::{ENTRY_SYMBOL, Runtime};
use crate::text::hex_digest;
use std::path::{Path, PathBuf};
use std::process::Command;

const HOOK: &str = include_str!("hook.cmake");
const HOOK_VARIABLE: &str = "CMAKE_PROJECT_INCLUDE_BEFORE";

/// CMake reads these, and its own that start with `CMAKE_`, only when a folder is new.
const FIRST_READ: [&str; 6] = ["CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "PKG_CONFIG_PATH"];

pub struct Tree<'a> {
    project: &'a Project,
    flavor: Flavor,
    /// Holds the build folder, and our own files beside it.
    home: PathBuf,
    pub folder: PathBuf,
}

impl<'a> Tree<'a> {
    pub fn of(project: &'a Project, flavor: Flavor) -> Result<Self> {
        let counts = |name: &str| {
            FIRST_READ.contains(&name) || name.starts_with("CMAKE_") && name != "CMAKE_BUILD_PARALLEL_LEVEL"
        };
        let mut variables: Vec<_> = std::env::vars_os().filter(|(name, _)| counts(&name.to_string_lossy())).collect();
        variables.sort();
        let presets = project.preset.as_ref().map(|name| {
            (
                name,
                ["CMakePresets.json", "CMakeUserPresets.json"]
                    .map(|file| std::fs::read(project.source.join(file)).ok()),
            )
        });
        let key = hex_digest(&(&project.source, &project.options, presets, variables));
        let home = cache::folder(format!("cmake/{key}/{}", flavor.name()))?;
        let home = home.canonicalize().cannot(format_args!("find {}", home.display()))?;
        Ok(Self { project, flavor, folder: home.join("build"), home })
    }

    pub fn lock(&self) -> Result<cache::Lock> {
        cache::Lock::exclusive(&self.home.join("lock"))
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        // The build and the fixtures run programs of the project's, whose races are nobody's concern there.
        command.current_dir(&self.project.source).env("TSAN_OPTIONS", "report_bugs=0");
        command
    }

    /// Does nothing for a folder that has been configured: its build does that again when it has to.
    pub fn configure(&self) -> Result<()> {
        run(self.tool("cmake").arg("--version")).cannot("build a CMake project without cmake")?;
        let (hook, done) = (self.home.join("hook.cmake"), self.home.join("configured"));
        cache::write(&hook, self.values_for_the_hook()? + HOOK)?;
        if done.exists() && self.folder.join("CMakeCache.txt").exists() && self.codemodel().is_ok() {
            return Ok(());
        }
        // What a failed try did not find would otherwise stay not found.
        let _ = (std::fs::remove_file(&done), std::fs::remove_file(self.folder.join("CMakeCache.txt")));
        codemodel::ask(&self.folder)?;
        let mut cmake = self.tool("cmake");
        cmake.args(self.project.preset.iter().map(|name| format!("--preset={name}")));
        let prefix = format!("-D{HOOK_VARIABLE}");
        cmake.args(self.project.options.iter().map(|option| option.replace(&prefix, "-DRACEHORSE_THEIR_INCLUDE")));
        cmake.arg("-S").arg(&self.project.source).arg("-B").arg(&self.folder);
        run(cmake.arg(format!("{prefix}={}", hook.display())))?;
        cache::write(&done, "")
    }

    fn values_for_the_hook(&self) -> Result<String> {
        let toolchain = &self.project.toolchain;
        let runtime = Runtime::build(toolchain, self.flavor)?;
        let mut link = runtime.link_into_program(toolchain, self.flavor)?;
        // The runtime watches calls into libraries through their import slots, which have to be filled by then.
        link.extend(
            [&format!("-Wl,-u,{ENTRY_SYMBOL}"), "-rdynamic", "-Wl,-z,now", "-pthread", "-ldl", "-lm"]
                .map(str::to_owned),
        );
        let stubs = Some(runtime.stubs()).filter(|stubs| stubs.exists()).map(|stubs| stubs.display().to_string());
        let is_explore = self.flavor == Flavor::Explore;
        let launcher = link::launcher(self.flavor.is_instrumented().then(|| self.records()).as_deref())?;
        let values = [
            ("IS_INSTRUMENTED", vec![self.flavor.is_instrumented().to_string()]),
            ("TELLS_VOLATILE_APART", vec![is_explore.to_string()]),
            ("COMPILE_OPTIONS", if is_explore { native::flags_for_any_compiler() } else { Vec::new() }),
            ("RUNTIME", link),
            ("STUBS", stubs.into_iter().collect()),
            ("FRAMEWORKS", FRAMEWORK_LIBRARIES.map(str::to_owned).into()),
            ("LINK_LAUNCHER", vec![launcher.iter().map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" ")]),
            ("MOVED", vec![self.folder.join(MOVED).display().to_string()]),
        ];
        Ok(values.map(|(name, list)| format!("set(RACEHORSE_{name} [===[{}]===])\n", list.join(";"))).concat())
    }

    pub fn codemodel(&self) -> Result<Codemodel> {
        Codemodel::read(&self.folder, self.project.build_type())
    }

    /// With no target named, it builds the usual ones. Returns how many files it compiled or linked.
    pub fn build(&self, configuration: &str, targets: &[&str]) -> Result<usize> {
        let mut cmake = self.tool("cmake");
        cmake.arg("--build").arg(&self.folder);
        if !configuration.is_empty() {
            cmake.args(["--config", configuration]);
        }
        if std::env::var_os("CMAKE_BUILD_PARALLEL_LEVEL").is_none() {
            cmake.args(["--parallel", &std::thread::available_parallelism().map_or(1, usize::from).to_string()]);
        }
        if !targets.is_empty() {
            cmake.arg("--target").args(targets);
        }
        Ok(run(&mut cmake)?.lines().filter(|line| line.contains("] Building ") || line.contains("] Linking ")).count())
    }

    pub fn ctest(&self, configuration: &str) -> Command {
        let mut ctest = self.tool("ctest");
        ctest.current_dir(&self.folder);
        if !configuration.is_empty() {
            ctest.args(["-C", configuration]);
        }
        ctest
    }

    pub fn source(&self) -> &Path {
        &self.project.source
    }

    pub fn moves(&self, model: &Codemodel) -> Result<Moves> {
        Moves::of(model, &self.home, &self.folder)
    }

    /// The folder with a [`link::Record`] for each program and shared library.
    pub fn records(&self) -> PathBuf {
        self.home.join("links")
    }

    pub fn runtime_archive(&self) -> Result<PathBuf> {
        let toolchain = &self.project.toolchain;
        Runtime::build(toolchain, self.flavor)?.archive(toolchain)
    }
}
