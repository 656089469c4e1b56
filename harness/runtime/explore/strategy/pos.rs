//! Partial order sampling (POS): each step draws a priority, and so do the waiting steps that it races with.

use super::{Choice, Focus, Strategy, shuffle};
use crate::explore::thread::{self, Thread};
use crate::rng::Rng;

#[derive(Clone, Copy)]
pub struct Pos {
    focus: Focus,
    last_address: usize,
}

impl Pos {
    pub fn new(rng: &mut Rng) -> Self {
        Self { focus: Focus::new(rng), last_address: 0 }
    }
}

impl Strategy for Pos {
    fn consider(&mut self, me: &Thread, choice: &Choice, rng: &mut Rng) {
        if !self.focus.takes(choice) {
            return;
        }
        let raced = std::mem::replace(&mut self.last_address, choice.address);
        for thread in thread::runnable().filter(|thread| thread.is(me) || thread.pending.get() == raced) {
            shuffle(thread, rng);
        }
    }
}
