//! Groups the data races that one missing lock explains, so that a reader gets one finding for them.
//!
//! This comes after the verdict, which judges each race by itself. A wrong group costs only clarity.

use super::Finding;
use crate::model::{Frame, Kind};

/// In a test's own body, accesses at most this many lines apart would lie under one lock.
const NEAR: u32 = 2;

/// Each finding is in one group, and the groups and their members keep their order. `is_covered` keeps what the
/// xfail list covers apart from what it does not.
pub fn by_missing_lock<'a>(
    test: &str,
    findings: &'a [Finding],
    is_covered: impl Fn(&Finding) -> bool,
) -> Vec<Vec<&'a Finding>> {
    let is_alike = |a: &Finding, b: &Finding| {
        let advice = |finding: &Finding| finding.replay.as_ref().and_then(|replay| replay.failure.advice.clone());
        (a.failure.kind, b.failure.kind) == (Kind::DataRace, Kind::DataRace)
            && (a.found_by, a.verdict, &a.partner) == (b.found_by, b.verdict, &b.partner)
            && is_covered(a) == is_covered(b)
            // Two orderings that are too weak are two faults.
            && advice(a).zip(advice(b)).is_none_or(|(own, theirs)| own == theirs)
    };
    let mut groups: Vec<Vec<usize>> = (0..findings.len()).map(|index| vec![index]).collect();
    let pairs = |a: &[usize], b: &[usize]| -> Vec<(&Finding, &Finding)> {
        a.iter().flat_map(|a| b.iter().map(|b| (&findings[*a], &findings[*b]))).collect()
    };
    join(&mut groups, |a, b| {
        let pairs = pairs(a, b);
        pairs.iter().all(|(a, b)| is_alike(a, b)) && pairs.iter().any(|(a, b)| are_on_one_object(a, b))
    });
    // Two statics that pass through the same statement are two instances, and each needs its own lock.
    join(&mut groups, |a, b| {
        let pairs = pairs(a, b);
        pairs.iter().all(|(a, b)| is_alike(a, b) && !share_a_statement(a, b))
            && pairs.iter().any(|(a, b)| are_in_one_routine(test, a, b))
    });
    groups.iter().map(|group| group.iter().map(|index| &findings[*index]).collect()).collect()
}

fn join(groups: &mut Vec<Vec<usize>>, belong_together: impl Fn(&[usize], &[usize]) -> bool) {
    let mut first = 0;
    while first < groups.len() {
        match (first + 1..groups.len()).find(|other| belong_together(&groups[first], &groups[*other])) {
            Some(other) => {
                let members = groups.remove(other);
                groups[first].extend(members);
                groups[first].sort_unstable();
            }
            None => first += 1,
        }
    }
}

/// Memory with no name is known only by the statements that use it.
fn are_on_one_object(a: &Finding, b: &Finding) -> bool {
    match (a.failure.raced_static(), b.failure.raced_static()) {
        (Some(own), Some(theirs)) => own.name == theirs.name,
        (None, None) => share_a_statement(a, b),
        _ => false,
    }
}

fn share_a_statement(a: &Finding, b: &Finding) -> bool {
    !a.failure.places.is_disjoint(&b.failure.places)
}

/// Where its two accesses are. A sanitizer's report has further stacks after theirs.
fn accesses(race: &Finding) -> impl Iterator<Item = &Frame> {
    let stacks = race.failure.stacks.iter().take(2);
    stacks.filter_map(|stack| stack.frames.iter().find(|frame| frame.location.is_some()))
}

/// One function makes an access of each. A test does many things, so there the two have to be near as well.
fn are_in_one_routine(test: &str, a: &Finding, b: &Finding) -> bool {
    let own_name = test.rsplit("::").next().unwrap_or(test);
    let is_one_routine = |own: &Frame, theirs: &Frame| {
        let lines = own.location.as_ref().zip(theirs.location.as_ref());
        let is_near = lines.is_some_and(|(own, theirs)| own.line.abs_diff(theirs.line) <= NEAR);
        own.function == theirs.function && (is_near || !own.function.split("::").any(|part| part == own_name))
    };
    accesses(a).any(|own| accesses(b).any(|theirs| is_one_routine(own, theirs)))
}
