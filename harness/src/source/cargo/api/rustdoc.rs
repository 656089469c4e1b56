//! Reads rustdoc's JSON into a [`Surface`].

mod names;

use super::surface::{Definition, Export, Function, Generics, Impl, Param, Surface, Trait};
use super::ty::{Bindings, Head, PRIVATE, Ty};
use crate::error::{Context, Error, Result};
use names::Names;
use rustdoc_types::{self as doc, Crate, Id, ItemEnum};
use std::ops::RangeInclusive;

/// The later ones only add fields.
const FORMATS: RangeInclusive<u32> = doc::FORMAT_VERSION..=61;
/// No test could call these, or a call says nothing about threads.
const DULL_TRAITS: [&str; 9] = ["Drop", "Future", "Hash", "Ord", "PartialOrd", "Error", "Debug", "Display", "Pointer"];

pub fn read(json: &str) -> Result<Surface> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let version = serde_json::from_str::<Versioned>(json).cannot("read rustdoc's JSON")?.format_version;
    if !FORMATS.contains(&version) {
        let (oldest, newest) = FORMATS.into_inner();
        let step = if version < oldest { "use a newer Rust" } else { "upgrade racehorse" };
        return Err(Error::Setup(format!(
            "rustdoc describes the crate in format {version}, and `--api` knows {oldest} to {newest}; {step}"
        )));
    }
    let described: Crate = serde_json::from_str(json).cannot("read rustdoc's JSON")?;
    let mut reader = Reader { names: Names::of(&described), described: &described, surface: Surface::default() };
    // In the order of the source, so that one crate always gives the same tests.
    let mut items: Vec<_> = described.index.values().filter(|item| item.crate_id == 0).collect();
    items.sort_by_key(|item| (item.span.as_ref().map(|span| (&span.filename, span.begin)), item.id));
    items.into_iter().for_each(|item| reader.read_item(item));
    for path in reader.names.of_other_crates() {
        reader.surface.exports.push(Export { path, generics: Generics::default(), ty: Ty::unknown() });
    }
    Ok(reader.surface)
}

struct Reader<'a> {
    described: &'a Crate,
    names: Names<'a>,
    surface: Surface,
}

fn generics_of(item: &ItemEnum) -> Option<&doc::Generics> {
    match item {
        ItemEnum::Struct(it) => Some(&it.generics),
        ItemEnum::Enum(it) => Some(&it.generics),
        ItemEnum::TypeAlias(it) => Some(&it.generics),
        ItemEnum::Trait(it) => Some(&it.generics),
        _ => None,
    }
}

fn param(name: &str) -> Ty {
    Head::Param(name.to_owned()).of([])
}

fn lifetime(name: &str) -> Ty {
    Head::Lifetime { is_static: name == "'static" }.of([])
}

