//! Follows pointers from statics into the heap, so that a block can be named by the static that leads to it.

use crate::model::arena::{self, Map, Zeroable};
use crate::model::image::Span;

/// malloc's alignment: no two blocks share a unit.
const UNIT: usize = 16;
const UNITS_PER_CHUNK: usize = 1 << 16;

/// Something for each unit of the heap. It takes address space only for the parts that are used.
struct PerUnit<T: 'static>(Map<&'static mut [T]>);

impl<T: Zeroable> PerUnit<T> {
    fn at(&mut self, unit: usize) -> &mut T {
        let chunk = self.0.get_or_insert_with((unit / UNITS_PER_CHUNK) as u64, || arena::zeroed(UNITS_PER_CHUNK));
        &mut chunk[unit % UNITS_PER_CHUNK]
    }

    fn get(&mut self, unit: usize) -> Option<&T> {
        Some(&self.0.get_mut((unit / UNITS_PER_CHUNK) as u64)?[unit % UNITS_PER_CHUNK])
    }
}

pub struct Roots {
    heap: Span,
    first_unit_of_block: PerUnit<u32>,
    root_of_block: PerUnit<usize>,
}

impl Roots {
    pub fn new(heap: Span) -> Self {
        Self { heap, first_unit_of_block: PerUnit(Map::default()), root_of_block: PerUnit(Map::default()) }
    }

    fn unit(&self, address: usize) -> usize {
        (address - self.heap.start) / UNIT
    }

    pub fn note_allocated(&mut self, block: Span) {
        if self.heap.holds(block.start) && self.heap.holds(block.end()) {
            let first = self.unit(block.start);
            *self.root_of_block.at(first) = 0;
            for unit in first..=self.unit(block.start + block.length.max(1) - 1) {
                *self.first_unit_of_block.at(unit) = first as u32;
            }
        }
    }

    fn block_of(&mut self, address: usize) -> Option<usize> {
        if !self.heap.holds(address) {
            return None;
        }
        Some(*self.first_unit_of_block.get(self.unit(address))? as usize).filter(|first| *first != 0)
    }

    pub fn was_allocated_by_the_round(&mut self, address: usize) -> bool {
        self.block_of(address).is_some()
    }

    pub fn root_of(&mut self, address: usize) -> Option<usize> {
        let block = self.block_of(address)?;
        Some(*self.root_of_block.at(block)).filter(|root| *root != 0)
    }

    /// `value` was read from memory that `root` leads to. If it points at a block, `root` leads there too.
    pub fn note_reached(&mut self, value: usize, root: usize) {
        let Some(block) = self.block_of(value) else { return };
        let known = self.root_of_block.at(block);
        if *known == 0 {
            *known = root;
        }
    }
}
