//! A C library is built again when anything that went into it has changed, or when its cached files are damaged.

use crate::support::{Project, Run, clean_command};
use std::path::PathBuf;

const ONCE: &str = "--engine threads --threads 1 --runs 1 --rounds 1";
const ASKS: &str = "int answer(void);\nint test_answer(void) { return answer() != 42; }\n";

fn shell(project: &Project, script: &str) {
    Run::of(clean_command("sh", &project.path("")).args(["-ec", script])).exits(0);
}

/// One source for each set of keys, all with the same test.
fn project_with(sources: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    let source =
        |(name, keys): &(&str, &str)| format!("  - {{ name: {name}, library: {{ sources: [asks.c], {keys} }} }}\n");
    project
        .write("asks.c", ASKS)
        .write("suite.yaml", format!("sources:\n{}", sources.iter().map(source).collect::<String>()));
    project
}

#[track_caller]
fn assert_all(project: &Project, count: usize, verdict: &str) -> Run {
    let run = project.run(&format!("--suite suite.yaml {ONCE}"));
    let verdicts: Vec<_> = run.tests().iter().map(|test| &test["verdict"]).collect();
    assert_eq!(verdicts, vec![verdict; count], "{}", run.printed());
    run
}

#[test]
#[ignore = "long"]
fn a_library_is_linked_again_when_what_it_links_has_changed() {
    let sources = [
        ("archive", "libraries: [plain], flags: [-L.]"),
        ("thin", "libraries: [thin], flags: [-L.]"),
        ("object", "flags: ['an object.o']"),
        ("script", "libraries: [script], flags: [-L.]"),
        ("response", "flags: ['@flags.txt']"),
        ("shadowed", "libraries: [late], flags: [-Lfirst, -L.]"),
    ];
    let project = project_with(&sources);
    let answers = "for n in 42 0; do echo \"int answer(void) { return $n; }\" | cc -fPIC -xc -c - -o $n.o; done";
    let choose = |n: u8| {
        format!(
            "rm -f libplain.a; ar rc libplain.a {n}.o; cp {n}.o member.o; cp {n}.o 'an object.o'
             echo 'INPUT(./{n}.o)' > libscript.so; echo {n}.o > flags.txt"
        )
    };
    shell(&project, &format!("{answers}; {}; ar rcT libthin.a member.o; ar rc liblate.a 42.o", choose(42)));
    assert_all(&project, sources.len(), "pass");
    assert_all(&project, sources.len(), "pass").says("up to date").never_says("compiled\n");
    shell(&project, &format!("{}; mkdir first; ar rc first/liblate.a 0.o", choose(0)));
    assert_all(&project, sources.len(), "broken");
}

#[test]
fn a_library_is_linked_again_when_a_shared_library_gets_another_name() {
    let project = project_with(&[("shared", "libraries: [answer], flags: [-L., '-Wl,-rpath,.']")]);
    for (n, verdict) in [(42, "pass"), (0, "broken")] {
        let name = format!("libanswer.so.{n}");
        let compile = format!("echo 'int answer(void) {{ return {n}; }}' | cc -fPIC -shared -xc - -Wl,-soname,{name}");
        shell(&project, &format!("{compile} -o {name}; ln -sf {name} libanswer.so"));
        assert_all(&project, 1, verdict);
    }
}

#[test]
fn a_library_is_compiled_again_when_its_compiler_or_its_assembly_has_changed() {
    let project = Project::empty();
    project.write("suite.yaml", "sources: [{ library: { sources: [codes.c, table.s] } }]");
    project.write("codes.c", "extern int table;\nint test_code(void) { return CODE + table; }\n");
    let run = |code: u8, entry: u8| {
        project.write("my-cc", format!("#!/bin/sh\nexec cc -DCODE={code} \"$@\"\n"));
        project.write("table.s", format!(".data\n.globl table\ntable: .long {entry}\n.section .note.GNU-stack\n"));
        shell(&project, "chmod +x my-cc");
        Run::of(project.command(&format!("--suite suite.yaml {ONCE}")).env("CC", project.path("my-cc")))
    };
    run(0, 0).exits(0);
    run(0, 5).exits(1).says("returned 5");
    run(2, 5).exits(1).says("returned 7");
}

#[test]
fn a_damaged_object_or_library_is_built_again() {
    let project = project_with(&[("own", "plugins: { PLUGIN: [plugin.c] }")]);
    // The test says where the cache keeps its plugin.
    let tells = r#"#include <stdio.h>
        #include <stdlib.h>
        #include <dlfcn.h>
        int test_loads(void) {
            FILE *note = fopen("where", "a");
            fprintf(note, "%s\n", getenv("PLUGIN"));
            fclose(note);
            int (*answer)(void) = dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "answer");
            return answer() != 42;
        }"#;
    project.write("asks.c", tells).write("plugin.c", "int answer(void) { return 42; }\n");
    assert_all(&project, 1, "pass");
    for damaged in [&["library.so"][..], &["0.o", "library.so"], &["0.record", "library.record", "tools.record"]] {
        for library in project.read("where").lines().map(PathBuf::from) {
            damaged.iter().for_each(|name| std::fs::write(library.with_file_name(name), "\x7fELF").unwrap());
        }
        assert_all(&project, 1, "pass");
    }
}
