//! Unedited cargo tests are found, built and run as `cargo test` would, and the user's own build is left alone.

use crate::support::{BRIEFLY, Project, Run, assert_holds, clean_command};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

fn cargo(project: &Project, arguments: &str) -> Run {
    Run::of(clean_command("cargo", &project.path("")).args(arguments.split(' ')))
}

#[track_caller]
fn assert_ran_under_both_default_engines(run: &Run) {
    for test in run.tests().iter().filter(|test| test["verdict"] != "skipped") {
        let engines = test["engines"].as_array().unwrap().iter().filter(|engine| engine["rounds"] == 2);
        let names: Vec<_> = engines.map(|engine| &engine["name"]).collect();
        assert_eq!(names, ["threads", "explore"], "{}\n{}", test["id"], run.printed());
    }
}

#[test]
#[ignore = "long"]
fn every_form_of_test_is_judged_as_libtest_judges_it() {
    let project = Project::with_lib(
        r#"
        fn private() -> u8 { 7 }
        macro_rules! make { ($name:ident) => { #[test] fn $name() {} } }
        mod good {
            #[test] fn calls_private_code() { assert_eq!(super::private(), 7) }
            #[test] #[should_panic] fn panics() { panic!() }
            #[test] #[should_panic(expected = "empty")] fn panics_as_expected() { panic!("the queue is empty") }
            #[test] fn returns_ok() -> Result<(), String> { Ok(()) }
            #[test] fn returns_success() -> std::process::ExitCode { std::process::ExitCode::SUCCESS }
            #[test] fn catches_its_panic() { assert!(std::panic::catch_unwind(|| panic!()).is_err()) }
            #[test] fn outlives_a_panicking_thread() { assert!(std::thread::spawn(|| panic!()).join().is_err()) }
            #[test] fn r#match() {}
            #[test] fn größe() {}
            make!(made_by_a_macro);
        }
        mod bad {
            #[test] #[should_panic] fn stays_calm() {}
            #[test] #[should_panic(expected = "empty")] fn panics_otherwise() { panic!("the queue is full") }
            #[test] fn returns_err() -> Result<(), String> { Err("no such key".into()) }
            #[test] fn returns_failure() -> std::process::ExitCode { std::process::ExitCode::FAILURE }
        }
        #[test] #[ignore] fn ignored() { panic!() }
        #[test] #[ignore = "needs a database"] fn ignored_with_a_reason() { panic!() }
        "#,
    );
    project.write("tests/api.rs", "#[test] fn in_an_integration_test() {}");
    project.write("src/main.rs", "fn main() {}\n#[test] fn in_a_binary() {}");
    let run = project.run(BRIEFLY);
    run.exits(1);

    let listing = cargo(&project, "test -- --list");
    let mut listed: Vec<_> = listing.stdout.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    listed.sort_unstable();
    assert_eq!(run.names(), listed);
    for name in listed {
        let verdict = match name {
            _ if name.starts_with("bad::") => "broken",
            _ if name.starts_with("ignored") => "skipped",
            _ => "pass",
        };
        run.judges(name, verdict);
    }
    assert_holds(&run.finding("bad::stays_calm", "panic")["message"], "did not panic");
    assert_holds(&run.finding("bad::panics_otherwise", "panic")["message"], "the queue is full");
    assert_holds(&run.finding("bad::returns_err", "panic")["message"], "no such key");
    assert_holds(&run.test("ignored")["reason"], "ignore");
    assert_holds(&run.test("ignored_with_a_reason")["reason"], "needs a database");
}

#[test]
#[ignore = "long"]
fn a_test_sees_what_cargo_test_shows_it() {
    let project = Project::with_lib("");
    project.write("build.rs", r#"fn main() { println!("cargo:rustc-env=FROM_BUILD_SCRIPT=yes") }"#);
    project.write(".cargo/config.toml", "[env]\nFROM_CONFIG = \"yes\"\n");
    project.write("src/bin/tool.rs", r#"fn main() { print!("tool") }"#);
    project.write("examples/demo.rs", r#"fn main() { print!("demo") }"#);
    project.write(
        "tests/sight.rs",
        r#"
        use std::{cell::Cell, env, path::Path, process::Command};
        fn printed_by(program: &Path) -> Vec<u8> { Command::new(program).output().unwrap().stdout }
        #[test] fn working_directory() {
            assert_eq!(env::current_dir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
        }
        #[test] fn variables() {
            macro_rules! as_at_build { ($($name:literal)*) => { $(assert_eq!(env::var($name).expect($name), env!($name));)* } }
            as_at_build!("CARGO" "CARGO_MANIFEST_DIR" "CARGO_MANIFEST_PATH" "CARGO_PKG_NAME" "CARGO_PKG_VERSION");
            as_at_build!("CARGO_PKG_VERSION_MINOR" "CARGO_PKG_AUTHORS" "OUT_DIR" "FROM_BUILD_SCRIPT" "FROM_CONFIG");
        }
        #[test] fn binary() { assert_eq!(printed_by(env!("CARGO_BIN_EXE_tool").as_ref()), b"tool") }
        #[test] fn example() {
            let examples = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples");
            assert_eq!(printed_by(&examples.join("demo")), b"demo");
        }
        #[test] fn target_tmpdir() { assert!(Path::new(env!("CARGO_TARGET_TMPDIR")).is_dir()) }
        #[test] fn thread_name() { assert_eq!(std::thread::current().name(), Some("thread_name")) }
        #[test] fn fresh_thread() {
            thread_local!(static USED: Cell<bool> = Cell::new(false));
            assert!(!USED.replace(true));
        }
        #[test] fn fresh_tmpdir() {
            let own = std::process::id().to_string();
            std::fs::create_dir_all(env::temp_dir().join(&own)).unwrap();
            let entries: Vec<_> = env::temp_dir().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
            assert_eq!(entries, [&*own]);
        }
        #[test] fn stack_as_large_as_under_libtest() { std::hint::black_box(&mut [0u8; 800_000]); }
        "#,
    );
    // From elsewhere, so that the working directory cannot be right by inheritance.
    let run = Run::of(project.command(BRIEFLY).current_dir(project.path("src")));
    assert_eq!(run.exits(0).tests().len(), 9);
    run.names().iter().for_each(|name| _ = run.judges(name, "pass"));
    assert_ran_under_both_default_engines(&run);
}

#[test]
#[ignore = "long"]
fn a_test_can_start_its_own_executable_with_libtest_flags() {
    let project = Project::with_lib(
        r#"
        fn again(arguments: &str) -> (Option<i32>, String) {
            let mut command = std::process::Command::new(std::env::current_exe().unwrap());
            let output = command.args(arguments.split(' ')).output().unwrap();
            (output.status.code(), String::from_utf8(output.stdout).unwrap())
        }
        #[test] #[ignore] fn child_greets() { println!("hello from the child") }
        #[test] #[ignore] fn child_fails() { panic!() }
        #[test] fn runs_a_child() {
            let (code, printed) = again("child_greets --exact --ignored --nocapture --test-threads=1");
            assert_eq!((code, printed.matches("hello from the child").count()), (Some(0), 1), "{printed}");
            assert!(printed.contains("test result: ok. 1 passed"), "{printed}");
        }
        #[test] fn sees_a_child_fail() { assert_eq!(again("--include-ignored --quiet child_fails").0, Some(101)) }
        #[test] fn lists_its_tests() { assert!(again("--list --format terse").1.contains("child_greets: test")) }
        "#,
    );
    let run = project.run(BRIEFLY);
    run.exits(0).judges("runs_a_child", "pass").judges("sees_a_child_fail", "pass").judges("lists_its_tests", "pass");
    assert_ran_under_both_default_engines(&run);
}

