//! Which flavors a plan needs, and building them side by side.

use super::options::Effort;
use super::origin::SuiteSource;
use super::{Group, Plan, Settings};
use crate::error::{Error, Result};
use crate::model::{Engine, Flavor, Gap, NotChecked};
use crate::source::{self, Built, Origin, Target};
use crate::suite::Tuning;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// Builds of origins, told apart by address.
pub struct Builds(Vec<(Arc<dyn Origin>, Flavor, Result<Built>)>);

impl Builds {
    pub fn make(wanted: impl IntoIterator<Item = (Arc<dyn Origin>, Flavor)>) -> Self {
        let mut seen = HashSet::new();
        let distinct: Vec<_> = wanted
            .into_iter()
            .filter(|(origin, flavor)| seen.insert((Arc::as_ptr(origin).cast::<()>(), *flavor)))
            .collect();
        Self(
            distinct
                .into_par_iter()
                .map(|(origin, flavor)| (Arc::clone(&origin), flavor, source::build(&*origin, flavor)))
                .collect(),
        )
    }

    pub fn get(&self, origin: &Arc<dyn Origin>, flavor: Flavor) -> Option<&Result<Built>> {
        self.0
            .iter()
            .find(|(other, built, _)| Arc::ptr_eq(origin, other) && *built == flavor)
            .map(|(.., result)| result)
    }
}

impl Plan {
    /// Makes the instrumented builds that these tests need. What cannot be built is listed as not checked, unless
    /// its engine was asked for by name, or nothing would be left to check.
    pub fn build_for(&mut self, selected: &[usize]) -> Result<()> {
        let needs = self.needs(selected);
        let origin_of = |group: usize| &self.jobs[group].group.origin;
        for ((group, engine), is_required) in &needs {
            if let Some(obstacle) = origin_of(*group).obstacle(*engine).filter(|_| *is_required) {
                return Err(cannot_run(*engine, &origin_of(*group).name(), &obstacle));
            }
        }
        let possible = needs.keys().filter(|(group, engine)| origin_of(*group).obstacle(*engine).is_none());
        let builds = Builds::make(possible.map(|(group, engine)| (Arc::clone(origin_of(*group)), engine.flavor())));
        let mut instrumented: BTreeMap<usize, Target> = BTreeMap::new();
        for ((number, engine), is_required) in needs {
            let group = Arc::clone(&self.jobs[number].group);
            if let Some(target) = self.instrumented_target(&group, engine, is_required, &builds)? {
                let known = instrumented.entry(number).or_default();
                known.binaries.extend(target.binaries.clone());
                known.has_unseen_code |= target.has_unseen_code;
                known.has_unseen_ordering |= target.has_unseen_ordering;
                let explored = target.binaries.get(&Flavor::Explore).filter(|_| !target.has_unseen_ordering);
                if let Some(gap) = explored.and_then(|binary| source::gap_in_shared_libraries(binary, &target.source)) {
                    known.has_unseen_ordering = true;
                    self.leave_unchecked(&group.suite, &group.source, [gap]);
                }
            }
        }
        instrumented.into_iter().for_each(|(number, target)| _ = self.jobs[number].group.instrumented.set(target));
        self.take_copies_from_unknown_cases(selected);
        self.skip_what_was_not_built(selected)
    }

    /// Only its footprint tells whether a framework's case can have copies.
    fn take_copies_from_unknown_cases(&mut self, selected: &[usize]) {
        for index in selected {
            let job = &mut self.jobs[*index];
            if job.skip_reason().is_none() && job.has_copies_in_a_program() && !job.group.has(Flavor::Explore) {
                (job.settings.threads, job.settings.runs) = (1, 1);
                let what = format!("copies of the tests in {}", job.group.target.name);
                let reason = "telling which of them can have copies needs the `explore` build";
                let group = Arc::clone(&job.group);
                self.leave_unchecked(&group.suite, &group.source, [NotChecked::new(Gap::OneCopy, what, reason)]);
            }
        }
    }

    /// For each group and instrumented engine, whether the run cannot do without it.
    fn needs(&self, selected: &[usize]) -> BTreeMap<(usize, Engine), bool> {
        let mut needs = BTreeMap::new();
        for job in selected.iter().map(|index| &self.jobs[*index]).filter(|job| job.skip_reason().is_none()) {
            let Settings { engines, engines_are_named, pairs, .. } = &job.settings;
            // Footprints come from the `explore` build, whichever engine then uses them.
            let wants_one = engines.contains(&Engine::Threads) || *pairs || job.has_copies_in_a_program();
            let for_footprints = wants_one.then_some((Engine::Explore, false));
            let named = engines
                .iter()
                .filter(|engine| engine.flavor().is_instrumented())
                .map(|engine| (*engine, *engines_are_named));
            for (engine, is_required) in named.chain(for_footprints) {
                *needs.entry((job.group.number, engine)).or_default() |= is_required;
            }
        }
        needs
    }

