//! What each key of a suite does.

use crate::support::{BRIEFLY, EXPLORE, Project, Run, TURNSTILE, assert_holds};
use serde_json::json;

pub const SUITE: &str = "suites/gate.yaml";

pub fn project(source: &str, suite: &str) -> Project {
    let project = Project::with_lib(&format!("{TURNSTILE}{source}"));
    project.write(SUITE, suite);
    project
}

/// One test of each name, all with this body.
pub fn tests(names: &str, body: &str) -> String {
    names.split_whitespace().map(|name| format!("#[test] fn {name}() {{ {body} }}\n")).collect()
}

fn in_three_days() -> String {
    let date = std::process::Command::new("date").args(["-u", "+%F", "-d", "3 days"]).output().unwrap();
    String::from_utf8(date.stdout).unwrap().trim().to_owned()
}

#[test]
fn skipped_tests_never_run_and_always_have_a_reason() {
    let body = r#"std::fs::write("ran", "").unwrap()"#;
    let source = format!("mod env {{ {} }} {}", tests("a b", body), tests("bare by_id also_xfail", body));
    let project = project(
        &(source + &tests("bare_but_longer", "")),
        r#"
        skip:
          - { test: "env::*", reason: changes PATH }
          - bare
          - gate/subject/lib/by_id
          - also_xfail
        xfail: [{ test: also_xfail, strict: true }]
        "#,
    );
    let run = project.run(BRIEFLY);
    run.exits(0).judges("bare_but_longer", "pass");
    for name in ["env::a", "env::b", "bare", "by_id", "also_xfail"] {
        assert_holds(
            &run.judges(name, "skipped").test(name)["reason"],
            if name.contains("::") { "PATH" } else { "skip" },
        );
    }
    assert!(!project.path("ran").exists());
    project.run("list env::a").exits(0).says("gate/subject/lib/env::a (skipped: changes PATH)");
}

#[test]
#[ignore = "long"]
fn xfail_excuses_exactly_what_it_describes() {
    let racy = tests(
        "bare right_kind wrong_kind right_text wrong_text in_time expiring expired strict_and_failing",
        "enter()",
    );
    let two_faults =
        "let flag = BUSY.swap(true, SeqCst); if flag { eprintln!(\"LEAK\") } assert!(!flag); BUSY.store(false, SeqCst)";
    let source = [
        racy,
        tests("broken", "panic!()"),
        tests("fixed strict_and_fixed", ""),
        tests("half_covered all_covered", two_faults),
    ];
    let suite = r#"
        sources: [{ fail_on_output: [LEAK] }]
        xfail:
          - bare
          - { test: broken, reason: not written yet }
          - { test: right_kind, kind: panic }
          - { test: wrong_kind, kind: deadlock }
          - { test: right_text, kind: panic, matches: callers are }
          - { test: wrong_text, kind: panic, matches: out of bounds }
          - { test: in_time, until: 2999-01-01 }
          - { test: expiring, until: SOON }
          - { test: expired, until: 2020-01-01 }
          - { test: "strict_*", strict: true }
          - fixed
          - { test: "*_covered", kind: panic }
          - { test: all_covered, kind: output }
        "#;
    let run = project(&source.concat(), &suite.replace("SOON", &in_three_days())).run(EXPLORE);
    let expected = [
        ("bare broken right_kind right_text in_time expiring strict_and_failing all_covered", "xfail", false),
        ("wrong_kind wrong_text expired half_covered", "race", true),
        ("fixed", "xpass", false),
        ("strict_and_fixed", "xpass", true),
    ];
    for (names, verdict, fails_gate) in expected {
        for name in names.split(' ') {
            assert_eq!(run.judges(name, verdict).test(name)["fails_gate"], fails_gate, "{name}");
        }
    }
    assert_eq!(run.test("broken")["reason"], "not written yet");
    assert_holds(&run.finding("bare", "panic")["message"], "two callers are inside");
    assert_holds(&run.test("wrong_text")["reason"], "do not cover");
    run.exits(1)
        .says("`expired` expired after 2020-01-01")
        .says("`expiring` expires after")
        .never_says("`in_time` expire");
    run.says("fixed did not fail; its xfail entry may be stale");
}

