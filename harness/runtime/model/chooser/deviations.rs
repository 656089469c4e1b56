//! Draws a round's stale loads, spurious events and choices of tasks from its seed.
//!
//! Most bugs need one or two, and need the other loads to be fresh so that the threads get anywhere. So each round
//! draws its own odds, and some keep to a random part of the sites, where a hot loop cannot use up their allowance.

use super::{Freedom, Opening};
use crate::rng::{Rng, mix};

/// In one round. A long test should still get to its end, with a script that can be shrunk.
const MOST_STALE_LOADS: u32 = 64;
const MOST_SPURIOUS: u32 = 8;
const MOST_OF_TASKS: u32 = 32;
const MOST_TRICKLED: u32 = 256;

pub struct Deviations {
    rng: Rng,
    forces_yields: bool,
    stale_loads: Allowance,
    failures: Allowance,
    wakes: Allowance,
    task_orders: Allowance,
    task_yields: Allowance,
    wakers: Allowance,
    transfers: Allowance,
    /// So many more reads are of one byte, which cuts a message at each offset. So many writes would fill a Unix socket.
    trickle: u32,
}

struct Allowance {
    left: u32,
    odds: u64,
    /// One site in so many is open, as the salt picks them.
    site_odds: u64,
    salt: u64,
}

impl Allowance {
    fn new(rng: &mut Rng, left: u32) -> Self {
        let (odds, site_odds) = rng.pick(&[(1, 1), (2, 1), (2, 1), (4, 1), (16, 1), (256, 1), (1, 2), (1, 4)]);
        Self { left, odds, site_odds, salt: rng.next() }
    }

    fn takes(&mut self, site: u16, rng: &mut Rng) -> bool {
        let takes = self.left > 0 && mix(self.salt, site.into()) % self.site_odds == 0 && rng.one_in(self.odds);
        self.left -= u32::from(takes);
        takes
    }
}

impl Deviations {
    /// It has a generator of its own, so that a seed gives the same turns under either memory model until it deviates.
    pub fn new(mut rng: Rng, forces_yields: bool) -> Self {
        let mut in_some_rounds = |quarters: u64, most: u32| {
            let left = if rng.below(4) < quarters { most } else { 0 };
            Allowance::new(&mut rng, left)
        };
        let stale_loads = in_some_rounds(3, MOST_STALE_LOADS);
        let (failures, wakes) = (in_some_rounds(2, MOST_SPURIOUS), in_some_rounds(1, MOST_SPURIOUS));
        let mut of_tasks = Rng(mix(rng.0, 1));
        let [task_orders, mut task_yields] = [(); 2].map(|()| {
            let left = if of_tasks.one_in(4) { 0 } else { MOST_OF_TASKS };
            Allowance::new(&mut of_tasks, left)
        });
        task_yields.left *= u32::from(forces_yields);
        let [wakers, transfers] = [4, 2].map(|odds| {
            let left = if of_tasks.one_in(odds) { MOST_SPURIOUS } else { 0 };
            Allowance::new(&mut of_tasks, left)
        });
        let trickle = if transfers.left == 0 && of_tasks.one_in(3) { MOST_TRICKLED } else { 0 };
        Self { rng, forces_yields, stale_loads, failures, wakes, task_orders, task_yields, wakers, transfers, trickle }
    }

    /// With new odds, and its whole allowance.
    pub fn begin_again(&mut self) {
        *self = Self::new(Rng(self.rng.next()), self.forces_yields);
    }

    pub fn draw(&mut self, &Opening { freedom, site, most }: &Opening) -> u8 {
        let rng = &mut self.rng;
        match freedom {
            Freedom::StaleLoad if !self.stale_loads.takes(site, rng) => 0,
            // The oldest value is the one that most often breaks an assumption.
            Freedom::StaleLoad if rng.one_in(2) => most,
            Freedom::StaleLoad => 1 + rng.below(most.into()) as u8,
            Freedom::SpuriousFailure => self.failures.takes(site, rng).into(),
            Freedom::SpuriousWake => self.wakes.takes(site, rng).into(),
            Freedom::TaskOrder if self.task_orders.takes(site, rng) => 1 + rng.below(most.into()) as u8,
            Freedom::TaskOrder => 0,
            Freedom::TaskYield => self.task_yields.takes(site, rng).into(),
            Freedom::NewWaker => self.wakers.takes(site, rng).into(),
            Freedom::ShortTransfer { writes: false } if self.trickle > 0 => {
                self.trickle -= 1;
                1
            }
            // The first three are one byte, half, and all but one.
            Freedom::ShortTransfer { .. } if self.transfers.takes(site, rng) => {
                let among = if rng.one_in(2) { most.min(3) } else { most };
                1 + rng.below(among.into()) as u8
            }
            Freedom::ShortTransfer { .. } => 0,
            Freedom::ChildFirst => rng.one_in(3).into(),
            Freedom::LateReading => rng.one_in(4).into(),
            Freedom::ReusedBlocks => rng.one_in(4).into(),
        }
    }
}
