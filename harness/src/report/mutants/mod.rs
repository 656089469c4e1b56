//! The one typed result of `mutate`. Each of its formats is a view of it.

pub(super) mod github;
pub(super) mod html;
pub(super) mod junit;
pub mod terminal;

use super::merge;
use crate::error::Result;
use crate::model::{Change, Location, Mutant, NotChecked, Site, Verdict, words};
use crate::plan::Shard;
use crate::text::count;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each format says this beside its misses.
const NO_PROOF: &str = "a miss shows a gap in the tests, and never that the change is safe to make";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "racehorse mutants")]
pub struct Scores {
    pub version: u32,
    /// In the order of the source.
    pub mutants: Vec<MutantResult>,
    /// Lines whose text locks, wakes or uses an atomic, and that no search has reached. They have no mutants.
    pub unreached: Vec<Location>,
    pub left_out: Vec<LeftOut>,
    /// As in a run's report.
    pub not_checked: Vec<NotChecked>,
    pub warnings: Vec<String>,
    /// The text of each file that has a mutant or such a line.
    pub files: BTreeMap<String, String>,
    /// It was made with `--changed-since`.
    pub only_changed_lines: bool,
    pub seed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

/// A test that was not run on any mutant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub test: String,
    /// On the unchanged code.
    pub verdict: Verdict,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MutantResult {
    pub location: Location,
    pub column: u32,
    pub function: String,
    pub change: Change,
    pub outcome: Outcome,
    /// The name of the test that caught it.
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_id: Option<String>,
    /// The kind and the first line of that test's failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The token for `cargo racehorse replay`, and the whole command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Why it is undecided, or why another run may differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many were searched, and in how many rounds.
    pub tests: usize,
    pub rounds: u64,
    pub seconds: f64,
}

words! {
    /// From the one that most needs a reader.
    pub enum Outcome {
        /// Threads met there, and nothing failed.
        Missed = "missed",
        /// They never met there.
        Unshared = "unshared",
        Undecided = "undecided",
        Caught = "caught",
    }
}

impl MutantResult {
    pub fn mutant(&self) -> Mutant {
        Mutant { site: Site { location: self.location.clone(), column: self.column }, change: self.change }
    }

    fn what_changed(&self) -> &'static str {
        match self.change {
            Change::Relaxed => "the ordering is Relaxed",
            Change::NoFence => "the fence is gone",
            Change::Split => "the update is a load, and then a store",
            Change::OpenLock => "the lock excludes no one",
            Change::LostWake => "the wake is lost",
        }
    }

    /// What caught it, or what test would.
    fn remark(&self) -> String {
        let function = &self.function;
        let test = match (self.outcome, self.change) {
            (Outcome::Caught, _) => {
                return format!(
                    "by {}: {}",
                    self.by.as_deref().unwrap_or_default(),
                    self.failure.as_deref().unwrap_or_default()
                );
            }
            (Outcome::Undecided, _) => return self.reason.clone().unwrap_or_default(),
            (_, Change::LostWake) => {
                format!("wait with no timeout until `{function}` ends the wait, and let nothing else end it")
            }
            (Outcome::Unshared, _) => format!("call `{function}` while another thread uses the same instance"),
            (_, Change::Relaxed) => format!(
                "hand data between two threads through `{function}`, with no lock, channel or join to order them"
            ),
            (_, Change::NoFence) => {
                format!("have two threads count on the order that `{function}` gives, with nothing else to order them")
            }
            (_, Change::Split) => {
                format!("call `{function}` from two threads on one instance, and check that neither update is lost")
            }
            (_, Change::OpenLock) => format!("call `{function}` while another thread changes what the lock guards"),
        };
        format!("to catch it, {test}") + &self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default()
    }
}

impl Scores {
    fn with(&self, outcome: Outcome) -> impl Iterator<Item = &MutantResult> {
        self.mutants.iter().filter(move |mutant| mutant.outcome == outcome)
    }

    /// Those that most need a reader come first.
    fn not_caught(&self) -> impl Iterator<Item = &MutantResult> {
        [Outcome::Missed, Outcome::Unshared, Outcome::Undecided].into_iter().flat_map(|outcome| self.with(outcome))
    }

    /// In percent. What is undecided or unreached lowers it. None if there is nothing to count.
    pub fn score(&self) -> Option<f64> {
        let (caught, all) = (self.with(Outcome::Caught).count(), self.mutants.len() + self.unreached.len());
        (all > 0).then(|| 100.0 * caught as f64 / all as f64)
    }

    /// Such as `12 mutants: 9 caught, 3 missed; score 75%`.
    fn tally(&self) -> String {
        let Some(score) = self.score() else { return "no mutant".to_owned() };
        let outcomes = [Outcome::Caught, Outcome::Missed, Outcome::Unshared, Outcome::Undecided];
        let counts = outcomes.map(|outcome| (self.with(outcome).count(), outcome));
        let counts: Vec<_> = counts
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, outcome)| format!("{number} {outcome}"))
            .collect();
        let counts = if counts.is_empty() { String::new() } else { format!(": {}", counts.join(", ")) };
        let unreached =
            (!self.unreached.is_empty()).then(|| format!("; {} unreached", count(self.unreached.len(), "line")));
        format!(
            "{}{counts}{}; score {}%",
            count(self.mutants.len(), "mutant"),
            unreached.unwrap_or_default(),
            score.floor()
        )
    }

    fn source_at(&self, at: &Location) -> &str {
        let line = |text| str::lines(text).nth((at.line as usize).checked_sub(1)?);
        self.files.get(&at.file).and_then(|text| line(text)).unwrap_or_default().trim()
    }

    fn unreached_lines(&self) -> Vec<String> {
        self.unreached.iter().map(|at| format!("{at}: {}", self.source_at(at))).collect()
    }

    /// What fails comes before what is only skipped.
    fn left_out_lines(&self) -> Vec<String> {
        let (skipped, failing): (Vec<_>, Vec<_>) =
            self.left_out.iter().partition(|test| test.verdict == Verdict::Skipped);
        failing
            .into_iter()
            .chain(skipped)
            .map(|test| format!("{} ({}): {}", test.test, test.verdict, test.reason))
            .collect()
    }

    /// True if the file is `mutate`'s report, and not a run's.
    pub fn is_in(path: &Path) -> bool {
        merge::parse::<serde_json::Value>(path, |_| super::VERSION).is_ok_and(|report| report.get("mutants").is_some())
    }

    /// Joins the reports of all the shards of one run.
    pub fn merge(paths: &[PathBuf]) -> Result<Self> {
        let mut parts =
            paths.iter().map(|path| merge::parse(path, |part: &Self| part.version)).collect::<Result<Vec<_>>>()?;
        if !matches!(parts[..], [Self { shard: None, .. }]) {
            merge::check_shards(paths.iter().zip(parts.iter().map(|part| &part.shard)))?;
        }
        // Each shard has checked the same tests, so the first speaks for all in what is not a mutant.
        let mut whole = Self { shard: None, ..parts.remove(0) };
        for part in parts {
            whole.mutants.extend(part.mutants);
            whole.files.extend(part.files);
            whole.unreached.extend(part.unreached);
        }
        // `--max-time` may have let one shard reach more than another.
        whole.unreached.sort();
        whole.unreached.dedup();
        whole.mutants.sort_by_key(MutantResult::mutant);
        Ok(whole)
    }
}
