//! C and C++ libraries as sources, through the real binary.

mod support;

use serde_json::Value;
use std::process::Command;
use support::{BRIEFLY, EXPLORE, Project, Run, assert_holds, clean_command, repository};

const PASSING: &str = "int test_passes(void) { return 0; }\n";

/// Two callers of `test_turnstile` can meet. Nothing in it calls libc, so only instrumentation can part its steps.
const C_TURNSTILE: &str = "static volatile int inside;
int test_turnstile(void) {
    int others = inside++;
    inside--;
    return others != 0;
}
";

/// A folder with one source file, and a suite of one library that has these further keys.
fn library(file: &str, code: &str, keys: &str) -> Project {
    let project = Project::empty();
    project.write(file, code);
    project.write("suites/native.yaml", format!("sources:\n  - library: {{ sources: [../{file}], {keys} }}\n"));
    project
}

/// A suite of the repository, without the list that excuses its planted bugs.
fn without_xfail(suite: &str) -> Project {
    let text = std::fs::read_to_string(repository().join(format!("suites/{suite}.yaml"))).unwrap();
    let project = Project::empty();
    project.write(&format!("suites/{suite}.yaml"), text.split_once("\nxfail:").unwrap().0);
    std::os::unix::fs::symlink(repository().join("fixtures"), project.path("fixtures")).unwrap();
    project
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

fn shell(project: &Project, line: &str) {
    assert!(succeeds(Command::new("sh").args(["-c", line]).current_dir(project.path(""))), "{line}");
}

/// Whether the test can go on. Where everything must be tested, a missing tool fails it.
fn is_installed(tool: &str, found: bool) -> bool {
    if !found {
        assert!(std::env::var_os("RACEHORSE_TEST_EVERYTHING").is_none(), "{tool} is not installed");
        eprintln!("not tested: {tool} is not installed");
    }
    found
}

fn has_program(program: &str) -> bool {
    is_installed(program, succeeds(Command::new(program).arg("--version")))
}

fn has_rust_src() -> bool {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let source = format!("{}/lib/rustlib/src/rust/library", String::from_utf8(sysroot).unwrap().trim_end());
    is_installed("rust-src", std::path::Path::new(&source).exists())
}

#[track_caller]
fn assert_at(located: &Value, file: &str, line: u32) {
    assert_holds(&located["location"]["file"], file);
    assert_eq!(located["location"]["line"], line, "{located}");
}

#[track_caller]
fn assert_not_checked(run: &Run, text: &str) {
    let list = &run.report["not_checked"];
    assert!(list.to_string().contains(text), "`{text}` is not in {list}\n{}", run.printed());
}

#[test]
fn a_shared_printer_is_a_race_and_a_leak_is_broken() {
    let run = without_xfail("ir-context").run("--engine explore buggy/library/test_text_");
    run.exits(1).judges("test_text_prints", "race").judges("test_text_refuses_half_a_sum", "broken");
    assert_at(run.finding("test_text_refuses_half_a_sum", "check"), "leaks.c", 6);
}

#[test]
fn a_lost_update_in_a_plugin_is_a_race() {
    let run = without_xfail("plugin-allocator").run("--engine explore buggy/ power/");
    run.exits(1).judges("test_two_threads_record_one_block", "race");
    run.judges("test_second_stream_unrecorded", "broken").judges("test_second_stream_recorded", "pass");
    assert_holds(&run.finding("test_second_stream_unrecorded", "output")["message"], "missing record_stream");
    assert_holds(&run.test("power_blocks_suit_vector_loads")["reason"], "requires arch powerpc64");
}

#[test]
fn static_job_parameters_are_a_race() {
    let run = without_xfail("device-probe").run("--engine explore buggy/");
    run.exits(1).judges("check_echo_v2", "race").judges("check_second_device", "race");
}

#[test]
fn a_path_without_the_lock_is_a_race_that_replays_with_source_lines() {
    let project = without_xfail("resource-registry");
    let run = project.run("--engine explore buggy/library/test_buffer_ids");
    let id = |mode| format!("resource-registry/buggy/library/test_buffer_ids_are_not_reused@REGISTRY_MODE={mode}");
    run.exits(1).judges(&id("caching"), "race").judges(&id("direct"), "pass");

    let finding = &run.test(&id("caching"))["findings"][0];
    let steps = finding["schedule"]["steps"].as_array().unwrap();
    let is_the_bug = |step: &&Value| step["held"] == true && step["source"].to_string().contains("bytes_in_use_");
    let held = steps.iter().find(is_the_bug).unwrap_or_else(|| panic!("{}", run.printed()));
    assert_holds(&held["location"]["file"], "registry.cpp");

    let command = finding["command"].as_str().unwrap();
    run.says(command);
    for _ in 0..3 {
        project.run(command.strip_prefix("cargo racehorse ").unwrap()).exits(1).says("bytes_in_use() == 0");
    }
}

#[test]
fn the_memory_gate_has_a_race_a_conflict_and_a_source_that_is_too_heavy() {
    let run = without_xfail("memory-gate").run("--engine explore buggy heavy");
    run.exits(1).judges("admission::buggy", "race").judges("device_choice::buggy", "conflict");
    run.judges("heavy::an_admitted_model_fits", "skipped");
    let heavy = run.test("heavy::an_admitted_model_fits");
    assert_holds(&heavy["reason"], "requires 2.0 TiB of memory, and this machine has ");
    assert_eq!(heavy["runs"], 0);
}

#[test]
fn sqlite_races_only_without_its_mutex() {
    let probe = Project::empty();
    probe.write("probe.c", "#include <sqlite3.h>\n");
    if !is_installed("libsqlite3-dev", succeeds(Command::new("cc").arg("-E").arg(probe.path("probe.c")))) {
        return;
    }
    let folder = repository().join("fixtures/native/sqlite");
    let run = Run::of(&mut support::racehorse_in(&folder, "--suite suite.yaml --engine explore --rounds 100"));
    let id = |mode| format!("suite/shared_connection/library/test_insert@SQLITE_MODE={mode}");
    run.exits(1).judges(&id("no-mutex"), "race").judges(&id("serialized"), "pass");
    assert_not_checked(&run, "sqlite3");
}

#[test]
fn an_assert_an_exception_and_a_signal_each_have_a_line() {
    let code = r#"#include <cassert>
#include <stdexcept>
int test_asserts() { assert(1 + 1 == 3); return 0; }
int test_throws() { throw std::runtime_error("no such stream"); }
int test_faults() { volatile int *nowhere = nullptr; return *nowhere; }
"#;
    let run = library("failures.cpp", code, "").run(BRIEFLY);
    for (name, kind, line, message) in [
        ("test_asserts", "panic", 3, "1 + 1 == 3"),
        ("test_throws", "panic", 4, "no such stream"),
        ("test_faults", "crash", 5, "SIGSEGV"),
    ] {
        let finding = run.exits(1).judges(name, "broken").finding(name, kind);
        assert_at(finding, "failures.cpp", line);
        assert_holds(&finding["message"], message);
    }
}

/// Each test guards plain data with one primitive, so an engine that does not know it reports a failure.
const SOUND_C: &str = r#"#include <assert.h>
#include <pthread.h>
#include <semaphore.h>

static void visit(int *inside) {
    assert(++*inside == 1);
    --*inside;
}

int test_mutex(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int inside;
    pthread_mutex_lock(&lock);
    visit(&inside);
    return pthread_mutex_unlock(&lock);
}

int test_condvar(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
    static int taken, inside;
    pthread_mutex_lock(&lock);
    while (taken) pthread_cond_wait(&freed, &lock);
    taken = 1;
    pthread_mutex_unlock(&lock);
    visit(&inside);
    pthread_mutex_lock(&lock);
    taken = 0;
    pthread_cond_signal(&freed);
    return pthread_mutex_unlock(&lock);
}

int test_rwlock(void) {
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    static int inside;
    pthread_rwlock_wrlock(&lock);
    visit(&inside);
    pthread_rwlock_unlock(&lock);
    pthread_rwlock_rdlock(&lock);
    assert(inside == 0);
    return pthread_rwlock_unlock(&lock);
}

static sem_t permit;
__attribute__((constructor)) static void make_permit(void) { sem_init(&permit, 0, 1); }

int test_semaphore(void) {
    static int inside;
    while (sem_wait(&permit) != 0) {}
    visit(&inside);
    return sem_post(&permit);
}

static int starts;
static void start(void) { starts++; }

int test_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return starts != 1;
}

