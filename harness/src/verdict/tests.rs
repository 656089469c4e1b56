use super::*;
use crate::model::{Failure, FoundBy, Kind, Place};
use crate::suite::values::{List, Text};
use proptest::prelude::*;
use proptest::{collection, option};

const TODAY: Day = Day(100);

fn kinds() -> impl Strategy<Value = Kind> {
    prop_oneof![Just(Kind::Panic), Just(Kind::Crash), Just(Kind::Deadlock)]
}

fn findings(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Finding>> {
    let finding = (kinds(), "[ab]", "[xy]", verdicts()).prop_map(|(kind, message, statement, verdict)| Finding {
        failure: Failure { places: [Place { statement, ..Place::default() }].into(), ..Failure::new(kind, message) },
        found_by: FoundBy::Control,
        partner: None,
        verdict,
        count: 1,
        headline_varies: false,
        round_number: 1,
        found_after: Default::default(),
        cause: Default::default(),
        replay: None,
    });
    collection::vec(finding, count)
}

fn verdicts() -> impl Strategy<Value = Verdict> {
    prop_oneof![Just(Verdict::Broken), Just(Verdict::Race), Just(Verdict::Conflict)]
}

fn xfails() -> impl Strategy<Value = Vec<Xfail>> {
    let narrowing = (option::of(kinds()), option::of("[ab]"), option::of("[xy]"), option::of(verdicts()));
    let entry = (narrowing, option::of(99..102u64), any::<bool>());
    let entry = entry.prop_map(|((kind, text, at, verdict), until, strict)| Xfail {
        kind,
        verdict,
        matches: text.map(Text),
        at: List(at.into_iter().map(Text).collect()),
        until: until.map(Day),
        strict,
        ..Xfail::default()
    });
    collection::vec(entry, 0..4)
}

proptest! {
    #![proptest_config(crate::seeded_properties())]

    #[test]
    fn an_error_fails_the_gate_whatever_the_list_says(findings in findings(0..3), xfails in xfails()) {
        let decision = decide(Some(&Stop::Error("lost".into())), &findings, &xfails, TODAY);
        prop_assert_eq!((decision.verdict, decision.fails_gate), (Verdict::Error, true));
    }

    #[test]
    fn findings_pass_the_gate_only_if_current_entries_cover_them_all(findings in findings(1..4), xfails in xfails()) {
        let excuses = |entry: &Xfail, finding: &Finding| {
            entry.until.is_none_or(|last| last.0 >= TODAY.0)
                && entry.kind.is_none_or(|kind| kind == finding.failure.kind)
                && entry.matches.as_ref().is_none_or(|text| text.0 == finding.failure.message)
                && entry.at.iter().all(|at| finding.failure.places.iter().any(|place| place.statement == at.0))
                && entry.verdict.is_none_or(|verdict| {
                    let names_the_conflict = finding.verdict == Verdict::Conflict && !entry.is_broad();
                    verdict == finding.verdict || verdict == Verdict::Race && names_the_conflict
                })
        };
        let is_covered = findings.iter().all(|finding| xfails.iter().any(|entry| excuses(entry, finding)));
        let decision = decide(None, &findings, &xfails, TODAY);
        prop_assert_eq!((decision.verdict == Verdict::Xfail, decision.fails_gate), (is_covered, !is_covered));
    }

    #[test]
    fn broken_outranks_race_and_race_outranks_conflict(findings in findings(1..4)) {
        let has = |verdict| findings.iter().any(|finding| finding.verdict == verdict);
        let expected = [Verdict::Broken, Verdict::Race].into_iter().find(|verdict| has(*verdict)).unwrap_or(Verdict::Conflict);
        prop_assert_eq!(decide(None, &findings, &[], TODAY).verdict, expected);
    }

    #[test]
    fn without_findings_only_a_current_strict_entry_fails_the_gate(xfails in xfails()) {
        let is_strict = xfails.iter().any(|entry| entry.strict && entry.until != Some(Day(99)));
        prop_assert_eq!(decide(None, &[], &xfails, TODAY).fails_gate, is_strict);
    }

    #[test]
    fn a_late_skip_hides_no_finding(findings in findings(1..3)) {
        prop_assert!(decide(Some(&Stop::Skipped("code 77".into())), &findings, &[], TODAY).fails_gate);
    }
}
