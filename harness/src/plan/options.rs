//! What the user asked for, by flag or by variable. Both ways in use these.

use crate::model::{Engine, Gap, MemoryModel};
use crate::suite::values::{Count, List, Span};
use crate::suite::{MOST_ROUNDS, MOST_RUNS, MOST_THREADS, Tuning};
use clap::Args;
use clap::builder::BoolishValueParser;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "What to build")]
pub struct Selection {
    /// A suite file, or a folder of them, in place of suites/*.yaml
    #[arg(long = "suite", value_name = "PATH", env = "RACEHORSE_SUITE", value_delimiter = ':')]
    pub suites: Vec<PathBuf>,
    /// The Cargo.toml of the package or workspace
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Only this package
    #[arg(short, long = "package", value_name = "PKG")]
    pub packages: Vec<String>,
    /// Every package of the workspace
    #[arg(long)]
    pub workspace: bool,
    /// Only the library's unit tests
    #[arg(long)]
    pub lib: bool,
    /// Only this integration test target
    #[arg(long = "test", value_name = "NAME")]
    pub tests: Vec<String>,
    /// Also the doctests
    #[arg(long, env = "RACEHORSE_DOC", value_parser = BoolishValueParser::new())]
    pub doc: bool,
    /// Also write a test for each public type that threads can share, and run those
    #[arg(long, env = "RACEHORSE_API", value_parser = BoolishValueParser::new())]
    pub api: bool,
    /// Features to turn on, separated by commas or spaces
    #[arg(short = 'F', long, value_name = "F")]
    pub features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    pub all_features: bool,
    /// Leave the default features off
    #[arg(long)]
    pub no_default_features: bool,
    /// Build with the release profile
    #[arg(short, long, conflicts_with = "profile")]
    pub release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Fail if Cargo.lock would have to change
    #[arg(long)]
    pub locked: bool,
    /// Do not use the network
    #[arg(long)]
    pub offline: bool,
    /// The features and profile above are those of an outer `cargo test`, and so only for its own package.
    #[arg(skip)]
    pub is_inherited: bool,
}

impl Selection {
    pub fn picks_targets(&self) -> bool {
        self.lib || !self.tests.is_empty()
    }

    pub fn cargo_flags(&self) -> Vec<String> {
        [("--locked", self.locked), ("--offline", self.offline)]
            .iter()
            .filter(|(_, on)| *on)
            .map(|(flag, _)| flag.to_string())
            .collect()
    }

    /// The flags that select the same again, for another command.
    pub fn flags(&self) -> Vec<String> {
        let short =
            |path: &PathBuf| if self.is_inherited { path.display().to_string() } else { crate::text::short_path(path) };
        let valued = [
            ("--suite", self.suites.iter().map(short).collect()),
            ("--manifest-path", self.manifest_path.iter().map(short).collect()),
            ("-p", self.packages.clone()),
            ("--test", self.tests.clone()),
            ("--features", self.features.clone()),
            ("--profile", self.profile.iter().cloned().collect()),
        ];
        let switches = [
            ("--workspace", self.workspace),
            ("--lib", self.lib),
            ("--doc", self.doc),
            ("--api", self.api),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--release", self.release),
        ];
        let valued =
            valued.into_iter().flat_map(|(flag, values)| values.into_iter().flat_map(|value| [flag.to_owned(), value]));
        valued.chain(switches.iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_string())).collect()
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "How hard to try")]
pub struct Effort {
    /// The ways to run rounds [default: threads,explore]
    #[arg(long = "engine", value_name = "ENGINES", env = "RACEHORSE_ENGINE", value_delimiter = ',')]
    pub engines: Vec<Engine>,
    /// Copies in a round [default: 10]
    #[arg(long, value_name = "N", env = "RACEHORSE_THREADS")]
    pub threads: Option<Count<MOST_THREADS>>,
    /// Runs by each copy in a round [default: 20]
    #[arg(long, value_name = "N", env = "RACEHORSE_RUNS")]
    pub runs: Option<Count<MOST_RUNS>>,
    /// Exactly this many rounds per engine, whatever the budget
    #[arg(long, value_name = "N", env = "RACEHORSE_ROUNDS")]
    pub rounds: Option<Count<MOST_ROUNDS>>,
    /// Time per test and engine after which no new round starts [default: 2s]
    #[arg(long, value_name = "TIME", env = "RACEHORSE_BUDGET")]
    pub budget: Option<Span>,
    /// Time for the whole run, builds aside, shared out among the tests
    #[arg(long, value_name = "TIME", env = "RACEHORSE_MAX_TIME", value_parser = positive_span)]
    pub max_time: Option<Span>,
    /// Time for one run alone [default: 30s]
    #[arg(long, value_name = "TIME", env = "RACEHORSE_TIMEOUT", value_parser = positive_span)]
    pub timeout: Option<Span>,
    /// A failure that needs no longer a stall than this is a race [default: 20ms]
    #[arg(long, value_name = "TIME", env = "RACEHORSE_SHORT_TIMEOUT")]
    pub short_timeout: Option<Span>,
    /// What `explore` lets atomics do, and whether it looks for data races [default: c11]
    #[arg(long, value_name = "MODEL", env = "RACEHORSE_MEMORY_MODEL")]
    pub memory_model: Option<MemoryModel>,
    /// Picks the schedules and delays [default: 0]
    #[arg(long, value_name = "N|random", env = "RACEHORSE_SEED")]
    pub seed: Option<Seed>,
    /// Also run different tests beside each other
    #[arg(long, env = "RACEHORSE_PAIRS", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub pairs: Option<bool>,
    /// Vary tokio's tasks, as by default, and also fail a test that counts on the order in which they begin
    #[arg(long, env = "RACEHORSE_TASKS", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub tasks: Option<bool>,
    /// Run tokio's tasks only as tokio would. This wins over --tasks
    #[arg(long, env = "RACEHORSE_NO_TASKS", value_parser = BoolishValueParser::new())]
    pub no_tasks: bool,
    #[command(flatten)]
    pub deny: Deny,
    /// Tests to stress at once [default: the number of cores]
    #[arg(short, long, value_name = "N", env = "RACEHORSE_JOBS")]
    pub jobs: Option<Count<MOST_THREADS>>,
    /// Say which rounds run, and why each decision falls
    #[arg(short, long, env = "RACEHORSE_VERBOSE", value_parser = BoolishValueParser::new())]
    pub verbose: bool,
}

