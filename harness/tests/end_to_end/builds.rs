//! A verdict does not depend on how a project is built or linked.

use crate::support::native::{assert_at, assert_not_checked, has_program, is_installed, library, shell};
use crate::support::{Project, Run};
use std::process::Command;

const A_SEARCH: &str = "--engine explore --rounds 20";

/// A template of which a prebuilt library has a copy too, and two threads that race in it.
const TALLY: &str =
    "template <class T> struct Tally { T sum; Tally() : sum(0) {} void add() { count(); } void count() { sum++; } };\n";
const RACY: &str = r#"#include "tally.h"
#include <pthread.h>
static void* add(void* tally) { static_cast<Tally<int>*>(tally)->add(); return nullptr; }
void race() {
  Tally<int> tally;
  pthread_t other;
  pthread_create(&other, nullptr, add, &tally), add(&tally), pthread_join(other, nullptr);
}
"#;
const RACY_C: &str = "#include <pthread.h>
static int count;
static void *add(void *unused) { count++; return unused; }
int race(void) { pthread_t other; pthread_create(&other, 0, add, 0), add(0); return pthread_join(other, 0); }
";

const BUMP_ALLOCATOR: &str = "#include <string.h>
static _Alignas(64) char heap[1 << 24];
static _Atomic size_t used;
int owns(char *block) { return block >= heap && block < heap + used; }
void *malloc(size_t size) { size = (size + 64) & ~63; return heap + (used += size) - size; }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
void free(void *block) {}
";

/// `test(NAME SOURCE LINKED...)` adds a program and its test.
fn cmake_project(languages: &str, commands: &str) -> Option<Project> {
    let project = has_program("cmake").then(Project::empty)?;
    let start = format!("cmake_minimum_required(VERSION 3.20)\nproject(subject {languages})\nenable_testing()\n");
    let function = "function(test name source)\n  add_executable(${name} ${source})\n  \
        target_link_libraries(${name} ${ARGN})\n  add_test(NAME ${name} COMMAND ${name} ${name})\nendfunction()\n";
    project.write("CMakeLists.txt", format!("{start}{function}{commands}"));
    Some(project)
}

fn has_library(file: &str) -> bool {
    let found = Command::new("cc").arg(format!("-print-file-name={file}")).output().unwrap().stdout;
    is_installed(file, found.starts_with(b"/"))
}

#[track_caller]
fn assert_sees_all_ordering(run: &Run) {
    let list = run.report["not_checked"].to_string();
    assert!(
        !["unseen-ordering", "left-control", "prebuilt library's copy"].iter().any(|it| list.contains(it)),
        "{list}"
    );
}

