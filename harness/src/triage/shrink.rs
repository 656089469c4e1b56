//! Reduces a failing round to few copies, few of the kit's calls, few stale loads and few switches.
//!
//! Smaller shapes and scenarios are searched anew. The schedule is then cut down by delta debugging (Zeller and Hildebrandt,
//! 2002): drop a piece, and keep the rest if the failure still shows. The result is small, but need not be the
//! smallest.

mod calls;

use crate::ledger::{EntryId, Purpose, Tester};
use crate::model::{Shape, Stop};
use crate::protocol::Segment;
use crate::round::{Detour, Observation, Setup, steps_to_meet_again};
use crate::search::explore::Search;
use std::time::{Duration, Instant};

const ROUNDS_PER_SHAPE: u64 = 120;
/// Failing rounds that are shrunk besides the first, each of at most so many turns.
const MOST_OTHER_ROUNDS: u32 = 6;
const SHORT_SCHEDULE: usize = 16;
const MOST_ATTEMPTS: u64 = 1500;

struct Shrinker<'a, 'test> {
    tester: &'a mut Tester<'test>,
    id: EntryId,
    best: Setup,
    attempts: u64,
    deadline: Instant,
}

pub fn shrink(tester: &mut Tester, id: EntryId) -> Result<Setup, Stop> {
    let (best, deadline) = (tester.ledger[id].round.setup.clone(), Instant::now() + allowance(tester) / 2);
    let mut shrinker = Shrinker { tester, id, best, attempts: 0, deadline };
    shrinker.try_smaller_shapes()?;
    if shrinker.tester.needs_no_copy() {
        shrinker.deadline = Instant::now() + 10 * allowance(shrinker.tester);
        shrinker.drop_calls()?;
    }
    shrinker.best = drop_switches(shrinker.tester, id, shrinker.best.clone())?;
    shrinker.deadline = Instant::now() + allowance(shrinker.tester) / 2;
    shrinker.try_other_rounds()?;
    Ok(shrinker.best)
}

fn allowance(tester: &Tester) -> Duration {
    tester.allowance().min(Duration::from_secs(30))
}

/// Keeps the round's shape, and only those of its switches that the entry's failure needs.
pub fn drop_switches(tester: &mut Tester, id: EntryId, setup: Setup) -> Result<Setup, Stop> {
    let deadline = Instant::now() + allowance(tester);
    // A shortened schedule may leave a thread spinning for one that never gets a turn.
    let steps = tester.run(&setup, Purpose::Examine(&[id]))?.scheduled.steps;
    let best = setup.with(|scheduling| {
        (scheduling.step_limit, scheduling.lets_go_at_limit) = (steps_to_meet_again(steps), false);
    });
    let mut shrinker = Shrinker { tester, id, best, attempts: 0, deadline };
    while shrinker.drop_deviations()?
        | shrinker.cut_detours()?
        | shrinker.drop_segments()?
        | shrinker.lengthen_turns()?
    {}
    let shrunk = setup.following(shrinker.best.schedule().to_vec());
    Ok(shrunk.with(|scheduling| scheduling.deviations = shrinker.best.scheduling.deviations))
}

impl Shrinker<'_, '_> {
    fn has_time(&self) -> bool {
        self.attempts < MOST_ATTEMPTS && Instant::now() < self.deadline
    }

    /// The failure comes first in its round, where a schedule ends, and will come again.
    fn is_good(&self, observation: &Observation) -> bool {
        let mut candidates = observation.failures.first().into_iter().chain(&observation.detected);
        candidates.any(|failure| self.tester.is_the_same(self.id, failure)) && observation.scheduled.is_deterministic
    }

    /// A schedule does not carry over to another shape, so each is searched anew, smallest first.
    fn try_smaller_shapes(&mut self) -> Result<(), Stop> {
        let own = self.best.shape;
        let fewest = if self.tester.ledger[self.id].round.started_threads && !self.tester.is_pair() { 1 } else { 2 };
        let shapes =
            (fewest..=own.copies.min(4)).flat_map(|copies| (1..=own.runs).map(move |runs| Shape { copies, runs }));
        let mut shapes: Vec<_> = shapes.filter(|shape| *shape != own).collect();
        shapes.sort_by_key(|shape| shape.total());
        for shape in shapes {
            if self.finds_it_in(&mut Search::of_shape(shape), ROUNDS_PER_SHAPE)? {
                break;
            }
        }
        Ok(())
    }

