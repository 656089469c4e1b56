//! A random walk: now and then, any thread may go next. It needs no knowledge, so it also scouts.

use super::{Choice, Focus, Strategy, shuffle};
use crate::explore::thread::{self, Thread};
use crate::rng::Rng;

#[derive(Clone, Copy)]
pub struct Walk {
    focus: Focus,
    odds: u64,
}

impl Walk {
    pub fn new(rng: &mut Rng) -> Self {
        Self { focus: Focus::new(rng), odds: rng.pick(&[1, 2, 4, 8, 24]) }
    }
}

impl Strategy for Walk {
    fn consider(&mut self, _: &Thread, choice: &Choice, rng: &mut Rng) {
        if self.focus.takes(choice) && rng.one_in(self.odds) {
            thread::live().for_each(|thread| shuffle(thread, rng));
        }
    }
}