int test_unguarded(void) {
    static int inside;
    visit(&inside);
    return 0;
}
"#;

const SOUND_CPP: &str = r#"#include <future>
#include <thread>

int test_static_guard() {
    static int starts;
    static int first = ++starts;
    return first != 1 || starts != 1;
}

int test_thread() {
    int value = 1;
    std::thread([&] { value++; }).join();
    return value != 2;
}

int test_future() {
    int value = 0;
    std::promise<void> written;
    std::future<void> ready = written.get_future();
    auto writer = std::async(std::launch::async, [&] { value = 1; written.set_value(); return 2; });
    ready.get();
    return value != 1 || writer.get() != 2;
}
"#;

/// `test_unguarded` shows that the engine was watching.
fn only_unguarded_data_races(c_compiler: &str, cpp_compiler: &str, arguments: &str, kind: &str) {
    let project = Project::empty();
    project.write("sound.c", SOUND_C).write("sound.cpp", SOUND_CPP);
    let suite = "sources:\n  - library: { sources: [../sound.c, ../sound.cpp], flags: [-std=gnu11, -std=c++17] }\n";
    project.write("suites/sound.yaml", suite);
    let run = Run::of(project.command(arguments).env("CC", c_compiler).env("CXX", cpp_compiler));
    for name in ["mutex", "condvar", "rwlock", "semaphore", "once", "static_guard", "thread", "future"] {
        let name = format!("test_{name}");
        run.judges(&name, "pass");
        assert_eq!(run.test(&name)["engines"][0]["complete"], true, "{name}\n{}", run.printed());
    }
    let finding = run.judges("test_unguarded", "race").finding("test_unguarded", kind);
    assert_holds(&finding["location"]["file"], "sound.c");
}

