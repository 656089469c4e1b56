//! Writes the round's effects: all that one thread does which another could notice, and when each can run.
//!
//! Invariant: two effects whose order could matter name the same address, and one of them writes. What cannot be told
//! apart, such as one file from another, shares an address.

use crate::model::arena::{List, Map};
use crate::model::atomics;
use crate::model::board;
use crate::model::cancellation::cancel_address;
use crate::model::event::{Context, Event, Observer};
use crate::model::image::Span;
use crate::model::platform::{Os, Platform};
use crate::model::scheduler::join_address;
use crate::model::sites;
use crate::model::step::Point;
use crate::model::threads::{Cause, Status, Thread};
use crate::protocol::{self, Change, Effect, IN_KIT, MOST_EFFECTS, OUTSIDE, Operation, Place, QUEUE, Tracking};
use crate::rng::mix;
use std::sync::atomic::Ordering::Relaxed;

// Addresses for what is not memory.
const VARIABLES: u64 = OUTSIDE;
/// Code that we cannot see may call the kernel, so it counts as that.
const KERNEL: u64 = OUTSIDE + 8;
const CLOCK: u64 = OUTSIDE + 16;
const ENTROPY: u64 = OUTSIDE + 24;

/// Enough to reach the thread machinery from anything that it calls.
const DEPTH: usize = 24;
const LINE: usize = 64;
/// A larger block is reported freed without a look at whether any effect was on it.
const MOST_LINES: usize = 64;

pub struct Effects {
    tracking: Tracking<'static>,
    length: usize,
    last: Option<Effect>,
    /// By thread, as the effects so far have it.
    can_run: List<bool>,
    /// By thread, the step of its last effect outside the kit.
    steps: List<u64>,
    /// The copy of the thread that made the last effect.
    last_copy: Option<u32>,
    has_ended: bool,
    /// These two are sets.
    lines_used: Map<()>,
    origins_logged: Map<()>,
}

impl Observer for Effects {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) {
        let is_plain = matches!(event, Event::Access(access) if !access.is_volatile);
        if !is_plain && !self.has_ended && self.length <= MOST_EFFECTS {
            self.note(event, context);
        }
    }
}

impl Effects {
    pub fn new(tracking: Tracking<'static>) -> Self {
        let (length, last, can_run, steps, last_copy, has_ended, lines_used, origins_logged) = Default::default();
        Self { tracking, length, last, can_run, steps, last_copy, has_ended, lines_used, origins_logged }
    }

    #[inline(never)]
    fn note(&mut self, event: &Event, context: &Context) {
        let me = context.me;
        match *event {
            Event::TurnBegins => self.note_who_can_run(context),
            Event::TurnEnds if me.status != Status::Runnable || me.in_harness => self.note_stop(context),
            // A native test's thread goes from one run to the next through the harness, and gives up its turn there.
            Event::EnteredTestCode => self.note_stop(context),
            _ if me.in_harness => {}
            Event::Step(point) => self.note_step(point, context),
            Event::Access(access) => self.uses(access.address as u64, access.length, access.writes, context),
            Event::Atomic(atomic, performed) => {
                // A failed try at a spin lock changes nothing. But a release, or a plain store, changes who is ordered.
                let may_reorder = atomic.ordering.releases() || matches!(atomic.change, atomics::Change::Store(_));
                let writes = performed.new.is_some_and(|new| new != performed.old || may_reorder);
                self.uses(atomic.address() as u64, atomic.bytes(), writes, context);
            }
            Event::UsesLock(address) => self.uses(address as u64, 1, true, context),
            Event::Release(object) => self.uses(object.key(), 1, true, context),
            Event::Acquire(object) => self.uses(object.key(), 1, false, context),
            Event::Waits(wait) => {
                if wait.address != 0 {
                    self.uses(wait.address as u64, 1, false, context);
                    self.uses(wait.address as u64 | QUEUE, 1, true, context);
                }
                wait.deadline.inspect(|_| self.uses(CLOCK, 1, true, context));
            }
            Event::Wakes(address) => self.uses(address as u64 | QUEUE, 1, true, context),
            Event::Joined(thread) => {
                self.uses(join_address(context.threads[thread].seat) as u64 | QUEUE, 1, false, context)
            }
            // Its start is no use of anything, but it has to belong to a transition.
            Event::Started(thread) => self.uses(join_address(context.threads[thread].seat) as u64, 1, false, context),
            Event::MayBeCancelled => self.uses(cancel_address(me) as u64, 1, false, context),
            Event::Yields => self.add(Change::Yields, Span::default(), context),
            Event::HasAnOpening if !me.in_kit => {
                let (change, origin) = (Change::HasAnOpening, self.origin(me));
                self.write(Effect { thread: me.name, change, step: 0, origin, address: 0, length: 0 });
            }
            Event::ReadsClock => self.uses(CLOCK, 1, true, context),
            Event::DrawsEntropy => self.uses(ENTROPY, 1, true, context),
            Event::Unseen { .. } | Event::MayOrder { .. } | Event::AssemblyFence => self.uses(KERNEL, 1, true, context),
            Event::Freed(block) => self.note_free(block, me),
            Event::TestFailed | Event::RoundEnded => {
                self.add(Change::EndsTheRound, Span::default(), context);
                self.has_ended = true;
            }
            _ => {}
        }
    }

