//! The C++20 memory model, which is also Rust's: data races, uses of freed memory, and what a load may read.
//!
//! Each thread and each store carries a vector clock. Two accesses race if neither's clock follows the other, as in
//! FastTrack (Flanagan and Freund, PLDI 2009). Each atomic keeps its last stores, from which a load may read any that
//! the rules allow, as in tsan11 (Lidbury and Donaldson, POPL 2017). The model only says what may happen: the chooser
//! decides what does.
//!
//! `locks` finds cycles in the order of locks. It lies here since it has to know when memory is put to a new use.
//!
//! Invariants:
//! - Real memory holds the newest store. A stale value exists only as a load's result, so control can end at any time.
//! - Where the model cannot tell, it assumes more order. So it may miss a fault, and never makes one up.
//! - The harness orders a copy's runs, and the hooks around all runs. It never orders two copies.
//!
//! It cannot show a load that reads a later store, or stores that take effect in another order than they were executed.

mod accesses;
mod atomics;
mod benign;
mod history;
mod locks;
mod order;
mod quarantine;
mod reports;
mod shadow;
mod stacks;
mod units;
pub(super) mod vector_clock;

use super::arena::{self, Map};
use super::event::{Context, Event, Object, Observer};
use super::threads::ThreadId;
use crate::model::atomics::Ordering;
use crate::model::image::Span;
use crate::protocol::{Action, Blind, Link, MOST_MODEL_BYTES, Record, Strength};
pub use benign::note_benign;
use locks::{Holds, OnStacks, Orders};
use order::Order;
use quarantine::Quarantine;
use reports::Reports;
use shadow::Shadow;
use stacks::Stacks;
use units::{UNIT, Unit};
use vector_clock::VectorClock;

#[derive(Default)]
pub struct Memory {
    /// Once it is off, it stays off.
    is_on: bool,
    /// Freed blocks go straight back to the allocator, as an ABA bug needs.
    reuses_blocks: bool,
    /// One for any other copies, and one for each thread that test code has started and not joined. While there are
    /// none, all that was done happens before the mover's access, and all that will be done happens after it.
    rivals: u32,
    order: Order,
    shadow: Shadow,
    units: Map<Unit>,
    kernel_objects: Map<VectorClock>,
    stores_made: u64,
    quarantine: Quarantine,
    stacks: Stacks,
    reports: Reports,
    holds: Holds,
    orders: Orders,
    on_stacks: OnStacks,
}

fn number(thread: ThreadId) -> u16 {
    thread.index() as u16
}

fn strength(ordering: Ordering) -> Strength {
    Strength { acquires: ordering.acquires(), releases: ordering.releases(), is_seq_cst: ordering == Ordering::SeqCst }
}

/// Names the start or the end of a thread, for the journal.
fn thread_object(thread: ThreadId) -> u64 {
    3 << 62 | thread.index() as u64
}

impl Observer for Memory {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) {
        if !self.is_on {
            return;
        }
        let me = number(context.me.id);
        match *event {
            Event::Step(_) | Event::Held(_) | Event::Unseen { .. } => return,
            // What follows a failure mostly follows from it.
            Event::TestFailed => return self.is_on = false,
            _ if !self.order.of(me).has_clean_stack => self.begin_thread(context),
            _ => {}
        }
        match *event {
            Event::Access(access) => self.plain(access, context),
            Event::Atomic(atomic, performed) => {
                self.atomic(atomic, performed, context);
                self.follow_lock_word(atomic, performed, context);
            }
            Event::Locked(address, how) => self.take_lock(address, how, true, context),
            Event::Unlocked(address) => self.unlock_by_call(address, context),
            Event::EndsLock(address) => self.forget_lock(address),
            Event::UsesLock(start) => {
                let epoch = self.order.epoch(me);
                self.check(Span { start, length: 1 }, Action::Call, epoch, context);
            }
            Event::Allocated(block) => self.clear(block),
            Event::Freed(block) => self.check_free(block, context),
            _ => self.synchronise(event, context),
        }
        if arena::bytes_in_use() > MOST_MODEL_BYTES {
            self.give_up();
        }
    }
}

