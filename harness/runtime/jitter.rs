//! Varies, by seed, where and when the copies leave the barrier.

use crate::os::sys::Cores;
use crate::protocol::{Request, Who};
use crate::rng::{Rng, mix};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// About as long as an idle core takes to wake a thread.
const PARTNER_WAIT: Duration = Duration::from_micros(60);
/// ThreadSanitizer can miss two accesses made in the same instant, and a first run may be the only one to make them.
const SANITIZER_GAP: Duration = Duration::from_micros(200);

pub struct Jitter {
    enabled: bool,
    seed: u64,
    copies: u32,
    allowed: Cores,
    core_count: usize,
    spreads_over_cores: bool,
    longest_delay_nanos: u64,
    departures: AtomicU32,
}

impl Jitter {
    pub fn new(request: &Request) -> Self {
        let mut rng = Rng(request.seed);
        let enabled = request.copies > 1 && request.scheduling.is_none();
        let allowed = if enabled { Cores::allowed() } else { Cores::of([]) };
        Self {
            enabled,
            seed: rng.next(),
            copies: request.copies,
            core_count: if enabled { allowed.iter().count() } else { 0 },
            allowed,
            spreads_over_cores: !rng.one_in(4),
            longest_delay_nanos: rng.pick(&[0, 100, 400, 2_000, 10_000, 50_000]),
            departures: AtomicU32::new(0),
        }
    }

    /// Spinning only pays while every copy has a core.
    pub fn barrier_spins(&self) -> u32 {
        if self.enabled && self.copies as usize <= self.core_count { 2_000 } else { 0 }
    }

    pub fn around(&self, who: Who, wait_at_barrier: impl FnOnce() -> bool) -> bool {
        if !self.enabled {
            return wait_at_barrier();
        }
        let copy = who.copy.unwrap_or(0);
        let core = self.allowed.iter().nth(copy as usize % self.core_count.max(1)).filter(|_| self.spreads_over_cores);
        core.inspect(|core| Cores::of([*core]).confine_this_thread());
        let released = wait_at_barrier();
        if core.is_some() {
            // The test, and the threads it starts, must see every core.
            self.allowed.confine_this_thread();
        }
        let mut rng = Rng(mix(self.seed, u64::from(copy) << 32 | u64::from(who.run)));
        let delay = Duration::from_nanos(rng.below(self.longest_delay_nanos));
        let place = self.meet_a_partner(who.run);
        let trails = cfg!(flavor = "tsan") && who.run == 0 && place % 2 == 1;
        let delay = if trails { delay + SANITIZER_GAP } else { delay };
        if !delay.is_zero() {
            spin(delay, || false);
        }
        released
    }

    /// A short test ends before the next copy wakes. So copies leave two by two, both on a core.
    /// Returns this copy's place in the order of leaving.
    fn meet_a_partner(&self, run: u32) -> u32 {
        let ticket = self.departures.fetch_add(1, Relaxed);
        let place = ticket.wrapping_sub(run * self.copies);
        if self.core_count > 1 && place % 2 == 0 && place + 1 < self.copies {
            spin(PARTNER_WAIT, || self.departures.load(Relaxed) > ticket + 1);
        }
        place
    }
}

fn spin(longest: Duration, done: impl Fn() -> bool) {
    let start = Instant::now();
    while !(0..32).any(|_| done()) && start.elapsed() < longest {}
}