const EXPLORE_THREE: &str = "--engine explore --threads 3 --runs 2 --rounds 60";
const TSAN: &str = "--engine tsan --threads 4 --runs 10 --rounds 2";

#[test]
fn explore_knows_the_primitives_with_gcc() {
    only_unguarded_data_races("gcc", "g++", EXPLORE_THREE, "panic");
}

#[test]
fn explore_knows_the_primitives_with_clang() {
    if has_program("clang++") {
        only_unguarded_data_races("clang", "clang++", EXPLORE_THREE, "panic");
    }
}

#[test]
fn tsan_knows_the_primitives_with_gcc() {
    if has_rust_src() {
        only_unguarded_data_races("gcc", "g++", TSAN, "data-race");
    }
}

#[test]
fn tsan_knows_the_primitives_with_clang() {
    if has_program("clang++") && has_rust_src() {
        only_unguarded_data_races("clang", "clang++", TSAN, "data-race");
    }
}

#[test]
fn codes_give_return_values_their_meaning() {
    let code = "int test_pass(void) { return 10; }\nint test_fail(void) { return 1; }\n\
                int test_skip(void) { return 77; }\nint test_error(void) { return -2; }\n\
                int test_unlisted(void) { return 5; }\n";
    let run = library("codes.c", code, "codes: { 10: pass, 1: fail, 77: skip, -2: error }").run(BRIEFLY);
    run.exits(1).judges("test_pass", "pass").judges("test_fail", "broken").judges("test_unlisted", "broken");
    run.judges("test_skip", "skipped").judges("test_error", "error");
    assert_holds(&run.finding("test_unlisted", "panic")["message"], "returned 5");
    assert_holds(&run.test("test_skip")["reason"], "77");
}

#[test]
fn a_fatal_code_stops_the_run() {
    let code = "int test_1(void) { return 0; }\nint test_2(void) { return 3; }\nint test_3(void) { return 0; }\n";
    let run = library("codes.c", code, "codes: { 3: fatal }").run(&format!("{BRIEFLY} --jobs 1"));
    run.exits(1).judges("test_1", "pass").judges("test_2", "error").judges("test_3", "error");
    assert_holds(&run.test("test_2")["reason"], "fatal");
    assert_eq!(run.test("test_3")["runs"], 0);
}

