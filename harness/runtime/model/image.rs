//! Which addresses are the heap, and which are statics or constants of the loaded files.

use super::arena::List;

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: usize,
    pub length: usize,
}

impl Span {
    pub fn between(start: u64, end: u64) -> Self {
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
    pub fn with_heap(heap: Span) -> Self {
        Self { heap, ..Self::default() }
    }

    pub fn forget_modules(&mut self) {
        self.regions.clear();
    }

    /// The executable has to be added first. `kind` is that of the statics, which follow the constants.
    ///
    /// # Safety
    /// The statics must be readable for as long as the module is loaded.
    pub unsafe fn add_module(&mut self, constants: impl Iterator<Item = Span>, statics: Span, kind: Region) {
        let mut constants = constants.peekable();
        if self.regions.is_empty() {
            // The kernel puts no mapping of its own choice among the executable's.
            let start = constants.peek().map_or(statics.start, |first| first.start);
            self.executable = Span { start, length: statics.end() - start };
            self.executable_constants = Span { start, length: statics.start - start };
        }
        self.regions.push((statics, kind));
        constants.for_each(|span| self.regions.push((span, Region::Constant)));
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
