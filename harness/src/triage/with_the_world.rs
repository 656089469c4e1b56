//! Finds a replay for a failure whose round was not ours alone: a child or a peer had a say in it.
//!
//! The round's own choices may still be all that the failure needs. That shows if they bring it about time and again.

use super::shrink::drop_switches;
use super::{Lab, reproduce};
use crate::ledger::{EntryId, Purpose};
use crate::model::Stop;
use crate::rng::mix;
use crate::round::Setup;
use crate::search::explore::Guided;

/// With even odds, luck passes this and the two rounds of a replay's trace once in 1,000 times.
const TRIES: u32 = 8;
const ROUNDS_FOR_A_DISTURBANCE: u32 = 24;
const SEEDS_OF_CHILDREN: u64 = 100;

pub(super) fn try_to_replay(lab: &mut Lab, id: EntryId) -> Result<bool, Stop> {
    let mut setup = lab.ledger[id].round.setup.clone();
    if lab.profile.starts_children && lab.ledger[id].round.disturbance.is_none() && !is_reliable(lab, id, &setup)? {
        let Some(disturbed) = with_a_disturbance(lab, id)? else { return Ok(false) };
        setup = disturbed;
    }
    let alone = Setup { shape: lab.subject().one_copy(1), ..setup.following(Vec::new()) };
    if is_reliable(lab, id, &alone)? {
        setup = alone;
    } else if !is_reliable(lab, id, &setup)? {
        return Ok(false);
    }
    let shrunk = drop_switches(lab, id, setup.clone())?;
    let shrunk = with_fewer_turns_in_children(lab, id, shrunk)?;
    let best = if shrunk != setup && is_reliable(lab, id, &shrunk)? { shrunk } else { setup };
    reproduce::try_replay(lab, id, &best)
}

fn is_reliable(lab: &mut Lab, id: EntryId, setup: &Setup) -> Result<bool, Stop> {
    let allowance = lab.allow(2.0);
    for _ in 0..TRIES {
        if !lab.has_left(allowance) || !lab.shows(id, setup)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What came by luck may come for sure once a child is made to go first.
fn with_a_disturbance(lab: &mut Lab, id: EntryId) -> Result<Option<Setup>, Stop> {
    let (mut search, allowance) = (Guided::of_shape(lab.subject().one_copy(1)), lab.allow(0.5));
    for _ in 0..ROUNDS_FOR_A_DISTURBANCE {
        if !lab.has_left(allowance) {
            break;
        }
        let (setup, observation) = lab.look_for(&[id], &mut search)?;
        if observation.scheduled.disturbance.is_some() && lab.sighting_of(id, &observation).is_some() {
            // The ledger keeps it as the failure's round, which says what decides it.
            lab.observe(&setup)?;
            return Ok(Some(setup));
        }
    }
    Ok(None)
}

/// A child's schedule is only a seed, so it cannot be cut down. Another seed may give a shorter one.
fn with_fewer_turns_in_children(lab: &mut Lab, id: EntryId, setup: Setup) -> Result<Setup, Stop> {
    let Some(first) = setup.scheduling.timing.child_seed else { return Ok(setup) };
    let (mut best, allowance) = ((usize::MAX, setup.clone()), lab.allow(0.5));
    for seed in [first].into_iter().chain((1..SEEDS_OF_CHILDREN).map(|attempt| mix(first, attempt) >> 36)) {
        if !lab.has_left(allowance) {
            break;
        }
        let candidate = setup.with(|scheduling| scheduling.timing.child_seed = Some(seed));
        let observation = lab.run(&candidate, Purpose::Examine(&[id]))?;
        if lab.sighting_of(id, &observation).is_some() && observation.scheduled.turns_in_children < best.0 {
            best = (observation.scheduled.turns_in_children, candidate);
        }
    }
    Ok(best.1)
}