    /// The group's target in the engine's flavor. If there is none, `not_checked` says why.
    fn instrumented_target<'a>(
        &mut self,
        group: &Group,
        engine: Engine,
        is_required: bool,
        builds: &'a Builds,
    ) -> Result<Option<&'a Target>> {
        let Group { origin, target: own, .. } = group;
        let of_origin = format!("schedules and shared state of {} (the explore engine)", origin.name());
        let (what, reason) = match builds.get(origin, engine.flavor()) {
            Some(Err(error)) if is_required || crate::interrupt::reason().is_some() => return Err(error.clone()),
            Some(Err(error)) => (of_origin, error.to_string()),
            None => (of_origin, origin.obstacle(engine).unwrap_or_default()),
            Some(Ok(built)) => {
                self.leave_unchecked(&group.suite, &group.source, built.not_checked.clone());
                let is_own = |source: &String, name: &String| (source, name) == (&own.source, &own.name);
                if let Some(target) = built.targets.iter().find(|target| target.is(own)) {
                    return Ok(Some(target));
                }
                let target = format!("target {} of {}", own.name, own.source);
                let reason = match built.refused.iter().find(|refused| is_own(&refused.source, &refused.name)) {
                    Some(refused) if is_required => return Err(cannot_run(engine, &target, &refused.reason)),
                    Some(refused) => &refused.reason,
                    None if own.program.is_some() => "that build lacks some of its tests",
                    None => "cargo builds it for the host only",
                };
                (format!("{target} under {engine}"), reason.to_owned())
            }
        };
        self.leave_unchecked(&group.suite, &group.source, [NotChecked::new(Gap::EngineUnavailable, what, reason)]);
        Ok(None)
    }

    /// One odd target costs only itself. But a run must not pass because all of its targets were odd.
    fn skip_what_was_not_built(&mut self, selected: &[usize]) -> Result<()> {
        let is_of = |gap: Gap, entry: &NotChecked| entry.code == gap.to_string();
        let mut lost_all = self.jobs.iter().all(|job| job.skip_reason().is_some() && !job.is_unaffected)
            && self.not_checked.iter().any(|entry| is_of(Gap::UnbuildableTarget, entry));
        for index in selected {
            let job = &mut self.jobs[*index];
            let is_built = |engine: &Engine| *engine == Engine::Loom || job.group.has(engine.flavor());
            if job.skip_reason().is_none() && !job.settings.engines.iter().any(is_built) {
                job.skip = Some("its target cannot be built for any of its engines".to_owned());
                lost_all = true;
            }
        }
        if !lost_all || selected.iter().any(|index| self.jobs[*index].skip_reason().is_none()) {
            return Ok(());
        }
        let is_a_cause =
            |entry: &&NotChecked| is_of(Gap::UnbuildableTarget, entry) || is_of(Gap::EngineUnavailable, entry);
        let causes =
            self.not_checked.iter().filter(is_a_cause).map(|entry| format!("\n{}: {}", entry.what, entry.reason));
        Err(Error::Setup(format!("no test is left that can be stressed{}", causes.collect::<String>())))
    }
}

fn cannot_run(engine: Engine, what: &str, reason: &str) -> Error {
    Error::Setup(format!("the {engine} engine cannot run on {what}: {reason}"))
}

/// The builds whose tests can differ.
pub fn listing_flavors(entry: &SuiteSource, effort: &Effort) -> impl Iterator<Item = Flavor> + use<> {
    let usual = entry.source.tuning().or(&entry.suite.keys.tuning());
    let tunings: Vec<Tuning> =
        entry.suite.keys.overrides.iter().map(|entry| entry.tuning().or(&usual)).chain([usual.clone()]).collect();
    let engines: Vec<Engine> =
        tunings.iter().flat_map(|tuning| Settings::new(&effort.tuning().or(tuning), false).engines).collect();
    let is_plain_only = !entry.origin.has_loom_build();
    let plain = is_plain_only || engines.iter().any(|engine| *engine != Engine::Loom);
    [plain.then_some(Flavor::Plain), (!is_plain_only && engines.contains(&Engine::Loom)).then_some(Flavor::Loom)]
        .into_iter()
        .flatten()
}
