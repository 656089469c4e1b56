//! The example suites for C and C++ libraries.

use crate::support::native::{assert_at, assert_not_checked, is_installed, succeeds};
use crate::support::{Project, Run, assert_holds, repository};
use serde_json::Value;
use std::process::Command;

/// A suite of the repository, without the list that excuses its planted bugs.
fn without_xfail(suite: &str) -> Project {
    let text = std::fs::read_to_string(repository().join(format!("suites/{suite}.yaml"))).unwrap();
    let project = Project::empty();
    project.write(&format!("suites/{suite}.yaml"), text.split_once("\nxfail:").unwrap().0);
    std::os::unix::fs::symlink(repository().join("fixtures"), project.path("fixtures")).unwrap();
    project
}

#[test]
fn a_shared_printer_is_a_race_and_a_leak_is_broken() {
    let run = without_xfail("ir-context").run("--engine explore buggy/library/test_text_");
    run.exits(1).judges("test_text_prints", "race").judges("test_text_refuses_half_a_sum", "broken");
    assert_at(run.finding("test_text_refuses_half_a_sum", "check"), "leaks.c", 6);
}

#[test]
fn a_lost_update_in_a_plugin_is_a_race() {
    let run = without_xfail("plugin-allocator").run("--engine explore buggy/ power/");
    run.exits(1).judges("test_two_threads_record_one_block", "race");
    run.judges("test_second_stream_unrecorded", "broken").judges("test_second_stream_recorded", "pass");
    assert_holds(&run.finding("test_second_stream_unrecorded", "output")["message"], "missing record_stream");
    assert_holds(&run.test("power_blocks_suit_vector_loads")["reason"], "requires arch powerpc64");
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_static_job_parameters_are_a_race() {
    let run = without_xfail("device-probe").run("--engine explore buggy/");
    run.exits(1).judges("check_echo_v2", "race").judges("check_second_device", "race");
}

#[test]
#[ignore = "long"]
fn a_path_without_the_lock_is_a_race_that_replays_with_source_lines() {
    let project = without_xfail("resource-registry");
    let run = project.run("--engine explore buggy/library/test_buffer_ids");
    let id = |mode| format!("resource-registry/buggy/library/test_buffer_ids_are_not_reused@REGISTRY_MODE={mode}");
    run.exits(1).judges(&id("caching"), "race").judges(&id("direct"), "pass");

    let finding = &run.test(&id("caching"))["findings"][0];
    let steps = finding["schedule"]["steps"].as_array().unwrap();
    let is_the_bug = |step: &&Value| step["held"] == true && step["source"].to_string().contains("bytes_in_use_");
    let held = steps.iter().find(is_the_bug).unwrap_or_else(|| panic!("{}", run.printed()));
    assert_holds(&held["location"]["file"], "registry.cpp");

    let command = finding["command"].as_str().unwrap();
    run.says(command);
    for _ in 0..3 {
        project
            .run(command.strip_prefix("cargo racehorse ").unwrap())
            .exits(1)
            .says(finding["message"].as_str().unwrap().lines().next().unwrap());
    }
}

#[test]
fn the_memory_gate_has_a_race_a_conflict_and_a_source_that_is_too_heavy() {
    let run = without_xfail("memory-gate").run("--engine explore buggy heavy");
    run.exits(1).judges("admission::buggy", "race").judges("device_choice::buggy", "conflict");
    run.judges("heavy::an_admitted_model_fits", "skipped");
    let heavy = run.test("heavy::an_admitted_model_fits");
    assert_holds(&heavy["reason"], "requires 2.0 TiB of memory, and this machine has ");
    assert_eq!(heavy["runs"], 0);
}

#[test]
#[ignore = "long"]
fn sqlite_races_only_without_its_mutex() {
    let probe = Project::empty();
    probe.write("probe.c", "#include <sqlite3.h>\n");
    if !is_installed("libsqlite3-dev", succeeds(Command::new("cc").arg("-E").arg(probe.path("probe.c")))) {
        return;
    }
    let folder = repository().join("fixtures/native/sqlite");
    let run = Run::of(&mut crate::support::racehorse_in(&folder, "--suite suite.yaml --engine explore --rounds 100"));
    let id = |mode| format!("suite/shared_connection/library/test_insert@SQLITE_MODE={mode}");
    run.exits(1).judges(&id("no-mutex"), "race").judges(&id("serialized"), "pass");
    assert_not_checked(&run, "sqlite3");
}
