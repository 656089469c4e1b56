//! Which addresses are the heap, and which are statics or constants of the loaded files.

use super::{described, imports, stack};
use crate::model::arena::List;

/// The heap is followed this far. What lies beyond counts as any other mapping.
const HEAP_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: usize,
    pub length: usize,
}

impl Span {
    fn between(start: u64, end: u64) -> Self {
        Self { start: start as usize, length: end.saturating_sub(start) as usize }
    }

    #[inline(always)]
    pub fn holds(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    pub fn end(self) -> usize {
        self.start.saturating_add(self.length)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Constant,
    Static,
    /// The statics of a library without instrumentation.
    Unseen,
}

#[derive(Default)]
pub struct Image {
    pub heap: Span,
    pub executable: Span,
    executable_constants: Span,
    regions: List<(Span, Region)>,
}

impl Image {
    pub fn survey() -> Self {
        let mut image = Self { heap: keep_heap_in_one_piece(), ..Self::default() };
        image.survey_modules();
        image
    }

    pub fn survey_modules(&mut self) {
        described::install();
        self.regions.clear();
        stack::for_each_module(|module| {
            let loaded = || module.segments(libc::PT_LOAD);
            let (Some((first, _)), Some((last, _))) = (loaded().next(), loaded().last()) else { return };
            let writable = loaded().find(|(_, flags)| flags & libc::PF_W != 0).map_or(last.end, |(span, _)| span.start);
            // Tables that are written once, at load time, come first among the writable data.
            let statics =
                module.segments(libc::PT_GNU_RELRO).next().map_or(writable, |(span, _)| span.end.min(last.end));
            let is_executable = self.regions.is_empty();
            if is_executable {
                self.executable = Span::between(first.start, last.end);
                self.executable_constants = Span::between(first.start, statics);
            }
            let kind = if is_executable || imports::is_instrumented(module) { Region::Static } else { Region::Unseen };
            self.regions.push((Span::between(statics, last.end), kind));
            self.regions.push((Span::between(first.start, statics), Region::Constant));
        });
    }

    /// A quick answer for the executable, which holds nearly all constants.
    #[inline(always)]
    pub fn is_constant(&self, address: usize) -> bool {
        self.executable_constants.holds(address)
    }

    pub fn region_of(&self, address: usize) -> Option<Region> {
        if self.heap.holds(address) {
            return None;
        }
        self.regions.iter().find(|(span, _)| span.holds(address)).map(|(_, region)| *region)
    }

    /// The writable data of the executable, and then of each instrumented library.
    pub fn instrumented_statics(&self) -> impl Iterator<Item = Span> + '_ {
        self.regions.iter().filter(|(_, region)| *region == Region::Static).map(|(span, _)| *span)
    }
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

/// True for an instruction of the prebuilt std, which its instrumented copy keeps in a section of its own.
#[inline(always)]
pub fn is_in_std(instruction: usize) -> bool {
    let (start, stop): (usize, usize);
    // SAFETY: this only reads two addresses that the linker filled in. Without the section, both are zero.
    unsafe {
        std::arch::asm!(
            ".weak __start_racehorse_std",
            ".weak __stop_racehorse_std",
            "mov {}, [rip + __start_racehorse_std@GOTPCREL]",
            "mov {}, [rip + __stop_racehorse_std@GOTPCREL]",
            out(reg) start,
            out(reg) stop,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    (start..stop).contains(&instruction)
}
