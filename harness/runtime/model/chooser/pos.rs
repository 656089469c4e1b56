//! Partial order sampling (POS; Yuan, Yang and Gu, CAV 2018).
//!
//! Each step draws a priority. Once it has been made, the waiting steps that race with it draw again. A plain walk
//! mostly visits schedules that differ only in the order of independent steps, and this spreads its rounds more
//! evenly over those that really differ. Two steps are taken to race if they have the same address.

use super::search::{Choice, Focus, Strategy};
use crate::rng::Rng;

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
    fn consider(&mut self, Choice { offer, view, priorities, rng, .. }: Choice) {
        if !self.focus.takes(offer) {
            return;
        }
        let raced = std::mem::replace(&mut self.last_address, offer.address);
        for thread in view.threads.runnable().filter(|thread| thread.id == view.me || thread.held_at == raced) {
            priorities.shuffle(thread.id, rng);
        }
    }
}
