//! The accesses that instrumented code announces, and the real atomic operations behind them.
//!
//! The stubs compile this file too, so it uses only `core`.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// A read or write that is not atomic.
#[derive(Clone, Copy)]
pub struct Access {
    pub address: usize,
    pub length: usize,
    pub writes: bool,
    pub is_volatile: bool,
    /// The return address of the hook, which stands for the place in the code.
    pub instruction: usize,
}

impl Access {
    pub fn read(address: usize, length: usize, instruction: usize) -> Self {
        Self { address, length, writes: false, is_volatile: false, instruction }
    }

    pub fn write(address: usize, length: usize, instruction: usize) -> Self {
        Self { address, length, writes: true, is_volatile: false, instruction }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

impl Ordering {
    /// From C's `memory_order`. Compilers treat consume as acquire, and gcc keeps hints in the high bits.
    pub fn from_c(order: u64) -> Self {
        match order & 0x7fff {
            0 => Self::Relaxed,
            1 | 2 => Self::Acquire,
            3 => Self::Release,
            4 => Self::AcqRel,
            _ => Self::SeqCst,
        }
    }

    pub fn acquires(self) -> bool {
        !matches!(self, Self::Relaxed | Self::Release)
    }

    pub fn releases(self) -> bool {
        !matches!(self, Self::Relaxed | Self::Acquire)
    }
}

#[derive(Clone, Copy)]
pub enum Change {
    Load,
    Store(u128),
    /// Makes the new value from the old one and the operand.
    Update(fn(u128, u128) -> u128, u128),
    CompareExchange {
        expected: u128,
        new: u128,
        on_failure: Ordering,
        is_weak: bool,
    },
}

impl Change {
    /// Of a compare-exchange that fails. Any other operation has none, which is as good as `Relaxed`.
    pub fn ordering_on_failure(self) -> Ordering {
        if let Self::CompareExchange { on_failure, .. } = self { on_failure } else { Ordering::Relaxed }
    }
}

pub struct Atomic {
    at: *mut u8,
    bytes: usize,
    pub change: Change,
    pub ordering: Ordering,
    pub instruction: usize,
}

#[derive(Clone, Copy)]
pub struct Performed {
    /// What the operation returns.
    pub old: u128,
    /// None if nothing was stored.
    pub new: Option<u128>,
    /// What the memory held. Only a stale load returns anything else, and it has missed so many stores.
    pub newest: u128,
    pub missed: u8,
}

impl Performed {
    #[inline(always)]
    pub fn fresh(old: u128, new: Option<u128>) -> Self {
        Self { old, new, newest: old, missed: 0 }
    }
}

impl Atomic {
    /// # Safety
    /// `at` must be an atomic of 1, 2, 4, 8 or 16 `bytes` for as long as the result lives.
    #[inline(always)]
    pub unsafe fn new(at: *mut u8, bytes: usize, change: Change, ordering: Ordering, instruction: usize) -> Self {
        Self { at, bytes, change, ordering, instruction }
    }

    pub fn address(&self) -> usize {
        self.at as usize
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Another operation on the same atomic, from the same place.
    pub fn with(&self, change: Change, ordering: Ordering) -> Self {
        Self { change, ordering, ..*self }
    }

    /// What it stores, if anything, where the atomic holds `old`.
    #[inline(always)]
    pub fn applied_to(&self, old: u128) -> Option<u128> {
        match self.change {
            Change::Load => None,
            Change::Store(new) => Some(new),
            Change::Update(combine, operand) => Some(combine(old, operand) & (u128::MAX >> (128 - 8 * self.bytes))),
            Change::CompareExchange { expected, new, .. } => (old == expected).then_some(new),
        }
    }

    /// Makes the operation for real, as `SeqCst`.
    #[inline(always)]
    pub fn perform(&self) -> Performed {
        self.modify(|old| self.applied_to(old))
    }

    /// Reads the atomic, and changes nothing.
    pub fn look(&self) -> Performed {
        self.modify(|_| None)
    }

    #[inline(always)]
    fn modify(&self, change: impl Fn(u128) -> Option<u128>) -> Performed {
        macro_rules! through {
            ($atomic:ty, $number:ty) => {{
                // SAFETY: `new` was promised an atomic of this size.
                let atomic = unsafe { <$atomic>::from_ptr(self.at.cast()) };
                let mut old = atomic.load(SeqCst);
                loop {
                    let new = change(old.into());
                    match new.map(|new| atomic.compare_exchange(old, new as $number, SeqCst, SeqCst)) {
                        Some(Err(current)) => old = current,
                        _ => break Performed::fresh(old.into(), new),
                    }
                }
            }};
        }
        match self.bytes {
            1 => through!(AtomicU8, u8),
            2 => through!(AtomicU16, u16),
            4 => through!(AtomicU32, u32),
            8 => through!(AtomicU64, u64),
            _ => {
                static WIDE_LOCK: AtomicBool = AtomicBool::new(false);
                while WIDE_LOCK.swap(true, SeqCst) {}
                // SAFETY: `new` was promised 16 bytes, and every operation on so many holds the lock.
                let old = unsafe { self.at.cast::<u128>().read_unaligned() };
                let new = change(old);
                if let Some(new) = new {
                    // SAFETY: as above.
                    unsafe { self.at.cast::<u128>().write_unaligned(new) };
                }
                WIDE_LOCK.store(false, SeqCst);
                Performed::fresh(old, new)
            }
        }
    }
}
