//! Asks git which lines differ from a revision.

use super::git::{Changes, git};
use crate::error::Result;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

const EVERY_LINE: Range<u32> = 0..u32::MAX;

/// By the file's absolute path, as the lines are numbered now.
pub struct ChangedLines(BTreeMap<PathBuf, Vec<Range<u32>>>);

impl ChangedLines {
    pub fn files(&self) -> impl Iterator<Item = String> {
        self.0.keys().map(|file| crate::text::short_path(file))
    }

    pub fn touch(&self, file: &str, lines: RangeInclusive<u32>) -> bool {
        let ranges = Path::new(file).canonicalize().ok().and_then(|file| self.0.get(&file));
        ranges.is_some_and(|ranges| {
            ranges.iter().any(|range| range.start <= *lines.end() && *lines.start() < range.end && !range.is_empty())
        })
    }
}

impl Changes {
    pub fn lines(&self) -> Result<ChangedLines> {
        let mut lines: BTreeMap<_, _> = self.untracked.iter().map(|file| (file.clone(), vec![EVERY_LINE])).collect();
        for file in self.edited.iter().filter(|file| file.is_file()) {
            let plain = [
                "--literal-pathspecs",
                "diff",
                "--no-ext-diff",
                "--no-textconv",
                "--no-color",
                "--inter-hunk-context=0",
                "-U0",
            ];
            let diff = git(&self.root, &[&plain[..], &[&self.commit, "--", &file.to_string_lossy()]].concat())?;
            lines.insert(file.clone(), diff.lines().filter_map(lines_of_hunk).collect());
        }
        Ok(ChangedLines(lines))
    }
}

/// Reads a head such as `@@ -3,2 +4,5 @@`.
fn lines_of_hunk(head: &str) -> Option<Range<u32>> {
    let new = head.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, length) = new.split_once(',').unwrap_or((new, "1"));
    let start = start.parse().ok()?;
    Some(start..start + length.parse::<u32>().ok()?)
}
