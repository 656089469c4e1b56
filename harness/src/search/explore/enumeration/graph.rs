//! All that the rounds of one enumeration have shown, as partial orders that share their beginnings.
//!
//! A **transition** is what one thread does from one step at which it can be held back to the next. Two transitions
//! **conflict** if they use the same thing and one changes it. A transition is named by its whole past: its thread's
//! earlier transitions, and those that it conflicts with. Any order of a round's transitions that keeps each after its
//! past does the very same (Mazurkiewicz, 1977), so it needs no round of its own.

use crate::protocol::{Change, Effect, IN_KIT};
use crate::rng::mix;
use std::collections::{BTreeMap, HashMap, HashSet};

/// More would have too many orders even with no forced switch.
pub const MOST_THREADS: usize = 16;
/// Transitions over all rounds. It keeps the graph to about ten megabytes.
const MOST_STORED: usize = 1_000_000;
/// Memory is told apart to so many bytes.
const UNIT: u64 = 4;

/// A bit for each thread, by its place in `Graph::names`.
pub type Threads = u16;
/// The index of a transition. Each thread has one of its own number, which stands for its start.
pub type Id = u32;
/// The last transition of each thread. It stands for all before them too.
pub type Frontier = [Id; MOST_THREADS];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum End {
    #[default]
    GoesOn,
    /// Or exits.
    Blocks,
    Yields,
    EndsTheRound,
}

#[derive(Default)]
pub struct Transition {
    /// How many its thread has made, with this one.
    count: u16,
    pub step: u64,
    pub end: End,
    pub wakes: Threads,
    /// How many transitions of each thread have to come before it.
    needs: [u16; MOST_THREADS],
    /// The rounds that made it.
    rounds: Vec<u32>,
    /// The step and the origin of its thread's next one, which no other thread has a say in.
    pub next: Option<(u64, u64)>,
}

#[derive(Debug, PartialEq)]
pub struct TooLarge;

pub struct Graph {
    /// As in a `Segment`, oldest first.
    pub names: Vec<u16>,
    /// Those that can run as a round begins.
    pub first_threads: Threads,
    transitions: Vec<Transition>,
    ids: HashMap<u64, Id>,
    /// Each thread's transitions in each round.
    rounds: Vec<Vec<Vec<Id>>>,
    stored: usize,
    /// The origins of transitions whose place among the other threads' has mattered in some round.
    contested: HashSet<u64>,
}

/// A transition of the round that is being read.
struct Draft {
    thread: usize,
    origin: u64,
    made: Transition,
    /// Every thread's past has a part in it, and it in every thread's future.
    involves_all: bool,
}

/// One use of a unit: the draft's index, and whether the thread machinery made it.
type Use = (usize, bool);

#[derive(Default)]
struct Unit {
    write: Option<Use>,
    /// Each thread's last read since then.
    reads: Vec<Use>,
}

impl Default for Graph {
    fn default() -> Self {
        let (names, first_threads, ids, rounds, stored, contested) = Default::default();
        let transitions = (0..MOST_THREADS).map(|_| Transition::default()).collect();
        Self { names, first_threads, transitions, ids, rounds, stored, contested }
    }
}

impl std::ops::Index<Id> for Graph {
    type Output = Transition;
    fn index(&self, id: Id) -> &Transition {
        &self.transitions[id as usize]
    }
}

impl Graph {
    pub const START: Frontier = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

    pub fn rounds(&self) -> usize {
        self.rounds.len()
    }

    pub fn contested_origins(&self) -> usize {
        self.contested.len()
    }

    /// The thread's next transition is known, and commutes with all that other threads have been seen to do. The
    /// kit's own work counts as such, since it is right in any order.
    pub fn next_is_private(&self, last: Id) -> bool {
        self[last].next.is_some_and(|(_, origin)| origin == IN_KIT || !self.contested.contains(&origin))
    }

    /// What the thread does next from there, with a round that shows it. None if no round does. `likely` is a round that
    /// passes through the frontier.
    pub fn successor(&self, frontier: &Frontier, thread: usize, likely: u32) -> Option<(Id, u32)> {
        let used = &frontier[..self.names.len()];
        let next_in = |round: u32| {
            let made = &self.rounds[round as usize];
            let has = |(thread, id): (usize, &Id)| match self[*id].count.checked_sub(1) {
                Some(index) => made.get(thread).and_then(|own| own.get(usize::from(index))) == Some(id),
                None => true,
            };
            let next = *made.get(thread)?.get(usize::from(self[frontier[thread]].count))?;
            let is_ready = used.iter().zip(self[next].needs).all(|(id, needed)| self[*id].count >= needed);
            (is_ready && used.iter().enumerate().all(has)).then_some((next, round))
        };
        let rarest = || {
            used.iter()
                .map(|id| &self[*id].rounds)
                .filter(|rounds| !rounds.is_empty())
                .min_by_key(|rounds| rounds.len())
        };
        next_in(likely).or_else(|| match rarest() {
            Some(rounds) => rounds.iter().rev().copied().find_map(next_in),
            None => (0..self.rounds.len() as u32).find_map(next_in),
        })
    }

