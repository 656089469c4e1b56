//! Which tests a suite has, whatever the flags of this run leave out.

use crate::model::{Engine, MemoryModel};
use crate::plan::options::{Effort, Selection};
use crate::plan::{Job, Plan};
use crate::status;
use crate::suite::values::Pattern;
use std::cell::OnceCell;
use std::path::Path;

pub struct Census<'a> {
    suite: &'a Path,
    selection: &'a Selection,
    /// Listing takes builds, so it waits until an entry is about to change. None if the tests are not all known.
    jobs: OnceCell<Option<Vec<Job>>>,
}

impl<'a> Census<'a> {
    pub fn new(suite: &'a Path, selection: &'a Selection) -> Self {
        Self { suite, selection, jobs: OnceCell::new() }
    }

    pub fn jobs(&self) -> Option<&[Job]> {
        self.jobs.get_or_init(|| self.list()).as_deref()
    }

    fn list(&self) -> Option<Vec<Job>> {
        let Selection { doc, workspace, release, locked, offline, .. } = *self.selection;
        let (suites, profile) = (vec![self.suite.to_owned()], self.selection.profile.clone());
        // A suite that was found by its place may be for more than the package that the run began in.
        let beside_suite = self.suite.ancestors().nth(2).map(|home| home.join("Cargo.toml"));
        let beside_suite = beside_suite.filter(|manifest| self.selection.suites.is_empty() && manifest.exists());
        let manifest_path = beside_suite.or(self.selection.manifest_path.clone());
        let whole = Selection {
            suites,
            manifest_path,
            doc,
            workspace,
            release,
            profile,
            locked,
            offline,
            ..Selection::default()
        };
        let mut jobs = match Plan::list(&whole, &Effort::default()) {
            Ok(plan) => plan.jobs,
            Err(error) => {
                status::say("warning", &format!("the suite's other tests are unknown: {error}"));
                return None;
            }
        };
        // Features may exclude each other, so this one need not build.
        if jobs.is_empty() || jobs.iter().any(|job| job.group.origin.cargo_target().is_some()) {
            let plan = Plan::list(&Selection { all_features: true, ..whole }, &Effort::default());
            jobs.extend(plan.into_iter().flat_map(|plan| plan.jobs));
        }
        // This name stands for all the tests of a source that cannot be built here.
        jobs.iter().all(|job| job.name != "*").then_some(jobs)
    }

    /// True if no test has such a name, not even one that the suite's `include` or `exclude` leaves out.
    pub fn has_none(&self, pattern: &Pattern) -> bool {
        let Some(jobs) = self.jobs() else { return false };
        let mut groups = jobs.chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.group, &b.group)).map(|jobs| &jobs[0].group);
        !groups.any(|group| {
            group
                .target
                .tests
                .iter()
                .any(|test| pattern.matches(&test.name) || pattern.matches(&group.id_of(&test.name)))
        }) && !jobs.iter().any(|job| job.is_matched_by(pattern))
    }
}

/// Whether `run` left out something that the suite asks for in `listed`, and that nothing else would see.
pub fn lacks_a_detector(run: &Job, listed: &Job) -> bool {
    let is_left_out = |engine| listed.settings.engines.contains(engine) && !run.settings.engines.contains(engine);
    let (own, asked) = (&run.settings, &listed.settings);
    let lacks_the_model = asked.memory_model == MemoryModel::C11 && own.memory_model != MemoryModel::C11;
    [Engine::Explore, Engine::Tsan, Engine::Loom].iter().any(is_left_out)
        || lacks_the_model
        || asked.tasks && !own.tasks
        || asked.tasks_are_named && !own.tasks_are_named
        || asked.short_timeout > own.short_timeout
}
