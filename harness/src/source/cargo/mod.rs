//! The tests of cargo packages, built in a target folder of our own against the stand-in `test` crate.
//!
//! `rustc --test` generates calls into whatever crate has that name, so we are cargo's wrapper of rustc, and pass the
//! runtime under it. cargo cannot see what a wrapper adds, so each flavor has its own folder.
//!
//! These interfaces are private to cargo and rustc, and none may turn a gate green by changing:
//!
//! - What `rustc --test` expects: a sample is compiled with each new toolchain, or we exit 3.
//! - The form of cargo's commands: a test binary without the runtime is listed as not checked.
//! - `# env-dep:` lines, which rebuild only the tests for a new runtime: a binary carries its runtime's id.
//! - rustdoc's `--test-builder`, and `-Zbuild-std`: `--doc` or `tsan` exits 3.

mod api;
mod call;
mod choice;
mod doctests;
mod dylibs;
mod hollow;
mod host_units;
mod loom_patch;
mod native_code;
mod runner;
mod test_binary;
mod tokio_patch;
mod workspace;
mod wrapper;

use super::instrument::{self, Instrumentation};
use super::process::run;
use super::runtime::Runtime;
use super::{Built, Fault, Listed, Member, Origin, Refused, Target, Toolchain};
use crate::error::{Context, Result};
use crate::launcher::{Binary, Launcher};
use crate::model::{Flavor, Gap, Location, NotChecked};
use crate::protocol::Event;
use crate::text::{count, hex_digest};
pub use api::{Generated, Wishes};
use cargo_metadata::{Artifact, Message, TargetKind};
pub use choice::Choice;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::OnceLock;
use test_binary::Harness;
pub use workspace::{Package, Workspace, nearest_manifest};

/// cargo starts this same executable as its rustc wrapper, its test runner and its rustdoc.
pub fn act_for_cargo() -> Option<ExitCode> {
    doctests::extract::act().or_else(runner::act).or_else(wrapper::act)
}

/// Some packages of a workspace.
#[derive(Debug)]
pub struct Packages {
    pub toolchain: Toolchain,
    pub workspace: Workspace,
    pub choice: Choice,
    /// Folders of the members that the instrumented builds can do without.
    pub left_out: OnceLock<Vec<PathBuf>>,
}

impl Origin for Packages {
    fn name(&self) -> String {
        self.choice.packages.join(", ")
    }

    fn describe(&self) -> String {
        self.choice.describe()
    }

    fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    fn compile(&self, flavor: Flavor) -> Result<Built> {
        build(self, flavor)
    }

    fn workspace(&self) -> Option<&Workspace> {
        Some(&self.workspace)
    }

    /// Asking cargo for fewer packages would change the features of the rest. So these are compiled as empty crates.
    fn leave_out(&self, members: &BTreeSet<String>) {
        // rustdoc reads each library's own source.
        if !self.choice.doctests && self.choice.api.is_none() {
            let packages = self.workspace.packages.iter().filter(|package| members.contains(&package.name));
            self.left_out.get_or_init(|| packages.map(|package| package.folder().to_owned()).collect());
        }
    }

    fn has_loom_build(&self) -> bool {
        true
    }

    fn cargo_target(&self) -> Option<&str> {
        Some(&self.toolchain.triple)
    }

    fn tests(&self, target: &Target) -> Result<Vec<Member>, Fault> {
        // A doctest that rustdoc would not run has no program, so `--ignored` cannot run it either.
        let skip = |test: &Listed| test.ignored.clone().filter(|_| target.binaries.is_empty());
        Ok(target.tests.iter().map(|test| (test.clone(), skip(test))).collect())
    }

    fn hook<'a>(&self, target: &'a Target, name: &str) -> Option<&'a Listed> {
        target.listed(name).filter(|_| target.program.is_none())
    }

    fn what_hooks_are(&self) -> &'static str {
        "#[test]"
    }
}

