//! From flags and suites to the list of tests, and the builds that the chosen ones need.

mod builds;
mod changed;
mod deny;
mod job;
mod members;
pub mod options;
mod origin;
mod shard;
mod warnings;

use crate::error::Result;
use crate::model::{Engine, Flavor, Gap, NotChecked};
use crate::source::{Built, Listed, Target};
use crate::suite::{Code, Hooks, Source, Suite};
use crate::text::hex_digest;
use builds::{Builds, listing_flavors};
pub use changed::changes_since;
pub use job::{Group, Job, Settings};
use options::{Effort, Filter, Seed, Selection};
pub use origin::Finder;
use origin::SuiteSource;
pub use shard::Shard;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

pub struct Plan {
    /// Every test of every source, with the members of a group side by side.
    pub jobs: Vec<Job>,
    pub suites: Vec<Arc<Suite>>,
    pub not_checked: Vec<NotChecked>,
    pub warnings: Vec<String>,
    pub effort: Effort,
    pub seed: u64,
    /// The commit that `--changed-since` names.
    changed_since: Option<String>,
    picks_tests_by_target: bool,
}

impl Plan {
    /// Builds only what listing needs.
    pub fn list(selection: &Selection, effort: &Effort) -> Result<Self> {
        crate::interrupt::listen();
        let sources = Finder::new(selection).sources()?;
        let builds = Builds::make(
            sources
                .iter()
                .flat_map(|entry| listing_flavors(entry, effort).map(|flavor| (Arc::clone(&entry.origin), flavor))),
        );
        let seed = effort.seed.map_or(0, Seed::draw);
        let mut plan = Self {
            jobs: Vec::new(),
            suites: Vec::new(),
            not_checked: Vec::new(),
            warnings: Vec::new(),
            effort: effort.clone(),
            seed,
            changed_since: None,
            picks_tests_by_target: !selection.tests.is_empty(),
        };
        for entry in &sources {
            if !plan.suites.iter().any(|suite| Arc::ptr_eq(suite, &entry.suite)) {
                plan.suites.push(Arc::clone(&entry.suite));
            }
            plan.add_source(entry, &builds, selection)?;
        }
        // With only some targets built, an entry may be for one of the others.
        let sees_every_test = !selection.picks_targets() && selection.packages.is_empty();
        plan.warnings.extend(
            plan.suites
                .iter()
                .flat_map(|suite| warnings::of_lists(suite, &plan.jobs, sees_every_test))
                .collect::<Vec<_>>(),
        );
        Ok(plan)
    }

