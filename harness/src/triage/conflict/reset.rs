//! Makes the round in which one copy resets a static of the test's just before another reads it, at the line that failed.
//!
//! Among many threads a search seldom hits that one step, and the round that did may be too long to move its switches.

use super::{is_a_static_of_the_tests, serial, traced};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Shape, Stop};
use crate::protocol::Segment;
use crate::round::{Setup, Trace};
use crate::triage::Lab;

/// None if the failing line reads no such static.
pub fn round(lab: &mut Lab, id: EntryId, survey: &Trace) -> Result<Option<Setup>, Stop> {
    let Some(line) = lab.ledger[id].failure.location.clone() else { return Ok(None) };
    let mut own = survey.usages.by_object.iter().filter(|(_, usage)| is_a_static_of_the_tests(usage));
    let found = own.find_map(|(object, usage)| {
        Some((object, usage.before_a_reset?)).filter(|_| usage.shared.read_at.contains(&line))
    });
    let Some((object, resetter)) = found else { return Ok(None) };
    // In the survey, the second copy begins as soon as the first waits for a thread.
    let two_copies = serial(lab, &[id]);
    let one_copy = traced(lab, &[id], &Setup { shape: Shape::ONCE, ..two_copies.clone() });
    let alone = lab.run(&one_copy, Purpose::Examine(&[id]))?;
    let reader =
        alone.trace.and_then(|trace| trace.usages.by_object.get(object)?.before_last_reads.get(&line).copied());
    let turns = alone.scheduled.schedule.zip(reader).map(|(alone, reader)| schedule(alone, reader, resetter));
    Ok(turns.map(|turns| two_copies.following(turns)))
}

/// `alone` is the schedule of one copy. The other two are turns that end just before the read and the reset.
fn schedule(mut alone: Vec<Segment>, reader: Segment, resetter: Segment) -> Vec<Segment> {
    for turn in alone.iter_mut().filter(|turn| turn.thread == reader.thread) {
        turn.until = turn.until.into_iter().chain(reader.until).min();
    }
    alone.extend([
        Segment { until: resetter.until.map(|steps| steps + 1), ..resetter },
        Segment { until: None, ..reader },
    ]);
    alone
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_readers_threads_keep_their_turns_and_the_reset_comes_just_before_the_read() {
        let turn = |(thread, until)| Segment { thread, until };
        let alone = [(1, Some(4)), (7, None), (1, None), (7, Some(90))].map(turn);
        let wanted = [(1, Some(4)), (7, None), (1, Some(20)), (7, Some(90)), (2, Some(3)), (1, None)].map(turn);
        assert_eq!(schedule(alone.to_vec(), turn((1, Some(20))), turn((2, Some(2)))), wanted);
    }
}
