//! The C++ test frameworks that we know: which one a program has, its cases, and what its output says.

use super::{Outcome, catch2, doctest, googletest};
use crate::launcher::Binary;
use crate::model::Location;
use crate::source::process::printed_within;
use crate::text::short_path;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

/// A `main` that does not pass its arguments on runs its tests when it is asked to list them.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
/// Of a failure's message.
const MOST_LINES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Framework {
    GoogleTest,
    Catch2,
    Doctest,
}

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub name: String,
    pub location: Option<Location>,
    /// With the program's own, these make it run this case alone.
    pub arguments: Vec<String>,
    /// The framework leaves it out unless it is asked not to.
    pub is_disabled: bool,
}

impl Case {
    /// For a command line that already names it.
    pub fn as_selected_by(&self, arguments: &[String], framework: Option<Framework>) -> Self {
        if framework == Some(Framework::Doctest) {
            return Self { arguments: Vec::new(), ..self.clone() };
        }
        let is_disabled = self.is_disabled && !arguments.iter().any(|argument| argument == googletest::RUN_DISABLED);
        Self { is_disabled, ..self.clone() }
    }
}

impl Framework {
    /// The one whose runner this linker symbol belongs to.
    pub fn of_symbol(symbol: &str) -> Option<Self> {
        let runners = [
            ("_ZN7testing8UnitTest3RunEv", Self::GoogleTest),
            ("_ZN7testing8internal23MakeAndRegisterTestInfo", Self::GoogleTest),
            ("_ZN5Catch7AutoRegC", Self::Catch2),
            ("_ZN7doctest6detail7regTest", Self::Doctest),
        ];
        runners.into_iter().find(|(start, _)| symbol.starts_with(start)).map(|(_, framework)| framework)
    }

    /// Those that the program would run with its arguments. None if it does not answer as its framework would.
    pub fn cases(self, binary: &Binary) -> Option<Vec<Case>> {
        match self {
            Self::GoogleTest => googletest::cases(binary),
            Self::Catch2 => catch2::cases(binary),
            Self::Doctest => doctest::cases(binary),
        }
    }

    /// The names that a command line may select, if it is one like those that the framework's CMake module writes.
    pub fn names_in(self, arguments: &[String]) -> Vec<String> {
        let values = |option| arguments.iter().rev().filter_map(move |argument| argument.strip_prefix(option));
        match self {
            Self::GoogleTest => values("--gtest_filter=").map(str::to_owned).collect(),
            Self::Doctest => values("--test-case=").map(unescape).collect(),
            Self::Catch2 => match &catch2::Arguments::of(arguments).selecting[..] {
                [only] => vec![unescape(only)],
                _ => Vec::new(),
            },
        }
    }

    /// The command line that runs one case of this one. Unless the test's result depends on what it prints, it prints
    /// in the usual way, which we can read.
    pub fn arguments_for(self, case: &Case, arguments: &[String], keeps_output: bool) -> Vec<String> {
        if self != Self::Catch2 {
            return [arguments, &case.arguments].concat();
        }
        let catch2::Arguments { reporting, others, .. } = catch2::Arguments::of(arguments);
        [case.arguments.clone(), if keeps_output { reporting } else { Vec::new() }, others].concat()
    }

    /// Its first failure, or else that nothing ran. None if the output says neither.
    pub(super) fn read_output(self, printed: &str, root: &Path) -> Option<Outcome> {
        let failure = |marks| first_failure(printed, marks, root);
        match self {
            Self::GoogleTest => failure(&[": Failure"]).or_else(|| googletest::read_without_failure(printed)),
            Self::Catch2 => failure(&[": FAILED:"]).or_else(|| catch2::read_without_failure(printed)),
            Self::Doctest => {
                failure(&[": FATAL ERROR: ", ": ERROR: "]).or_else(|| doctest::read_without_failure(printed))
            }
        }
    }
}

/// What the program prints with these further arguments, whatever its exit code.
pub(super) fn ask(binary: &Binary, arguments: &[&str]) -> Option<String> {
    printed_within(binary.command(&[]).args(arguments), LISTING_TIMEOUT).ok()
}

fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    std::iter::from_fn(|| characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) })).collect()
}

/// Each framework starts a failure with `FILE:LINE` and a mark, and goes on to an empty line or its next heading.
fn first_failure(printed: &str, marks: &[&str], root: &Path) -> Option<Outcome> {
    let heading = |line: &str| {
        let (place, rest) = marks.iter().find_map(|mark| line.split_once(mark))?;
        let position = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let location = position.map(|(file, line)| Location { file: short_path(&root.join(file)), line });
        (location.is_some() || place == "unknown file").then(|| (location, rest.to_owned()))
    };
    let mut lines = printed.lines();
    let (location, rest) = lines.find_map(heading)?;
    let goes_on = |line: &&str| !line.is_empty() && !line.starts_with("[  ") && heading(line).is_none();
    let body: Vec<_> = std::iter::once(&*rest).chain(lines.take_while(goes_on).take(MOST_LINES)).collect();
    Some(Outcome::Failed { message: body.join("\n").trim().to_owned(), location })
}
