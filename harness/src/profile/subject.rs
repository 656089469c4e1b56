//! A test as searches and experiments see it: what is known of it, and the rounds that follow from that.

use super::Profile;
use crate::ledger::Alone;
use crate::model::{Apart, Asker, Engine, Flavor, Footprint, MemoryModel, Mutation, Shape};
use crate::plan::Settings;
use crate::protocol::{ClockMode, LONG_SET_UP, TaskMode};
use crate::round::Setup;
use std::sync::Arc;
use std::time::Duration;

/// The fewest that a test gets for being slow.
pub const SLOW_TESTS_COPIES: u32 = 3;

/// What rounds keep to, so that they draw no failure of our own making.
#[derive(Clone, Debug, Default)]
pub struct Restrictions {
    /// The test's own, so that no other test's presence changes its rounds.
    pub seed: u64,
    pub most_copies: u32,
    pub real_waits: bool,
    /// Sites of sleeps that are not to be cut short.
    pub whole_sleeps: Vec<u16>,
    pub tasks_in_order: bool,
    pub no_yields: bool,
    pub real_cores: bool,
    pub can_be_scheduled: bool,
    pub reuses_processes: bool,
    pub apart: Apart,
    /// On real threads, copies would only meet a known conflict again.
    pub threads_has_one_copy: bool,
    /// For the check of a mutant, which only the scheduler can make.
    pub mutation: Option<Arc<Mutation>>,
}

/// What an excuse asks for, so that the search goes on without the failure's cause.
#[derive(Clone, Debug)]
pub enum Restriction {
    Seed(u64),
    MostCopies(u32),
    RealWaits,
    WholeSleep(u16),
    TasksInOrder,
    NoYields,
    RealCores,
    NoScheduler,
    NoReuse,
    Apart(Apart),
}

impl Restrictions {
    pub fn new(seed: u64, can_be_scheduled: bool) -> Self {
        Self { seed, most_copies: u32::MAX, can_be_scheduled, reuses_processes: true, ..Self::default() }
    }

