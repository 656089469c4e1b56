//! Where the threads of a search's rounds have met so far.
//!
//! The runtime keeps this on the board. Each round is given it, so a search can go on in any launcher.

use crate::protocol::Contention;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Default)]
pub struct Meetings(Option<Arc<(u32, Vec<u8>)>>);

fn bytes_of(board: &Contention) -> impl Iterator<Item = &AtomicU8> {
    board.contended.iter().chain(&board.meetings)
}

impl Meetings {
    pub fn sites(&self) -> u32 {
        self.0.as_ref().map_or(0, |known| known.0)
    }

    pub(super) fn read(board: &Contention) -> Self {
        let bytes = bytes_of(board).map(|byte| byte.load(Relaxed)).collect();
        Self(Some(Arc::new((board.site_count.load(Relaxed), bytes))))
    }

    /// `on_the_board` is what the board holds now.
    pub(super) fn write(&self, board: &Contention, on_the_board: &Self) {
        if self.0.as_ref().map(Arc::as_ptr) == on_the_board.0.as_ref().map(Arc::as_ptr) {
            return;
        }
        board.site_count.store(self.sites(), Relaxed);
        match &self.0 {
            Some(known) => bytes_of(board).zip(&known.1).for_each(|(slot, byte)| slot.store(*byte, Relaxed)),
            None => bytes_of(board).for_each(|slot| slot.store(0, Relaxed)),
        }
    }
}

/// A schedule does the same whatever is known, so two rounds that differ only in this are one.
impl PartialEq for Meetings {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for Meetings {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} sites", self.sites())
    }
}
