//! Lines whose text locks, wakes or uses an atomic, and at which no round ever did. They can have no mutant.

use crate::debuginfo::TestCode;
use crate::model::{Location, Site};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::Path;

const OF_RUST: [&str; 14] = [
    ".lock()",
    ".try_lock()",
    ".read()",
    ".try_read()",
    ".write()",
    ".try_write()",
    ".notify_one()",
    ".notify_all()",
    ".unpark()",
    "Relaxed)",
    "Acquire)",
    "Release)",
    "AcqRel)",
    "SeqCst)",
];
const OF_C: [&str; 14] = [
    "mutex_lock(",
    "rwlock_rdlock(",
    "rwlock_wrlock(",
    "mtx_lock(",
    "lock_guard",
    "unique_lock",
    "scoped_lock",
    ".lock()",
    "cond_signal(",
    "cond_broadcast(",
    ".notify_",
    "fetch_",
    "compare_exchange",
    "memory_order",
];
const FOLDERS_OF_TESTS: [&str; 4] = ["tests", "test", "benches", "examples"];

/// A source file of the project.
pub struct Source {
    file: String,
    lines: Vec<String>,
}

impl Source {
    pub fn read(file: &str) -> Self {
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
        Self { file: file.to_owned(), lines: text.lines().map(str::to_owned).collect() }
    }

    pub fn text(&self) -> String {
        self.lines.join("\n")
    }

    /// The lines of the call that begins at this site, up to its closing parenthesis.
    pub fn lines_of(&self, site: &Site) -> RangeInclusive<u32> {
        let (first, mut depth) = (site.location.line, 0);
        let mut rest = self.lines.iter().skip(first.saturating_sub(1) as usize).enumerate();
        let ends_it = |(index, line): (usize, &String)| {
            let line = line.get(if index == 0 { site.column.saturating_sub(1) as usize } else { 0 }..).unwrap_or(line);
            depth += line.matches('(').count() as isize - line.matches(')').count() as isize;
            depth <= 0
        };
        first..=first + rest.position(ends_it).unwrap_or(0) as u32
    }

    /// It is a guess from the text, so it may name a line that this build leaves out.
    pub fn unreached<'a>(&self, reached: impl Iterator<Item = &'a Site>) -> Vec<Location> {
        let path = Path::new(&self.file);
        let signs = match path.extension().and_then(|extension| extension.to_str()) {
            Some("rs") => OF_RUST,
            Some("c" | "cc" | "cpp" | "cxx" | "h" | "hh" | "hpp") => OF_C,
            _ => return Vec::new(),
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let is_of_tests = path.iter().any(|part| FOLDERS_OF_TESTS.iter().any(|folder| part == *folder))
            || stem.split(['_', '-']).any(|word| ["test", "tests", "unittest"].contains(&word));
        let reached: BTreeSet<u32> =
            reached.filter(|site| site.location.file == self.file).flat_map(|site| self.lines_of(site)).collect();
        let test_code = TestCode::new(None, Vec::new(), Vec::new());
        let synchronises = |line: &str| {
            let code = line.split("//").next().unwrap_or_default().trim();
            // With an argument on each line, an ordering stands alone before a comma.
            let code = code
                .strip_suffix(',')
                .filter(|code| !code.contains(' '))
                .map_or(code.to_owned(), |code| format!("{code})"));
            signs.iter().any(|sign| code.contains(sign))
        };
        let lines = (1..)
            .zip(&self.lines)
            .filter(|(number, line)| !is_of_tests && !reached.contains(number) && synchronises(line));
        let lines = lines.map(|(line, _)| Location { file: self.file.clone(), line });
        lines.filter(|at| !test_code.contains("", Some(at))).collect()
    }
}
