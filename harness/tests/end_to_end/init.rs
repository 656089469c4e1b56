//! `init` gives a code base with known failures a gate that is green today, and red for anything new.

use crate::support::{BRIEFLY, EXPLORE, Project, TURNSTILE, repository};

const SUITE: &str = "suites/default.yaml";
const WORKFLOW: &str = ".github/workflows/racehorse.yml";
const ORIGIN: &str = "--git https://example.com/racehorse.git";

fn sound_project() -> Project {
    Project::with_lib("#[test] fn works() {}")
}

#[test]
#[ignore = "long"]
fn the_next_run_is_green_and_a_new_race_turns_it_red() {
    let project = Project::with_lib(TURNSTILE);
    project.append(
        "src/lib.rs",
        r#"
        #[test] fn sound() { /* later */ }
        #[test] fn races() { enter() }
        #[test] fn conflicts() {
            let own = format!("{:?}", std::thread::current().id());
            std::env::set_var("OWNER", &own);
            assert!(std::env::var("OWNER").unwrap() == own);
        }
        #[test] fn broken() { panic!("key: [*a] \"b\" # c\\\t{}\nsecond line", std::process::id()) }
        #[test] fn crashes() { std::process::abort() }
        #[test] fn works_once() { static RUNS: AtomicUsize = AtomicUsize::new(0); assert_eq!(RUNS.fetch_add(1, SeqCst), 0) }
        "#,
    );
    project.write("tests/api.rs", "#[test] fn races() {}");
    project.run(&format!("init {EXPLORE}")).exits(0).says("4 flagged tests").says(SUITE);
    let suite = project.read(SUITE);
    for text in [
        "# race: two callers are inside",
        "verdict: conflict, reason: \"conflict over the environment variable OWNER",
        "kind: crash",
        "rounds: 30",
    ] {
        assert!(suite.contains(text), "`{text}` is not in\n{suite}");
    }

    for flags in ["", "--seed 1", "--engine threads --threads 4 --runs 5 --rounds 3"] {
        let run = project.run(flags);
        run.exits(0).never_says("matches no test").judges("default/subject/api/races", "pass");
        run.judges("broken", "xfail").judges("crashes", "xfail").judges("works_once", "unrepeatable");
    }
    project.run("").judges("default/subject/lib/races", "xfail").judges("conflicts", "xfail");

    let source = project.read("src/lib.rs");
    project.write("src/lib.rs", source.replace("/* later */", "enter()"));
    project.run("").exits(1).judges("sound", "race");
    // Being listed for a conflict does not excuse a race.
    project.write("src/lib.rs", source.replace("let own", "enter(); let own"));
    project.run("").exits(1).judges("conflicts", "race");
    project.write("src/lib.rs", source.replace("{ enter() }", "{}"));
    project.run("").exits(0).says("races did not fail; its xfail entry may be stale");
}

#[test]
#[ignore = "long"]
fn an_entry_survives_moved_lines_and_covers_no_other_failure() {
    let project = Project::empty();
    for file in ["Cargo.toml", "src/lib.rs"] {
        project.write(file, std::fs::read(repository().join("fixtures/known-failures").join(file)).unwrap());
    }
    project.run("init --engine explore --threads 3 --runs 2 --rounds 60").exits(0).says("7 flagged tests");
    let suite = project.read(SUITE);
    for flags in ["--seed 3", "--seed 4 --engine threads --threads 10 --runs 20 --rounds 3"] {
        assert_eq!(project.run(flags).exits(0).report["warnings"], serde_json::json!([]), "{suite}");
    }

    let changed = project.run("--features new");
    for test in changed.tests() {
        assert_eq!(test["fails_gate"], true, "{}\n{suite}\n{}", test["name"], changed.printed());
    }

    project.write("src/lib.rs", project.read("src/lib.rs").replace("{\n", "{\n// Moved.\n"));
    let mut rustfmt = crate::support::clean_command("rustfmt", &project.path(""));
    assert!(rustfmt.args(["--config", "max_width=44,hard_tabs=true", "src/lib.rs"]).status().unwrap().success());
    assert!(project.read("src/lib.rs").contains("assert_eq!(\n"));
    project.run("").exits(0).says("7 tests: 7 xfail");
}

