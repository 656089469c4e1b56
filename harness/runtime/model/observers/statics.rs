//! Finds static data that changed though no step wrote it, as by inline assembly or code without instrumentation.
//!
//! A footprint copies the statics before its first run, and compares after its last. A change that the runs undo
//! again is not found.

use crate::model::arena::{self, List};
use crate::model::board;
use crate::model::image::{Image, Span};
use crate::model::platform::{Os, Platform};
use crate::protocol::Event;

/// Bounds the cost of copying and comparing. A program with more is taken to share it.
const MOST_BYTES: usize = 32 << 20;
/// Far more than std and the runtime change of their own.
const MOST_LOGGED: usize = 4096;

/// Nearly all blocks of this size are unchanged, and are compared whole.
const BLOCK: usize = 256;

struct Module {
    statics: Span,
    bytes: &'static [u8],
    /// Nonzero for each byte that a step wrote.
    written: &'static mut [u8],
}

#[derive(Default)]
pub struct Snapshot(List<Module>);

fn give_up() {
    board::log(Event::Unseen { symbol: b"more static data than can be compared" });
}

impl Snapshot {
    pub fn take(image: &Image) -> Self {
        let (mut modules, mut total) = (List::default(), 0);
        for statics in image.instrumented_statics() {
            total += statics.length;
            if total > MOST_BYTES {
                give_up();
                break;
            }
            let (bytes, written) = arena::zeroed::<u8>(2 * statics.length).split_at_mut(statics.length);
            // SAFETY: the span is a module's data, which no other thread changes while this has the turn.
            let now = unsafe { std::slice::from_raw_parts(statics.start as *const u8, statics.length) };
            // Much of it is zeroes, and a page that is not written costs nothing.
            for (copy, block) in bytes.chunks_mut(BLOCK).zip(now.chunks(BLOCK)) {
                if *block != [0; BLOCK] {
                    copy.copy_from_slice(block);
                }
            }
            modules.push(Module { statics, bytes, written });
        }
        Self(modules)
    }

    pub fn note_written(&mut self, address: usize, length: usize) {
        if let Some(module) = self.0.iter_mut().find(|module| module.statics.holds(address)) {
            let rest = &mut module.written[address - module.statics.start..];
            let length = length.min(rest.len());
            rest[..length].fill(1);
        }
    }

    pub fn log_unseen_changes(&self) {
        let mut logged = 0;
        Os::log_modules();
        for Module { statics, bytes, written } in self.0.iter().filter(|module| Os::is_still_loaded(module.statics)) {
            // SAFETY: the offset lies in the module's data.
            let current = |offset: usize| unsafe { ((statics.start + offset) as *const u8).read_volatile() };
            let differs = |offset: usize| bytes[offset] != current(offset) && written[offset] == 0;
            // Two small statics may share a word, so each stretch of changed bytes in it is logged.
            let starts_stretch =
                |offset: usize| offset == 0 || (statics.start + offset) % 4 == 0 || !differs(offset - 1);
            let blocks = (0..statics.length).step_by(BLOCK).map(|start| start..statics.length.min(start + BLOCK));
            let changed = blocks.filter(|block| {
                // SAFETY: the block lies in the module's data, which no other thread changes while this has the turn.
                let now =
                    unsafe { std::slice::from_raw_parts((statics.start + block.start) as *const u8, block.len()) };
                *now != bytes[block.clone()]
            });
            for offset in changed.flatten().filter(|offset| differs(*offset) && starts_stretch(*offset)) {
                logged += 1;
                if logged > MOST_LOGGED {
                    return give_up();
                }
                board::log(Event::ChangedUnseen { address: (statics.start + offset) as u64 });
            }
        }
    }
}
