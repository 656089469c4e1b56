//! Fills type parameters: with values that count their drops where the bounds allow it, and otherwise with the
//! simplest type that they do allow.

use super::surface::{Generics, Surface};
use super::ty::{Bindings, COUNTED, Head, Ty};

const MARKERS: [&str; 7] = ["Sized", "Send", "Sync", "Unpin", "Any", "UnwindSafe", "RefUnwindSafe"];
const OF_ANY_VALUE: [&str; 11] =
    ["Clone", "Debug", "Default", "Display", "PartialEq", "Eq", "PartialOrd", "Ord", "Hash", "ToOwned", "ToString"];
/// A value is written from such a bound, and its type is left to the compiler.
const STRUCTURAL: [&str; 8] =
    ["Fn", "FnMut", "FnOnce", "Future", "IntoFuture", "Iterator", "IntoIterator", "RangeBounds"];
/// The type in their brackets has them itself.
const CONVERSIONS: [&str; 6] = ["Into", "AsRef", "AsMut", "Borrow", "Equivalent", "Comparable"];
const HASHER: &str = "std::hash::RandomState";
/// Bounds can ask for types that have bounds in turn, without end.
const DEEPEST: usize = 3;

/// The type that a test defines to stand for any that has this trait of the crate's.
pub fn stub_of(path: &str) -> Ty {
    Ty::plain(&format!("Any{}", path.rsplit("::").next().unwrap_or_default()))
}

pub fn is_structural(bound: &Ty) -> bool {
    STRUCTURAL.contains(&bound.std_name())
}

fn owned(ty: &Ty) -> Ty {
    match ty.std_name() {
        "str" | "Path" | "OsStr" => Ty::plain("String"),
        _ if ty.head == Head::Slice => Head::Path("Vec".to_owned()).of([ty.inner()]),
        _ => ty.clone(),
    }
}

impl Surface {
    /// Binds the parameters that are still free. An error names the bound that nothing meets.
    pub fn fill(&self, generics: &Generics, bindings: Bindings) -> Result<Bindings, String> {
        self.fill_within(generics, bindings, DEEPEST)
    }

    fn fill_within(&self, generics: &Generics, mut bindings: Bindings, depth: usize) -> Result<Bindings, String> {
        loop {
            let bounds_of = |name: &str| -> Vec<Ty> {
                let own = generics.bounds.iter().filter(|(ty, _)| matches!(&ty.head, Head::Param(its) if its == name));
                own.map(|(_, bound)| self.resolve(bound, &bindings)).collect()
            };
            let free = generics.params.iter().filter(|param| !bindings.contains_key(&param.name));
            let names_another = |own: &str| {
                bounds_of(own).iter().any(|bound| bound.holds(&|head| matches!(head, Head::Param(its) if its != own)))
            };
            let Some(param) = free.min_by_key(|param| names_another(&param.name)) else { break };
            let (bounds, itself) = (bounds_of(&param.name), Head::Param(param.name.clone()).of([]));
            // In `K: Borrow<Q>`, the key itself will do for `Q`.
            let lender = generics
                .bounds
                .iter()
                .find(|(_, bound)| CONVERSIONS.contains(&bound.name()) && bound.inner() == itself);
            let lender = lender.map(|(ty, _)| self.resolve(ty, &bindings)).filter(Ty::can_be_written);
            let default = param.default.as_ref().map(|ty| self.resolve(ty, &bindings)).filter(Ty::can_be_written);
            let chosen = default.or(lender).map_or_else(|| self.type_within(&bounds, depth), Ok)?;
            bindings.insert(param.name.clone(), chosen);
        }
        for (ty, bound) in &generics.bounds {
            let (ty, bound) = (self.resolve(ty, &bindings), self.resolve(bound, &bindings));
            if !self.meets(&ty, &bound, depth) {
                return Err(format!("it needs `{ty}: {bound}`"));
            }
        }
        Ok(bindings)
    }

    pub fn type_with(&self, bounds: &[Ty]) -> Result<Ty, String> {
        self.type_within(bounds, DEEPEST)
    }

    fn type_within(&self, bounds: &[Ty], depth: usize) -> Result<Ty, String> {
        if bounds.iter().any(is_structural) {
            return Ok(Head::Impl.of(bounds.iter().cloned()));
        }
        let converted =
            bounds.iter().filter(|bound| CONVERSIONS.contains(&bound.name())).map(|bound| owned(&bound.inner()));
        let usual = [COUNTED, "usize", HASHER].map(Ty::plain);
        let of_the_crate: Vec<_> = bounds.iter().filter(|bound| self.traits.contains_key(bound.path())).collect();
        let impls = self.impls.iter().filter(|it| of_the_crate.iter().any(|bound| bound.head == it.of.head));
        // Those whose own parameters are plain come first.
        let impls = (1..=depth).flat_map(|depth| impls.clone().map(move |it| (it, depth)));
        let implementors = impls.filter_map(|(it, depth)| {
            let mut bindings = Bindings::new();
            of_the_crate.iter().any(|bound| it.of.matches(bound, &mut bindings));
            bindings.retain(|_, ty| ty.can_be_written());
            Some(self.resolve(&it.for_type, &self.fill_within(&it.generics, bindings, depth - 1).ok()?))
        });
        let opaque = self.opaque.iter().filter(|_| !of_the_crate.is_empty()).map(|path| Ty::plain(path));
        let stubs = of_the_crate.iter().filter(|bound| self.traits[bound.path()].can_have_a_stub);
        let mut candidates =
            converted.chain(usual).chain(opaque).chain(implementors).chain(stubs.map(|bound| stub_of(bound.path())));
        let fits =
            |ty: &Ty| ty.can_be_written() && !ty.borrows() && bounds.iter().all(|bound| self.meets(ty, bound, depth));
        candidates.find(fits).ok_or_else(|| format!("we know no type that is `{}`", super::ty::listed(bounds, " + ")))
    }

    /// Where it cannot tell, it says yes.
    fn meets(&self, ty: &Ty, bound: &Ty, depth: usize) -> bool {
        let name = bound.name();
        if self.opaque.iter().any(|path| path == ty.path()) {
            return true;
        }
        if self.traits.contains_key(bound.path()) && ty.can_be_written() {
            let applies = |it: &super::surface::Impl| {
                let mut bindings = Bindings::new();
                it.of.head == bound.head
                    && it.for_type.matches(ty, &mut bindings)
                    && (depth == 0 || self.fill_within(&it.generics, bindings, depth - 1).is_ok())
            };
            return *ty == stub_of(bound.path()) || self.impls.iter().any(applies);
        }
        let is_itself = CONVERSIONS.contains(&name) && (bound.inner() == *ty || !bound.inner().can_be_written());
        let is_common = MARKERS.contains(&name) || OF_ANY_VALUE.contains(&name) || is_itself;
        let is_of_numbers =
            !bound.path().starts_with("std::") || bound.path().starts_with("std::ops") && !name.starts_with("Deref");
        match ty.path() {
            COUNTED => is_common || name == "Error",
            "usize" => is_common || is_of_numbers || matches!(name, "Copy" | "From" | "TryFrom" | "FromStr" | "Sum"),
            HASHER => MARKERS.contains(&name) || matches!(name, "BuildHasher" | "Clone" | "Default" | "Debug"),
            _ if name == "Copy" && self.defines(ty) => self.has("Copy", ty),
            _ => true,
        }
    }
}
