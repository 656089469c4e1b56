//! Writes the tests of a crate from the calls that compile, and says which methods none of them calls.

use super::Wishes;
use super::family::{Candidate, Chooser, Family, owner_of};
use super::operation::Operation;
use super::stubs::{self, Stub};
use super::surface::{Export, Function, Surface, without_the_crate};
use super::ty::{PRIVATE, Ty};
use crate::error::{Error, Result};
use crate::model::{Gap, NotChecked};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const IMPORTS: &str = "#[allow(unused_imports)]\nuse racehorse_kit::{Counted, Returned, Wait, by_mut, by_ref, by_value, holding, one_of, rewrite};\n";
/// The name of the test of the functions that stand free.
const FUNCTIONS: &str = "functions";
/// A type may have nothing but such a trait, and still share its state among its clones.
const STREAM_TRAITS: [&str; 4] = ["Read", "Write", "Sink", "Log"];
const LEFT_OUT: &str = "the suite's `api_exclude` leaves it out";

/// For each piece of code that does not compile, the compiler's reason.
pub type Rejected = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Generated {
    /// Those of the crate's public types and functions.
    pub names: Vec<String>,
    pub stubs: Vec<Stub>,
    pub tests: Vec<Test>,
    pub not_checked: Vec<NotChecked>,
    /// Of the types that threads can share or hand over.
    pub methods: usize,
    pub methods_called: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    /// Its type's path, without the crate.
    pub name: String,
    pub function: String,
    /// Of the kit's chain.
    pub links: Vec<String>,
}

impl Generated {
    pub fn calls_of(&self, name: &str) -> u32 {
        let links = self.tests.iter().filter(|test| test.name == name).flat_map(|test| &test.links);
        links.filter(|link| link.starts_with(".op(")).count() as u32
    }

    /// Its file, with each link as a piece of its own.
    pub fn pieces(&self) -> Vec<String> {
        let is_named =
            |stub: &&Stub| self.tests.iter().flat_map(|test| &test.links).any(|link| link.contains(&stub.name));
        let stubs = self.stubs.iter().filter(is_named).map(|stub| format!("\n{}", stub.code));
        [IMPORTS.to_owned()].into_iter().chain(stubs).chain(self.tests.iter().flat_map(Test::pieces)).collect()
    }
}

impl Test {
    fn pieces(&self) -> Vec<String> {
        // The check is a statement of its own, so that an xfail entry for it outlasts a change of the calls.
        let start = format!("\n#[test]\nfn {}() {{\n    let api = racehorse_kit::api()", self.function);
        let links = self.links.iter().map(|link| format!("\n        {link}"));
        [start].into_iter().chain(links).chain([";\n    api.check();\n}\n".to_owned()]).collect()
    }
}

/// All that might become a test.
pub struct Draft {
    surface: Surface,
    /// For each of its functions.
    is_left_out: Vec<bool>,
    pub stubs: Vec<Stub>,
    /// Each with its name and the path of its type, or with why it has none.
    families: Vec<(String, String, Result<Family, String>)>,
}

fn declarations(ty: &Ty) -> [String; 2] {
    [format!(".shared::<{ty}>()"), format!(".owned::<{ty}>()")]
}

/// Plain data and errors have nothing to share, and a type that borrows is used through the call that returns it.
fn is_worth_a_test(surface: &Surface, ty: &Ty) -> bool {
    let is_its = |function: &Function| owner_of(function).is_some_and(|owner| owner.head == ty.head);
    let is_for_streams = |it: &Function| {
        it.of_trait.as_ref().is_some_and(|of| STREAM_TRAITS.iter().any(|name| of.name().ends_with(name)))
    };
    let has_methods = surface
        .functions
        .iter()
        .any(|function| is_its(function) && (is_a_method(surface, function) || is_for_streams(function)));
    let is_a_setting = surface.is_a_setting(ty);
    has_methods && !ty.borrows() && !is_a_setting && !surface.has("Copy", ty) && !surface.has("Error", ty)
}

/// It can be made with none of the crate's other types, so it is no guard or view of one.
fn stands_alone(surface: &Surface, ty: &Ty) -> bool {
    let is_plain = |input: &Ty| !surface.defines(input) && !surface.defines(&input.inner());
    surface.functions.iter().any(|it| it.output.head == ty.head && it.inputs.iter().all(|(_, input)| is_plain(input)))
}

/// As opposed to one that a trait of another crate's asks for.
fn is_a_method(surface: &Surface, function: &Function) -> bool {
    function
        .of_trait
        .as_ref()
        .is_none_or(|of| surface.traits.contains_key(of.path()) && !of.path().starts_with(PRIVATE))
}

