//! C and C++ libraries as sources, through the real binary.

use crate::support::native::{C_TURNSTILE, PASSING, assert_at, assert_not_checked, library, shell};
use crate::support::{BRIEFLY, EXPLORE, Project, Run, assert_holds, clean_command, repository};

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
    Run::of(clean_command("sh", &project.path("")).args(["-c", &replay, crate::support::BINARY]))
        .exits(1)
        .says("returned 1");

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
#[ignore = "long"]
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
#[ignore = "long"]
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

#[test]
fn a_library_behaves_as_its_code_would_in_a_program() {
    let code = r#"#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
int send;
int warn(int n) { return n + 1; }
int test_variable_named_as_in_libc(void) { __atomic_store_n(&send, 1, __ATOMIC_SEQ_CST); return 0; }
int test_function_named_as_in_libc(void) { return warn(1) != 2; }
int test_plugin(void) { return ((int (*)(void))dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "check"))(); }
void test_void(void) { volatile size_t length = strlen(strerror(1)); (void)length; }
void test_void_asserts(void) { assert(warn(1) == 3); }
int test_returns_one(void) { return 1; }
int test_exits_zero(void) { exit(0); }
int test_exits_one(void) { exit(1); }
"#;
    let project = library("main.c", code, "plugins: { PLUGIN: [../plugin.c] }");
    project.write("plugin.c", "int err(int n) { return n; }\nint check(void) { return err(0); }\n");
    let run = project.run(BRIEFLY);
    for name in ["variable_named_as_in_libc", "function_named_as_in_libc", "plugin", "void", "exits_zero"] {
        run.judges(&format!("test_{name}"), "pass");
    }
    run.judges("test_void_asserts", "broken").judges("test_returns_one", "broken").judges("test_exits_one", "broken");
    assert_not_checked(&run, "test_exits_zero beside copies of itself");
}

#[test]
fn a_function_is_void_only_where_debug_information_says_so() {
    let code = "static int one(void) { return 1; }\nint test_fails(void) { return one(); }\n\
                int test_calls_it(void) { return test_fails(); }\n";
    for flags in ["-g1", "-O2"] {
        let run = library("types.c", code, &format!("flags: [{flags}]")).run(BRIEFLY);
        run.judges("test_fails", "broken").judges("test_calls_it", "broken");
    }
}

#[test]
fn one_copy_and_one_run_is_one_call_in_a_process() {
    let project = library("once.c", "static int calls;\nint test_once(void) { return ++calls != 1; }\n", "");
    project.run("--threads 1 --runs 1").exits(0).judges("test_once", "pass");
}

#[test]
fn c_names_stay_as_they_are_and_a_tests_own_static_is_a_conflict() {
    let project = Project::empty();
    project.write(
        "lib.c",
        "_Atomic int x;\nvoid each(void (*visit)(void)) { visit(); }\nint bump(void) { return ++x; }\n",
    );
    project.write(
        "lib_test.c",
        "void each(void (*visit)(void));\nint bump(void);\nstatic _Atomic int visits;\n\
         static void count(void) { visits++; }\n\
         int test_each(void) { visits = 0; each(count); return visits != 1; }\n\
         int test_bump(void) { int first = bump(); return bump() != first + 1; }\n",
    );
    project.write("suites/native.yaml", "sources: [{ library: { sources: [../lib.c, ../lib_test.c] } }]");
    project.run(EXPLORE).judges("test_each", "conflict").judges("test_bump", "conflict").says("the static x,");
}
