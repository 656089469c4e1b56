//! Reads a round's outline: which steps race with which, and how likely a switch at each is to show a bug.
//!
//! The weights are guesses. They only set the order in which leads are followed.

use crate::protocol::{Mark, Role};
use crate::rng::mix;
use std::collections::{HashMap, HashSet};

/// Later visits are one spot.
const LAST_DISTINCT_VISIT: u16 = 3;
/// For each address.
const MOST_RIVALS: usize = 8;
/// A thread's kind is told by its first few sites.
const SITES_THAT_TELL_A_KIND: usize = 6;

/// A site, and the number of the visit to it. Threads that run the same code share their spots.
pub type Spot = (u16, u16);

pub fn spot(mark: &Mark) -> Spot {
    (mark.site, mark.visit.min(LAST_DISTINCT_VISIT))
}

pub fn conflict(one: &Mark, other: &Mark) -> bool {
    one.thread != other.thread && (one.writes || other.writes)
}

/// Pairs of spots at which two threads used one address, one right after the other, and one wrote.
pub fn conflicts(outline: &[Mark]) -> impl Iterator<Item = (Spot, Spot)> {
    let mut last: HashMap<u64, [Option<&Mark>; 2]> = HashMap::new();
    outline.iter().flat_map(move |mark| {
        let uses = last.entry(mark.address).or_default();
        let earlier = uses.iter().flatten().filter(|other| conflict(other, mark));
        let pairs: Vec<_> = earlier.map(|other| (spot(other), spot(mark))).collect();
        uses[usize::from(mark.writes)] = Some(mark);
        pairs
    })
}

/// True if a copy's later run writes an address that is more than a counter: one that is not only added to.
pub fn later_runs_change_state(outline: &[Mark]) -> bool {
    let later = || outline.iter().filter(|mark| mark.is_in_a_later_run);
    let written: HashSet<_> = later().filter(|mark| mark.writes).map(|mark| mark.address).collect();
    later().any(|mark| !matches!(mark.role, Role::Counts | Role::Adds) && written.contains(&mark.address))
}

/// The index of each step, with each later step that it races with: the nearest by each kind of thread.
pub fn races(outline: &[Mark]) -> Vec<(usize, &Mark)> {
    let kinds = kinds_of_thread(outline);
    let mut later: HashMap<u64, Vec<(&Mark, u64)>> = HashMap::new();
    let mut races = Vec::new();
    for (index, mark) in outline.iter().enumerate().rev() {
        let (rivals, kind) =
            (later.entry(mark.address).or_default(), (kinds[&mark.thread] << 1) + u64::from(mark.writes));
        races.extend(rivals.iter().filter(|(other, _)| conflict(other, mark)).map(|(other, _)| (index, *other)));
        // A thread that writes here later is a rival of readers too, whatever it does first.
        rivals.retain(|(other, _)| other.thread != mark.thread || other.writes && !mark.writes);
        // Two of a kind are kept, so that one of them is not the thread that asks.
        let farthest_alike = rivals.iter().position(|(_, other)| *other == kind);
        if rivals.iter().filter(|(_, other)| *other == kind).count() >= 2 || rivals.len() >= MOST_RIVALS {
            rivals.remove(farthest_alike.unwrap_or(rivals.len() - 1));
        }
        rivals.push((mark, kind));
    }
    races.reverse();
    races
}

fn kinds_of_thread(outline: &[Mark]) -> HashMap<u16, u64> {
    let mut first_sites: HashMap<u16, Vec<u16>> = HashMap::new();
    for mark in outline {
        let sites = first_sites.entry(mark.thread).or_default();
        if sites.len() < SITES_THAT_TELL_A_KIND && !sites.contains(&mark.site) {
            sites.push(mark.site);
        }
    }
    let digest = |sites: Vec<u16>| sites.into_iter().fold(0, |digest, site| mix(digest, site.into()));
    first_sites.into_iter().map(|(thread, sites)| (thread, digest(sites))).collect()
}

/// Of a switch just before a step, and of one just after it.
#[derive(Clone, Copy)]
pub struct Weights {
    pub before: f64,
    /// It differs from one before the next step only if code that makes no steps comes between.
    pub after: f64,
    /// Of a switch back to a thread that is held. A late visit is as good as an early one, since it has the most behind it.
    pub passing: f64,
}

