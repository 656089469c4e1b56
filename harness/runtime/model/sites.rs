//! Sites are 16-bit names for places in the code. The board keeps those at which threads have met, from round to round.
//!
//! Two places may share a name. That only steers the search, and never changes what a script does.

use super::board;
use super::threads::Thread;
use crate::protocol::{AFTERWARDS, Contention};
use crate::rng::mix;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// The lowest bit of a site tells whether it synchronises.
const SYNCHRONISES: u16 = 1;

/// Names a place in the code. Depth of stack tells apart the callers of std's small generic functions.
#[inline(always)]
pub fn site(me: &Thread, instruction: usize, synchronises: bool) -> u16 {
    let marker = 0u8;
    let stack = me.stack;
    let depth = (stack.start + stack.length).wrapping_sub(&raw const marker as usize);
    let hash = ((instruction ^ (depth << 32)) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
    hash as u16 & !(SYNCHRONISES | AFTERWARDS) | u16::from(synchronises)
}

pub fn after(site: u16) -> u16 {
    site | AFTERWARDS
}

pub fn is_afterwards(site: u16) -> bool {
    site & AFTERWARDS != 0
}

pub fn synchronises(site: u16) -> bool {
    site & SYNCHRONISES != 0
}

fn contention() -> &'static Contention {
    &board::attached().contention
}

/// True if the bit was new.
fn set(bits: &[AtomicU8], index: u16) -> bool {
    let (byte, bit) = (&bits[usize::from(index >> 3)], 1 << (index & 7));
    byte.load(Relaxed) & bit == 0 && byte.fetch_or(bit, Relaxed) & bit == 0
}

pub fn is_contended(site: u16) -> bool {
    contention().holds(site)
}

pub fn none_is_known() -> bool {
    contention().site_count.load(Relaxed) == 0
}

pub fn mark_contended(site: u16) {
    if set(&contention().contended, site) {
        contention().site_count.fetch_add(1, Relaxed);
    }
}

/// For a child, which learns nothing from earlier rounds.
pub fn take_all_that_synchronise_as_contended() {
    contention().contended.iter().for_each(|bits| bits.store(0b1010_1010, Relaxed));
    contention().site_count.store(1, Relaxed);
}

/// Two threads have used the same memory at these sites, in this order.
pub fn note_meeting(earlier: u16, later: u16) {
    let progress = board::progress();
    progress.meetings.store(progress.meetings.load(Relaxed) + 1, Relaxed);
    mark_contended(earlier);
    mark_contended(later);
    if set(&contention().meetings, mix(earlier.into(), later.into()) as u16) {
        progress.novelties.fetch_add(1, Relaxed);
    }
}