#[test]
#[ignore = "long"]
fn an_entry_covers_no_other_static_or_error_that_passes_the_same_line() {
    let source = r#"use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        static mut HITS: u32 = 0;
        static mut MONEY: u32 = 0;
        static IDS: AtomicU32 = AtomicU32::new(0);
        pub fn add(to: *mut u32) { unsafe { *to += 1 } }
        pub fn work() { add(&raw mut HITS) }
        pub fn open() -> Result<(), &'static str> {
            let id = IDS.fetch_add(1, SeqCst);
            if IDS.load(SeqCst) == id + 1 { Ok(()) } else { Err("busy") }
        }
        #[test] fn counts() { work() }
        #[test] fn unwraps() { open().unwrap() }
        #[test] fn returns() -> Result<(), &'static str> { open() }"#;
    let project = Project::with_lib(source);
    project.run(&format!("init {EXPLORE}")).exits(0);
    project.run("").exits(0);
    project.write("src/lib.rs", source.replace("raw mut HITS", "raw mut MONEY").replace("busy", "corrupt"));
    project.run("").exits(1).judges("counts", "race").judges("unwraps", "race").judges("returns", "race");
}

#[test]
fn a_conflict_over_many_files_is_listed_by_what_their_names_share() {
    let project = Project::with_lib(
        r#"pub fn folder() -> std::path::PathBuf { std::env::temp_dir() }
        #[test] fn fills_every_slot() {
            let first = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) as u8 % 26;
            let slot = |step| folder().join(format!("slot-{}.lock", (b'a' + (first + step) % 26) as char));
            let taken: Vec<_> = (0..26).map(slot).filter(|path| std::fs::File::create_new(path).is_ok()).collect();
            taken.iter().for_each(|path| std::fs::remove_file(path).unwrap());
            assert!(taken.len() == 26, "a slot was taken");
        }"#,
    );
    let run = project.run(EXPLORE);
    let entry = run.says(r#"resource: "*/slot-*.lock""#).finding("fills_every_slot", "panic")["suite_entry"].as_str();
    project.write(SUITE, format!("xfail:\n{}", entry.unwrap()));
    project.run(&format!("{EXPLORE} --seed 1")).exits(0).judges("fills_every_slot", "xfail");
}

#[test]
#[ignore = "long"]
fn the_reruns_keep_to_max_time_too() {
    let project = Project::with_lib(&format!("{TURNSTILE}#[test] fn races() {{ enter() }}"));
    let run = project.run("init --engine explore --threads 2 --runs 1 --rounds 10000000 --max-time 4s");
    run.exits(0).says("ran out before the findings of 1 flagged test settled");
    assert!(project.read(SUITE).contains("two callers are inside"));
}

#[test]
fn a_suggested_entry_also_lists_the_files_that_the_same_line_writes() {
    let project = Project::with_lib(
        r#"pub fn folder() -> std::path::PathBuf { std::env::temp_dir() }
        #[test] fn claims() {
            let folder = folder();
            std::fs::write(folder.join("log"), "").unwrap();
            for name in ["first", "second"] {
                std::fs::File::create_new(folder.join(name)).unwrap();
                std::fs::remove_file(folder.join(name)).unwrap();
            }
        }"#,
    );
    project.run(EXPLORE).exits(1).judges("claims", "conflict").says(r#"resource: "{*/first,*/second}""#);
}

#[test]
fn a_test_that_hangs_is_skipped() {
    let project =
        Project::with_lib("#[test] fn hangs() { loop { std::thread::sleep(std::time::Duration::from_millis(20)) } }");
    project.run(&format!("init {BRIEFLY} --timeout 200ms")).exits(0);
    project.run("--no-tests pass").exits(0).judges("hangs", "skipped").says("it hangs");
}

#[test]
fn the_suite_remembers_what_was_selected() {
    let project = Project::with_lib("#[cfg(feature = \"extra\")] #[test] fn extra() { panic!() }");
    project.append("Cargo.toml", "[features]\nextra = []\n").write("tests/api.rs", "#[test] fn unseen() { panic!() }");
    project.run(&format!("init {BRIEFLY} --features extra --lib")).exits(0);
    assert_eq!(project.run("").exits(0).judges("extra", "xfail").names(), ["extra"]);
}

#[test]
fn a_workspace_gets_one_suite_that_is_green_from_any_member() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\"left\", \"right\"]\n");
    for (member, body) in [("left", "panic!()"), ("right", "")] {
        project.write(&format!("{member}/Cargo.toml"), format!("[package]\nname = \"{member}\"\nedition = \"2021\"\n"));
        project.write(&format!("{member}/src/lib.rs"), format!("#[test] fn works() {{ {body} }}"));
    }
    project.run("init --stress-test").exits(2).says("-p");
    project.run(&format!("init {BRIEFLY}")).exits(0);
    project.run("").exits(0).judges("default/left/lib/works", "xfail").judges("default/right/lib/works", "pass");
    project.run("--manifest-path left/Cargo.toml").exits(0).judges("works", "xfail");
    project.run("-p right").exits(0).judges("works", "pass").never_says("matches no test");
}

