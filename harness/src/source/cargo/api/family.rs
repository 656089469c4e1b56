//! Chooses the calls of one test: those of its type, and of the types that it is made from or leads to.

use super::arguments::is_a_key;
use super::operation::{Instance, Operation, Writer};
use super::results::{Gives, Used};
use super::surface::{Export, Function, Surface};
use super::ty::{Bindings, Head, Ty};
use std::collections::{BTreeMap, BTreeSet};

/// Each type that a test holds takes scenarios from the one that it is about.
const MOST_TYPES: usize = 8;
/// Some methods exist only for numbers, say. A test has its type with so many sets of arguments.
const MOST_SUBJECTS: usize = 3;
/// Of the calls that return one kind of guard or view, so many are followed by each of its methods.
const MOST_CHAINED: usize = 4;
/// A future may give another like it.
const DEEPEST: usize = 5;

/// One call, which is left out alone if it cannot be written or compiled.
pub struct Candidate {
    /// Indexes into the surface's.
    pub functions: Vec<usize>,
    /// Best first, or why there is none.
    pub ways: Result<Vec<Operation>, String>,
    /// The suite gave it.
    pub is_the_users: bool,
}

#[derive(Default)]
pub struct Family {
    pub subjects: Vec<Ty>,
    /// All that its handles can have.
    pub types: Vec<Ty>,
    pub candidates: Vec<Candidate>,
}

pub struct Chooser<'a> {
    pub surface: &'a Surface,
    pub is_left_out: &'a dyn Fn(usize) -> bool,
    /// The suite's expressions for a type.
    pub constructors: &'a dyn Fn(&Ty) -> Vec<String>,
}

/// A method may be for a reference to the type, or for an `Arc` of it.
pub fn owner_of(function: &Function) -> Option<Ty> {
    let owner = function.owner.as_ref()?;
    Some(if matches!(owner.head, Head::Ref { .. }) || owner.std_name() == "Arc" {
        owner.inner()
    } else {
        owner.clone()
    })
}

/// A closure's type has no name, but a function pointer's has.
fn nameable(ty: &Ty) -> Ty {
    ty.map(&|ty| match ty.args.iter().find(|bound| ty.head == Head::Impl && bound.is_a_closure_bound()) {
        Some(bound) => Head::FnPointer.of(bound.args.iter().cloned()),
        None => ty,
    })
}