    fn note_step(&mut self, point: &Point, context: &Context) {
        let (address, writes) = (point.address as u64, point.operation.counts_as_a_write());
        match (point.outside, point.operation) {
            (Some(Place::Variable { .. }), _) => self.uses(VARIABLES, 1, writes, context),
            (Some(_), _) => self.uses(KERNEL, 1, writes, context),
            (_, Operation::Io | Operation::Continue) => self.uses(KERNEL, 1, true, context),
            // Only once it is made does an atomic operation tell whether it writes.
            (_, Operation::Load | Operation::Store | Operation::Update) if !point.always => {}
            _ if address == 0 => {}
            _ if sites::synchronises(point.site) => self.uses(address, 1, writes, context),
            _ if self.tracking.has_plain_accesses && point.is_contended() => {
                self.uses(address, point.length, writes, context)
            }
            _ => {}
        }
    }

    /// The mover has blocked or exited, or gone back to the harness.
    fn note_stop(&mut self, context: &Context) {
        let me = context.me;
        if self.can_run.get(me.id.index()) == Some(&true) {
            self.add(Change::Blocks, Span::default(), context);
            self.can_run[me.id.index()] = false;
        }
        if me.status == Status::Exited {
            self.note_free(me.stack, me);
        }
    }

    fn note_who_can_run(&mut self, Context { threads, .. }: &Context) {
        self.can_run.grow_to(threads.newest().index() + 1, || false);
        for thread in threads.runnable().filter(|thread| !thread.in_harness) {
            if std::mem::replace(&mut self.can_run[thread.id.index()], true) {
                continue;
            }
            let is_its_next_run = thread.who.copy.is_some() && thread.who.copy == self.last_copy && thread.who.run > 0;
            let is_by_the_mover = thread.cause == Cause::Thread || thread.cause == Cause::Harness && is_its_next_run;
            let change = if is_by_the_mover { Change::IsWoken } else { Change::IsReleased };
            self.write(Effect { thread: thread.name, change, step: 0, origin: 0, address: 0, length: 0 });
        }
    }

    fn note_free(&mut self, block: Span, me: &Thread) {
        let mut lines = block.start / LINE..=block.end() / LINE;
        if block.length > MOST_LINES * LINE || lines.any(|line| self.lines_used.get_mut(line as u64).is_some()) {
            let (address, length) = (block.start as u64, u32::try_from(block.length).unwrap_or(u32::MAX));
            self.write(Effect { thread: me.name, change: Change::Frees, step: 0, origin: 0, address, length });
        }
    }

    fn uses(&mut self, address: u64, length: usize, writes: bool, context: &Context) {
        self.lines_used.get_or_insert_with(address / LINE as u64, || ());
        let span = Span { start: address as usize, length };
        self.add(if writes { Change::Writes } else { Change::Reads }, span, context);
    }

    fn add(&mut self, change: Change, span: Span, context: &Context) {
        // Those that the last effect woke come right after it.
        self.note_who_can_run(context);
        let (me, length) = (context.me, u32::try_from(span.length).unwrap_or(u32::MAX));
        // No thread is held back inside the kit, so what it does there belongs to its last transition.
        self.steps.grow_to(me.id.index() + 1, || 0);
        if !me.in_kit {
            self.steps[me.id.index()] = me.last_stop();
        }
        let step = self.steps[me.id.index()];
        let effect = Effect { thread: me.name, change, step, origin: 0, address: span.start as u64, length };
        // std spins with no step between its loads.
        if self.last.replace(effect) != Some(effect) || !matches!(change, Change::Reads | Change::Writes) {
            let origin = if me.in_kit { IN_KIT } else { self.origin(me) };
            self.write(Effect { origin, ..effect });
        }
        self.last_copy = me.who.copy;
    }

    fn origin(&mut self, me: &Thread) -> u64 {
        let (mut frames, mut length, mut origin) = ([0; DEPTH], 0, 0);
        // SAFETY: `Thread::set_stack` was promised just this.
        for frame in unsafe { Os::by_frame_pointers(me.stack) }.take(DEPTH) {
            (frames[length], origin) = (frame, mix(origin, frame));
            length += 1;
        }
        if self.tracking.known_origins.binary_search(&origin).is_err() && self.origins_logged.get_mut(origin).is_none()
        {
            self.origins_logged.get_or_insert_with(origin, || ());
            Os::log_modules();
            board::log(protocol::Event::Origin { origin, stack: &frames[..length] });
        }
        origin
    }

    fn write(&mut self, effect: Effect) {
        if let Some(slots) = Os::board().effects.get(self.length) {
            slots.iter().zip(effect.pack()).for_each(|(slot, word)| slot.store(word, Relaxed));
        }
        self.length += 1;
        board::progress().effects.store(self.length as u64, Relaxed);
    }
}
