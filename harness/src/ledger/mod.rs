//! All of one test's failures and experiments.
//!
//! The ledger only grows. No code can take an entry out, and [`Tester`], the one way to run a round, enters
//! every failure before its caller sees any. Triage adds experiments to entries, and `verdict` reads them.

mod entry;
mod tester;

use crate::model::{Callers, Engine, Failure, Gap, NotChecked, Rule, Stopped};
use crate::text::one_line;
pub use entry::{Cause, Entry, Experiment, FailedRound, Replay};
use std::collections::BTreeMap;
use std::time::Duration;
pub use tester::{Conditions, Purpose, Tester};

/// Later entries keep no output and no stacks, which would fill memory and tell nothing new.
const MOST_DETAILED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId(usize);

/// The other test of a pair.
#[derive(Clone, Debug, PartialEq)]
pub struct Partner {
    pub name: String,
    pub id: String,
    pub starts_threads: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub partner: Option<Partner>,
    entries: Vec<Entry>,
    pub alone: Alone,
    pub searches: Vec<SearchRecord>,
    /// Over all engines. Controls and experiments do not count.
    pub runs: u64,
    /// None unless `explore` has looked.
    pub callers: Option<Callers>,
    /// `--max-time` ended the check before its failures were judged.
    pub lacks_experiments: bool,
    pub notes: Vec<String>,
    pub not_checked: Vec<NotChecked>,
}

/// What the controls have shown.
#[derive(Default)]
pub struct Alone {
    pub never_passed: bool,
    pub limit: Option<RepeatLimit>,
    /// It passed, then copies ran, and now it fails in every fresh process.
    pub is_spoiled: bool,
}

impl Alone {
    /// It did pass, but has since left a file that it cannot bear.
    pub fn fails_in_every_process(&self) -> bool {
        self.is_spoiled || self.limit.as_ref().is_some_and(|limit| limit.good_for == 0)
    }
}

/// One copy passes so many runs and fails the next, in every fresh process.
pub struct RepeatLimit {
    pub good_for: u32,
    /// How that run failed, in several processes.
    pub witnesses: Vec<Failure>,
}

/// How far one engine has got with the test.
pub struct SearchRecord {
    pub engine: Engine,
    pub rounds: u64,
    pub stopped: Stopped,
    /// The time that its rounds would take on an idle machine.
    pub effort: Duration,
    /// What its rounds left unchecked, and in how many.
    pub gaps: BTreeMap<(Gap, String), u64>,
    pub has_fewer_copies: bool,
}

impl SearchRecord {
    pub fn new(engine: Engine) -> Self {
        let (effort, gaps) = Default::default();
        Self { engine, rounds: 0, stopped: Stopped::EndedEarly, effort, gaps, has_fewer_copies: false }
    }

    /// Some rounds were cut off, left control or had fewer copies.
    pub fn is_partial(&self) -> bool {
        !self.gaps.is_empty() || self.has_fewer_copies
    }

    pub fn is_complete(&self) -> bool {
        self.stopped.is_complete() && !self.is_partial()
    }
}

impl std::ops::Index<EntryId> for Ledger {
    type Output = Entry;
    fn index(&self, id: EntryId) -> &Entry {
        &self.entries[id.0]
    }
}

impl Ledger {
    pub fn entries(&self) -> impl Iterator<Item = (EntryId, &Entry)> + Clone {
        self.entries.iter().enumerate().map(|(index, entry)| (EntryId(index), entry))
    }

    pub fn ids_where(&self, holds: impl Fn(&Entry) -> bool) -> Vec<EntryId> {
        self.entries().filter(|(_, entry)| holds(entry)).map(|(id, _)| id).collect()
    }

    /// Of an engine's. Controls do not count.
    pub fn has_a_round(&self) -> bool {
        self.searches.iter().any(|search| search.rounds > 0)
    }

    pub fn ids_since(&self, first: EntryId) -> Vec<EntryId> {
        (first.0..self.entries.len()).map(EntryId).collect()
    }

    /// The id that the next entry will get.
    pub fn next_id(&self) -> EntryId {
        EntryId(self.entries.len())
    }

    pub fn add(&mut self, mut entry: Entry) -> EntryId {
        if self.entries.len() >= MOST_DETAILED {
            (entry.failure.output, entry.failure.stacks) = Default::default();
        }
        let id = self.next_id();
        tracing::debug!("failure {} is a {}: {}", id.0 + 1, entry.failure.kind, one_line(entry.failure.headline()));
        self.entries.push(entry);
        id
    }

    /// The experiment supports the excuse, for the reason that `evidence` gives.
    pub fn confirm(&mut self, id: EntryId, rule: Rule, evidence: impl Into<String>) {
        self.add_experiment(id, Experiment { rule, is_positive: true, evidence: evidence.into() });
    }

    /// The experiment speaks against the excuse, or was inconclusive.
    pub fn refute(&mut self, id: EntryId, rule: Rule, evidence: impl Into<String>) {
        self.add_experiment(id, Experiment { rule, is_positive: false, evidence: evidence.into() });
    }

    fn add_experiment(&mut self, id: EntryId, experiment: Experiment) {
        let outcome = if experiment.is_positive { "holds" } else { "does not hold" };
        tracing::debug!(
            "failure {}: the {} excuse {outcome}: {}",
            id.0 + 1,
            experiment.rule,
            one_line(&experiment.evidence)
        );
        self.entries[id.0].experiments.push(experiment);
    }

    pub fn mark_examined(&mut self, id: EntryId) {
        self.entries[id.0].is_examined = true;
    }

    pub fn mark_at_repeat(&mut self, id: EntryId) {
        self.entries[id.0].is_at_repeat = true;
    }

    pub fn forget_cause(&mut self, id: EntryId) {
        self.entries[id.0].cause = None;
    }

    pub fn set_cause(&mut self, id: EntryId, cause: Cause) {
        let names: Vec<_> = cause.objects.iter().map(ToString::to_string).collect();
        let relation = if cause.is_conflict { "is a conflict over" } else { "may be over" };
        tracing::debug!("failure {} {relation} [{}]", id.0 + 1, one_line(&names.join(", ")));
        self.entries[id.0].cause = Some(cause);
    }

    pub fn set_replay(&mut self, id: EntryId, replay: Replay) {
        self.entries[id.0].replay = Some(replay);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            tracing::debug!("{}", one_line(&note));
            self.notes.push(note);
        }
    }

    pub fn has_a_note_that_starts(&self, start: &str) -> bool {
        self.notes.iter().any(|note| note.starts_with(start))
    }

    pub fn rounds_of(&self, engine: Engine) -> u64 {
        self.searches.iter().filter(|search| search.engine == engine).map(|search| search.rounds).sum()
    }
}
