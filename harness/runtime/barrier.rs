//! The barrier that releases the copies.
//!
//! It is one word, and every access is `Relaxed`: it lines threads up in time without ordering their
//! memory, so ThreadSanitizer sees no edge that could hide a race.

/// A 32-bit word that threads can sleep on. Abstract so that loom can check the barrier.
pub trait Futex: Default {
    fn load(&self) -> u32;
    fn fetch_add(&self, amount: u32) -> u32;
    fn fetch_or(&self, bits: u32);
    /// Sleeps unless the word differs from `expected`. May return early.
    fn wait(&self, expected: u32);
    fn wake_all(&self);
}

const CANCELLED: u32 = 1 << 31;

pub struct Barrier<F> {
    /// All arrivals so far, and [`CANCELLED`].
    word: F,
    parties: u32,
    spins: u32,
}

impl<F: Futex> Barrier<F> {
    pub fn new(parties: u32, spins: u32) -> Self {
        Self { word: F::default(), parties, spins }
    }

    /// True once all parties have arrived. False if the barrier was cancelled first.
    pub fn wait(&self) -> bool {
        let earlier = self.word.fetch_add(1);
        if earlier & CANCELLED != 0 {
            return false;
        }
        let full = (earlier / self.parties + 1) * self.parties;
        if earlier + 1 == full {
            if self.parties > 1 {
                self.word.wake_all();
            }
            return true;
        }
        let mut spins = self.spins;
        loop {
            let word = self.word.load();
            if word & !CANCELLED >= full {
                return true;
            } else if word & CANCELLED != 0 {
                return false;
            } else if spins > 0 {
                spins -= 1;
                std::hint::spin_loop();
            } else {
                self.word.wait(word);
            }
        }
    }

    /// For a party that will not arrive again: nobody waits for it, now or later.
    pub fn cancel(&self) {
        self.word.fetch_or(CANCELLED);
        self.word.wake_all();
    }
}
