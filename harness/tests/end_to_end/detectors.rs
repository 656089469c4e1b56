//! The `tsan` and `loom` engines, and `doctor`.

use crate::support::{Project, Run, racehorse_in, repository};

/// Without rust-src these tests have nothing to try. CI sets the variable, and then that is a failure.
fn has_sanitizer() -> bool {
    let run = Project::empty().run("doctor --engine tsan");
    if run.code != Some(0) && std::env::var_os("RACEHORSE_TEST_EVERYTHING").is_none() {
        run.exits(3).says("rustup component add rust-src");
        eprintln!("not tried: {}", run.stdout);
        return false;
    }
    run.exits(0).says("tsan works");
    true
}

const SILENT: &str = r#"
use std::sync::Mutex;
static mut HITS: u64 = 0;
static LOCKS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
pub fn count_hit() {
    unsafe { HITS += 1 }
}
#[test] fn counts() { count_hit() }
#[test] fn prints_a_forged_report() { eprintln!("WARNING: ThreadSanitizer: data race (pid=1)") }
"#;

#[test]
#[ignore = "long"]
fn a_data_race_names_its_variable_and_lines_and_can_be_suppressed() {
    if !has_sanitizer() {
        return;
    }
    let project = Project::with_lib(SILENT);
    let run = project.run("--engine tsan --threads 2 --runs 1 --rounds 40");
    let finding =
        run.exits(1).judges("counts", "race").judges("prints_a_forged_report", "pass").finding("counts", "data-race");
    assert_eq!((&finding["shared"][0]["name"], &finding["location"]["line"]), (&"subject::HITS".into(), &6.into()));
    assert_eq!(
        (run.test("counts")["findings"].as_array().unwrap().len(), finding["stacks"].as_array().unwrap().len()),
        (1, 2)
    );
    // A preempted copy can still wake in the very instant of the other's access, which the sanitizer may miss.
    assert!(finding["count"].as_u64().unwrap() >= 37, "the pool hides the race: {finding}");

    project.write("their.supp", "race:count_hit\n");
    Run::of(project.command("--engine tsan --rounds 1").env("TSAN_OPTIONS", "suppressions=their.supp")).exits(0);
    Run::of(project.command("--engine tsan --rounds 1").env("TSAN_OPTIONS", "halt_on_error=1"))
        .exits(1)
        .says("1 race, 1 pass");

    let suppressions =
        "suppressions:\n  - { race: \"*::count_hit\", reason: a statistic }\n  - { race: gone, reason: old }\n";
    project.write("suites/gate.yaml", suppressions);
    project.run("--engine tsan --rounds 1").exits(0).says("`*::count_hit` hid").says("`gone` is unused");

    let halted = Run::of(project.command("--engine tsan --rounds 1").env("TSAN_OPTIONS", "halt_on_error=1"));
    assert_eq!(
        halted.exits(0).says("after the sanitizer's first report").test("counts")["engines"][0]["complete"],
        false
    );

    project.write("suites/gate.yaml", "xfail: [counts]\n");
    let broken_start =
        Run::of(project.command("counts --engine tsan").env("TSAN_OPTIONS", "suppressions=missing.supp"));
    broken_start.exits(1).judges("counts", "error");
}

#[test]
fn a_report_that_a_fence_may_explain_is_marked() {
    if !has_sanitizer() {
        return;
    }
    let handing_over = |name: &str, fence: &str| {
        format!(
            "#include <pthread.h>\nstatic int data, ready;\n\
            static void *publish(void *p) {{ data = 1; __atomic_store_n(&ready, 1, __ATOMIC_RELEASE); return p; }}\n\
            int test_{name}(void) {{ pthread_t other; pthread_create(&other, 0, publish, 0);\n\
            while (!__atomic_load_n(&ready, __ATOMIC_RELAXED)) {{}}\n{fence}\n\
            int seen = data; return pthread_join(other, 0) || !seen; }}\n"
        )
    };
    let project = Project::empty();
    project.write("fenced.c", handing_over("fenced", "__atomic_thread_fence(__ATOMIC_ACQUIRE);"));
    project.write("bare.c", handing_over("bare", ""));
    project.write("suites/gate.yaml", "sources: [{ library: { sources: [../fenced.c, ../bare.c] } }]");
    let run = project.run("--engine tsan --threads 1 --runs 1 --rounds 1");
    crate::support::assert_holds(
        &run.finding("test_fenced", "data-race")["message"],
        "the fence at fenced.c:6 may order them",
    );
    assert!(!run.finding("test_bare", "data-race")["message"].as_str().unwrap().contains("fence"));
}

#[test]
fn c11_threads_run_under_the_sanitizer() {
    if has_sanitizer() {
        let (project, source) = (Project::empty(), repository().join("harness/tests/end_to_end/unseen/locks.c"));
        project.write("suites/gate.yaml", format!("sources: [{{ library: {{ sources: [{source:?}] }} }}]"));
        let run = project.run("test_c11_threads test_mtx --engine tsan --threads 1 --runs 1 --rounds 2");
        run.exits(0).judges("test_c11_threads", "pass").judges("test_mtx", "pass");
    }
}

#[test]
fn pairs_run_under_the_sanitizer_and_a_c_static_is_named() {
    if !has_sanitizer() {
        return;
    }
    let project = Project::empty();
    let source = "#include <pthread.h>\nstatic int level;\nstatic pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;\n\
        int test_writer(void) { pthread_mutex_lock(&lock); level++; return pthread_mutex_unlock(&lock); }\n\
        int test_reader(void) { return level < 0; }\n";
    project.write("level.c", source).write("suites/gate.yaml", "sources: [{ library: { sources: [../level.c] } }]");
    project.run("--engine tsan").exits(0);
    let run = project.run("--engine tsan --pairs");
    let finding = run.exits(1).finding("test_reader", "data-race");
    assert_eq!([&finding["with"], &finding["shared"][0]["name"]], ["test_writer", "level"]);
}

