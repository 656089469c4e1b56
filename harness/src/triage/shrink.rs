//! Reduces a failing round to few copies, few of the kit's calls, few stale loads and few switches.
//!
//! Smaller shapes and scenarios are searched anew. The schedule is then cut down by delta debugging (Zeller and Hildebrandt,
//! 2002): drop a piece, and keep the rest if the failure still shows. The result is small, but need not be the
//! smallest.

mod calls;

use super::Lab;
use super::lab::Allowance;
use crate::ledger::{EntryId, Purpose};
use crate::model::{Shape, Stop};
use crate::protocol::{Record, Segment, TaskMode};
use crate::round::{Detour, Observation, Setup, steps_to_meet_again};
use crate::search::explore::Guided;

const ROUNDS_PER_SHAPE: u64 = 120;
/// A bug that is shown as one of weak memory is looked for in the wrong place, so ruling that out is worth the most.
const ROUNDS_WITHOUT_DEVIATIONS: u64 = 1_000;
/// Failing rounds that are shrunk besides the first.
const MOST_OTHER_ROUNDS: u32 = 6;
/// Forced switches. Finding the failure again with so few takes less work than cutting down a round with many.
const FEW_SWITCHES: usize = 8;
/// Of the rounds that drop pieces of one schedule.
const MOST_ATTEMPTS: u64 = 1500;

struct Shrinker<'a, 'l> {
    lab: &'a mut Lab<'l>,
    id: EntryId,
    best: Setup,
    attempts: u64,
    allowance: Allowance,
}

pub fn shrink(lab: &mut Lab, id: EntryId) -> Result<Setup, Stop> {
    let (best, allowance) = (lab.ledger[id].round.setup.clone(), lab.allow(0.5));
    let mut shrinker = Shrinker { lab, id, best, attempts: 0, allowance };
    if !shrinker.best.stall().is_zero() {
        // A search would not come upon its stall.
        return drop_switches(shrinker.lab, id, shrinker.best);
    }
    if shrinker.lab.profile.only_draws_scenarios() {
        // Its round may have many scenarios, and each later step is far cheaper with one.
        shrinker.allow(1.0).drop_calls_of_its_scenario()?;
        shrinker.best = drop_switches(shrinker.lab, id, shrinker.best.clone())?;
        shrinker.allow(0.1).try_without_deviations()?;
        return Ok(shrinker.best);
    }
    shrinker.drop_deviations()?;
    if shrinker.best.scheduling.tasks == TaskMode::OnWorkers {
        // One thread is far easier to read.
        let mut search = shrinker.search_like_the_best().with_tasks(TaskMode::InOrder).deviating(true);
        shrinker.finds_it_in(&mut search, ROUNDS_PER_SHAPE, |_| true)?;
    }
    shrinker.try_smaller_shapes()?;
    if shrinker.lab.subject().needs_no_copy() {
        shrinker.allow(10.0).drop_calls()?;
    }
    if shrinker.best.switches() > FEW_SWITCHES {
        let mut search = shrinker.allow(0.5).search_like_the_best();
        shrinker.finds_it_in(&mut search, ROUNDS_PER_SHAPE, |setup| setup.switches() <= FEW_SWITCHES)?;
    }
    shrinker.best = drop_switches(shrinker.lab, id, shrinker.best.clone())?;
    shrinker.allow(2.0).try_without_deviations()?;
    shrinker.allow(0.5).try_other_rounds()?;
    Ok(shrinker.best)
}

/// Keeps the round's shape, and only those of its switches that the entry's failure needs.
pub fn drop_switches(lab: &mut Lab, id: EntryId, setup: Setup) -> Result<Setup, Stop> {
    // A shortened schedule may leave a thread spinning for one that never gets a turn.
    let steps = lab.run(&reusing(&setup), Purpose::Examine(&[id]))?.scheduled.steps;
    let best = setup.with(|scheduling| {
        (scheduling.step_limit, scheduling.lets_go_at_limit) = (steps_to_meet_again(steps), false);
    });
    let mut shrinker = Shrinker { allowance: lab.allow(1.0), lab, id, best, attempts: 0 };
    while shrinker.drop_deviations()?
        | shrinker.cut_detours()?
        | shrinker.drop_segments()?
        | shrinker.lengthen_turns()?
    {}
    let shrunk = setup.following(shrinker.best.schedule().to_vec());
    Ok(shrunk.with(|scheduling| scheduling.deviations = shrinker.best.scheduling.deviations))
}

/// Only the result has to fail in a fresh process, and its replay shows that.
fn reusing(setup: &Setup) -> Setup {
    setup.with(|scheduling| scheduling.reuses_process = true)
}

impl Shrinker<'_, '_> {
    /// Begins a stage that may take so many times the test's allowance.
    fn allow(&mut self, times: f64) -> &mut Self {
        (self.allowance, self.attempts) = (self.lab.allow(times), 0);
        self
    }