#[test]
fn a_fallback_runs_only_when_the_newer_symbol_is_missing() {
    let keys = "tests: [probe_v2], fallbacks: { probe_v2: probe }";
    let project = library("probe.c", "int probe(void) { return 1; }\n", keys);
    assert_holds(&project.run(BRIEFLY).finding("probe_v2", "panic")["message"], "returned 1");
    project.append("probe.c", "int probe_v2(void) { return 0; }\n");
    project.run(BRIEFLY).exits(0).judges("probe_v2", "pass");
}

#[test]
fn an_optional_test_is_skipped_and_an_optional_hook_left_out() {
    let project = library("old.c", PASSING, "optional: [test_newer, warm_up]");
    project.append("suites/native.yaml", "    hooks: { setup: warm_up }\n");
    let run = project.run(BRIEFLY);
    run.exits(0).judges("test_passes", "pass").judges("test_newer", "skipped");
    assert_holds(&run.test("test_newer")["reason"], "optional");
}

#[test]
fn a_prebuilt_library_runs_on_threads_and_the_rest_is_not_checked() {
    let project = Project::empty();
    project.write("made.c", PASSING);
    let suite =
        "sources:\n  - library: { path: ../libmade.so, build: cd .. && cc -shared -fPIC made.c -o libmade.so }\n";
    let run = project.write("suites/made.yaml", suite).run(BRIEFLY);
    let engines = run.exits(0).judges("test_passes", "pass").test("test_passes")["engines"].as_array().unwrap();
    assert_eq!(engines.iter().map(|engine| &engine["name"]).collect::<Vec<_>>(), ["threads"]);
    assert_not_checked(&run, "libmade");
    assert_not_checked(&run, "explore");
}

#[test]
fn a_failing_build_command_exits_3_with_its_output() {
    let project = Project::empty();
    project.write("suites/made.yaml", "sources:\n  - library: { path: lib.so, build: [sh, fail.sh] }\n");
    project.write("suites/fail.sh", "echo no rule for the library >&2; exit 2\n");
    project.run("").exits(3).says("no rule for the library");
}

#[test]
fn a_second_run_compiles_nothing_until_a_header_changes() {
    let code = "#include <answer.h>\nint test_answer(void) { return ANSWER; }\n";
    let project = library("answer.c", code, "include_paths: [../include]");
    project.write("include/answer.h", "#define ANSWER 0\n");
    project.write("counting-cc", "#!/bin/sh\necho \"$@\" >> \"$0.log\"\nexec cc \"$@\"\n");
    shell(&project, "chmod +x counting-cc");
    let run = || Run::of(project.command(BRIEFLY).env("CC", project.path("counting-cc")));

    run().exits(0);
    let calls = project.read("counting-cc.log");
    run().exits(0).says("up to date");
    assert_eq!(project.read("counting-cc.log"), calls);

    project.write("include/answer.h", "#define ANSWER 7\n");
    run().exits(1).says("returned 7");
}

#[test]
fn a_compile_error_exits_3_with_the_compilers_message() {
    let project = library("bad.c", "int test_bad(void) { return never_declared; }\n", "");
    project.run("").exits(3).says("bad.c:1:").says("never_declared");
}

#[test]
fn a_missing_library_exits_3() {
    library("fine.c", PASSING, "libraries: [nowhere_to_be_found]").run("").exits(3).says("-lnowhere_to_be_found");
    let project = Project::empty();
    project.write("suites/gone.yaml", "sources:\n  - library: { path: libgone.so }\n");
    project.run("").exits(3).says("libgone.so").says("No such file");
}

#[test]
fn an_unresolved_symbol_exits_3() {
    let code = "int defined_nowhere(void);\nint test_calls(void) { return defined_nowhere(); }\n";
    library("calls.c", code, "").run("").exits(3).says("undefined symbol: defined_nowhere");
}

#[test]
fn a_library_for_another_architecture_exits_3() {
    const MACHINE_FIELD: usize = 18;
    const POWERPC64: u16 = 21;
    let project = Project::empty();
    shell(project.write("fine.c", PASSING), "cc -shared -fPIC fine.c -o libforeign.so");
    let mut elf = std::fs::read(project.path("libforeign.so")).unwrap();
    elf[MACHINE_FIELD..][..2].copy_from_slice(&POWERPC64.to_le_bytes());
    project
        .write("libforeign.so", elf)
        .write("suites/foreign.yaml", "sources:\n  - library: { path: ../libforeign.so }\n");
    // The loader alone says that the file does not exist.
    project.run("").exits(3).says("libforeign.so").says("architecture");
}

