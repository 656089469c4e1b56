//! Another crate with racehorse as a dev-dependency, under `cargo test` and nextest.

mod support;
use std::path::Path;
use support::{Project, Run, clean_command, repository};

const SUBJECT: &str = r#"
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
static LAST: AtomicU32 = AtomicU32::new(0);
pub fn bump() -> bool { let before = LAST.load(SeqCst); LAST.swap(before + 1, SeqCst) == before }
#[test] fn racy() { assert!(bump(), "an update was lost") }
#[test] fn sound() { assert_eq!(1 + 1, 2) }
#[test] #[ignore = "slow"] fn ignored() { assert_eq!(1 + 1, 2) }
#[cfg(feature = "extra")] #[test] fn with_extra() { assert_eq!(1 + 1, 2) }
"#;

fn cargo(project: &Project, arguments: &str) -> Run {
    let mut cargo = clean_command(env!("CARGO"), &project.path(""));
    // With our own target folder, profiles and lock file, most of racehorse's dependencies are already built.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    Run::of(cargo.args(arguments.split(' ')).env("CARGO_TARGET_DIR", target))
}

#[test]
fn the_gate_turns_red_and_green_as_its_lists_say() {
    let project = Project::with_lib(SUBJECT);
    let workspace = std::fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let profiles = &workspace[workspace.find("[profile.").unwrap()..];
    let additions = format!(
        "[features]\nextra = []\n[dev-dependencies]\nracehorse = {{ path = {:?} }}\n[[test]]\nname = \"stress\"\nharness = false\n{profiles}",
        repository().join("harness")
    );
    project.write("Cargo.toml", project.read("Cargo.toml") + &additions);
    project.write("Cargo.lock", std::fs::read(repository().join("Cargo.lock")).unwrap());
    project.write("tests/stress.rs", "fn main() -> std::process::ExitCode { racehorse::main() }\n");
    let settings = "engines: [explore]\nrounds: 60\n";
    project.write("suites/gate.yaml", settings);

    let red = cargo(&project, "test --test stress");
    red.exits(101)
        .judges("racy", "race")
        .says("an update was lost")
        .says("1 passed; 1 failed; 1 ignored")
        .says("cargo racehorse replay rh1");
    assert!(!red.printed().contains("harness = false"), "{}", red.printed());
    cargo(&project, "test --test stress -- --exact sound nothing --no-capture")
        .exits(0)
        .says("1 passed; 0 failed; 0 ignored; 0 measured; 2 filtered out");
    cargo(&project, "test --test stress -- --ignored").exits(0).judges("ignored", "pass");
    cargo(&project, "test --test stress -- --skip racy --include-ignored -q").exits(0).says("2 passed");
    cargo(&project, "test --test stress --features extra -- with_extra")
        .exits(0)
        .judges("with_extra", "pass")
        .says("features: extra");
    let listed = cargo(&project, "test --test stress -- --list --format terse");
    assert_eq!(
        listed.stdout,
        ["ignored", "racy", "sound"].map(|name| format!("gate/subject/lib/{name}: test\n")).concat()
    );

    let has_nextest =
        cargo(&project, "nextest --version").code == Some(0) || std::env::var_os("RACEHORSE_TEST_EVERYTHING").is_some();
    if has_nextest {
        let red = cargo(&project, "nextest run --test stress --no-fail-fast");
        red.exits(100).says("1 passed, 1 failed, 1 skipped").judges("racy", "race").judges("sound", "pass");
    }
    project.write("suites/gate.yaml", format!("{settings}xfail: [racy]\nskip: [sound]\n"));
    cargo(&project, "test --test stress").exits(0).judges("racy", "xfail").judges("sound", "skipped");
    if has_nextest {
        cargo(&project, "nextest run --test stress").exits(0).says("1 passed, 2 skipped");
    }
    project.write("suites/gate.yaml", "thraeds: 2\n");
    cargo(&project, "test --test stress").exits(101).says("did you mean `threads`?");
}
