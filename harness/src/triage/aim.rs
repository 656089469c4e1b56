//! Looks under the scheduler for a failure that only real threads have met, where its stack points. It excuses nothing,
//! but may give the failure a schedule and a replay.

use super::{Lab, distinct};
use crate::ledger::Entry;
use crate::model::{Engine, Shape, Stop};
use crate::round::aim_at;
use crate::search::explore::Guided;

const MOST_FAILURES: usize = 2;
const MOST_ROUNDS: usize = 600;
const MOST_FRAMES: usize = 8;

pub fn search_again(lab: &mut Lab) -> Result<(), Stop> {
    let needs_threads = |entry: &Entry| entry.is_open() && !entry.came_without_threads && !entry.is_a_conflict();
    let mut ids = lab.ledger.ids_where(|entry| needs_threads(entry) && !entry.failure.is_detected());
    ids.retain(|id| lab.twin(*id, |entry| entry.round.setup.is_scheduled()).is_none());
    if lab.ledger.rounds_of(Engine::Explore) == 0 || !lab.restrictions.can_be_scheduled || lab.ledger.alone.is_spoiled {
        return Ok(());
    }
    for id in distinct(lab, &ids).into_iter().take(MOST_FAILURES) {
        let entry = &lab.ledger[id];
        let frames = entry.failure.stacks.iter().flat_map(|stack| stack.frames.iter().take(MOST_FRAMES));
        let aims = Vec::from_iter(frames.filter_map(|frame| frame.function.split("::{").next()).map(aim_at));
        // It may need state from as many runs as it took to come.
        let Shape { copies, runs } = entry.round.setup.shape;
        let shapes =
            [Shape::new(copies.min(2), 1), Shape::new(copies.min(3), runs.min(entry.failure.run.unwrap_or(0) + 1))];
        let mut searches = shapes.map(|shape| Guided::of_shape(lab.subject().fit(shape)).aimed_at(aims.clone()));
        let allowance = lab.allow(0.5);
        for round in 0..MOST_ROUNDS {
            if !lab.has_left(allowance) {
                break;
            }
            let (setup, observation) = lab.look_for(&[id], &mut searches[round % shapes.len()])?;
            if lab.sighting_of(id, &observation).is_some() {
                // As an entry of its own, this round gets a replay.
                lab.observe(&setup)?;
                break;
            }
        }
    }
    Ok(())
}