    pub fn add(&mut self, restriction: Restriction) {
        match restriction {
            Restriction::Seed(seed) => self.seed = seed,
            Restriction::MostCopies(copies) => self.most_copies = self.most_copies.min(copies),
            Restriction::RealWaits => self.real_waits = true,
            Restriction::WholeSleep(site) => self.whole_sleeps.push(site),
            Restriction::TasksInOrder => self.tasks_in_order = true,
            Restriction::NoYields => self.no_yields = true,
            Restriction::RealCores => self.real_cores = true,
            Restriction::NoScheduler => self.can_be_scheduled = false,
            Restriction::NoReuse => self.reuses_processes = false,
            Restriction::Apart(apart) => self.apart = apart,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub settings: &'a Settings,
    pub profile: &'a Profile,
    pub restrictions: &'a Restrictions,
    /// That of the restrictions, except in an experiment on a failure that came with less.
    pub apart: &'a Apart,
    pub alone: &'a Alone,
    pub is_pair: bool,
}

impl Subject<'_> {
    /// No process may hold a second run of it.
    pub fn is_once_only(self) -> bool {
        let is_asked_for = (self.settings.threads, self.settings.runs) == (1, 1);
        !self.is_pair && (is_asked_for || self.profile.needs_own_process.is_some())
    }

    /// The kit starts all the threads that the test needs.
    pub fn needs_no_copy(self) -> bool {
        self.profile.starts_own_copies && !self.is_pair
    }

    pub fn may_reuse_processes(self) -> bool {
        self.restrictions.reuses_processes
            && !self.alone.was_refused_reuse
            && self.alone.needs_new_launchers != Some(true)
    }

    /// A run is long enough that its beginning may be worth a snapshot.
    pub fn may_have_a_set_up(self) -> bool {
        self.profile.steps > LONG_SET_UP && !self.needs_no_copy()
    }

    pub fn seems_to_share_nothing(self) -> bool {
        !self.profile.has_choices_alone() && self.seems_to_share_nothing_on_real_threads()
    }

    pub fn seems_to_share_nothing_on_real_threads(self) -> bool {
        let is_shared = |footprint: &Footprint| match self.is_once_only() {
            true => !footprint.is_complete,
            false => footprint.is_shared_by_copies(),
        };
        !self.is_pair
            && !self.profile.starts_real_threads
            && self.profile.footprint_is(|footprint| !is_shared(footprint))
    }

    /// Cuts a shape down to what the test is known to bear, so that no round fails only for its size.
    pub fn fit(self, shape: Shape) -> Shape {
        let most_runs = match &self.alone.limit {
            _ if self.is_once_only() => 1,
            Some(limit) => limit.good_for,
            None if self.profile.copies_may_share() => self.alone.runs_tried.max(1),
            None => u32::MAX,
        };
        let shape = Shape::new(shape.copies.min(self.settings.threads), shape.runs.min(self.settings.runs));
        shape.within(if self.needs_no_copy() { 1 } else { self.restrictions.most_copies }, most_runs)
    }

    /// One copy. In a pair, that runs each of the two tests.
    pub fn one_copy(self, runs: u32) -> Shape {
        match (self.is_pair, self.is_once_only()) {
            (true, _) => Shape::new(1, 2),
            (_, true) => Shape::ONCE,
            _ => Shape::new(1, runs),
        }
    }

    /// A round under the scheduler that forces no switch, whatever the seed. `scheduling.choices` varies the order.
    pub fn scheduled(self, shape: Shape, seed: u64) -> Setup {
        Setup { apart: self.apart.clone(), ..Setup::new(Flavor::Explore, shape, seed) }.with(|scheduling| {
            let real_waits = self.restrictions.real_waits || self.profile.needs_real_waits;
            scheduling.clock = if real_waits { ClockMode::Patient } else { ClockMode::Hurried };
            scheduling.timing.short_timeout = Some(self.settings.short_timeout);
            let sites = self
                .profile
                .sites
                .iter()
                .filter(|(site, is_under_test)| **is_under_test && !self.restrictions.whole_sleeps.contains(site));
            scheduling.timing.sites_under_test = sites.map(|(site, _)| u64::from(*site)).collect();
            scheduling.mutation.clone_from(&self.restrictions.mutation);
            scheduling.real_cores = self.restrictions.real_cores;
            // For other engines, the scheduler only takes footprints and names causes.
            let explores = self.settings.engines.contains(&Engine::Explore);
            scheduling.memory_model = if explores { self.settings.memory_model } else { MemoryModel::Sc };
            scheduling.forces_yields = !self.restrictions.no_yields;
            scheduling.tasks = match explores && self.settings.tasks {
                true if self.settings.tasks_are_named => TaskMode::AnyOrder,
                true => TaskMode::InOrder,
                false => TaskMode::Usual,
            };
        })
    }

    /// True if a search may have rounds of this kind, beside those that `scheduled` gives.
    pub fn may_also_run_tasks(self, mode: TaskMode) -> bool {
        let Profile { spawns_tasks, runs_a_tokio_test, needs_one_thread, .. } = *self.profile;
        self.settings.tasks
            && spawns_tasks
            && match mode {
                TaskMode::AnyOrder => !self.restrictions.tasks_in_order,
                TaskMode::OnWorkers => runs_a_tokio_test && !needs_one_thread && !self.is_pair,
                TaskMode::Usual | TaskMode::InOrder => false,
            }
    }

    pub fn on_real_threads(self, flavor: Flavor, shape: Shape, seed: u64) -> Setup {
        // Under the sanitizer, a thread does not learn which copy has started it.
        let loses_the_copy = flavor == Flavor::Tsan
            && self.profile.footprint_is(|footprint| footprint.tmpdir_asker == Asker::TestsThread);
        let apart = Apart { tmpdir: self.apart.tmpdir && !loses_the_copy, resources: Vec::new() };
        Setup { apart, ..Setup::new(flavor, shape, seed) }
    }

    /// The unit in which experiments are given work. A small budget must not make them inconclusive.
    pub fn allowance(self) -> Duration {
        self.settings.budget.max(Duration::from_secs(2))
    }

    /// How many runs fit into one round on real threads, if they took turns.
    pub fn runs_that_fit(self) -> u32 {
        let is_exact = self.settings.rounds.is_some() || self.settings.runs_are_named;
        let room = if is_exact { self.allowance().saturating_mul(2) } else { self.allowance() / 2 };
        room.div_duration_f64(self.profile.run_work.amount()).min(u32::MAX.into()) as u32
    }

    /// The largest round of `threads` and `tsan`. A slow test gets fewer runs, and then fewer copies. Copies that
    /// sleep do so side by side, so those are only left out if not even one run fits.
    pub fn shape_on_real_threads(self) -> Shape {
        let (asked, fitting) = (self.asked_shape(), self.runs_that_fit());
        let keeps_its_copies = self.settings.threads_are_named || self.profile.mostly_sleeps && fitting > 0;
        let copies = if keeps_its_copies { asked.copies } else { asked.copies.min(fitting.max(SLOW_TESTS_COPIES)) };
        Shape::new(copies, (fitting / copies).clamp(1, asked.runs))
    }

    pub fn asked_shape(self) -> Shape {
        let copies = if self.needs_no_copy() { 1 } else { self.settings.threads };
        if self.is_once_only() { Shape::ONCE } else { Shape::new(copies, self.settings.runs) }
    }
}
