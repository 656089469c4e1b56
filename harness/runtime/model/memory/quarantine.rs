//! Holds freed blocks back from the allocator for a while, so that a use of one is known for what it is.

use super::shadow::Slot;
use crate::model::arena::List;
use crate::model::image::Span;

/// The largest block of each queue, and how many it holds. Together that is at most 24 MB.
const QUEUES: [(usize, usize); 2] = [(4 << 10, 2048), (1 << 20, 16)];

#[derive(Default)]
pub struct Quarantine {
    queues: [Queue; 2],
}

#[derive(Default)]
struct Queue {
    blocks: List<(Span, Slot)>,
    oldest: usize,
}

impl Quarantine {
    pub fn takes(length: usize) -> bool {
        QUEUES.iter().any(|(largest, _)| length <= *largest)
    }

    /// Returns the block that has to make room. `free` is the access that freed this one.
    pub fn add(&mut self, block: Span, free: Slot) -> Option<Span> {
        let index = usize::from(block.length > QUEUES[0].0);
        let Queue { blocks, oldest } = &mut self.queues[index];
        if blocks.len() < QUEUES[index].1 {
            blocks.push((block, free));
            return None;
        }
        let (evicted, _) = std::mem::replace(&mut blocks[*oldest], (block, free));
        *oldest = (*oldest + 1) % blocks.len();
        Some(evicted)
    }

    /// The access that freed the block at this address.
    pub fn free_of(&self, address: usize) -> Option<Slot> {
        let mut blocks = self.queues.iter().flat_map(|queue| queue.blocks.iter());
        blocks.find(|(block, _)| block.holds(address)).map(|(_, free)| *free)
    }
}
