//! CMake projects as they are, with programs, GoogleTest, Catch2 and doctest.

use crate::support::native::{assert_at, assert_not_checked, has_program, has_rust_src, is_installed, succeeds};
use crate::support::{BRIEFLY, Project, Run, assert_holds, clean_command, racehorse_in, repository};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Ends at the first finding, however slow the machine is.
const UNTIL_FOUND: &str = "--engine explore --budget 10m";
const A_FEW_ROUNDS: &str = "--threads 3 --runs 3 --rounds 20";

/// None if it cannot be built here. Builds go to the cache, so the fixtures are run where they are.
fn fixture(name: &str, header: &str) -> Option<PathBuf> {
    let probe = Project::empty();
    probe.write("probe.cc", format!("#if !__has_include(<{header}>)\n#error\n#endif\n"));
    let has_header = || is_installed(header, succeeds(Command::new("c++").arg("-E").arg(probe.path("probe.cc"))));
    (has_program("cmake") && has_header()).then(|| repository().join("fixtures/cmake").join(name))
}

fn run_in(folder: &Path, arguments: &str) -> Run {
    Run::of(&mut racehorse_in(folder, arguments))
}

/// Finds the race of a test, and checks that its schedule was shrunk and replays.
#[track_caller]
fn finds_and_replays(folder: &Path, name: &str, message: &str) -> Run {
    let run = run_in(folder, &format!("{UNTIL_FOUND} --exact '{name}'"));
    let finding = run.exits(1).judges(name, "race").says("the static last_ticket").finding(name, "panic");
    assert_holds(&finding["message"], message);
    let held = finding["schedule"]["steps"].as_array().unwrap().iter().filter(|step| step["held"] == true);
    assert!((1..=3).contains(&held.count()), "{}", run.printed());
    let replay = run_in(folder, &format!("replay {}", finding["replay"].as_str().unwrap()));
    replay.exits(1).says(message).says("up to date").never_says("compiled").never_says("has changed");
    run
}

fn project(commands: &str) -> Project {
    let project = Project::empty();
    let start = "cmake_minimum_required(VERSION 3.10)\nproject(subject C)\nenable_testing()\n";
    project.write("CMakeLists.txt", format!("{start}{commands}"));
    project
}

#[test]
#[ignore = "long"]
fn a_programs_threads_race_in_a_shared_library() {
    let Some(folder) = fixture("programs", "stdio.h") else { return };
    finds_and_replays(&folder, "racy", "exited with status 1").says("two threads have one ticket");
    run_in(&folder, &format!("{A_FEW_ROUNDS} safe")).exits(0).judges("safe", "pass");
    assert!(!folder.join("bin").exists());
}

#[test]
#[ignore = "long"]
fn verdicts_agree_with_ctests() {
    let Some(folder) = fixture("programs", "stdio.h") else { return };
    let run = run_in(&folder, "--threads 1 --runs 1 --rounds 1 --skip racy");
    assert_not_checked(run.exits(1), "outside-program");

    // The project puts its programs in its source tree, so ctest gets a copy.
    let copy = Project::empty();
    assert!(succeeds(Command::new("cp").arg("-r").arg(folder.join("../.")).arg(copy.path(""))));
    let tool = |program, arguments: &str| Run::of(clean_command(program, &copy.path("")).args(arguments.split(' ')));
    tool("cmake", "-S programs -B build").exits(0);
    tool("cmake", "--build build --target threads act").exits(0);
    let results = tool("ctest", "--test-dir build").stdout;
    assert_eq!(run.tests().len(), 19);
    for name in run.names() {
        let line = results.lines().find(|line| line.contains(&format!(": {name} ."))).unwrap();
        let is = |word| line.contains(word);
        run.judges(
            name,
            if is("Passed") {
                "pass"
            } else if is("Skipped") || is("Disabled") {
                "skipped"
            } else {
                "broken"
            },
        );
    }
}

