//! The scheduler: what it finds, what it must not, and showing a finding again.

use crate::support::{Project, Run, racehorse_in, repository};

const LOST_UPDATE: &str = r#"
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
pub fn add_one(counter: &AtomicU32) {
    let before = counter.load(SeqCst);
    counter.store(before + 1, SeqCst);
}
#[test]
fn counts() {
    let counter = AtomicU32::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| add_one(&counter));
        add_one(&counter);
    });
    assert_eq!(counter.into_inner(), 2, "an update was lost");
}
"#;

fn explored<'a>(run: &'a Run, name: &str) -> &'a serde_json::Value {
    let found = run.test(name)["findings"].as_array().unwrap().iter().find(|finding| finding["engine"] == "explore");
    found.unwrap_or_else(|| panic!("explore found nothing in {name}\n{}", run.printed()))
}

#[test]
#[ignore = "long"]
fn every_planted_bug_is_a_race_with_a_replay() {
    let run = Run::of(&mut racehorse_in(
        &repository().join("fixtures"),
        "buggy -p races -p runtimes --engine explore --budget 60s",
    ));
    assert_eq!(run.exits(1).tests().len(), 18);
    for name in run.tests().iter().map(|test| test["name"].as_str().unwrap()) {
        assert!(explored(run.judges(name, "race"), name)["replay"].is_string(), "{name}\n{}", run.printed());
    }
    let deadlock = explored(&run, "lock_order::tests::buggy")["message"].as_str().unwrap();
    assert_eq!(
        deadlock.matches("is waiting in").count() + 2 * deadlock.matches("2 threads are waiting in").count(),
        2,
        "{deadlock}"
    );
    assert!(deadlock.contains("BANK[0] at races/src/lock_order.rs"), "{deadlock}");
    assert_eq!(explored(&run, "three_threads::tests::buggy")["schedule"]["copies"], 3);
}

#[test]
#[ignore = "long"]
fn a_lost_update_shrinks_and_its_printed_command_replays_until_it_is_fixed() {
    let project = Project::with_lib(LOST_UPDATE);
    let run = project.run("--engine explore --rounds 200");
    let finding = explored(&run, "counts");
    let schedule = &finding["schedule"];
    assert_eq!(
        (schedule["threads"].as_array().unwrap().len(), &schedule["switches"]),
        (2, &1.into()),
        "{}",
        run.printed()
    );
    let held = schedule["steps"].as_array().unwrap().iter().find(|step| step["held"] == true).unwrap();
    assert!(
        held["location"]["file"] == "src/lib.rs" && [4, 5].contains(&held["location"]["line"].as_u64().unwrap()),
        "{held}"
    );

    let command = run.stdout.lines().find_map(|line| line.trim().strip_prefix("replay: cargo racehorse ")).unwrap();
    for _ in 0..3 {
        let again = project.run(command);
        assert_eq!(&explored(again.exits(1), "counts")["schedule"], schedule);
        assert!(!again.printed().contains("changed"), "{}", again.printed());
    }
    let mut on_one_core = crate::support::clean_command("taskset", &project.path(""));
    let again = Run::of(on_one_core.args(["--cpu-list", "0", crate::support::BINARY]).args(command.split(' ')));
    assert_eq!(&explored(again.exits(1), "counts")["schedule"], schedule);
    project.run(&format!("{command} --debugger env")).exits(1).says("an update was lost");

    project.write(
        "src/lib.rs",
        LOST_UPDATE.replace("    let before", "    for _ in 0..3 { counter.fetch_add(0, SeqCst); }\n    let before"),
    );
    project.run(command).exits(1).says("has changed").says("an update was lost");
    project.write("src/lib.rs", LOST_UPDATE.replace("store(before + 1,", "fetch_add(before.min(0) + 1,"));
    project.run(&format!("{command} --budget 500ms")).exits(0).says("has changed").says("did not show again");

    project.run(&command[..command.len() - 4]).exits(2).says("damaged");
    project.run("replay nonsense").exits(2).says("no replay token");
    Project::with_lib("#[test] fn other() {}").run(command).exits(2).says("not here");
}

#[test]
#[ignore = "long"]
fn one_seed_gives_one_sequence_of_rounds() {
    let project = Project::with_lib(LOST_UPDATE);
    let count = |seed| {
        explored(&project.run(&format!("--engine explore --rounds 150 --seed {seed}")), "counts")["count"].clone()
    };
    let counts = [1, 1, 2, 3, 4].map(count);
    assert!(counts[0] == counts[1] && counts.iter().any(|count| *count != counts[0]), "{counts:?}");
}

