//! Joins the reports of a run's shards, or refuses to: a verdict over part of the tests would be a false green.

use super::{Report, VERSION};
use crate::error::{Error, Result};
use crate::model::{Gap, Location, NotChecked, Unshared, Verdict};
use crate::plan::Shard;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// `version_of` gives the format that the report says it has.
pub(super) fn parse<T: DeserializeOwned>(path: &Path, version_of: fn(&T) -> u32) -> Result<T> {
    let fault = |message: String| Error::Usage(format!("{}: {message}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| fault(error.to_string()))?;
    let report = serde_json::from_slice(&bytes).map_err(|error| {
        fault(format!(
            "{} ({error})",
            if error.is_eof() { "the report is cut off" } else { "this is not a racehorse report" }
        ))
    })?;
    match version_of(&report) {
        VERSION => Ok(report),
        other => Err(fault(format!("this racehorse reads reports of version {VERSION}, not {other}"))),
    }
}

pub fn read(path: &Path) -> Result<Report> {
    let mut report = parse(path, |report: &Report| report.version)?;
    // The stored flag can only add a failure. It alone tells a strict `xpass` from a harmless one.
    for test in &mut report.tests {
        test.fails_gate |= matches!(test.verdict, Verdict::Error | Verdict::Broken | Verdict::Race | Verdict::Conflict);
        test.fails_gate |= !test.denied.is_empty();
    }
    Ok(report)
}

/// Succeeds if these are all the shards of one run, and gives the first.
pub(super) fn check_shards<'a>(parts: impl Iterator<Item = (&'a PathBuf, &'a Option<Shard>)>) -> Result<&'a Shard> {
    let mut shards: Vec<(&Path, &Shard)> = Vec::new();
    for (path, shard) in parts {
        let fault = |message: String| Err(Error::Usage(format!("{} {message}", path.display())));
        let Some(shard) = shard else {
            return fault("is no shard: it was made without --partition".to_owned());
        };
        let (first_path, first) = shards.first().copied().unwrap_or((path, shard));
        let differences = [
            ("number of shards", shard.count != first.count),
            ("set of tests", shard.ids != first.ids),
            ("settings, suites or commit", shard.settings != first.settings),
        ];
        if let Some((what, _)) = differences.iter().find(|(_, differs)| *differs) {
            return fault(format!("is from another run than {}: they differ in their {what}", first_path.display()));
        } else if let Some((twin, _)) = shards.iter().find(|(_, other)| other.index == shard.index) {
            return fault(format!(
                "repeats shard {}/{}, which {} already is",
                shard.index,
                shard.count,
                twin.display()
            ));
        }
        shards.push((path, shard));
    }
    let Some((_, expected)) = shards.first().copied() else {
        return Err(Error::Usage("no report was given".to_owned()));
    };
    if let Some(missing) = (1..=expected.count).find(|index| shards.iter().all(|(_, shard)| shard.index != *index)) {
        return Err(Error::Usage(format!("shard {missing}/{} is missing", expected.count)));
    }
    Ok(expected)
}

pub fn merge(mut reports: Vec<(PathBuf, Report)>) -> Result<Report> {
    if let [(_, Report { shard: None, .. })] = &reports[..] {
        return Ok(reports.remove(0).1);
    }
    let ids = reports.iter().flat_map(|(_, report)| &report.tests).map(|test| &*test.id);
    if check_shards(reports.iter().map(|(path, report)| (path, &report.shard)))?.ids != Shard::digest_of_ids(ids) {
        return Err(Error::Usage(
            "the shards do not hold each of the run's tests once; a report was cut or edited".to_owned(),
        ));
    }
    let mut whole = Report { version: VERSION, seed: reports[0].1.seed, ..Report::default() };
    for (path, report) in reports.iter().filter(|(_, report)| report.seed != whole.seed) {
        whole.warnings.push(format!("the tests of {} ran with seed {}", path.display(), report.seed));
    }
    reports.into_iter().for_each(|(_, report)| whole.absorb(report));
    whole.tests.sort_by(|a, b| a.id.cmp(&b.id));
    whole.remove_repeats();
    Ok(whole)
}

impl Report {
    /// Adds the results of other tests of the same run.
    pub fn absorb(&mut self, other: Self) {
        self.tests.extend(other.tests);
        self.not_checked.extend(other.not_checked);
        self.warnings.extend(other.warnings);
        self.tests_that_could_pair += other.tests_that_could_pair;
        self.absorb_unshared(other.unshared, other.shared_functions, other.shared_lines);
        for used in other.suppressions {
            match self
                .suppressions
                .iter_mut()
                .find(|known| (&known.suite, &known.pattern) == (&used.suite, &used.pattern))
            {
                Some(known) => known.hits += used.hits,
                None => self.suppressions.push(used),
            }
        }
    }

    /// A line is unshared only if it is so in every part of the run that reached it.
    fn absorb_unshared(&mut self, unshared: Vec<Unshared>, functions: BTreeSet<Location>, lines: BTreeSet<Location>) {
        self.shared_functions.extend(functions);
        self.shared_lines.extend(lines);
        for function in unshared {
            match self.unshared.iter_mut().find(|known| known.location == function.location) {
                Some(known) if known.reached == function.reached => known.lines.extend(function.lines),
                Some(known) if function.reached => *known = function,
                Some(_) => {}
                None => self.unshared.push(function),
            }
        }
        self.unshared.retain_mut(|Unshared { location, lines, reached, .. }| {
            lines.retain(|line| !self.shared_lines.contains(&Location { line: *line, ..location.clone() }));
            match (*reached, lines.is_empty()) {
                (false, _) => return !self.shared_functions.contains(location),
                (true, true) => self.shared_functions.insert(location.clone()),
                (true, false) => self.shared_functions.remove(location),
            };
            !lines.is_empty()
        });
    }

    pub fn remove_repeats(&mut self) {
        // Gaps of a whole build come first, and the order does not depend on the shards.
        let gap = |item: &NotChecked| serde_json::from_value::<Gap>(item.code.clone().into()).ok();
        self.not_checked.sort_by_cached_key(|item| (gap(item), item.clone()));
        // Two suites may list one gap. It fails the gate if either denies it.
        self.not_checked.dedup_by(|repeat, kept| {
            let is_repeat = (&repeat.what, &repeat.reason, &repeat.code) == (&kept.what, &kept.reason, &kept.code);
            kept.denied |= is_repeat && repeat.denied;
            is_repeat
        });
        let mut warnings = BTreeSet::new();
        self.warnings.retain(|warning| warnings.insert(warning.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::options::Partition;
    use crate::report::TestResult;
    use proptest::prelude::*;

    fn shards(ids: &BTreeSet<String>, count: u32) -> Vec<(PathBuf, Report)> {
        let report = |index| {
            let own = ids.iter().filter(|id| Partition { index, count }.takes(id));
            let shard = Shard {
                index,
                count,
                ids: Shard::digest_of_ids(ids.iter().map(String::as_str)),
                settings: String::new(),
                has_work: true,
            };
            Report {
                tests: own.map(|id| TestResult { id: id.clone(), ..TestResult::default() }).collect(),
                shard: Some(shard),
                ..Report::default()
            }
        };
        (1..=count).map(|index| (PathBuf::from(format!("{index}.json")), report(index))).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded_properties())]

        #[test]
        fn shards_in_any_order_merge_into_each_test_once(ids in proptest::collection::btree_set("[a-z]{1,6}", 0..40), count in 1..9u32, turn: u8) {
            let mut shards = shards(&ids, count);
            shards.rotate_left(usize::from(turn) % count as usize);
            prop_assert!(merge(shards).unwrap().tests.iter().map(|test| &test.id).eq(&ids));
        }

        #[test]
        fn any_loss_is_refused(ids in proptest::collection::btree_set("[a-z]{1,6}", 1..40), count in 2..9u32, which: proptest::sample::Index) {
            let mut without_a_shard = shards(&ids, count);
            without_a_shard.remove(which.index(count as usize));
            prop_assert!(merge(without_a_shard).is_err());
            let mut without_a_test = shards(&ids, count);
            without_a_test.iter_mut().find_map(|(_, report)| report.tests.pop());
            prop_assert!(merge(without_a_test).is_err());
        }
    }
}
