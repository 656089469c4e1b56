//! What the supervisor asks of one round.

use super::Tracking;
use super::wire::{Wire, wire};

/// About two seconds of instrumented code.
pub const STEP_LIMIT: u64 = 250_000_000;

wire! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Request<'a> {
        pub test: &'a str,
        /// For a pair. Copies alternate between the two tests; a single copy alternates its runs.
        pub partner: Option<&'a str>,
        pub copies: u32,
        pub runs: u32,
        pub seed: u64,
        pub tmpdir: &'a [u8],
        pub hooks: HookNames<'a>,
        /// Return values of a native test, other than zero, that pass.
        pub passing_codes: &'a [u64],
        /// Those of its tests and hooks that return nothing, with spaces between.
        pub void_functions: &'a str,
        /// Leave this process one part in so many of the descriptors and memory that its limits still allow.
        pub limit_share: Option<u32>,
        /// Stop a loom search after so many nanoseconds.
        pub model_budget: Option<u64>,
        pub scheduling: Option<Scheduling<'a>>,
        /// Without one, each run draws its own from the seed.
        pub scenario: Option<Scenario>,
    }
}

wire! {
    /// Which calls the kit's linearizability check makes.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Scenario {
        /// For a control: many scenarios, each with no second thread.
        Alone,
        /// `omitted` has a bit for each call.
        Given { seed: u64, omitted: u64 },
    }
}

wire! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct HookNames<'a> {
        pub setup: Option<&'a str>,
        pub before_each: Option<&'a str>,
        pub after_each: Option<&'a str>,
        pub check: Option<&'a str>,
        pub teardown: Option<&'a str>,
    }
}

wire! {
    /// Puts a round under the scheduler. Times are in nanoseconds.
    #[derive(Clone, Copy, Debug)]
    pub struct Scheduling<'a> {
        /// Packed [`Segment`]s to follow. Without them, or after them if there is a hold, the strategy chooses.
        pub script: Option<&'a [u64]>,
        /// Packed `Deviation`s that go with the script.
        pub deviations: &'a [u64],
        /// Look for data races and uses of freed memory, and allow deviations.
        pub models_memory: bool,
        pub hold: Option<Hold>,
        pub strategy: Strategy,
        pub strategy_seed: u64,
        /// Switch only at these sites, at outside resources, and where a lock is handed over.
        pub only_sites: Option<&'a [u64]>,
        /// A strategy may draw stale loads and spurious events.
        pub may_deviate: bool,
        pub tracking: Option<Tracking<'a>>,
        /// Only steps that another thread could notice count towards it.
        pub step_limit: u64,
        /// At the step limit, go on with real threads. Otherwise the round ends there.
        pub lets_go_at_limit: bool,
        pub short_timeout: u64,
        /// Virtual time after which a run that has not ended is a hang.
        pub timeout: u64,
        pub clock: ClockMode,
        pub stall: Option<Stall>,
        /// Show the test the real cores, and do not pin it to one.
        pub real_cores: bool,
        pub record: Record,
        /// tokio's tasks may go out of order, and yield.
        pub varies_tasks: bool,
        /// Log the callers that synchronise, and which of them meet.
        pub notes_callers: bool,
    }
}

wire! {
    /// How a search picks the next thread. Each thread has a random priority, which all but the first two keep changing.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Strategy {
        /// A thread runs until it blocks.
        Serial,
        /// As well, but one that it starts or wakes may go first.
        Steady,
        Lockstep,
        Walk,
        Pos,
    }
}

wire! {
    /// What follows a script that ends by holding a thread back.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Hold {
        /// Where that thread stands, as in a `Mark`.
        pub site: u16,
        pub visit: u16,
        /// The thread that goes first.
        pub rival: u16,
        /// Other threads are held when they come to the same place.
        pub holds_alike: bool,
        /// For so many shared steps of the others. Otherwise until nobody else can move.
        pub lasts: Option<u64>,
    }
}

wire! {
    /// A pause of the whole process, as on a busy machine: the clocks jump just before one reading.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Stall {
        /// Counts as `Progress::clock_readings` does, from zero.
        pub reading: u64,
        pub nanos: u64,
    }
}

wire! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum ClockMode {
        /// Skip time that nobody uses, and speed up time that threads spin or work through.
        Hurried,
        /// Wait for real, so that the kernel's clocks and other processes keep up.
        Patient,
        /// Patient, and a thread does not see the time that passed while it was held back.
        Compensated,
    }
}

wire! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Record {
        Nothing,
        /// The first read and write of each thing outside the run, without stacks.
        Footprint,
        /// Each step on shared state and each switch, with stacks.
        Trace,
        /// The first step at each site where threads may meet, with its stack.
        Sites,
    }
}

/// Yields that a turn survives in a round of this seed. Locks spin for a while before they sleep, and their slow paths
/// have bugs too.
pub fn yields_per_turn(seed: u64) -> u64 {
    crate::rng::Rng(crate::rng::mix(seed, 3)).pick(&[0, 0, 24, 48])
}

/// In a round of this seed, time passes when a thread that has read a clock is held back.
pub fn holding_takes_time(seed: u64) -> bool {
    crate::rng::mix(seed, 1) >> 63 == 1
}

/// One thread's turn: it moves until it has made `until` steps in all, or gives the turn up itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Follows from the thread's ancestry, so it is the same under any schedule.
    pub thread: u16,
    pub until: Option<u64>,
}

impl Segment {
    pub fn pack(self) -> u64 {
        self.until.unwrap_or(0) << 16 | u64::from(self.thread)
    }

    pub fn unpack(word: u64) -> Self {
        Self { thread: word as u16, until: Some(word >> 16).filter(|steps| *steps > 0) }
    }
}