impl Draft {
    pub fn new(mut surface: Surface, wishes: &Wishes) -> Self {
        let stubs = stubs::add_to(&mut surface);
        let is_left_out: Vec<_> =
            surface.functions.iter().map(|function| wishes.leaves_out(&surface.labels_of(function))).collect();
        let named = |ty: &Ty, name: &str| {
            surface.exports.iter().any(|export| export.ty.head == ty.head && without_the_crate(&export.path) == name)
        };
        let constructors = |ty: &Ty| {
            wishes.constructors.iter().filter(|(name, _)| named(ty, name)).map(|(_, code)| code.clone()).collect()
        };
        let chooser =
            Chooser { surface: &surface, is_left_out: &|index| is_left_out[index], constructors: &constructors };
        let mut exports: Vec<&Export> = surface.exports.iter().collect();
        // An alias names the arguments that users have, and often has the shorter path.
        exports.sort_by_key(|export| (export.path.matches("::").count(), export.path == export.ty.path()));
        let (mut families, mut tested) = (Vec::new(), Vec::new());
        for export in exports {
            let subjects = match &export.ty {
                ty if surface.defines(ty) && is_worth_a_test(&surface, ty) => chooser.subjects(export),
                ty if ty.borrows() && stands_alone(&surface, ty) => {
                    Err("it has a lifetime, so threads cannot be given one".to_owned())
                }
                ty if surface.defines(ty) || !ty.std_name().is_empty() || ty.borrows() => continue,
                ty if ty.path().is_empty() && *ty != Ty::unknown() => continue,
                _ => Err("another crate defines it; run `--api` there".to_owned()),
            };
            if !subjects.as_ref().is_ok_and(|subjects| subjects.iter().all(|subject| tested.contains(subject))) {
                tested.extend(subjects.iter().flatten().cloned());
                let family = subjects.map(|subjects| chooser.family(subjects));
                families.push((without_the_crate(&export.path).to_owned(), export.ty.path().to_owned(), family));
            }
        }
        families.push((FUNCTIONS.to_owned(), String::new(), Ok(chooser.family(Vec::new()))));
        Self { surface, is_left_out, stubs, families }
    }

    /// Every link that some test might have.
    pub fn links(&self) -> BTreeSet<String> {
        let families = || self.families.iter().flat_map(|(_, _, family)| family);
        let ways =
            families().flat_map(|family| &family.candidates).flat_map(|candidate| candidate.ways.iter().flatten());
        ways.map(Operation::code).chain(families().flat_map(|family| &family.types).flat_map(declarations)).collect()
    }

    pub fn finish(&self, package: &str, rejected: &Rejected) -> Result<Generated> {
        let types = self.surface.exports.iter().map(|export| without_the_crate(&export.path).to_owned());
        let names =
            types.chain(self.surface.functions.iter().flat_map(|function| self.surface.labels_of(function))).collect();
        let mut generated = Generated { names, stubs: self.stubs.clone(), ..Generated::default() };
        let mut calls = Calls::default();
        let (mut shareable, mut tested) = (BTreeMap::new(), BTreeSet::new());
        for (name, path, family) in &self.families {
            let family = match family {
                Ok(family) => family,
                Err(reason) => {
                    generated.not_checked.push(NotChecked::new(Gap::NotCalled, format!("{name} of {package}"), reason));
                    continue;
                }
            };
            let declaration = |ty: &Ty| declarations(ty).into_iter().find(|link| !rejected.contains_key(link));
            let is_bound_to_a_thread =
                |ty: &Ty| rejected.get(&declarations(ty)[1]).is_some_and(|why| why.contains("between threads"));
            if !family.subjects.is_empty() && family.subjects.iter().all(is_bound_to_a_thread) {
                continue;
            }
            shareable.entry(path).or_insert((name, family));
            let (operations, made) = calls.choose(family, rejected, name)?;
            let subjects: Vec<_> =
                family.subjects.iter().filter(|ty| made.contains(ty) && declaration(ty).is_some()).collect();
            if subjects.is_empty() && operations.iter().all(|it| it.needs().next().is_some() || !it.gives().is_empty())
            {
                continue;
            }
            tested.insert(path);
            let abouts = subjects.iter().map(|ty| format!(".about::<{ty}>()"));
            let in_arcs = subjects.iter().map(|ty| (*ty).clone().in_an_arc()).filter(|ty| made.contains(&ty));
            let abouts = abouts.chain(in_arcs.map(|ty| format!(".about::<{ty}>()")));
            let declared = family.types.iter().filter(|ty| made.contains(ty)).filter_map(declaration);
            let links = abouts.chain(declared).chain(operations.iter().map(|operation| operation.code())).collect();
            calls.note_called(family, rejected, &made);
            let function = function_name(name, &generated.tests);
            generated.tests.push(Test { name: name.clone(), function, links });
        }
        for (name, family) in shareable.iter().filter(|(path, _)| !tested.contains(*path)).map(|(_, it)| it) {
            let gap = |ty| NotChecked::new(Gap::NotCalled, format!("{name} of {package}"), cannot_make(ty));
            generated.not_checked.extend(family.subjects.first().map(gap));
        }
        let types = shareable.keys().map(|path| (*path, path.is_empty() || tested.contains(path))).collect();
        self.list_the_uncalled(&mut generated, package, &types, &calls);
        Ok(generated)
    }

