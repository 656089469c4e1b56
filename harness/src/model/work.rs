//! What rounds cost.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// Rounds that take so many times their price, and this much more, run code whose cost we cannot see.
const MISPRICED: u32 = 10;
const NOISE: Duration = Duration::from_millis(25);

/// The cost of some rounds. It is written as a time, about what they take on an idle machine of today.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Follows from what the rounds did, so it is the same on any machine.
    pub price: Duration,
    /// Their CPU time, or their real time if they may have waited for something that we cannot see.
    pub measured: Duration,
}

impl Work {
    /// This is the one backstop on the clock. Whoever acts on it has to report that.
    pub fn is_mispriced(self) -> bool {
        self.measured > self.price.saturating_mul(MISPRICED).saturating_add(NOISE)
    }

    pub fn amount(self) -> Duration {
        if self.is_mispriced() { self.measured } else { self.price }
    }
}

impl Add for Work {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { price: self.price + other.price, measured: self.measured + other.measured }
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Work {
    type Output = Self;
    fn sub(self, earlier: Self) -> Self {
        Self { price: self.price - earlier.price, measured: self.measured - earlier.measured }
    }
}
