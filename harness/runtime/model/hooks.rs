//! What instrumented code does, turned into steps and events.

use super::atomics::{Access, Atomic, Change, Ordering, Performed};
use super::chooser::Interest;
use super::event::{Event, Object};
use super::execution::Execution;
use super::image::{Region, Span};
use super::platform::{Os, Platform};
use super::step::Point;
pub use super::tasks::task;
use super::turn::{self, Turn};
use super::{memory, mutation, sites};
pub use crate::protocol::TaskCall;
use crate::protocol::{Operation, Weakening};

#[inline(always)]
fn turn() -> Option<Turn> {
    let turn = Turn::take();
    if turn.is_none() {
        turn::notice_stray_thread();
    }
    turn
}

/// The turn, for a hook in the prebuilt std. That makes no steps, and only the memory model hears of it.
///
/// Before a thread's first step, std enters it in a table under a lock that each thread also takes as it ends. The
/// model does not hear of that, since it would order a thread after all that happened to end before it began.
#[inline(always)]
fn turn_in_std() -> Option<Turn> {
    Turn::take().filter(|turn| turn.memory.is_on() && !turn.me().in_harness && turn.me().steps > 0)
}

impl Execution {
    #[inline(always)]
    fn is_private_or_constant(&self, access: &Access) -> bool {
        self.me().has_to_itself(access.address) && !access.is_volatile || self.image.is_constant(access.address)
    }

    #[inline(always)]
    fn note_overwritten(&mut self, access: &Access) {
        if access.writes && !access.is_volatile {
            self.memory.note_write_by(self.mover, Span { start: access.address, length: access.length });
        }
    }

    /// A stack that another thread has reached is no longer private.
    #[inline(always)]
    fn note_reached(&mut self, address: usize) {
        let is_elsewhere = self.image.heap.holds(address) || self.image.executable.holds(address);
        if self.memory.is_on() && !is_elsewhere && !self.me().stack.holds(address) {
            let owner = self.threads.live().find(|thread| thread.private.holds(address)).map(|thread| thread.id);
            owner.inspect(|owner| self.threads[*owner].private = Span::default());
        }
    }
}

/// Comes before a read or write that is not atomic. Most are of the thread's own stack, and are only counted.
#[inline(always)]
pub fn plain(access: Access) {
    if Os::is_in_std(access.instruction) {
        return plain_in_std(access);
    }
    let Some(mut turn) = turn() else { return };
    if turn.panic_hook.has_changed() {
        let Some(again) = turn.note_new_panic_hook() else { return };
        turn = again;
    }
    turn.note_overwritten(&access);
    let due = turn.count_step();
    if due || !turn.is_private_or_constant(&access) {
        shared_plain(turn, access, due);
    }
}

#[inline(never)]
fn plain_in_std(access: Access) {
    let Some(mut turn) = turn_in_std() else { return };
    turn.note_overwritten(&access);
    if !turn.is_private_or_constant(&access) && access.length > 0 {
        turn.note_reached(access.address);
        turn.emit(Event::Access(access));
    }
}

#[inline(never)]
fn shared_plain(mut turn: Turn, access: Access, due: bool) -> Option<()> {
    let Access { address, length, writes, instruction, .. } = access;
    let operation = if writes { Operation::Write } else { Operation::Read };
    let site = sites::site(turn.me(), instruction, false);
    let point = Point { operation, address, length, site, always: false, outside: None };
    if due {
        turn = turn.checkpoint(&point)?;
    }
    if turn.me().in_harness || length == 0 || turn.image.region_of(address) == Some(Region::Constant) {
        return None;
    } else if turn.me().has_to_itself(address) {
        // A volatile flag orders threads, even if no other has looked at it yet.
        if access.is_volatile {
            turn.emit(Event::Access(access));
        }
        return None;
    }
    turn.note_reached(address);
    let me = turn.me_mut();
    me.quantum.note_access(&access, me.stack.holds(address));
    turn = turn.offer(&point, if point.is_contended() { Interest::Contended } else { Interest::None })?;
    turn.emit(Event::Step(&point));
    turn.emit(Event::Access(access));
    if writes {
        turn.note_write(address);
    }
    Some(())
}

#[inline(never)]
pub fn atomic(atomic: &Atomic) -> Performed {
    let of_a_mutant = Turn::take().filter(|turn| turn.mutation.is_some());
    of_a_mutant
        .and_then(|turn| mutation::weaken(turn, atomic, atomic_as_it_is))
        .unwrap_or_else(|| atomic_as_it_is(atomic))
}

#[inline(never)]
fn atomic_as_it_is(atomic: &Atomic) -> Performed {
    if Os::is_in_std(atomic.instruction) {
        return atomic_in_std(atomic);
    }
    let operation = match atomic.change {
        Change::Load => Operation::Load,
        Change::Store(_) => Operation::Store,
        _ => Operation::Update,
    };
    let Some(turn) = turn() else { return atomic.perform() };
    let point = Point { length: atomic.bytes(), ..turn.point_in(atomic.instruction, operation, atomic.address()) };
    let Some(mut turn) = turn.before(&point) else { return atomic.perform() };
    turn.note_reached(point.address);
    let performed = turn.perform(atomic, &point);
    turn.emit(Event::Atomic(atomic, performed));
    finish_atomic(turn, &point, performed);
    performed
}

fn atomic_in_std(atomic: &Atomic) -> Performed {
    let Some(mut turn) = turn_in_std() else { return atomic.perform() };
    turn.note_reached(atomic.address());
    let performed = turn.perform_in_std(atomic);
    turn.emit(Event::Atomic(atomic, performed));
    performed
}

fn finish_atomic(mut turn: Turn, point: &Point, performed: Performed) -> Option<Turn> {
    if performed.new.is_some_and(|new| new != performed.old) {
        // Even on its own stack: a lock there is still a lock, and a thread must not be taken to spin inside it.
        turn.note_write(0);
    } else {
        turn = turn.note_poll(point.address, performed.old as u64)?;
    }
    turn.after(point, None)
}

pub fn fence(ordering: Ordering) {
    if let Some(mut turn) = Turn::take().filter(|turn| !turn.is_weakened(Weakening::NoFence)) {
        turn.emit(Event::Fence(ordering));
    }
}

/// Comes before a call such as `notify_one`. True if that is not to be made.
pub fn loses_a_wake() -> bool {
    let Some(mut turn) = Turn::in_test_code() else { return false };
    turn.emit(Event::CallsToWake);
    turn.is_weakened(Weakening::LostWake)
}

pub fn compiler_fence(ordering: Ordering) {
    turn::emit(Event::CompilerFence(ordering));
}

/// Comes before inline assembly that touches memory.
pub fn assembly(is_fence: bool) {
    turn::emit(if is_fence { Event::AssemblyFence } else { Event::MayOrder { name: b"inline assembly" } });
}

pub fn acquire(address: usize) {
    turn::emit(Event::Acquire(Object::Memory(address)));
}

pub fn release(address: usize) {
    turn::emit(Event::Release(Object::Memory(address)));
}

pub fn ignore(begins: bool) {
    turn::emit(Event::Ignores(begins));
}

pub fn benign_race(start: usize, length: usize) {
    memory::note_benign(Span { start, length });
}

pub fn new_memory(start: usize, length: usize) {
    turn::emit(Event::Allocated(Span { start, length }));
}