#[derive(Args, Clone, Debug, Default)]
pub struct Deny {
    /// Fail the gate if something is not checked for one of these reasons, as well as for the suite's
    #[arg(long = "deny", value_name = "CODE", env = "RACEHORSE_DENY", value_delimiter = ',')]
    #[arg(hide_possible_values = true)]
    pub codes: Vec<Gap>,
}

impl Deny {
    /// The flag adds to the suite's codes. If it replaced them, asking for a stricter gate could turn one green.
    pub fn with(&self, tuning: &Tuning) -> Vec<Gap> {
        let codes: BTreeSet<_> = self.codes.iter().chain(tuning.deny.iter().flatten()).copied().collect();
        codes.into_iter().collect()
    }
}

fn positive_span(text: &str) -> Result<Span, String> {
    text.parse()
        .and_then(|span: Span| if span.0.is_zero() { Err("it must be more than zero".to_owned()) } else { Ok(span) })
}

impl Effort {
    pub fn tuning(&self) -> Tuning {
        let Self { threads, runs, rounds, budget, timeout, short_timeout, memory_model, .. } = *self;
        let tasks = if self.no_tasks { Some(false) } else { self.tasks };
        let engines = (!self.engines.is_empty()).then(|| List(self.engines.clone()));
        Tuning {
            engines,
            threads,
            runs,
            rounds,
            budget,
            timeout,
            short_timeout,
            memory_model,
            tasks,
            ..Tuning::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seed {
    Fixed(u64),
    Random,
}

impl Seed {
    pub fn draw(self) -> u64 {
        use std::hash::BuildHasher;
        match self {
            Self::Fixed(seed) => seed,
            Self::Random => std::hash::RandomState::new().hash_one(()) >> 32,
        }
    }
}

impl FromStr for Seed {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "random" {
            Ok(Self::Random)
        } else {
            text.parse().map(Self::Fixed).map_err(|_| "expected a whole number, or `random`")
        }
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct Filter {
    /// Only tests whose name or id holds one of these
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Filters match whole names or ids
    #[arg(long)]
    pub exact: bool,
    /// Leave out tests whose name or id holds this
    #[arg(long = "skip", value_name = "FILTER")]
    pub skips: Vec<String>,
    /// Only the M-th of N shards
    #[arg(long, value_name = "M/N", env = "RACEHORSE_PARTITION")]
    pub partition: Option<Partition>,
}

impl Filter {
    /// Shards aside.
    pub fn takes(&self, name: &str, id: &str) -> bool {
        let matches = |filter: &String| {
            [name, id].iter().any(|text| if self.exact { text == filter } else { text.contains(filter) })
        };
        (self.filters.is_empty() || self.filters.iter().any(matches)) && !self.skips.iter().any(matches)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partition {
    pub index: u32,
    pub count: u32,
}

impl Partition {
    /// By the id alone, so that adding a test moves no other.
    pub fn takes(self, id: &str) -> bool {
        crate::text::digest(id) % u64::from(self.count) + 1 == u64::from(self.index)
    }
}

impl FromStr for Partition {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let partition = numbers.map(|(index, count)| Self { index, count });
        partition
            .filter(|partition| (1..=partition.count).contains(&partition.index))
            .ok_or("expected M/N, with M from 1 to N")
    }
}
