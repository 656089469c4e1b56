//! Behaves like libtest, for a test that starts its own executable again. Output is never captured.

use super::TestDescAndFn;
use crate::os::board;
use crate::round::Function;
use std::time::Instant;

#[derive(Default)]
struct Options {
    filters: Vec<String>,
    skips: Vec<String>,
    exact: bool,
    list: bool,
    terse: bool,
    only_ignored: bool,
    include_ignored: bool,
}

impl Options {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self::default();
        while let Some(argument) = arguments.next() {
            let (flag, attached) =
                argument.split_once('=').map_or((&*argument, None), |(flag, value)| (flag, Some(value)));
            let mut value = || attached.map(str::to_owned).or_else(|| arguments.next()).unwrap_or_default();
            match flag {
                "--exact" => options.exact = true,
                "--list" => options.list = true,
                "--ignored" => options.only_ignored = true,
                "--include-ignored" => options.include_ignored = true,
                "--skip" => options.skips.push(value()),
                "--format" => options.terse = value() == "terse",
                "-q" | "--quiet" => options.terse = true,
                "--test-threads" | "--color" | "--logfile" | "-Z" => drop(value()),
                "--nocapture" | "--no-capture" | "--show-output" | "--test" | "--bench" => {}
                "--" => options.filters.extend(&mut arguments),
                _ if flag.starts_with('-') => {
                    return Err(format!("Unrecognized option: '{}'", flag.trim_start_matches('-')));
                }
                _ => options.filters.push(argument),
            }
        }
        Ok(options)
    }

    fn selects(&self, test: &TestDescAndFn) -> bool {
        let matches =
            |filter: &String| if self.exact { test.name() == filter } else { test.name().contains(&**filter) };
        (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skips.iter().any(matches)
            && (test.desc.ignore || !self.only_ignored)
    }
}

pub fn main(tests: &[&TestDescAndFn]) {
    let options = Options::parse(std::env::args().skip(1)).unwrap_or_else(|message| {
        eprintln!("error: {message}");
        std::process::exit(101)
    });
    let selected: Vec<_> = tests.iter().filter(|test| options.selects(test)).collect();
    let counted = format!("{} test{}", selected.len(), if selected.len() == 1 { "" } else { "s" });
    if options.list {
        selected.iter().for_each(|test| println!("{}: test", test.name()));
        if !options.terse {
            println!("\n{counted}, 0 benchmarks");
        }
        return;
    }
    println!("\nrunning {counted}");
    let (start, mut passed, mut failed, mut ignored) = (Instant::now(), 0, 0, 0);
    for test in &selected {
        let (count, word, mark) = if test.desc.ignore && !options.only_ignored && !options.include_ignored {
            (&mut ignored, "ignored", 'i')
        } else if passes(test) {
            (&mut passed, "ok", '.')
        } else {
            (&mut failed, "FAILED", 'F')
        };
        *count += 1;
        if options.terse { print!("{mark}") } else { println!("test {} ... {word}", test.name()) }
    }
    println!(
        "\ntest result: {}. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; {} filtered out; \
         finished in {:.2}s\n",
        if failed == 0 { "ok" } else { "FAILED" },
        tests.len() - selected.len(),
        start.elapsed().as_secs_f64(),
    );
    if failed > 0 {
        std::process::exit(101);
    }
}

fn passes(test: &TestDescAndFn) -> bool {
    // A doctest marked `test_harness` comes here within its round. Our part of starting and joining a thread has no
    // instrumentation, so it would seem to race with std's. libtest too uses no thread when it runs tests in turn.
    if board::get().is_some() {
        return test.call().is_ok();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name(test.name().to_owned());
        thread.spawn_scoped(scope, || test.call().is_ok()).is_ok_and(|thread| thread.join().unwrap_or(false))
    })
}