#[test]
#[ignore = "long"]
fn packages_and_targets_are_selected_as_cargo_selects_them() {
    let project = Project::empty();
    let workspace = "[workspace]\nresolver = \"2\"\nmembers = [\"left\", \"right\"]\ndefault-members = [\"left\"]\n";
    project.write("Cargo.toml", workspace);
    for member in ["left", "right"] {
        let manifest = format!("[package]\nname = \"{member}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");
        let unit = format!("#[test] fn unit() {{ assert!(std::env::current_dir().unwrap().ends_with({member:?})) }}");
        project.write(&format!("{member}/Cargo.toml"), manifest).write(&format!("{member}/src/lib.rs"), unit);
    }
    project.write("left/tests/api.rs", "#[test] fn unit() {}");
    let passed = |run: Run| -> Vec<String> {
        let place = |test: &serde_json::Value| format!("{} {}", test["source"], test["target"]).replace('"', "");
        let mut places: Vec<_> = run.exits(0).tests().iter().map(place).collect();
        places.sort();
        places
    };
    let with = |flags: &str| passed(project.run(&format!("{BRIEFLY} {flags}")));
    assert_eq!(with("--workspace"), ["left api", "left lib", "right lib"]);
    assert_eq!(with(""), ["left api", "left lib"]);
    assert_eq!(with("--lib"), ["left lib"]);
    assert_eq!(with("--test api"), ["left api"]);
    assert_eq!(with("-p right"), ["right lib"]);
    assert_eq!(with("--manifest-path right/Cargo.toml"), ["right lib"]);
    assert_eq!(passed(Run::of(project.command(BRIEFLY).current_dir(project.path("right")))), ["right lib"]);
    project.run("-p rihgt").exits(2).says("rihgt").says("right");
    project.run("--test apo").exits(2).says("apo").says("api");
}

