//! Learns which callers synchronise, and which of them meet another thread there. A caller is a whole stack.
//!
//! Two uses of one address meet if one writes, and they could have come in either order. That is so if they are of
//! different copies, if nothing orders them, or if two rounds have had them in opposite orders, as when a lock around
//! both decides. So a parent's look at the result meets nothing. A wake meets whoever waits for it.
//!
//! It feeds the list of unshared functions and the choice of mutants, and no verdict.

use crate::model::arena::{List, Map};
use crate::model::atomics::{Change, Ordering};
use crate::model::board;
use crate::model::event::{Context, Event};
use crate::model::image::Span;
use crate::model::memory::Memory;
use crate::model::memory::vector_clock::Epoch;
use crate::model::platform::{Os, Platform};
use crate::model::threads::ThreadId;
use crate::protocol::{self, Operation, Synchronisation, Wire};
use crate::rng::mix;

/// These bound what one round spends.
const MOST_STEPS: u32 = 100_000;
const MOST_STACKS: u32 = 1_000;
const MOST_FRAMES: usize = 48;
/// Of one thread by one caller, only so many uses are compared with other rounds'.
const VISITS_COMPARED: u64 = 2;
/// Uses are kept by the line of memory that they fall in, oldest first.
const LINE: usize = 64;
const MOST_USES_COMPARED: usize = 64;
const MOST_FORGOTTEN: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Target {
    address: usize,
    writes: bool,
    /// It waits or wakes.
    is_a_signal: bool,
}

#[derive(Clone, Copy)]
struct Use {
    target: Target,
    key: u64,
    copy: Option<u32>,
    /// Its task, or else its thread, by a name that is the same in each round.
    actor: u64,
    /// A name for this use that is so too.
    visit: Option<u64>,
    /// None where the memory model is off.
    epoch: Option<Epoch>,
    /// The newest thread at the time.
    newest: ThreadId,
    has_met: bool,
}

/// A fence has no address, so it counts as a use of its thread's atomics on either side.
#[derive(Default)]
struct AroundAFence {
    last_atomic: Option<Target>,
    open_fence: Option<u64>,
}

#[derive(Default)]
pub struct Callers {
    uses: Map<List<Use>>,
    visits: Map<u64>,
    fences: Map<AroundAFence>,
    steps: u32,
    stacks: u32,
}

/// Stands in the set of what is logged for the fact that this caller has met another.
fn met(key: u64) -> u64 {
    mix(key, 1)
}

impl Use {
    fn note_meeting(&mut self) {
        if !std::mem::replace(&mut self.has_met, true) && board::attached().callers.logged.insert(met(self.key)) {
            board::log(protocol::Event::CallerMet { key: self.key });
        }
    }

    fn meets(&self, later: &Self, happened_before: impl Fn(Epoch) -> bool) -> bool {
        let has_come_in_both_orders = |(first, second)| {
            let orders = &board::attached().callers.orders;
            orders.insert(mix(mix(first, 0), second));
            orders.contains(mix(mix(second, 0), first))
        };
        self.target.address == later.target.address
            && self.actor != later.actor
            && (self.target.writes || later.target.writes)
            && (self.target.is_a_signal && later.target.is_a_signal
                || self.copy.zip(later.copy).is_some_and(|(one, other)| one != other)
                || self.epoch.is_some_and(|epoch| !happened_before(epoch))
                || self.visit.zip(later.visit).is_some_and(has_come_in_both_orders))
    }
}

impl Callers {
    pub fn new() -> Self {
        let known = &board::attached().callers;
        known.logged.clear_if_crowded();
        known.orders.clear_if_crowded();
        Self::default()
    }

