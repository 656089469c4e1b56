//! Writes down the schedule that the round takes, in the form that a script has.

use super::board;
use super::threads::Thread;
use crate::protocol::Segment;
use std::sync::atomic::Ordering::Relaxed;

pub struct Schedule {
    is_open: bool,
}

impl Schedule {
    pub fn new() -> Self {
        Self { is_open: true }
    }

    /// What comes after the first failure is no part of it.
    pub fn end(&mut self) {
        self.is_open = false;
    }

    pub fn note_turn(&self, thread: &Thread) {
        if self.is_open {
            let index = board::progress().segments.fetch_add(1, Relaxed);
            write(index, Segment { thread: thread.name, until: None });
        }
    }

    pub fn note_preemption(&self, thread: &Thread) {
        if self.is_open {
            let index = board::progress().segments.load(Relaxed).wrapping_sub(1);
            write(index, Segment { thread: thread.name, until: Some(thread.steps) });
        }
    }
}

fn write(index: u64, segment: Segment) {
    if let Some(slot) = board::attached().schedule.get(index as usize) {
        slot.store(segment.pack(), Relaxed);
    }
}
