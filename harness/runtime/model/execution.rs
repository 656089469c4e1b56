//! All that the scheduler knows of one round.

use super::chooser::{self, Chooser, View};
use super::clock::Clock;
use super::event::{Context, Event, Observer};
use super::idle::Idle;
use super::image::Image;
use super::memory::Memory;
use super::mutation::Mutation;
use super::observers::Observers;
use super::pacing::Pacing;
use super::panic_hook::PanicHook;
use super::platform::{Os, Platform};
use super::real_time::RealTime;
use super::schedule::Schedule;
use super::scheduler::Exits;
use super::set_up::SetUp;
use super::stalls::Stalls;
use super::tasks::Tasks;
use super::threads::{Thread, ThreadId, Threads};
use super::turn::own_work;
use crate::protocol::Scheduling;
use crate::rng::{Rng, mix};

/// What is the same in every round of a launcher.
pub struct Prepared {
    image: Image,
    panic_hook: PanicHook,
}

impl Prepared {
    pub fn new(image: Image) -> Self {
        Self { panic_hook: PanicHook::find(&image), image }
    }
}

pub struct Execution {
    /// The thread that has the turn.
    pub(super) mover: ThreadId,
    pub threads: Threads,
    pub clock: Clock,
    pub(super) stalls: Stalls,
    pub image: Image,
    /// What `getrandom` draws from.
    pub entropy: Rng,
    pub(super) chooser: &'static mut dyn Chooser,
    /// None once it is over.
    pub(super) set_up: Option<SetUp>,
    pub(super) schedule: Schedule,
    pub(super) observers: Observers,
    pub(super) memory: Memory,
    pub(super) mutation: Option<Mutation>,
    pub(super) pacing: Pacing,
    pub(super) exits: Exits,
    pub(super) idle: Idle,
    pub(super) tasks: Tasks,
    pub(super) real_time: RealTime,
    pub(super) panic_hook: PanicHook,
}

impl Execution {
    pub(super) fn new(prepared: Prepared, scheduling: &Scheduling<'static>, seed: u64) -> Self {
        let Prepared { image, mut panic_hook } = prepared;
        panic_hook.look();
        let (copies, sets_up_first) = (Os::request().copies, scheduling.sets_up_first);
        let mut pacing = Pacing::new(seed);
        pacing.set_limit(scheduling);
        let scheduling = &if sets_up_first { scheduling.of_set_up() } else { *scheduling };
        Self {
            mover: ThreadId::MAIN,
            threads: Threads::new(),
            clock: Clock::new(scheduling, seed),
            stalls: Stalls::new(scheduling),
            entropy: Rng(mix(seed, 2)),
            pacing,
            exits: Exits::default(),
            chooser: chooser::new(scheduling),
            set_up: sets_up_first.then(|| SetUp::new(copies)),
            schedule: Schedule::new(),
            observers: Observers::new(scheduling, &image),
            memory: Memory::new(scheduling.models_memory, scheduling.record, copies),
            mutation: scheduling.mutation.as_ref().map(Mutation::new),
            idle: Idle::default(),
            tasks: Tasks::new(scheduling.tasks),
            real_time: RealTime::default(),
            image,
            panic_hook,
        }
    }

    #[inline(always)]
    pub fn me(&self) -> &Thread {
        &self.threads[self.mover]
    }

    #[inline(always)]
    pub fn me_mut(&mut self) -> &mut Thread {
        &mut self.threads[self.mover]
    }

    pub fn is_traced(&self) -> bool {
        self.observers.traces()
    }

    pub fn takes_a_footprint(&self) -> bool {
        self.observers.takes_a_footprint()
    }

    /// Tells every observer what the moving thread does.
    #[inline(always)]
    pub fn emit(&mut self, event: Event) {
        let context = Context { me: &self.threads[self.mover], threads: &self.threads, image: &self.image };
        self.pacing.count(&event);
        match &mut self.set_up {
            None => self.observers.observe(&event, &context, &self.memory),
            Some(set_up) => set_up.observe(&event, &context),
        }
        own_work(|| self.memory.observe(&event, &context));
        self.pacing.count_stacks(self.memory.take_stacks_read());
    }

    #[inline(always)]
    pub(super) fn ask<T>(&mut self, question: impl FnOnce(&mut dyn Chooser, &View) -> T) -> T {
        let view = View { me: self.mover, threads: &self.threads, stalls: &self.stalls };
        own_work(|| question(self.chooser, &view))
    }
}