#[test]
fn flags_beat_variables_which_beat_overrides_sources_and_the_suite() {
    let project = project(
        &tests("plain big bigger", ""),
        r#"
        engines: [threads]
        rounds: 1
        threads: 2
        runs: 50
        sources: [{ runs: 1 }]
        overrides:
          - { test: "big*", threads: 3 }
          - { test: bigger, threads: 4, engines: [explore] }
        "#,
    );
    let runs = |flags: &str, variable: &str| {
        let run = Run::of(project.command(flags).env("RACEHORSE_THREADS", variable));
        ["plain", "big"].map(|name| run.exits(0).test(name)["runs"].as_u64().unwrap())
    };
    assert_eq!(runs("", ""), [2, 3]);
    assert_eq!(runs("", "5"), [5, 5]);
    assert_eq!(runs("--threads 6", "5"), [6, 6]);
    assert_eq!(runs("--runs 2 --rounds 3", ""), [12, 18]);

    let engine = |run: Run| {
        run.test("bigger")["engines"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(engine(project.run("")), ["explore"]);
    assert_eq!(engine(Run::of(project.command("").env("RACEHORSE_ENGINE", "threads"))), ["threads"]);
    assert_eq!(project.run("--engine threads").test("bigger")["runs"], 4);
    Run::of(project.command("").env("RACEHORSE_THREADS", "many")).exits(2).says("many").says("RACEHORSE_THREADS");
    Run::of(project.command("").env("RACEHORSE_MAX_TIME", "soon")).exits(2).says("RACEHORSE_MAX_TIME");
}

#[test]
fn hooks_run_in_order_and_on_the_right_threads() {
    let project = project(
        r#"
        static STARTS: AtomicUsize = AtomicUsize::new(0);
        static LIVE: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STAGE: std::cell::Cell<u8> = std::cell::Cell::new(0));
        fn log(word: &str) {
            let mut file = std::fs::File::options().create(true).append(true).open("hooks.log").unwrap();
            std::io::Write::write_all(&mut file, word.as_bytes()).unwrap();
        }
        mod hooks {
            use super::*;
            #[test] #[ignore] fn start() { log("setup "); STARTS.fetch_add(1, SeqCst); }
            #[test] fn enter() { assert_eq!(STAGE.replace(1), 0); LIVE.fetch_add(1, SeqCst); }
            #[test] #[ignore] fn leave() { assert_eq!(STAGE.get(), 2); LIVE.fetch_sub(1, SeqCst); }
            #[test] #[ignore] fn nothing_is_live() { log("check "); assert_eq!(LIVE.load(SeqCst), 0) }
            #[test] #[ignore] fn stop() { log("teardown ") }
        }
        #[test] fn needs_its_context() { assert_eq!((STARTS.load(SeqCst), STAGE.replace(2)), (1, 1)) }
        "#,
        r#"
        sources:
          - hooks:
              setup: hooks::start
              before_each: hooks::enter
              after_each: hooks::leave
              check: hooks::nothing_is_live
              teardown: hooks::stop
        "#,
    );
    let run = project.run(BRIEFLY);
    assert_eq!(run.exits(0).judges("needs_its_context", "pass").names(), ["needs_its_context"]);
    let log = project.read("hooks.log");
    assert!(
        log.matches("setup").count() >= 4
            && log.split_inclusive("teardown ").all(|round| round == "setup check teardown "),
        "{log}"
    );
}

#[test]
fn a_failing_hook_is_never_a_pass() {
    let project = project(
        &(tests("no_setup no_context no_cleanup leaks no_teardown", "")
            + "#[test] #[ignore] fn fails() { panic!(\"out of order\") }"),
        r#"
        overrides:
          - { test: no_setup, hooks: { setup: fails } }
          - { test: no_context, hooks: { before_each: fails } }
          - { test: no_cleanup, hooks: { after_each: fails } }
          - { test: leaks, hooks: { check: fails } }
          - { test: no_teardown, hooks: { teardown: fails } }
        xfail: [no_setup]
        "#,
    );
    let run = project.run(BRIEFLY);
    assert_holds(
        &run.exits(1).judges("no_setup", "error").test("no_setup")["reason"],
        "setup hook failed: out of order",
    );
    assert_holds(&run.judges("leaks", "broken").finding("leaks", "check")["message"], "out of order");
    for (name, hook) in [("no_context", "before_each"), ("no_cleanup", "after_each"), ("no_teardown", "teardown")] {
        assert_holds(&run.judges(name, "broken").finding(name, "panic")["message"], hook);
    }
    project.write(SUITE, "sources:\n  - hooks:\n      setup: failz\n");
    project.run("").exits(2).says("suites/gate.yaml:3").says("did you mean `fails`");
}

#[test]
fn a_matrix_runs_each_test_once_per_combination_on_top_of_env() {
    let project = project(
        r#"#[test] fn reads() {
            let [version, empty, mode, fast] = ["VERSION", "EMPTY", "MODE", "FAST"].map(|name| std::env::var(name).unwrap());
            assert_eq!([version, empty], ["1.10", ""]);
            assert_ne!([mode, fast], ["2", "true"]);
        }"#,
        r#"sources: [{ env: { VERSION: 1.10, EMPTY: "", MODE: unused }, matrix: { MODE: ["0", 2], FAST: [true, false] } }]"#,
    );
    let run = Run::of(project.command(BRIEFLY).env("VERSION", "outer"));
    assert_eq!(run.exits(1).names(), ["reads"; 4]);
    for (mode, fast, verdict) in
        [("0", "true", "pass"), ("0", "false", "pass"), ("2", "true", "broken"), ("2", "false", "pass")]
    {
        let id = format!("gate/subject/lib/reads@FAST={fast}@MODE={mode}");
        assert_eq!(run.judges(&id, verdict).test(&id)["matrix"], json!({ "MODE": mode, "FAST": fast }));
    }
    project.append(SUITE, "\nxfail: [\"*@FAST=true@MODE=2\"]");
    project.run(BRIEFLY).exits(0).says("4 tests: 1 xfail, 3 pass");
}

