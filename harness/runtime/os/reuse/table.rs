//! A list of fixed capacity. What outlives a round cannot lie in the heap or the arena, which are put back.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

/// All zeroes is an empty table.
#[repr(C)]
pub struct Table<T: Copy, const CAPACITY: usize> {
    length: usize,
    items: [MaybeUninit<T>; CAPACITY],
}

impl<T: Copy, const CAPACITY: usize> Table<T, CAPACITY> {
    /// None if the table is full.
    pub fn push(&mut self, item: T) -> Option<()> {
        self.items.get_mut(self.length)?.write(item);
        self.length += 1;
        Some(())
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Visits each item in order, and removes those for which `keeps` is false.
    pub fn retain(&mut self, mut keeps: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.length {
            if keeps(&mut self[index]) {
                self[kept] = self[index];
                kept += 1;
            }
        }
        self.length = kept;
    }
}

impl<T: Copy, const CAPACITY: usize> Deref for Table<T, CAPACITY> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        // SAFETY: the first `length` items are initialised.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr().cast(), self.length) }
    }
}

impl<T: Copy, const CAPACITY: usize> DerefMut for Table<T, CAPACITY> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `length` items are initialised.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.length) }
    }
}
