//! JUnit XML. No mutant fails a gate by itself, so one that was not caught is a skipped case.

use super::{Outcome, Scores};
use crate::text::one_line;
use quick_junit::{TestCase, TestCaseStatus, TestSuite};
use std::io::{self, Write};
use std::time::Duration;

pub fn write(scores: &Scores, out: &mut dyn Write) -> io::Result<()> {
    let mut suite = TestSuite::new("mutants");
    for mutant in &scores.mutants {
        let mut status =
            if mutant.outcome == Outcome::Caught { TestCaseStatus::success() } else { TestCaseStatus::skipped() };
        status.set_message(one_line(&format!("{}: {}", mutant.outcome, mutant.remark())));
        let mut case = TestCase::new(one_line(&mutant.mutant().to_string()), status);
        case.set_classname(one_line(&mutant.function))
            .set_time(Duration::try_from_secs_f64(mutant.seconds).unwrap_or_default());
        suite.add_test_case(case);
    }
    crate::report::junit::write_suites([suite], out)
}
