//! A bug stays red, and its fixed twin green, whatever else the test does. fixtures/noise holds the kinds of noise.
//! This is a sample with each fixture and each noise in it, and `bench/run.py noise` runs every combination.

use crate::support::{Run, racehorse_in, repository};

const SAMPLE: [(&str, [&str; 3]); 8] = [
    ("clock", ["aba", "short_timeout", "tokio_balance"]),
    ("sleep", ["check_then_act", "lost_wakeup", "first_use"]),
    ("once_lock", ["early_publication", "lock_order", "scratch_buffer"]),
    ("idle_thread", ["first_use", "recursive_read", "torn_pair"]),
    ("file", ["lost_update", "rayon_maximum", "stale_length"]),
    ("one_in_four", ["long_private_work", "reference_count", "torn_pair"]),
    ("fails_at_16", ["lock_order", "three_threads", "lost_update"]),
    ("fails_at_65", ["recursive_read", "stale_length", "wait_without_loop"]),
];

fn check(twin: &str, effort: &str, verdict_with: impl Fn(&str) -> &'static str) {
    let tests = SAMPLE.map(|(noise, bugs)| bugs.map(|bug| (format!("{bug}::tests::{noise}::{twin}"), noise)));
    let names: Vec<_> = tests.iter().flatten().map(|(name, _)| &**name).collect();
    let arguments = format!("--locked -p noisy-races -p noisy-runtimes {effort} --exact {}", names.join(" "));
    let run = Run::of(&mut racehorse_in(&repository().join("fixtures"), &arguments));
    for (name, noise) in tests.iter().flatten() {
        run.judges(name, verdict_with(noise));
    }
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_noise_hides_no_bug() {
    // Each search ends at its finding, however busy the machine is.
    check("buggy", "--budget 120s", |_| "race");
}

#[test]
#[ignore = "bench/run.py sweeps"]
fn sweep_noise_turns_no_twin_red() {
    // Ten copies with eight runs each get as far as run 65.
    check("fixed", "--runs 8 --rounds 10", |noise| if noise.starts_with("fails_at") { "unrepeatable" } else { "pass" });
}