#[test]
fn an_unmet_requirement_skips_and_says_which() {
    let suite = r#"
        sources:
          - { include: [met], requires: { os: linux, arch: [x86_64, aarch64], cores: 1, memory: 1MiB, engine: threads } }
          - { include: [os], requires: { os: windows } }
          - { include: [arch], requires: { arch: [mips, sparc] } }
          - { include: [cores], requires: { cores: 100000 } }
          - { include: [memory], requires: { memory: 900TiB } }
        "#;
    let run = project(&tests("met os arch cores memory", ""), suite).run(BRIEFLY);
    run.exits(0).judges("met", "pass");
    for name in ["os", "arch", "cores", "memory"] {
        assert_holds(&run.judges(name, "skipped").test(name)["reason"], name);
    }
}

#[test]
fn fail_on_output_sees_both_streams_and_child_processes() {
    let source = [
        tests("on_stdout", r#"print!("warning: lost record")"#),
        tests("on_stderr", r#"eprintln!("warning: lost record")"#),
        tests("in_a_child", r#"std::process::Command::new("echo").arg("lost record").status().unwrap();"#),
        tests("inside_a_flood", r#"println!("{0}lost record{0}", "x".repeat(200_000))"#),
        tests("harmless", r#"println!("kept record")"#),
    ];
    let run = project(&source.concat(), "sources: [{ fail_on_output: [unheard of, lost record] }]").run(BRIEFLY);
    run.exits(1).judges("harmless", "pass");
    for name in ["on_stdout", "on_stderr", "in_a_child", "inside_a_flood"] {
        assert_holds(&run.judges(name, "broken").finding(name, "output")["message"], "lost record");
    }
}

#[test]
fn include_exclude_and_filters_narrow_the_tests_and_idle_entries_draw_warnings() {
    let project = project(
        &format!("mod store {{ {} }} mod restore {{ {} }}", tests("get get_all slow_put", ""), tests("get", "")),
        r#"sources:
          - include: ["store::*", "absent::*"]
            exclude: ["*::slow_*", "*::fast_*"]
skip: [store::gte]
xfail: [gone]
overrides: [{ test: "big::*", threads: 2 }]"#,
    );
    let run = project.run(BRIEFLY);
    assert_eq!(run.exits(0).names(), ["store::get", "store::get_all"]);
    let narrowed = |filter: &str| project.run(&format!("{BRIEFLY} {filter}"));
    assert_eq!(narrowed("--exact store::get").names(), ["store::get"]);
    assert_eq!(narrowed("--skip _all").names(), ["store::get"]);
    assert_eq!(narrowed("lib/store::get_").names(), ["store::get_all"]);

    run.says("did you mean `store::get`");
    let idle = [
        (2, "absent::*", "include"),
        (4, "store::gte", "skip"),
        (5, "gone", "xfail"),
        (6, "big::*", "overrides"),
        (3, "*::fast_*", "exclude"),
    ];
    for (line, entry, list) in idle {
        run.says(&format!("suites/gate.yaml:{line}: `{entry}` in {list} matches no test"));
    }
    assert_eq!(run.report["warnings"].to_string().matches("matches no test").count(), idle.len());
}

#[test]
fn suites_are_found_in_the_package_then_the_workspace_or_where_a_flag_says() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\"cache\"]\n");
    project.write(
        "cache/Cargo.toml",
        "[package]\nname = \"cache\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[features]\nlru = []\n",
    );
    project.write("cache/src/lib.rs", "#[test] fn get() {}\n#[cfg(feature = \"lru\")] #[test] fn evict() {}");
    let list = |flags: &str| project.command(&format!("list --manifest-path cache/Cargo.toml {flags}"));
    let ids = |flags: &str| Run::of(&mut list(flags)).exits(0).stdout.clone();
    assert_eq!(ids(""), "default/cache/lib/get\n");
    project.write("suites/root.yaml", "");
    assert_eq!(ids(""), "root/cache/lib/get\n");
    project
        .write("cache/suites/a.yaml", "# nothing yet")
        .write("cache/suites/b.yml", "{}")
        .write("cache/suites/notes.md", ": :");
    assert_eq!(ids(""), "a/cache/lib/get\nb/cache/lib/get\n");
    project.write(
        "ci/deep/lru.yaml",
        "sources: [{ cargo: { manifest: ../../Cargo.toml, package: cache, features: [lru] } }]",
    );
    assert_eq!(ids("--suite ci/deep/lru.yaml"), "lru/cache/lib/evict\nlru/cache/lib/get\n");
    assert_eq!(Run::of(list("get").env("RACEHORSE_SUITE", "ci/deep")).stdout, "lru/cache/lib/get\n");
}

#[test]
fn each_exit_code_has_its_meaning() {
    let project = project(&(tests("good left_out", "") + &tests("bad", "panic!()")), "skip: [left_out]");
    let cases = [
        ("good", 0),
        ("bad", 1),
        ("bad --no-tests pass", 1),
        ("--no-such-flag", 2),
        ("--engine thread", 2),
        ("--timeout 30", 2),
        ("--partition 3/2", 2),
        ("--partition 0/2", 2),
        ("--suite absent.yaml", 2),
        ("--manifest-path absent/Cargo.toml", 2),
        ("absent", 4),
        ("left_out", 4),
        ("absent --no-tests pass", 0),
        ("left_out --no-tests pass", 0),
    ];
    for (flags, code) in cases {
        let run = project.run(&format!("{BRIEFLY} {flags}"));
        assert_eq!(run.code, Some(code), "{flags}\n{}", run.printed());
    }
    project.write("src/lib.rs", "not Rust").run("--no-tests pass").exits(3);
    Project::empty().run("").exits(2).says("Cargo.toml");
}
