//! Writes what a caller does with a result: it awaits a future, holds a guard, walks an iterator, and keeps a handle.

use super::arguments::{Arguments, Input};
use super::surface::Surface;
use super::ty::{COUNTED, Head, Ty, listed};

/// An iterator may have no end.
const MOST_ITEMS: usize = 4;
const DEEPEST: usize = 5;

#[derive(Clone, PartialEq)]
pub enum Gives {
    /// Something that is dropped.
    Other,
    /// A number or the like, to compare with what the calls give alone.
    Plain,
    Handles(Vec<Ty>),
}

#[derive(Clone)]
pub struct Used {
    pub code: String,
    /// The code gives an `Option` of what `gives` says.
    pub is_optional: bool,
    pub gives: Gives,
}

/// What lies between a result and the value in it.
pub enum Layer {
    Option,
    Result,
    Future,
}

impl Surface {
    /// What lies within all its layers. None for a future that gives another like it, without end.
    pub fn core_of(&self, ty: &Ty) -> Option<Ty> {
        let layers = std::iter::successors(Some(ty.clone()), |ty| Some(self.peel(ty)?.1));
        layers.take(2 * DEEPEST).find(|ty| self.peel(ty).is_none())
    }

    pub fn peel(&self, ty: &Ty) -> Option<(Layer, Ty)> {
        let unboxed = if ty.std_name() == "Pin" { ty.inner().inner() } else { ty.clone() };
        if ty.std_name() == "Option" {
            Some((Layer::Option, ty.inner()))
        } else if ty.name().ends_with("Result") && !self.defines(ty) {
            Some((Layer::Result, ty.inner()))
        } else if ty.name().ends_with("BoxFuture") {
            Some((Layer::Future, ty.inner()))
        } else {
            let output =
                self.associated("Future", "Output", &unboxed).or_else(|| self.associated("IntoFuture", "Output", ty));
            Some((Layer::Future, output?))
        }
    }
}

/// An expression that reads or writes the counted values within `code`, or gives its number. None if there are none.
pub fn usage(surface: &Surface, ty: &Ty, code: &str) -> Option<String> {
    usage_within(surface, ty, code, false, DEEPEST)
}

fn usage_within(surface: &Surface, ty: &Ty, code: &str, is_mutable: bool, depth: usize) -> Option<String> {
    let within = |ty: &Ty, code: &str, is_mutable| usage_within(surface, ty, code, is_mutable, depth.checked_sub(1)?);
    let each = |code: String, item: &Ty| {
        let usage = within(item, "it", false).unwrap_or_else(|| "drop(it)".to_owned());
        Some(format!("{code}.take({MOST_ITEMS}).map(|it| {usage}).collect::<Vec<_>>()"))
    };
    match (&ty.head, ty.std_name()) {
        (_, COUNTED) => Some(format!("{code}.{}()", if is_mutable { "touch" } else { "look" })),
        (_, name) if ty.is_integer() || matches!(name, "bool" | "char") => Some(code.to_owned()),
        (Head::Ref { is_mutable: true, .. }, _) if ty.inner().head == Head::Slice => {
            each(format!("{code}.iter_mut()"), &ty.inner().inner().behind(true))
        }
        (Head::Ref { is_mutable: true, .. }, _)
            if ty.inner().head != Head::Dyn && ![COUNTED, "str"].contains(&ty.inner().path()) =>
        {
            Some(format!("rewrite(&mut *{code})"))
        }
        (Head::Ref { .. }, _) if ty.inner().is_integer() || ty.inner().path() == "bool" => {
            Some(format!("{code}.clone()"))
        }
        (Head::Ref { is_mutable, .. }, _) => within(&ty.inner(), code, *is_mutable),
        (_, "str" | "String" | "OsStr" | "Path") => Some(format!("{code}.to_owned()")),
        (_, "Arc" | "Box" | "Rc") => within(&ty.inner().behind(false), code, false),
        (_, "Option") => Some(format!("{code}.as_ref().map(|it| {})", within(&ty.inner().behind(false), "it", false)?)),
        (Head::Slice | Head::Array, _) | (_, "Vec") => each(format!("{code}.iter()"), &ty.inner().behind(false)),
        (Head::Tuple, _) => {
            let parts = ty.args.iter().enumerate().filter_map(|(index, ty)| within(ty, &format!("it.{index}"), false));
            let parts = Some(listed(parts, ", ")).filter(|parts| !parts.is_empty())?;
            Some(format!("match {code} {{ it => ({parts}) }}"))
        }
        _ => {
            if let Some(item) = surface.associated("Iterator", "Item", ty) {
                return each(code.to_owned(), &item);
            }
            // Another crate's guard is taken to guard its last type.
            let foreign =
                (ty.name().ends_with("Guard") && !surface.defines(ty)).then(|| ty.types().last().cloned()).flatten();
            let is_mutable = surface.has("DerefMut", ty) || foreign.is_some() && !ty.name().contains("Read");
            let target = surface.associated("Deref", "Target", ty).or(foreign)?;
            within(&target.behind(is_mutable && code != "it" && !code.starts_with(['x', 'i'])), code, false)
        }
    }
}

impl Arguments<'_> {
    /// `then` is given what is left of the type once it is peeled, and its expression.
    pub fn peeling(
        &mut self,
        ty: &Ty,
        code: String,
        is_whole: &dyn Fn(&Ty) -> bool,
        then: &mut dyn FnMut(&mut Self, &Ty, String) -> Result<Used, String>,
    ) -> Result<Used, String> {
        let Some((layer, inner)) =
            self.surface.peel(ty).filter(|_| !is_whole(ty) && self.surface.core_of(ty).is_some())
        else {
            return then(self, ty, code);
        };
        let code = match layer {
            Layer::Option => code,
            Layer::Result => format!("{code}.ok()"),
            Layer::Future => format!("{}.on({code})", self.input(Input::OneOf("Wait::ALL".to_owned()))?),
        };
        let used = self.peeling(&inner, "{it}".to_owned(), is_whole, then)?;
        let rest = used.code.replace("{it}", "{ it }");
        let code = match (&*used.code, used.is_optional) {
            ("{it}", false) => code,
            ("{it}", true) => format!("{code}.flatten()"),
            (_, is_optional) => {
                format!("{code}.{}(|it| {})", if is_optional { "and_then" } else { "map" }, tidy(&rest))
            }
        };
        Ok(Used { code, is_optional: true, ..used })
    }

    /// A guard is held for a moment, in which other calls may come.
    pub fn using(&self, ty: &Ty, code: String) -> Used {
        let is_a_guard = matches!(ty.head, Head::Path(_) | Head::Impl | Head::Projection(_))
            && (ty.borrows() || !ty.can_be_written())
            || self.surface.has("Drop", ty)
            || self.surface.has("Deref", ty)
            || ty.name().ends_with("Guard");
        let code = if is_a_guard { format!("holding({code})") } else { code };
        match usage(self.surface, ty, &code) {
            Some(code) => Used { code, is_optional: false, gives: Gives::Plain },
            None if *ty == Ty::unit() => Used { code, is_optional: false, gives: Gives::Other },
            None => Used { code: format!("drop({code})"), is_optional: false, gives: Gives::Other },
        }
    }
}

/// Braces make a closure's argument a temporary, which a method may then borrow mutably. Most uses need none.
fn tidy(code: &str) -> String {
    code.replace("({ it })", "(it)").replace("{ it }.look()", "it.look()").replace("{ it }.ok()", "it.ok()")
}
