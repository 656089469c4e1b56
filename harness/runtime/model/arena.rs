//! Memory for the scheduler, which must not use the global allocator: that may be the code under test, and the
//! test's addresses must not depend on what a round records.
//!
//! Blocks come in powers of two. Small ones are cut from larger mappings and kept on free lists.

use super::platform::{Os, Platform};
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The size of the smallest block, which is also the alignment of every block.
const SMALLEST: usize = 16;
/// A block of this size or more has a mapping to itself.
const LARGE: usize = 64 << 10;
/// What a list makes room for when it gets its first item.
const FIRST_BYTES: usize = 32;
const SLAB: usize = 1 << 20;

struct Pool {
    /// The first free block of each size, by the logarithm of that size. Each free block starts with the address of the next.
    free: [usize; LARGE.ilog2() as usize],
    uncut: std::ops::Range<usize>,
}

struct Locked(AtomicBool, UnsafeCell<Pool>);

// SAFETY: the pool is reached only through `with_pool`, which holds the lock.
unsafe impl Sync for Locked {}

static POOL: Locked =
    Locked(AtomicBool::new(false), UnsafeCell::new(Pool { free: [0; LARGE.ilog2() as usize], uncut: 0..0 }));
static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// Nobody ever waits for this lock, since one thread moves at a time. It is what makes a `List` safe to use anywhere.
fn with_pool<T>(work: impl FnOnce(&mut Pool) -> T) -> T {
    while POOL.0.swap(true, Acquire) {}
    // SAFETY: this thread holds the lock.
    let result = work(unsafe { &mut *POOL.1.get() });
    POOL.0.store(false, Release);
    result
}

/// What lists, maps and leaked values hold.
#[inline(always)]
pub fn bytes_in_use() -> usize {
    BYTES_IN_USE.load(Relaxed)
}

fn block_size(bytes: usize) -> usize {
    bytes.max(SMALLEST).next_power_of_two()
}

fn allocate(bytes: usize) -> usize {
    let size = block_size(bytes);
    BYTES_IN_USE.store(BYTES_IN_USE.load(Relaxed).wrapping_add(size), Relaxed);
    if size >= LARGE {
        return Os::map(size);
    }
    with_pool(|pool| {
        let first_free = &mut pool.free[size.ilog2() as usize];
        if *first_free != 0 {
            // SAFETY: `release` wrote the next address into this block.
            return std::mem::replace(first_free, unsafe { *(*first_free as *const usize) });
        }
        if pool.uncut.len() < size {
            let slab = Os::map(SLAB);
            pool.uncut = slab..slab + SLAB;
        }
        pool.uncut.start += size;
        pool.uncut.start - size
    })
}

/// # Safety
/// The block must come from `allocate` with the same size, and must not be used again.
unsafe fn release(block: usize, bytes: usize) {
    let size = block_size(bytes);
    BYTES_IN_USE.store(BYTES_IN_USE.load(Relaxed).wrapping_sub(size), Relaxed);
    if size >= LARGE {
        return Os::unmap(block, size);
    }
    with_pool(|pool| *(block as *mut usize) = std::mem::replace(&mut pool.free[size.ilog2() as usize], block));
}

/// Keeps a value for the rest of the round.
pub fn leak<T>(value: T) -> &'static mut T {
    const { assert!(align_of::<T>() <= SMALLEST) };
    let block = allocate(size_of::<T>()) as *mut T;
    // SAFETY: the block is new, large enough and aligned, and is never released.
    unsafe {
        block.write(value);
        &mut *block
    }
}

/// A type of which all zeroes are a value.
///
/// # Safety
/// All zeroes must be a valid value of the type.
pub unsafe trait Zeroable {}

// SAFETY: these are integers.
unsafe impl Zeroable for u8 {}
// SAFETY: as above.
unsafe impl Zeroable for u32 {}
// SAFETY: as above.
unsafe impl Zeroable for usize {}

/// A table for the rest of the round, in pages that cost nothing until they are touched.
pub fn zeroed<T: Zeroable>(length: usize) -> &'static mut [T] {
    // SAFETY: the mapping is new, large enough, page-aligned and zeroed, and is never unmapped.
    unsafe { std::slice::from_raw_parts_mut(Os::map((length * size_of::<T>()).max(1)) as *mut T, length) }
}

/// A `Vec` in the arena.
pub struct List<T> {
    items: NonNull<T>,
    length: u32,
    capacity: u32,
}

// SAFETY: a list owns its items, as a Vec does.
unsafe impl<T: Send> Send for List<T> {}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: NonNull::dangling(), length: 0, capacity: 0 }
    }
}

impl<T> List<T> {
    pub fn push(&mut self, item: T) {
        self.reserve(self.len() + 1);
        // SAFETY: there is room for one more.
        unsafe { self.items.add(self.len()).write(item) };
        self.length += 1;
    }

    pub fn pop(&mut self) -> Option<T> {
        self.length = self.length.checked_sub(1)?;
        // SAFETY: this was the last item, and is no longer counted.
        Some(unsafe { self.items.add(self.len()).read() })
    }

    pub fn remove(&mut self, index: usize) -> T {
        self[index..].rotate_left(1);
        self.pop().expect("the index was in range")
    }