/// What a thread has done so far.
#[derive(Default)]
struct Past {
    locks: Vec<u64>,
    /// Its last step on each address that threads share.
    last: HashMap<u64, Mark>,
    /// The index of the last of those that only read.
    last_read: Option<usize>,
}

#[derive(Default)]
struct Address {
    first_user: Option<u16>,
    is_shared: bool,
    is_written: bool,
    is_a_lock: bool,
}

pub fn weights(outline: &[Mark]) -> Vec<Weights> {
    let mut addresses: HashMap<u64, Address> = HashMap::new();
    for mark in outline {
        let address = addresses.entry(mark.address).or_default();
        address.is_shared |= *address.first_user.get_or_insert(mark.thread) != mark.thread;
        address.is_written |= mark.writes;
        address.is_a_lock |= mark.role == Role::Acquires;
    }
    let outline = with_locks_paired(outline, &addresses);
    let mut pasts: HashMap<u16, Past> = HashMap::new();
    let mut weights: Vec<Weights> = Vec::new();
    for (index, mark) in outline.iter().enumerate() {
        let (past, address) = (pasts.entry(mark.thread).or_default(), &addresses[&mark.address]);
        let whole = weight(mark, past, address);
        let before = if mark.visit > LAST_DISTINCT_VISIT { whole / 2.0 } else { whole };
        weights.push(Weights { before, after: before.min(0.05), passing: whole.min(1.0) });
        // Between looking and going to sleep lies the lost wake-up.
        if let Some(look) = past.last_read.filter(|_| mark.role == Role::Waits && !address.is_a_lock) {
            weights[look].after = 1.5;
        }
        if mark.role == Role::Releases {
            past.locks.retain(|lock| *lock != mark.address);
        } else if mark.role == Role::Acquires {
            past.locks.push(mark.address);
        }
        if address.is_shared && address.is_written && mark.role != Role::Counts {
            past.last.insert(mark.address, *mark);
            if !mark.writes && mark.role == Role::Synchronises {
                past.last_read = Some(index);
            }
        }
    }
    weights
}

/// Leaves the roles of taking and giving back a lock only to steps that come in pairs. A first try that failed counts
/// as taking it, since std's slow paths make no steps.
fn with_locks_paired(outline: &[Mark], addresses: &HashMap<u64, Address>) -> Vec<Mark> {
    let mut paired = outline.to_vec();
    let mut first_tries: HashMap<(u16, u64), usize> = HashMap::new();
    for (index, mark) in outline.iter().enumerate() {
        let (key, is_a_lock) = ((mark.thread, mark.address), addresses[&mark.address].is_a_lock);
        if matches!(mark.role, Role::Acquires | Role::Releases) {
            paired[index].role = Role::Synchronises;
        }
        match mark.role {
            Role::Acquires => _ = first_tries.insert(key, index),
            Role::Synchronises if is_a_lock => _ = first_tries.entry(key).or_insert(index),
            Role::Releases | Role::Counts => {
                if let Some(first_try) = first_tries.remove(&key) {
                    (paired[first_try].role, paired[index].role) = (Role::Acquires, Role::Releases);
                }
            }
            _ => {}
        }
    }
    paired
}

fn weight(mark: &Mark, past: &Past, address: &Address) -> f64 {
    match (mark.role, past.last.get(&mark.address)) {
        // Under a lock, others can only queue up.
        (Role::Plain, _) if !past.locks.is_empty() => 0.02,
        (Role::Releases, _) => 0.1,
        (Role::Counts | Role::Wakes, _) => 0.15,
        // Queueing for a lock is the lock's own business.
        (Role::Waits, _) if address.is_a_lock => 0.2,
        (Role::Synchronises, _) if past.locks.contains(&mark.address) => 0.3,
        // Before a thread's first shared step, a switch only changes who goes first.
        (Role::Plain, _) if past.last.is_empty() => 0.2,
        _ if past.last.is_empty() => 0.6,
        // It acts on what it has read, or takes a lock again or a second one: the usual shapes of a lost update.
        (_, Some(earlier)) if !earlier.writes && mark.writes => 2.0,
        (Role::Acquires, earlier) if earlier.is_some_and(|earlier| earlier.writes) || !past.locks.is_empty() => 2.0,
        // A spin.
        (_, Some(earlier)) if !earlier.writes && earlier.site == mark.site && mark.visit > 1 => 0.2,
        _ => 1.0,
    }
}
