//! `mutate`. In its subjects, a comment after each site names its mutants and their outcomes.

use crate::support::{Project, Run};
use serde_json::Value;

const SUBJECT: &str = include_str!("mutate/subject.rs.txt");
const MUTATE: &str = "mutate --budget 300ms";

fn mutants(run: &Run) -> &[Value] {
    run.report["mutants"].as_array().unwrap_or_else(|| panic!("no report\n{}", run.printed()))
}

fn outcomes(run: &Run) -> Vec<String> {
    let show =
        |one: &Value| format!("{} {} {}", one["location"]["line"], one["change"], one["outcome"]).replace('"', "");
    let mut outcomes: Vec<_> = mutants(run).iter().map(show).collect();
    outcomes.sort();
    outcomes
}

fn commented_outcomes(source: &str) -> Vec<String> {
    let comments = (1..).zip(source.lines()).filter_map(|(number, line)| Some((number, line.split_once(" // ")?.1)));
    let mut outcomes: Vec<_> =
        comments.flat_map(|(line, all)| all.split(", ").map(move |one| format!("{line} {one}"))).collect();
    outcomes.sort();
    outcomes
}

#[test]
#[ignore = "long"]
fn each_kind_of_mutant_has_its_outcome_and_a_catch_replays() {
    let project = Project::with_lib(SUBJECT);
    let run = project.run(&format!("{MUTATE} --min-score 64 --html page.html --junit junit.xml"));
    assert_eq!(outcomes(run.exits(0)), commented_outcomes(SUBJECT));
    run.says("12 mutants: 9 caught, 2 missed, 1 unshared; 2 lines unreached; score 64%")
        .says("never that the change is safe");
    run.says("tests::fails_already (broken): it already fails").says("src/lib.rs:33: pub fn never");
    assert!(project.read("page.html").contains("    pub fn hit(&amp;self) {"));
    assert_eq!(project.read("junit.xml").matches("<skipped").count(), 3);

    for (change, test) in [("split", "tests::adds"), ("no-fence", "tests::publishes"), ("lost-wake", "tests::opens")] {
        let caught = mutants(&run).iter().find(|one| one["change"] == change && one["by"] == test).unwrap();
        let token = caught["replay"].as_str().unwrap();
        let replayed = project.run(&format!("replay {token}"));
        replayed
            .exits(1)
            .says(&format!("Mutant {change} at src/lib.rs:"))
            .says("schedule:")
            .never_says("no longer fails");
        project.run(&format!("keep {token}")).exits(2).says("a mutant's failure");
    }

    for shard in 1..=2 {
        project.run(&format!("{MUTATE} --jobs 1 --min-score 100 --partition {shard}/2 --json {shard}.json")).exits(0);
    }
    let merged = project.run("merge 1.json 2.json --min-score 65");
    merged.exits(1).says("under the least of 65%");
    let repeatable = |run| {
        Vec::from_iter(mutants(run).iter().map(|one| ["outcome", "by", "replay", "rounds"].map(|key| one[key].clone())))
    };
    assert_eq!(repeatable(&merged), repeatable(&run));
    project.run("merge 1.json").exits(2).says("shard 2/2 is missing");
}

#[test]
#[ignore = "long"]
fn an_optimised_build_has_the_same_mutants_but_for_an_inlined_wake() {
    let source = SUBJECT.replace("waker.wake() } // lost-wake caught", "waker.wake() }");
    // rustc inlines less in an incremental build.
    let project = Project::with_lib(&source);
    let run = Run::of(project.command(&format!("{MUTATE} --release")).env("CARGO_INCREMENTAL", "0"));
    assert_eq!(outcomes(run.exits(0)), commented_outcomes(&source));
}

#[test]
#[ignore = "long"]
fn mutants_of_cxx_have_their_outcomes() {
    let (project, source) = (Project::empty(), include_str!("mutate/gate.cc"));
    project.write("gate.cc", source).write("suites/c.yaml", "sources: [{ library: { sources: [../gate.cc] } }]");
    assert_eq!(outcomes(project.run(MUTATE).exits(0)), commented_outcomes(source));
}

