//! Keeps each different stack once, so that an access can be remembered with its callers in four bytes.

use crate::model::arena::{List, Map};
use crate::model::platform::{Os, Platform};
use crate::model::threads::Thread;

/// With the runtime's own frames. An unoptimised `HashMap` is a dozen calls deep.
pub const DEEP: usize = 28;
/// For a thread's accesses to its own stack, which are very many, and are made close to the variable's owner.
pub const SHALLOW: usize = 10;

const USUAL_STACKS: usize = 400;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct StackId(u32);

#[derive(Default)]
pub struct Stacks {
    /// The key is a digest of the stack's frames.
    ids: Map<StackId>,
    /// Each stack's length, and then its frames.
    words: List<u64>,
    pub times_read: u64,
}

impl Stacks {
    /// Has room for the stacks of a short round, since growing to that would cost more than they do.
    pub fn new() -> Self {
        let mut stacks = Self::default();
        stacks.ids.reserve(USUAL_STACKS);
        stacks.words.reserve(USUAL_STACKS * SHALLOW);
        stacks
    }

    #[inline(always)]
    pub fn here(&mut self, me: &Thread, depth: usize) -> StackId {
        let (mut frames, mut length, mut digest) = ([0; DEEP], 0, 0u64);
        // SAFETY: `Thread::set_stack` was promised just this.
        for frame in unsafe { Os::by_frame_pointers(me.stack) }.take(depth.min(DEEP)) {
            frames[length] = frame;
            length += 1;
            digest = (digest.rotate_left(23) ^ frame).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        self.times_read += 1;
        let words = &mut self.words;
        *self.ids.get_or_insert_with(digest, || {
            let id = StackId(words.len() as u32);
            words.push(length as u64);
            words.extend_from_slice(&frames[..length]);
            id
        })
    }

    pub fn frames(&self, StackId(start): StackId) -> &[u64] {
        let (length, rest) = self.words[start as usize..].split_first().expect("an id comes from `here`");
        &rest[..*length as usize]
    }
}

impl StackId {
    pub fn pair(self, other: Self) -> u64 {
        u64::from(self.0) << 32 | u64::from(other.0)
    }
}
