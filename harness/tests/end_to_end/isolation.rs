//! A test that dies or hangs costs only itself, and a run that is disturbed never ends green or leaves a mess.

use crate::support::{BRIEFLY, EXPLORE, Project, Run, TURNSTILE, assert_holds};
use serde_json::Value;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

#[track_caller]
fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(300), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A negative id names a process group.
fn send(id: i32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    assert_eq!(unsafe { libc::kill(id, signal) }, 0);
}

/// Whatever a run starts works in the project's folder, wherever it is in the process tree by now.
fn processes_in(project: &Project) -> Vec<std::path::PathBuf> {
    let folder = project.path("").canonicalize().unwrap();
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    processes.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&folder))).collect()
}

#[track_caller]
fn assert_no_process_stays(project: &Project) {
    let began = Instant::now();
    while let strays @ [_, ..] = &processes_in(project)[..] {
        assert!(began.elapsed() < Duration::from_secs(20), "still running: {strays:?}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_test_that_ends_its_process_costs_only_itself() {
    let project = Project::with_lib(
        r#"#[test] fn aborts() { eprintln!("last words"); std::process::abort() }
        #[test] fn exits_with_0() { std::process::exit(0) }
        #[test] #[should_panic] fn exits_in_place_of_panicking() { std::process::exit(101) }
        #[test] fn overflows() { fn deeper(n: u64) -> u64 { std::hint::black_box(deeper(n + 1)) + 1 } deeper(0); }
        #[test] fn writes_to_nowhere() { unsafe { (8 as *mut u8).write_volatile(1) } }
        #[test] fn closes_its_descriptors() {
            extern "C" { fn close(descriptor: i32) -> i32; }
            (0..3).for_each(|descriptor| unsafe { close(descriptor); });
        }
        #[test] fn leaves_a_process() { std::process::Command::new("sleep").arg("120").spawn().unwrap(); }
        #[test] fn leaves_a_thread() { std::thread::spawn(|| loop { std::thread::park() }); }
        #[test] fn reads_its_input() { assert_eq!(std::io::stdin().lines().count(), 0) }
        #[test] fn works() {}
        "#,
    );
    let run = project.run(BRIEFLY);
    run.exits(1);
    let deaths = [
        ("aborts", "SIGABRT"),
        ("exits_with_0", "status 0"),
        ("exits_in_place_of_panicking", "status 101"),
        ("overflows", "overflowed its stack"),
        ("writes_to_nowhere", "SIGSEGV"),
    ];
    for (name, cause) in deaths {
        assert_holds(&run.judges(name, "broken").finding(name, "crash")["message"], cause);
    }
    assert_holds(&run.finding("aborts", "crash")["output"], "last words");
    assert_eq!(run.finding("writes_to_nowhere", "crash")["location"]["line"], 5);
    for name in ["closes_its_descriptors", "leaves_a_process", "leaves_a_thread", "reads_its_input", "works"] {
        run.judges(name, "pass");
    }
    assert_no_process_stays(&project);
}

#[test]
fn a_death_that_takes_two_copies_is_a_race() {
    let project = Project::with_lib(TURNSTILE);
    project.append(
        "src/lib.rs",
        r#"
        pub fn enter_or(end: fn() -> !) { if BUSY.swap(true, SeqCst) { end() } BUSY.store(false, SeqCst) }
        #[test] fn aborts() { enter_or(std::process::abort) }
        #[test] fn exits_with_0() { enter_or(|| std::process::exit(0)) }
        #[test] fn parks() { enter_or(|| loop { std::thread::park() }) }
        "#,
    );
    let run = project.run(EXPLORE);
    for (name, kind) in [("aborts", "crash"), ("exits_with_0", "crash"), ("parks", "deadlock")] {
        assert_eq!(run.exits(1).judges(name, "race").finding(name, kind)["engine"], "explore");
    }
}

#[test]
#[ignore = "long"]
fn a_hang_is_a_deadlock_or_a_timeout_and_says_where_the_threads_stand() {
    let project = Project::with_lib(
        r#"#[test] fn locks_twice() {
            let lock = std::sync::Mutex::new(());
            let _guards = (lock.lock(), lock.lock());
        }
        #[test] fn spins() { loop {} }
        #[test] fn polls() { loop { std::thread::sleep(std::time::Duration::from_millis(20)) } }
        #[test] fn works() {}
        "#,
    );
    project.write("suites/gate.yaml", "timeout: 1s\noverrides: [{ test: works, timeout: 60s }]");
    let run = project.run(BRIEFLY);
    run.exits(1).judges("works", "pass");
    assert_no_process_stays(&project);
    for (name, kind, line) in [("locks_twice", "deadlock", 3), ("spins", "timeout", 5), ("polls", "timeout", 6)] {
        let finding = run.judges(name, "broken").finding(name, kind);
        assert_holds(&finding["message"], &format!("thread '{name}'"));
        assert_holds(&finding["message"], &format!("src/lib.rs:{line}"));
        assert_eq!(finding["location"]["line"], line, "{}", run.printed());
    }
    // The pool's own threads are no part of the user's hang.
    run.never_says("rayon");
}

