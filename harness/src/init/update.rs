//! `init --update`: narrows, adds and drops the entries of existing suites.
//!
//! An entry changes only if this run checked every test that it is for. A narrowed entry keeps all its keys and gains
//! more, so it never covers what it did not cover before.

use super::census::{Census, lacks_a_detector};
use super::entries::{self, literal};
use super::survey::{self, Survey, was_checked};
use crate::check::Checked;
use crate::error::{Error, Result};
use crate::model::{Engine, Flavor, Verdict};
use crate::plan::options::{Effort, Filter, Selection};
use crate::plan::{Job, Plan};
use crate::report::files;
use crate::status;
use crate::suite::edit::{self, Changes, Pairs};
use crate::suite::values::{Day, Pattern};
use crate::suite::{Suite, Xfail};
use crate::text::{count, short_path};
use crate::verdict::covers;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

/// Another platform, profile or set of features may have the test, and no build here can show that none does.
const NOT_IN_THIS_BUILD: &str = "another build may have its test; this one has none, so delete it if the test is gone";

pub fn run(selection: &Selection, effort: &Effort, filter: &Filter) -> Result<()> {
    let mut plan = Plan::list(selection, effort)?;
    if plan.suites.iter().all(|suite| suite.path.is_none()) {
        return Err(Error::Usage("there is no suite to update; `init` without --update writes one".to_owned()));
    }
    let (selected, _) = plan.select(filter);
    let survey = survey::run(&mut plan, &selected)?;
    let mut outcome = Ok(());
    for suite in &plan.suites {
        let Some(path) = &suite.path else {
            status::say("warning", "some packages have no suite; `init -p PACKAGE` writes one");
            continue;
        };
        let mut update = Update::new(suite, Census::new(path, selection), &plan, &survey);
        update.revise_entries();
        update.add_entries();
        // One suite that cannot be edited is no reason to waste the run on the others.
        outcome = outcome.and(update.write(path));
    }
    outcome
}

struct Update<'a> {
    suite: &'a Suite,
    census: Census<'a>,
    /// The suite's tests in this run's plan, each with its result if it was selected.
    tests: Vec<(&'a Job, Option<&'a Checked>)>,
    skip: Changes,
    xfail: Changes,
    /// Each with its verb. They are printed once they are true.
    remarks: Vec<(&'static str, String)>,
}

impl<'a> Update<'a> {
    fn new(suite: &'a Arc<Suite>, census: Census<'a>, plan: &'a Plan, survey: &'a Survey) -> Self {
        let own = plan.jobs.iter().enumerate().filter(|(_, job)| Arc::ptr_eq(&job.group.suite, suite));
        let tests = own.map(|(index, job)| (job, survey.get(&index))).collect();
        Self { suite, census, tests, skip: Changes::default(), xfail: Changes::default(), remarks: Vec::new() }
    }

    fn revise_entries(&mut self) {
        let suite = self.suite;
        let file = suite.path.as_deref().map(short_path).unwrap_or_default();
        let [skip_lines, xfail_lines] = ["skip", "xfail"].map(|list| edit::lines_of_entries(&suite.text, list));
        let place = |lines: &[usize], index| lines.get(index).map_or(file.clone(), |line| format!("{file}:{line}"));
        for (index, entry) in suite.keys.skip.iter().enumerate() {
            if !self.tests.iter().any(|(job, _)| job.is_matched_by(&entry.test)) && self.census.has_none(&entry.test) {
                let what = format!("{}: `{}`", place(&skip_lines, index), entry.test.text);
                self.remarks.push(("Kept", format!("{what}, since {NOT_IN_THIS_BUILD}")));
            }
        }
        for (index, entry) in suite.keys.xfail.iter().enumerate() {
            let what = format!("{}: `{}`", place(&xfail_lines, index), entry.test.text);
            let copies = match self.revise(entry) {
                Revision::Unchanged => None,
                Revision::Unchecked(why) => {
                    self.remarks.push(("Kept", format!("{what}, since {why}")));
                    None
                }
                Revision::Dropped => {
                    self.remarks.push(("Dropped", format!("{what} no longer fails that way")));
                    Some(Vec::new())
                }
                Revision::Narrowed(copies) => {
                    self.remarks.push(("Narrowed", format!("{what} to {}", count(copies.len(), "failure"))));
                    Some(copies)
                }
            };
            if entry.has_expired(Day::today()) && !copies.as_ref().is_some_and(Vec::is_empty) {
                self.remarks.push(("warning", format!("{what} has expired; fix the failure, or move its `until`")));
            }
            self.xfail.replaced.extend(copies.map(|copies| (index, copies)));
        }
    }