impl<'a> Reader<'a> {
    fn items(&self, ids: &'a [Id]) -> impl Iterator<Item = (&'a str, &'a ItemEnum)> + use<'a> {
        let index = &self.described.index;
        ids.iter().filter_map(|id| index.get(id)).map(|item| (item.name.as_deref().unwrap_or_default(), &item.inner))
    }

    fn read_item(&mut self, item: &'a doc::Item) {
        let path = self.names.path(item.id);
        match &item.inner {
            ItemEnum::Impl(it) if !it.is_synthetic && !it.is_negative && it.blanket_impl.is_none() => {
                self.read_impl(it)
            }
            ItemEnum::Trait(it) => _ = self.surface.traits.insert(path, self.trait_of(it)),
            ItemEnum::Function(it) if self.names.is_public(item.id) => {
                self.surface.functions.extend(self.function(&path, it, &Bindings::new()));
            }
            ItemEnum::TypeAlias(it) if self.hides_a_type(item.id, it) => self.surface.opaque.push(path),
            ItemEnum::TypeAlias(it) if self.names.is_public(item.id) => self.surface.exports.push(Export {
                path,
                generics: self.generics(&it.generics),
                ty: self.ty(&it.type_),
            }),
            ItemEnum::Struct(doc::Struct { generics, .. }) | ItemEnum::Enum(doc::Enum { generics, .. }) => {
                let argument =
                    |it: &doc::GenericParamDef| if it.name.starts_with('\'') { lifetime("") } else { param(&it.name) };
                let ty = Head::Path(path.clone()).of(generics.params.iter().map(argument));
                let generics = self.generics(generics);
                if self.names.is_public(item.id) {
                    self.surface.exports.push(Export { path: path.clone(), generics: generics.clone(), ty });
                }
                let variants = self.variants(&item.inner);
                let has_a_variant_with_data = matches!((&item.inner, &variants), (ItemEnum::Enum(it), Some(plain)) if it.variants.len() > plain.len());
                self.surface.definitions.insert(path, Definition { generics, variants, has_a_variant_with_data });
            }
            _ => {}
        }
    }

    fn variants(&self, item: &'a ItemEnum) -> Option<Vec<String>> {
        let ItemEnum::Enum(it) = item else { return None };
        let is_plain = |item: &ItemEnum| matches!(item, ItemEnum::Variant(it) if it.kind == doc::VariantKind::Plain);
        Some(self.items(&it.variants).filter(|(_, item)| is_plain(item)).map(|(name, _)| name.to_owned()).collect())
    }

    fn trait_of(&self, it: &'a doc::Trait) -> Trait {
        let mut read =
            Trait { can_have_a_stub: !it.is_unsafe && it.generics.params.is_empty(), types: vec![], required: vec![] };
        for (name, item) in self.items(&it.items) {
            match item {
                ItemEnum::AssocType { bounds, .. } => read.types.push((name.to_owned(), self.bounds(bounds))),
                ItemEnum::Function(it) if !it.has_body => {
                    read.required.extend(self.function(name, it, &Bindings::new()))
                }
                ItemEnum::AssocConst { value: None, .. } => read.can_have_a_stub = false,
                _ => {}
            }
        }
        read
    }

    fn read_impl(&mut self, it: &'a doc::Impl) {
        let for_type = self.ty(&it.for_);
        let mut bindings = Bindings::from([("Self".to_owned(), for_type.clone())]);
        let (of_trait, mut generics) =
            (it.trait_.as_ref().map(|path| self.path(path).with(&bindings)), self.generics(&it.generics));
        generics.bounds.iter_mut().for_each(|(ty, bound)| (*ty, *bound) = (ty.with(&bindings), bound.with(&bindings)));
        let mut items = &it.items;
        if let Some(of) = &of_trait {
            let types = self.items(&it.items).filter_map(|(name, item)| match item {
                ItemEnum::AssocType { type_: Some(ty), .. } => Some((name.to_owned(), self.ty(ty).with(&bindings))),
                _ => None,
            });
            let types = types.collect();
            self.surface.impls.push(Impl {
                generics: generics.clone(),
                of: of.clone(),
                for_type: for_type.clone(),
                types,
            });
            if DULL_TRAITS.contains(&of.std_name()) || matches!(for_type.head, Head::Param(_)) {
                return;
            }
            // Only the crate's own trait lists the methods that it provides.
            let declared =
                it.trait_.as_ref().and_then(|path| self.described.index.get(&path.id)).filter(|it| it.crate_id == 0);
            if let Some(ItemEnum::Trait(declared)) = declared.map(|item| &item.inner) {
                let names = self.generics(&declared.generics).params.into_iter().map(|param| param.name);
                bindings.extend(names.zip(of.types().cloned()));
                items = &declared.items;
            }
        }
        for (name, item) in self.items(items) {
            let ItemEnum::Function(it) = item else { continue };
            let Some(mut function) = self.function(name, it, &bindings) else { continue };
            function.generics.params.splice(..0, generics.params.iter().cloned());
            function.generics.bounds.extend(generics.bounds.iter().cloned());
            self.surface.functions.push(Function {
                owner: Some(for_type.clone()),
                of_trait: of_trait.clone(),
                ..function
            });
        }
    }

    /// None if it is unsafe.
    fn function(&self, name: &str, it: &doc::Function, bindings: &Bindings) -> Option<Function> {
        let mut generics = self.generics(&it.generics);
        generics.bounds.iter_mut().for_each(|(ty, bound)| (*ty, *bound) = (ty.with(bindings), bound.with(bindings)));
        let mut output = it.sig.output.as_ref().map_or_else(Ty::unit, |ty| self.ty(ty).with(bindings));
        if it.header.is_async {
            let future =
                Head::Path("std::future::Future".to_owned()).of([Head::Binding("Output".to_owned()).of([output])]);
            output = Head::Impl.of([future]);
        }
        (!it.header.is_unsafe).then(|| Function {
            name: names::escaped(name),
            owner: None,
            of_trait: None,
            own_params: generics.params.iter().map(|param| param.name.clone()).collect(),
            inputs: it.sig.inputs.iter().map(|(name, ty)| (name.clone(), self.ty(ty).with(bindings))).collect(),
            generics,
            output,
        })
    }

    fn generics(&self, generics: &doc::Generics) -> Generics {
        let mut read = Generics::default();
        for doc::GenericParamDef { name, kind } in &generics.params {
            let default = match kind {
                doc::GenericParamDefKind::Type { bounds, default, is_synthetic: false } => {
                    read.bounds.extend(self.bounds(bounds).into_iter().map(|bound| (param(name), bound)));
                    default.as_ref().map(|ty| self.ty(ty))
                }
                doc::GenericParamDefKind::Const { type_, default } => {
                    let small = if self.ty(type_).is_integer() { "2" } else { "false" };
                    Some(Ty::plain(
                        default.as_deref().filter(|it| syn::parse_str::<syn::Lit>(it).is_ok()).unwrap_or(small),
                    ))
                }
                _ => continue,
            };
            read.params.push(Param { name: name.clone(), default });
        }
        for predicate in &generics.where_predicates {
            if let doc::WherePredicate::BoundPredicate { type_, bounds, .. } = predicate {
                read.bounds.extend(self.bounds(bounds).into_iter().map(|bound| (self.ty(type_), bound)));
            }
        }
        read
    }

    fn bounds(&self, bounds: &[doc::GenericBound]) -> Vec<Ty> {
        let read = |bound: &doc::GenericBound| match bound {
            doc::GenericBound::TraitBound { trait_, modifier: doc::TraitBoundModifier::None, .. } => {
                Some(self.path(trait_))
            }
            _ => None,
        };
        bounds.iter().filter_map(read).collect()
    }

    fn signature<'t>(&self, inputs: impl Iterator<Item = &'t doc::Type>, output: Option<&doc::Type>) -> Vec<Ty> {
        let output = Head::Binding("Output".to_owned()).of([output.map_or_else(Ty::unit, |ty| self.ty(ty))]);
        inputs.map(|ty| self.ty(ty)).chain([output]).collect()
    }

