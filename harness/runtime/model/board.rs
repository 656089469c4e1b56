//! Short names for the platform's ways to the supervisor.

use super::platform::{Os, Platform};
use crate::protocol::{Board, Event, Progress};

#[inline(always)]
pub fn attached() -> &'static Board {
    Os::board()
}

#[inline(always)]
pub fn progress() -> &'static Progress {
    &Os::board().progress
}

pub fn log(event: Event) {
    Os::log(event)
}
