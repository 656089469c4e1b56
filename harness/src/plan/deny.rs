//! What a build leaves unchecked, and whether that fails the gate.

use super::Plan;
use crate::model::NotChecked;
use crate::suite::{Source, Suite};

impl Plan {
    /// Such a gap belongs to no one test, so the `deny` of its source or suite applies, and that of no override.
    pub fn leave_unchecked(&mut self, suite: &Suite, source: &Source, gaps: impl IntoIterator<Item = NotChecked>) {
        let codes = self.effort.deny.with(&source.tuning().or(&suite.keys.tuning()));
        for mut gap in gaps {
            gap.deny(&codes);
            self.not_checked.push(gap);
        }
    }

    /// For a command that asks about one failure, and is no gate. It comes after the builds.
    pub fn deny_nothing(&mut self) {
        self.jobs.iter_mut().for_each(|job| job.deny.clear());
        self.not_checked.iter_mut().for_each(|gap| gap.denied = false);
    }
}
