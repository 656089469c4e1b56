//! What a whole run left unexercised: functions that never met a second thread, and tests that could meet each other.

use super::Checked;
use super::sites::{Reached, Sites};
use crate::debuginfo::{DebugInfo, Function, Functions};
use crate::model::{Location, Site, Unshared};
use crate::plan::{Job, Plan};
use std::collections::{BTreeMap, BTreeSet};

/// The report holds the text of so many functions, and so many lines of each.
const MOST_EXCERPTS: usize = 200;
const MOST_EXCERPT_LINES: u32 = 40;

/// The project's functions that synchronise.
#[derive(Default)]
pub struct Synchronising {
    /// Those that most need a test come first.
    pub unshared: Vec<Unshared>,
    /// Where the others are.
    pub shared: BTreeSet<Location>,
    /// The lines whose sites have all met another thread.
    pub shared_lines: BTreeSet<Location>,
    /// The function of each site that was reached.
    pub owners: BTreeMap<Site, String>,
    /// The files of all these functions.
    pub files: BTreeSet<String>,
}

/// Each function with its sites that were reached.
#[derive(Default)]
struct Tally {
    functions: Functions,
    seen: BTreeMap<Location, (Function, Vec<(Site, Reached)>)>,
}

/// Empty where `explore` did not run. Unless the run `has_every_test`, a function that none reached is left out.
pub fn synchronising(plan: &Plan, results: &[(usize, Checked)], has_every_test: bool) -> Synchronising {
    let mut by_group: BTreeMap<usize, (&Job, Vec<_>)> = BTreeMap::new();
    for (index, checked) in
        results.iter().filter(|(_, checked)| !checked.callers.is_empty() || checked.survey.is_some())
    {
        let job = &plan.jobs[*index];
        by_group.entry(job.group.number).or_insert((job, Vec::new())).1.extend(&checked.callers);
    }
    let mut tally = Tally::default();
    for (job, _) in by_group.values() {
        let own = job.group.origin.packages().iter().filter(|package| package.name == job.group.target.source);
        own.flat_map(|package| &package.library).for_each(|(name, root)| tally.functions.add_crate(name, root));
    }
    for (file, functions) in tally.functions.0.iter().filter(|_| has_every_test) {
        for function in functions.iter().filter(|function| !function.synchronises_at.is_empty()) {
            tally
                .seen
                .insert(Location { file: file.clone(), line: function.first_line }, (function.clone(), Vec::new()));
        }
    }
    let mut debug = DebugInfo::default();
    let read: Vec<_> = by_group.values().map(|(job, searches)| Sites::read(plan, job, searches, &mut debug)).collect();
    let surveyed = results.iter().filter_map(|(_, checked)| Some(&checked.survey.as_ref()?.sites));
    let mut all: BTreeMap<&Site, Reached> = BTreeMap::new();
    for (site, reached) in read.iter().chain(surveyed).flat_map(|sites| &sites.reached) {
        let known = all.entry(site).or_insert_with(|| reached.clone());
        known.has_met |= reached.has_met;
        known.is_telling |= reached.is_telling;
    }
    all.into_iter().for_each(|(site, reached)| tally.note(site, reached));
    tally.finish()
}

impl Tally {
    fn note(&mut self, site: &Site, reached: Reached) {
        let (at, symbol) = (&site.location, &reached.function);
        let in_source = at.file.ends_with(".rs").then(|| self.functions.at(&at.file, at.line)).flatten().cloned();
        // For C, and for a function that a macro wrote, only the lines that were seen are known. They come in order.
        let function = in_source.unwrap_or_else(|| {
            let path = symbol.split("::{{closure}}").next().unwrap_or(symbol);
            let known = self.seen.iter().find(|(place, (known, _))| place.file == at.file && known.path == path);
            let first_line = known.map_or(at.line, |(place, _)| place.line);
            Function::between(path, first_line, at.line)
        });
        if function.is_test_code {
            return;
        }
        let (place, last_line) = (Location { file: at.file.clone(), line: function.first_line }, function.last_line);
        let (known, sites) = self.seen.entry(place).or_insert((function, Vec::new()));
        known.last_line = known.last_line.max(last_line);
        sites.push((site.clone(), reached));
    }

    fn finish(self) -> Synchronising {
        let (mut all, mut left) = (Synchronising::default(), Vec::new());
        for (location, (mut function, sites)) in self.seen {
            all.files.insert(location.file.clone());
            let has_met = sites.iter().any(|(_, reached)| reached.has_met);
            let lonely = sites.iter().filter(|(_, reached)| !reached.has_met && (reached.is_telling || !has_met));
            if !sites.is_empty() {
                function.synchronises_at = lonely.map(|(site, _)| site.location.line).collect();
            }
            for (site, _) in &sites {
                all.owners.insert(site.clone(), function.path.clone());
                all.shared_lines
                    .extend((!function.synchronises_at.contains(&site.location.line)).then(|| site.location.clone()));
            }
            match function.synchronises_at.is_empty() {
                true => _ = all.shared.insert(location),
                false => left.push((location, function, !sites.is_empty(), has_met)),
            }
        }
        left.sort_by_key(|(_, function, reached, has_met)| (!function.shares_self, *has_met, !reached));
        let mut files: BTreeMap<String, String> = BTreeMap::new();
        for (location, function, reached, _) in left {
            let mut source = String::new();
            if all.unshared.len() < MOST_EXCERPTS {
                let read = |file: &String| std::fs::read_to_string(file).unwrap_or_default();
                let lines = files.entry(location.file.clone()).or_insert_with_key(read).lines();
                let length = (function.last_line + 1).saturating_sub(location.line).min(MOST_EXCERPT_LINES);
                source = lines.skip(location.line as usize - 1).take(length as usize).collect::<Vec<_>>().join("\n");
            }
            all.unshared.push(Unshared {
                function: function.path,
                location,
                lines: function.synchronises_at,
                reached,
                source,
            });
        }
        all
    }
}

/// How many tests touch something that another test of their binary changes, and were never run beside it.
pub fn tests_that_could_pair(plan: &Plan, results: &[(usize, Checked)]) -> usize {
    let mut users: BTreeMap<_, (Vec<usize>, bool)> = BTreeMap::new();
    for (index, checked) in results.iter().filter(|(index, _)| !plan.jobs[*index].settings.pairs) {
        for (object, touch) in checked.footprint.iter().flat_map(|footprint| &footprint.touches) {
            let (tests, is_written) = users.entry((plan.jobs[*index].group.number, object)).or_default();
            tests.push(*index);
            *is_written |= touch.writes;
        }
    }
    let contested = users.values().filter(|(tests, is_written)| *is_written && tests.len() > 1);
    contested.flat_map(|(tests, _)| tests).collect::<BTreeSet<_>>().len()
}
