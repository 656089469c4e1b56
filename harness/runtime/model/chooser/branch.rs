//! Follows an earlier round up to one step, holds that thread back there, and lets a rival go first.
//!
//! This reverses one race of that round, as dynamic partial-order reduction does (Flanagan and Godefroid, POPL 2005).
//! Threads that run the same code can be held at the same place too, so a hundred of them act as one.

use super::replay::Replay;
use super::search::Search;
use super::{Chooser, Interest, Offer, Opening, View};
use crate::model::arena::List;
use crate::model::threads::ThreadId;
use crate::protocol::Hold;

pub struct Branch {
    prefix: Replay,
    search: Search,
    hold: Hold,
    has_branched: bool,
    has_found_the_rival: bool,
    /// None once it has been let go.
    held: Option<ThreadId>,
    /// Each thread's visits to the hold's site.
    visits: List<u16>,
}

impl Branch {
    pub fn new(prefix: Replay, hold: Hold, search: Search) -> Self {
        let visits = List::default();
        Self { prefix, search, hold, has_branched: false, has_found_the_rival: false, held: None, visits }
    }

    /// The rival may not have been started yet.
    fn promote_the_rival(&mut self, view: &View) {
        if let Some(rival) = view.threads.named(self.hold.rival).filter(|_| !self.has_found_the_rival) {
            self.has_found_the_rival = true;
            self.search.promote(rival.id);
        }
    }

    /// True if the mover has come to where the held thread stands.
    fn arrives_at_the_hold(&mut self, offer: &Offer, view: &View) -> bool {
        if offer.site != self.hold.site {
            return false;
        }
        self.visits.grow_to(view.me.index() + 1, || 0);
        let visits = &mut self.visits[view.me.index()];
        std::mem::replace(visits, visits.saturating_add(1)) == self.hold.visit
    }

    fn mover(&mut self) -> &mut dyn Chooser {
        if self.has_branched { &mut self.search } else { &mut self.prefix }
    }
}

impl Chooser for Branch {
    fn next_thread(&mut self, view: &View) -> Option<ThreadId> {
        if !self.has_branched && self.prefix.has_ended() {
            self.has_branched = true;
            self.held = Some(view.me);
            self.search.demote(view.me);
        }
        if self.has_branched {
            self.promote_the_rival(view);
        }
        self.mover().next_thread(view)
    }

    fn preempts(&mut self, offer: &Offer, view: &View) -> bool {
        let arrives = self.arrives_at_the_hold(offer, view);
        if !self.has_branched {
            return false;
        }
        self.promote_the_rival(view);
        if let Some(held) = self.held.filter(|held| *held != view.me) {
            if arrives && self.hold.holds_alike && view.threads[view.me].name != self.hold.rival {
                self.search.demote(view.me);
            } else if let Some(steps) = self.hold.lasts.as_mut().filter(|_| offer.is_before_a_shared_step()) {
                *steps = steps.saturating_sub(1);
                if *steps == 0 {
                    self.search.promote(held);
                    self.held = None;
                }
            }
        } else if offer.interest != Interest::None && offer.site != self.hold.site {
            // Nobody else could move, so the held thread has gone on.
            self.held = None;
        }
        self.search.preempts(offer, view)
    }

    fn deviates(&mut self, opening: &Opening, view: &View) -> u8 {
        self.mover().deviates(opening, view)
    }

    fn turn_ends_at(&self) -> Option<u64> {
        self.prefix.turn_ends_at()
    }

    fn quanta_per_turn(&self) -> u64 {
        if self.has_branched { self.search.quanta_per_turn() } else { self.prefix.quanta_per_turn() }
    }

    fn note_overlong_turn(&mut self) {
        self.mover().note_overlong_turn();
    }

    fn end_turn(&mut self) {
        self.mover().end_turn();
    }

    fn note_new_thread(&mut self, thread: ThreadId) {
        self.prefix.note_new_thread(thread);
        self.search.note_new_thread(thread);
    }

    fn note_brief_wait(&mut self, thread: ThreadId) {
        self.search.note_brief_wait(thread);
    }

    fn demote(&mut self, thread: ThreadId) {
        self.mover().demote(thread);
    }

    fn begin_again(&mut self) {
        self.mover().begin_again();
    }

    fn stop(&mut self) {
        self.prefix.stop();
        self.search.stop();
        (self.has_branched, self.held) = (true, None);
    }
}
