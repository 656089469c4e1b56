//! Who holds each lock, and what each thread has taken meanwhile.

use super::LockId;
use crate::model::arena::{List, Map};
use crate::model::event::Locking;
use crate::model::memory::stacks::StackId;
use crate::rng::mix;

/// Of the takes that a thread has made while it held something. Past this, the older half is thinned out.
const MOST_NESTED: usize = 1024;
/// No order is learned from a take while the thread holds more locks than this that the same code took. parking_lot holds
/// every bucket of its table while it grows that, and the pairs among thousands of locks would take seconds.
const MOST_ALIKE: usize = 32;
/// A loop over so many locks is remembered only once.
const LOOP_LENGTH: usize = 8;

/// Names a set of held locks. Zero is the empty one, and any other is an index into `Sets::members`, plus one.
pub type HeldSet = u32;

/// One taking of a lock.
#[derive(Clone, Copy)]
pub struct Take {
    pub lock: LockId,
    pub how: Locking,
    pub is_a_call: bool,
    pub stack: StackId,
    /// Counts the round's takes.
    pub number: u64,
    /// What the thread held already.
    pub within: HeldSet,
}

impl Take {
    pub fn new(lock: LockId, how: Locking, is_a_call: bool, stack: StackId) -> Self {
        Self { lock, how, is_a_call, stack, number: 0, within: 0 }
    }
}

struct Hold {
    take: Take,
    /// How often the thread has taken it again.
    repeats: u32,
    /// This lock and those before it. See `Holder::up_to_date`.
    set: HeldSet,
}

#[derive(Default)]
struct Lock {
    address: usize,
    holders: List<u16>,
    /// It was given up as no reader would, so a take that looked like a reader's was not.
    has_no_readers: bool,
    /// A thread that did not hold it has released it.
    is_passed_on: bool,
}

#[derive(Default)]
struct Holder {
    /// Both oldest first.
    holds: List<Hold>,
    nested: List<Take>,
    /// So many holds have their right `set`. Only a take needs the rest, so giving up a whole table costs none.
    up_to_date: usize,
}

impl Holder {
    fn held(&mut self, sets: &mut Sets) -> HeldSet {
        let mut set = self.holds[..self.up_to_date].last().map_or(0, |hold| hold.set);
        for hold in &mut self.holds[self.up_to_date..] {
            set = sets.with(set, hold.take.lock, hold.take.how.may_share());
            hold.set = set;
        }
        self.up_to_date = self.holds.len();
        set
    }
}

/// Of the older half, only the first take at each stack stays. So a long loop pushes out its own takes, and no others.
fn thinned_out(takes: &[Take]) -> List<Take> {
    let (older, newer) = takes.split_at(takes.len() / 2);
    let (mut kept, mut stacks) = (List::default(), Map::default());
    let firsts = older.iter().filter(|take| stacks.insert(take.stack.pair(take.stack), ()));
    kept.extend(firsts.take(older.len() / 2).chain(newer).copied());
    kept
}

/// A set is its newest member, and the set before that. So a take remembers all that is held in one number.
#[derive(Clone, Copy)]
struct Member {
    lock: LockId,
    may_share: bool,
    rest: HeldSet,
}

#[derive(Default)]
struct Sets {
    members: List<Member>,
    ids: Map<HeldSet>,
}

impl Sets {
    fn with(&mut self, rest: HeldSet, lock: LockId, may_share: bool) -> HeldSet {
        let members = &mut self.members;
        *self.ids.get_or_insert_with(mix(rest.into(), u64::from(lock) << 1 | u64::from(may_share)), || {
            members.push(Member { lock, may_share, rest });
            members.len() as HeldSet
        })
    }

    fn members(&self, set: HeldSet) -> impl Iterator<Item = &Member> {
        let newest = |set: HeldSet| self.members.get((set as usize).checked_sub(1)?);
        std::iter::successors(newest(set), move |member| newest(member.rest))
    }
}

#[derive(Default)]
pub struct Holds {
    locks: List<Lock>,
    threads: List<Holder>,
    sets: Sets,
    /// Those that may have changed hands unseen. Each counts as held by everyone, lest a common lock be missed.
    in_doubt: List<LockId>,
    takes: u64,
}

impl Holds {
    pub fn add_lock(&mut self, address: usize) -> LockId {
        self.locks.push(Lock { address, ..Lock::default() });
        self.locks.len() as LockId - 1
    }

    pub fn address_of(&self, lock: LockId) -> usize {
        self.locks[lock as usize].address
    }

    pub fn is_passed_on(&self, lock: LockId) -> bool {
        self.locks[lock as usize].is_passed_on
    }

    pub fn is_held(&self, lock: LockId) -> bool {
        !self.locks[lock as usize].holders.is_empty()
    }

    pub fn is_held_by(&self, thread: u16, lock: LockId) -> bool {
        self.locks[lock as usize].holders.contains(&thread)
    }

    /// The thread is about to release the lock in a way that no reader would.
    pub fn note_unlike_a_reader(&mut self, thread: u16, lock: LockId) {
        let seemed_one = self.hold_of(thread, lock).is_some_and(|hold| hold.take.how.may_share());
        self.locks[lock as usize].has_no_readers |= seemed_one;
    }