    fn may_go_on(&mut self) -> bool {
        self.attempts < MOST_ATTEMPTS && self.lab.has_left(self.allowance)
    }

    /// It deviates only if the best round does.
    fn search_of(&self, shape: Shape) -> Guided {
        Guided::of_shape(shape)
            .with_tasks(self.best.scheduling.tasks)
            .deviating(!self.best.scheduling.deviations.is_empty())
    }

    fn search_like_the_best(&self) -> Guided {
        self.search_of(self.best.shape).of_scenario(self.best.scenario)
    }

    /// The failure comes first in its round, where a schedule ends, and will come again.
    fn is_good(&self, observation: &Observation) -> bool {
        let seen = self.lab.sighting_of(self.id, observation);
        if seen.is_some_and(|seen| self.lab.ledger[self.id].may_differ_by_order_from(seen)) {
            return false;
        }
        let mut candidates = observation.failures.first().into_iter().chain(&observation.detected);
        // What a disturbance brings about for sure may come by luck without it.
        let (first, own) = (&self.lab.ledger[self.id].round, &observation.scheduled);
        let is_as_sure = !first.is_deterministic && own.left_control.is_none() && own.disturbance == first.disturbance;
        candidates.any(|failure| self.lab.is_the_same(self.id, failure)) && (own.is_deterministic || is_as_sure)
    }

    /// A schedule does not carry over to another shape, so each is searched anew, smallest first.
    fn try_smaller_shapes(&mut self) -> Result<(), Stop> {
        let own = self.best.shape;
        let round = &self.lab.ledger[self.id].round;
        let fewest = if (round.started_threads || round.disturbance.is_some() || self.lab.profile.has_choices_alone())
            && !self.lab.subject().is_pair
        {
            1
        } else {
            2
        };
        let shapes =
            (fewest..=own.copies.min(4)).flat_map(|copies| (1..=own.runs).map(move |runs| Shape { copies, runs }));
        let mut shapes: Vec<_> = shapes.filter(|shape| *shape != own).collect();
        shapes.sort_by_key(|shape| shape.total());
        for shape in shapes {
            if self.finds_it_in(&mut self.search_of(shape), ROUNDS_PER_SHAPE, |_| true)? {
                break;
            }
        }
        Ok(())
    }

    /// A stale load often only stands in for a switch just before the store that it misses.
    fn try_without_deviations(&mut self) -> Result<(), Stop> {
        if self.best.size().1 == 0 {
            return Ok(());
        }
        let traced = self.lab.run(&self.best.recording(Record::Trace), Purpose::Examine(&[self.id]))?;
        let mut search = self.search_like_the_best().deviating(false).aimed_at(traced.trace.unwrap_or_default().aims);
        if self.finds_it_in(&mut search, ROUNDS_WITHOUT_DEVIATIONS, |_| true)? {
            self.best = drop_switches(self.lab, self.id, self.best.clone())?;
        }
        Ok(())
    }

    /// Where dropping pieces ends depends on the round that it began with. A failure may need fewer switches in a
    /// round that has the threads in other roles.
    fn try_other_rounds(&mut self) -> Result<(), Stop> {
        let (mut search, mut tries) = (self.search_like_the_best(), 0);
        for _ in 0..ROUNDS_PER_SHAPE {
            let (_, deviations, switches, _) = self.best.size();
            if deviations < 2 && switches < 2 || tries == MOST_OTHER_ROUNDS || !self.may_go_on() {
                break;
            }
            let (setup, observation) = self.lab.look_for(&[self.id], &mut search)?;
            if setup.switches() <= 2 * FEW_SWITCHES && self.is_good(&observation) {
                tries += 1;
                let shrunk = drop_switches(self.lab, self.id, setup)?;
                if shrunk.size() < self.best.size() {
                    self.best = shrunk;
                }
            }
        }
        Ok(())
    }

    /// Takes the first of the search's rounds that shows the failure, and will do.
    fn finds_it_in(
        &mut self,
        search: &mut Guided,
        rounds: u64,
        will_do: impl Fn(&Setup) -> bool,
    ) -> Result<bool, Stop> {
        for _ in 0..rounds {
            if !self.may_go_on() {
                break;
            }
            let (setup, observation) = self.lab.look_for(&[self.id], search)?;
            if self.is_good(&observation) && will_do(&setup) {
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
        if !self.may_go_on() {
            return Ok(false);
        }
        self.attempts += 1;
        let observation = self.lab.run(&reusing(&candidate), Purpose::Examine(&[self.id]))?;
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
            while end > 0 && self.may_go_on() {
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
        if before < 2 || !self.may_go_on() {
            return Ok(false);
        }
        let detours = self.lab.run(&reusing(&self.best), Purpose::Examine(&[self.id]))?.scheduled.detours;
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
            while end > 0 && self.may_go_on() {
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
