//! Turns CTest's entries into targets: one for each program, or for each case of a framework that we know.

use super::codemodel::{self, Codemodel};
use super::ctest::{Entry, Listing};
use super::executable::{self, Symbols};
use super::tree::Tree;
use super::unseen::Inspector;
use crate::error::Result;
use crate::launcher::Binary;
use crate::model::{Flavor, Gap, NotChecked};
use crate::source::program::framework::Case;
use crate::source::program::{Framework, OWN_THREADS_ONLY, Program, googletest};
use crate::source::{Built, Listed, Target};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

type Variables = Vec<(OsString, Option<OsString>)>;

/// What all the tests of one program have in common.
struct Executable {
    symbols: Symbols,
    /// By name. They are listed with no arguments, for the entries that name one.
    cases: HashMap<String, Case>,
    /// For GoogleTest.
    adapter: Option<Result<Variables, String>>,
    has_unseen_code: bool,
    has_unseen_ordering: bool,
}

pub struct Collector<'a> {
    model: &'a Codemodel,
    tree: &'a Tree<'a>,
    listing: &'a Listing,
    flavor: Flavor,
    inspector: Inspector<'a>,
    /// By the name of CMake's target.
    executables: HashMap<&'a str, Rc<Executable>>,
    /// By source file.
    expects_failures: HashMap<String, bool>,
    /// How often a target's name has come with a case's.
    repeats: HashMap<(String, String), u32>,
    not_checked: BTreeSet<NotChecked>,
    targets: Vec<Target>,
}

/// The target that builds the program of an entry.
pub fn maker<'a>(model: &'a Codemodel, entry: &Entry) -> Option<&'a codemodel::Target> {
    let program = Path::new(entry.command.first()?).canonicalize().ok()?;
    let find = |is_it: &dyn Fn(&Path) -> bool| model.targets.iter().find(|target| target.program().is_some_and(is_it));
    // A program with a version is a link to the file that has it in its name.
    find(&|made| made == program).or_else(|| find(&|made| made.canonicalize().is_ok_and(|made| made == program)))
}

impl<'a> Collector<'a> {
    pub fn collect(model: &'a Codemodel, tree: &'a Tree, listing: &'a Listing, flavor: Flavor) -> Result<Built> {
        let mut collector = Self {
            model,
            tree,
            listing,
            flavor,
            executables: HashMap::new(),
            inspector: Inspector::new(model, tree, flavor)?,
            expects_failures: HashMap::new(),
            repeats: HashMap::new(),
            not_checked: BTreeSet::new(),
            targets: Vec::new(),
        };
        listing.tests.iter().try_for_each(|entry| collector.add_entry(entry))?;
        Ok(Built {
            targets: collector.targets,
            not_checked: collector.not_checked.into_iter().collect(),
            ..Built::default()
        })
    }

    /// For what is the same in every flavor.
    fn leave_out(&mut self, gap: Gap, what: String, reason: &str) {
        if self.flavor == Flavor::Plain {
            self.not_checked.insert(NotChecked::new(gap, what, reason));
        }
    }

    fn add_entry(&mut self, entry: &Entry) -> Result<()> {
        let what = format!("the test {} of {}", entry.name, self.model.name);
        let Some(target) = maker(self.model, entry) else {
            match entry.command.first() {
                None => self.leave_out(Gap::UnbuildableTarget, what, "CTest cannot find its program"),
                Some(_) if entry.is_a_fixture() => {}
                Some(program) => {
                    let reason = format!("it runs {program}, which is a script or a program from outside the project");
                    self.leave_out(Gap::OutsideProgram, what, &reason);
                }
            }
            return Ok(());
        };
        let binary = Binary {
            flavor: self.flavor,
            program: entry.command[0].clone().into(),
            arguments: entry.command[1..].to_vec(),
            library: None,
            directory: self.tree.folder.join(entry.directory().unwrap_or_default()),
            environment: entry.environment(),
        };
        let executable = self.executable(target, &binary);
        if !executable.symbols.has_runtime {
            self.leave_out(
                Gap::UnbuildableTarget,
                what,
                "its program cannot hold racehorse's runtime, as a static one cannot",
            );
            return Ok(());
        }
        let program = Program { framework: executable.symbols.framework, ..self.listing.program(entry)? };
        let is_missing = |file: &String| program.before.is_empty() && !binary.directory.join(file).exists();
        if let Some(file) = entry.list("REQUIRED_FILES").into_iter().find(is_missing) {
            self.leave_out(Gap::UnbuildableTarget, what, &format!("it requires {file}, which does not exist"));
            return Ok(());
        }
        let names = program.framework.map(|framework| framework.names_in(&binary.arguments)).unwrap_or_default();
        if let Some(case) = names.iter().find_map(|name| executable.cases.get(name)) {
            let case = case.as_selected_by(&binary.arguments, program.framework);
            self.add_test(entry, &target.name, &entry.name, Some(&case), &executable, binary, program);
            return Ok(());
        }
        let is_whole = program.is_judged_whole() || entry.is_a_fixture() || entry.is("DISABLED");
        match program.framework.filter(|_| !is_whole).and_then(|framework| framework.cases(&binary)) {
            Some(cases) if !cases.is_empty() => {
                for case in &cases {
                    self.add_test(
                        entry,
                        &entry.name,
                        &case.name,
                        Some(case),
                        &executable,
                        binary.clone(),
                        program.clone(),
                    );
                }
            }
            _ => self.add_test(entry, &target.name, &entry.name, None, &executable, binary, program),
        }
        Ok(())
    }