#[test]
fn a_dev_dependency_may_be_another_version_of_the_package() {
    let (project, older) = (Project::with_lib("#[test] fn unit() {}"), Project::with_lib(""));
    older.write("Cargo.toml", older.read("Cargo.toml").replace("0.1.0", "0.0.1"));
    let dependency = format!("older = {{ package = \"subject\", path = {:?} }}", older.path(""));
    project.append("Cargo.toml", &format!("[dev-dependencies]\n{dependency}\n"));
    project.run(BRIEFLY).exits(0).judges("unit", "pass");
}

#[test]
#[ignore = "long"]
fn features_and_profiles_decide_what_is_built() {
    let project = Project::with_lib(
        r#"
        #[cfg(feature = "usual")] #[test] fn usual() {}
        #[cfg(feature = "extra")] #[test] fn extra() {}
        #[cfg(debug_assertions)] #[test] fn checked() { assert!(cfg!(debug_assertions)) }
        #[cfg(not(debug_assertions))] #[test] fn unchecked() { assert!(!cfg!(debug_assertions)) }
        #[test] #[should_panic] fn unwinds() { panic!() }
        "#,
    );
    project.append("Cargo.toml", "[features]\ndefault = [\"usual\"]\nusual = []\nextra = []\n");
    project.append("Cargo.toml", "[profile.release]\npanic = \"abort\"\nlto = true\nstrip = true\n");
    project.append("Cargo.toml", "[profile.lean]\ninherits = \"dev\"\ndebug-assertions = false\n");
    let cases: [(_, &[_], _); 6] = [
        ("", &["checked", "unwinds", "usual"], "features: default"),
        ("--features extra", &["checked", "extra", "unwinds", "usual"], "extra"),
        ("--all-features", &["checked", "extra", "unwinds", "usual"], "features: all"),
        ("--no-default-features", &["checked", "unwinds"], "features: no"),
        ("--release", &["unchecked", "unwinds", "usual"], "profile release"),
        ("--profile lean", &["unchecked", "unwinds", "usual"], "profile lean"),
    ];
    for (flags, names, built) in cases {
        let run = project.run(&format!("{BRIEFLY} {flags}"));
        assert_eq!(run.exits(0).names(), names, "{flags}");
        assert!(run.stderr.contains(built), "{flags}: {}", run.stderr);
        assert_ran_under_both_default_engines(&run);
    }
}

/// A project whose wrapper notes each call of the compiler in `calls.log`.
fn project_with_a_wrapper(source: &str) -> Project {
    let project = Project::with_lib(source);
    project.write("wrapper.sh", "#!/bin/sh\necho \"$@\" >> \"$(dirname \"$0\")/calls.log\"\nexec \"$@\"\n");
    std::fs::set_permissions(project.path("wrapper.sh"), std::fs::Permissions::from_mode(0o755)).unwrap();
    project.write(".cargo/config.toml", "[build]\nrustc-wrapper = \"./wrapper.sh\"\n");
    project
}