fn build(packages: &Packages, flavor: Flavor) -> Result<Built> {
    let Packages { workspace, toolchain, choice, left_out } = packages;
    let instrument = || (flavor == Flavor::Explore).then(|| Instrumentation::prepare(toolchain));
    let (runtime, instrumentation) = rayon::join(|| Runtime::build(toolchain, flavor), instrument);
    let (runtime, has_programs) = (
        runtime?,
        workspace.packages.iter().any(|package| package.has_programs) && matches!(instrumentation, Some(Ok(_))),
    );
    let wrapping = wrapper::Wrapping {
        flavor,
        entry: has_programs.then(|| runtime.entry(toolchain)).transpose()?,
        runtime,
        instrumentation: instrumentation.clone().and_then(Result::ok),
        earlier_wrapper: toolchain.wrapper.clone(),
        hollow: workspace.only_for_racehorse.clone(),
        left_out: left_out.get().cloned().unwrap_or_default(),
    };
    let own_folder = target_folder(workspace, choice, &wrapping);
    let variant = hex_digest(&(&choice.profile, &choice.features, choice.all_features, choice.no_default_features));
    let host_units = own_folder.with_file_name(format!("host-units-{variant}.json"));
    if flavor.is_instrumented() {
        // Without the copy, cargo compiles them.
        let _ = host_units::copy(&host_units, &own_folder);
    }
    let has_examples =
        workspace.packages.iter().any(|package| package.has_examples && choice.packages.contains(&package.name));
    let mut printed = String::new();
    if has_examples {
        // Tests may run examples, which only a plain `cargo test` builds.
        let everything = Choice { lib: false, tests: Vec::new(), ..choice.clone() };
        let built = run(cargo_test(workspace, toolchain, &everything, &wrapping)?.arg("--no-run"));
        printed = if choice.takes_every_target() { built? } else { built.unwrap_or_default() };
    }
    let mut cargo = cargo_test(workspace, toolchain, choice, &wrapping)?;
    printed += &run(cargo.args(choice.takes_every_target().then_some("--tests")))?;
    let binaries = runner::launches(&printed, &cargo, flavor);
    if binaries.iter().filter(|binary| test_binary::remove_if_unusable(&binary.program, &wrapping.runtime)).count() > 0
    {
        printed = run(&mut cargo)?;
    }

    let messages: Vec<Message> = Message::parse_stream(printed.as_bytes()).flatten().collect();
    if flavor == Flavor::Plain {
        host_units::record(&messages, &own_folder, &host_units)?;
    }
    let artifacts = || {
        messages
            .iter()
            .filter_map(|message| if let Message::CompilerArtifact(artifact) = message { Some(artifact) } else { None })
    };
    let mut built = Built { compiled: artifacts().filter(|artifact| !artifact.fresh).count(), ..Built::default() };
    if flavor == Flavor::Loom && !artifacts().any(|artifact| artifact.target.name == "loom") {
        // No test can be a model, but each is still to be listed, and told so.
        built.not_checked.push(NotChecked::new(
            Gap::NoLoomModel,
            format!("loom models of {}", choice.packages.join(", ")),
            "it does not depend on loom",
        ));
    }
    let unseen = if flavor.is_instrumented() { native_code::uninstrumented(&messages) } else { Vec::new() };
    let native_gaps = if flavor == Flavor::Explore { native_code::unseen_by_explore(&messages) } else { Vec::new() };
    for binary in runner::launches(&printed, &cargo, flavor) {
        let made_it = |artifact: &&Artifact| artifact.executable.as_deref().is_some_and(|path| path == binary.program);
        let Some(artifact) = artifacts().find(made_it) else { continue };
        let package = workspace.packages.iter().find(|package| package.manifest == artifact.manifest_path);
        let source = package.map_or_else(|| artifact.target.name.clone(), |package| package.name.clone());
        match test_binary::harness(&binary.program, &wrapping.runtime)? {
            Harness::Ours => {
                let gap = instrumentation.as_ref().and_then(|made| instrument::gap_in(&binary.program, made, &source));
                let mut target = target(workspace, artifact, source, binary)?;
                target.has_unseen_code = !unseen.is_empty();
                target.has_unseen_ordering = gap.is_some() || !native_gaps.is_empty();
                built.targets.push(target);
                built.not_checked.extend(gap);
            }
            Harness::Libtest { reason } if flavor.is_instrumented() => {
                built.refused.push(Refused { source, name: target_name(artifact), reason });
            }
            Harness::Libtest { reason } => {
                let what = format!("target {} of {source}", target_name(artifact));
                built.not_checked.push(NotChecked::new(Gap::UnbuildableTarget, what, reason));
            }
            _ if flavor != Flavor::Plain || is_our_entry_point(artifact.target.src_path.as_std_path()) => {}
            Harness::Custom { reason } => {
                let what = format!("target {} of {source}", artifact.target.name);
                built.not_checked.push(NotChecked::new(Gap::CustomHarness, what, reason));
            }
        }
    }
    let with_doctests = workspace.packages.iter().filter(|package| choice.packages.contains(&package.name));
    let with_doctests: Vec<_> =
        with_doctests.filter_map(|package| Some((package, package.doctested.as_ref()?))).collect();
    let no_target = Choice { lib: false, tests: Vec::new(), ..choice.clone() };
    // These are compiled by us, against the libraries that cargo has built.
    let mut ours = Built::default();
    let is_a_library = |package: &Package| package.library.is_some() && choice.packages.contains(&package.name);
    if let Some(wishes) = choice.api.as_ref().filter(|_| flavor != Flavor::Loom) {
        let home =
            own_folder.with_file_name(format!("api-{}", &hex_digest(&(&variant, wishes, &choice.packages))[..8]));
        if workspace.packages.iter().any(is_a_library) {
            ours = api::build(
                packages,
                wishes,
                &wrapping,
                &mut cargo_test(workspace, toolchain, &no_target, &wrapping)?,
                &home,
            )?;
        } else {
            let what = format!("the API of {}", choice.packages.join(", "));
            built.not_checked.push(NotChecked::new(Gap::NotCalled, what, "only a library has one"));
        }
    }
    if choice.doctests && flavor != Flavor::Loom && !with_doctests.is_empty() {
        let mut cargo = cargo_test(workspace, toolchain, &no_target, &wrapping)?;
        let folder = own_folder.join(format!("doctests-{}", hex_digest(&choice.profile)));
        ours.absorb(doctests::build(packages, &wrapping, &mut cargo, &folder)?);
    } else if choice.takes_every_target() && flavor == Flavor::Plain {
        built
            .not_checked
            .extend(with_doctests.iter().filter_map(|(package, library)| doctests_left_out(package, library)));
    }
    for target in &mut ours.targets {
        let made = instrumentation.as_ref().zip(target.binaries.get(&flavor));
        let gap = made.and_then(|(made, binary)| instrument::gap_in(&binary.program, made, &target.source));
        target.has_unseen_code = !unseen.is_empty();
        target.has_unseen_ordering = gap.is_some() || !native_gaps.is_empty();
        built.not_checked.extend(gap);
    }
    built.absorb(ours);
    built.not_checked.extend(unseen.into_iter().chain(native_gaps));
    if flavor == Flavor::Explore {
        built.not_checked.extend(tokio_patch::unknown_executors(artifacts(), &choice.packages.join(", ")));
    }
    built.not_checked.extend(other_builds(toolchain, &choice.packages.join(", ")));
    Ok(built)
}