    /// It has to come before the memory model hears of the event, which may order it after what it meets.
    pub fn observe(&mut self, event: &Event, context: &Context, memory: &Memory) {
        let thread = context.me.id.index() as u64;
        match *event {
            Event::Freed(block) => self.forget(block),
            _ if self.steps >= MOST_STEPS || context.me.in_harness || context.me.in_kit => {}
            Event::Atomic(atomic, _) if !Os::is_in_std(atomic.instruction) => {
                let (writes, stores) =
                    (!matches!(atomic.change, Change::Load), matches!(atomic.change, Change::Store(_)));
                let is_relaxed = [atomic.ordering, atomic.change.ordering_on_failure()] == [Ordering::Relaxed; 2];
                let did = Synchronisation::Atomic { writes, updates: writes && !stores, is_relaxed };
                let (key, target) =
                    (self.identify(did, context), Target { address: atomic.address(), writes, is_a_signal: false });
                let around = self.fences.get_or_insert_with(thread, AroundAFence::default);
                around.last_atomic = Some(target);
                for key in around.open_fence.take().into_iter().chain([key]) {
                    self.note_use(key, target, context, memory);
                }
            }
            Event::Fence(_) => {
                let key = self.identify(Synchronisation::Fence, context);
                let around = self.fences.get_or_insert_with(thread, AroundAFence::default);
                around.open_fence = Some(key);
                if let Some(target) = around.last_atomic {
                    self.note_use(key, target, context, memory);
                }
            }
            Event::Step(point) if point.address != 0 => {
                let did = match point.operation {
                    Operation::Lock | Operation::Wait => Synchronisation::Wait,
                    Operation::Wake => Synchronisation::Wake,
                    _ => return,
                };
                let target =
                    Target { address: point.address, writes: true, is_a_signal: point.operation != Operation::Lock };
                let key = self.identify(did, context);
                self.note_use(key, target, context, memory);
            }
            Event::CallsToLock => _ = self.identify(Synchronisation::LockCall, context),
            Event::CallsToWake => _ = self.identify(Synchronisation::WakeCall, context),
            _ => {}
        }
    }

    /// Returns the caller's key, and logs its stack if that is new.
    #[inline(never)]
    fn identify(&mut self, did: Synchronisation, context: &Context) -> u64 {
        let (mut frames, mut length, mut key) = ([0; MOST_FRAMES], 0, 0u64);
        // SAFETY: `Thread::set_stack` was promised just this.
        for frame in unsafe { Os::by_frame_pointers(context.me.stack) }.take(MOST_FRAMES) {
            frames[length] = frame;
            length += 1;
            key = (key.rotate_left(23) ^ frame).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        did.put(&mut |word| key = mix(key, word));
        self.steps += 1;
        if self.stacks < MOST_STACKS && board::attached().callers.logged.insert(key) {
            self.stacks += 1;
            Os::log_modules();
            board::log(protocol::Event::Caller { key, did, stack: &frames[..length] });
        }
        key
    }

    fn note_use(&mut self, key: u64, target: Target, Context { me, threads, image }: &Context, memory: &Memory) {
        let actor = if me.task == 0 { me.name.into() } else { me.task << 16 };
        let visits = self.visits.get_or_insert_with(mix(key, actor), || 0);
        *visits += 1;
        let clock = memory.clock_of(me.id);
        let mut own = Use {
            target,
            key,
            copy: me.who.copy,
            actor,
            visit: (*visits <= VISITS_COMPARED).then(|| mix(mix(key, actor), *visits)),
            epoch: clock.map(|clock| clock.epoch_of(me.id.index() as u16)),
            newest: threads.newest(),
            has_met: board::attached().callers.logged.contains(met(key)),
        };
        let uses = self.uses.get_or_insert_with((target.address / LINE) as u64, List::default);
        // A thread is often given the stack of one that has ended.
        let may_be_on_a_stack = !image.heap.holds(target.address) && !image.executable.holds(target.address);
        let owner =
            may_be_on_a_stack.then(|| threads.live().find(|thread| thread.stack.holds(target.address))).flatten();
        for earlier in uses.iter_mut().filter(|earlier| owner.is_none_or(|owner| owner.id <= earlier.newest)) {
            let is_news = !earlier.has_met || !own.has_met;
            if is_news && earlier.meets(&own, |epoch| clock.is_none_or(|clock| clock.follows(epoch))) {
                earlier.note_meeting();
                own.note_meeting();
            }
        }
        let is_repeated =
            |old: &Use| old.visit.is_none() && (old.target.address, old.key, old.actor) == (target.address, key, actor);
        if let Some(index) = uses.iter().position(is_repeated).or((uses.len() == MOST_USES_COMPARED).then_some(0)) {
            uses.remove(index);
        }
        uses.push(own);
    }

    /// Freed memory is nobody's: its next owner has not met the last.
    fn forget(&mut self, block: Span) {
        for line in block.start / LINE..=(block.start + block.length.min(MOST_FORGOTTEN)) / LINE {
            let Some(uses) = self.uses.get_mut(line as u64) else { continue };
            while let Some(index) = uses.iter().position(|old| block.holds(old.target.address)) {
                uses.remove(index);
            }
        }
    }
}