    /// Where dropping pieces ends depends on the round that it began with. A failure may need no stale load, or one
    /// switch, in a round that has the threads in other roles.
    fn try_other_rounds(&mut self) -> Result<(), Stop> {
        let (mut search, mut tries) = (Search::of_shape(self.best.shape).of_scenario(self.best.scenario), 0);
        for _ in 0..ROUNDS_PER_SHAPE {
            let (_, deviations, switches, _) = self.best.size();
            if deviations == 0 && switches < 2 || tries == MOST_OTHER_ROUNDS || !self.has_time() {
                break;
            }
            let (setup, observation) = search.look_for(self.tester, &[self.id])?;
            // One deviation is given up only for none.
            let may_be_smaller = deviations != 1 || setup.size().1 == 0;
            if may_be_smaller && setup.schedule().len() <= SHORT_SCHEDULE && self.is_good(&observation) {
                tries += 1;
                let shrunk = drop_switches(self.tester, self.id, setup)?;
                if shrunk.size() < self.best.size() {
                    self.best = shrunk;
                }
            }
        }
        Ok(())
    }

    /// Takes the first of the search's rounds that shows the failure.
    fn finds_it_in(&mut self, search: &mut Search, rounds: u64) -> Result<bool, Stop> {
        for _ in 0..rounds {
            if !self.has_time() {
                break;
            }
            let (setup, observation) = search.look_for(self.tester, &[self.id])?;
            if self.is_good(&observation) {
                self.best = setup;
                return Ok(true);
            } else if setup.scenario.is_some() && observation.kit.scenario.is_none() {
                // Only one thread is left.
                break;
            }
        }
        Ok(false)
    }

    /// Takes the schedule if the failure still shows.
    fn adopts(&mut self, schedule: Vec<Segment>) -> Result<bool, Stop> {
        self.adopts_round(self.best.following(schedule))
    }

    fn adopts_round(&mut self, candidate: Setup) -> Result<bool, Stop> {
        if !self.has_time() {
            return Ok(false);
        }
        self.attempts += 1;
        let observation = self.tester.run(&candidate, Purpose::Examine(&[self.id]))?;
        let still_fails = self.is_good(&observation);
        if still_fails {
            self.best = candidate;
        }
        Ok(still_fails)
    }

    /// A deviation is named by its step, and dropping one may move the thread's later steps. So the last go first.
    fn drop_deviations(&mut self) -> Result<bool, Stop> {
        let before = self.best.scheduling.deviations.len();
        let mut size = before.next_power_of_two();
        while size > 0 {
            let mut end = self.best.scheduling.deviations.len();
            while end > 0 && self.has_time() {
                let start = end.saturating_sub(size);
                self.adopts_round(self.best.with(|scheduling| drop(scheduling.deviations.drain(start..end))))?;
                end = start;
            }
            size /= 2;
        }
        Ok(self.best.scheduling.deviations.len() < before)
    }

    /// Takes out passes of a spin loop that only a stale load caused, and moves the thread's later steps up.
    fn cut_detours(&mut self) -> Result<bool, Stop> {
        let before = self.best.scheduling.deviations.len();
        if before < 2 || !self.has_time() {
            return Ok(false);
        }
        let detours = self.tester.run(&self.best, Purpose::Examine(&[self.id]))?.scheduled.detours;
        for Detour { thread, from, to } in detours.into_iter().rev() {
            let moved = |step: u64| if step >= to { step - (to - from) } else { step.min(from) };
            let mut schedule = self.best.schedule().to_vec();
            for segment in schedule.iter_mut().filter(|segment| segment.thread == thread) {
                segment.until = segment.until.map(moved);
            }
            self.adopts_round(self.best.following(schedule).with(|scheduling| {
                scheduling.deviations.retain(|known| known.thread != thread || !(from..to).contains(&known.step));
                for deviation in scheduling.deviations.iter_mut().filter(|deviation| deviation.thread == thread) {
                    deviation.step = moved(deviation.step);
                }
            }))?;
        }
        Ok(self.best.scheduling.deviations.len() < before)
    }

    /// A dropped segment's work moves to its thread's next one. Halves go first, then smaller pieces.
    fn drop_segments(&mut self) -> Result<bool, Stop> {
        let before = self.best.schedule().len();
        let mut size = before.next_power_of_two();
        while size > 0 {
            let mut end = self.best.schedule().len();
            while end > 0 && self.has_time() {
                let (start, schedule) = (end.saturating_sub(size), self.best.schedule());
                self.adopts([&schedule[..start], &schedule[end..]].concat())?;
                end = start;
            }
            size /= 2;
        }
        Ok(self.best.schedule().len() < before)
    }

    /// Lets a thread that was held back run on instead: to the end of its next segment, or as far as it can.
    fn lengthen_turns(&mut self) -> Result<bool, Stop> {
        let mut shrank = false;
        for index in (0..self.best.schedule().len()).rev() {
            let Segment { thread, until: Some(_) } = self.best.schedule()[index] else { continue };
            let mut schedule = self.best.schedule().to_vec();
            schedule[index].until = None;
            if self.adopts(schedule.clone())? {
                shrank = true;
            } else if let Some(next) = (index + 1..schedule.len()).find(|next| schedule[*next].thread == thread) {
                schedule[index] = schedule.remove(next);
                shrank |= self.adopts(schedule)?;
            }
        }
        Ok(shrank)
    }
}