#[test]
#[ignore = "long"]
fn a_flood_of_output_is_cut_to_its_start_and_end() {
    let project = Project::with_lib(
        r#"
        fn flood() { let line = "x".repeat(1 << 20); (0..20).for_each(|_| println!("{line}")) }
        #[test] fn floods() { flood() }
        #[test] fn floods_and_fails() { println!("first words"); flood(); panic!("last words") }
        "#,
    );
    let run = project.run(BRIEFLY);
    run.exits(1).judges("floods", "pass").judges("floods_and_fails", "broken");
    for text in ["first words", "bytes left out", "last words"] {
        assert_holds(&run.finding("floods_and_fails", "panic")["output"], text);
    }
    assert!(run.printed().len() + run.report.to_string().len() < 200_000);
}

#[test]
#[ignore = "long"]
fn a_slow_test_gets_fewer_runs_and_no_false_timeout() {
    // The copies take turns, so a round lasts longer than the timeout although no run alone does.
    let project = Project::with_lib(
        r#"
        static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
        #[test] fn slow() { let _turn = TURN.lock(); std::thread::sleep(std::time::Duration::from_millis(400)) }
        "#,
    );
    let run = project.run("--engine threads --threads 10 --budget 1ms --timeout 3s");
    run.exits(0).judges("slow", "pass").says("it is slow");
    assert_eq!(run.test("slow")["runs"], 10);
}

/// A run that has passed `a_works`, is stuck in `b_waits`, and has yet to reach `c_works`.
struct StuckRun {
    project: Project,
    supervisor: Child,
    test_process: i32,
}

const EARLIER_REPORT: &str = "an earlier report";

impl StuckRun {
    fn start() -> Self {
        let project = Project::with_lib(
            r#"
            #[test] fn a_works() {}
            #[test] fn b_waits() {
                if std::fs::exists("pid").unwrap() { return }
                let mut child = std::process::Command::new("sleep").arg("120").spawn().unwrap();
                std::fs::write("pid.new", std::process::id().to_string()).unwrap();
                std::fs::rename("pid.new", "pid").unwrap();
                child.wait().unwrap();
            }
            #[test] fn c_works() {}
            "#,
        );
        project.write("report.json", EARLIER_REPORT).write("tmp/.keep", "");
        let mut command = project.command(&format!("{BRIEFLY} --jobs 1 --timeout 10min --json report.json"));
        command.env("TMPDIR", project.path("tmp")).process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut supervisor = command.spawn().unwrap();
        wait_until("the test starts", || project.path("pid").exists() || supervisor.try_wait().unwrap().is_some());
        Self { test_process: project.read("pid").parse().unwrap(), project, supervisor }
    }

    fn supervisor_id(&self) -> i32 {
        self.supervisor.id() as i32
    }

    fn end_by(self, id: i32, signal: i32) -> (Project, Run) {
        send(id, signal);
        let output = self.supervisor.wait_with_output().unwrap();
        assert_no_process_stays(&self.project);
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let report = serde_json::from_str(&self.project.read("report.json")).unwrap_or(Value::Null);
        (self.project, Run { code: output.status.code(), stdout, stderr, report })
    }
}

#[track_caller]
fn assert_reports_what_was_done((project, run): (Project, Run)) {
    run.exits(1).says("gate failed").judges("a_works", "pass").judges("b_waits", "error").judges("c_works", "error");
    assert_holds(&run.test("c_works")["reason"], "interrupted");
    assert_eq!(project.path("tmp").read_dir().unwrap().count(), 1, "temporary files were left");
}

#[test]
fn ctrl_c_reports_what_was_done_and_leaves_nothing() {
    let stuck = StuckRun::start();
    let group = -stuck.supervisor_id();
    assert_reports_what_was_done(stuck.end_by(group, libc::SIGINT));
}

#[test]
fn sigterm_reports_what_was_done_and_leaves_nothing() {
    let stuck = StuckRun::start();
    let supervisor = stuck.supervisor_id();
    assert_reports_what_was_done(stuck.end_by(supervisor, libc::SIGTERM));
}

