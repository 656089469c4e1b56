//! Another crate with racehorse as a dev-dependency, under `cargo test` and nextest.

use crate::support::{Project, Run, assert_holds, clean_command, repository};
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

const SUBJECT: &str = r#"
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
static LAST: AtomicU32 = AtomicU32::new(0);
pub fn bump() -> bool { let before = LAST.load(SeqCst); LAST.swap(before + 1, SeqCst) == before }
#[test] fn racy() { assert!(bump(), "an update was lost") }
#[test] fn sound() { assert_eq!(1 + 1, 2) }
#[test] #[ignore = "slow"] fn ignored() { assert_eq!(1 + 1, 2) }
#[cfg(feature = "extra")] #[test] fn with_extra() { assert!(!helper::IS_LOUD, "the helper is loud") }
"#;

fn cargo_command(project: &Project, arguments: &str) -> Command {
    let mut cargo = clean_command(env!("CARGO"), &project.path(""));
    // With our own target folder, profiles and lock file, most of racehorse's dependencies are already built.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    cargo.args(arguments.split(' ')).env("CARGO_TARGET_DIR", target);
    cargo
}

fn cargo(project: &Project, arguments: &str) -> Run {
    Run::of(&mut cargo_command(project, arguments))
}

/// Every line has to be an event.
fn events(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn check_json_output(project: &Project) {
    let run = cargo(project, "test --test stress -- -Z unstable-options --format=json --report-time --show-output");
    let all = events(run.exits(101));
    assert_eq!(all[0], json!({ "type": "suite", "event": "started", "test_count": 3 }));
    let of = |name: &str| -> Vec<_> {
        all.iter().filter(|event| event["name"] == format!("gate/subject/lib/{name}")).collect()
    };
    for (name, outcome) in [("racy", "failed"), ("sound", "ok"), ("ignored", "ignored")] {
        assert_eq!(of(name).iter().map(|event| &event["event"]).collect::<Vec<_>>(), ["started", outcome]);
    }
    assert_holds(&of("racy")[1]["stdout"], "an update was lost");
    assert_holds(&of("ignored")[1]["message"], "slow");
    assert!(of("sound")[1]["exec_time"].is_f64());
    let last = all.last().unwrap();
    assert_eq!(json!([last["event"], last["passed"], last["failed"], last["ignored"]]), json!(["failed", 1, 1, 1]));

    let listed = events(&cargo(project, "test --test stress -- -Zunstable-options --format json --list ignored"));
    assert_eq!(
        json!([listed[1]["event"], listed[1]["ignore"], listed[1]["start_line"]]),
        json!(["discovered", true, 7])
    );
}

/// A gap of one test fails that test. A gap of the build has no line of its own, and fails the whole program.
fn check_deny(project: &Project, has_nextest: bool) {
    let once = "#[test] fn once() { assert_eq!(LAST.fetch_add(1, SeqCst), 0) }";
    project.append("src/lib.rs", &format!("/// ```\n/// subject::bump();\n/// ```\npub struct Documented;\n{once}\n"));
    project.write("suites/gate.yaml", "rounds: 2\nskip: [racy]\ndeny: [fewer-copies]\n");
    cargo(project, "test --test stress").exits(101).says("1 passed; 1 failed").says("`deny` has `fewer-copies`");
    let sound = |runner: &str| Run::of(cargo_command(project, runner).arg("sound").env("RACEHORSE_DENY", "doctests"));
    sound("test --test stress").exits(101).says("`deny` has `doctests`");
    if has_nextest {
        let red = cargo(project, "nextest run --test stress --no-fail-fast");
        red.exits(100).says("1 passed, 1 failed").says("`deny` has `fewer-copies`");
        assert_eq!(red.test("once")["denied"][0]["code"], "fewer-copies");
        sound("nextest run --test stress").exits(100).says("`deny` has `doctests`");
    }
}

/// Starts copies of the test's executable from the places where cargos of other ages would put it.
fn check_other_layouts(project: &Project) {
    let built = cargo(project, "test --test stress --features extra --no-run --message-format=json");
    let artifact = events(&built).into_iter().find(|event| event["target"]["name"] == "stress").unwrap();
    let start_from = |path: &str, stated: &str| {
        std::fs::create_dir_all(project.path(path).parent().unwrap()).unwrap();
        std::fs::copy(artifact["executable"].as_str().unwrap(), project.path(path)).unwrap();
        let mut test = clean_command(project.path(path).to_str().unwrap(), &project.path(""));
        test.env("CARGO_MANIFEST_DIR", project.path("")).env("RACEHORSE_CARGO_FLAGS", stated);
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        Run::of(test.env("CARGO_TARGET_DIR", target).arg("with_extra"))
    };
    let unit = "elsewhere/debug/build/subject/0123";
    let in_new_layout = format!("{unit}/out/stress-0123");
    start_from(&in_new_layout, "").exits(101).says("cannot tell the features").says("RACEHORSE_CARGO_FLAGS");
    let fingerprint = json!({ "features": r#"["extra"]"#, "declared_features": r#"["extra"]"# });
    project.write(&format!("{unit}/fingerprint/test-stress.json"), fingerprint.to_string());
    start_from(&in_new_layout, "").exits(0).judges("with_extra", "pass");
    start_from("elsewhere/stress", "").exits(101).says("cannot tell the profile");
    start_from("elsewhere/stress", "--features extra").exits(0).judges("with_extra", "pass");
}

#[test]
fn on_a_system_without_a_port_one_ignored_test_says_why() {
    // Without its build script and its dependencies, the library compiles as it does there.
    let project = Project::empty();
    project.write("stress.rs", "fn main() -> std::process::ExitCode { racehorse::main() }");
    let rustc = |arguments: &str| {
        let mut rustc = clean_command("rustc", &project.path(""));
        rustc.args(["--edition=2024", "-Dwarnings"]).args(arguments.split(' '));
        rustc
    };
    Run::of(rustc("--crate-name=racehorse --crate-type=lib").arg(repository().join("harness/src/lib.rs"))).exits(0);
    Run::of(&mut rustc("stress.rs --extern=racehorse=libracehorse.rlib")).exits(0);
    let run = |arguments: &str| Run::of(Command::new(project.path("stress")).args(arguments.split_whitespace()));
    for arguments in ["", "--include-ignored --test-threads 2"] {
        run(arguments)
            .exits(0)
            .says("racehorse ... ignored, nothing was stressed")
            .says("0 passed; 0 failed; 1 ignored");
    }
    run("another_test").exits(0).says("0 ignored; 0 measured; 1 filtered out");
    assert_eq!(run("--list --format terse --ignored").stdout, "racehorse: test\n");
    assert_holds(&events(&run("-Zunstable-options --format json"))[2]["message"], "Linux only");
    assert_eq!(events(&run("--list --format=json"))[1]["ignore"], true);
}

#[test]
#[ignore = "long"]
fn the_gate_turns_red_and_green_as_its_lists_say() {
    let project = Project::with_lib(SUBJECT);
    let workspace = std::fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    // racehorse itself is compiled again here, which is far quicker without optimisation.
    let profiles = workspace[workspace.find("[profile.").unwrap()..].replace("racehorse.opt-level = 1", "");
    let additions = format!(
        "[features]\nextra = []\n[dev-dependencies]\nhelper.path = \"helper\"\nracehorse = {{ path = {:?} }}\n[[test]]\nname = \"stress\"\nharness = false\n{profiles}",
        repository().join("harness")
    );
    project.write("Cargo.toml", project.read("Cargo.toml") + &additions);
    project.write("Cargo.lock", std::fs::read(repository().join("Cargo.lock")).unwrap());
    project.write("helper/Cargo.toml", "[package]\nname = \"helper\"\nedition = \"2021\"\n[features]\nloud = []\n");
    project.write("helper/src/lib.rs", r#"pub const IS_LOUD: bool = cfg!(feature = "loud");"#);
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
    cargo(&project, "test --test stress -Fextra,helper/loud -- with_extra").exits(101).says("the helper is loud");
    check_json_output(&project);
    check_other_layouts(&project);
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
    check_deny(&project, has_nextest);
    project.write("suites/gate.yaml", "thraeds: 2\n");
    cargo(&project, "test --test stress").exits(101).says("did you mean `threads`?");
}
