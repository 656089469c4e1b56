//! Sorts a test's ledger entries into findings and failures that are set aside.

use crate::ledger::{Cause, Entry, Ledger, Partner, Replay};
use crate::model::{Failure, FoundBy, Kind, Nature, Rule, Verdict};
use crate::suite::Lists;
use std::time::Duration;

/// Failures that stand, and that a reader would call the same.
#[derive(Clone, Debug)]
pub struct Finding {
    pub failure: Failure,
    pub found_by: FoundBy,
    pub partner: Option<Partner>,
    /// What the test would be if this were its only finding.
    pub verdict: Verdict,
    pub count: u64,
    /// Not every sighting had the same first line.
    pub headline_varies: bool,
    pub round_number: u64,
    pub found_after: Duration,
    pub cause: Cause,
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug)]
pub struct SetAside {
    pub failure: Failure,
    pub found_by: FoundBy,
    pub partner: Option<Partner>,
    pub count: u64,
    pub rule: Rule,
    pub evidence: String,
}

#[derive(Default)]
pub struct Sifted {
    pub findings: Vec<Finding>,
    pub set_aside: Vec<SetAside>,
}

/// The entries that nothing excuses, whatever the xfail list says.
pub fn standing<'a>(ledger: &'a Ledger, lists: Lists<'a>) -> impl Iterator<Item = &'a Entry> + Clone {
    let entries = ledger.entries().map(|(_, entry)| entry);
    entries.filter(move |entry| entry.is_open() && lists.suppression_of(&entry.failure).is_none())
}

/// `pairs` are the ledgers of the test beside each other test.
pub fn sift(own: &Ledger, pairs: &[Ledger], lists: Lists) -> Sifted {
    let mut sifted = Sifted::default();
    for ledger in [own].into_iter().chain(pairs) {
        let mut entries: Vec<_> = ledger.entries().map(|(_, entry)| entry).collect();
        // A deadlock is shown with its fewest bystanders.
        entries.sort_by_key(|entry| entry.failure.places.len());
        for entry in entries {
            match excuse_of(entry, ledger, own, lists) {
                Some((rule, evidence)) => sifted.set_aside(entry, ledger, rule, evidence, lists),
                None if has_come_true(entry, ledger, lists) => {}
                None => sifted.find(entry, ledger, verdict_of(entry, ledger, lists), lists),
            }
        }
    }
    sifted
}

fn excuse_of(entry: &Entry, ledger: &Ledger, own: &Ledger, lists: Lists) -> Option<(Rule, String)> {
    if let Some(index) = lists.suppression_of(&entry.failure) {
        return Some((Rule::Suppression, lists.suppressions[index].reason.0.clone()));
    } else if let Some(experiment) = entry.excuse() {
        return Some((experiment.rule, experiment.evidence.clone()));
    }
    let is_without_the_other = |known: &Entry| {
        (known.came_alone || known.failure.is_detected())
            && known.failure.stands_for(&entry.failure)
            && !lists.tell_apart(&known.failure, &entry.failure)
    };
    let is_its_own = ledger.partner.is_some() && standing(own, lists).any(is_without_the_other);
    is_its_own.then(|| (Rule::Pair, "it needs no other test, and is one of this test's own findings".to_owned()))
}

/// A lock cycle whose deadlock the same engine has met is one fault with it, and the deadlock is the finding.
fn has_come_true(entry: &Entry, ledger: &Ledger, lists: Lists) -> bool {
    standing(ledger, lists).any(|hang| hang.found_by == entry.found_by && entry.failure.foretells(&hang.failure))
}

fn verdict_of(entry: &Entry, ledger: &Ledger, lists: Lists) -> Verdict {
    let is_a_stalls =
        standing(ledger, lists).any(|known| known.comes_of_a_stall && known.failure.is_like(&entry.failure));
    let needs_no_thread = |known: &Entry| {
        // On real threads, the machine may have stalled it.
        let is_unforced = known.came_without_threads && (known.round.setup.is_scheduled() || !is_a_stalls);
        let is_a_race = known.failure.is_detected() && known.failure.kind != Kind::UseAfterFree;
        is_unforced && !is_a_race && known.failure.is_like(&entry.failure)
    };
    if entry.is_at_repeat {
        let is_fault = matches!(entry.failure.nature, Nature::MemoryFault | Nature::StackOverflow);
        if is_fault { Verdict::Broken } else { Verdict::Unrepeatable }
    } else if ledger.alone.never_passed || !ledger.alone.is_spoiled && standing(ledger, lists).any(needs_no_thread) {
        Verdict::Broken
    } else if entry.is_a_conflict() {
        Verdict::Conflict
    } else {
        Verdict::Race
    }
}

/// Behind one conflict, the same assertion may fail for another. An entry with `resource` has to tell them apart.
fn is_over_the_same(known: &Cause, entry: &Entry) -> bool {
    let names = |cause: &Cause| cause.objects.first().map(|object| object.name.clone());
    entry.cause.as_ref().and_then(names) == names(known)
}

impl Sifted {
    fn find(&mut self, entry: &Entry, ledger: &Ledger, verdict: Verdict, lists: Lists) {
        let holds_it = |known: &&mut Finding| {
            (known.found_by, known.verdict, &known.partner) == (entry.found_by, verdict, &ledger.partner)
                && (verdict != Verdict::Conflict || is_over_the_same(&known.cause, entry))
                && known.failure.reads_as(&entry.failure)
                && !lists.tell_apart(&known.failure, &entry.failure)
        };
        let Some(known) = self.findings.iter_mut().find(holds_it) else {
            return self.findings.push(Finding {
                failure: entry.failure.clone(),
                found_by: entry.found_by,
                partner: ledger.partner.clone(),
                verdict,
                count: entry.count,
                headline_varies: entry.headline_varies,
                round_number: entry.round_number,
                found_after: entry.found_after,
                cause: entry
                    .cause
                    .clone()
                    .unwrap_or(Cause { objects: entry.failure.shared.clone(), ..Cause::default() }),
                replay: entry.replay.clone(),
            });
        };
        known.count += entry.count;
        known.headline_varies |= entry.headline_varies || entry.failure.headline() != known.failure.headline();
        known.round_number = known.round_number.min(entry.round_number);
        known.found_after = known.found_after.min(entry.found_after);
        known.replay = known.replay.take().or_else(|| entry.replay.clone());
    }

    fn set_aside(&mut self, entry: &Entry, ledger: &Ledger, rule: Rule, evidence: String, lists: Lists) {
        let holds_it = |known: &&mut SetAside| {
            (known.rule, &known.partner) == (rule, &ledger.partner)
                && known.failure.reads_as(&entry.failure)
                && !lists.tell_apart(&known.failure, &entry.failure)
        };
        match self.set_aside.iter_mut().find(holds_it) {
            Some(known) => known.count += entry.count,
            None => self.set_aside.push(SetAside {
                failure: entry.failure.clone(),
                found_by: entry.found_by,
                partner: ledger.partner.clone(),
                count: entry.count,
                rule,
                evidence,
            }),
        }
    }
}
