//! Leaves out calls of the kit's scenario, until each that is left is needed.
//!
//! A call that is needed costs a whole search to no avail. So a few guided rounds first take out the calls that go
//! easily, and only the small scenarios that remain have their schedules enumerated.

use super::Shrinker;
use crate::ledger::Purpose;
use crate::model::{Shape, Stop};
use crate::protocol::Scenario;
use crate::protocol::kit::SMALL;
use crate::round::Setup;
use crate::search::explore::{Bounded, Next};

const QUICK_ROUNDS: u64 = 12;
const THOROUGH_ROUNDS: u64 = 150;
/// The whole scenario is known to fail, so it is worth more.
const ROUNDS_FOR_THE_WHOLE: u64 = 1_500;
const MOST_PREEMPTIONS: usize = 2;
/// The search has begun with the scenarios of fewer calls than these, so there is little hope of one.
const FEW_CALLS: u32 = 4;
/// A scenario can be large although it needs every call. Then so many other failing ones are tried.
const MOST_OTHER_SCENARIOS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Trial {
    Quick,
    Thorough,
}

/// A drawn scenario, with a bit for each of its calls.
#[derive(Clone, Copy)]
struct Calls {
    seed: u64,
    kept: u64,
    omitted: u64,
}

impl Calls {
    fn without(self, calls: u64) -> Self {
        Self { kept: self.kept & !calls, omitted: self.omitted | calls, ..self }
    }

    /// The last comes first, since the old schedule still fits without it.
    fn each(self) -> impl Iterator<Item = u64> {
        (0..u64::BITS).rev().map(|index| 1 << index).filter(move |call| self.kept & call != 0)
    }

    fn scenario(self) -> Option<Scenario> {
        Some(Scenario::Given { seed: self.seed, omitted: self.omitted })
    }
}

impl Shrinker<'_, '_> {
    pub(super) fn drop_calls(&mut self) -> Result<(), Stop> {
        // Small scenarios are searched in order, so each part of this one has been tried.
        if matches!(self.best.scenario, Some(Scenario::Given { seed, .. }) if seed & SMALL != 0) {
            return Ok(());
        }
        let mut search = self.search_of(self.best.shape);
        let Some(mut fewest) = self.drop_calls_of_its_scenario()? else { return Ok(()) };
        for _ in 0..MOST_OTHER_SCENARIOS {
            let earlier = self.best.clone();
            if fewest <= FEW_CALLS || !self.finds_it_in(&mut search, ROUNDS_FOR_THE_WHOLE, |_| true)? {
                break;
            }
            match self.drop_calls_of_its_scenario()? {
                Some(calls) if calls < fewest => fewest = calls,
                _ => self.best = earlier,
            }
        }
        Ok(())
    }

    /// Returns how many are left, if the round has a scenario.
    pub(super) fn drop_calls_of_its_scenario(&mut self) -> Result<Option<u32>, Stop> {
        let observation = self.lab.run(&super::reusing(&self.best), Purpose::Examine(&[self.id]))?;
        let Some((seed, count)) = self.lab.scenario_of(self.id, &observation) else { return Ok(None) };
        let mut calls = Calls { seed, kept: u64::MAX >> u64::BITS.saturating_sub(count), omitted: 0 };
        // Its round ran others before it.
        if !self.fails_under_the_same_schedule(calls)? && !self.fails_when_guided(calls, ROUNDS_FOR_THE_WHOLE)? {
            return Ok(Some(count));
        }
        loop {
            calls = self.drop_single_calls(calls, Trial::Quick)?;
            self.best = super::drop_switches(self.lab, self.id, self.best.clone())?;
            calls = self.drop_single_calls(calls, Trial::Thorough)?;
            let count = calls.kept.count_ones();
            let pair = if count > FEW_CALLS && !self.lab.profile.only_draws_scenarios() {
                self.needless_pair(calls)?
            } else {
                None
            };
            let Some(pair) = pair else { return Ok(Some(count)) };
            calls = calls.without(pair);
        }
    }

    /// A call that was needed gets another try once others have gone.
    fn drop_single_calls(&mut self, mut calls: Calls, trial: Trial) -> Result<Calls, Stop> {
        let mut needed = 0;
        while needed != calls.kept {
            for call in calls.without(needed).each() {
                if self.fails(calls.without(call), trial)? {
                    (calls, needed) = (calls.without(call), 0);
                } else {
                    needed |= call;
                }
            }
        }
        Ok(calls)
    }

    /// Two calls may only be able to go together, as a push and its pop.
    fn needless_pair(&mut self, calls: Calls) -> Result<Option<u64>, Stop> {
        for one in calls.each() {
            for other in calls.each().filter(|other| *other < one) {
                if self.fails(calls.without(one | other), Trial::Thorough)? {
                    return Ok(Some(one | other));
                }
            }
        }
        Ok(None)
    }

    /// If these calls can fail, the round in which they do becomes the best.
    fn fails(&mut self, calls: Calls, trial: Trial) -> Result<bool, Stop> {
        if trial == Trial::Quick {
            return Ok(self.fails_under_the_same_schedule(calls)? || self.fails_when_guided(calls, QUICK_ROUNDS)?);
        }
        match self.fails_when_enumerated(calls)? {
            Some(fails) => Ok(fails),
            None => self.fails_when_guided(calls, THOROUGH_ROUNDS),
        }
    }

    fn fails_under_the_same_schedule(&mut self, calls: Calls) -> Result<bool, Stop> {
        self.adopts_round(Setup { scenario: calls.scenario(), shape: Shape::ONCE, ..self.best.clone() })
    }

    fn fails_when_guided(&mut self, calls: Calls, rounds: u64) -> Result<bool, Stop> {
        self.finds_it_in(&mut self.search_of(Shape::ONCE).of_scenario(calls.scenario()), rounds, |_| true)
    }

    /// None if the enumeration cannot tell. It tries no stale load, and a large scenario has too many schedules.
    fn fails_when_enumerated(&mut self, calls: Calls) -> Result<Option<bool>, Stop> {
        if self.best.size().1 > 0 {
            return Ok(None);
        }
        let base = Setup { scenario: calls.scenario(), ..self.best.following(Vec::new()) };
        let mut search = Bounded::new(&base);
        // Fewer calls with more switches would be no easier to read.
        let bound = self.best.switches().clamp(1, MOST_PREEMPTIONS) as u32;
        let mut rounds = 0;
        while rounds < THOROUGH_ROUNDS && self.may_go_on() {
            match search.next() {
                Ok(setup) => {
                    let observation = self.lab.run(&setup, Purpose::Examine(&[self.id]))?;
                    if self.is_good(&observation) {
                        self.best = setup.to_repeat(&observation);
                        return Ok(Some(true));
                    }
                    search.learn(&observation);
                    rounds += 1;
                }
                Err(Next::Finished) if search.preemptions < bound => search.raise_the_bound(),
                Err(Next::Finished) => return Ok(Some(false)),
                Err(_) => break,
            }
        }
        Ok(None)
    }
}
