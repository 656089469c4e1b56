//! One test to stress, with everything that its suite and the flags say about it.

use crate::launcher::Binary;
use crate::model::{Engine, Flavor, Footprint, Gap, Location, MemoryModel};
use crate::source::{Origin, Program, Target};
use crate::suite::values::Pattern;
use crate::suite::{Hooks, Lists, LoomBounds, Source, Suite, Tuning, Xfail};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Of a generated test.
const BUDGET_FOR_A_CALL: Duration = Duration::from_millis(100);
const MOST_BUDGET_FOR_CALLS: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct Settings {
    pub engines: Vec<Engine>,
    /// Asked for by name, so one that cannot run is an error.
    pub engines_are_named: bool,
    pub threads: u32,
    pub threads_are_named: bool,
    pub runs: u32,
    pub runs_are_named: bool,
    pub rounds: Option<u32>,
    pub budget: Duration,
    pub timeout: Duration,
    pub short_timeout: Duration,
    pub memory_model: MemoryModel,
    pub tasks: bool,
    /// Asked for by name, so a test has to bear any order of them.
    pub tasks_are_named: bool,
    pub pairs: bool,
    /// A finding does not end the search. `init` sets it, to list them all.
    pub searches_on: bool,
    /// Its check also finds every site that it reaches, for `mutate`.
    pub surveys: bool,
}

impl Settings {
    pub fn new(tuning: &Tuning, pairs: bool) -> Self {
        let mut engines =
            tuning.engines.as_ref().map_or_else(|| vec![Engine::Threads, Engine::Explore], |named| named.to_vec());
        engines.sort();
        engines.dedup();
        Self {
            engines,
            engines_are_named: tuning.engines.is_some(),
            threads: tuning.threads.map_or(10, |count| count.0),
            runs: tuning.runs.map_or(20, |count| count.0),
            threads_are_named: tuning.threads.is_some(),
            runs_are_named: tuning.runs.is_some(),
            rounds: tuning.rounds.map(|count| count.0),
            budget: tuning.budget.map_or(Duration::from_secs(2), |span| span.0),
            timeout: tuning.timeout.map_or(Duration::from_secs(30), |span| span.0),
            short_timeout: tuning.short_timeout.map_or(Duration::from_millis(20), |span| span.0),
            memory_model: tuning.memory_model.unwrap_or(MemoryModel::C11),
            tasks: tuning.tasks.unwrap_or(true),
            tasks_are_named: tuning.tasks == Some(true),
            pairs,
            searches_on: false,
            surveys: false,
        }
    }

    /// On real threads, telling that a call waits for good takes seconds. So only `explore` runs, unless others are named.
    /// A type with more calls needs more scenarios.
    pub fn for_generated(tuning: &Tuning, calls: u32) -> Self {
        let mut settings = Self::new(tuning, false);
        if tuning.budget.is_none() {
            settings.budget = (BUDGET_FOR_A_CALL * calls).clamp(settings.budget, MOST_BUDGET_FOR_CALLS);
        }
        settings.engines.retain(|engine| settings.engines_are_named || *engine == Engine::Explore);
        settings
    }

    /// A program has its own timeout, unless one is named. It is alone in its process, and may run only once there.
    pub fn for_program(tuning: &Tuning, program: &Program) -> Self {
        let mut settings = Self::new(tuning, false);
        settings.timeout = program.timeout.filter(|_| tuning.timeout.is_none()).unwrap_or(settings.timeout);
        if !program.has_copies {
            (settings.threads, settings.runs) = (1, 1);
        }
        settings
    }
}

/// The tests that could run in one process: those of one target, with one set of variables.
pub struct Group {
    /// Unique within the plan.
    pub number: usize,
    pub suite: Arc<Suite>,
    pub source: Source,
    pub source_name: String,
    pub origin: Arc<dyn Origin>,
    pub target: Arc<Target>,
    pub matrix: BTreeMap<String, String>,
    /// The builds that listing does not need, made once it is known that some test does.
    pub instrumented: OnceLock<Target>,
    /// Of every member, in order, or why it has none. Only pairs need them all.
    pub footprints: OnceLock<Vec<Result<Footprint, String>>>,
    /// Its program's constructors have been seen to change a test's files, so a launcher must not start beside a test.
    pub constructors_change_files: AtomicBool,
    /// Those of a library's tests and hooks.
    pub test_symbols: Vec<String>,
    /// The flags with which `replay` finds these tests again.
    pub replay_flags: Vec<String>,
}

