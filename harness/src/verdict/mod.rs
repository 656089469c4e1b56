//! Deciding a verdict: a pure function of the ledger and the suite's lists.
//!
//! [`sift`] is the only place where an excuse takes effect. Every entry leaves it as part of a finding, or as
//! set aside. [`decide`] then applies the xfail list to the findings.

mod entry;
mod races;
mod sift;

use crate::model::{Stop, Verdict};
use crate::suite::Xfail;
use crate::suite::values::{Day, Pattern};
pub use entry::{briefly, entry_for, entry_for_races};
pub use races::by_missing_lock;
pub use sift::{Finding, SetAside, Sifted, sift, standing};

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub verdict: Verdict,
    pub fails_gate: bool,
    pub reason: Option<String>,
}

pub fn covers(entry: &Xfail, finding: &Finding) -> bool {
    let partner_is = |pattern: &Pattern| {
        finding.partner.as_ref().is_some_and(|partner| pattern.matches(&partner.name) || pattern.matches(&partner.id))
    };
    let conflicts_over = |pattern: &Pattern| {
        finding.cause.is_conflict && finding.cause.objects.iter().any(|object| pattern.matches(&object.name))
    };
    // A conflict is called a race until an experiment shows what it is. It is the same failure by either name.
    let is_its_other_name =
        |verdict| (verdict, finding.verdict) == (Verdict::Race, Verdict::Conflict) && !entry.is_broad();
    entry.describes(&finding.failure)
        && entry.verdict.is_none_or(|verdict| verdict == finding.verdict || is_its_other_name(verdict))
        && entry.with.as_ref().is_none_or(partner_is)
        && entry.resource.as_ref().is_none_or(conflicts_over)
}

/// Of the current entries that cover the finding, a narrow one if there is any.
pub fn covering_entry<'a>(xfails: &'a [Xfail], finding: &Finding, today: Day) -> Option<&'a Xfail> {
    let covering = xfails.iter().filter(|entry| !entry.has_expired(today) && covers(entry, finding));
    covering.min_by_key(|entry| entry.is_broad()).filter(|_| finding.verdict != Verdict::Unrepeatable)
}

pub fn decide(stop: Option<&Stop>, findings: &[Finding], xfails: &[Xfail], today: Day) -> Decision {
    let decision = |verdict, fails_gate, reason: Option<String>| Decision { verdict, fails_gate, reason };
    let failures: Vec<_> = findings.iter().filter(|finding| finding.verdict != Verdict::Unrepeatable).collect();
    match stop {
        Some(stop @ (Stop::Error(_) | Stop::OutOfTime { .. })) => {
            return decision(Verdict::Error, true, Some(stop.to_string()));
        }
        Some(Stop::Skipped(reason)) if failures.is_empty() => {
            return decision(Verdict::Skipped, false, Some(reason.clone()));
        }
        _ => {}
    }
    let (expired, current): (Vec<_>, Vec<_>) = xfails.iter().partition(|entry| entry.has_expired(today));
    let reason_of = |entry: &Xfail| entry.reason.as_deref().unwrap_or("on the suite's xfail list").to_owned();
    // Verdicts are ordered from the worst.
    let worst = findings.iter().map(|finding| finding.verdict).min().unwrap_or(Verdict::Pass);
    let Some(first) = failures.first() else {
        return match current.iter().find(|entry| entry.strict) {
            Some(entry) => {
                decision(Verdict::Xpass, true, Some(format!("a strict xfail did not fail: {}", reason_of(entry))))
            }
            None if worst == Verdict::Pass && !current.is_empty() => {
                decision(Verdict::Xpass, false, Some(reason_of(current[0])))
            }
            None => decision(worst, false, None),
        };
    };
    let uncovered: Vec<_> =
        failures.iter().filter(|finding| covering_entry(xfails, finding, today).is_none()).collect();
    if uncovered.is_empty() {
        return decision(Verdict::Xfail, false, covering_entry(xfails, first, today).map(reason_of));
    }
    let lapsed = expired.iter().find(|entry| uncovered.iter().any(|finding| covers(entry, finding)));
    let reason = match lapsed.and_then(|entry| entry.until) {
        Some(day) => Some(format!("its xfail entry expired after {day}")),
        None => (!current.is_empty()).then(|| "it failed in a way that its xfail entries do not cover".to_owned()),
    };
    decision(worst, true, reason)
}

#[cfg(test)]
mod tests;
