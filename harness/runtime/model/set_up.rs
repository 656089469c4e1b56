//! A round's **set-up**: the work at its beginning in which there is nothing to choose.
//!
//! If the request asks for it, each copy in turn runs until it comes to a step that another thread could notice, and is
//! held there. A thread that has no rival runs until it would start one. The chooser and the observers are made only
//! after that, from what the board then holds. So the set-up is the same under any script or strategy, and a reused
//! process can go on from its end in every round.
//!
//! The set-up's turns are segments of the schedule like any other, and a replay needs to know nothing of it.

use super::arena::List;
use super::atomics::Change;
use super::event::{Context, Event, Observer};
use super::execution::Execution;
use super::observers::Observers;
use super::platform::{Os, Platform};
use super::step::Point;
use super::threads::{ThreadId, Threads};
use super::{board, chooser};
use crate::protocol::{LONG_SET_UP, Operation};
use std::sync::atomic::Ordering::Relaxed;

pub struct SetUp {
    has_copies: bool,
    /// Those that have had their turn since they last came from the harness.
    served: List<ThreadId>,
    /// Something has happened between two steps that another thread could notice, or that was a choice.
    must_end: bool,
}

impl Observer for SetUp {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) {
        match event {
            Event::EnteredTestCode => {
                if let Some(index) = self.served.iter().position(|served| *served == context.me.id) {
                    self.served.remove(index);
                }
            }
            _ if context.me.in_harness || !self.has_rivals(context) => {}
            // The prebuilt std makes no steps. Its loads and stores only note what the system supports.
            Event::Atomic(atomic, _) if !matches!(atomic.change, Change::Load | Change::Store(_)) => {
                self.must_end |= !is_private(atomic.address(), context);
            }
            Event::Unseen { .. } | Event::MayOrder { .. } | Event::AssemblyFence => self.must_end = true,
            _ => {}
        }
    }
}

/// A copy can learn of another's memory only through a static or the kernel. Until then, the heap it uses is its own.
fn is_private(address: usize, Context { me, image, .. }: &Context) -> bool {
    me.stack.holds(address) || image.heap.holds(address) || image.is_constant(address)
}

impl SetUp {
    pub fn new(copies: u32) -> Self {
        Self { has_copies: copies > 1, served: List::default(), must_end: false }
    }

    /// A hook that runs once has the process to itself.
    fn has_rivals(&self, context: &Context) -> bool {
        self.has_copies && context.me.who.copy.is_some()
    }

    /// None if the set-up is over.
    pub fn next_thread(&mut self, threads: &Threads) -> Option<ThreadId> {
        let mut waiting = threads.runnable().filter(|thread| !self.served.contains(&thread.id));
        let next = waiting.next().filter(|_| !self.must_end)?.id;
        self.served.push(next);
        Some(next)
    }
}

impl Execution {
    /// True if the mover's part of the set-up ends before this step.
    pub(super) fn ends_its_set_up(&self, point: &Point) -> bool {
        let Some(set_up) = &self.set_up else { return false };
        let context = Context { me: self.me(), threads: &self.threads, image: &self.image };
        let is_noticeable = point.outside.is_some() || !is_private(point.address, &context);
        set_up.must_end || point.operation == Operation::Spawn || set_up.has_rivals(&context) && is_noticeable
    }

    /// Ends the set-up at the next step, if there is one.
    pub(super) fn cut_set_up_short(&mut self) {
        if let Some(set_up) = &mut self.set_up {
            set_up.must_end = true;
        }
    }

    /// Comes between two turns. In a reused process, it may return once for each of many rounds.
    pub(super) fn finish_set_up(&mut self) {
        let (steps, accesses) = self.pacing.work_so_far();
        if steps >= LONG_SET_UP {
            board::progress().set_up_steps.store(steps, Relaxed);
            board::progress().set_up_accesses.store(accesses, Relaxed);
            Os::keep_set_up();
        }
        self.begin_to_choose();
    }

    /// Ends the set-up, if there is one.
    pub(super) fn begin_to_choose(&mut self) {
        let Some(mut scheduling) = self.set_up.take().and_then(|_| Os::request().scheduling) else { return };
        // A script that was taken from such a round begins with the turns that have now been had.
        let had = board::attached().schedule.iter().take(board::progress().segments.load(Relaxed) as usize);
        scheduling.script = scheduling.script.map(|script| {
            let same = script.iter().zip(had).take_while(|(wanted, had)| **wanted == had.load(Relaxed)).count();
            &script[same..]
        });
        self.chooser = chooser::new(&scheduling);
        self.threads.ever_started().skip(1).for_each(|thread| self.chooser.note_new_thread(thread.id));
        self.observers = Observers::new(&scheduling, &self.image);
        self.pacing.set_limit(&scheduling);
    }
}