    pub fn clear(&mut self) {
        let items: *mut [T] = &mut **self;
        self.length = 0;
        // SAFETY: these were the items, which are no longer counted.
        unsafe { items.drop_in_place() };
    }

    /// Makes the list at least this long.
    #[inline(always)]
    pub fn grow_to(&mut self, length: usize, mut fill: impl FnMut() -> T) {
        self.reserve(length);
        for index in self.len()..length {
            // SAFETY: there is room for so many.
            unsafe { self.items.add(index).write(fill()) };
            self.length = index as u32 + 1;
        }
    }

    /// Makes room for so many items in all.
    #[inline(always)]
    pub fn reserve(&mut self, length: usize) {
        if length > self.capacity as usize {
            self.move_to_block_for(length);
        }
    }

    #[inline(never)]
    fn move_to_block_for(&mut self, length: usize) {
        const { assert!(align_of::<T>() <= SMALLEST && size_of::<T>() > 0) };
        // Most lists stay short, and would otherwise move at each of their first items.
        let fewest = (FIRST_BYTES / size_of::<T>()).max(1);
        let capacity = u32::try_from(length.next_power_of_two().max(fewest)).expect("no list is that long");
        let block = NonNull::new(allocate(capacity as usize * size_of::<T>()) as *mut T).expect("no block is at zero");
        // SAFETY: the new block is larger than the old one, which is not used again.
        unsafe {
            if self.capacity > 0 {
                block.copy_from_nonoverlapping(self.items, self.len());
                self.release_block();
            }
        }
        (self.items, self.capacity) = (block, capacity);
    }

    /// # Safety
    /// The block must not be used or released again.
    unsafe fn release_block(&mut self) {
        if self.capacity > 0 {
            release(self.items.as_ptr() as usize, self.capacity as usize * size_of::<T>());
        }
    }
}

impl<T: Copy> List<T> {
    pub fn extend_from_slice(&mut self, items: &[T]) {
        self.reserve(self.len() + items.len());
        // SAFETY: there is room for them, and they lie elsewhere, since the list is borrowed mutably.
        unsafe { self.items.add(self.len()).as_ptr().copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        self.length += items.len() as u32;
    }
}

impl<T> Drop for List<T> {
    #[inline]
    fn drop(&mut self) {
        self.clear();
        // SAFETY: the list is empty, and ends here.
        unsafe { self.release_block() };
    }
}

impl<T> Extend<T> for List<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        let items = items.into_iter();
        self.reserve(self.len() + items.size_hint().0);
        items.for_each(|item| self.push(item));
    }
}

impl<T: Clone> Clone for List<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    fn clone_from(&mut self, source: &Self) {
        self.clear();
        self.extend(source.iter().cloned());
    }
}

impl<T> Deref for List<T> {
    type Target = [T];
    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `length` items are initialised.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr(), self.length as usize) }
    }
}

impl<T> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `length` items are initialised.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_ptr(), self.length as usize) }
    }
}

/// A hash map in the arena, from numbers. It only grows.
pub struct Map<V> {
    entries: List<(u64, V)>,
    /// Open addressing, at most half full. A slot holds an index into `entries` plus one, or zero.
    slots: List<u32>,
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self { entries: List::default(), slots: List::default() }
    }
}

impl<V> Map<V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut V)> {
        self.entries.iter_mut().map(|(key, value)| (*key, value))
    }

    /// The slot that has the key, or the empty one where it would go.
    #[inline(always)]
    fn slot_of(&self, key: u64) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & mask;
        while self.slots[slot] != 0 && self.entries[self.slots[slot] as usize - 1].0 != key {
            slot = (slot + 1) & mask;
        }
        slot
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        if self.slots.is_empty() {
            return None;
        }
        let index = self.slots[self.slot_of(key)].checked_sub(1)?;
        Some(&self.entries[index as usize].1)
    }

    /// False if it has the key already, whose value then stays.
    pub fn insert(&mut self, key: u64, value: V) -> bool {
        let before = self.len();
        self.get_or_insert_with(key, || value);
        self.len() > before
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        if self.slots.is_empty() {
            return None;
        }
        let index = self.slots[self.slot_of(key)].checked_sub(1)?;
        Some(&mut self.entries[index as usize].1)
    }

    #[inline(always)]
    pub fn get_or_insert_with(&mut self, key: u64, make: impl FnOnce() -> V) -> &mut V {
        if 2 * self.entries.len() >= self.slots.len() {
            self.spread_over((2 * self.slots.len()).max(32));
        }
        let slot = self.slot_of(key);
        if self.slots[slot] == 0 {
            self.entries.push((key, make()));
            self.slots[slot] = self.entries.len() as u32;
        }
        &mut self.entries[self.slots[slot] as usize - 1].1
    }

    /// Makes room for so many entries in all.
    pub fn reserve(&mut self, entries: usize) {
        self.entries.reserve(entries);
        self.spread_over((2 * entries).next_power_of_two().max(self.slots.len()));
    }

    #[cold]
    fn spread_over(&mut self, length: usize) {
        self.slots.clear();
        self.slots.grow_to(length, || 0);
        for index in 0..self.entries.len() {
            let slot = self.slot_of(self.entries[index].0);
            self.slots[slot] = index as u32 + 1;
        }
    }
}
