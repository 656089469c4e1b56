//! Leaves out calls of the kit's scenario, until each that is left is needed.

use super::Shrinker;
use crate::ledger::Purpose;
use crate::model::{Shape, Stop};
use crate::protocol::Scenario;
use crate::round::Setup;

const ROUNDS_PER_SCENARIO: u64 = 150;
/// The whole scenario is known to fail, so it is worth more.
const ROUNDS_FOR_THE_WHOLE: u64 = 10 * ROUNDS_PER_SCENARIO;
/// From more than these, calls are also left out two at a time, since a push may need its pop.
const FEW_CALLS: usize = 3;
/// A scenario can be large although it needs every call. Then so many other failing ones are tried.
const MOST_OTHER_SCENARIOS: u32 = 4;

impl Shrinker<'_, '_> {
    pub(super) fn drop_calls(&mut self) -> Result<(), Stop> {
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
    fn drop_calls_of_its_scenario(&mut self) -> Result<Option<usize>, Stop> {
        let observation = self.lab.run(&self.best, Purpose::Examine(&[self.id]))?;
        let Some((seed, calls)) = observation.kit.scenario else { return Ok(None) };
        // Its round ran others before it.
        if !self.fails_without(seed, 0, ROUNDS_FOR_THE_WHOLE)? {
            return Ok(Some(calls as usize));
        }
        // Each call is a bit. One that was needed goes to the back, for another try once others have gone.
        let mut left: Vec<u64> = (0..calls.min(u64::BITS)).rev().map(|index| 1 << index).collect();
        let (mut omitted, mut needed) = (0, 0);
        while needed < left.len() {
            let call = left.remove(0);
            if self.fails_without(seed, omitted | call, ROUNDS_PER_SCENARIO)? {
                (omitted, needed) = (omitted | call, 0);
                continue;
            }
            left.push(call);
            needed += 1;
            if needed == left.len() && left.len() > FEW_CALLS {
                let Some(pair) = self.needless_pair(seed, omitted, &left)? else { break };
                left.retain(|call| call & pair == 0);
                (omitted, needed) = (omitted | pair, 0);
            }
        }
        Ok(Some(left.len()))
    }

    fn needless_pair(&mut self, seed: u64, omitted: u64, left: &[u64]) -> Result<Option<u64>, Stop> {
        for (index, one) in left.iter().enumerate() {
            for other in &left[..index] {
                if self.fails_without(seed, omitted | one | other, ROUNDS_PER_SCENARIO)? {
                    return Ok(Some(one | other));
                }
            }
        }
        Ok(None)
    }

    fn fails_without(&mut self, seed: u64, omitted: u64, rounds: u64) -> Result<bool, Stop> {
        let scenario = Some(Scenario::Given { seed, omitted });
        // Without a call that comes late, the old schedule still fits.
        let same_schedule = Setup { scenario, shape: Shape::ONCE, ..self.best.clone() };
        let observation = self.lab.run(&super::reusing(&same_schedule), Purpose::Examine(&[self.id]))?;
        if self.is_good(&observation) {
            self.best = same_schedule;
            return Ok(true);
        }
        self.finds_it_in(&mut self.search_of(Shape::ONCE).of_scenario(scenario), rounds, |_| true)
    }
}
