//! Writes a token's lists as numbers, and its numbers as bytes.

use crate::model::Resource;
use crate::protocol::{Segment, Stall};
use crate::round::Timing;
use std::collections::HashMap;
use std::time::Duration;

/// Of a compressed schedule once it is unpacked: ten for each turn that a round can hold.
const MOST_BYTES: usize = 10 * crate::protocol::MAX_SEGMENTS;

/// A token holds each kind as its place in this list.
pub const SEPARABLE: [Resource; 4] = [Resource::Variable, Resource::WorkingDirectory, Resource::File, Resource::Static];

/// Their count, and then each one's kind, the length of its name, and the name.
pub fn put_resources(resources: &[(Resource, String)], numbers: &mut Vec<u64>) {
    numbers.push(resources.len() as u64);
    for (kind, name) in resources {
        numbers.extend([SEPARABLE.iter().take_while(|known| *known != kind).count() as u64, name.len() as u64]);
        numbers.extend(name.bytes().map(u64::from));
    }
}

pub type Resources = Vec<(Resource, String)>;

pub fn take_resources(numbers: &[u64]) -> Option<(Resources, &[u64])> {
    let ((count, mut rest), mut resources) = (numbers.split_first()?, Vec::new());
    for _ in 0..*count {
        let ([kind, length], after) = rest.split_first_chunk()?;
        let (name, after) = after.split_at_checked(usize::try_from(*length).ok()?)?;
        let name = String::from_utf8(name.iter().map(|byte| *byte as u8).collect()).ok()?;
        resources.push((*SEPARABLE.get(usize::try_from(*kind).ok()?)?, name));
        rest = after;
    }
    Some((resources, rest))
}

/// Seven bits to a byte, lowest first.
pub fn to_bytes(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes
}

pub fn to_numbers(bytes: &[u8]) -> Vec<u64> {
    let numbers = bytes.split_inclusive(|byte| *byte < 0x80);
    numbers.map(|number| number.iter().rfold(0, |high: u64, byte| high << 7 | u64::from(byte & 0x7f))).collect()
}

/// Each turn becomes its thread and how many steps it has, since those repeat in a loop.
pub fn compress(schedule: &[Segment]) -> Vec<u8> {
    let mut steps: HashMap<u16, u64> = HashMap::new();
    let turns = schedule.iter().flat_map(|&Segment { thread, until }| {
        let length = until.map(|until| until.wrapping_sub(steps.insert(thread, until).unwrap_or(0)));
        [thread.into(), until.is_some().into()].into_iter().chain(length)
    });
    miniz_oxide::deflate::compress_to_vec(&to_bytes(turns), 9)
}

pub fn decompress(bytes: &[u8]) -> Option<Vec<Segment>> {
    let mut numbers =
        to_numbers(&miniz_oxide::inflate::decompress_to_vec_with_limit(bytes, MOST_BYTES).ok()?).into_iter();
    let (mut steps, mut schedule) = (HashMap::<u16, u64>::new(), Vec::new());
    while let Some(thread) = numbers.next() {
        let (thread, mut until) = (u16::try_from(thread).ok()?, None);
        if numbers.next()? == 1 {
            let steps = steps.entry(thread).or_default();
            *steps = steps.wrapping_add(numbers.next()?);
            until = Some(*steps);
        }
        schedule.push(Segment { thread, until });
    }
    Some(schedule)
}

/// The short timeout and one, or zero. Then the stall's moment, and unless that is zero its thread and its length. Then
/// the children's seed and one, or zero, and the sites with their count.
pub fn put_timing(timing: &Timing, numbers: &mut Vec<u64>) {
    numbers.push(timing.short_timeout.map_or(0, |time| time.as_nanos() as u64 + 1));
    match timing.stall {
        Some(Stall { thread, moment, nanos }) => numbers.extend([moment, thread.into(), nanos]),
        None => numbers.push(0),
    }
    numbers.push(timing.child_seed.map_or(0, |seed| seed + 1));
    numbers.push(timing.sites_under_test.len() as u64);
    numbers.extend(&timing.sites_under_test);
}

pub fn take_timing(numbers: &[u64]) -> Option<(Timing, &[u64])> {
    let (short_timeout, stall, rest) = match *numbers {
        [short_timeout, 0, ref rest @ ..] => (short_timeout, None, rest),
        [short_timeout, moment, thread, nanos, ref rest @ ..] => {
            (short_timeout, Some(Stall { thread: thread as u16, moment, nanos }), rest)
        }
        _ => return None,
    };
    let ([child_seed, count], rest) = rest.split_first_chunk()?;
    let child_seed = child_seed.checked_sub(1);
    let (sites, rest) = rest.split_at_checked(usize::try_from(*count).ok()?)?;
    let short_timeout = short_timeout.checked_sub(1).map(Duration::from_nanos);
    Some((Timing { short_timeout, stall, child_seed, sites_under_test: sites.to_vec(), ..Timing::default() }, rest))
}