#[test]
#[ignore = "long"]
fn generated_tests_catch_mutants() {
    let source = "#[derive(Default)] pub struct Bag(std::sync::Mutex<u8>);
        impl Bag { pub fn add(&self) { *self.0.lock().unwrap() ^= 1 } }";
    let project = Project::with_lib(source);
    project.run(MUTATE).exits(4).says("nothing to mutate");
    let run = project.run(&format!("{MUTATE} --api"));
    assert_eq!(outcomes(run.exits(0)), ["2 open-lock caught"]);
    assert_eq!(mutants(&run)[0]["by"], "Bag");
}

#[test]
#[ignore = "long"]
fn a_change_gets_only_its_own_lines_mutated_and_annotated() {
    let project = Project::with_lib(SUBJECT);
    project.write(".gitignore", "/target\n").run("list").exits(0);
    ["init -q", "add .", "commit -qm first"].iter().for_each(|arguments| project.git(arguments));
    let arguments = format!("{MUTATE} hits adds --changed-since HEAD --min-score 1");
    project.append("src/lib.rs", "pub fn plain() {}\n").run(&arguments).exits(0).says("no mutant");

    project.write("src/lib.rs", SUBJECT.replace("hits.fetch_add(1", "hits.fetch_add(2"));
    let run = Run::of(project.command(&arguments).env("GITHUB_ACTIONS", "true"));
    assert_eq!(outcomes(run.exits(1)), ["12 split missed"]);
    run.says("::warning file=src/lib.rs,line=12,title=missed");

    // A line of a call counts as the call, and locking that no test reaches is not thereby tested.
    let laid_out = SUBJECT.replace("hits.fetch_add(1, Relaxed)", "hits.fetch_add(\n1,\nRelaxed)");
    project.write("src/lib.rs", &laid_out).git("commit -qam second");
    project.write("src/lib.rs", laid_out.replace("\n1,\n", "\n2,\n"));
    assert_eq!(outcomes(project.run(&arguments).exits(1)), ["12 split missed"]);
    project.write("src/lib.rs", laid_out + "pub fn rare(it: &Things) { *it.open.lock().unwrap() = false }\n");
    project.run(&arguments).exits(1).says("0 mutants; 1 line unreached; score 0%");
}

#[test]
fn a_mutant_changes_nothing_but_its_own_synchronisation() {
    let source = "use std::sync::{Mutex, MutexGuard};
        pub fn hold(lock: &Mutex<u8>) -> MutexGuard<'_, u8> { lock.lock().unwrap() } // open-lock caught
        pub fn is_poisoned(lock: &Mutex<u8>) -> bool { lock.lock().is_err() } // open-lock unshared
        pub fn notify_all() -> Vec<String> { vec![String::new()] }
        pub fn publish() { drop(notify_all()) }
        pub fn fire(wakers: Vec<std::task::Waker>) { wakers.into_iter().for_each(std::task::Waker::wake) } // lost-wake unshared
        #[test] fn is_busy() {
            let lock = Mutex::new(0);
            let _held = hold(&lock);
            std::thread::scope(|scope| { scope.spawn(|| assert!(lock.try_lock().is_err())); });
        }
        #[test] fn poisons() {
            let lock = Mutex::new(0);
            std::panic::catch_unwind(|| { let _held = lock.lock(); panic!() }).unwrap_err();
            assert!(is_poisoned(&lock));
        }
        #[test] fn wakes() { publish(); fire(vec![std::task::Waker::noop().clone()]) }";
    assert_eq!(outcomes(Project::with_lib(source).run(MUTATE).exits(0)), commented_outcomes(source));
}

#[test]
#[ignore = "long"]
fn what_time_leaves_open_is_undecided() {
    let run = Project::with_lib(SUBJECT).run("mutate hits --rounds 1000000 --max-time 6s");
    assert_eq!(outcomes(run.exits(0)), ["12 split undecided"]);
}
