//! The sites of the project's own code at which some rounds synchronised.

use crate::debuginfo::{DebugInfo, Owner};
use crate::model::{Callers, Flavor, Mutant, Mutation, Site};
use crate::plan::{Job, Plan};
use crate::round::test_code_of;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Sites {
    /// Those that synchronise, and those that call what does.
    pub reached: BTreeMap<Site, Reached>,
    pub mutations: BTreeMap<Mutant, Mutation>,
}

#[derive(Clone, Default)]
pub struct Reached {
    pub function: String,
    pub has_met: bool,
    /// Threads ought to meet there. That is not so of a drop, or of a library's look at a setting such as a log level.
    pub is_telling: bool,
}

impl Sites {
    /// All the callers have to be of the job's binary.
    pub fn read(plan: &Plan, job: &Job, searches: &[&Callers], debug: &mut DebugInfo) -> Self {
        let names = plan.siblings(job).iter().map(|job| job.name.clone()).collect();
        let test_code = test_code_of(job, names, Flavor::Explore, debug);
        let met: BTreeSet<u64> = searches.iter().flat_map(|callers| &callers.met).copied().collect();
        let mut sites = Self::default();
        for (key, caller) in searches.iter().flat_map(|callers| &callers.stacks) {
            let Some(callee) = debug.callee_in(&caller.stack).filter(|callee| !callee.is_bookkeeping()) else {
                continue;
            };
            let is_telling = !callee.is_a_drop() && (!caller.only_loads || callee.is_an_atomic());
            for code in debug.calls_at(&caller.stack).outside_system().filter(|code| code.owner == Owner::Project) {
                let Some(location) = code.frame.location.clone() else { continue };
                let new = || Reached { function: code.frame.function.clone(), ..Reached::default() };
                let reached = sites.reached.entry(Site { location, column: code.column }).or_insert_with(new);
                reached.has_met |= met.contains(key);
                reached.is_telling |= is_telling;
            }
            let Some(location) = callee.caller.frame.location.clone() else { continue };
            for change in caller.changes.iter().filter(|change| callee.allows(**change, caller.is_libcs)) {
                let mutant =
                    Mutant { site: Site { location: location.clone(), column: callee.caller.column }, change: *change };
                let mutation =
                    sites.mutations.entry(mutant.clone()).or_insert(Mutation { mutant, calls: BTreeSet::new() });
                mutation.calls.insert(callee.call.clone());
            }
        }
        sites.reached.retain(|site, Reached { function, .. }| {
            !test_code.contains(function, Some(&site.location)) && !is_a_static_initialiser(function)
        });
        sites.mutations.retain(|mutant, _| sites.reached.contains_key(&mutant.site));
        sites
    }
}

/// C++ compilers write these, and they run before there is a second thread.
fn is_a_static_initialiser(function: &str) -> bool {
    ["_GLOBAL__sub_I_", "__static_initialization_and_destruction", "__cxx_global_var_init"]
        .iter()
        .any(|name| function.starts_with(name))
}