    pub fn add_round(&mut self, effects: &[Effect], is_machinery: impl Fn(u64) -> bool) -> Result<(), TooLarge> {
        let drafts = self.read(effects, is_machinery)?;
        self.stored += drafts.len();
        if self.stored > MOST_STORED {
            return Err(TooLarge);
        }
        let (round, mut made) = (self.rounds.len() as u32, vec![Vec::<Id>::new(); self.names.len()]);
        // What each thread's next transition has to wait for, besides its conflicts.
        let mut owed = [[0; MOST_THREADS]; MOST_THREADS];
        for Draft { thread, origin, made: mut transition, involves_all } in drafts {
            for (other, needed) in transition.needs.iter_mut().enumerate().take(made.len()) {
                *needed = if involves_all { made[other].len() as u16 } else { owed[thread][other].max(*needed) };
            }
            (transition.needs[thread], owed[thread]) = (transition.count - 1, Default::default());
            for other in (0..MOST_THREADS).filter(|other| involves_all || transition.wakes >> other & 1 == 1) {
                owed[other][thread] = transition.count;
            }
            let own =
                mix(transition.step, (thread as u64) << 32 | u64::from(transition.wakes) << 8 | transition.end as u64);
            let past = made.iter().zip(transition.needs).filter(|(_, needed)| *needed > 0);
            let name = past.fold(own, |name, (theirs, needed)| mix(name, theirs[usize::from(needed) - 1].into()));
            let previous = made[thread].last().copied().unwrap_or(thread as Id);
            self.transitions[previous as usize].next.get_or_insert((transition.step, origin));
            let id = *self.ids.entry(name).or_insert_with(|| {
                self.transitions.push(transition);
                self.transitions.len() as Id - 1
            });
            self.transitions[id as usize].rounds.push(round);
            made[thread].push(id);
        }
        self.rounds.push(made);
        Ok(())
    }

    fn place_of(&mut self, name: u16) -> Result<usize, TooLarge> {
        if !self.names.contains(&name) {
            self.names.push(name);
        }
        self.names.iter().take(MOST_THREADS).position(|known| *known == name).ok_or(TooLarge)
    }

    /// Groups the effects into transitions, and finds their conflicts.
    fn read(&mut self, effects: &[Effect], is_machinery: impl Fn(u64) -> bool) -> Result<Vec<Draft>, TooLarge> {
        let (mut drafts, mut units) = (Vec::<Draft>::new(), BTreeMap::<u64, Unit>::new());
        let (mut counts, mut can_run): (_, Threads) = ([0; MOST_THREADS], 0);
        for effect in effects.iter().filter(|effect| effect.change != Change::HasAnOpening) {
            let thread = self.place_of(effect.thread)?;
            let span = effect.address / UNIT..(effect.address + u64::from(effect.length)).div_ceil(UNIT);
            if let Change::IsWoken | Change::IsReleased = effect.change {
                can_run |= 1 << thread;
                let Some(waker) = drafts.last_mut() else {
                    self.first_threads |= 1 << thread;
                    continue;
                };
                waker.made.wakes |= 1 << thread;
                waker.involves_all |= effect.change == Change::IsReleased;
                continue;
            } else if effect.change == Change::Frees {
                let freed: Vec<u64> = units.range(span).map(|(unit, _)| *unit).collect();
                freed.iter().for_each(|unit| drop(units.remove(unit)));
                continue;
            }
            let goes_on =
                |last: &Draft| (last.thread, last.made.step, last.made.end) == (thread, effect.step, End::GoesOn);
            if !drafts.last().is_some_and(goes_on) {
                counts[thread] += 1;
                let made = Transition { count: counts[thread], step: effect.step, ..Transition::default() };
                drafts.push(Draft { thread, origin: effect.origin, made, involves_all: false });
            }
            let index = drafts.len() - 1;
            match effect.change {
                Change::Blocks => (drafts[index].made.end, can_run) = (End::Blocks, can_run & !(1 << thread)),
                Change::Yields => drafts[index].made.end = End::Yields,
                Change::EndsTheRound => break,
                _ => {
                    let own = (index, is_machinery(effect.origin));
                    for unit in span {
                        self.note_use(
                            units.entry(unit).or_default(),
                            own,
                            effect.change == Change::Writes,
                            &mut drafts,
                        );
                    }
                }
            }
        }
        // The threads that could still run were cut off, and might have come first.
        if let Some(last) = drafts.last_mut().filter(|_| can_run != 0) {
            (last.made.end, last.involves_all) = (End::EndsTheRound, true);
            self.contested.insert(last.origin);
        }
        Ok(drafts)
    }

    fn note_use(&mut self, unit: &mut Unit, (index, is_machinery): Use, writes: bool, drafts: &mut [Draft]) {
        let thread = drafts[index].thread;
        for (earlier, was_machinery) in unit.write.iter().chain(unit.reads.iter().filter(|_| writes)) {
            let (other, count, origin) =
                (drafts[*earlier].thread, drafts[*earlier].made.count, drafts[*earlier].origin);
            let needed = &mut drafts[index].made.needs[other];
            *needed = count.max(*needed);
            // std keeps its own bookkeeping of threads right in any order.
            if other != thread && !(is_machinery && *was_machinery) {
                self.contested.extend([origin, drafts[index].origin]);
            }
        }
        unit.reads.retain(|(earlier, _)| !writes && drafts[*earlier].thread != thread);
        if writes { unit.write = Some((index, is_machinery)) } else { unit.reads.push((index, is_machinery)) }
    }
}