impl Memory {
    pub fn new(is_on: bool, record: Record, copies: u32) -> Self {
        let stacks = if is_on { Stacks::new() } else { Stacks::default() };
        Self {
            is_on,
            rivals: u32::from(copies != 1),
            stacks,
            reports: Reports::new(record == Record::Trace),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// None while the model is off, or has not heard of the thread.
    pub fn clock_of(&self, thread: ThreadId) -> Option<&VectorClock> {
        self.order.known_clock(number(thread)).filter(|_| self.is_on)
    }

    /// How many stacks it has read since the last call.
    #[inline(always)]
    pub fn take_stacks_read(&mut self) -> u64 {
        std::mem::take(&mut self.stacks.times_read)
    }

    pub fn reuse_blocks(&mut self) {
        self.reuses_blocks = true;
    }

    #[cold]
    fn begin_thread(&mut self, context: &Context) {
        // A new thread is given the turn before it has said where its stack is.
        self.order.of(number(context.me.id)).has_clean_stack = context.me.stack.length > 0;
        self.clear(context.me.stack);
    }

    /// The round goes on as under `memory_model: sc`.
    #[cold]
    fn give_up(&mut self) {
        self.reports.note_blind(Blind::Full);
        *self = Self::default();
    }

    fn clear(&mut self, span: Span) {
        let units = &mut self.units;
        self.shadow.clear(span, |address| {
            if let Some(unit) = units.get_mut((address / UNIT) as u64) {
                *unit = Unit::default();
            }
        });
    }

    fn synchronise(&mut self, event: &Event, context: &Context) {
        let me = number(context.me.id);
        match *event {
            Event::Fence(ordering) => self.fence(ordering, context),
            // On x86 a locked instruction is a full fence. Code that counts on that tells the compiler so.
            Event::CompilerFence(Ordering::SeqCst) if self.order.of(me).ends_in_locked_instruction => {
                self.fence(Ordering::SeqCst, context)
            }
            Event::Release(Object::Kernel(_)) | Event::Acquire(Object::Kernel(_)) if context.me.in_harness => {}
            Event::Release(object) => {
                self.journal(Link::Release { object: object.key() }, context);
                self.with_object(object, |order, clock| order.release(me, clock));
            }
            Event::Acquire(object) => {
                self.with_object(object, |order, clock| order.of(me).clock.join(clock));
                self.journal(Link::Acquire { object: object.key() }, context);
            }
            Event::Started(child) => {
                self.rivals += u32::from(!context.me.in_harness);
                self.hand_over(context.me.id, child, child);
            }
            Event::Joined(target) => {
                self.rivals = self.rivals.saturating_sub(u32::from(context.threads[target].who.thread != 0));
                self.hand_over(target, context.me.id, target);
                self.order.retire(number(target));
            }
            Event::MayOrder { name } => self.assume_order(name, context),
            Event::AssemblyFence => {
                self.fence(Ordering::SeqCst, context);
                self.order.release_unseen(me);
            }
            Event::FenceEverywhere => {
                // The caller's fence comes both before and after the others'.
                let everyone = context.threads.live().map(|thread| number(thread.id));
                for thread in [me].into_iter().chain(everyone).chain([me]) {
                    self.order.fence(thread, Ordering::SeqCst);
                }
            }
            // Each thread of the pool has joined its copy's runs, or made them itself.
            Event::RunsEnded => {
                for thread in context.threads.live().filter(|thread| thread.in_harness) {
                    self.order.hand_over(number(thread.id), me);
                }
            }
            Event::Ignores(begins) => {
                let depth = &mut self.order.of(me).ignores;
                *depth = if begins { *depth + 1 } else { depth.saturating_sub(1) };
            }
            _ => {}
        }
    }

    fn fence(&mut self, ordering: Ordering, context: &Context) {
        self.journal(Link::Fence { strength: strength(ordering) }, context);
        self.order.fence(number(context.me.id), ordering);
    }

    fn assume_order(&mut self, name: &[u8], context: &Context) {
        if !context.me.in_harness {
            self.reports.note_blind(Blind::Unseen { name });
            self.journal(Link::Fence { strength: strength(Ordering::SeqCst) }, context);
            self.order.order_with_everything(number(context.me.id));
        }
    }

    fn hand_over(&mut self, from: ThreadId, to: ThreadId, subject: ThreadId) {
        let (object, from, to) = (thread_object(subject), number(from), number(to));
        self.reports.journal(self.order.epoch(from), Link::Release { object }, &[]);
        self.order.hand_over(from, to);
        self.reports.journal(self.order.epoch(to), Link::Acquire { object }, &[]);
    }

    fn journal(&mut self, link: Link, context: &Context) {
        self.reports.journal(self.order.epoch(number(context.me.id)), link, &[]);
    }

    fn with_object(&mut self, object: Object, work: impl FnOnce(&mut Order, &mut VectorClock)) {
        let clock = match object {
            Object::Memory(address) => unit(&mut self.units, &mut self.shadow, address).object(address),
            Object::Kernel(key) => self.kernel_objects.get_or_insert_with(key, VectorClock::default),
        };
        work(&mut self.order, clock)
    }
}

/// Takes two of the model's fields, so that the others can be used beside the result.
fn unit<'a>(units: &'a mut Map<Unit>, shadow: &mut Shadow, address: usize) -> &'a mut Unit {
    shadow.mark_synchronising(address);
    units.get_or_insert_with((address / UNIT) as u64, Unit::default)
}
