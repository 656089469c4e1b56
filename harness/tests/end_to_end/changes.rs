//! `--changed-since`, on a workspace of five crates in a git repository.

use crate::support::{EXPLORE, Project, Run, TURNSTILE};

/// `left` and `right` depend on `base`, `top` on `left`, and `apart` reads a file of `right`. `base` has a build script.
fn workspace() -> Project {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = \"2\"\nmembers = [\"crates/*\"]\n");
    let members = [
        ("base", None, "pub fn enter() {}"),
        ("left", Some("base"), "pub use base::enter;"),
        ("right", Some("base"), "pub use base::enter;"),
        ("top", Some("left"), "pub use left::enter;"),
        ("apart", None, "pub fn enter() { std::fs::read(\"../right/table.txt\").unwrap(); }"),
    ];
    for (name, dependency, code) in members {
        let dependency = dependency.map(|name| format!("{name}.path = \"../{name}\"\n")).unwrap_or_default();
        let manifest = format!("[package]\nname = \"{name}\"\nedition = \"2021\"\n[dependencies]\n{dependency}");
        project.write(&format!("crates/{name}/Cargo.toml"), manifest);
        project.write(&format!("crates/{name}/src/lib.rs"), format!("{code}\n#[test] fn {name}() {{ enter() }}\n"));
    }
    project.write("crates/right/table.txt", "1").write("crates/top/notes.txt", "some notes");
    project.write("crates/base/build.rs", "fn main() {}").write(".gitignore", "/target\n");
    project.run("list").exits(0);
    ["init -q", "add .", "commit -qm first"].iter().for_each(|arguments| project.git(arguments));
    project
}

fn affected(run: &Run) -> String {
    let names = run.names().into_iter().filter(|name| run.test(name)["unaffected"] != true);
    names.collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "long"]
fn only_the_tests_that_a_change_can_affect_are_run() {
    let project = workspace();
    let stress = |revision: &str| project.run(&format!("--changed-since {revision} {EXPLORE}"));
    stress("HEAD").exits(0).says("5 tests: 5 skipped").says("no change since HEAD").never_says("explore flavor");
    stress("HEAD no_such_test").exits(4);
    stress("nowhere").exits(2).says("`nowhere` names no commit").never_says("shallow");

    project.append("crates/top/src/lib.rs", "// edited\n");
    project.git("commit -qam second");
    let run = stress("HEAD~");
    assert_eq!(affected(run.exits(0).judges("top", "pass").judges("left", "skipped")), "top");

    // The build script was compiled for the plain flavor alone: a copy keeps its time.
    let flavors = std::fs::read_dir(project.path("target/racehorse")).unwrap().flatten();
    let units = flavors.flat_map(|flavor| std::fs::read_dir(flavor.path().join("debug/build"))).flatten().flatten();
    let scripts = units.flat_map(|unit| unit.path().join("build-script-build").metadata());
    let times: Vec<_> = scripts.map(|script| script.modified().unwrap()).collect();
    assert!(times.len() == 2 && times[0] == times[1], "{times:?}");

    // `right` was left out of the last build, and has to be whole in this one.
    let run = project.write("crates/base/src/lib.rs", TURNSTILE);
    let run = run.run(&format!("--changed-since HEAD {EXPLORE}"));
    run.exits(1).judges("left", "race").judges("right", "race").judges("top", "race").judges("apart", "skipped");
    project.git("checkout -q .");

    let expect = |names: &str| {
        assert_eq!(affected(Run::of(project.command("list").env("RACEHORSE_CHANGED_SINCE", "HEAD")).exits(0)), names);
        ["reset -q --hard", "clean -qfd"].iter().for_each(|arguments| project.git(arguments));
    };
    project.write("crates/left/untracked.txt", "");
    expect("left top");
    project.git("mv crates/top/notes.txt crates/right/notes.txt");
    expect("apart right top");
    project.git("rm -q crates/right/table.txt");
    expect("apart right");
    for file in ["outside.txt", "crates/top/.cargo/config.toml", "crates/top/vendored/Cargo.toml"] {
        project.write(file, "");
        expect("apart base left right top");
    }
    project.git("update-index --assume-unchanged crates/top/notes.txt");
    expect("top");

    project.git(&format!("clone -q --depth 1 file://{} clone", project.path("").display()));
    project.run("--changed-since HEAD~ --manifest-path clone/Cargo.toml").exits(2).says("this clone is shallow");
}

#[test]
fn it_needs_a_repository() {
    Project::with_lib("").run("--changed-since HEAD").exits(2).says("--changed-since needs a git repository");
}
