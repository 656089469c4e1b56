//! JUnit XML. What fails the gate is a `<failure>`, except that "could not check" is an `<error>`.

use super::{Report, TestResult, deny, terminal};
use crate::model::Verdict;
use crate::text::one_line;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

const NOT_CHECKED: &str = "not checked";

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut suites = BTreeMap::new();
    for test in &report.tests {
        let name = one_line(&format!("{}/{}/{}", test.suite, test.source, test.target));
        let case = case(test, &name);
        suites.entry(name.clone()).or_insert_with(|| TestSuite::new(name)).add_test_case(case);
    }
    // A reader of JUnit sees only cases, so what fails the gate for a whole build has to be one.
    for gap in report.denied_of_no_test() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_type("denied").set_message(one_line(&deny::why(gap))).set_description(&*gap.reason);
        let mut case = TestCase::new(one_line(&format!("{}: {}", gap.code, gap.what)), status);
        case.set_classname(NOT_CHECKED).set_time(Duration::ZERO);
        suites.entry(NOT_CHECKED.to_owned()).or_insert_with(|| TestSuite::new(NOT_CHECKED)).add_test_case(case);
    }
    write_suites(suites.into_values(), out)
}

pub(super) fn write_suites(suites: impl IntoIterator<Item = TestSuite>, out: &mut dyn Write) -> io::Result<()> {
    let mut junit = quick_junit::Report::new("racehorse");
    junit.add_test_suites(suites);
    // Jenkins's schema has no count of skipped tests on the root element.
    let on_the_root = format!(" skipped=\"{}\"", junit.skipped);
    out.write_all(junit.to_string().map_err(io::Error::other)?.replacen(&on_the_root, "", 1).as_bytes())
}

fn case(test: &TestResult, suite: &str) -> TestCase {
    let details = terminal::plain(&terminal::details(test));
    let mut status = match test.verdict {
        Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ if test.fails_gate => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Skipped | Verdict::Xfail => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    status.set_message(one_line(&format!("{}: {}", test.verdict, test.headline())));
    if test.fails_gate {
        status.set_type(test.verdict.to_string()).set_description(&*details);
    }
    // The id without its suite: the name, and any matrix values.
    let mut case = TestCase::new(
        one_line(test.id.strip_prefix(suite).and_then(|rest| rest.strip_prefix('/')).unwrap_or(&test.id)),
        status,
    );
    case.set_classname(suite).set_time(Duration::try_from_secs_f64(test.seconds).unwrap_or_default());
    let is_plain = matches!(test.verdict, Verdict::Pass | Verdict::Skipped) && terminal::remarks(test).is_empty();
    if !test.fails_gate && !is_plain {
        case.set_system_out(details);
    }
    case
}
