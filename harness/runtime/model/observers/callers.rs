//! Learns which callers lock or use atomics, and which of them do so on an object that another thread uses.
//!
//! A caller is a whole stack. Unwinding one at every step would be too slow, so each step gets a key from the return
//! addresses that lie near the top of its stack, and the board remembers which keys it has logged.
//!
//! Two uses of one address meet if one writes, and the later thread was there at the earlier use and did not start
//! the earlier thread. A parent's look at the result therefore meets nothing. Where it really overlaps with its
//! child, another round has them in the other order.
//!
//! Two tasks count as two threads where their order is varied.
//!
//! It only feeds the list of unshared functions, and no verdict.

use crate::model::arena::{List, Map};
use crate::model::board;
use crate::model::event::{Context, Event, Observer};
use crate::model::image::{Region, Span};
use crate::model::platform::{Os, Platform};
use crate::model::step::Point;
use crate::model::threads::ThreadId;
use crate::protocol::{self, Operation};
use crate::rng::mix;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// These bound what one round spends.
const MOST_STEPS: u32 = 100_000;
const MOST_STACKS: u32 = 1_000;
/// With more, the board's bits would be too full to tell keys apart, and it starts again.
const MOST_KEYS: u32 = 1 << 14;
/// Enough for several frames of unoptimised code. Depth tells deeper callers apart.
const SCANNED_BYTES: usize = 3 << 10;
/// Uses are kept by the line of memory that they fall in, oldest first.
const LINE: usize = 64;
const MOST_USES_COMPARED: usize = 64;
const MOST_FORGOTTEN: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Use {
    address: usize,
    key: u64,
    thread: ThreadId,
    /// The newest thread at the time.
    newest: ThreadId,
    task: u64,
    writes: bool,
}

#[derive(Default)]
pub struct Callers {
    uses: Map<List<Use>>,
    tasks_are_varied: bool,
    steps: u32,
    stacks: u32,
}

impl Observer for Callers {
    fn observe(&mut self, event: &Event, context: &Context) {
        match event {
            Event::Step(point) if synchronises(point) && self.steps < MOST_STEPS => self.note(point, context),
            Event::Freed(block) => self.forget(*block),
            _ => {}
        }
    }
}

fn synchronises(point: &Point) -> bool {
    let Point { operation, address, .. } = *point;
    address != 0 && matches!(operation, Operation::Load | Operation::Store | Operation::Update | Operation::Lock)
}

/// True if the key's bit was not set yet.
fn is_new(bits: &[AtomicU8], key: u64) -> bool {
    let (byte, bit) = (&bits[(key >> 3) as usize % bits.len()], 1 << (key & 7));
    byte.load(Relaxed) & bit == 0 && byte.fetch_or(bit, Relaxed) & bit == 0
}

#[inline(never)]
fn key_of(point: &Point, Context { me, image, .. }: &Context) -> u64 {
    let marker = 0usize;
    let top = &raw const marker as usize;
    let mut key = mix(0, point.site.into());
    // A coroutine's stack is none that we know the end of.
    let end = if me.stack.holds(top) { me.stack.end().min(top + SCANNED_BYTES) } else { top };
    for address in (top..end & !7).step_by(8) {
        // SAFETY: the word lies in this thread's stack.
        let word = unsafe { (address as *const usize).read_volatile() };
        let may_be_in_a_library = || Os::may_be_in_a_library(word) && !me.stack.holds(word);
        if image.is_constant(word) || may_be_in_a_library() && image.region_of(word) == Some(Region::Constant) {
            key = key.rotate_left(5) ^ word as u64;
        }
    }
    mix(key, 0)
}

impl Callers {
    pub fn new(tasks_are_varied: bool) -> Self {
        let known = &board::attached().callers;
        if known.count.load(Relaxed) > MOST_KEYS {
            known.count.store(0, Relaxed);
            known.logged.iter().chain(&known.met).for_each(|byte| byte.store(0, Relaxed));
        }
        Self { tasks_are_varied, ..Self::default() }
    }

    fn note(&mut self, point: &Point, context: &Context) {
        self.steps += 1;
        let (key, known) = (key_of(point, context), &board::attached().callers);
        if self.stacks < MOST_STACKS && is_new(&known.logged, key) {
            self.stacks += 1;
            known.count.fetch_add(1, Relaxed);
            Os::log_modules();
            board::log(protocol::Event::Caller { key, stack: &Os::backtrace() });
        }
        if context.me.in_kit {
            return;
        }
        let (thread, newest, writes) = (context.me.id, context.threads.newest(), point.operation.writes());
        let own = Use { address: point.address, key, thread, newest, task: context.me.task, writes };
        let uses = self.uses.get_or_insert_with((own.address / LINE) as u64, List::default);
        for earlier in uses.iter().filter(|earlier| meet(earlier, &own, self.tasks_are_varied, context)) {
            for key in [earlier.key, key].into_iter().filter(|key| is_new(&known.met, *key)) {
                board::log(protocol::Event::CallerMet { key });
            }
        }
        let repeated = uses.iter().position(|old| (old.address, old.key, old.thread) == (own.address, key, thread));
        if let Some(index) = repeated.or((uses.len() == MOST_USES_COMPARED).then_some(0)) {
            uses.remove(index);
        }
        uses.push(own);
    }

    /// Freed memory is nobody's: its next owner has not met the last.
    fn forget(&mut self, block: Span) {
        for line in block.start / LINE..=(block.start + block.length.min(MOST_FORGOTTEN)) / LINE {
            let Some(uses) = self.uses.get_mut(line as u64) else { continue };
            while let Some(index) = uses.iter().position(|old| block.holds(old.address)) {
                uses.remove(index);
            }
        }
    }
}

fn meet(earlier: &Use, later: &Use, tasks_are_varied: bool, Context { threads, .. }: &Context) -> bool {
    let mut lineage = std::iter::successors(Some(earlier.thread), |id| threads[*id].parent);
    let are_two_tasks = earlier.task != 0 && later.task != 0 && earlier.task != later.task;
    let mut are_two_threads = || later.thread <= earlier.newest && !lineage.any(|id| id == later.thread);
    earlier.address == later.address
        && (earlier.writes || later.writes)
        && (tasks_are_varied && are_two_tasks || are_two_threads())
}
