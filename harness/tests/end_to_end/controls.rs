//! What the controls may explain away, and what they may not.

use crate::support::{Project, Run};

const MEET: &str = r#"
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
/// True if another copy is in here at the same time. It waits for one, so the overlap needs no luck.
fn meets_a_copy(inside: &AtomicU32) -> bool {
    inside.fetch_add(1, SeqCst);
    std::thread::sleep(std::time::Duration::from_millis(40));
    let met = inside.load(SeqCst) > 1;
    std::thread::sleep(std::time::Duration::from_millis(10));
    inside.fetch_sub(1, SeqCst);
    met
}
"#;

#[test]
fn a_race_that_spoils_a_file_for_good_stays_a_race() {
    let test = r#"#[test] fn saves() {
        static INSIDE: AtomicU32 = AtomicU32::new(0);
        if meets_a_copy(&INSIDE) { std::fs::write("torn", "").unwrap() }
        assert!(std::fs::read("torn").is_err());
    }"#;
    let run = Project::with_lib(&format!("{MEET}{test}")).run("--engine threads --threads 4 --runs 2 --rounds 2");
    run.exits(1).judges("saves", "race").says("it fails alone too");
}

#[test]
#[ignore = "long"]
fn a_late_repeat_does_not_explain_a_different_failure() {
    let test = r#"#[test] fn both() {
        static INSIDE: AtomicU32 = AtomicU32::new(0);
        static USES: AtomicU32 = AtomicU32::new(0);
        assert!(!meets_a_copy(&INSIDE), "two are inside");
        assert!(USES.fetch_add(1, SeqCst) < 5, "used up");
    }"#;
    let run = Project::with_lib(&format!("{MEET}{test}")).run("--engine explore --threads 4 --runs 2 --rounds 3");
    run.exits(1).says("two are inside").says("used up");
}

#[test]
fn output_is_unrepeatable_only_if_it_comes_at_one_repeat() {
    let project = Project::with_lib(
        r#"
        use std::hash::BuildHasher;
        use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        #[test] fn at_the_fourth_run() {
            static RUNS: AtomicU32 = AtomicU32::new(0);
            if RUNS.fetch_add(1, SeqCst) == 3 { println!("overdrawn") }
        }
        #[test] fn now_and_then() {
            if std::hash::RandomState::new().hash_one(1) % 8 == 0 { println!("overdrawn") }
        }"#,
    );
    project.write("suites/gate.yaml", "sources: [{ fail_on_output: [overdrawn] }]");
    let run = project.run("--engine threads --runs 200 --rounds 1");
    run.judges("at_the_fourth_run", "unrepeatable").says("fails at run 4").judges("now_and_then", "broken");
}

#[test]
fn a_test_that_fails_only_in_a_clean_checkout_is_broken() {
    let project = Project::with_lib(
        r#"#[test] fn needs_what_it_leaves() {
            let was_there = std::path::Path::new("snapshot").exists();
            std::fs::write("snapshot", "").unwrap();
            assert!(was_there);
        }"#,
    );
    project.run("--rounds 1").exits(1).judges("needs_what_it_leaves", "broken");
}

#[test]
#[ignore = "long"]
fn our_own_workers_do_not_fail_each_other_over_a_port() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let project = Project::with_lib(&format!(
        r#"
        fn serve() {{
            static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let _turn = TURN.lock();
            let _listener = std::net::TcpListener::bind("127.0.0.1:{port}").unwrap();
            std::thread::spawn(|| std::thread::sleep(std::time::Duration::from_millis(200))).join().unwrap();
        }}
        #[test] fn first() {{ serve() }}
        #[test] fn second() {{ serve() }}"#
    ));
    project.run("--jobs 2 --threads 2 --runs 1 --rounds 1").exits(0).says("2 pass");
}

#[test]
fn random_names_left_by_an_earlier_run_are_no_finding() {
    let project = Project::with_lib(
        r#"#[test] fn keeps_its_folder() {
            use std::hash::BuildHasher;
            std::fs::create_dir(format!("target/kept-{}", std::hash::RandomState::new().hash_one(1))).unwrap();
        }"#,
    );
    for _ in 0..2 {
        project.run("--rounds 5 --threads 2 --runs 2").exits(0).judges("keeps_its_folder", "pass");
    }
}

#[test]
fn a_skip_code_that_only_copies_get_is_a_race() {
    let project = Project::empty();
    let source = "#include <stdatomic.h>\nstatic atomic_int busy;\n\
        int test_probe(void) { if (atomic_exchange(&busy, 1)) return 77; busy = 0; return 0; }\n";
    project.write("probe.c", source);
    project.write("suites/gate.yaml", "sources: [{ library: { sources: [../probe.c], codes: { 77: skip } } }]");
    project.run(crate::support::EXPLORE).exits(1).judges("test_probe", "race");
}

#[test]
fn pinning_a_thread_to_a_made_up_core_works_under_the_scheduler() {
    let project = Project::with_lib(
        r#"
        extern "C" {
            fn sched_getaffinity(pid: i32, size: usize, set: *mut u64) -> i32;
            fn sched_setaffinity(pid: i32, size: usize, set: *const u64) -> i32;
        }
        #[test] fn pins_to_its_last_core() {
            let mut set = [0u64; 16];
            unsafe { sched_getaffinity(0, 128, set.as_mut_ptr()) };
            set[0] = 1 << set[0].ilog2();
            assert_eq!(unsafe { sched_setaffinity(0, 128, set.as_ptr()) }, 0);
        }"#,
    );
    let run = Run::of(&mut project.command("--engine explore --rounds 3"));
    assert_eq!(run.exits(0).test("pins_to_its_last_core")["engines"][0]["complete"], true, "{}", run.printed());
}
