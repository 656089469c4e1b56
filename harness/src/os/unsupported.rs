//! All of racehorse on a system that it has no port to. It needs nothing but std, so it compiles at once, and
//! a teammate's `cargo test` goes on working.

use std::process::ExitCode;

const TEST: &str = "racehorse";

fn reason() -> String {
    format!(
        "nothing was stressed: racehorse runs on Linux only, and this is {}; {}",
        std::env::consts::OS,
        super::IN_A_CONTAINER
    )
}

/// What matters here of libtest's flags. Any other is accepted and has no effect.
#[derive(Default)]
struct Flags {
    filters: Vec<String>,
    skips: Vec<String>,
    exact: bool,
    list: bool,
    format: String,
}

impl Flags {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Self {
        let mut flags = Self::default();
        while let Some(argument) = arguments.next() {
            let (flag, attached) =
                argument.split_once('=').map_or((&*argument, None), |(flag, value)| (flag, Some(value)));
            let mut value = || attached.map(str::to_owned).or_else(|| arguments.next()).unwrap_or_default();
            match flag {
                "--exact" => flags.exact = true,
                "--list" => flags.list = true,
                "--skip" => flags.skips.push(value()),
                "--format" => flags.format = value(),
                "--test-threads" | "--color" | "--logfile" | "--shuffle-seed" | "-Z" => drop(value()),
                _ if flag.starts_with('-') => {}
                _ => flags.filters.push(argument),
            }
        }
        flags
    }

    fn selects_the_test(&self) -> bool {
        let matches = |filter: &String| if self.exact { TEST == filter } else { TEST.contains(&**filter) };
        (self.filters.is_empty() || self.filters.iter().any(matches)) && !self.skips.iter().any(matches)
    }
}

/// Shows one ignored test, also under `--ignored`: there is nothing that could pass.
pub fn libtest_main() -> ExitCode {
    let flags = Flags::parse(std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()));
    let (shown, reason) = (usize::from(flags.selects_the_test()), reason());
    let filtered_out = 1 - shown;
    let (before, test, after) = match (flags.list, flags.format == "json") {
        (true, false) => (String::new(), format!("{TEST}: test\n"), String::new()),
        (false, false) => (
            format!("\nrunning {shown} test{}\n", if shown == 1 { "" } else { "s" }),
            format!("test {TEST} ... ignored, {reason}\n"),
            format!(
                "\ntest result: ok. 0 passed; 0 failed; {shown} ignored; 0 measured; {filtered_out} filtered out; \
                 finished in 0.00s\n\n"
            ),
        ),
        (true, true) => (
            event("suite", "discovery", ""),
            event(
                "test",
                "discovered",
                &format!(r#", "name": "{TEST}", "ignore": true, "ignore_message": "{reason}""#),
            ),
            event(
                "suite",
                "completed",
                &format!(r#", "tests": {shown}, "benchmarks": 0, "total": {shown}, "ignored": {shown}"#),
            ),
        ),
        (false, true) => {
            let counts = format!(r#""ignored": {shown}, "measured": 0, "filtered_out": {filtered_out}"#);
            (
                event("suite", "started", &format!(r#", "test_count": {shown}"#)),
                event("test", "started", &format!(r#", "name": "{TEST}""#))
                    + &event("test", "ignored", &format!(r#", "name": "{TEST}", "message": "{reason}""#)),
                event("suite", "ok", &format!(r#", "passed": 0, "failed": 0, {counts}, "exec_time": 0.0"#)),
            )
        }
    };
    print!("{before}{}{after}", test.repeat(shown));
    ExitCode::SUCCESS
}

fn event(kind: &str, event: &str, fields: &str) -> String {
    format!("{{ \"type\": \"{kind}\", \"event\": \"{event}\"{fields} }}\n")
}

/// Asked for by name, a gate that cannot run must not look green.
pub fn subcommand_main() -> ExitCode {
    eprintln!("error: {}", reason());
    ExitCode::from(3)
}
