//! The orders in which threads have taken locks, and the cycles among them, as in Goodlock (Havelund, SPIN 2000).
//!
//! A cycle counts if all of its threads could stand in it at once: they differ, no two hold a common lock, and each
//! waits for a lock that the next holds in a way that keeps it out. Starts, joins and messages are ignored on purpose,
//! since they are how a test keeps apart what production lets overlap.

use super::holds::{HeldSet, Holds, Take};
use crate::model::arena::{List, Map};
use crate::model::board;
use crate::model::event::Locking;
use crate::model::memory::stacks::Stacks;
use crate::model::platform::{Os, Platform};
use crate::model::threads::{Thread, ThreadId};
use crate::protocol::{Event, Taken, Who};
use crate::rng::mix;

const MOST_THREADS_IN_A_CYCLE: usize = 4;
/// For each new order and each length of a cycle, the orders that are tried with it, newest first.
const MOST_TRIES: u32 = 256;
/// Past this they are forgotten, and the round begins to learn them anew.
const MOST_ORDERS: usize = 50_000;
/// With different stacks, in one round.
const MOST_CYCLES: usize = 256;

/// A thread took one lock while it held another.
#[derive(Clone, Copy)]
struct Order {
    held: Take,
    taken: Take,
    thread: ThreadId,
    who: Who,
}

/// Indices into `Orders::all`, in stretches by one thread. A search skips a thread's own orders in one try.
#[derive(Default)]
struct Stretches(List<(ThreadId, List<u32>)>);

impl Stretches {
    fn push(&mut self, thread: ThreadId, index: u32) {
        if self.0.last().is_none_or(|(last, _)| *last != thread) {
            self.0.push((thread, List::default()));
        }
        self.0.last_mut().expect("there is a stretch").1.push(index);
    }
}

#[derive(Default)]
pub struct Orders {
    all: List<Order>,
    known: Map<()>,
    /// What was held at the first of the orders that differ only in that.
    first_within: Map<HeldSet>,
    /// By the lock that is held, and by both.
    from: Map<Stretches>,
    between: Map<Stretches>,
    /// The locks that have been taken within another. No cycle passes through the rest.
    inner: Map<()>,
    reported: Map<()>,
}

fn pair(held: Take, taken: Take) -> u64 {
    u64::from(held.lock) << 32 | u64::from(taken.lock)
}

/// Copies do overlap, so the search finds the very deadlock if they have one. Two runs of one copy never could.
fn may_meet(one: Who, other: Who) -> bool {
    one.copy.is_none() || other.copy.is_none() || (one.copy, one.run) == (other.copy, other.run)
}

fn blocks(holder: Take, taker: Take, holds: &Holds) -> bool {
    !(holds.is_shared(holder) && holds.is_shared(taker))
}

impl Orders {
    /// Reports the cycles that the order closes.
    pub fn add(&mut self, held: Take, taken: Take, me: &Thread, holds: &Holds, stacks: &Stacks) {
        if self.all.len() == MOST_ORDERS {
            *self = Self { reported: std::mem::take(&mut self.reported), ..Self::default() };
        }
        let parts = [held.stack.pair(taken.stack), me.id.index() as u64, me.who.run.into()];
        let key = parts.into_iter().fold(pair(held, taken), mix);
        // Any thread may post a semaphore, so one that is held is no proof of a wait without end.
        if held.lock == taken.lock
            || held.how == Locking::Permit
            || !self.known.insert(mix(key, taken.within.into()), ())
        {
            return;
        }
        // With more held, it closes no cycle that the first does not. Counters that look like locks make hundreds of those.
        let first = *self.first_within.get_or_insert_with(key, || taken.within);
        if first != taken.within && holds.includes(taken.within, first) {
            return;
        }
        let (order, index) = (Order { held, taken, thread: me.id, who: me.who }, self.all.len() as u32);
        self.all.push(order);
        self.from.get_or_insert_with(held.lock.into(), Stretches::default).push(me.id, index);
        self.between.get_or_insert_with(pair(held, taken), Stretches::default).push(me.id, index);
        self.inner.insert(taken.lock.into(), ());
        if self.inner.get(held.lock.into()).is_none() {
            return;
        }
        let mut search = Search { orders: self, holds, path: List::default(), tries: 0, cycles: List::default() };
        search.path.push(order);
        for length in 2..=MOST_THREADS_IN_A_CYCLE {
            search.tries = MOST_TRIES;
            search.extend_to(length);
        }
        let cycles = search.cycles;
        cycles.iter().for_each(|cycle| self.report(cycle, holds, stacks));
    }

    fn report(&mut self, cycle: &[Order], holds: &Holds, stacks: &Stacks) {
        let digests = cycle.iter().map(|order| mix(0, order.held.stack.pair(order.taken.stack)));
        if self.reported.len() == MOST_CYCLES || !self.reported.insert(digests.fold(0, u64::wrapping_add), ()) {
            return;
        }
        let logged = |take: Take| Taken {
            lock: holds.address_of(take.lock) as u64,
            number: take.number,
            is_a_call: take.is_a_call,
            stack: stacks.frames(take.stack),
        };
        Os::log_modules();
        for (index, Order { held, taken, who, .. }) in cycle.iter().copied().enumerate() {
            let ends_cycle = index + 1 == cycle.len();
            board::log(Event::LockOrder { who, held: logged(held), taken: logged(taken), ends_cycle });
        }
    }
}

struct Search<'a> {
    orders: &'a Orders,
    holds: &'a Holds,
    /// Each takes the lock that the next holds.
    path: List<Order>,
    tries: u32,
    cycles: List<List<Order>>,
}

impl<'a> Search<'a> {
    fn extend_to(&mut self, length: usize) {
        let (orders, first, last) = (self.orders, self.path[0], self.path[self.path.len() - 1]);
        let closes = self.path.len() + 1 == length;
        let candidates = if closes {
            orders.between.get(pair(last.taken, first.held))
        } else {
            orders.from.get(last.taken.lock.into())
        };
        let to_try = |(thread, indices): &'a (ThreadId, List<u32>)| {
            indices.iter().rev().take(if *thread == first.thread { 1 } else { indices.len() })
        };
        for next in candidates.into_iter().flat_map(|stretches| stretches.0.iter().rev()).flat_map(to_try) {
            let Some(tries) = self.tries.checked_sub(1) else { return };
            self.tries = tries;
            let next = orders.all[*next as usize];
            if !blocks(next.held, last.taken, self.holds) || !self.can_stand_beside_the_path(next) {
                continue;
            }
            self.path.push(next);
            if !closes {
                self.extend_to(length);
            } else if blocks(first.held, next.taken, self.holds) {
                self.cycles.push(self.path.clone());
            }
            self.path.pop();
        }
    }

    fn can_stand_beside_the_path(&self, next: Order) -> bool {
        self.path.iter().all(|known| {
            known.thread != next.thread
                && known.held.lock != next.held.lock
                && may_meet(known.who, next.who)
                && !self.holds.exclude_each_other(known.taken.within, next.taken.within)
        })
    }
}