impl Chooser<'_> {
    fn functions(&self) -> impl Iterator<Item = (usize, &Function)> {
        self.surface.functions.iter().enumerate().filter(|(index, _)| !(self.is_left_out)(*index))
    }

    /// The types that a result holds, once it is awaited, unwrapped and taken apart.
    fn contents(&self, ty: &Ty) -> Vec<Ty> {
        self.contents_within(ty, DEEPEST)
    }

    fn contents_within(&self, ty: &Ty, depth: usize) -> Vec<Ty> {
        let inner = match self.surface.peel(ty) {
            _ if depth == 0 => Vec::new(),
            Some((_, inner)) => vec![inner],
            _ if ty.head == Head::Tuple || ty.std_name() == "Arc" => ty.args.clone(),
            _ => Vec::new(),
        };
        [ty.clone()].into_iter().chain(inner.iter().flat_map(|ty| self.contents_within(ty, depth - 1))).collect()
    }

    /// None unless it is a function of that type's, or stands free and takes one.
    fn as_a_method(&self, function: &Function, ty: &Ty) -> Option<Result<Bindings, String>> {
        let mut bindings = Bindings::new();
        let taken = function
            .inputs
            .iter()
            .map(|(_, its)| if matches!(its.head, Head::Ref { .. }) { its.inner() } else { its.clone() });
        let own = owner_of(function).or_else(|| taken.into_iter().find(|its| its.head == ty.head))?;
        own.matches(ty, &mut bindings).then(|| self.surface.fill(&function.generics, bindings))
    }

    fn as_a_maker(&self, function: &Function, ty: &Ty) -> Option<Bindings> {
        self.contents(&function.output).iter().filter(|made| made.head == ty.head).find_map(|made| {
            let mut bindings = Bindings::new();
            made.matches(ty, &mut bindings).then(|| self.surface.fill(&function.generics, bindings).ok())?
        })
    }

    /// The type with arguments that its constructors take, and with others for the methods that those lack.
    pub fn subjects(&self, export: &Export) -> Result<Vec<Ty>, String> {
        let definition = &self.surface.definitions[export.ty.path()];
        if export.path != export.ty.path() {
            let mut generics = export.generics.clone();
            let arguments = definition
                .generics
                .params
                .iter()
                .map(|param| param.name.clone())
                .zip(export.ty.types().cloned())
                .collect();
            generics.bounds.extend(
                definition.generics.bounds.iter().map(|(ty, bound)| (ty.with(&arguments), bound.with(&arguments))),
            );
            return Ok(vec![nameable(
                &self.surface.resolve(&export.ty, &self.surface.fill(&generics, Bindings::new())?),
            )]);
        }
        let makers = self.functions().filter(|(_, it)| it.receiver().is_none() && it.of_trait.is_none()).filter_map(
            |(_, it)| Some((it, self.contents(&it.output).into_iter().find(|made| made.head == export.ty.head)?)),
        );
        let methods = self.functions().filter(|(_, it)| it.of_trait.is_none());
        let methods = methods.filter_map(|(_, it)| Some((it, owner_of(it).filter(|ty| ty.head == export.ty.head)?)));
        let (mut subjects, mut obstacle) = (Vec::<Ty>::new(), None);
        for (function, pattern) in makers.chain(methods) {
            let serves = |subject: &Ty| {
                let mut bindings = Bindings::new();
                pattern.matches(subject, &mut bindings) && self.surface.fill(&function.generics, bindings).is_ok()
            };
            if subjects.len() == MOST_SUBJECTS || subjects.iter().any(serves) {
                continue;
            }
            let defaults = pattern.types().zip(&definition.generics.params).filter_map(|(ty, param)| match &ty.head {
                Head::Param(name) => Some((name.clone(), param.default.clone().filter(Ty::can_be_written)?)),
                _ => None,
            });
            let fill = |bindings| self.surface.fill(&function.generics, bindings);
            match fill(defaults.collect()).or_else(|_| fill(Bindings::new())) {
                Ok(bindings) => subjects.extend(
                    Some(nameable(&self.surface.resolve(&pattern, &bindings)))
                        .filter(|it| it.can_be_written() && !it.borrows()),
                ),
                Err(reason) => obstacle = obstacle.or(Some(reason)),
            }
            subjects.dedup();
        }
        if subjects.is_empty() {
            let bindings =
                self.surface.fill(&export.generics, Bindings::new()).map_err(|reason| obstacle.unwrap_or(reason))?;
            subjects.push(nameable(&self.surface.resolve(&export.ty, &bindings)));
        }
        Ok(subjects)
    }

    /// With no subjects, the test is of the functions that stand free.
    pub fn family(&self, subjects: Vec<Ty>) -> Family {
        let mut growing = Growing {
            chooser: self,
            family: Family { types: subjects.clone(), subjects, candidates: vec![] },
            in_arcs: vec![],
            seen: BTreeSet::new(),
            chained: BTreeMap::new(),
        };
        if growing.family.subjects.is_empty() {
            for (index, function) in self.functions().filter(|(_, it)| it.owner.is_none()) {
                growing.add(index, self.surface.fill(&function.generics, Bindings::new()));
            }
            return growing.family;
        }
        let mut next = 0;
        while let Some(ty) = growing.family.types.get(next).cloned() {
            growing.add_calls_of(&ty);
            next += 1;
        }
        growing.family
    }
}

struct Growing<'a> {
    chooser: &'a Chooser<'a>,
    family: Family,
    in_arcs: Vec<Ty>,
    seen: BTreeSet<(usize, Result<Bindings, String>)>,
    /// How many calls have returned each type.
    chained: BTreeMap<Head, usize>,
}

