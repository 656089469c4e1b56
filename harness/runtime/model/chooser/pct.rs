//! Probabilistic concurrency testing (PCT; Burckhardt, Kothari, Musuvathi and Nagarakatte, ASPLOS 2010).
//!
//! Threads keep the random priorities that they started with. At a few steps, drawn in advance, the mover drops to
//! last. With n threads and k steps, a bug that needs d orderings shows with a chance of at least 1 / (n k^(d-1)).
//!
//! Only contended steps count, which keeps k small. It is taken from the last round of the same shape, so the bound is
//! an estimate here. The chance falls as a test gets longer, which is what `branch` is for.

use super::Interest;
use super::search::{Choice, Strategy};
use crate::rng::Rng;

pub struct Pct {
    /// Choices count from one, so zero is an unused slot.
    change_points: [u64; 4],
}

impl Pct {
    pub fn new(rng: &mut Rng, expected_choices: u64) -> Self {
        // Nearly all known bugs need one or two switches (Lu and others, ASPLOS 2008).
        let changes = rng.pick(&[1, 2, 2, 3, 4]);
        Self {
            change_points: std::array::from_fn(|slot| if slot < changes { 1 + rng.below(expected_choices) } else { 0 }),
        }
    }
}

impl Strategy for Pct {
    fn consider(&mut self, choice: Choice) {
        if choice.offer.interest != Interest::LoneAtomic && self.change_points.contains(&choice.number) {
            choice.priorities.demote(choice.view.me);
        }
    }
}
