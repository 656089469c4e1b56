//! Says which code is a job's test, and not what it tests.

use crate::debuginfo::{DebugInfo, Owner, TestCode};
use crate::model::Flavor;
use crate::plan::{Group, Job};

/// `names` are those of the tests that count.
pub fn test_code_of(job: &Job, names: Vec<String>, flavor: Flavor, debug: &mut DebugInfo) -> TestCode {
    let case = job.location.as_ref().filter(|_| job.has_copies_in_a_program());
    TestCode::new(job.group.target.test_crate.clone(), names, native_test_files(&job.group, flavor, debug))
        .with_case_at(case)
}

/// A C or C++ file is test code if it exports only tests and hooks, and the code under test is elsewhere.
fn native_test_files(group: &Group, flavor: Flavor, debug: &mut DebugInfo) -> Vec<String> {
    let Some(library) = group.binary(flavor).and_then(|binary| binary.library) else {
        return Vec::new();
    };
    let exported = debug.exported_functions(&library);
    let of_the_project = exported.iter().filter(|(_, file)| Owner::of_source(file) == Owner::Project);
    let (tests, others): (Vec<_>, Vec<_>) = of_the_project.partition(|(name, _)| group.test_symbols.contains(name));
    let links_one = group.origin.links_code_under_test();
    if others.is_empty() && !links_one {
        return Vec::new();
    }
    let files = tests.into_iter().map(|(_, file)| file.clone());
    files.filter(|file| others.iter().all(|(_, other)| *other != file)).collect()
}