impl Growing<'_> {
    fn writing<R>(&self, write: impl FnOnce(&Writer) -> R) -> R {
        let Family { subjects, types, .. } = &self.family;
        // A function that stands free is tested for what it does, and its result has a test of its own.
        let has_room_for = |ty: &Ty| types.contains(ty) || !subjects.is_empty() && types.len() < MOST_TYPES;
        write(&Writer { surface: self.chooser.surface, in_arcs: &self.in_arcs, subjects, has_room_for: &has_room_for })
    }

    fn add_calls_of(&mut self, ty: &Ty) {
        let chooser = self.chooser;
        let is_its_arc = |its: &Ty| its.std_name() == "Arc" && its.inner().head == ty.head;
        let wants_an_arc = |function: &Function| {
            function.receiver().is_some_and(|it| is_its_arc(it) || is_its_arc(&it.inner()))
                || function.receiver().is_none() && chooser.contents(&function.output).iter().any(is_its_arc)
        };
        if chooser.functions().any(|(_, function)| wants_an_arc(function)) {
            self.in_arcs.push(ty.clone());
        }
        for code in (chooser.constructors)(ty) {
            let used = Used {
                code: format!("std::convert::identity::<{ty}>({code}\n)"),
                is_optional: false,
                gives: Gives::Handles(vec![ty.clone()]),
            };
            let ways = Ok(vec![Operation { inputs: Vec::new(), used }]);
            self.family.candidates.push(Candidate { functions: Vec::new(), ways, is_the_users: true });
        }
        for (index, function) in chooser.functions() {
            let bindings = chooser.as_a_method(function, ty);
            // A method of a type that has no room here would have no handle to be called on.
            let may_be_called = function.receiver().is_none() || self.family.types.len() < MOST_TYPES;
            if let Some(bindings) =
                bindings.or_else(|| chooser.as_a_maker(function, ty).filter(|_| may_be_called).map(Ok))
            {
                self.add(index, bindings);
            }
        }
        for operation in self.writing(|writer| writer.of_traits(ty)) {
            self.push(Vec::new(), Ok(vec![operation]));
        }
    }

    fn add(&mut self, index: usize, bindings: Result<Bindings, String>) {
        let function = &self.chooser.surface.functions[index];
        if !self.seen.insert((index, bindings.clone())) {
            return;
        }
        let bindings = match bindings {
            Ok(bindings) => bindings,
            Err(reason) => return self.push(vec![index], Err(reason)),
        };
        let instance = Instance { function, bindings: &bindings };
        let takes_keys = function.inputs.iter().any(|(name, ty)| is_a_key(name, ty));
        for takes_earlier_keys in [false].into_iter().chain(takes_keys.then_some(true)) {
            self.push(vec![index], self.writing(|writer| writer.ways(instance, takes_earlier_keys)));
        }
        self.add_chains(index, instance);
    }

    /// A result that borrows cannot be a handle, so each of its methods is called on it at once.
    fn add_chains(&mut self, index: usize, first: Instance) {
        let chooser = self.chooser;
        let Some(view) = chooser.surface.core_of(&chooser.surface.resolve(&first.function.output, first.bindings))
        else {
            return;
        };
        // A singleton, or what a wrapper leads to, may have no other way in.
        let is_a_reference = matches!(view.head, Head::Ref { .. });
        let view = if is_a_reference { view.inner() } else { view };
        let chained = self.chained.entry(view.head.clone()).or_default();
        *chained += 1;
        if !chooser.surface.defines(&view) || !view.borrows() && !is_a_reference || *chained > MOST_CHAINED {
            return;
        }
        for (second, function) in chooser.functions().filter(|(_, it)| it.of_trait.is_none()) {
            let takes_it =
                function.inputs.first().is_some_and(|(_, ty)| ty.head == view.head || ty.inner().head == view.head);
            if let Some(Ok(bindings)) = chooser.as_a_method(function, &view).filter(|_| takes_it) {
                let operation =
                    self.writing(|writer| writer.chained(first, Instance { function, bindings: &bindings }));
                self.push(vec![index, second], operation.map(|operation| vec![operation]));
            }
        }
    }

    fn push(&mut self, functions: Vec<usize>, ways: Result<Vec<Operation>, String>) {
        let best = ways.iter().flatten().take(1);
        for ty in best.flat_map(|operation| operation.needs().chain(operation.gives())) {
            // What a call needs gets some more room, or the call could not be made.
            if !self.family.types.contains(ty) && self.family.types.len() < 2 * MOST_TYPES {
                self.family.types.push(ty.clone());
            }
        }
        self.family.candidates.push(Candidate { functions, ways, is_the_users: false });
    }
}
