//! Threads take turns at each step that they may share, so copies of one test are all in the same window at once.
//!
//! It needs no knowledge, and shows most lost updates and lock-order cycles in a search's first round.

use super::Interest;
use super::search::{Choice, Strategy};
use crate::model::sites;

pub struct Lockstep {
    /// It is not known yet where threads meet, so any atomic will do.
    is_blind: bool,
}

impl Lockstep {
    pub fn new() -> Self {
        Self { is_blind: sites::none_is_known() }
    }
}

impl Strategy for Lockstep {
    fn consider(&mut self, Choice { offer, view, priorities, .. }: Choice) {
        let is_worth_it = match offer.interest {
            Interest::LoneAtomic => self.is_blind,
            Interest::Contended | Interest::Handover => false,
            _ => true,
        };
        if is_worth_it && offer.address != 0 && !sites::is_afterwards(offer.site) {
            priorities.demote(view.me);
        }
    }
}
