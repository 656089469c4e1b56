//! What a crate offers to its users.

use super::ty::{Bindings, Head, Ty};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Surface {
    /// Its structs and enums, by path.
    pub definitions: BTreeMap<String, Definition>,
    /// Each public name of a type, aliases too, and what it stands for.
    pub exports: Vec<Export>,
    /// Aliases of types that have no other public name.
    pub opaque: Vec<String>,
    pub traits: BTreeMap<String, Trait>,
    pub impls: Vec<Impl>,
    /// Only safe ones.
    pub functions: Vec<Function>,
}

pub struct Definition {
    pub generics: Generics,
    /// Of an enum, the names of those that hold nothing.
    pub variants: Option<Vec<String>>,
    pub has_a_variant_with_data: bool,
}

pub struct Export {
    pub path: String,
    pub generics: Generics,
    pub ty: Ty,
}

#[derive(Clone, Default)]
pub struct Generics {
    pub params: Vec<Param>,
    /// A type, and a trait that it must have.
    pub bounds: Vec<(Ty, Ty)>,
}

#[derive(Clone)]
pub struct Param {
    pub name: String,
    /// For a constant, a value is always given.
    pub default: Option<Ty>,
}

pub struct Trait {
    /// It is safe to implement, and has no parameters or constants.
    pub can_have_a_stub: bool,
    /// Each associated type with its bounds.
    pub types: Vec<(String, Vec<Ty>)>,
    pub required: Vec<Function>,
}

pub struct Impl {
    pub generics: Generics,
    pub of: Ty,
    pub for_type: Ty,
    pub types: BTreeMap<String, Ty>,
}

#[derive(Clone)]
pub struct Function {
    /// For one that stands free, its whole path.
    pub name: String,
    pub owner: Option<Ty>,
    pub of_trait: Option<Ty>,
    /// With those of its `impl`.
    pub generics: Generics,
    /// Those that a call may name.
    pub own_params: Vec<String>,
    /// A receiver has the name `self`.
    pub inputs: Vec<(String, Ty)>,
    pub output: Ty,
}

impl Function {
    pub fn receiver(&self) -> Option<&Ty> {
        self.inputs.first().filter(|(name, _)| name == "self").map(|(_, ty)| ty)
    }

    pub fn mentions_one_of(&self, types: &BTreeMap<String, Definition>) -> bool {
        let mut own = self.inputs.iter().map(|(_, ty)| ty).chain([&self.output]);
        own.any(|ty| ty.holds(&|head| matches!(head, Head::Path(path) if types.contains_key(path))))
    }

    /// Such as `sync::Map::get`, which is how a suite and a report name it.
    pub fn label(&self) -> String {
        let owner = self.owner.as_ref().map(|ty| if ty.path().is_empty() { ty.inner() } else { ty.clone() });
        match owner {
            Some(owner) => format!("{}::{}", without_the_crate(owner.path()), self.name),
            None => without_the_crate(&self.name).to_owned(),
        }
    }
}

pub fn without_the_crate(path: &str) -> &str {
    path.split_once("::").map_or(path, |(_, rest)| rest)
}

impl Surface {
    pub fn defines(&self, ty: &Ty) -> bool {
        self.definitions.contains_key(ty.path())
    }

    /// Its label, and those under each alias of its type.
    pub fn labels_of(&self, function: &Function) -> Vec<String> {
        let exports =
            self.exports.iter().filter(|export| function.owner.as_ref().is_some_and(|it| it.head == export.ty.head));
        let labels = exports.map(|export| format!("{}::{}", without_the_crate(&export.path), function.name));
        labels.chain([function.label()]).collect()
    }

    /// An enum of which a call is given a plain variant. One with data and methods is made by its functions instead.
    pub fn is_a_setting(&self, ty: &Ty) -> bool {
        let Some(definition) = self.definitions.get(ty.path()) else { return false };
        let makes_it = |it: &Function| it.of_trait.is_none() && it.receiver().is_none() && it.output.head == ty.head;
        definition.variants.as_ref().is_some_and(|variants| !variants.is_empty())
            && !(definition.has_a_variant_with_data && self.functions.iter().any(makes_it))
    }

    /// By the trait's last word.
    pub fn impl_of(&self, name: &str, ty: &Ty) -> Option<(&Impl, Bindings)> {
        self.impls.iter().filter(|it| it.of.name() == name).find_map(|it| {
            let mut bindings = Bindings::new();
            it.for_type.matches(ty, &mut bindings).then_some((it, bindings))
        })
    }

    pub fn has(&self, name: &str, ty: &Ty) -> bool {
        self.impl_of(name, ty).is_some()
    }

    /// Such as the `Item` of an `Iterator`, whether the type is the crate's or is known only by its bounds.
    pub fn associated(&self, of_trait: &str, name: &str, ty: &Ty) -> Option<Ty> {
        if matches!(ty.head, Head::Impl | Head::Dyn) {
            return ty.args.iter().find(|bound| bound.name().ends_with(of_trait))?.binding(name);
        }
        let (found, bindings) = self.impl_of(of_trait, ty)?;
        Some(self.resolve(found.types.get(name)?, &bindings))
    }

    /// Fills in the parameters, and then the associated types that it can.
    pub fn resolve(&self, ty: &Ty, bindings: &Bindings) -> Ty {
        let project = |ty: Ty| {
            let Head::Projection(name) = &ty.head else { return ty };
            let (of, mut bindings) = (ty.inner(), Bindings::new());
            let is_it = |it: &&Impl| {
                bindings.clear();
                it.types.contains_key(name) && it.for_type.matches(&of, &mut bindings)
            };
            match self.impls.iter().find(is_it) {
                Some(found) => found.types[name].with(&bindings),
                None if of.head == Head::Impl => of.args.iter().find_map(|bound| bound.binding(name)).unwrap_or(ty),
                None => ty,
            }
        };
        // One associated type may be given by another.
        ty.with(bindings).map(&project).map(&project)
    }
}