#[test]
#[ignore = "long"]
fn googletest_cases_get_copies() {
    let Some(folder) = fixture("googletest", "gmock/gmock.h") else { return };
    let run = finds_and_replays(&folder, "found.Tickets.Rise", "Expected: (take_ticket()) > (first)");
    assert_at(run.finding("found.Tickets.Rise", "panic"), "cases.cc", 8);
    let run = run_in(&folder, &format!("{UNTIL_FOUND} Rise/false OfTheTest"));
    run.judges("Safe/Takers.Rise/false", "race").judges("Statics.OfTheTestConflict", "conflict");

    let run = run_in(&folder, &format!("{A_FEW_ROUNDS} RiseSafely Queue Rise/true Mocks Alone Skips Fails"));
    for name in
        ["found.Tickets.RiseSafely", "Queue.HasAFreshFixtureInOneSuite", "Safe/Takers.Rise/true", "Mocks.AreCalled"]
    {
        assert!(run.judges(name, "pass").test(name)["runs"].as_u64().unwrap() > 100, "{name}");
    }
    for name in ["found.Alone.Dies", "found.Alone.Captures", "found.Alone.Redirects", "found.Alone.SetsADefault"] {
        assert_not_checked(run.judges(name, "pass"), &format!("{name} beside copies of itself"));
    }
    run.judges("found.Skips.Itself", "skipped").judges("Statics.DISABLED_Fails", "skipped");
    run.judges("found.Fails.ByThrowing", "broken").says("out of paper");
}

#[test]
#[ignore = "long"]
fn each_case_of_catch2_is_a_test() {
    let Some(folder) = fixture("catch2", "catch2/catch.hpp") else { return };
    let run =
        finds_and_replays(&folder, "tickets differ, [always]", "REQUIRE( distance_between_threads(take_ticket) > 0 )");
    assert_at(run.finding("tickets differ, [always]", "panic"), "cases.cc", 9);
    let run = run_in(&folder, &format!("{A_FEW_ROUNDS} --skip always"));
    assert_eq!(run.names(), ["a sum, found by CMake", "safe tickets differ"]);
    run.judges("safe tickets differ", "pass").judges("a sum, found by CMake", "broken").says("2 == 3");
}

/// Debian has only version 2, so `CATCH2_3_PREFIX` may name another place to look.
#[test]
#[ignore = "long"]
fn catch2s_specs_shards_and_skips_mean_what_they_do_to_it() {
    let prefix = std::env::var("CATCH2_3_PREFIX").unwrap_or("/usr".to_owned());
    if !is_installed("Catch2 3", Path::new(&prefix).join("include/catch2/catch_test_macros.hpp").exists()) {
        return;
    }
    let project = project(&format!(
        r#"enable_language(CXX)
        find_package(Catch2 3 REQUIRED PATHS {prefix} NO_DEFAULT_PATH)
        add_executable(cases cases.cc)
        target_link_libraries(cases Catch2::Catch2WithMain -L{prefix}/lib)
        add_test(NAME either COMMAND cases "[fast],[gpu]" --reporter junit --out report.xml)
        add_test(NAME shard COMMAND cases --order decl --shard-count=3 --shard-index 2)"#
    ));
    project.write(
        "cases.cc",
        r#"#include <catch2/catch_test_macros.hpp>
        TEST_CASE("fails", "[fast]") { for (int i = 0; i < 4; i++) CHECK(i < 0); }
        TEST_CASE("skips", "[gpu]") { SKIP("no gpu"); }
        TEST_CASE("passes") { CHECK(true); }"#,
    );
    let run = project.run("--engine threads --rounds 1");
    assert_eq!(run.names(), ["fails", "passes", "skips"]);
    run.judges("fails", "broken").says("CHECK( i < 0 )").judges("skips", "skipped");
    run.judges("default/subject/shard/passes", "pass");
}

#[test]
#[ignore = "long"]
fn each_case_of_doctest_is_a_test() {
    let Some(folder) = fixture("doctest", "doctest/doctest.h") else { return };
    let run = finds_and_replays(&folder, "tickets differ, [always]", "is NOT correct");
    assert_at(run.finding("tickets differ, [always]", "panic"), "cases.cc", 8);
    let run = run_in(&folder, &format!("{A_FEW_ROUNDS} --skip always"));
    assert_eq!(run.names(), ["a sum", "safe tickets differ"]);
    run.judges("safe tickets differ", "pass").judges("a sum", "broken").says("CHECK( 2 == 3 )");
}

