//! Failures that hide behind another, or behind a name, reach the report. So does what is set aside.

use crate::support::{BRIEFLY, EXPLORE, Project, TURNSTILE, assert_holds};

const HIDDEN: &str = r#"
#[test] fn crashes_after_a_panic() {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) { if HAS_PANICKED.load(SeqCst) && !std::thread::panicking() { std::process::abort() } }
    }
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    let _guard = Guard;
    if let Err(panic) = std::panic::catch_unwind(enter) {
        HAS_PANICKED.store(true, SeqCst);
        std::panic::resume_unwind(panic);
    }
}
#[test] fn meets_poison_beside_a_deliberate_panic() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    drop(LOCK.lock().unwrap());
    std::thread::spawn(|| { let _held = LOCK.lock(); panic!("on purpose") }).join().unwrap_err();
    LOCK.clear_poison();
}
#[test] fn overwrites_the_board() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let board = maps.lines().find(|line| line.contains("racehorse-board")).unwrap();
    let start = usize::from_str_radix(board.split('-').next().unwrap(), 16).unwrap();
    unsafe { (start as *mut u8).add(8).write_bytes(0, 4088) };
}
"#;

#[test]
#[ignore = "long"]
fn no_failure_hides_behind_another() {
    let run =
        Project::with_lib(&format!("{TURNSTILE}{HIDDEN}")).run("--engine explore --threads 2 --runs 2 --budget 500ms");
    run.exits(1).judges("crashes_after_a_panic", "race").finding("crashes_after_a_panic", "crash");
    let name = "meets_poison_beside_a_deliberate_panic";
    assert_holds(&run.finding(name, "panic")["message"], "PoisonError");
    assert_holds(&run.judges("overwrites_the_board", "error").test("overwrites_the_board")["reason"], "overwrote");
}

#[test]
fn a_crate_named_alloc_is_not_taken_for_the_standard_one() {
    let project = Project::with_lib(&format!("{TURNSTILE}#[test] fn enters() {{ enter() }}"));
    project.write("Cargo.toml", project.read("Cargo.toml").replace("subject", "alloc"));
    let run = project.run("--threads 2 --runs 2 --engine explore");
    assert_eq!(run.judges("enters", "race").finding("enters", "panic")["shared"][0]["name"], "alloc::BUSY");
}

#[test]
fn a_library_function_whose_name_starts_like_a_harmless_one_counts_as_sharing() {
    let project = Project::with_lib(
        r#"#[link(name = "memo")] extern "C" { fn memo_count() -> i32; }
        #[test] fn counts() { assert!(unsafe { memo_count() } > 0) }"#,
    );
    project.write("memo.c", "int memo_count(void) { static _Atomic int calls; return ++calls; }");
    let mut compile = crate::support::clean_command("cc", &project.path(""));
    assert!(compile.args(["-shared", "-fPIC", "memo.c", "-o", "libmemo.so"]).status().unwrap().success());
    let folder = project.path("").display().to_string();
    let script = format!(
        r#"fn main() {{ println!("cargo:rustc-link-search={folder}\ncargo:rustc-link-arg=-Wl,-rpath,{folder}") }}"#
    );
    let run = project.write("build.rs", script).run(BRIEFLY);
    assert_eq!(run.exits(0).test("counts")["shares_state"], true);
}

#[test]
fn every_data_race_of_copies_on_a_tests_own_static_is_a_conflict() {
    let project = Project::with_lib(
        "#[test] fn notes_a_call() { unsafe {
            static mut CALLED: bool = false;
            CALLED = false;
            CALLED = true;
            assert!(CALLED);
            CALLED = false;
            assert!(!CALLED);
        } }",
    );
    project.run("--engine explore --rounds 60").judges("notes_a_call", "conflict");
}

#[test]
#[ignore = "long"]
fn a_tests_own_static_is_a_conflict_whichever_thread_touches_it() {
    let project = Project::with_lib(
        r#"
        use std::sync::{LazyLock, mpsc};
        type Job = (fn(), mpsc::Sender<()>);
        static POOL: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
            let (sender, jobs) = mpsc::channel::<Job>();
            std::thread::spawn(move || jobs.iter().for_each(|(job, done)| { job(); done.send(()).unwrap() }));
            sender
        });
        pub fn on_the_pool(job: fn()) {
            let (done, wait) = mpsc::channel();
            POOL.send((job, done)).unwrap();
            wait.recv().unwrap()
        }
        #[test] fn counts_calls() {
            use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
            static CALLS: AtomicU32 = AtomicU32::new(0);
            CALLS.store(0, SeqCst);
            on_the_pool(|| _ = CALLS.fetch_add(1, SeqCst));
            assert_eq!(CALLS.load(SeqCst), 1);
        }"#,
    );
    project.run(EXPLORE).judges("counts_calls", "conflict");
}

