//! The allocator. Freed blocks are poisoned, and the memory model may hold them back, so that a use after free shows.
//!
//! That takes knowing glibc's heap. Of an allocator that a shared library brings, we only note what it hands out.

use super::interpose;
use crate::arch::page_size;
use crate::model::event::Event;
use crate::model::image::Span;
use crate::model::turn::Turn;
use crate::os::allocator::is_replaced;
use std::ffi::{c_int, c_void};

pub const POISON: u8 = 0xde;
const POISONED_BYTES: usize = 512;

// `dlsym` may allocate, so these are reached by their other names.
extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_memalign(alignment: usize, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

fn allocated(block: *mut c_void, size: usize) -> *mut c_void {
    if let Some(mut turn) = Turn::take().filter(|_| !block.is_null()) {
        turn.emit(Event::Allocated(Span { start: block as usize, length: size }));
        turn.check_panic_hook();
    }
    block
}

/// The turn and the block's extent, if the scheduler is to know that it is released.
///
/// # Safety
/// If the pointer lies in the heap, the word before it must be readable.
unsafe fn in_heap(block: *mut c_void) -> Option<(Turn, Span)> {
    let turn = Turn::take().filter(|turn| turn.image.heap.holds(block as usize))?;
    // glibc keeps the size just below the block. `malloc_usable_size` would answer zero for a double free.
    let span = Span { start: block as usize, length: (*block.cast::<usize>().sub(1) & !7).saturating_sub(8) };
    // Any other size shows that the pointer is no block's, which is for libc to say.
    (span.length % 16 == 8 && turn.image.heap.holds(span.end())).then_some((turn, span))
}

interpose! {
    fn malloc(size: usize) -> *mut c_void {
        allocated(if is_replaced() { malloc::real(size) } else { __libc_malloc(size) }, size)
    }
    fn calloc(count: usize, size: usize) -> *mut c_void {
        let block = if is_replaced() { calloc::real(count, size) } else { __libc_calloc(count, size) };
        allocated(block, count.wrapping_mul(size))
    }
    fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
        if is_replaced() {
            return allocated(realloc::real(block, size), size);
        } else if let Some((mut turn, span)) = in_heap(block) {
            // A block that grows is moved, so that a pointer into the old one is caught.
            if size > span.length && turn.quarantines(span.length) {
                drop(turn);
                let larger = malloc(size);
                if !larger.is_null() {
                    larger.copy_from_nonoverlapping(block, span.length);
                    free(block);
                }
                return larger;
            }
            // A block that cannot be changed stays the caller's.
            let changed = __libc_realloc(block, size);
            if !changed.is_null() || size == 0 {
                turn.emit(Event::Freed(span));
            }
            drop(turn);
            return allocated(changed, size);
        }
        allocated(__libc_realloc(block, size), size)
    }
    fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
        let block = if is_replaced() { memalign::real(alignment, size) } else { __libc_memalign(alignment, size) };
        allocated(block, size)
    }
    fn memalign(alignment: usize, size: usize) -> *mut c_void {
        aligned_alloc(alignment, size)
    }
    fn valloc(size: usize) -> *mut c_void {
        aligned_alloc(page_size(), size)
    }
    fn pvalloc(size: usize) -> *mut c_void {
        aligned_alloc(page_size(), size.checked_next_multiple_of(page_size()).unwrap_or(size))
    }
    fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
        if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
            return libc::EINVAL;
        }
        let block = aligned_alloc(alignment, size);
        if block.is_null() {
            return libc::ENOMEM;
        }
        *out = block;
        0
    }
    fn free(block: *mut c_void) -> () {
        if is_replaced() {
            return free::real(block);
        }
        let Some((mut turn, span)) = in_heap(block) else { return __libc_free(block) };
        let due = turn.free(span);
        drop(turn);
        // glibc overwrites the first two words itself, and tells a double free by them.
        let kept = if due == Some(span.start) { 16 } else { 0 };
        block.cast::<u8>().add(kept).write_bytes(POISON, span.length.min(POISONED_BYTES).saturating_sub(kept));
        if let Some(due) = due {
            __libc_free(due as *mut c_void);
        }
    }
}
