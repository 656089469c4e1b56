//! The fewest narrow entries that cover a test's findings.

use crate::check::Checked;
use crate::model::{Failure, Kind, Verdict};
use crate::suite::edit::Pairs;
use crate::suite::quoted;
use crate::suite::values::Pattern;
use crate::text::first_line;
use crate::verdict::{Finding, briefly, entry_for};
use std::collections::BTreeMap;

/// One place with more different messages than this puts values in them, and will have yet others.
const MOST_MESSAGES: usize = 3;
/// A shorter text tells nothing apart.
const SHORTEST_MATCH: usize = 8;
/// Every error that reaches one `unwrap`, or the end of one test, has the same place.
const BEFORE_AN_ERROR: [&str; 2] = ["on an `Err` value: ", "returned an error: "];

/// The findings that fail the gate unless an entry covers them.
pub fn failures(test: &Checked) -> impl Iterator<Item = &Finding> {
    test.findings.iter().filter(|finding| finding.verdict != Verdict::Unrepeatable)
}

pub fn literal(name: &str) -> String {
    quoted(&Pattern::escape(name))
}

pub fn skip(test: &str, reason: &str) -> Pairs {
    vec![("test", literal(test)), ("reason", quoted(first_line(reason)))]
}

/// The entries for `skip` and for `xfail`. A hang is skipped, since every run of the gate would wait for it.
pub fn for_findings(test: &str, findings: Vec<&Finding>) -> (Vec<Pairs>, Vec<Pairs>) {
    let (hangs, others): (Vec<_>, Vec<_>) = findings.into_iter().partition(|it| it.failure.kind == Kind::Timeout);
    let whole = skip(test, "it hangs, and each run of the gate would wait for its timeout");
    let mut skips = Vec::new();
    for hang in hangs {
        let Some(partner) = &hang.partner else { return (vec![whole], Vec::new()) };
        skips.push(vec![whole[0].clone(), ("with", literal(&partner.name)), whole[1].clone()]);
    }
    skips.dedup();
    (skips, xfails(test, others))
}

pub fn xfails<'a>(test: &str, findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Pairs> {
    let (conflicts, mut findings): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|it| it.verdict == Verdict::Conflict);
    // The entry for a deadlock also covers it with more bystanders.
    findings.sort_by_key(|finding| finding.failure.places.len());
    let mut by_place: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        match by_place.iter_mut().find(|group| has_the_place_of(group[0], finding)) {
            Some(group) => group.push(finding),
            None => by_place.push(vec![finding]),
        }
    }
    let mut entries = Vec::from_iter(for_conflicts(test, &conflicts));
    for group in by_place {
        // How a crash or a hang reads depends on where it happens to strike.
        if !matches!(group[0].failure.kind, Kind::Panic | Kind::Check | Kind::Output) {
            entries.push(entry_for(test, &group, None).0);
            continue;
        }
        let mut by_message: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
        for finding in &group {
            by_message.entry(&finding.failure.gist).or_default().push(finding);
        }
        let is_output = group[0].failure.kind == Kind::Output;
        let varies = by_message.len() > MOST_MESSAGES && !is_output;
        for sightings in if varies { vec![group] } else { by_message.into_values().collect() } {
            // The entry for an output already matches the text that was forbidden.
            entries.push(entry_for(test, &sightings, steady_start(&sightings).filter(|_| !is_output)).0);
        }
    }
    entries.sort();
    // Each ends with its reason.
    entries.dedup_by(|a, b| a[..a.len() - 1] == b[..b.len() - 1]);
    entries
}

/// Where and how a conflict fails the test depends on the schedule, so one entry covers them all. It covers no race.
fn for_conflicts(test: &str, conflicts: &[&Finding]) -> Option<Pairs> {
    let culprit = conflicts.first()?.cause.objects.first().map(|culprit| format!(" over {}", briefly(culprit)));
    let reason = quoted(&format!("conflict{}", culprit.unwrap_or_default()));
    Some(vec![("test", literal(test)), ("verdict", Verdict::Conflict.to_string()), ("reason", reason)])
}

fn has_the_place_of(first: &Finding, other: &Finding) -> bool {
    let partner = |finding: &Finding| finding.partner.as_ref().map(|partner| partner.name.clone());
    let static_of = |race: &Failure| race.raced_static().map(ToString::to_string);
    let (own, theirs) = (&first.failure, &other.failure);
    let places_agree = match own.kind {
        Kind::Deadlock if !own.places.is_empty() => own.places.is_subset(&theirs.places),
        Kind::DataRace => own.places == theirs.places && static_of(own) == static_of(theirs),
        _ => own.places == theirs.places,
    };
    places_agree && own.kind == theirs.kind && first.verdict == other.verdict && partner(first) == partner(other)
}

/// The longest start that the messages share, short of any value in them.
fn steady_start<'a>(sightings: &[&'a Finding]) -> Option<&'a str> {
    let first = first_line(&sightings[0].failure.message);
    // Quoted text is mostly a value. In an error it says which error that is, unless it was seen to vary.
    let names_an_error = BEFORE_AN_ERROR.iter().any(|words| first.contains(words))
        && sightings.iter().all(|finding| !finding.headline_varies && finding.failure.headline() == first);
    let mut start = first.split(|c: char| c.is_ascii_digit() || c == '/' || c == '"' && !names_an_error).next()?;
    // Whole words only: values may share their first letters by chance.
    let is_in_a_word =
        |start: &str| start.ends_with(char::is_alphanumeric) && first[start.len()..].starts_with(char::is_alphanumeric);
    while is_in_a_word(start) || !sightings.iter().all(|finding| finding.failure.message.starts_with(start)) {
        start = &start[..start.char_indices().last()?.0];
    }
    Some(start.trim_end()).filter(|start| start.len() >= SHORTEST_MATCH)
}
