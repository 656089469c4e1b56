//! Lists the kit's scenarios, smallest first.
//!
//! A call counts one towards a scenario's size, and one more for each argument that comes before its own in the test's
//! list. So every pattern of operations is tried on the first arguments before it is tried on later ones.

use crate::protocol::kit::{Call, Part, SMALL_ARGUMENTS, SMALL_CALLS, SMALL_OPERATIONS, Space};
use std::ops::RangeInclusive;

/// The size of two calls with their first arguments.
const SMALLEST: usize = 2;
const _: () = assert!(SMALL_CALLS - SMALLEST < SMALL_ARGUMENTS);

fn size_of(calls: &[Call]) -> usize {
    calls.iter().map(|call| 1 + call.argument).sum()
}

/// The scenarios that any of a test's checks allows. Of two that differ only in the order of their threads, it gives
/// one. With many operations there are very many, so it makes each when it is asked for.
pub fn in_order(spaces: Vec<Space>, sizes: RangeInclusive<usize>) -> impl Iterator<Item = Vec<Call>> + Send {
    let operations = spaces.iter().map(|space| space.operations.len()).max().unwrap_or(0).min(SMALL_OPERATIONS);
    let arguments = spaces.iter().flat_map(|space| &space.operations).map(|operation| operation.arguments).max();
    let patterns = sizes.flat_map(patterns_of);
    let patterns = patterns.filter(move |pattern| pattern.iter().all(|call| Some(call.argument) < arguments));
    let scenarios = patterns.flat_map(move |pattern| {
        tuples(pattern.len(), operations).map(move |operations| {
            pattern.iter().zip(operations).map(|(call, operation)| Call { operation, ..*call }).collect::<Vec<_>>()
        })
    });
    scenarios.filter(move |calls| spaces.iter().any(|space| space.holds(calls)) && has_its_threads_in_order(calls))
}

/// The parts and the arguments of the scenarios of this size, with their operations left at zero.
fn patterns_of(size: usize) -> Vec<Vec<Call>> {
    let mut patterns = Vec::new();
    for length in (SMALLEST..=size).rev() {
        for parts in layouts_of(length) {
            for arguments in tuples(length, size - length + 1) {
                let calls = parts.iter().zip(arguments).map(|(&part, argument)| Call { part, operation: 0, argument });
                patterns.push(calls.collect::<Vec<_>>());
            }
        }
    }
    patterns.retain(|calls| size_of(calls) == size);
    patterns
}

/// The ways to deal out so many calls. Those with fewer calls on the threads have fewer schedules, and come first.
fn layouts_of(length: usize) -> Vec<Vec<Part>> {
    let mut layouts = Vec::new();
    for concurrent in SMALLEST..=length {
        for threads in 2..=concurrent {
            let fits = |counts: &Vec<usize>| counts.iter().sum::<usize>() == concurrent && !counts.contains(&0);
            for counts in tuples(threads, concurrent).filter(fits).filter(|counts| counts.iter().rev().is_sorted()) {
                for after in 0..=length - concurrent {
                    let mut parts = vec![Part::Before; length - concurrent - after];
                    for (thread, count) in counts.iter().enumerate() {
                        parts.extend(vec![Part::Thread(thread); *count]);
                    }
                    parts.extend(vec![Part::After; after]);
                    layouts.push(parts);
                }
            }
        }
    }
    layouts
}

/// Every list of `length` numbers below `base`.
fn tuples(length: usize, base: usize) -> impl Iterator<Item = Vec<usize>> + Send {
    let digits = move |number: usize| (0..length as u32).rev().map(|place| number / base.pow(place) % base).collect();
    (0..base.pow(length as u32)).map(digits)
}

/// Threads with more calls come first already. Those with as many have to be sorted by their calls.
fn has_its_threads_in_order(calls: &[Call]) -> bool {
    let key = |calls: &[Call]| {
        (std::cmp::Reverse(calls.len()), Vec::from_iter(calls.iter().map(|call| (call.operation, call.argument))))
    };
    let parts = calls.chunk_by(|one, next| one.part == next.part);
    parts.filter(|calls| matches!(calls[0].part, Part::Thread(_))).map(key).is_sorted()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::kit::{Operation, Size, calls_of, seed_of};
    use std::collections::BTreeSet;

    const SIZE: Size = Size { before: 3, threads: 3, calls: 3, after: 2 };

    fn space(size: Size, operations: &[(usize, bool)]) -> Space {
        let operations = operations.iter().map(|&(arguments, may_wait)| Operation { arguments, may_wait });
        Space { size, operations: operations.collect() }
    }

    /// The calls before, the threads' calls in a fixed order, and the calls after.
    type Essence = (Vec<(usize, usize)>, Vec<Vec<(usize, usize)>>, Vec<(usize, usize)>);

    fn essence(calls: &[Call]) -> Essence {
        let of =
            |part| calls.iter().filter(|call| call.part == part).map(|call| (call.operation, call.argument)).collect();
        let threads = (0..calls.len()).map(|thread| of(Part::Thread(thread)));
        let mut threads: Vec<Vec<_>> = threads.filter(|calls: &Vec<_>| !calls.is_empty()).collect();
        threads.sort();
        (of(Part::Before), threads, of(Part::After))
    }

    /// Adds every possible call to every part, for as long as the size allows.
    fn brute_force(space: &Space, calls: &mut Vec<Call>, found: &mut BTreeSet<Essence>) {
        if size_of(calls) > SMALL_CALLS || !space.holds(calls) {
            return;
        } else if essence(calls).1.len() > 1 {
            found.insert(essence(calls));
        }
        let parts = [Part::Before, Part::Thread(0), Part::Thread(1), Part::Thread(2), Part::After];
        let last = calls.last().map_or(Part::Before, |call| call.part);
        for part in parts.into_iter().filter(|part| *part >= last) {
            for (operation, kind) in space.operations.iter().enumerate() {
                for argument in 0..kind.arguments {
                    calls.push(Call { part, operation, argument });
                    brute_force(space, calls, found);
                    calls.pop();
                }
            }
        }
    }

    #[test]
    fn each_scenario_comes_once_and_smaller_ones_first() {
        for space in [
            space(SIZE, &[(3, false), (1, false)]),
            space(SIZE, &[(2, false), (1, true)]),
            space(Size { before: 0, threads: 2, calls: 2, after: 1 }, &[(9, false), (1, false), (1, false)]),
        ] {
            let (listed, mut expected) =
                (Vec::from_iter(in_order(vec![space.clone()], 0..=SMALL_CALLS)), BTreeSet::new());
            brute_force(&space, &mut Vec::new(), &mut expected);
            assert_eq!(listed.len(), expected.len());
            assert_eq!(BTreeSet::from_iter(listed.iter().map(|calls| essence(calls))), expected);
            assert!(listed.iter().map(|calls| size_of(calls)).is_sorted());
            assert!(listed.iter().all(|calls| calls_of(seed_of(calls)).as_ref() == Some(calls)));
            assert_eq!(Space::from_text(&space.to_text()), Some(space));
        }
    }

    #[test]
    fn operations_that_a_seed_has_no_room_for_are_left_to_be_drawn() {
        let pairs = in_order(vec![space(SIZE, &[(1, false); 100])], 2..=2);
        let seeds: BTreeSet<u64> = pairs.map(|calls| seed_of(&calls)).collect();
        assert_eq!(seeds.len(), SMALL_OPERATIONS * (SMALL_OPERATIONS + 1) / 2);
    }
}
