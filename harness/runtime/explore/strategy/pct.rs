//! Probabilistic concurrency testing (PCT): fixed priorities, and a few steps at which the mover drops to last.

use super::{Choice, Interest, Strategy, demote};
use crate::explore::thread::Thread;
use crate::rng::Rng;

#[derive(Clone, Copy)]
pub struct Pct {
    /// Choices count from one, so zero is an unused slot.
    change_points: [u64; 4],
}

impl Pct {
    pub fn new(rng: &mut Rng, expected_choices: u64) -> Self {
        let changes = rng.pick(&[1, 2, 2, 3, 4]);
        Self {
            change_points: std::array::from_fn(|slot| if slot < changes { 1 + rng.below(expected_choices) } else { 0 }),
        }
    }
}

impl Strategy for Pct {
    fn consider(&mut self, me: &Thread, choice: &Choice, _: &mut Rng) {
        if choice.interest != Interest::LoneAtomic && self.change_points.contains(&choice.number) {
            demote(me);
        }
    }
}
