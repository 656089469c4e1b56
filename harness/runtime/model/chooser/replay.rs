//! Follows a script. Past its end, each thread runs for as long as it can, oldest first.
//!
//! Any script is valid: a segment whose thread cannot move is passed over. That is what lets a shortened one run.

use super::priorities::Priorities;
use super::{Chooser, Offer, Opening, UNHURRIED_QUANTA, View};
use crate::model::threads::ThreadId;
use crate::protocol::{Deviation, Segment};

/// For the last turn of an enumerated script, which has to get to its first effect, and may then wait for another.
const QUANTA_OF_A_LAST_TURN: u64 = 50;

pub struct Replay {
    /// Nobody will follow this script again, only the schedule that it leads to.
    is_enumerated: bool,
    remaining: &'static [u64],
    current: Option<Segment>,
    deviations: &'static [u64],
    priorities: Priorities,
}

impl Replay {
    pub fn new(script: &'static [u64], deviations: &'static [u64], is_enumerated: bool) -> Self {
        Self { is_enumerated, remaining: script, current: None, deviations, priorities: Priorities::default() }
    }

    pub fn has_ended(&self) -> bool {
        self.remaining.is_empty()
    }
}

impl Chooser for Replay {
    fn next_thread(&mut self, view: &View) -> Option<ThreadId> {
        while let Some((word, rest)) = self.remaining.split_first() {
            self.remaining = rest;
            let segment = Segment::unpack(*word);
            if let Some(thread) = view.threads.named(segment.thread).filter(|thread| view.can_move(thread, true)) {
                self.current = Some(segment);
                return Some(thread.id);
            }
        }
        self.priorities.highest(view, false)
    }

    fn preempts(&mut self, _: &Offer, _: &View) -> bool {
        false
    }

    fn deviates(&mut self, _: &Opening, view: &View) -> u8 {
        let me = &view.threads[view.me];
        let mut deviations = self.deviations.iter().map(|word| Deviation::unpack(*word));
        deviations.find(|known| (known.thread, known.step) == (me.name, me.steps)).map_or(0, |known| known.choice)
    }

    fn turn_ends_at(&self) -> Option<u64> {
        self.current?.until
    }

    fn quanta_per_turn(&self) -> u64 {
        match self.current {
            Some(_) if self.is_enumerated && self.has_ended() => QUANTA_OF_A_LAST_TURN,
            Some(_) => u64::MAX,
            None => UNHURRIED_QUANTA,
        }
    }

    fn end_turn(&mut self) {
        self.current = None;
    }

    fn note_new_thread(&mut self, thread: ThreadId) {
        self.priorities.rank_by_age(thread);
    }

    fn note_brief_wait(&mut self, _: ThreadId) {}

    fn demote(&mut self, thread: ThreadId) {
        self.priorities.demote(thread);
    }

    fn stop(&mut self) {
        self.remaining = &[];
        self.current = None;
    }
}