    fn add_source(&mut self, entry: &SuiteSource, builds: &Builds, selection: &Selection) -> Result<()> {
        let unmet =
            entry.source.requires.as_ref().and_then(|requires| requires.unmet(|engine| entry.origin.obstacle(engine)));
        let mut built = Built::default();
        for result in listing_flavors(entry, &self.effort).filter_map(|flavor| builds.get(&entry.origin, flavor)) {
            match (result, &unmet) {
                (Ok(flavor), _) => built.absorb(flavor.clone()),
                (Err(error), None) => return Err(error.clone()),
                // What it requires may be just what it needs to build. One entry then stands for its tests.
                (Err(_), Some(_)) => {
                    let target =
                        Arc::new(Target { source: entry.origin.name(), name: "*".to_owned(), ..Target::default() });
                    let group = self.group(
                        entry,
                        &target,
                        BTreeMap::new(),
                        selection,
                        &entry.source.name.as_ref().map_or(target.source.clone(), |name| name.0.clone()),
                    );
                    self.jobs.push(self.job(&group, Listed { name: "*".to_owned(), ..Listed::default() }, unmet));
                    return Ok(());
                }
            }
        }
        self.leave_unchecked(&entry.suite, &entry.source, built.not_checked);
        let targets: Vec<_> = built.targets.into_iter().map(Arc::new).collect();
        if self.wants_pairs(&entry.suite) && targets.iter().any(|target| target.program.is_some()) {
            let what = format!("pairs among the programs of {}", entry.origin.name());
            let gap = NotChecked::new(Gap::OneCopy, what, "each of their tests has a process of its own");
            self.leave_unchecked(&entry.suite, &entry.source, [gap]);
        }
        let taken: HashSet<String> = self.jobs.iter().map(|job| job.id.clone()).collect();
        let mut listed = Vec::new();
        let several_packages = targets.iter().any(|target| target.source != targets[0].source);
        for target in &targets {
            let tests = members::tests(entry, target)?;
            let name = match &entry.source.name {
                Some(name) if several_packages => format!("{}:{}", name.0, target.source),
                Some(name) => name.0.clone(),
                None => target.source.clone(),
            };
            for matrix in combinations(&entry.source) {
                // Two sources may take the same test. The later one's ids are then numbered.
                let names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}#{number}")));
                let mut groups = names.map(|name| self.group(entry, target, matrix.clone(), selection, &name));
                let is_free = |group: &Arc<Group>| {
                    tests.iter().all(|(test, _)| !takes(group, &test.name) || !taken.contains(&group.id_of(&test.name)))
                };
                let group = groups.find(is_free).expect("some number is free");
                listed.extend(tests.iter().map(|(test, _)| [test.name.clone(), group.id_of(&test.name)]));
                for (test, missing) in tests.iter().filter(|(test, _)| takes(&group, &test.name)) {
                    let mut job = self.job(&group, test.clone(), unmet.clone().or(missing.clone()));
                    job.hooks = members::resolve_hooks(entry, &targets, target, job.hooks, &mut self.warnings)?;
                    // A test may exist only under `cfg(loom)`, or only without it.
                    let is_built_for = |engine: &Engine| {
                        job.flavors.contains(if *engine == Engine::Loom { &Flavor::Loom } else { &Flavor::Plain })
                    };
                    if job.skip.is_some()
                        || job.settings.engines.iter().any(is_built_for)
                        || !entry.origin.has_loom_build()
                    {
                        self.jobs.push(job);
                    }
                }
            }
        }
        if !selection.picks_targets() && selection.packages.is_empty() {
            self.warnings.extend(warnings::of_source(entry, &listed));
        }
        Ok(())
    }

    fn wants_pairs(&self, suite: &Suite) -> bool {
        self.effort.pairs.or(suite.keys.pairs).unwrap_or(false)
    }

    fn group(
        &self,
        entry: &SuiteSource,
        target: &Arc<Target>,
        matrix: BTreeMap<String, String>,
        selection: &Selection,
        name: &str,
    ) -> Arc<Group> {
        let suites = if selection.suites.is_empty() { Vec::new() } else { entry.suite.path.iter().cloned().collect() };
        Arc::new(Group {
            number: self.jobs.len(),
            suite: Arc::clone(&entry.suite),
            source: entry.source.clone(),
            source_name: name.to_owned(),
            origin: Arc::clone(&entry.origin),
            target: Arc::clone(target),
            matrix,
            instrumented: OnceLock::new(),
            footprints: OnceLock::new(),
            constructors_change_files: false.into(),
            test_symbols: members::test_symbols(entry, target),
            replay_flags: Selection { suites, ..selection.clone() }.flags(),
        })
    }

    fn job(&self, group: &Arc<Group>, test: Listed, skip: Option<String>) -> Job {
        let (keys, id) = (&group.suite.keys, group.id_of(&test.name));
        let matches = |pattern: &crate::suite::values::Pattern| pattern.matches(&test.name) || pattern.matches(&id);
        let (mut tuning, mut hooks) =
            (group.source.tuning().or(&keys.tuning()), group.source.hooks.clone().unwrap_or_default());
        for entry in keys.overrides.iter().filter(|entry| matches(&entry.test)) {
            tuning = entry.tuning().or(&tuning);
            let mut stronger: Hooks = entry.hooks.clone().unwrap_or_default();
            hooks
                .slots()
                .into_iter()
                .zip(stronger.slots())
                .for_each(|((_, own), (_, stronger))| *own = stronger.take().or(own.take()));
        }
        let skips: Vec<_> = keys.skip.iter().filter(|entry| matches(&entry.test)).collect();
        let listed = skips.iter().find(|entry| entry.with.is_none());
        let codes = group.origin.codes().into_iter();
        let tuning = self.effort.tuning().or(&tuning);
        Job {
            settings: match (&group.target.program, &group.target.generated) {
                (Some(program), _) => Settings::for_program(&tuning, program),
                (_, Some(generated)) => Settings::for_generated(&tuning, generated.calls_of(&test.name)),
                _ => Settings::new(&tuning, self.wants_pairs(&group.suite)),
            },
            skip: listed.map(|entry| entry.reason.as_deref().unwrap_or("on the suite's skip list").to_owned()).or(skip),
            skipped_partners: skips.iter().filter_map(|entry| entry.with.clone()).collect(),
            xfails: keys.xfail.iter().filter(|entry| matches(&entry.test)).map(|entry| entry.0.clone()).collect(),
            deny: self.effort.deny.with(&tuning),
            regressions: (0..keys.regressions.len()).filter(|index| matches(&keys.regressions[*index].test)).collect(),
            passing_codes: codes.filter(|(_, meaning)| *meaning == Code::Pass).map(|(code, _)| code as u64).collect(),
            symbol: test.symbol.unwrap_or_else(|| test.name.clone()),
            name: test.name,
            location: test.location,
            flavors: test.flavors,
            ignored: test.ignored,
            is_unaffected: false,
            group: Arc::clone(group),
            hooks,
            id,
        }
    }

    /// The indexes of the tests to run, and what `merge` needs to know of a shard.
    pub fn select(&self, filter: &Filter) -> (Vec<usize>, Option<Shard>) {
        let mut selected: Vec<_> =
            (0..self.jobs.len()).filter(|index| filter.takes(&self.jobs[*index].name, &self.jobs[*index].id)).collect();
        let shard = filter.partition.map(|partition| {
            let jobs = || selected.iter().map(|index| &self.jobs[*index]);
            let asked: BTreeSet<_> = jobs()
                .map(|job| {
                    format!("{:?}", (&job.id, &job.settings, &job.xfails, &job.deny, job.group.origin.describe()))
                })
                .collect();
            let suites: Vec<_> = self.suites.iter().flat_map(|suite| suite.text.lines()).collect();
            let folders: BTreeSet<_> = jobs().map(|job| &job.group.target.root).collect();
            let commits: BTreeSet<_> =
                folders.into_iter().filter_map(|folder| crate::source::commit_of(folder)).collect();
            Shard {
                index: partition.index,
                count: partition.count,
                ids: Shard::digest_of_ids(jobs().map(|job| &*job.id)),
                settings: hex_digest(&(asked, suites, self.effort.seed, commits, &self.changed_since)),
                has_work: jobs().any(|job| job.skip_reason().is_none() || job.is_unaffected),
            }
        });
        selected.retain(|index| filter.partition.is_none_or(|partition| partition.takes(&self.jobs[*index].id)));
        selected.sort_by_key(|index| self.jobs[*index].regressions.is_empty());
        (selected, shard)
    }

    /// True if no filter has left a test out of a run of so many, or of the run of which this is a shard.
    pub fn has_every_test(&self, selected: usize, shard: Option<&Shard>) -> bool {
        let all = || Shard::digest_of_ids(self.jobs.iter().map(|job| &*job.id));
        !self.picks_tests_by_target && shard.map_or(selected == self.jobs.len(), |shard| shard.ids == all())
    }

    /// The members of a job's group.
    pub fn siblings(&self, job: &Job) -> &[Job] {
        let from_first = &self.jobs[job.group.number..];
        &from_first[..from_first.partition_point(|other| Arc::ptr_eq(&other.group, &job.group))]
    }
}

fn takes(group: &Group, name: &str) -> bool {
    let Source { include, exclude, .. } = &group.source;
    let matches =
        |pattern: &crate::suite::values::Pattern| pattern.matches(name) || pattern.matches(&group.id_of(name));
    (include.is_empty() || include.iter().any(matches)) && !exclude.iter().any(matches)
}

fn combinations(source: &Source) -> Vec<BTreeMap<String, String>> {
    source.matrix.iter().fold(vec![BTreeMap::new()], |partial, (name, values)| {
        let extend = |base: &BTreeMap<_, _>, value: &str| {
            base.clone().into_iter().chain([(name.0.clone(), value.to_owned())]).collect()
        };
        partial.iter().flat_map(|base| values.iter().map(move |value| extend(base, value))).collect()
    })
}