impl Group {
    pub fn has(&self, flavor: Flavor) -> bool {
        self.built(flavor).is_some()
    }

    fn built(&self, flavor: Flavor) -> Option<&Binary> {
        self.target.binaries.get(&flavor).or_else(|| self.instrumented.get()?.binaries.get(&flavor))
    }

    pub fn binary(&self, flavor: Flavor) -> Option<Binary> {
        let mut binary = self.built(flavor)?.clone();
        // A repeated snapshot test looks for a second snapshot, and insta would write one into the source tree.
        binary.environment.push(("INSTA_UPDATE".into(), Some("no".into())));
        let written =
            self.source.env.iter().map(|(name, value)| (name.0.clone(), value.0.clone())).chain(self.matrix.clone());
        binary.environment.extend(written.map(|(name, value)| (name.into(), Some(value.into()))));
        if flavor == Flavor::Loom {
            binary.environment.extend(loom_environment(self.suite.keys.loom.as_ref()));
        }
        Some(binary)
    }

    pub fn id_of(&self, name: &str) -> String {
        let values: Vec<_> = self.matrix.iter().map(|(name, value)| format!("@{name}={value}")).collect();
        crate::text::one_line(&format!(
            "{}/{}/{}/{name}{}",
            self.suite.name,
            self.source_name,
            self.target.name,
            values.concat()
        ))
    }
}

fn loom_environment(bounds: Option<&LoomBounds>) -> Vec<(OsString, Option<OsString>)> {
    let LoomBounds { max_preemptions, max_branches, max_permutations } = bounds.cloned().unwrap_or_default();
    let numbers = [
        ("LOOM_MAX_PREEMPTIONS", max_preemptions.map(u64::from)),
        ("LOOM_MAX_BRANCHES", max_branches.map(u64::from)),
        ("LOOM_MAX_PERMUTATIONS", max_permutations),
        // loom looks at that limit only once per interval.
        ("LOOM_CHECKPOINT_INTERVAL", max_permutations.map(|_| 1)),
    ];
    let unset = numbers.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let set = unset.filter_map(|(name, number)| Some((name.into(), Some(number?.to_string().into()))));
    // loom would silently resume from a stale checkpoint, and skip part of the search.
    set.chain([("LOOM_CHECKPOINT_FILE".into(), None)]).collect()
}

#[derive(Clone)]
pub struct Job {
    pub id: String,
    pub name: String,
    /// What the runtime looks up.
    pub symbol: String,
    pub location: Option<Location>,
    pub group: Arc<Group>,
    pub flavors: Vec<Flavor>,
    pub settings: Settings,
    /// By symbol.
    pub hooks: Hooks,
    pub passing_codes: Vec<u64>,
    /// Why `cargo test` would not run it. `--ignored` lifts this.
    pub ignored: Option<String>,
    pub skip: Option<String>,
    /// It is skipped only because of `--changed-since`.
    pub is_unaffected: bool,
    pub skipped_partners: Vec<Pattern>,
    pub xfails: Vec<Xfail>,
    /// What fails the gate if this test's check leaves it out.
    pub deny: Vec<Gap>,
    /// Indexes into its suite's.
    pub regressions: Vec<usize>,
}

impl Job {
    pub fn is_matched_by(&self, pattern: &Pattern) -> bool {
        pattern.matches(&self.name) || pattern.matches(&self.id)
    }

    pub fn program(&self) -> Option<&Program> {
        self.group.target.program.as_ref()
    }

    pub fn has_copies_in_a_program(&self) -> bool {
        self.program().is_some_and(|program| program.has_copies)
    }

    pub fn skip_reason(&self) -> Option<&String> {
        self.skip.as_ref().or(self.ignored.as_ref())
    }

    pub fn uses(&self, engine: Engine) -> bool {
        let flavor = if engine == Engine::Loom { Flavor::Loom } else { Flavor::Plain };
        self.settings.engines.contains(&engine) && self.flavors.contains(&flavor) && self.group.has(engine.flavor())
    }

    pub fn lists(&self) -> Lists<'_> {
        Lists { xfails: &self.xfails, suppressions: &self.group.suite.keys.suppressions }
    }
}