    /// `shareable` says of each such type whether its methods are listed one by one.
    fn list_the_uncalled(
        &self,
        generated: &mut Generated,
        package: &str,
        shareable: &BTreeMap<&String, bool>,
        calls: &Calls,
    ) {
        // A method that several `impl`s have, one for each kind of number say, counts once.
        let mut methods: BTreeMap<String, (Option<&str>, bool)> = BTreeMap::new();
        for (index, function) in self.surface.functions.iter().enumerate() {
            let owner = owner_of(function).map(|owner| owner.path().to_owned()).unwrap_or_default();
            let counts = is_a_method(&self.surface, function) && function.owner.is_some() != owner.is_empty();
            let Some(is_listed) = shareable.get(&owner).filter(|_| counts) else { continue };
            let reason =
                calls.obstacles.get(&index).map_or("the test has its type with other arguments", String::as_str);
            let reason = if self.is_left_out[index] { LEFT_OUT } else { reason };
            let (known, _) = methods.entry(function.label()).or_insert((Some(reason), *is_listed));
            *known = known.filter(|_| !calls.called.contains(&index));
        }
        generated.methods = methods.len();
        generated.methods_called = methods.values().filter(|(reason, _)| reason.is_none()).count();
        for (label, (reason, is_listed)) in methods {
            let gap = |reason| NotChecked::new(Gap::NotCalled, format!("{label} of {package}"), reason);
            generated.not_checked.extend(reason.filter(|_| is_listed).map(gap));
        }
    }
}

/// By index into the surface's functions.
#[derive(Default)]
struct Calls {
    called: BTreeSet<usize>,
    obstacles: BTreeMap<usize, String>,
}

fn cannot_make(ty: &Ty) -> String {
    format!("we cannot make a `{ty}`; the suite's `api_constructors` can say how")
}

fn best_way<'a>(candidate: &'a Candidate, rejected: &Rejected) -> Result<&'a Operation, String> {
    let ways = candidate.ways.as_ref().map_err(String::clone)?;
    let reason = || ways.last().and_then(|way| rejected.get(&way.code())).cloned().unwrap_or_default();
    ways.iter()
        .find(|way| !rejected.contains_key(&way.code()))
        .ok_or_else(|| format!("our call does not compile: {}", reason()))
}

impl Calls {
    /// The operations that compile and whose handles can be made, and the types of those.
    fn choose<'a>(
        &mut self,
        family: &'a Family,
        rejected: &Rejected,
        name: &str,
    ) -> Result<(Vec<&'a Operation>, BTreeSet<&'a Ty>)> {
        let best: Vec<_> = family.candidates.iter().map(|candidate| best_way(candidate, rejected)).collect();
        let mut made = BTreeSet::new();
        for _ in 0..=family.types.len() {
            let possible = best.iter().flatten().filter(|operation| operation.needs().all(|ty| made.contains(ty)));
            made.extend(possible.flat_map(|operation| operation.gives()).collect::<Vec<_>>());
        }
        let mut operations = Vec::new();
        for (candidate, best) in family.candidates.iter().zip(best) {
            let possible = best.and_then(|operation| match operation.needs().find(|ty| !made.contains(ty)) {
                Some(ty) => Err(cannot_make(ty)),
                None => Ok(operation),
            });
            match (possible, candidate.functions.last()) {
                (Ok(operation), _) => operations.push(operation),
                (Err(reason), _) if candidate.is_the_users => {
                    let reason = reason.replace("our call", "it");
                    return Err(Error::Usage(format!(
                        "`api_constructors` has an expression for the test {name}, but {reason}"
                    )));
                }
                (Err(reason), Some(function)) => _ = self.obstacles.entry(*function).or_insert(reason),
                (Err(_), None) => {}
            }
        }
        Ok((operations, made))
    }

    fn note_called(&mut self, family: &Family, rejected: &Rejected, made: &BTreeSet<&Ty>) {
        for candidate in &family.candidates {
            if best_way(candidate, rejected).is_ok_and(|operation| operation.needs().all(|ty| made.contains(ty))) {
                self.called.extend(&candidate.functions);
            }
        }
    }
}

/// Such as `sync_once_cell_on_threads`.
fn function_name(name: &str, earlier: &[Test]) -> String {
    let mut words = String::new();
    for letter in name.replace("r#", "").replace("::", "_").chars() {
        if letter.is_uppercase() && words.ends_with(char::is_alphanumeric) {
            words.push('_');
        }
        words.extend(letter.to_lowercase());
    }
    while earlier.iter().any(|test| test.function == format!("{words}_on_threads")) {
        words += "_too";
    }
    words + "_on_threads"
}