    fn revise(&self, entry: &Xfail) -> Revision {
        let tests: Vec<_> = self.tests.iter().filter(|(job, _)| job.is_matched_by(&entry.test)).collect();
        let shows = |test: &Checked| entries::failures(test).any(|finding| covers(entry, finding));
        if !entry.is_broad() && tests.iter().any(|(_, test)| test.is_some_and(shows)) {
            return Revision::Unchanged;
        } else if tests.is_empty() && self.census.has_none(&entry.test) {
            return Revision::Unchecked(NOT_IN_THIS_BUILD.to_owned());
        }
        let mut copies = BTreeSet::new();
        for (job, test) in &tests {
            let Some(test) = test.filter(|test| was_checked(test)) else {
                return Revision::Unchecked(format!("{} was not checked", job.id));
            };
            if !shows(test) && !was_searched(job, test, entry) {
                return Revision::Unchecked(format!("the search of {} was not made in full", job.id));
            }
            let covered = entries::failures(test).filter(|finding| covers(entry, finding));
            for mut keys in entries::xfails("", covered) {
                keys.retain(|(key, _)| lacks(entry, key));
                if tests.len() > 1 || !entry.test.is_plain() && entry.test.text != Pattern::escape(self.name_of(job)) {
                    keys.insert(0, ("test", literal(self.name_of(job))));
                }
                copies.insert(keys);
            }
        }
        if copies.iter().any(Vec::is_empty) {
            // Its failure has no place, so nothing would make it narrower.
            return Revision::Unchanged;
        }
        let Some(listed) = self.census.jobs().filter(|_| !tests.is_empty()) else {
            return Revision::Unchecked("it may be for a test that was not run".to_owned());
        };
        for listed in listed.iter().filter(|job| job.is_matched_by(&entry.test)) {
            if !tests.iter().any(|(job, _)| job.id == listed.id && !lacks_a_detector(job, listed)) {
                return Revision::Unchecked(format!(
                    "this run's flags or features left out {}, or an engine of it",
                    listed.id
                ));
            }
        }
        if copies.is_empty() && tests.iter().all(|(job, _)| is_open_ended(&entry.test, job)) {
            Revision::Unchecked("it may also be for tests of another build, though none here fails that way".to_owned())
        } else if copies.is_empty() {
            Revision::Dropped
        } else {
            Revision::Narrowed(Vec::from_iter(copies))
        }
    }

    /// An expired entry counts as covering its failure: a new one would lift the deadline.
    fn add_entries(&mut self) {
        let file = self.suite.path.as_deref().map(short_path).unwrap_or_default();
        for (job, test) in self.tests.clone() {
            let Some(test) = test else { continue };
            if test.result.verdict == Verdict::Error {
                self.remarks.push(("warning", format!("{} could not be checked, which fails the gate", job.id)));
                continue;
            }
            let new: Vec<_> = entries::failures(test)
                .filter(|finding| !job.xfails.iter().any(|entry| covers(entry, finding)))
                .collect();
            if new.is_empty() {
                continue;
            }
            let name = self.name_of(job);
            let (skips, xfails) = entries::for_findings(name, new);
            for (list, added) in [("skip", &skips), ("xfail", &xfails)] {
                let says = |keys: &Pairs| format!("{file}: `{name}` to {list}, as {}", edit::flow_map(&keys[1..]));
                self.remarks.extend(added.iter().map(|keys| ("Added", says(keys))));
            }
            self.skip.added.extend(skips);
            self.xfail.added.extend(xfails);
        }
    }