#[test]
#[ignore = "long"]
fn a_store_that_only_a_broken_lock_lets_in_is_no_reset() {
    // A macro's steps count as the test's own, so the second copy's store comes before any call.
    let project = Project::with_lib(
        r#"
        use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
        macro_rules! locked { ($lock:expr, $work:block) => {
            while $lock.compare_exchange_weak(false, true, SeqCst, SeqCst) == Err(true) { std::thread::yield_now() }
            $work
            $lock.store(false, SeqCst)
        } }
        #[test] fn excludes() {
            static LOCK: AtomicBool = AtomicBool::new(false);
            static IS_BUSY: AtomicBool = AtomicBool::new(false);
            locked!(LOCK, {
                IS_BUSY.store(true, SeqCst);
                assert!(IS_BUSY.load(SeqCst));
                IS_BUSY.store(false, SeqCst);
            });
        }"#,
    );
    project.run("--engine explore").judges("excludes", "race");
}

#[test]
#[ignore = "long"]
fn a_pairs_failure_counts_against_the_test_that_has_it() {
    let project = Project::with_lib(
        r#"
        use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        use std::sync::Mutex;
        static MODE: AtomicU32 = AtomicU32::new(0);
        #[test] fn changes() { MODE.fetch_add(1, SeqCst); MODE.fetch_sub(1, SeqCst); }
        #[test] fn expects_zero() { assert_eq!(MODE.load(SeqCst), 0) }
        #[test] fn deadlocks_by_itself() {
            MODE.load(SeqCst);
            let (a, b) = (Mutex::new(()), Mutex::new(()));
            std::thread::scope(|scope| {
                scope.spawn(|| drop((a.lock(), b.lock())));
                drop((b.lock(), a.lock()));
            });
        }"#,
    );
    let run = project.run("--engine explore --threads 2 --runs 1 --rounds 100 --pairs");
    run.judges("changes", "pass").judges("deadlocks_by_itself", "race");
    assert_eq!(run.finding("expects_zero", "panic")["with"], "changes");
    let set_aside = run.test("changes")["set_aside"].as_array().unwrap();
    assert!(!set_aside.is_empty() && set_aside.iter().all(|item| item["rule"] == "pair"), "{}", run.printed());
}

#[test]
fn every_report_shows_what_was_set_aside_and_verbose_says_why() {
    let project = Project::with_lib(
        r#"#[test] fn counts_cores() {
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap();
            let is_pinned = !allowed.contains(['-', ',']);
            assert!(!is_pinned || std::thread::available_parallelism().unwrap().get() == 1, "<cores> differ");
        }"#,
    );
    let mut command = project.command(&format!("{BRIEFLY} --verbose --html page.html --junit junit.xml"));
    let run = crate::support::Run::of(
        command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", project.path("step.md")),
    );
    let item = &run.exits(0).judges("counts_cores", "pass").test("counts_cores")["set_aside"][0];
    assert_eq!([&item["rule"], &item["kind"], &item["message"]], ["machine", "panic", "<cores> differ"]);
    assert_eq!(item["location"]["line"], 5);
    run.says("set aside panic at src/lib.rs:5").says("explore round 2").says("the machine excuse holds");
    for file in ["page.html", "junit.xml", "step.md"] {
        let text = project.read(file);
        assert!(text.contains("set aside") && text.contains("made") && !text.contains("<cores>"), "{file}: {text}");
    }
}

#[test]
fn a_refusal_that_a_test_expects_is_no_sign_of_load() {
    let project = Project::with_lib(&format!(
        "{TURNSTILE}#[test] fn falls_back() {{
            std::thread::Builder::new().stack_size(1 << 50).spawn(|| ()).unwrap_err();
            enter();
        }}"
    ));
    project.run("--engine explore --threads 2 --runs 2 --budget 500ms").exits(1).judges("falls_back", "race");
}
