//! Projects as teams have them: cargo's config and switches, odd targets, and machines with no registry.

use crate::support::{BINARY, BRIEFLY, EXPLORE, Project, Run, TURNSTILE, assert_holds, clean_command};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

fn racy_project() -> Project {
    Project::with_lib(&format!("{TURNSTILE}#[test] fn enters() {{ enter() }}\n"))
}

fn make_executable(path: &Path) {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

/// Either variable would replace the flags of a project's config.
fn run_without_rustflags(project: &Project, arguments: &str) -> Run {
    Run::of(project.command(arguments).env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS"))
}

#[track_caller]
fn gap<'a>(run: &'a Run, code: &str, what: &str) -> &'a Value {
    let mut gaps = run.report["not_checked"].as_array().unwrap().iter();
    let found = gaps.find(|gap| gap["code"] == code && gap["what"].as_str().unwrap().contains(what));
    found.unwrap_or_else(|| panic!("no {code} for {what}\n{}", run.printed()))
}

fn cargo_version() -> u32 {
    let version = Run::of(clean_command("cargo", Path::new("/")).arg("-V")).stdout;
    version.split('.').nth(1).unwrap().parse().unwrap()
}

/// The one file of that name below a folder whose name starts so.
fn cached(cache: &Path, folder: &str, file: &str) -> PathBuf {
    let starts = |path: &PathBuf, start: &str| path.file_name().unwrap().to_string_lossy().starts_with(start);
    let below = |path: &Path, start: &str| {
        let mut entries = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
        entries.find(|entry| starts(entry, start)).unwrap_or_else(|| panic!("no {start} in {}", path.display()))
    };
    below(&below(cache, folder), file)
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_a_copied_binary_builds_its_runtime_from_nothing_and_again_after_damage() {
    let (project, home) = (racy_project(), Project::empty());
    project.append("Cargo.toml", "[dependencies]\nlocal = \"1\"\n");
    project.write("vendor/local/Cargo.toml", "[package]\nname = \"local\"\nversion = \"1.0.0\"\nedition = \"2021\"\n");
    project.write("vendor/local/src/lib.rs", "").write("vendor/local/.cargo-checksum.json", r#"{"files":{}}"#);
    let vendoring = "[source.crates-io]\nreplace-with = \"vendored\"\n[source.vendored]\ndirectory = \"vendor\"\n";
    project.write(".cargo/config.toml", vendoring);
    // The cache lies below this config too. Any build of ours that read it, or the variables, would fail.
    home.write(".cargo/config.toml", "[profile.runtime]\nopt-level = \"fastest\"\n");
    std::fs::copy(BINARY, home.path("cargo-racehorse")).unwrap();
    let sysroot = Run::of(clean_command("rustc", &project.path("")).args(["--print", "sysroot"])).stdout;
    let command = |program: &str| {
        let mut command = clean_command(program, &project.path(""));
        let path = format!("{}/bin:{}", sysroot.trim(), std::env::var("PATH").unwrap());
        command.env_clear().env("PATH", path).env("HOME", home.path("")).env("CARGO_HOME", home.path("empty"));
        command.env("CARGO_PROFILE_RUNTIME_OPT_LEVEL", "fastest").env("RUSTFLAGS", "-Dunsafe_code");
        command
    };
    Run::of(command("cargo").arg("generate-lockfile")).exits(0);
    let lock_file = project.read("Cargo.lock");
    let racehorse = |arguments: &str| {
        Run::of(command(home.path("cargo-racehorse").to_str().unwrap()).args(arguments.split(' ')).arg("--offline"))
    };
    racehorse(EXPLORE).exits(1).judges("enters", "race").says("the plain runtime").says("the explore runtime");
    racehorse(EXPLORE).exits(1).never_says("Building");
    assert_eq!(project.read("Cargo.lock"), lock_file);
    assert!(!home.path("empty/registry").exists());

    let cache = home.path(".cache/racehorse");
    std::fs::write(cached(&cache, "runtime-plain", "libracehorse_runtime.rlib"), "!<arch>\n").unwrap();
    for script in cached(&cache, "probe", "target").join("debug/build").read_dir().unwrap() {
        let _ = std::fs::write(script.unwrap().path().join("build-script-build"), "");
    }
    project.append("src/lib.rs", "#[test] fn added() {}\n");
    racehorse(EXPLORE).judges("added", "pass").says("the plain runtime").never_says("the explore runtime");
}

#[test]
fn the_config_is_obeyed_as_cargo_reads_it() {
    let project = racy_project();
    project
        .append("src/lib.rs", r#"#[test] fn configured() { assert!(cfg!(mine) && option_env!("WRAPPED").is_some()) }"#);
    project.write("wrap.sh", "#!/bin/sh\nWRAPPED=1 exec \"$@\"\n");
    make_executable(&project.path("wrap.sh"));
    let settings = "[build]\nrustflags = [\"--cfg\", \"mine\"]\nrustc-wrapper = \"./wrap.sh\"\n";
    if cargo_version() >= 94 {
        project.write(".cargo/config.toml", "include = [\"more.toml\"]\n[build]\ntarget = \"host-tuple\"\n");
        project.write(".cargo/more.toml", settings);
    } else {
        project.write(".cargo/config.toml", settings);
    }
    run_without_rustflags(&project, EXPLORE).exits(1).judges("enters", "race").judges("configured", "pass");

    project.append("src/lib.rs", "\n#[cfg(all(loom, mine))] #[test] fn under_both_flags() {}\n");
    run_without_rustflags(&project, "list --engine loom").exits(0).says("under_both_flags");
}

#[test]
fn a_static_c_runtime_is_named_as_not_checked_and_the_race_is_still_found() {
    let project = racy_project();
    // The second flag names a file of the project, so it is good for no build elsewhere.
    let flags = "[build]\nrustflags = [\"-Ctarget-feature=+crt-static\", \"-Clink-arg=./empty.ld\"]\n";
    project.write(".cargo/config.toml", flags).write("empty.ld", "/* nothing */\n");
    let run = run_without_rustflags(&project, EXPLORE);
    assert_holds(
        &gap(run.exits(1).judges("enters", "race"), "other-build", "static C runtime")["reason"],
        "crt-static",
    );
}

#[test]
fn one_odd_target_costs_one_target() {
    let project = Project::with_lib(
        "#[cfg(test)] mod test { pub fn two() -> u32 { 2 } }
         #[cfg(test)] mod checks { use super::*; use test::two; #[test] fn beside_a_module_named_test() { two(); } }",
    );
    project.write(
        "tests/framework.rs",
        r#"#![feature(custom_test_frameworks, test)] #![test_runner(run)]
        extern crate test;
        fn run(tests: &[&dyn Fn()]) { tests.iter().for_each(|test| test()) }
        #[test_case] fn works() { test::Bencher::iter as fn(&mut _, fn()); std::fs::write("framework-ran", "").unwrap() }"#,
    );
    project.write(
        "tests/internals.rs",
        "#![feature(test)] extern crate test;\n#[test] fn deep() { let _ = test::ColorConfig::NeverColor; }",
    );
    // These two are the only crates that may use what is unstable.
    let run = |arguments: &str| Run::of(project.command(arguments).env("RUSTC_BOOTSTRAP", "framework,internals"));
    for _cold_then_warm in 0..2 {
        let all = run(BRIEFLY);
        assert_eq!(all.exits(0).names(), ["checks::beside_a_module_named_test"]);
        assert_eq!(all.tests()[0]["engines"].as_array().unwrap().len(), 2);
        assert_holds(&gap(&all, "custom-harness", "framework")["reason"], "custom test framework");
        assert_holds(&gap(&all, "unbuildable-target", "internals")["reason"], "ColorConfig");
    }
    assert!(!project.path("framework-ran").exists());
    run("--test internals").exits(3).says("no test is left").says("ColorConfig");
    project.append("tests/internals.rs", "\nconst WRONG: u8 = \"seven\";");
    run(BRIEFLY).exits(3).says("error[E0308]").never_says("cannot find `ColorConfig`");
}

#[test]
fn a_target_that_only_the_explore_flavor_refuses_still_runs_on_threads() {
    let project = Project::with_lib("#[test] fn ordinary() {}");
    project.write("tests/clash.rs", "#[test] fn clashes() {}");
    // The link fails for this one target, and only with that runtime.
    let wrapper = r#"#!/bin/sh
        case "$*" in *"--crate-name clash"*"--extern=test="*runtime-explore*) exec "$@" -lno_such_library; esac
        exec "$@""#;
    project.write("wrap.sh", wrapper).write(".cargo/config.toml", "[build]\nrustc-wrapper = \"./wrap.sh\"\n");
    make_executable(&project.path("wrap.sh"));
    let run = project.run(BRIEFLY);
    let engines = |name: &str| run.test(name)["engines"].as_array().unwrap().len();
    assert_eq!(
        (run.exits(0).judges("clashes", "pass").tests().len(), engines("ordinary"), engines("clashes")),
        (2, 2, 1)
    );
    assert_holds(&gap(&run, "engine-unavailable", "clash")["reason"], "no_such_library");
    project.run(EXPLORE).exits(3).says("the explore engine cannot run on target clash");
}

#[test]
fn a_damaged_test_binary_is_built_again() {
    let project = Project::with_lib(
        r#"#[test] fn tells() { std::fs::write("where", std::env::current_exe().unwrap().to_str().unwrap()).unwrap() }"#,
    );
    let once = "--engine explore --threads 1 --runs 1 --rounds 1";
    project.run(once).exits(0);
    std::fs::write(project.read("where"), "\x7fELF").unwrap();
    project.run(once).exits(0).judges("tells", "pass");
}

#[test]
fn werror_does_not_cost_a_library_its_instrumented_build() {
    let project = Project::empty();
    project.write("fence.c", "int test_fence(void) { __atomic_thread_fence(__ATOMIC_ACQUIRE); return 0; }\n");
    project.write("suites/fence.yaml", "sources: [{ library: { sources: [../fence.c], flags: [-Wall, -Werror] } }]");
    project.run(EXPLORE).exits(0).judges("test_fence", "pass");
    project.append("fence.c", "static int unused;\n").run(EXPLORE).exits(3).says("unused");
}

/// Takes a nightly from rustup, with a cache that is empty at first. `.ci/run` asks for this test if there is one.
#[test]
#[ignore = "needs a nightly toolchain"]
fn the_switches_of_newer_cargos_work_together() {
    let (project, cache) = (racy_project(), Project::empty());
    project.append("src/lib.rs", "#[test] #[should_panic] fn panics() { panic!() }\n");
    project.append("src/lib.rs", "pub static DRAWS_NO_WARNING: AtomicUsize = AtomicUsize::new(0);\n");
    project
        .write("tests/framework.rs", "#![feature(custom_test_frameworks)] #![test_runner(run)] fn run(_: &[&u8]) {}");
    let config = "[resolver]\nlockfile-path = \"locks/Cargo.lock\"\n[unstable]\npanic-abort-tests = true\n";
    project.write(".cargo/config.toml", format!("{config}[profile.dev]\npanic = \"abort\"\n")).write("locks/keep", "");
    let on_nightly = |command: &mut Command| {
        command.env_remove("CARGO").env("RUSTUP_TOOLCHAIN", "nightly").env("RACEHORSE_CACHE_DIR", cache.path(""));
        for switch in ["BUILD_DIR_NEW_LAYOUT", "NO_EMBED_METADATA", "PROFILE_RUSTFLAGS"] {
            command.env(format!("CARGO_UNSTABLE_{switch}"), "true");
        }
        command.env("CARGO_PROFILE_RUNTIME_RUSTFLAGS", "-Wdeprecated-in-future").env("CARGO_BUILD_WARNINGS", "deny");
        Run::of(command)
    };
    on_nightly(clean_command("cargo", &project.path("")).arg("generate-lockfile")).exits(0);
    let lock_file = project.read("locks/Cargo.lock");
    let run = on_nightly(&mut project.command(&format!("{EXPLORE} --locked")));
    run.exits(1).says("nightly").judges("enters", "race").judges("panics", "pass");
    gap(&run, "custom-harness", "framework");
    assert_eq!(project.read("locks/Cargo.lock"), lock_file);

    let mut aborting = project.command(EXPLORE);
    on_nightly(aborting.env("RUSTFLAGS", "-Cpanic=abort -Zpanic-abort-tests")).judges("panics", "pass");
}