fn compilations(project: &Project) -> usize {
    project.read("calls.log").matches("--crate-name subject").count()
}

fn files_below(path: &Path) -> Vec<(PathBuf, SystemTime)> {
    let Ok(entries) = path.read_dir() else { return vec![(path.into(), path.metadata().unwrap().modified().unwrap())] };
    let mut files: Vec<_> = entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect();
    files.sort();
    files
}

#[test]
fn the_users_configuration_is_obeyed_and_their_build_is_left_alone() {
    let project = project_with_a_wrapper("#[test] fn has_the_flag() { assert!(cfg!(configured)) }");
    project.append(".cargo/config.toml", "rustflags = [\"--cfg\", \"configured\"]\n");
    let users_cargo = || Run::of(without_rustflags(clean_command("cargo", &project.path("")).arg("test")));
    users_cargo().exits(0);
    let theirs = || ["Cargo.toml", "Cargo.lock", ".cargo", "target/debug"].map(|path| files_below(&project.path(path)));
    let (before, compiled_before) = (theirs(), compilations(&project));

    let run = Run::of(without_rustflags(&mut project.command(BRIEFLY)));
    assert_ran_under_both_default_engines(run.exits(0).judges("has_the_flag", "pass"));
    assert!(compilations(&project) > compiled_before, "the wrapper was bypassed");
    assert_eq!(theirs(), before);
    users_cargo().exits(0).never_says("Compiling");
}

/// Either variable would replace the flags of a project's configuration.
fn without_rustflags(command: &mut std::process::Command) -> &mut std::process::Command {
    command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS")
}

#[test]
fn rustflags_and_the_target_folder_can_come_from_variables() {
    let project = Project::with_lib("#[test] fn has_the_flag() { assert!(cfg!(configured)) }");
    let mut command = project.command(BRIEFLY);
    without_rustflags(&mut command).env("RUSTFLAGS", "--cfg configured").env("CARGO_TARGET_DIR", "a folder, elsewhere");
    assert_ran_under_both_default_engines(Run::of(&mut command).exits(0).judges("has_the_flag", "pass"));
    assert!(project.path("a folder, elsewhere").is_dir() && !project.path("target").exists());
}

#[test]
fn a_second_run_compiles_nothing_until_the_code_changes() {
    let project = project_with_a_wrapper("#[test] fn first() {}\n");
    project.run(BRIEFLY).exits(0);
    let compiled = compilations(&project);
    assert!(compiled > 0);
    project.run("--threads 3 --runs 1 --rounds 1 --seed 5").exits(0).says("up to date");
    assert_eq!(compilations(&project), compiled);
    project.append("src/lib.rs", "#[test] fn second() { panic!() }\n");
    project.run(BRIEFLY).exits(1).judges("second", "broken");
}

#[test]
fn doctests_and_custom_harnesses_are_named_as_not_checked() {
    let project = Project::with_lib("/// ```\n/// panic!()\n/// ```\npub fn documented() {}\n#[test] fn unit() {}");
    project.append("Cargo.toml", "[[test]]\nname = \"custom\"\nharness = false\n");
    project.write("tests/custom.rs", r#"fn main() { std::fs::write("custom-ran", "").unwrap(); panic!() }"#);
    let run = project.run(BRIEFLY);
    assert_eq!(run.exits(0).says("2 not checked").names(), ["unit"]);
    for what in ["doctests", "custom"] {
        let mut items = run.report["not_checked"].as_array().unwrap().iter();
        let item = items.find(|item| item["what"].as_str().unwrap().contains(what)).expect(what);
        assert_ne!(item["reason"], "");
    }
    assert!(!project.path("custom-ran").exists());
}

#[test]
fn a_failed_build_exits_3_with_the_compilers_message() {
    let project = Project::with_lib("#[test] fn mistyped() { let _: u8 = \"seven\"; }");
    project.run("").exits(3).says("error[E0308]: mismatched types").says("src/lib.rs:1").never_says("gate passed");
    project.run("list --locked").exits(3).says("error[E0308]");
    project.append("Cargo.toml", "[dependencies]\nabsent = { path = \"absent\" }\n");
    project.run("").exits(3).says("absent");
}
