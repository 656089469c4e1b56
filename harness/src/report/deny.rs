//! `deny`: things that were not checked, and fail the gate for it.

use super::{Report, TestResult};
use crate::error::{Error, Result};
use crate::model::{Gap, NotChecked};
use crate::text::first_line;

/// Such as ``not checked, and `deny` has `doctests`: doctests of shop: ...``.
pub fn why(gap: &NotChecked) -> String {
    format!("not checked, and `deny` has `{}`: {}: {}", gap.code, gap.what, first_line(&gap.reason))
}

impl TestResult {
    /// `gaps` are what this test's own check left out. Its verdict stays, since that says what was found.
    pub fn deny(&mut self, codes: &[Gap], gaps: &mut [NotChecked]) {
        gaps.iter_mut().for_each(|gap| gap.deny(codes));
        self.denied = gaps.iter().filter(|gap| gap.denied).cloned().collect();
        self.denied.sort();
        self.denied.dedup();
        self.fails_gate |= !self.denied.is_empty();
    }
}

impl Report {
    /// Applies further codes to a finished report.
    pub fn deny(&mut self, codes: &[Gap]) -> Result<()> {
        if !codes.is_empty() && self.not_checked.iter().any(|gap| gap.code.is_empty()) {
            let message = "--deny cannot judge this report: the racehorse that wrote it gave `not_checked` no codes";
            return Err(Error::Usage(message.to_owned()));
        }
        self.not_checked.iter_mut().for_each(|gap| gap.deny(codes));
        Ok(())
    }

    pub fn denied(&self) -> impl Iterator<Item = &NotChecked> {
        self.not_checked.iter().filter(|gap| gap.denied)
    }

    /// Those that fail the gate without failing any one test, as a build's do.
    pub fn denied_of_no_test(&self) -> impl Iterator<Item = &NotChecked> {
        let of_tests: std::collections::BTreeSet<_> = self.tests.iter().flat_map(|test| &test.denied).collect();
        self.denied().filter(move |gap| !of_tests.contains(gap))
    }
}