    #[expect(clippy::too_many_arguments, reason = "a struct for them would have this one use")]
    fn add_test(
        &mut self,
        entry: &Entry,
        target_name: &str,
        name: &str,
        case: Option<&Case>,
        executable: &Executable,
        mut binary: Binary,
        mut program: Program,
    ) {
        let ignored = if entry.is_a_fixture() {
            Some("it is part of a fixture, and runs as it is for the tests that require that")
        } else if entry.is("DISABLED") || case.is_some_and(|case| case.is_disabled) {
            Some("it is disabled")
        } else {
            None
        };
        match self.variables_for_copies(case, executable, &program) {
            Ok(variables) => {
                binary.environment.extend(variables);
                program.has_copies = true;
            }
            Err(_) if ignored.is_some() => {}
            Err((Some(file), reason)) => {
                self.leave_out(Gap::OneCopy, format!("copies of the tests in {file}"), &reason)
            }
            Err((None, reason)) => {
                self.leave_out(Gap::OneCopy, format!("copies of the tests in {target_name}"), &reason)
            }
        }
        if let Some((case, framework)) = case.zip(program.framework) {
            binary.arguments = framework.arguments_for(case, &binary.arguments, program.has_patterns());
            // A shard might not have the case.
            binary.environment.extend(["GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX"].map(|name| (name.into(), None)));
        }
        // CTest's name for a case can hold the address of a parameter, which differs between flavors.
        let symbol = case.map_or(name, |case| &case.name).to_owned();
        let repeat = self.repeats.entry((target_name.to_owned(), symbol.clone())).or_default();
        *repeat += 1;
        let number = if *repeat == 1 { String::new() } else { format!(" #{repeat}") };
        let test = Listed {
            name: if name == symbol { format!("{name}{number}") } else { name.to_owned() },
            location: case.and_then(|case| case.location.clone()).or_else(|| self.listing.location(entry)),
            symbol: Some(symbol.clone()),
            ignored: ignored.map(str::to_owned),
            flavors: vec![Flavor::Plain],
            ..Listed::default()
        };
        self.targets.push(Target {
            source: self.model.name.clone(),
            name: target_name.to_owned(),
            case: symbol + &number,
            root: self.tree.source().to_owned(),
            binaries: [(self.flavor, binary)].into(),
            tests: vec![test],
            program: Some(program),
            has_unseen_code: executable.has_unseen_code,
            has_unseen_ordering: executable.has_unseen_ordering,
            ..Target::default()
        });
    }

    /// Or else why there are no copies, with the source file if the reason lies in that.
    fn variables_for_copies(
        &mut self,
        case: Option<&Case>,
        executable: &Executable,
        program: &Program,
    ) -> Result<Variables, (Option<String>, String)> {
        let (Some(case), Some(adapter), false) = (case, &executable.adapter, program.is_judged_whole()) else {
            return Err((None, OWN_THREADS_ONLY.to_owned()));
        };
        let file = case.location.as_ref().map(|location| location.file.clone()).unwrap_or_default();
        let known = self.expects_failures.entry(file.clone());
        if *known.or_insert_with_key(|file| googletest::expects_failures_on_all_threads(file)) {
            return Err((Some(file), "one of them expects a failure on all threads".to_owned()));
        }
        adapter.clone().map_err(|reason| (None, reason))
    }

    fn executable(&mut self, target: &'a codemodel::Target, binary: &Binary) -> Rc<Executable> {
        if let Some(known) = self.executables.get(&*target.name) {
            return Rc::clone(known);
        }
        let symbols = Symbols::of(&binary.program);
        let framework = symbols.framework.filter(|_| symbols.has_runtime);
        let cases =
            framework.and_then(|framework| framework.cases(&Binary { arguments: Vec::new(), ..binary.clone() }));
        let adapter = || executable::adapt(self.model, target, &symbols, binary);
        let adapter = (framework == Some(Framework::GoogleTest)).then(adapter);
        let gaps = self.inspector.gaps_in(target);
        let has = |gap: Gap| gaps.iter().any(|found| found.code == gap.to_string());
        let executable = Rc::new(Executable {
            cases: cases.into_iter().flatten().map(|case| (case.name.clone(), case)).collect(),
            has_unseen_code: has(Gap::UnseenCode),
            has_unseen_ordering: has(Gap::UnseenOrdering),
            symbols,
            adapter,
        });
        self.not_checked.extend(gaps);
        self.executables.insert(&target.name, Rc::clone(&executable));
        executable
    }
}
