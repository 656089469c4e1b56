//! Strategies decide who moves by changing priorities: the highest one that can move, does.

mod ambush;
mod pct;
mod pos;
mod walk;

use super::clock;
use super::state::state;
use super::thread::{self, Status, Thread};
use crate::rng::Rng;

/// Why a step might be worth a switch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    None,
    /// An atomic that no two threads are known to share.
    LoneAtomic,
    /// A plain access at a site where threads have met.
    Contended,
    Always,
    /// Just after waking a thread.
    Handover,
}

pub struct Choice {
    /// Counts the contended steps of this round.
    pub number: u64,
    pub site: u16,
    pub address: usize,
    pub interest: Interest,
}

trait Strategy {
    fn consider(&mut self, me: &Thread, choice: &Choice, rng: &mut Rng);
}

#[derive(Clone, Copy)]
enum Chosen {
    Walk(walk::Walk),
    Pos(pos::Pos),
    Pct(pct::Pct),
    Ambush(ambush::Ambush),
}

/// Demoted threads count down from here.
const DEMOTED: u64 = 1 << 40;
/// Above every demoted thread, and below every other.
const IN_RESERVE: u64 = 1 << 41;
const ORDINARY: u64 = 1 << 42;

state! {
    CHOSEN: Option<Chosen> = None;
    RNG: Rng = Rng(0);
    DEMOTIONS: u64 = 0;
    EXPIRES_EARLY: bool = false;
}

pub fn begin(mut rng: Rng, expected_choices: u64) {
    let chosen = match rng.below(10) {
        0..=3 => ambush::Ambush::new(&mut rng).map(Chosen::Ambush),
        4..=5 if expected_choices > 0 => Some(Chosen::Pct(pct::Pct::new(&mut rng, expected_choices))),
        6..=7 => Some(Chosen::Pos(pos::Pos::new(&mut rng))),
        _ => None,
    };
    CHOSEN.set(Some(chosen.unwrap_or_else(|| Chosen::Walk(walk::Walk::new(&mut rng)))));
    EXPIRES_EARLY.set(!rng.one_in(4));
    RNG.set(rng);
}

fn with_rng<T>(draw: impl FnOnce(&mut Rng) -> T) -> T {
    let mut rng = RNG.get();
    let drawn = draw(&mut rng);
    RNG.set(rng);
    drawn
}

pub fn consider(me: &Thread, choice: &Choice) {
    let Some(mut chosen) = CHOSEN.get() else { return };
    let strategy: &mut dyn Strategy = match &mut chosen {
        Chosen::Walk(walk) => walk,
        Chosen::Pos(pos) => pos,
        Chosen::Pct(pct) => pct,
        Chosen::Ambush(ambush) => ambush,
    };
    with_rng(|rng| strategy.consider(me, choice, rng));
    CHOSEN.set(Some(chosen));
}

/// The test thread that should move. While searching, that can be one whose short timeout is to expire.
pub fn favourite(searching: bool) -> Option<&'static Thread> {
    let may_expire = searching && EXPIRES_EARLY.get();
    thread::live()
        .filter(|thread| !thread.in_harness.get())
        .filter(|thread| thread.status.get() == Status::Runnable || may_expire && clock::can_expire_early(thread))
        .max_by_key(|thread| thread.priority.get())
}

/// Without a strategy, older threads go first.
pub fn rank_new_thread(thread: &Thread) {
    match CHOSEN.get() {
        Some(_) => with_rng(|rng| shuffle(thread, rng)),
        None => thread.priority.set(ORDINARY - u64::from(thread.index)),
    }
}

/// Half of the short timeouts are kept for the moment when another thread is held back.
pub fn rank_brief_wait(thread: &Thread) {
    if CHOSEN.get().is_some() {
        with_rng(|rng| if rng.one_in(2) { thread.priority.set(IN_RESERVE) } else { shuffle(thread, rng) });
    }
}

pub fn demote(thread: &Thread) {
    thread.priority.set(DEMOTED - DEMOTIONS.add(1));
}

fn promote(thread: &Thread) {
    thread.priority.set(2 * ORDINARY + DEMOTIONS.add(1));
}

fn shuffle(thread: &Thread, rng: &mut Rng) {
    thread.priority.set(ORDINARY + rng.below(ORDINARY));
}

/// Which steps a round switches at. Most races are between atomics, so most rounds look only at those.
#[derive(Clone, Copy)]
struct Focus {
    lone_atomics: bool,
    plain_accesses: bool,
}

impl Focus {
    fn new(rng: &mut Rng) -> Self {
        Self { lone_atomics: rng.one_in(4), plain_accesses: rng.one_in(3) }
    }

    fn takes(self, choice: &Choice) -> bool {
        match choice.interest {
            Interest::LoneAtomic => self.lone_atomics,
            Interest::Contended => self.plain_accesses,
            _ => true,
        }
    }
}
