//! A schedule is short, and shows the step that decides its failure. fixtures/schedules holds the subjects.

use crate::schedules::{UNTIL_FOUND, run};
use crate::support::{Project, Run};
use serde_json::Value;

fn find(filter: &str) -> Run {
    run(&format!("{filter} --threads 1 --runs 1 {UNTIL_FOUND}"))
}

/// Each as `THREAD: OPERATION: SOURCE ^ REMARK`.
fn rows(run: &Run, name: &str, kind: &str) -> Vec<String> {
    let mut findings = run.test(name)["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["kind"] == kind && finding["schedule"].is_object());
    let rows = finding.unwrap_or_else(|| panic!("{name}\n{}", run.printed()))["schedule"]["steps"].as_array().unwrap();
    let line = |row: &Value| {
        let [thread, operation, source, remark] =
            ["thread", "operation", "source", "remark"].map(|key| row[key].as_str().unwrap_or_default());
        format!("{thread}: {operation}: {source} ^ {remark}")
    };
    rows.iter().map(line).collect()
}

/// Each pattern is a list of parts with `*` between them, and has to match a later row than the one before.
#[track_caller]
fn assert_in_order(run: &Run, name: &str, kind: &str, patterns: &[&str]) {
    let rows = rows(run, &format!("deciding::{name}"), kind);
    let mut rest = rows.iter();
    for pattern in patterns {
        let is_found = rest.any(|row| pattern.split('*').all(|part| row.contains(part)));
        assert!(is_found, "{name} lacks `{pattern}`\n{}", rows.join("\n"));
    }
}

#[test]
#[ignore = "long"]
fn a_write_that_is_still_pending_at_the_read_is_shown() {
    const PENDING: &str = "^ this write was still pending at the read";
    let found = find("deciding::unflushed_file deciding::late_");
    assert_in_order(
        &found,
        "unflushed_file",
        "panic",
        &["read from $TMPDIR/", &format!("write to $TMPDIR/*{PENDING}")],
    );
    assert_in_order(
        &found,
        "late_write_to_a_file",
        "panic",
        &["read from $TMPDIR/", &format!("file.write_all*{PENDING}")],
    );
    assert_in_order(&found, "late_store", "panic", &["copy 1: load", &format!("thread 1: store*{PENDING}")]);
    run("deciding::flushed_file --engine explore --threads 2 --runs 1 --rounds 30").exits(0);
}

#[test]
fn a_notification_that_nobody_hears_and_a_drop_are_shown() {
    let found = find("deciding::lost_ deciding::closed_ deciding::last_ deciding::freed_");
    let lost = ["notify_one*no thread is waiting yet", "copy 1: wait"];
    assert_in_order(&found, "lost_notification", "deadlock", &lost);
    assert_in_order(&found, "closed_channel", "panic", &["thread 1: *drop Receiver", "send(2)", "fails"]);
    assert_in_order(&found, "closed_socket", "panic", &["thread 1: *close a socket", "write to a socket", "fails"]);
    assert_in_order(&found, "last_owner_dropped", "panic", &["thread 1: *drop Arc", "upgrade", "fails"]);
    let freed = ["thread 1: free: *from_raw", "thread 1: store", "copy 1: read*comes after the free"];
    assert_in_order(&found, "freed_in_use", "use-after-free", &freed);
}

#[test]
fn a_schedule_ends_at_the_thread_that_really_panicked() {
    let found = find("deciding::relayed_");
    for (name, thread) in [("join", "thread 1"), ("scope", "thread 1"), ("a_task", "task 1")] {
        let rows = rows(&found, &format!("deciding::relayed_by_{name}"), "panic");
        let last = rows.last().unwrap();
        assert!(
            last.starts_with(&format!("copy 1 {thread}: fails (panic)")) && last.contains("half done"),
            "{rows:#?}"
        );
    }
}

#[test]
fn a_schedule_with_many_switches_fits_a_screen_in_every_report() {
    let project = Project::with_lib(
        r#"
        use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        #[test] fn takes_turns() {
            let (last, handovers) = (AtomicU32::new(0), AtomicU32::new(0));
            let work = |me| for _ in 0..60 {
                if last.swap(me, SeqCst) != me { handovers.fetch_add(1, SeqCst); }
            };
            std::thread::scope(|scope| { scope.spawn(|| work(1)); work(2) });
            assert!(handovers.into_inner() < 32, "the threads kept taking turns");
        }"#,
    );
    let found = project.run(&format!("--threads 1 --runs 1 {UNTIL_FOUND} --html page.html --junit junit.xml"));
    let rows = rows(found.exits(1), "takes_turns", "panic");
    let schedule = &found.finding("takes_turns", "panic")["schedule"];
    let [switches, left_out] = ["switches", "switches_left_out"].map(|key| schedule[key].as_u64().unwrap());
    assert!(switches >= 29 && left_out > 0 && left_out < switches, "{schedule}");
    assert!(rows.len() <= 20 && rows.last().unwrap().contains("fails (panic)"), "{rows:#?}");
    for view in [found.stdout.clone(), project.read("page.html"), project.read("junit.xml")] {
        assert!(view.contains(&format!("with the first {left_out} switches")), "{view}");
        assert!(view.matches("held back").count() <= 10, "{view}");
    }
}
