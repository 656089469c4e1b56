//! Cuts a table to about a screen, however many forced switches it has.

use super::draft::{Draft, Weight, append};
use std::cmp::Reverse;

/// Counts a row's further lines too.
const MOST_LINES: usize = 20;

#[derive(Default)]
pub struct LeftOut {
    pub steps: usize,
    pub switches: usize,
}

pub fn shorten(drafts: &mut Vec<Draft>) -> LeftOut {
    let start = start_of_the_end(drafts);
    let anchors: Vec<usize> = (start..drafts.len()).filter(|index| drafts[*index].weight >= Weight::Forced).collect();
    let distance = |index: usize| {
        anchors.iter().map(|anchor| anchor.abs_diff(index)).min().unwrap_or(usize::MAX).min(drafts.len() - index)
    };
    // Machinery is worth a row only where its thread was held back.
    let is_beside_own_row = |index: usize| {
        let neighbours = [index.checked_sub(1), Some(index + 1)].into_iter().flatten().filter_map(|at| drafts.get(at));
        drafts[index].machinery.is_some()
            && neighbours.into_iter().any(|other| other.row.thread == drafts[index].row.thread && other.row.held)
    };
    let is_eligible = |index: &usize| *index >= start || drafts[*index].weight == Weight::Deciding;
    let mut by_worth: Vec<usize> = (0..drafts.len()).filter(is_eligible).collect();
    by_worth.sort_by_cached_key(|index| (Reverse(drafts[*index].weight), distance(*index)));
    let (mut is_kept, mut lines) = (vec![false; drafts.len()], 0);
    for index in by_worth {
        let weight = drafts[index].weight;
        lines += drafts[index].lines();
        is_kept[index] = weight >= Weight::Forced
            || lines <= MOST_LINES && (weight != Weight::Machinery || is_beside_own_row(index));
    }
    let mut left_out = LeftOut::default();
    for (draft, is_kept) in std::mem::take(drafts).into_iter().zip(is_kept) {
        if is_kept {
            append(drafts, draft);
        } else {
            left_out.steps += draft.steps;
            left_out.switches += usize::from(draft.row.held);
        }
    }
    left_out
}

/// Zero if all that was forced fits. Otherwise only the end is shown, with room for the steps between its switches.
fn start_of_the_end(drafts: &[Draft]) -> usize {
    let forced = || drafts.iter().enumerate().filter(|(_, draft)| draft.weight >= Weight::Forced);
    if forced().map(|(_, draft)| draft.lines()).sum::<usize>() <= MOST_LINES {
        return 0;
    }
    let mut lines = 0;
    let first_too_many = forced().rfind(|(_, draft)| {
        lines += draft.lines();
        lines > MOST_LINES / 2
    });
    first_too_many.map_or(0, |(index, _)| index + 1)
}