    /// It lets other readers in.
    pub fn is_shared(&self, take: Take) -> bool {
        take.how.may_share() && !self.locks[take.lock as usize].has_no_readers
    }

    /// True if the sets have a common lock that two threads cannot hold at once.
    pub fn exclude_each_other(&self, one: HeldSet, other: HeldSet) -> bool {
        self.sets.members(one).any(|own| {
            let is_shared = own.may_share && !self.locks[own.lock as usize].has_no_readers;
            self.sets.members(other).any(|theirs| theirs.lock == own.lock && !(is_shared && theirs.may_share))
        })
    }

    /// True if the larger set has each lock of the smaller, taken in the same way and order.
    pub fn includes(&self, larger: HeldSet, smaller: HeldSet) -> bool {
        let mut rest = self.sets.members(larger);
        self.sets
            .members(smaller)
            .all(|own| rest.any(|theirs| (theirs.lock, theirs.may_share) == (own.lock, own.may_share)))
    }

    /// Returns the take's number, unless it changes nothing of what the thread holds.
    pub fn take(&mut self, thread: u16, mut take: Take) -> Option<u64> {
        if self.in_doubt.contains(&take.lock) {
            return None;
        }
        self.threads.grow_to(usize::from(thread) + 1, Holder::default);
        if let Some(hold) = self.hold_of(thread, take.lock) {
            if take.is_a_call || take.how.may_share() && hold.take.how.may_share() {
                hold.repeats += 1;
                return None;
            }
            // An upgrade, or the end of a wait whose beginning looked like a take.
            self.end(thread, take.lock);
        }
        let holder = &mut self.threads[usize::from(thread)];
        let held = holder.held(&mut self.sets);
        let Holder { holds, nested, .. } = holder;
        let since = holds.last().map_or(0, |hold| hold.take.number);
        self.takes += 1;
        take.number = self.takes;
        take.within = self.in_doubt.iter().fold(held, |set, lock| self.sets.with(set, *lock, false));

        let is_a_repeat = |known: &Take| {
            known.number > since && (known.lock, known.stack, known.within) == (take.lock, take.stack, take.within)
        };
        let is_alike = |hold: &&Hold| hold.take.stack == take.stack;
        if holds.is_empty() {
            nested.clear();
        } else if take.how.waits()
            && holds.iter().rev().filter(is_alike).nth(MOST_ALIKE).is_none()
            && !nested.iter().rev().take(LOOP_LENGTH).any(is_a_repeat)
        {
            if nested.len() == MOST_NESTED {
                *nested = thinned_out(nested);
            }
            nested.push(take);
        }
        holds.push(Hold { take, repeats: 0, set: 0 });
        self.locks[take.lock as usize].holders.push(thread);
        Some(take.number)
    }

    /// Returns the take that this ends. None if the thread holds the lock still, or never did.
    pub fn release(&mut self, thread: u16, lock: LockId) -> Option<Take> {
        let Some(hold) = self.hold_of(thread, lock) else {
            self.locks[lock as usize].is_passed_on = true;
            self.end_all(lock);
            return None;
        };
        if hold.repeats > 0 {
            hold.repeats -= 1;
            return None;
        }
        let take = hold.take;
        self.end(thread, lock);
        Some(take)
    }

    /// What the thread may have waited for since it made this take.
    pub fn taken_since(&self, thread: u16, held: Take) -> impl Iterator<Item = Take> + '_ {
        let nested = &self.threads[usize::from(thread)].nested;
        nested[nested.partition_point(|take| take.number <= held.number)..].iter().copied()
    }

    pub fn set_in_doubt(&mut self, lock: LockId, is_in_doubt: bool) {
        match self.in_doubt.iter().position(|known| *known == lock) {
            Some(index) if !is_in_doubt => _ = self.in_doubt.remove(index),
            None if is_in_doubt => {
                self.end_all(lock);
                self.in_doubt.push(lock);
            }
            _ => {}
        }
    }

    /// Nobody holds it any more, and nothing is known of who did until now.
    pub fn end_all(&mut self, lock: LockId) {
        while let Some(thread) = self.locks[lock as usize].holders.last().copied() {
            self.end(thread, lock);
        }
    }

    fn hold_of(&mut self, thread: u16, lock: LockId) -> Option<&mut Hold> {
        if !self.is_held_by(thread, lock) {
            return None;
        }
        self.threads[usize::from(thread)].holds.iter_mut().rfind(|hold| hold.take.lock == lock)
    }

    fn end(&mut self, thread: u16, lock: LockId) {
        let holders = &mut self.locks[lock as usize].holders;
        holders.remove(holders.iter().rposition(|holder| *holder == thread).expect("the thread holds it"));
        let Holder { holds, up_to_date, .. } = &mut self.threads[usize::from(thread)];
        let place = holds.iter().rposition(|hold| hold.take.lock == lock).expect("the thread holds it");
        holds.remove(place);
        *up_to_date = place.min(*up_to_date);
    }
}
