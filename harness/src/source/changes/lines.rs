//! Asks git which lines differ from a revision.

use super::git::{Changes, git};
use crate::error::Result;
use crate::model::Location;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// By the file's absolute path, as the lines are numbered now.
pub struct ChangedLines(BTreeMap<PathBuf, Vec<Range<u32>>>);

impl ChangedLines {
    pub fn hold(&self, at: &Location) -> bool {
        let ranges = Path::new(&at.file).canonicalize().ok().and_then(|file| self.0.get(&file));
        ranges.is_some_and(|ranges| ranges.iter().any(|range| range.contains(&at.line)))
    }
}

impl Changes {
    pub fn lines(&self) -> Result<ChangedLines> {
        let mut lines: BTreeMap<_, _> =
            self.untracked.iter().map(|file| (file.clone(), Vec::from([0..u32::MAX]))).collect();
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