#[test]
#[ignore = "long"]
fn the_projects_own_sanitizer_suite_runs_where_it_can() {
    if has_sanitizer() {
        let run = Run::of(&mut racehorse_in(repository(), "--suite suites/sanitizer.yaml buggy"));
        assert_eq!(
            run.exits(0).tests().iter().filter(|test| test["verdict"] == "xfail").count(),
            3,
            "{}",
            run.printed()
        );
    }
}

#[test]
fn without_rust_src_tsan_is_refused_by_name_and_skipped_by_requires() {
    let project = Project::with_lib(SILENT);
    let sysroot = String::from_utf8(
        crate::support::clean_command("rustc", &project.path("")).arg("--print=sysroot").output().unwrap().stdout,
    )
    .unwrap();
    // The same compiler, which reports a sysroot that has everything but std's source.
    let copy = format!(
        "mkdir -p root/lib/rustlib && ln -s {0}/bin root/ && ln -s {0}/lib/rustlib/*-gnu root/lib/rustlib/ && chmod +x rustc",
        sysroot.trim()
    );
    project.write(
        "rustc",
        format!(
            "#!/bin/sh\n[ \"$*\" = '--print sysroot' ] && echo {} || exec rustc \"$@\"\n",
            project.path("root").display()
        ),
    );
    assert!(crate::support::clean_command("sh", &project.path("")).args(["-c", &copy]).status().unwrap().success());
    let run = |arguments| Run::of(project.command(arguments).env("RUSTC", project.path("rustc")));
    run("--engine tsan").exits(3).says("rustup component add rust-src");
    project.write("suites/gate.yaml", "engines: [tsan]\nsources: [{ requires: { engine: tsan } }]\n");
    run("").exits(4).judges("counts", "skipped").says("rust-src");
}

const MODELS: &str = r#"
#![cfg(all(test, loom))]
use loom::sync::atomic::{AtomicU32, Ordering::SeqCst};
use loom::sync::{Arc, Mutex};

fn count_on(threads: usize, steps: u32) {
    let counter = Arc::new(AtomicU32::new(0));
    let spawn = |counter: Arc<AtomicU32>| loom::thread::spawn(move || (0..steps).for_each(|_| _ = counter.fetch_add(1, SeqCst)));
    let handles: Vec<_> = (0..threads).map(|_| spawn(counter.clone())).collect();
    handles.into_iter().for_each(|handle| handle.join().unwrap());
    assert_eq!(counter.load(SeqCst), threads as u32 * steps);
}
#[test] fn small() { loom::model(|| count_on(2, 1)) }
#[test] fn endless() { loom::model(|| count_on(3, 12)) }
#[test] fn limits_itself() {
    let mut builder = loom::model::Builder::new();
    (builder.max_permutations, builder.checkpoint_interval) = (Some(2), 1);
    builder.check(|| count_on(2, 2));
}
#[test] fn deadlocks() {
    loom::model(|| {
        let locks = Arc::new([Mutex::new(()), Mutex::new(())]);
        let theirs = locks.clone();
        let other = loom::thread::spawn(move || drop((theirs[0].lock(), theirs[1].lock())));
        drop((locks[1].lock(), locks[0].lock()));
        other.join().unwrap();
    })
}
#[test] fn no_model() { assert_eq!(1 + 1, 2) }
#[test] fn outside_a_model() { count_on(1, 1) }
#[test] fn fails_before_its_model() { std::env::var("UNSET").unwrap(); loom::model(|| count_on(2, 1)) }
"#;

#[test]
#[ignore = "long"]
fn loom_runs_each_model_and_never_calls_a_cut_search_complete() {
    let project = Project::with_lib("");
    project.write("tests/loom.rs", MODELS);
    project.write("Cargo.toml", project.read("Cargo.toml") + "[target.'cfg(loom)'.dependencies]\nloom = \"0.7\"\n");
    // With the fixtures' lock file and target folder, loom is compiled once for this test and for suites/loom.yaml.
    project.write("Cargo.lock", std::fs::read(repository().join("fixtures/Cargo.lock")).unwrap());
    project.write(".cargo/config.toml", format!("build.target-dir = {:?}\n", repository().join("fixtures/target")));
    let run = project.run("--engine loom --budget 2s");
    run.exits(1).judges("deadlocks", "race").judges("no_model", "skipped").judges("endless", "pass");
    run.judges("outside_a_model", "skipped").judges("fails_before_its_model", "broken");
    assert_eq!(
        ["small", "endless", "limits_itself"].map(|name| run.test(name)["engines"][0]["complete"].clone()),
        [true, false, false]
    );
    let replay = format!("replay {}", run.finding("deadlocks", "deadlock")["replay"].as_str().unwrap());
    project.run(&replay).exits(1).says("deadlock");

    project.write("suites/bounded.yaml", "engines: [loom]\nloom: { max_preemptions: 1 }\n");
    let bounded = project.run("small");
    assert_eq!(
        bounded.exits(0).test("small")["engines"][0]["stopped"],
        "it searched every execution with at most 1 preemption"
    );
}

#[test]
fn a_crate_with_no_model_does_not_pass_under_loom() {
    Project::with_lib("#[test] fn plain() {}").run("--engine loom").exits(4).says("no loom model");
}

#[test]
#[ignore = "long"]
fn doctor_tries_the_default_engines() {
    Project::empty()
        .run("doctor --engine threads,explore")
        .exits(0)
        .says("threads works")
        .says("explore works")
        .says("C and C++ works");
}