    fn arguments(&self, arguments: &doc::GenericArgs) -> Vec<Ty> {
        let argument = |argument: &doc::GenericArg| match argument {
            doc::GenericArg::Lifetime(name) => lifetime(name),
            doc::GenericArg::Type(ty) => self.ty(ty),
            doc::GenericArg::Const(it) => constant(it.value.as_ref().unwrap_or(&it.expr)),
            doc::GenericArg::Infer => Ty::unknown(),
        };
        let binding = |it: &doc::AssocItemConstraint| match &it.binding {
            doc::AssocItemConstraintKind::Equality(doc::Term::Type(ty)) => {
                Some(Head::Binding(it.name.clone()).of([self.ty(ty)]))
            }
            _ => None,
        };
        match arguments {
            doc::GenericArgs::AngleBracketed { args, constraints } => {
                args.iter().map(argument).chain(constraints.iter().filter_map(binding)).collect()
            }
            doc::GenericArgs::Parenthesized { inputs, output } => self.signature(inputs.iter(), output.as_ref()),
            doc::GenericArgs::ReturnTypeNotation => Vec::new(),
        }
    }

    /// The crate's own types get the arguments that were left to their defaults, and its aliases are written out.
    fn path(&self, path: &doc::Path) -> Ty {
        let mut ty = Head::Path(self.names.path(path.id)).of(path.args.iter().flat_map(|args| self.arguments(args)));
        let item = self.described.index.get(&path.id).filter(|item| item.crate_id == 0).map(|item| &item.inner);
        let Some((item, generics)) = item.zip(item.and_then(generics_of)) else { return ty };
        let params = generics.params.iter().filter(|it| !it.name.starts_with('\''));
        let mut bindings: Bindings = params.clone().map(|it| it.name.clone()).zip(ty.types().cloned()).collect();
        for left_out in params.skip(bindings.len()) {
            let default = match &left_out.kind {
                doc::GenericParamDefKind::Type { default: Some(ty), .. } => self.ty(ty).with(&bindings),
                doc::GenericParamDefKind::Const { default: Some(value), .. } => Ty::plain(value),
                _ => Ty::unknown(),
            };
            bindings.insert(left_out.name.clone(), default.clone());
            ty.args.push(default);
        }
        match item {
            ItemEnum::TypeAlias(alias) if !self.hides_a_type(path.id, alias) => self.ty(&alias.type_).with(&bindings),
            _ => ty,
        }
    }