fn doctests_left_out(package: &Package, library: &Path) -> Option<NotChecked> {
    let number = doctests::count::in_folder(library.parent()?);
    let reason = format!("it has {}, which `--doc` stresses", count(number, "doctest"));
    (number > 0).then(|| NotChecked::new(Gap::Doctests, format!("doctests of {}", package.name), reason))
}

/// What `cargo test` would build, and we build otherwise or not at all.
fn other_builds(toolchain: &Toolchain, packages: &str) -> Vec<NotChecked> {
    let mut gaps = Vec::new();
    for triple in &toolchain.other_triples {
        let reason = format!("cargo's config names several targets, and only {} is stressed", toolchain.triple);
        gaps.push(NotChecked::new(Gap::OtherBuild, format!("{packages} built for {triple}"), reason));
    }
    if call::links_glibc_statically(&toolchain.triple, &toolchain.rustflags) {
        let reason = "racehorse cannot follow calls into a static glibc, so the tests were built without `+crt-static`";
        gaps.push(NotChecked::new(Gap::OtherBuild, format!("{packages} with a static C runtime"), reason));
    }
    gaps
}

fn is_our_entry_point(source: &Path) -> bool {
    std::fs::read_to_string(source).is_ok_and(|text| text.contains("racehorse::main"))
}

