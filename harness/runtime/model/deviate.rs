//! The points at which a round may do what the memory model allows, and sequential consistency does not.
//!
//! Each is named by its thread and that thread's step, so a script can hold the chooser's answers beside its turns.
//! A thread is asked at most once in a step.

use super::atomics::{Atomic, Change, Ordering, Performed};
use super::board;
use super::chooser::{Freedom, Opening};
use super::event::{Context, Event};
use super::execution::Execution;
use super::image::Span;
use super::memory::Memory;
use super::stalls;
use super::step::Point;
use super::turn::own_work;
use crate::protocol::{self, Deviation, Operation, Scheduling};

impl Execution {
    /// Zero for no deviation, and otherwise which of `most` it is.
    pub(super) fn deviates(&mut self, freedom: Freedom, site: u16, most: u8) -> u8 {
        let opening = Opening { freedom, site, most };
        let is_a_transfer = matches!(freedom, Freedom::ShortTransfer { .. });
        if freedom != Freedom::ReusedBlocks && (!is_a_transfer || stalls::is_under_test(site)) {
            self.emit(Event::HasAnOpening);
        }
        if is_a_transfer
            || matches!(freedom, Freedom::TaskOrder | Freedom::TaskYield | Freedom::NewWaker | Freedom::ChildFirst)
        {
            self.cut_set_up_short();
        }
        let choice = self.ask(|chooser, view| chooser.deviates(&opening, view)).min(most);
        self.log_deviation(choice)
    }

    fn log_deviation(&self, choice: u8) -> u8 {
        if choice > 0 {
            let deviation = Deviation { thread: self.me().name, step: self.me().steps, choice };
            board::log(protocol::Event::Deviated { deviation: deviation.pack() });
        }
        choice
    }

    fn may_deviate(&self) -> bool {
        self.memory.is_on() && !self.me().in_harness && !self.me().in_kit
    }

    fn ask_memory<T>(&mut self, question: impl FnOnce(&mut Memory, &Context) -> T) -> T {
        let context = Context { me: &self.threads[self.mover], threads: &self.threads, image: &self.image };
        own_work(|| question(&mut self.memory, &context))
    }

    /// Asked once, as the round begins.
    pub(super) fn choose_whether_to_reuse_blocks(&mut self, scheduling: &Scheduling, seed: u64) {
        let choice = match self.set_up {
            _ if !self.memory.is_on() => 0,
            Some(_) => self.log_deviation(scheduling.set_up_reuses_blocks(seed).into()),
            None => self.deviates(Freedom::ReusedBlocks, 0, 1),
        };
        if choice > 0 {
            self.memory.reuse_blocks();
        }
    }

    /// Makes the operation of a step. A load may be stale, and a weak compare-exchange may fail for no reason.
    pub(super) fn perform(&mut self, atomic: &Atomic, point: &Point) -> Performed {
        // Whether a freed block comes back matters to a compare-exchange of a pointer.
        let may_swap_a_pointer = matches!(atomic.change, Change::CompareExchange { .. }) && atomic.bytes() >= 8;
        if may_swap_a_pointer && self.may_deviate() {
            self.emit(Event::HasAnOpening);
        }
        match atomic.change {
            _ if !self.may_deviate() => atomic.perform(),
            Change::Load => {
                self.note_detour(point.address);
                let fresh = atomic.perform();
                let most = self.ask_memory(|memory, context| memory.may_miss(atomic, fresh.old, context));
                let missed = if most > 0 { self.deviates(Freedom::StaleLoad, point.site, most) } else { 0 };
                if missed == 0 {
                    return fresh;
                }
                self.me_mut().stale_load = Some((point.address, self.me().steps));
                Performed { old: self.memory.stale_value(atomic, fresh.old, missed), missed, ..fresh }
            }
            Change::CompareExchange { expected, is_weak: true, .. } => {
                let unchanged = atomic.look();
                if unchanged.old != expected || self.deviates(Freedom::SpuriousFailure, point.site, 1) == 0 {
                    return atomic.perform();
                }
                self.emit(Event::Spurious(Operation::Update));
                unchanged
            }
            _ => atomic.perform(),
        }
    }