#[test]
#[ignore = "long"]
fn a_suite_names_the_preset_and_options_and_every_engine_sees_a_static_library() {
    if !["cmake", "ninja", "clang"].into_iter().all(has_program) || !has_rust_src() {
        return;
    }
    let project = project(
        "add_subdirectory(tickets)\nadd_executable(threads threads.c)\ntarget_link_libraries(threads tickets)\n\
         add_test(NAME ${NAME} COMMAND threads racy)\n",
    );
    let fixtures = repository().join("fixtures/cmake");
    assert!(succeeds(
        Command::new("cp")
            .arg("-r")
            .args(["tickets", "programs/threads.c"])
            .arg(project.path(""))
            .current_dir(fixtures)
    ));
    project.write(
        "tickets/tickets.c",
        "static int last;\nint take_ticket(void) { return ++last; }\nint take_ticket_safely(void) { return 0; }\n",
    );
    project.write("launcher", "#!/bin/sh\necho \"$@\" >> \"$0.log\"\nexec \"$@\"\n");
    let preset = r#"{ "name": "ci", "generator": "Ninja", "binaryDir": "${sourceDir}/out", "cacheVariables":
        { "CMAKE_C_COMPILER": "clang", "CMAKE_C_COMPILER_LAUNCHER": "sh;${sourceDir}/launcher" } }"#;
    project.write("CMakePresets.json", format!(r#"{{ "version": 2, "configurePresets": [{preset}] }}"#));
    project.write("suites/ci.yaml", "sources: [{ cmake: { source: .., preset: ci, options: [-DNAME=named] } }]");
    project.run(UNTIL_FOUND).exits(1).judges("ci/subject/threads/named", "race");
    let run = project.run("--engine tsan --rounds 20");
    assert_at(run.exits(1).finding("named", "data-race"), "tickets.c", 2);
    assert!(
        project.read("launcher.log").lines().any(|line| line.contains("clang") && line.contains("-fsanitize=thread"))
    );
    assert!(!project.path("out").exists());

    // The exit with which the sanitizer halts is not the program's.
    let halted = Run::of(project.command("--engine tsan --rounds 20").env("TSAN_OPTIONS", "halt_on_error=1"));
    halted.never_says("status 66").finding("named", "data-race");
}

#[test]
#[ignore = "long"]
fn what_the_engines_cannot_see_is_named() {
    if !has_program("cmake") {
        return;
    }
    let project = project(
        "add_executable(fences fences.c)\nadd_test(NAME fences COMMAND fences)\nadd_executable(whole fences.c)\n\
         target_link_options(whole PRIVATE -static)\nadd_test(NAME static COMMAND whole)\n",
    );
    project.write("fences.c", "void publish(void) { __asm__ volatile(\"mfence\"); }\nint main(void) { publish(); }\n");
    let run = project.run(BRIEFLY);
    assert_eq!(run.exits(0).names(), ["fences"]);
    assert_not_checked(&run, "`publish` has an atomic instruction or a fence");
    assert_not_checked(&run, "the test static of subject");
}

#[test]
#[ignore = "long"]
fn init_needs_no_suite_and_an_edit_is_built_again() {
    if !has_program("cmake") {
        return;
    }
    let project = project("add_executable(check check.c)\nadd_test(NAME checks COMMAND check)\n");
    project.write("check.c", "int main(void) { return 1; }\n");
    project.run(&format!("init {BRIEFLY}")).exits(0);
    project.run("").exits(0).judges("checks", "xfail").never_says("compiled");
    project.write("check.c", "int main(void) { return missing; }\n").run("").exits(3).says("missing");
}

#[test]
fn a_project_that_cannot_be_configured_exits_3_and_one_without_tests_4() {
    let project = project("message(FATAL_ERROR \"no libfrob\")\n");
    let tools = Project::empty();
    std::os::unix::fs::symlink(Path::new(env!("CARGO")).with_file_name("rustc"), tools.path("rustc")).unwrap();
    Run::of(project.command("").env("PATH", tools.path(""))).exits(3).says("without cmake");
    if has_program("cmake") {
        project.run("").exits(3).says("no libfrob");
        project.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(empty NONE)\n").run("").exits(4);
    }
}