#[test]
#[ignore = "long"]
fn the_instrumented_copy_of_a_template_is_used_in_any_link_order() {
    let commands = "link_directories(${CMAKE_SOURCE_DIR})
        add_library(main OBJECT main.cc)
        add_library(racy_object OBJECT racy.cc)
        set_property(TARGET racy_object PROPERTY POSITION_INDEPENDENT_CODE ON)
        add_library(racy STATIC $<TARGET_OBJECTS:racy_object>)
        add_library(racy_shared SHARED $<TARGET_OBJECTS:racy_object>)
        test(last $<TARGET_OBJECTS:main> racy other)
        test(first $<TARGET_OBJECTS:main> other racy)
        test(beside_shared $<TARGET_OBJECTS:main> racy_shared ${CMAKE_SOURCE_DIR}/libother.a)
        test(loaded_first $<TARGET_OBJECTS:main> other_shared racy_shared)
        test(out_of_reach $<TARGET_OBJECTS:main> -Wl,-lother racy)";
    let Some(project) = cmake_project("CXX", commands) else { return };
    project.write("tally.h", TALLY).write("racy.cc", RACY);
    project.write("main.cc", "void race(), other();\nint main() { other(), race(); }\n");
    project.write("other.cc", "#include \"tally.h\"\nvoid other() { Tally<int>().add(); }\n");
    shell(&project, "c++ -fPIC -c other.cc && ar rc libother.a other.o && c++ -shared other.o -o libother_shared.so");
    let run = project.run(A_SEARCH);
    for name in ["last", "first", "beside_shared", "loaded_first"] {
        assert_at(run.judges(name, "race").finding(name, "data-race"), "tally.h", 1);
    }
    assert_not_checked(&run, "functions of out_of_reach");
    assert_eq!(run.report["not_checked"].to_string().matches("prebuilt library's copy").count(), 1);
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_hidden_symbols_a_static_libstdcxx_and_a_prebuilt_allocator_change_nothing() {
    let commands = "add_library(main OBJECT main.cc)
        foreach(mode racy sound)
          test(${mode}_excluded $<TARGET_OBJECTS:main> -Wl,--exclude-libs,ALL -s)
          test(${mode}_scripted $<TARGET_OBJECTS:main> -Wl,--version-script=${CMAKE_SOURCE_DIR}/hide)
          test(${mode}_static $<TARGET_OBJECTS:main> -static-libstdc++ -static-libgcc)
          test(${mode}_jemalloc $<TARGET_OBJECTS:main> jemalloc)
        endforeach()
        test(racy_jemalloc_archive $<TARGET_OBJECTS:main> -l:libjemalloc_pic.a)
        test(sound_mallocx mallocx.c jemalloc)";
    let Some(project) = cmake_project("C CXX", commands).filter(|_| has_library("libjemalloc.so")) else { return };
    project.write("hide", "{ local: *; };\n").write(
        "main.cc",
        r#"#include <malloc.h>
        #include <string>
        #include <thread>
        int main(int, char** words) {
          std::string text;
          auto work = [&] {
            static std::string once(40, 'a');
            if (words[1][0] == 'r') text.assign("a");
            if (once[39] != 'a' || malloc_usable_size(malloc(100)) < 100) abort();
          };
          std::thread a(work), b(work);
          a.join(), b.join();
        }"#,
    );
    project.write(
        "mallocx.c",
        "#include <jemalloc/jemalloc.h>\nint main(void) { free(mallocx(9, 0)); return sallocx(malloc(99), 0) < 99; }\n",
    );
    let run = project.run(&format!("{A_SEARCH} --skip mallocx"));
    assert_eq!(run.tests().len(), 9);
    for name in run.names() {
        if name.starts_with("racy") {
            assert_at(run.judges(name, "race").finding(name, "data-race"), "main.cc", 8);
        } else {
            run.judges(name, "pass");
        }
    }
    // An allocator that is asked for more than glibc has stays, and hides how it orders threads.
    assert_not_checked(project.run(&format!("{A_SEARCH} mallocx")).exits(0), "which loads libjemalloc.so");
}

#[test]
#[ignore = "long"]
fn a_frameworks_shared_library_hides_no_data_race() {
    let commands = "add_library(gtest SHARED framework.c)\ntest(racy main.c gtest)";
    let Some(project) = cmake_project("C", commands) else { return };
    project.write("framework.c", "_Atomic int runs;\nvoid count_run(void) { runs++; }\n");
    project.write("main.c", format!("{RACY_C}void count_run(void);\nint main(void) {{ count_run(), race(); }}\n"));
    let run = project.run(A_SEARCH);
    assert_at(run.exits(1).finding("racy", "data-race"), "main.c", 3);
    assert_sees_all_ordering(&run);
}

#[test]
#[ignore = "long"]
fn a_library_source_keeps_its_verdict_under_a_static_libstdcxx_and_link_time_optimisation() {
    let code = "#include <string>\nstatic std::string text;\nvoid test_assigns() { text.assign(\"a\"); }\n";
    let run =
        library("t.cc", code, "flags: [-static-libstdc++, -flto]").run(&format!("{A_SEARCH} --threads 2 --runs 1"));
    assert_at(run.exits(1).finding("test_assigns", "data-race"), "t.cc", 3);
    assert_sees_all_ordering(&run);
}

#[test]
#[ignore = "long"]
fn clangs_link_time_optimisation_leaves_the_runtime_alone() {
    let commands = "set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)\ntest(racy main.c)";
    let Some(project) = cmake_project("C", commands).filter(|_| has_program("clang")) else { return };
    project.write("main.c", format!("{RACY_C}int main(void) {{ return race(); }}\n"));
    assert_at(Run::of(project.command(A_SEARCH).env("CC", "clang")).finding("racy", "data-race"), "main.c", 3);
}

#[test]
#[ignore = "long"]
fn what_a_program_keeps_from_the_engines_is_listed() {
    let commands =
        "test(opts_out out.c)\nset_source_files_properties(out.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
        test(locks locks.c)\ntest(sleeps sleeps.c)
        add_library(heap SHARED heap.c)\ntest(allocates allocates.c heap)";
    let Some(project) = cmake_project("C", commands) else { return };
    let main = "int main(void) { return 0; }\n";
    project.write("out.c", main).write("locks.c", format!("int sem_post(void *it) {{ return !it; }}\n{main}"));
    project.write("heap.c", BUMP_ALLOCATOR);
    project.write(
        "allocates.c",
        "void *malloc(unsigned long);\nint owns(void *);\nint main(void) { return !owns(malloc(1)); }\n",
    );
    let run = project.write("sleeps.c", format!("int usleep(int time) {{ return time; }}\n{main}")).run(A_SEARCH);
    for text in ["memory accesses in out.c of the target opts_out", "has its own `sem_post`", "calls of usleep in"] {
        assert_not_checked(run.exits(0), text);
    }
    assert_not_checked(run.judges("allocates", "pass"), "memory that the target heap has freed");
    assert!(run.never_says("calls of calloc").test("allocates")["set_aside"][0].is_null());
}

#[test]
#[ignore = "long"]
fn outputs_stay_out_of_the_source_tree_and_tests_find_them() {
    let commands = r#"set(CMAKE_BUILD_TYPE Debug)
        set(CMAKE_LIBRARY_OUTPUT_DIRECTORY_DEBUG ${CMAKE_SOURCE_DIR}/lib)
        add_library(racy SHARED racy.c)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${CMAKE_SOURCE_DIR}/bin>)
        test(by_target main.c racy)
        add_test(NAME by_path COMMAND ${CMAKE_SOURCE_DIR}/lib/../bin/by_target)
        add_test(NAME by_folder COMMAND ./by_target data WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)"#;
    let Some(project) = cmake_project("C", commands) else { return };
    let main = "#include <stdio.h>\nint race(void);\n\
        int main(int count, char **words) { return count > 1 && !fopen(words[1], \"r\") && *words[1] == 'd' || race(); }\n";
    project.write("racy.c", RACY_C).write("main.c", main).write("bin/data", "");
    // What the user's own build has left there is neither used nor touched.
    project.write("bin/by_target", "#!/bin/sh\n").write("lib/libracy.so", "stale");
    shell(&project, "chmod +x bin/by_target");
    let listing = || Command::new("ls").args(["-lR", "--full-time"]).arg(project.path("")).output().unwrap().stdout;
    let before = listing();
    for _ in 0..2 {
        let run = project.run(A_SEARCH);
        for name in ["by_target", "by_path", "by_folder"] {
            assert_at(run.judges(name, "race").finding(name, "data-race"), "racy.c", 3);
        }
    }
    assert_eq!(listing(), before);
}

#[test]
fn std_is_known_wherever_its_packager_put_its_source() {
    // Debian's rustc names std's files so.
    let source = "#[path = \"../rustc-1.96.0/library/alloc/src/lib.rs\"]\nmod packaged;\nstatic mut COUNT: u8 = 0;\n\
        #[test]\nfn adds() {\n    unsafe { packaged::add(&raw mut COUNT) }\n}\n";
    let project = Project::with_lib(source);
    project.write("rustc-1.96.0/library/alloc/src/lib.rs", "pub unsafe fn add(at: *mut u8) {\n    *at ^= 1;\n}\n");
    assert_at(project.run(&format!("{A_SEARCH} --threads 2 --runs 1")).finding("adds", "data-race"), "src/lib.rs", 6);
}