    /// Then the alias is the only name that a test has for it.
    fn hides_a_type(&self, id: Id, alias: &doc::TypeAlias) -> bool {
        let is_private = |head: &Head| matches!(head, Head::Path(path) if path.starts_with(PRIVATE));
        self.names.is_public(id) && self.ty(&alias.type_).holds(&is_private)
    }

    fn ty(&self, ty: &doc::Type) -> Ty {
        match ty {
            doc::Type::ResolvedPath(path) => self.path(path),
            doc::Type::DynTrait(it) => Head::Dyn.of(it.traits.iter().map(|it| self.path(&it.trait_))),
            doc::Type::Generic(name) => param(name),
            doc::Type::Primitive(name) => Ty::plain(name),
            doc::Type::FunctionPointer(it) => {
                Head::FnPointer.of(self.signature(it.sig.inputs.iter().map(|(_, ty)| ty), it.sig.output.as_ref()))
            }
            doc::Type::Tuple(types) => Head::Tuple.of(types.iter().map(|ty| self.ty(ty))),
            doc::Type::Slice(ty) => Head::Slice.of([self.ty(ty)]),
            doc::Type::Array { type_, len } => Head::Array.of([self.ty(type_), constant(len)]),
            doc::Type::ImplTrait(bounds) => Head::Impl.of(self.bounds(bounds)),
            doc::Type::BorrowedRef { lifetime, is_mutable, type_ } => {
                Head::Ref { is_mutable: *is_mutable, is_static: lifetime.as_deref() == Some("'static") }
                    .of([self.ty(type_)])
            }
            doc::Type::QualifiedPath { name, self_type, .. } => Head::Projection(name.clone()).of([self.ty(self_type)]),
            doc::Type::Pat { .. } | doc::Type::Infer | doc::Type::RawPointer { .. } => Ty::unknown(),
        }
    }
}

fn constant(text: &str) -> Ty {
    if syn::parse_str::<syn::Lit>(text).is_ok() { Ty::plain(text) } else { param(text) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_unknown_format_is_refused_with_the_step_to_take() {
        for (version, step) in [(30, "use a newer Rust"), (999, "upgrade racehorse")] {
            let error = super::read(&format!("{{\"format_version\": {version}}}")).err().unwrap().to_string();
            assert!(error.contains(&format!("format {version}")) && error.contains(step), "{error}");
        }
    }
}
