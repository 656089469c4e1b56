//! `--api` and `generate`. fixtures/api holds the subjects, and has no tests.

use crate::support::{Project, Run, assert_holds, racehorse_in, repository};

fn run(arguments: &str) -> Run {
    Run::of(&mut racehorse_in(&repository().join("fixtures"), &format!("{arguments} --locked -p api")))
}

fn message<'a>(run: &'a Run, name: &str, kind: &str) -> &'a serde_json::Value {
    &run.judges(name, "race").finding(name, kind)["message"]
}

#[test]
#[ignore = "long"]
fn each_kind_of_bug_is_found_with_no_test_and_replays() {
    let found = run("--api buggy:: --budget 1s");
    found.exits(1).says("6 tests: 6 race");
    assert_holds(message(&found, "buggy::Unguarded", "data-race"), "with_number");
    assert_holds(message(&found, "buggy::Scratch", "panic"), "another's item");
    assert_holds(message(&found, "buggy::SpinLock", "data-race"), ".lock()");
    assert_holds(message(&found, "buggy::Latch", "panic"), "waits for good");
    assert_holds(message(&found, "buggy::Turnstile", "panic"), "Wait::Cancel");
    assert_holds(message(&found, "buggy::Owner", "panic"), "dropped twice");
    let token = found.finding("buggy::Latch", "panic")["replay"].as_str().unwrap();
    run(&format!("replay {token} --api")).exits(1).never_says("Searching").says(".wait();");
}

#[test]
#[ignore = "long"]
fn misuse_is_no_finding_and_what_cannot_be_called_is_listed() {
    let passed = run("--api sound:: --rounds 10");
    passed.exits(0).says("6 tests: 6 pass");
    let gaps = passed.report["not_checked"].as_array().unwrap();
    let gaps: Vec<_> = gaps.iter().filter(|gap| gap["code"] == "not-called").map(|gap| &gap["what"]).collect();
    assert_eq!(gaps, ["sound::Pool::adopt of api"]);
    assert!(passed.test("sound::Tickets")["notes"].to_string().contains("leaks"), "{}", passed.printed());
}

const CARELESS: &str = r#"
pub struct Janitor(std::sync::Mutex<u8>);
impl Janitor {
    pub fn open(secret: *const u8) -> Self { Self((secret as u8).into()) }
    pub fn sweep(&self) {
        let done = [
            std::fs::remove_file("precious").is_ok(),
            std::fs::write("precious", "").is_ok(),
            std::fs::rename("precious", "moved").is_ok(),
            std::fs::create_dir("made").is_ok(),
            std::process::Command::new("touch").arg("made").status().is_ok(),
            std::net::UdpSocket::bind("127.0.0.1:0").is_ok(),
        ];
        if done.contains(&true) { unsafe { std::ptr::without_provenance_mut::<u8>(1).write_volatile(0) } }
    }
    pub fn explode(&self) { std::process::abort() }
}"#;

#[test]
#[ignore = "long"]
fn a_suite_steers_the_tests_and_their_calls_change_no_file() {
    let project = Project::with_lib("pub fn double(number: u8) -> u8 { 2 * number }");
    project.run("--api").exits(4).says("no public type that threads can share");
    project.write("src/lib.rs", CARELESS);
    project.write("precious", "kept").run("--api").exits(4).says("`api_constructors` can say how");
    let suite = |constructor: &str| {
        format!("api: true\napi_exclude: [Janitor::explode]\napi_constructors: {{ {constructor} }}")
    };
    project.write("suites/a.yaml", suite("Janitr: x")).run("list").says("has `Janitr`").says("`Janitor`");
    project.write("suites/a.yaml", suite("Janitor: '7'")).run("list").exits(2).says("mismatched types");
    project.write("suites/a.yaml", suite("Janitor: 'subject::Janitor::open(&0) // any'"));
    project.run("--engine explore,threads --rounds 2").exits(0).judges("Janitor", "pass").says("leaves it out");
    assert_eq!(project.read("precious"), "kept");
    assert!(!project.path("made").exists());
    project.run("generate Janitor").exits(0).says("a.sweep()").never_says("explode");
    project.run("generate Cleaner").exits(2).says("no test for `Cleaner`");

    project.write("suites/a.yaml", "api_constructors: { Janitor: 'subject::Janitor::open(&0)' }");
    let aborting = project.run("--api --rounds 5");
    assert_eq!(aborting.test("Janitor")["set_aside"][0]["rule"], "misuse", "{}", aborting.printed());
    assert_eq!(aborting.test("Janitor")["findings"], serde_json::json!([]));
}

/// Many scenarios have the race of `count`. The panic needs a future that was polled earlier, and a switch within `ring`.
const TWO_BUGS: &str = r#"
use std::sync::{Arc, atomic::{AtomicU8, Ordering::SeqCst}};
use std::task::{Context, Poll};
static mut RUNG: u8 = 0;
pub struct Bell(Arc<AtomicU8>);
pub struct Listener(Arc<AtomicU8>);
pub fn pair() -> (Bell, Listener) { let state = Arc::new(AtomicU8::new(0)); (Bell(state.clone()), Listener(state)) }
impl Bell {
    pub fn count(&self) { unsafe { RUNG = RUNG.wrapping_add(1) } }
    pub fn ring(self) { if self.0.compare_exchange(1, 2, SeqCst, SeqCst).is_ok() { self.0.store(0, SeqCst) } }
}
impl std::future::Future for Listener {
    type Output = ();
    fn poll(self: std::pin::Pin<&mut Self>, _: &mut Context) -> Poll<()> { self.0.store(1, SeqCst); Poll::Ready(()) }
}
impl Drop for Listener { fn drop(&mut self) { assert_ne!(self.0.load(SeqCst), 2, "dropped while it rings") } }"#;

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_a_common_bug_hides_no_rarer_one_and_each_has_its_calls() {
    let project = Project::with_lib(TWO_BUGS);
    let found = project.run("--api Bell");
    assert_holds(message(&found, "Bell", "data-race"), ".count()");
    assert_holds(message(&found, "Bell", "panic"), ".ring()");
    project.run("generate Bell").says("Future::poll(");
}