    /// In a spin loop a stale load only costs another pass. The supervisor needs its length to take it out.
    fn note_detour(&mut self, address: usize) {
        let me = self.me_mut();
        if let Some((_, from)) = me.stale_load.take_if(|(stale, _)| *stale == address) {
            board::log(protocol::Event::Detour { thread: me.name, from, to: me.steps });
        }
    }

    /// Makes an operation of the prebuilt std, which is no step.
    ///
    /// `park` hides a futex's spurious wake-ups, though it is allowed to have them. It is the one place where std
    /// takes a 32-bit word from 0 to -1, and there we answer that a token had been left.
    pub(super) fn perform_in_std(&mut self, atomic: &Atomic) -> Performed {
        let is_park = atomic.bytes() == 4
            && atomic.ordering == Ordering::Acquire
            && matches!(atomic.change, Change::Update(combine, 1) if combine(0, 1) as u32 == u32::MAX);
        if is_park && atomic.look().old == 0 {
            self.me_mut().count_bare_step();
            if self.wakes_spuriously() {
                return Performed { old: 1, ..atomic.look() };
            }
        }
        atomic.perform()
    }

    /// For a wait that may end without a wake-up. Comes after the wait's step, in place of blocking.
    pub fn wakes_spuriously(&mut self) -> bool {
        let wakes = self.may_deviate() && self.deviates(Freedom::SpuriousWake, 0, 1) > 0;
        if wakes {
            self.emit(Event::Spurious(Operation::Wait));
        }
        wakes
    }

    /// How many of these bytes a stream is to transfer.
    #[inline(always)]
    pub fn shorten(&mut self, length: usize, writes: bool) -> usize {
        if length < 2 || self.me().in_harness {
            return length;
        }
        let point = self.point_in(writes.into(), Operation::Short, 0);
        self.emit(Event::MayBeUnderTest { site: point.site, writes });
        let most = (length + 1).min(u8::MAX.into()) as u8;
        // The chooser favours the first choices. A header is at the start, and any offset within it may matter.
        const CHOICES: usize = 256;
        const SPREAD_OVER_THE_REST: usize = 64;
        match usize::from(self.disturbs(&point, Freedom::ShortTransfer { writes }, most)) {
            likely @ ..=3 => [length, 1, length / 2, length - 1][likely],
            choice if choice < CHOICES - SPREAD_OVER_THE_REST || length < CHOICES => choice - 2,
            choice => length / (SPREAD_OVER_THE_REST + 1) * (choice + SPREAD_OVER_THE_REST + 1 - CHOICES),
        }
    }

    /// True if the child that the mover has just started is to get as far as it can before the mover goes on.
    pub fn lets_its_child_go_first(&mut self) -> bool {
        self.disturbs(&self.point(Operation::ChildFirst, 0), Freedom::ChildFirst, 1) > 0
    }

    fn disturbs(&mut self, point: &Point, freedom: Freedom, most: u8) -> u8 {
        self.me_mut().count_bare_step();
        let choice = self.deviates(freedom, point.site, most);
        if choice > 0 {
            board::log(protocol::Event::Disturbed { operation: point.operation });
            self.emit(Event::Held(point));
        }
        choice
    }

    /// Frees a block of the heap. Returns the block that the allocator is to get now, which may be an older one.
    pub fn free(&mut self, block: Span) -> Option<usize> {
        self.emit(Event::Freed(block));
        self.ask_memory(|memory, context| memory.dispose_of(block, context))
    }

    /// Notes a call on the lock or the like at this address. False if it has been freed, which is then reported. It
    /// holds only poison, so the real call could block or fail for no reason of the test's.
    pub fn uses_lock(&mut self, address: usize) -> bool {
        self.emit(Event::UsesLock(address));
        !self.has_been_freed(address)
    }

    /// Only a block that is held back is known to have been.
    pub fn has_been_freed(&mut self, address: usize) -> bool {
        self.memory.quarantine_holds(address)
    }

    /// True if other rounds of this search would report a use of a freed block, though this one hands it back at once.
    pub fn reuses_blocks(&self) -> bool {
        self.memory.is_on() && !self.memory.quarantines(0)
    }

    /// True if `free` would hold back a block of this size.
    pub fn quarantines(&self, length: usize) -> bool {
        self.memory.quarantines(length)
    }
}