/// cargo cannot see what the wrapper adds, and puts a package's binaries at one path whatever its features.
fn target_folder(workspace: &Workspace, choice: &Choice, wrapping: &wrapper::Wrapping) -> PathBuf {
    let features = (&choice.features, choice.all_features, choice.no_default_features);
    let patch = (wrapping.flavor == Flavor::Explore).then(tokio_patch::digest);
    let variant = hex_digest(&(wrapping.flags(), features, patch));
    workspace.target_directory.join("racehorse").join(format!("{}-{}", wrapping.flavor.name(), &variant[..8]))
}

fn cargo_test(
    workspace: &Workspace,
    toolchain: &Toolchain,
    choice: &Choice,
    wrapping: &wrapper::Wrapping,
) -> Result<Command> {
    let (flavor, triple) = (wrapping.flavor, &wrapping.runtime.triple);
    let folder = target_folder(workspace, choice, wrapping);
    let mut cargo = toolchain.cargo();
    cargo.args(["test", "--message-format=json-render-diagnostics", "--manifest-path"]).arg(&choice.manifest);
    cargo.args(choice.arguments(workspace)).env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    // Copies share a process, so a test's panic has to unwind. On stable, cargo sees to that by itself.
    cargo.env("CARGO_UNSTABLE_PANIC_ABORT_TESTS", "false");
    // cargo's own choice of these depends on `--target`, and the flavors can share only what is built alike.
    let profile = choice.profile.as_deref().unwrap_or("test").to_uppercase().replace('-', "_");
    cargo.envs(["DEBUG", "STRIP"].map(|key| (format!("CARGO_PROFILE_{profile}_BUILD_OVERRIDE_{key}"), "false")));
    if flavor != Flavor::Plain {
        // The plain build judges the warnings. Any others come from our own flags.
        cargo.env("CARGO_BUILD_WARNINGS", "warn");
    }
    if flavor.is_instrumented() || !toolchain.other_triples.is_empty() {
        // With a target named, build scripts and macros are compiled apart, and left alone.
        cargo.args(["--target", triple]);
    }
    if flavor.is_instrumented() {
        native_code::instrument(&mut cargo, flavor, &wrapping.runtime);
    } else if flavor == Flavor::Loom {
        // cargo itself has to see this one, or `[target.'cfg(loom)'.dependencies]` stay off.
        let flags = [&toolchain.rustflags[..], &["--cfg=loom".to_owned()]].concat();
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    }
    wrapping.install(&mut cargo)?;
    runner::install(&mut cargo, [triple, &toolchain.host]);
    Ok(cargo)
}

fn target_name(artifact: &Artifact) -> String {
    let own_name = &artifact.target.name;
    match artifact.target.kind.first() {
        Some(TargetKind::Test) if own_name != "lib" => own_name.clone(),
        Some(kind @ (TargetKind::Test | TargetKind::Bin | TargetKind::Example | TargetKind::Bench)) => {
            format!("{kind}:{own_name}")
        }
        _ => "lib".to_owned(),
    }
}

fn target(workspace: &Workspace, artifact: &Artifact, source: String, binary: Binary) -> Result<Target> {
    let flavor = binary.flavor;
    // The instrumented builds have the tests of the plain one.
    let tests = if flavor.is_instrumented() { Vec::new() } else { list(&binary, &workspace.root)? };
    Ok(Target {
        source,
        name: target_name(artifact),
        root: workspace.root.clone(),
        test_crate: artifact.target.is_test().then(|| artifact.target.name.replace('-', "_")),
        binaries: [(flavor, binary)].into(),
        tests,
        ..Target::default()
    })
}

fn list(binary: &Binary, root: &Path) -> Result<Vec<Listed>> {
    let (_, log) = Launcher::start(binary).cannot(format_args!("list the tests of {}", binary.program.display()))?;
    let mut files = std::collections::HashMap::new();
    let listed = log.events().filter_map(|event| {
        let Event::Test { name, position, ignored, reason } = event else { return None };
        let file = files.entry(position.file).or_insert_with(|| crate::text::short_path(&root.join(position.file)));
        Some(Listed {
            name: name.to_owned(),
            symbol: None,
            location: Some(Location { file: file.clone(), line: position.line }),
            ignored: ignored
                .then(|| reason.map_or_else(|| "#[ignore]".to_owned(), |reason| format!("#[ignore]: {reason}"))),
            flavors: vec![binary.flavor],
            is_void: false,
        })
    });
    Ok(listed.collect())
}