#[test]
#[ignore = "long"]
fn time_and_the_kernel_cause_no_false_finding() {
    let project = Project::with_lib(
        r#"
        use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
        use std::thread::{scope, sleep};
        use std::time::{Duration, Instant};
        extern "C" { fn fork() -> i32; fn waitpid(pid: i32, status: *mut i32, options: i32) -> i32; fn _exit(status: i32) -> !; }

        #[test] fn long_sleep_waits_for_a_held_thread() {
            let done = AtomicBool::new(false);
            scope(|s| { s.spawn(|| done.store(true, SeqCst)); sleep(Duration::from_millis(400)); assert!(done.load(SeqCst)); });
        }
        #[test] fn file_times_advance_over_a_sleep() {
            let path = std::env::temp_dir().join(format!("{:?}", std::thread::current().id()));
            let touch = || { std::fs::write(&path, "x").unwrap(); path.metadata().unwrap().modified().unwrap() };
            let before = touch();
            scope(|s| { s.spawn(|| sleep(Duration::from_millis(50))); });
            assert!(touch().duration_since(before).unwrap() > Duration::from_millis(30));
        }
        #[test] fn spins_on_the_clock() {
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(20) {}
            assert!(start.elapsed() < Duration::from_secs(20));
        }
        #[test] fn spins_with_no_yield() {
            let turn = AtomicU32::new(0);
            scope(|s| { s.spawn(|| turn.store(1, SeqCst)); while turn.load(SeqCst) == 0 {} });
            assert_eq!(turn.into_inner(), 1);
        }
        #[test] fn forks() {
            let mut status = 0;
            unsafe { match fork() { 0 => _exit(3), child => waitpid(child, &mut status, 0) } };
            assert_eq!(status, 3 << 8);
        }
        #[test] fn blocks_where_the_scheduler_cannot_see() {
            let path = std::env::temp_dir().join(format!("{:?}", std::thread::current().id()));
            assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
            scope(|s| { s.spawn(|| std::fs::write(&path, "x").unwrap()); assert_eq!(std::fs::read(&path).unwrap(), b"x"); });
        }
        #[test] fn counts_cores() {
            let real = std::process::Command::new("getconf").arg("_NPROCESSORS_ONLN").output().unwrap().stdout;
            extern "C" { fn get_nprocs() -> i32; }
            assert_eq!(String::from_utf8(real).unwrap().trim(), unsafe { get_nprocs() }.to_string());
        }
        "#,
    );
    let run = project.run("--engine explore --rounds 12 --runs 2");
    run.exits(0)
        .says("7 pass")
        .says("blocks_where_the_scheduler_cannot_see: in 12 of 12 rounds, the threads left the scheduler's control");
    assert_eq!(run.test("blocks_where_the_scheduler_cannot_see")["engines"][0]["complete"], false);
}

#[test]
fn a_suite_sets_which_timeouts_are_short() {
    let project = Project::with_lib(
        r#"#[test] fn trusts_a_timeout() {
            let (sender, receiver) = std::sync::mpsc::channel();
            std::thread::spawn(move || sender.send(1));
            receiver.recv_timeout(std::time::Duration::from_secs(10)).unwrap();
        }"#,
    );
    project.run("--engine explore --rounds 100").exits(0);
    project.write("suites/short.yaml", "short_timeout: 10s\n");
    project.run("--engine explore --rounds 100").exits(1).says("Timeout");
}

#[test]
#[ignore = "long"]
fn a_deadlock_shows_beside_a_thread_that_ticks_for_ever() {
    let project = Project::with_lib(
        r#"
        use std::sync::{Mutex, Once};
        static LOCKS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
        #[test] fn crosses() {
            static TICKER: Once = Once::new();
            TICKER.call_once(|| drop(std::thread::spawn(|| loop { std::thread::sleep(std::time::Duration::from_millis(100)) })));
            for first in [0, 1] { let _both = (LOCKS[first].lock(), LOCKS[1 - first].lock()); }
        }"#,
    );
    let run = project.run("--engine explore --budget 60s");
    assert!(run.judges("crosses", "race").finding("crosses", "timeout")["message"].as_str().unwrap().contains("LOCKS"));
}

#[test]
#[ignore = "long"]
fn switches_among_many_threads_use_up_the_step_limit_sooner() {
    let project = Project::with_lib(
        r#"fn meet(threads: usize) {
            let barrier = std::sync::Barrier::new(threads);
            std::thread::scope(|scope| for _ in 0..threads {
                scope.spawn(|| for _ in 0..60_000 / threads { barrier.wait(); });
            });
        }
        #[test] fn few() { meet(4) }
        #[test] fn many() { meet(600) }"#,
    );
    let run = project.run("--engine explore --threads 1 --runs 1 --rounds 1");
    run.exits(0).says("lib/many: in 1 of 1 rounds, the test met the step limit").never_says("lib/few: in 1 of 1");
}
