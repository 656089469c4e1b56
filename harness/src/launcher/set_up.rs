//! What a long set-up has left on the board and printed. A round that goes on from its end starts with all that.

use super::Output;
use crate::protocol::{Board, Log};
use std::sync::atomic::Ordering::Relaxed;

pub struct AfterSetUp {
    progress: Vec<u64>,
    schedule: Vec<u64>,
    log: Log,
    output: Output,
}

impl AfterSetUp {
    pub fn read(board: &Board, output: &Output) -> Self {
        let schedule = board.schedule.iter().take(board.progress.segments.load(Relaxed) as usize);
        let after = Self {
            progress: board.progress.counters().map(|counter| counter.load(Relaxed)).collect(),
            schedule: schedule.map(|segment| segment.load(Relaxed)).collect(),
            log: board.take_log(),
            output: output.clone(),
        };
        board.put_log(&after.log);
        after
    }

    /// Returns the output so far.
    pub fn write(&self, board: &Board) -> Output {
        board.progress.counters().zip(&self.progress).for_each(|(counter, value)| counter.store(*value, Relaxed));
        // The process sets it when it takes the round.
        board.progress.pid.store(0, Relaxed);
        board.schedule.iter().zip(&self.schedule).for_each(|(slot, segment)| slot.store(*segment, Relaxed));
        board.put_log(&self.log);
        self.output.clone()
    }
}