#[test]
fn the_gate_is_green_from_the_root_after_init_for_one_member() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\"only\"]\n");
    project.write("only/Cargo.toml", "[package]\nname = \"only\"\nedition = \"2021\"\n");
    project.write("only/src/lib.rs", "#[test] fn fails() { panic!() }");
    project.run(&format!("init {BRIEFLY}")).exits(0);
    project.run("").exits(0).judges("fails", "xfail");
}

#[test]
fn nothing_is_overwritten() {
    let project = sound_project();
    let files = ["suites/mine.yml", "tests/stress.rs", WORKFLOW, ".gitlab-ci.yml", ".gitlab/racehorse.yml"];
    let own = "# mine\n";
    files.iter().for_each(|file| _ = project.write(file, own));
    let manifest = project.read("Cargo.toml");
    project.run("init").exits(2).says("suites/mine.yml exists");
    project.run("init --stress-test --ci github").exits(0).says("Kept").never_says("Wrote");
    project.run("init --ci gitlab").exits(0).never_says("Wrote");
    assert_eq!(files.map(|file| project.read(file)), [own; 5]);
    assert_eq!(project.read("Cargo.toml"), manifest);
    assert!(!project.path(SUITE).exists());
}

#[test]
fn a_failed_build_writes_nothing() {
    let project = Project::with_lib("not Rust");
    project.run("init --stress-test --ci github").exits(3);
    assert!([SUITE, WORKFLOW, "tests"].iter().all(|file| !project.path(file).exists()));
    Project::empty().run("init").exits(2).says("Cargo.toml");
}

#[test]
fn stress_test_only_adds_lines_to_the_manifest() {
    let manifest = "# Our cache.\n[package]\nname    = 'subject'   # aligned\nedition = \"2021\"\n\n\n\
                    [dev-dependencies]\n# none yet\n\n[[test]]\nname = \"api\"\n\n[workspace]\n# the end\n";
    for ending in ["\n", "\r\n"] {
        let project = sound_project();
        project.write("Cargo.toml", manifest.replace('\n', ending)).write("tests/api.rs", "").write(SUITE, "");
        project.run(&format!("init --stress-test {ORIGIN}")).exits(0);
        let edited = project.read("Cargo.toml");
        let expected = manifest
            .replace(
                "[dev-dependencies]\n",
                "[dev-dependencies]\nracehorse = { git = \"https://example.com/racehorse.git\" }\n",
            )
            .replace("[workspace]", "[[test]]\nname = \"stress\"\nharness = false\n\n[workspace]");
        assert_eq!(edited, expected.replace('\n', ending));
        assert!(project.read("tests/stress.rs").contains("racehorse::main()"));

        project.run(&format!("init --stress-test {ORIGIN}")).exits(0).never_says("Edited");
        assert_eq!(project.read("Cargo.toml"), edited);
    }
}

/// The arguments of the job's `cargo racehorse` line.
fn gate_of(job: &str) -> &str {
    job.split_once("\"cargo racehorse").and_then(|(_, rest)| rest.split('"').next()).expect(job)
}

#[test]
fn the_ci_jobs_run_a_green_gate_and_keep_its_reports() {
    for (service, file) in [("github", WORKFLOW), ("gitlab", ".gitlab-ci.yml")] {
        // The package is not at the root of its repository.
        let project = Project::empty();
        project.write(".git/HEAD", "").write("rust code/src/lib.rs", "#[test] fn fails() { panic!() }");
        project.write("rust code/Cargo.toml", "[package]\nname = \"subject\"\nedition = \"2021\"\n[workspace]\n");
        project.run(&format!("init {BRIEFLY} --manifest-path 'rust code/Cargo.toml' --ci {service} {ORIGIN}")).exits(0);
        let job = project.read(file);
        assert!(job.contains(&format!("cargo install --locked {ORIGIN} racehorse")), "{job}");
        project.run(gate_of(&job)).exits(0).judges("fails", "xfail");
        for report in ["racehorse.xml", "racehorse.html"] {
            assert!(project.path(report).exists() && job.matches(report).count() == 2, "{report}\n{job}");
        }
    }
}

#[test]
fn an_existing_gitlab_pipeline_gets_a_file_to_include() {
    let project = sound_project();
    project.write(".git/HEAD", "").write(".gitlab-ci.yml", "build: {}\n").write(SUITE, "");
    project.run("init --ci gitlab").exits(0).says("include: [{ local: .gitlab/racehorse.yml }]");
    assert_eq!(project.read(".gitlab-ci.yml"), "build: {}\n");
    assert!(project.read(".gitlab/racehorse.yml").contains("junit: racehorse.xml"));
}

#[test]
fn a_job_that_installs_from_the_registry_comes_with_a_note() {
    sound_project().write(SUITE, "").run("init --ci github").says("--git");
}
