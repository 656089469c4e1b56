//! Reduces a failing round to few copies and few switches.

use super::search::{Recipe, Search};
use crate::check::Stress;
use crate::protocol::{Record, Segment};
use crate::verdict::Stop;
use std::time::{Duration, Instant};

const ROUNDS_PER_SHAPE: u64 = 120;
const MOST_ATTEMPTS: u64 = 1500;

struct Shrinker<'a, 'job> {
    stress: &'a mut Stress<'job>,
    key: &'a str,
    best: Recipe,
    attempts: u64,
    deadline: Instant,
}

pub fn shrink(stress: &mut Stress, recipe: Recipe, key: &str, has_own_threads: bool) -> Result<Recipe, Stop> {
    let deadline = Instant::now() + allowance(stress) / 2;
    let mut shrinker = Shrinker { stress, key, best: recipe, attempts: 0, deadline };
    shrinker.try_smaller_shapes(has_own_threads)?;
    drop_switches(shrinker.stress, shrinker.best, key)
}

fn allowance(stress: &Stress) -> Duration {
    stress.job.settings.budget.clamp(Duration::from_secs(2), Duration::from_secs(30))
}

/// Keeps the round's shape, and only those of its switches that the failure needs.
pub fn drop_switches(stress: &mut Stress, recipe: Recipe, key: &str) -> Result<Recipe, Stop> {
    let (full_limit, deadline) = (recipe.step_limit, Instant::now() + allowance(stress));
    let mut shrinker = Shrinker { stress, key, best: recipe, attempts: 0, deadline };
    // A shortened script may leave a thread spinning for one that never gets a turn.
    let steps = shrinker.best.run(shrinker.stress, Record::Nothing)?.round.steps;
    shrinker.best.step_limit = full_limit.min(4 * steps + 1_000_000);
    while shrinker.drop_segments()? | shrinker.lengthen_turns()? {}
    Ok(Recipe { step_limit: full_limit, ..shrinker.best })
}

impl Shrinker<'_, '_> {
    fn has_time(&self) -> bool {
        self.attempts < MOST_ATTEMPTS && Instant::now() < self.deadline
    }

    /// A script does not carry over to another shape, so each is searched anew, smallest first.
    fn try_smaller_shapes(&mut self, has_own_threads: bool) -> Result<(), Stop> {
        let Recipe { copies, runs, clock, .. } = self.best;
        let fewest = if has_own_threads && self.stress.partner.is_none() { 1 } else { 2 };
        let shapes = (fewest..=copies.min(4)).flat_map(|copies| (1..=runs).map(move |runs| (copies, runs)));
        for shape in shapes.filter(|shape| *shape != (copies, runs)) {
            let mut search = Search::new(self.stress).of_shape(shape.0, shape.1, clock);
            for _ in 0..ROUNDS_PER_SHAPE {
                if !self.has_time() {
                    return Ok(());
                }
                let (recipe, outcome) = search.next(self.stress)?;
                if outcome.shows(self.key) && outcome.round.is_repeatable() {
                    self.best = recipe;
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Takes the script if the failure still shows.
    fn adopts(&mut self, script: Vec<Segment>) -> Result<bool, Stop> {
        if !self.has_time() {
            return Ok(false);
        }
        self.attempts += 1;
        let candidate = Recipe { script, ..self.best.clone() };
        let outcome = candidate.run(self.stress, Record::Nothing)?;
        let still_fails = outcome.shows(self.key) && outcome.round.is_repeatable();
        if still_fails {
            self.best = candidate;
        }
        Ok(still_fails)
    }

    /// A dropped segment's work moves to its thread's next one. Halves go first, then smaller pieces.
    fn drop_segments(&mut self) -> Result<bool, Stop> {
        let (before, mut size) = (self.best.script.len(), self.best.script.len().next_power_of_two());
        while size > 0 {
            let mut end = self.best.script.len();
            while end > 0 && self.has_time() {
                let start = end.saturating_sub(size);
                self.adopts([&self.best.script[..start], &self.best.script[end..]].concat())?;
                end = start;
            }
            size /= 2;
        }
        Ok(self.best.script.len() < before)
    }

    /// Lets a thread that was held back run on instead: to the end of its next segment, or as far as it can.
    fn lengthen_turns(&mut self) -> Result<bool, Stop> {
        let mut shrank = false;
        for index in (0..self.best.script.len()).rev() {
            let Segment { thread, until: Some(_) } = self.best.script[index] else { continue };
            let mut script = self.best.script.clone();
            script[index].until = None;
            if self.adopts(script.clone())? {
                shrank = true;
            } else if let Some(next) = (index + 1..script.len()).find(|next| script[*next].thread == thread) {
                script[index] = script.remove(next);
                shrank |= self.adopts(script)?;
            }
        }
        Ok(shrank)
    }
}
