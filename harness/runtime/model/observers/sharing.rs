//! Learns the sites at which threads really meet: same memory, no order between them, and one writes.
//!
//! A table keeps the last write and two reads of each eight bytes. "Order" here is only that of starting and joining
//! threads: the order that a lock gives is just what another schedule can flip.
//!
//! The table is lossy. What it gets wrong only steers the search, and never changes what a script does.

use crate::model::arena::{self, Zeroable};
use crate::model::event::{Context, Event, Observer};
use crate::model::image::{Region, Span};
use crate::model::sites;
use crate::model::step::Point;
use crate::model::threads::{Status, ThreadId};
use crate::protocol::Operation;

const CELLS: usize = 1 << 18;
/// Of a larger freed block, the rest stays in the table. Sweeping it would cost more than the false meetings do.
const MOST_FORGOTTEN: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
struct Access {
    thread: Option<ThreadId>,
    /// The newest thread at the time.
    newest: Option<ThreadId>,
    site: u16,
}

/// The last accesses to eight bytes.
#[derive(Clone, Copy, Default)]
struct Granule {
    tag: u32,
    write: Access,
    read: Access,
    /// The last read by another thread than that one.
    other_read: Access,
}

// SAFETY: it is made of integers, and of options of a transparent NonZeroU16, whose None is zero.
unsafe impl Zeroable for Granule {}

pub struct Sharing {
    granules: &'static mut [Granule],
}

impl Observer for Sharing {
    #[inline(always)]
    fn observe(&mut self, event: &Event, context: &Context) {
        match event {
            Event::Step(point) if point.address != 0 && !context.me.in_kit => self.note_step(point, context),
            Event::Freed(block) => self.forget(*block),
            _ => {}
        }
    }
}

impl Sharing {
    pub fn new() -> Self {
        Self { granules: arena::zeroed(CELLS) }
    }

    /// The address's cell, and the tag that it has if it holds that address.
    fn cell(&mut self, address: usize) -> (&mut Granule, u32) {
        // Neighbours stay neighbours, so a round touches few pages of the table.
        let region = (address >> 16) as u32 ^ (address >> 48) as u32;
        let index = (address >> 3) + ((region.wrapping_mul(0x9e37_79b1) as usize >> 24) << 10);
        (&mut self.granules[index % CELLS], region | 1 << 31)
    }

    fn note_step(&mut self, point: &Point, context: &Context) {
        let writes = match point.operation {
            // Code that we cannot see may write its own statics at any time.
            Operation::Read => context.image.region_of(point.address) == Some(Region::Unseen),
            operation => operation.counts_as_a_write(),
        };
        let me = Some(context.me.id);
        let (granule, tag) = self.cell(point.address);
        if granule.tag != tag {
            *granule = Granule { tag, ..Granule::default() };
        }
        let rivals = [granule.write, granule.read, granule.other_read];
        for earlier in &rivals[..if writes { 3 } else { 1 }] {
            if earlier.thread != me && is_unordered(earlier, context) {
                sites::note_meeting(earlier.site, point.site);
            }
        }
        let access = Access { thread: me, newest: Some(context.threads.newest()), site: point.site };
        if writes {
            granule.write = access;
            return;
        }
        if granule.read.thread != me {
            granule.other_read = granule.read;
        }
        granule.read = access;
    }

    /// Freed memory is nobody's: its next owner has not met the last.
    fn forget(&mut self, block: Span) {
        for address in (block.start..block.start + block.length.min(MOST_FORGOTTEN)).step_by(8) {
            let (granule, tag) = self.cell(address);
            if granule.tag == tag {
                *granule = Granule::default();
            }
        }
    }
}

fn is_unordered(earlier: &Access, Context { me, threads, .. }: &Context) -> bool {
    let Some(other) = earlier.thread.map(|id| &threads[id]) else { return false };
    let mut ancestry = std::iter::successors(Some(*me), |thread| Some(&threads[thread.parent?]));
    if ancestry.any(|child| child.parent == Some(other.id) && earlier.newest < Some(child.id)) {
        return false;
    }
    let (theirs, mine) = (other.who, me.who);
    let was_a_run_or_hook_before_mine =
        theirs.thread == 0 && (theirs.copy == mine.copy || theirs.copy.is_none() || mine.copy.is_none());
    let was_in_an_earlier_run = theirs.copy == mine.copy && theirs.run < mine.run;
    other.status != Status::Exited || !(was_a_run_or_hook_before_mine || was_in_an_earlier_run)
}