#[test]
fn sigterm_during_the_build_leaves_nothing() {
    let project = Project::with_lib("#[test] fn works() {}");
    let stall = r#"std::fs::write("building", "").unwrap(); std::thread::sleep(std::time::Duration::from_secs(60))"#;
    project.write("build.rs", format!("fn main() {{ {stall} }}"));
    let mut supervisor = project.command("").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the build starts", || project.path("building").exists() || supervisor.try_wait().unwrap().is_some());
    send(supervisor.id() as i32, libc::SIGTERM);
    assert_no_process_stays(&project);
    assert!(!supervisor.wait().unwrap().success());
}

#[test]
fn a_killed_supervisor_leaves_no_process_no_damaged_report_and_no_lock() {
    let stuck = StuckRun::start();
    let supervisor = stuck.supervisor_id();
    let (project, run) = stuck.end_by(supervisor, libc::SIGKILL);
    run.never_says("gate passed");
    assert_eq!(project.read("report.json"), EARLIER_REPORT);
    project.run(BRIEFLY).exits(0);
}

#[test]
fn a_round_that_is_killed_from_outside_is_tried_again() {
    let stuck = StuckRun::start();
    let test_process = stuck.test_process;
    let (_project, run) = stuck.end_by(test_process, libc::SIGKILL);
    run.exits(0).says("SIGKILL").judges("b_waits", "pass").judges("c_works", "pass");
    assert_eq!(run.test("b_waits")["set_aside"][0]["rule"], "killed");
}

#[test]
fn a_killed_launcher_is_started_again() {
    let stuck = StuckRun::start();
    let status = std::fs::read_to_string(format!("/proc/{}/status", stuck.test_process)).unwrap();
    let launcher = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap();
    let (_project, run) = stuck.end_by(launcher, libc::SIGKILL);
    run.exits(0).judges("b_waits", "pass").judges("c_works", "pass");
}

const ONE_GOOD_AND_ONE_BAD: &str = "#[test] fn good() {}\n#[test] fn bad() { panic!() }";

#[test]
fn a_closed_pipe_changes_neither_the_exit_code_nor_the_report() {
    let project = Project::with_lib(ONE_GOOD_AND_ONE_BAD);
    for (filter, code, tests) in [("", 1, 2), ("good", 0, 1)] {
        let (_, pipe) = std::io::pipe().unwrap();
        let mut command = project.command(&format!("{BRIEFLY} --json report.json {filter}"));
        let status = command.stdout(pipe.try_clone().unwrap()).stderr(pipe).status().unwrap();
        assert_eq!(status.code(), Some(code));
        assert_eq!(project.json("report.json")["tests"].as_array().unwrap().len(), tests);
    }
    assert_no_process_stays(&project);
}

#[test]
fn a_report_that_cannot_be_written_is_an_error_and_the_others_are_still_written() {
    let project = Project::with_lib(ONE_GOOD_AND_ONE_BAD);
    for flag in ["--json", "--junit", "--html"] {
        for path in ["/dev/full", "Cargo.toml/report", "src"] {
            let run = project.run(&format!("{BRIEFLY} good {flag} {path}"));
            run.exits(3).says(&format!("cannot write {path}"));
            if flag != "--json" {
                run.judges("good", "pass");
            }
        }
    }
}

#[test]
fn a_write_that_fails_halfway_keeps_the_earlier_report() {
    let project = Project::with_lib(ONE_GOOD_AND_ONE_BAD);
    project.run(&format!("{BRIEFLY} good --json new.json")).exits(0);
    project.write("reports/page.html", EARLIER_REPORT);
    // A limit on the size of files stands in for a disk that fills up.
    let mut command = crate::support::clean_command("sh", &project.path(""));
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" merge new.json --html reports/page.html";
    Run::of(command.args(["-c", script, crate::support::BINARY])).exits(3).says("cannot write");
    assert_eq!(project.read("reports/page.html"), EARLIER_REPORT);
    assert_eq!(project.path("reports").read_dir().unwrap().count(), 1);
}

#[test]
fn two_runs_at_once_in_one_checkout_each_get_their_own_verdict() {
    let project = Project::with_lib(TURNSTILE);
    project.append("Cargo.toml", "[features]\nracy = []\n");
    project.append("src/lib.rs", "#[test] fn enters() { if cfg!(feature = \"racy\") { enter() } }");
    let run = |flags: &str| project.run(&format!("{EXPLORE} --junit shared.xml {flags}"));
    std::thread::scope(|scope| {
        scope.spawn(|| _ = run("").exits(0).judges("enters", "pass"));
        scope.spawn(|| _ = run("--features racy").exits(1).judges("enters", "race"));
        scope.spawn(|| _ = run("--features racy").exits(1).judges("enters", "race"));
    });
    let junit = project.read("shared.xml");
    assert!(junit.matches("<testcase").count() == 1 && junit.trim_end().ends_with("</testsuites>"), "{junit}");
    assert_no_process_stays(&project);
}
