//! A value to put into a structure, which notices if the structure drops it twice or uses it afterwards.

use crate::host::Stretch;
use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt::{self, Debug, Display};
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

pub const DROPPED_TWICE: &str = "a value was dropped twice, or used after it was dropped";

/// What became of the values of one instance.
#[derive(Default)]
pub struct Tally {
    pub alive: AtomicIsize,
    pub was_misused: AtomicBool,
}

thread_local! {
    /// The values that this thread makes are counted here.
    pub static TALLY: Cell<Option<&'static Tally>> = const { Cell::new(None) };
}

/// It is never freed, so a second drop can still read it.
struct Life {
    has_ended: AtomicBool,
    tally: Option<&'static Tally>,
}

/// A small number on the heap that counts its drops. Use it wherever a structure takes a type of your choice.
///
/// A second drop, or a use after the first, fails an [`api`](crate::api()) check, and panics anywhere else.
pub struct Counted {
    number: Option<Box<u8>>,
    life: &'static Life,
}

impl Counted {
    /// Values are equal, ordered and hashed by their numbers.
    pub fn new(number: u8) -> Self {
        let _stretch = Stretch::of_the_kit();
        let tally = TALLY.get();
        tally.inspect(|tally| _ = tally.alive.fetch_add(1, Relaxed));
        Self { number: Some(Box::new(number)), life: Box::leak(Box::new(Life { has_ended: false.into(), tally })) }
    }

    /// Reads its number.
    pub fn look(&self) -> u8 {
        match &self.number {
            Some(number) if !self.has_ended() => **number,
            _ => self.misused(),
        }
    }

    /// Reads its number and writes it back, which is a data race unless this thread is alone with the value.
    pub fn touch(&mut self) -> u8 {
        let (seen, has_ended) = (self.look(), self.has_ended());
        if let Some(number) = self.number.as_mut().filter(|_| !has_ended) {
            **number = std::hint::black_box(seen);
        }
        seen
    }

    fn has_ended(&self) -> bool {
        let _stretch = Stretch::of_the_kit();
        self.life.has_ended.load(Relaxed)
    }

    /// A check would take a panic for the caller's misuse, if the same calls had it alone.
    fn misused(&self) -> u8 {
        self.life.tally.expect(DROPPED_TWICE).was_misused.store(true, Relaxed);
        0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let stretch = Stretch::of_the_kit();
        let had_ended = self.life.has_ended.swap(true, Relaxed);
        self.life.tally.inspect(|tally| _ = tally.alive.fetch_sub(1, Relaxed));
        drop(stretch);
        if had_ended {
            std::mem::forget(self.number.take());
            self.misused();
        }
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        Self::new(self.look())
    }
}

impl Default for Counted {
    fn default() -> Self {
        Self::new(0)
    }
}

impl PartialEq for Counted {
    fn eq(&self, other: &Self) -> bool {
        self.look() == other.look()
    }
}

impl Eq for Counted {}

impl PartialOrd for Counted {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Counted {
    fn cmp(&self, other: &Self) -> Ordering {
        self.look().cmp(&other.look())
    }
}

impl Hash for Counted {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.look().hash(hasher);
    }
}

impl Debug for Counted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Counted::new({})", self.look())
    }
}

impl Display for Counted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(&self.look(), out)
    }
}

impl std::error::Error for Counted {}
