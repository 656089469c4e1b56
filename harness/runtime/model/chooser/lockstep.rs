//! Threads take turns at each step that they may share, so copies of one test are all in the same window at once.
//!
//! It needs no knowledge, and shows most lost updates and lock-order cycles in a search's first round. A thread that
//! has done far more work than another lets that one catch up, as it would have on a core of its own.

use super::search::{Choice, Strategy};
use super::{Interest, View};
use crate::model::arena::List;
use crate::model::pacing::QUANTUM;
use crate::model::sites;
use crate::model::threads::Thread;

/// In steps.
const FAR: i64 = 10 * QUANTUM as i64;

pub struct Lockstep {
    /// It is not known yet where threads meet, so any atomic will do.
    is_blind: bool,
    /// By thread, its steps when the youngest thread began.
    earlier_steps: List<u64>,
}

impl Lockstep {
    pub fn new() -> Self {
        Self { is_blind: sites::none_is_known(), earlier_steps: List::default() }
    }

    /// How many more steps the mover has made than the thread that has made the fewest, of the others that can run.
    fn lead(&mut self, View { me, threads, .. }: &View) -> i64 {
        if self.earlier_steps.len() <= threads.newest().index() {
            self.earlier_steps.grow_to(threads.newest().index() + 1, || 0);
            threads.live().for_each(|thread| self.earlier_steps[thread.id.index()] = thread.steps);
        }
        let work = |thread: &Thread| (thread.steps - self.earlier_steps[thread.id.index()]) as i64;
        let others = threads.runnable().filter(|other| other.id != *me && !other.in_harness);
        others.map(work).min().map_or(0, |fewest| work(&threads[*me]) - fewest)
    }
}

impl Strategy for Lockstep {
    fn consider(&mut self, Choice { offer, view, priorities, .. }: Choice) {
        let is_worth_it = match offer.interest {
            Interest::LoneAtomic => self.is_blind,
            Interest::Contended | Interest::Handover => false,
            _ => true,
        };
        let lead = self.lead(view);
        if lead > FAR || lead > -FAR && is_worth_it && offer.address != 0 && !sites::is_afterwards(offer.site) {
            priorities.demote(view.me);
        }
    }
}
