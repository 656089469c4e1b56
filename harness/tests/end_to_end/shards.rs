//! `--partition` and `merge`.

use crate::reports::{EVERY_VERDICT, Views, native_project, project_of_every_verdict};
use crate::support::{BRIEFLY, EXPLORE, Project, Run};
use serde_json::Value;
use std::collections::BTreeMap;

fn verdicts_by_id(run: &Run) -> BTreeMap<String, &Value> {
    run.tests().iter().map(|test| (test["id"].to_string(), &test["verdict"])).collect()
}

#[test]
#[ignore = "long"]
fn merged_shards_give_the_unsplit_runs_result() {
    let project = project_of_every_verdict();
    let whole = project.run(&format!("{EXPLORE} --seed 7"));
    for shard in 1..=3 {
        project.run(&format!("{EXPLORE} --seed 7 --partition {shard}/3 --json {shard}.json"));
        assert!(project.json(&format!("{shard}.json"))["tests"].as_array().unwrap().len() < EVERY_VERDICT.len());
    }
    let merged = Views::of(&project, "merge 3.json 1.json 2.json");
    assert_eq!(merged.run.tests().len(), whole.tests().len());
    assert_eq!(verdicts_by_id(&merged.run), verdicts_by_id(&whole));
    assert_eq!(merged.run.report["not_checked"], whole.report["not_checked"]);
    EVERY_VERDICT.into_iter().for_each(|expected| merged.assert_show(expected));
    merged.assert_end_with(1, "gate failed");
}

#[test]
#[ignore = "long"]
fn merge_refuses_anything_but_each_shard_of_one_run() {
    let project = Project::with_lib(&(0..8).map(|number| format!("#[test] fn t{number}() {{}}\n")).collect::<String>());
    let shards = [
        ("1", "--partition 1/2"),
        ("2", "--partition 2/2"),
        ("of-three", "--partition 2/3"),
        ("other-seed", "--partition 2/2 --seed 1"),
        ("other-engine", "--partition 2/2 --engine threads"),
        ("other-tests", "--partition 2/2 --skip t3"),
        ("other-profile", "--partition 2/2 --release"),
        ("unsplit", ""),
    ];
    for (file, flags) in shards {
        project.run(&format!("{BRIEFLY} {flags} --json {file}.json")).exits(0);
    }
    let (text, mut edited) = (project.read("2.json"), project.json("2.json"));
    edited["tests"].as_array_mut().unwrap().pop().unwrap();
    project.write("edited.json", edited.to_string()).write("cut.json", &text[..text.len() / 2]);
    project.write("empty.json", "").write("foreign.json", "{ \"name\": \"package\" }");

    let commit = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m later";
    assert!(crate::support::clean_command("sh", &project.path("")).args(["-c", commit]).status().unwrap().success());
    project.run(&format!("{BRIEFLY} --partition 2/2 --json other-commit.json")).exits(0);

    project.run("merge 1.json 2.json").exits(0).says("8 tests: 8 pass");
    let refusals = [
        ("", "shard 2/2 is missing"),
        ("1.json 2.json", "repeats shard 1/2"),
        ("cut.json", "cut.json: the report is cut off"),
        ("empty.json", "empty.json: the report is cut off"),
        ("edited.json", "cut or edited"),
        ("foreign.json", "not a racehorse report"),
        ("absent.json", "absent.json"),
        ("of-three.json", "number of shards"),
        ("other-seed.json", "settings"),
        ("other-engine.json", "settings"),
        ("other-profile.json", "settings"),
        ("other-commit.json", "commit"),
        ("other-tests.json", "set of tests"),
        ("unsplit.json", "without --partition"),
    ];
    for (others, cause) in refusals {
        assert!(project.run(&format!("merge 1.json {others}")).exits(2).says(cause).report.is_null());
    }
}

#[test]
fn merge_works_the_gate_out_from_the_verdicts() {
    let project = native_project();
    let mut report = project.run(&format!("{BRIEFLY} --suite suites good --partition 1/1")).exits(0).report.clone();
    for (_, verdict, fails_gate, _) in EVERY_VERDICT {
        // Only its flag tells that an `xpass` is strict.
        report["tests"][0]["fails_gate"] = (fails_gate && verdict == "xpass").into();
        report["tests"][0]["verdict"] = verdict.into();
        let run = project.write("edited.json", report.to_string()).run("merge edited.json --no-tests pass");
        assert_eq!(run.exits(fails_gate.into()).test("test_good")["fails_gate"], fails_gate, "{verdict}");
    }
}

#[test]
fn an_empty_shard_passes_unless_no_shard_has_work() {
    let project = Project::with_lib("#[test] fn only() {}\n#[test] #[ignore] fn idle() {}");
    for (filter, code) in [("only", 0), ("idle", 4), ("absent", 4)] {
        for shard in 1..=2 {
            project.run(&format!("{BRIEFLY} {filter} --partition {shard}/2 --json {shard}.json")).exits(code);
        }
        project.run("merge 1.json 2.json").exits(code);
    }
}