#[test]
fn a_missing_hook_is_named() {
    let project = library("hooks.c", &format!("{PASSING}int open_device(void) {{ return 0; }}\n"), "");
    project.append("suites/native.yaml", "    hooks: { setup: open_devise }\n");
    project.run("").exits(2).says("native.yaml:3").says("`open_devise`").says("`open_device`");
}

#[test]
fn a_pattern_that_matches_no_symbol_is_named() {
    library("fine.c", PASSING, r#"tests: ["test_*", "check_*"]"#)
        .run("")
        .exits(2)
        .says("`check_*` matches no function");
}

#[test]
fn spaces_and_shell_characters_in_paths_stay_text() {
    let odd = "a b;$(touch ran) `touch ran` 'c' #d &e";
    let project = Project::empty();
    let (header, suite) = (format!("{odd}/{odd}/the $header.h"), format!("{odd}/my suite.yaml"));
    project.write(&header, C_TURNSTILE).write(&format!("{odd}/{odd}.c"), "#include <the $header.h>\n");
    project.write(&suite, format!("sources:\n  - library: {{ sources: [\"{odd}.c\"], include_paths: [\"{odd}\"] }}\n"));
    let arguments = format!("{EXPLORE} --suite {}", shlex::try_quote(&suite).unwrap());

    let run = project.run(&arguments);
    let finding = run.exits(1).judges("test_turnstile", "race").finding("test_turnstile", "panic");
    let replay = finding["command"].as_str().unwrap().replacen("cargo", "\"$0\"", 1);
    Run::of(clean_command("sh", &project.path("")).args(["-c", &replay, support::BINARY])).exits(1).says("returned 1");

    project.write(&header, "int test_turnstile(void) { return 0; }\n").run(&arguments).exits(0);
    assert!(!project.path("ran").exists() && !project.path(&format!("{odd}/ran")).exists());
}

/// A package whose one test calls `C_TURNSTILE`, which this `build.rs` has to link in.
fn binding(build_script: &str) -> Project {
    let project = Project::with_lib(
        "extern \"C\" { pub fn test_turnstile() -> i32; }\n\
         #[test] fn enters() { assert_eq!(unsafe { test_turnstile() }, 0); }\n",
    );
    project.write("turnstile.c", C_TURNSTILE).write("build.rs", format!("fn main() {{ {build_script} }}"));
    project
}

#[test]
fn c_that_the_cc_crate_builds_is_instrumented() {
    let project = binding(r#"cc::Build::new().file("turnstile.c").compile("turnstile");"#);
    let run = project.append("Cargo.toml", "\n[build-dependencies]\ncc = \"1\"\n").run(&format!("{EXPLORE} --lib"));
    let finding = run.exits(1).judges("enters", "race").finding("enters", "panic");
    assert!(finding["schedule"]["steps"].to_string().contains("turnstile.c"), "{}", run.printed());
    assert!(!run.report["not_checked"].to_string().contains("turnstile"), "{}", run.printed());
}

#[test]
fn an_uninstrumented_static_library_is_not_checked() {
    let project = binding(
        r#"println!("cargo:rustc-link-search=native={}", env!("CARGO_MANIFEST_DIR"));
           println!("cargo:rustc-link-lib=static=turnstile");"#,
    );
    shell(&project, "cc -c -fPIC turnstile.c && ar rcs libturnstile.a turnstile.o");
    assert_not_checked(project.run(&format!("{EXPLORE} --lib")).exits(0), "native library turnstile");
}

#[test]
fn the_manuals_example_races_and_its_fix_passes() {
    let page = std::fs::read_to_string(repository().join("docs/native.md")).unwrap();
    let block = |language| page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let project = Project::empty();
    project.write("tickets.c", block("c")).write("suites/tickets.yaml", block("yaml"));

    let run = project.run("--rounds 300");
    assert_at(run.exits(1).judges("test_tickets_rise", "race").finding("test_tickets_rise", "panic"), "tickets.c", 12);
    run.says("assertion `second > first'").says("replay: cargo racehorse replay ");

    project.write("tickets.c", block("c").replace("static int", "static _Atomic int"));
    project.run("--rounds 20").exits(0).judges("test_tickets_rise", "pass");
}
