//! What the engines cannot see in an instrumented program, and in the libraries that the project builds for it.

use super::codemodel::{Codemodel, Target};
use super::tree::Tree;
use crate::debuginfo::{demangle, is_a_frameworks_library};
use crate::error::Result;
use crate::model::{Flavor, Gap, NotChecked};
use crate::source::instrument::{native, unseen_ordering};
use crate::source::library::PARTS_OF_LIBC;
use crate::source::link::interposers::Interposers;
use crate::source::link::{Record, contents};
use crate::source::unseen_library;
use crate::text::count;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// How the names begin of the functions through which the scheduler learns of threads and their order.
const SYNCHRONISING: [&str; 5] = ["pthread_", "sem_", "thrd_", "mtx_", "cnd_"];

pub struct Inspector<'a> {
    model: &'a Codemodel,
    tree: &'a Tree<'a>,
    flavor: Flavor,
    interposers: Option<Interposers>,
    /// What lies in each target itself, by its name.
    known: HashMap<&'a str, Vec<NotChecked>>,
}

impl<'a> Inspector<'a> {
    pub fn new(model: &'a Codemodel, tree: &'a Tree<'a>, flavor: Flavor) -> Result<Self> {
        let interposers =
            if flavor == Flavor::Explore { Some(Interposers::of(&tree.runtime_archive()?)) } else { None };
        Ok(Self { model, tree, flavor, interposers, known: HashMap::new() })
    }

    pub fn gaps_in(&mut self, program: &'a Target) -> BTreeSet<NotChecked> {
        let mut gaps = BTreeSet::new();
        if !self.flavor.is_instrumented() {
            return gaps;
        }
        // Another program is only a tool of the build's, or one that a test starts.
        let is_part = |target: &&Target| target.name == program.name || target.program().is_none();
        for target in self.model.with_dependencies(program).into_iter().filter(is_part) {
            if !self.known.contains_key(&*target.name) && !is_a_frameworks_library(&target.name) {
                let own = [self.prebuilt_libraries(target), self.in_objects(target), self.in_link(target)].concat();
                self.known.insert(&target.name, own);
            }
            gaps.extend(self.known.get(&*target.name).into_iter().flatten().cloned());
        }
        gaps.extend(self.unbound_interposers(program));
        gaps
    }

    /// Those that a target links with, and that no target builds.
    fn prebuilt_libraries(&self, target: &Target) -> Vec<NotChecked> {
        let gap = |word: String| {
            let path = Path::new(&word);
            let file = path.file_name().filter(|_| path.is_absolute() && !self.model.builds(path));
            let name = word.strip_prefix("-l").or_else(|| file?.to_str()?.strip_prefix("lib")?.split('.').next())?;
            let is_ours = name.starts_with("racehorse_") || name.starts_with("rustc");
            let is_known = is_ours || PARTS_OF_LIBC.contains(&name) || is_a_frameworks_library(name);
            (!is_known).then(|| unseen_library(word.trim_start_matches("-l")))
        };
        target.link_words().filter_map(gap).collect()
    }

    /// The linked program cannot be searched for atomic instructions, since the runtime in it has some.
    fn in_objects(&self, target: &Target) -> Vec<NotChecked> {
        let (objects, name) = (target.objects(), format!("the target {}", target.name));
        let mut gaps = Vec::new();
        for object in objects.iter().filter(|object| has_uninstrumented_code(object)) {
            let what = format!("memory accesses in {} of {name}", object.file_stem().unwrap_or_default().display());
            let reason = "it is assembly or another language, or has flags of its own that turn instrumentation off";
            gaps.push(NotChecked::new(Gap::UnseenCode, what, reason));
        }
        if self.flavor == Flavor::Explore {
            gaps.extend(objects.iter().find_map(|object| native::gap_in(object, &name)));
            gaps.extend(objects.iter().find_map(|object| native::unseen_calls(object, &name)));
        }
        gaps
    }

    fn in_link(&self, target: &Target) -> Vec<NotChecked> {
        let Some(binary) = target.linked() else { return Vec::new() };
        let Some(record) = Record::of(&self.tree.records(), binary) else {
            let reason = "racehorse could not follow its link, so it may hold copies of them without instrumentation";
            return vec![NotChecked::new(Gap::UnseenCode, format!("the functions of {}", target.name), reason)];
        };
        let mut gaps = Vec::new();
        if let Some(first) = record.lost.first() {
            let what = format!("memory accesses in {} of {}", count(record.lost.len(), "function"), target.name);
            let reason = format!("it uses a prebuilt library's copy of each, such as `{}`", demangle(first));
            gaps.push(NotChecked::new(Gap::UnseenCode, what, reason));
        }
        if record.is_an_allocator && self.flavor == Flavor::Explore {
            let what = format!("uses of memory that the target {} has freed", target.name);
            gaps.push(NotChecked::new(
                Gap::UnseenCode,
                what,
                "`explore` knows only when glibc's allocator frees a block",
            ));
        }
        for archive in record.archives.iter().filter(|_| self.flavor == Flavor::Explore) {
            let name = archive.file_stem().unwrap_or_default().to_string_lossy();
            if !is_a_frameworks_library(name.trim_start_matches("lib")) {
                gaps.extend(native::gap_in(archive, &archive.to_string_lossy()));
            }
        }
        gaps
    }

    fn unbound_interposers(&self, program: &Target) -> Vec<NotChecked> {
        let Some((interposers, file)) = self.interposers.as_ref().zip(program.program()) else { return Vec::new() };
        let (unbound, name) = (interposers.unbound_in(file), format!("the target {}", program.name));
        let synchronises = |name: &&String| SYNCHRONISING.iter().any(|start| name.starts_with(start));
        let mut gaps = Vec::new();
        for (functions, cause) in [(unbound.hidden, "hides racehorse's"), (unbound.replaced, "has its own")] {
            if let Some(function) = functions.iter().find(synchronises) {
                gaps.push(unseen_ordering(&name, &format!("the program {cause} `{function}`")));
            } else if !functions.is_empty() {
                let what = format!("calls of {} in {name}", functions.join(", "));
                let reason =
                    format!("the program {cause}, so `explore` does not know what they allocate, free or wait for");
                gaps.push(NotChecked::new(Gap::UnseenCode, what, reason));
            }
        }
        gaps
    }
}

/// An object for link-time optimisation counts too: its code is made later, without instrumentation.
fn has_uninstrumented_code(file: &Path) -> bool {
    let mut has_some = false;
    contents::for_each_object(file, |object| {
        let has = |name| object.symbols().any(|symbol| symbol.name() == Ok(name));
        let has_code = object.sections().any(|section| section.kind() == SectionKind::Text && section.size() > 0);
        has_some = (has_code || has("__gnu_lto_slim")) && !has("__tsan_init");
    });
    has_some
}
