//! A random walk: now and then, any thread may go next. It needs no knowledge, so it also scouts.

use super::search::{Choice, Focus, Strategy};
use crate::rng::Rng;

pub struct Walk {
    focus: Focus,
    odds: u64,
}

impl Walk {
    pub fn new(rng: &mut Rng) -> Self {
        // From a switch at every step, for windows of one instruction, to turns that hold a whole operation.
        Self { focus: Focus::new(rng), odds: rng.pick(&[1, 2, 4, 8, 24]) }
    }
}

impl Strategy for Walk {
    fn consider(&mut self, Choice { offer, view, priorities, rng, .. }: Choice) {
        if self.focus.takes(offer) && rng.one_in(self.odds) {
            view.threads.live().for_each(|thread| priorities.shuffle(thread.id, rng));
        }
    }
}
