//! Follows a given schedule, and writes down the one that the round takes.

use super::clock;
use super::state::state;
use super::thread::{self, Status, Thread};
use crate::board;
use crate::protocol::Segment;
use std::sync::atomic::Ordering::Relaxed;

state! {
    REMAINING: &'static [u64] = &[];
    CURRENT: Option<Segment> = None;
    WRITING: bool = true;
}

pub fn begin(script: Option<&'static [u64]>) {
    REMAINING.set(script.unwrap_or_default());
}

/// What comes after the first failure is no part of it.
pub fn end() {
    REMAINING.set(&[]);
    CURRENT.set(None);
    WRITING.set(false);
}

pub fn is_following() -> bool {
    CURRENT.get().is_some()
}

pub fn turn_ends_at() -> Option<u64> {
    CURRENT.get()?.until
}

pub fn end_turn() {
    CURRENT.set(None);
}

/// Passes over segments whose thread cannot move, which is what lets a shortened script still run.
pub fn next_thread() -> Option<&'static Thread> {
    while let Some((word, rest)) = REMAINING.get().split_first() {
        REMAINING.set(rest);
        let segment = Segment::unpack(*word);
        let can_move = |thread: &&Thread| thread.status.get() == Status::Runnable || clock::can_expire_early(thread);
        if let Some(thread) = thread::live().find(|thread| thread.name == segment.thread).filter(can_move) {
            CURRENT.set(Some(segment));
            return Some(thread);
        }
    }
    None
}

pub fn note_turn(thread: &Thread) {
    if WRITING.get() {
        let index = board::progress().segments.fetch_add(1, Relaxed);
        write(index, Segment { thread: thread.name, until: None });
    }
}

pub fn note_preemption(thread: &Thread) {
    if WRITING.get() {
        let index = board::progress().segments.load(Relaxed).wrapping_sub(1);
        write(index, Segment { thread: thread.name, until: Some(thread.steps.get()) });
    }
}

fn write(index: u64, segment: Segment) {
    if let Some(slot) = board::attached().schedule.get(index as usize) {
        slot.store(segment.pack(), Relaxed);
    }
}
