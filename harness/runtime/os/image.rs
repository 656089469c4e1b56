//! Asks the loader and the allocator where the heap, the statics and the constants lie.

use super::{described, imports, stack};
use crate::model::image::{Image, Region, Span};
use crate::model::turn::Turn;

/// The heap is followed this far. What lies beyond counts as any other mapping.
const HEAP_BYTES: usize = 1 << 30;

pub fn survey() -> Image {
    let mut image = Image::with_heap(keep_heap_in_one_piece());
    survey_modules(&mut image);
    image
}

/// Comes when instrumented code has been loaded.
pub fn module_loaded() {
    if let Some(mut turn) = Turn::take() {
        survey_modules(&mut turn.image);
    }
}

fn survey_modules(image: &mut Image) {
    described::install();
    image.forget_modules();
    let mut is_executable = true;
    stack::for_each_module(|module| {
        let loaded = || module.segments(libc::PT_LOAD);
        let Some((last, _)) = loaded().last() else { return };
        // Tables that are written once, at load time, come first among the writable data. A linker that allows for larger
        // pages than the kernel's may leave a hole behind them.
        let tables_end = module.segments(libc::PT_GNU_RELRO).next().map_or(0, |(span, _)| span.end);
        let writable = loaded().find(|(span, flags)| flags & libc::PF_W != 0 && span.end > tables_end);
        let statics = writable.map_or(last.end, |(span, _)| span.start.max(tables_end));
        let kind = if is_executable || imports::is_instrumented(module) { Region::Static } else { Region::Unseen };
        // A small mapping can come to lie between two segments.
        let constants = loaded().map(|(span, _)| Span::between(span.start, span.end.min(statics)));
        // SAFETY: the statics are the writable segments that the loader has mapped.
        unsafe { image.add_module(constants.filter(|span| span.length > 0), Span::between(statics, last.end), kind) };
        is_executable = false;
    });
}

/// With one thread moving, malloc's arenas would only cost time.
fn keep_heap_in_one_piece() -> Span {
    // SAFETY: these calls only read or tune the allocator.
    let start = unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
        (libc::sbrk(0) as usize).saturating_sub(libc::mallinfo().arena as u32 as usize)
    };
    Span { start: start & !15, length: HEAP_BYTES }
}

pub fn is_still_loaded(statics: Span) -> bool {
    let mut found = false;
    stack::for_each_module(|module| {
        found |= module.segments(libc::PT_LOAD).any(|(span, _)| span.end == statics.end() as u64);
    });
    found
}
