//! Whoever makes a round's choices. A search draws them from the seed, and a replay reads them from a script.
//!
//! The scheduler asks the same questions of both, so whatever a search did, a script can do again.

mod branch;
mod deviations;
mod lockstep;
mod pos;
mod priorities;
mod replay;
mod search;
mod walk;

use super::arena;
use super::stalls::Stalls;
use super::threads::{Status, Thread, ThreadId, Threads};
use crate::protocol::Scheduling;
use crate::rng::Rng;

/// Why a step might be worth a switch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    None,
    /// An atomic that no two threads are known to share.
    LoneAtomic,
    /// A plain access at a site where threads have met.
    Contended,
    Always,
    /// Just after waking a thread.
    Handover,
    /// A run is over, and threads that it started have not all ended.
    RunEnds,
}

/// A step before which the mover could be held back.
pub struct Offer {
    pub site: u16,
    pub address: usize,
    pub is_outside: bool,
    pub interest: Interest,
}

/// What the memory model allows at some point, and sequential consistency does not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freedom {
    StaleLoad,
    SpuriousFailure,
    SpuriousWake,
    /// For the whole round, `malloc` may hand out a freed block again at once.
    ReusedBlocks,
    /// These three are what tokio allows, under any memory model.
    TaskOrder,
    TaskYield,
    NewWaker,
    /// A read or a write of a stream does only a part.
    ShortTransfer {
        writes: bool,
    },
    ChildFirst,
    /// Time passes before a reading of a clock, while a thread that has read it earlier stalls.
    LateReading,
}

/// A point at which the mover could deviate, in one of `most` ways.
pub struct Opening {
    pub freedom: Freedom,
    pub site: u16,
    pub most: u8,
}

impl Offer {
    fn is_before_a_shared_step(&self) -> bool {
        matches!(self.interest, Interest::Always | Interest::Contended) && !super::sites::is_afterwards(self.site)
    }
}

/// What a chooser may look at.
pub struct View<'a> {
    pub me: ThreadId,
    pub threads: &'a Threads,
    pub stalls: &'a Stalls,
}

impl View<'_> {
    /// Choosing a thread whose wait may end early makes its timeout expire.
    fn can_move(&self, thread: &Thread, may_expire: bool) -> bool {
        thread.status == Status::Runnable || may_expire && self.stalls.early_end(thread, self.threads).is_some()
    }
}

/// With nothing else to go by, a turn is short, so that a thread that waits without yielding holds nobody up.
const UNHURRIED_QUANTA: u64 = 2;

pub trait Chooser: Send {
    /// The thread of the test that moves next. None only if none can.
    fn next_thread(&mut self, view: &View) -> Option<ThreadId>;
    /// True to hold the mover back before this step.
    fn preempts(&mut self, offer: &Offer, view: &View) -> bool;
    /// Zero to do as under sequential consistency. For a load, otherwise, how many stores it misses.
    fn deviates(&mut self, opening: &Opening, view: &View) -> u8;
    /// The mover's step at which it is held back, whether or not that is offered.
    fn turn_ends_at(&self) -> Option<u64>;
    /// How long the mover may go on with what may be a wait, before it has to let another.
    fn quanta_per_turn(&self) -> u64;
    /// The mover has gone on for that long.
    fn note_overlong_turn(&mut self) {}
    fn end_turn(&mut self);

    fn note_new_thread(&mut self, thread: ThreadId);
    fn note_brief_wait(&mut self, thread: ThreadId);
    /// The thread cannot get on for now, so every other should go first.
    fn demote(&mut self, thread: ThreadId);
    /// What follows is independent of what went before.
    fn begin_again(&mut self) {}
    /// From now on, let each thread run for as long as it can.
    fn stop(&mut self);
}

pub(super) fn new(scheduling: &Scheduling<'static>) -> &'static mut dyn Chooser {
    let search = || search::Search::new(scheduling, Rng(scheduling.strategy_seed), Rng(!scheduling.strategy_seed));
    match (
        scheduling
            .script
            .map(|script| replay::Replay::new(script, scheduling.deviations, scheduling.tracking.is_some())),
        scheduling.hold,
    ) {
        (Some(prefix), Some(hold)) => arena::leak(branch::Branch::new(prefix, hold, search())),
        (Some(replay), None) => arena::leak(replay),
        (None, _) => arena::leak(search()),
    }
}
