//! The barrier pool under ThreadSanitizer, which sees data races that fail no assertion.

mod log;
mod suppress;

use super::Engine;
use super::pace::Pace;
use crate::check::Stress;
use crate::report::{Finding, NotChecked};
use crate::rng::mix;
use crate::source::{Binary, Flavor};
use crate::verdict::Stop;
use std::path::Path;

/// The sanitizer reasons about order, not luck, so more rounds add little.
const USUAL_ROUNDS: u64 = 5;
const LOG_NAME: &str = "sanitizer";

fn users_options(binary: &Binary) -> String {
    let in_suite = binary.environment.iter().rfind(|(name, _)| name == "TSAN_OPTIONS").map(|(_, value)| value.clone());
    in_suite.unwrap_or_else(|| std::env::var_os("TSAN_OPTIONS")).unwrap_or_default().to_string_lossy().into_owned()
}

fn last_value<'a>(options: &'a str, key: &str) -> Option<&'a str> {
    options.rsplit([' ', ':', ',']).find_map(|option| option.strip_prefix(key))
}

/// The last value of an option wins: the user's come after our defaults, and before what we must have.
pub fn options(binary: &Binary, scratch: &Path) -> String {
    let theirs = users_options(binary);
    // We read the lines ourselves, far faster. Only the sanitizer's own suppressions need it to.
    let symbolize = u8::from(theirs.contains("suppressions="));
    format!(
        "symbolize={symbolize} atexit_sleep_ms=0 report_thread_leaks=0 report_signal_unsafe=0 second_deadlock_stack=1 {theirs} \
         color=never log_exe_name=0 strip_path_prefix='' stack_trace_format='    #%n %p %o %m' log_path=\"{}\"",
        scratch.join(LOG_NAME).display(),
    )
}

/// Takes what the sanitizer has logged. A user's own `log_path` gets a copy.
pub fn take_log(binary: &Binary, scratch: &Path) -> String {
    if binary.flavor != Flavor::Tsan {
        return String::new();
    }
    let theirs = users_options(binary);
    let their_path = last_value(&theirs, "log_path=");
    let files = std::fs::read_dir(scratch).into_iter().flatten().flatten().map(|entry| entry.path());
    let logs = files.filter(|file| file.file_stem().is_some_and(|stem| stem == LOG_NAME)).map(|file| {
        if let Some((path, pid)) = their_path.filter(|path| !path.starts_with("std")).zip(file.extension()) {
            let _ = std::fs::copy(
                &file,
                binary.directory.join(format!("{}.{}", path.trim_matches(['"', '\'']), pid.display())),
            );
        }
        let text = String::from_utf8_lossy(&std::fs::read(&file).unwrap_or_default()).into_owned();
        let _ = std::fs::remove_file(file);
        text
    });
    logs.collect()
}

pub fn run(stress: &mut Stress) -> Result<(), Stop> {
    let mut pace = Pace::start(Engine::Tsan, stress);
    let (copies, runs) = stress.shape();
    let options = stress.job.group.binary(Flavor::Tsan).map(|binary| users_options(&binary)).unwrap_or_default();
    let halts_on_error =
        last_value(&options, "halt_on_error=").is_some_and(|value| !["0", "false", "no"].contains(&value));
    while pace.goes_on(stress, (pace.rounds >= USUAL_ROUNDS).then_some("it ran its usual number of rounds")) {
        let mut outcome = stress.round(Flavor::Tsan, &stress.request(copies, runs, mix(stress.seed, pace.rounds)))?;
        let text = &outcome.round.sanitizer_log;
        if let Some(fault) = text
            .lines()
            .find(|line| line.contains("FATAL: ThreadSanitizer") || line.contains("ThreadSanitizer: CHECK failed"))
        {
            return Err(Stop::Error(format!("ThreadSanitizer could not go on: {fault}")));
        }
        let reports = log::parse(text, stress);
        let is_early_exit = |finding: &Finding| finding.message.starts_with(crate::check::EARLY_EXIT);
        if halts_on_error && !reports.is_empty() && outcome.findings.iter().any(is_early_exit) {
            outcome.findings.retain(|finding| !is_early_exit(finding));
            pace.is_partial = true;
            stress.not_checked.push(NotChecked::new(
                format!("what {} does after the sanitizer's first report", stress.job.id),
                "TSAN_OPTIONS has `halt_on_error`",
            ));
        }
        for report in reports {
            if !suppress::hides(stress, &report) {
                let mut finding = report.into_finding();
                stress.attribute(&mut finding);
                stress.record("tsan", &[finding]);
            }
        }
        stress.record("tsan", &outcome.findings);
        pace.count(stress, &outcome);
    }
    Ok(())
}