    /// Its name if no other test of the suite has that, or else its id.
    fn name_of(&self, job: &'a Job) -> &'a str {
        let mut jobs = self.tests.iter().map(|(job, _)| *job).chain(self.census.jobs().unwrap_or_default());
        if jobs.any(|other| other.name == job.name && other.id != job.id) { &job.id } else { &job.name }
    }

    fn write(&self, path: &Path) -> Result<()> {
        let refuse = |why: String| Error::Usage(format!("{} cannot be edited: {why}", short_path(path)));
        let before = std::fs::read_to_string(path).map_err(|error| refuse(error.to_string()))?;
        if before.trim_start_matches('\u{feff}') != self.suite.text {
            return Err(refuse("it changed while the tests ran; try again".to_owned()));
        }
        let after = edit::edit(&self.without_stale_headlines(&before), "xfail", &self.xfail).map_err(refuse)?;
        let after = edit::edit(&after, "skip", &self.skip).map_err(refuse)?;
        if after != before {
            files::replace(path, |out| out.write_all(after.as_bytes()))?;
        }
        for (verb, remark) in &self.remarks {
            status::say(verb, remark);
        }
        match after == before {
            true => status::say("Unchanged", &format!("{} is up to date", short_path(path))),
            false => status::say("Edited", &short_path(path)),
        }
        Ok(())
    }

    /// `init` puts a comment such as `# race: MESSAGE` above a test's entries. It goes with the last of them.
    fn without_stale_headlines(&self, text: &str) -> String {
        let (entries, starts) = (&self.suite.keys.xfail, edit::lines_of_entries(&self.suite.text, "xfail"));
        let is_dropped = |index: usize| self.xfail.replaced.get(&index).is_some_and(Vec::is_empty);
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        for (index, start) in starts.into_iter().enumerate().filter(|(index, start)| *start > 1 && is_dropped(*index)) {
            let is_headline = |verdict: &Verdict| lines[start - 2].starts_with(&format!("  # {verdict}: "));
            let mut of_the_test =
                (index..entries.len()).take_while(|other| entries[*other].test.text == entries[index].test.text);
            if [Verdict::Race, Verdict::Conflict, Verdict::Broken].iter().any(is_headline)
                && lines[start - 1].starts_with("  - { test: \"")
                && of_the_test.all(is_dropped)
            {
                lines[start - 2] = "";
            }
        }
        lines.concat()
    }
}

enum Revision {
    Unchanged,
    /// With the reason why this run cannot tell.
    Unchecked(String),
    Dropped,
    /// The keys to set in each copy of the entry.
    Narrowed(Vec<Pairs>),
}

/// Whether the pattern matches this test through a wildcard, as it would others.
fn is_open_ended(pattern: &Pattern, job: &Job) -> bool {
    pattern.text.contains(['*', '?']) && [&job.name, &job.id].iter().all(|name| pattern.text != Pattern::escape(name))
}

/// Whether the entry's failure had a fair chance to show. A test that fails alone gets no engine, for instance.
fn was_searched(job: &Job, test: &Checked, entry: &Xfail) -> bool {
    let has_run =
        |engine: &Engine| *engine == Engine::Loom || test.result.engines.iter().any(|run| run.name == *engine);
    let engines_ran = !job.flavors.contains(&Flavor::Plain) || job.settings.engines.iter().all(has_run);
    let engines_ran = engines_ran && !test.ran_out_of_time;
    let pairs_ran = test.result.pairs.is_some_and(|pairs| pairs.untried == 0);
    // The first runs alone are enough to show a test that is broken.
    (engines_ran || entry.verdict == Some(Verdict::Broken)) && (pairs_ran || entry.with.is_none())
}

/// Whether this is a key that narrows an entry, and the entry does not have it.
fn lacks(entry: &Xfail, key: &str) -> bool {
    match key {
        "with" => entry.with.is_none(),
        "verdict" => entry.verdict.is_none(),
        "kind" => entry.kind.is_none(),
        "at" => entry.at.is_empty(),
        "matches" => entry.matches.is_none(),
        "resource" => entry.resource.is_none(),
        _ => false,
    }
}
