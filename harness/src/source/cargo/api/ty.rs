//! Types and bounds as trees, with the little of Rust's type system that choosing calls needs.
//!
//! It may guess wrong. The compiler has the last word on each call.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Head {
    /// A type, a trait or a constant, as a test would write it.
    Path(String),
    Param(String),
    Lifetime {
        is_static: bool,
    },
    Ref {
        is_mutable: bool,
        is_static: bool,
    },
    Tuple,
    Slice,
    /// Of the element and the length.
    Array,
    /// These two are of their bounds.
    Impl,
    Dyn,
    /// Of the inputs, and last the binding of `Output`. A bound such as `Fn` has the same.
    FnPointer,
    /// An associated type of its argument.
    Projection(String),
    /// Such as `Item = T` in a bound.
    Binding(String),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ty {
    pub head: Head,
    pub args: Vec<Ty>,
}

/// By the parameter's name.
pub type Bindings = BTreeMap<String, Ty>;

/// The path of a type that the crate does not export begins with this.
pub const PRIVATE: &str = "private ";
pub const COUNTED: &str = "Counted";
const INTEGERS: [&str; 12] = ["u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize"];

impl Head {
    pub fn of(self, args: impl IntoIterator<Item = Ty>) -> Ty {
        Ty { head: self, args: args.into_iter().collect() }
    }
}

impl Ty {
    pub fn plain(path: &str) -> Self {
        Head::Path(path.to_owned()).of([])
    }

    pub fn unit() -> Self {
        Head::Tuple.of([])
    }

    pub fn unknown() -> Self {
        Head::Unknown.of([])
    }

    pub fn in_an_arc(self) -> Self {
        Head::Path("std::sync::Arc".to_owned()).of([self])
    }

    pub fn behind(self, is_mutable: bool) -> Self {
        Head::Ref { is_mutable, is_static: false }.of([self])
    }

    pub fn path(&self) -> &str {
        if let Head::Path(path) = &self.head { path } else { "" }
    }

    /// The last word of its path.
    pub fn name(&self) -> &str {
        self.path().rsplit("::").next().unwrap_or_default()
    }

    /// Its name if it is one of std's, and otherwise nothing.
    pub fn std_name(&self) -> &str {
        if self.path().starts_with("std::") || self.is_prelude() { self.name() } else { "" }
    }

    fn is_prelude(&self) -> bool {
        !self.path().contains("::") && !self.path().starts_with(PRIVATE)
    }

    pub fn is_integer(&self) -> bool {
        INTEGERS.contains(&self.path())
    }

    pub fn types(&self) -> impl Iterator<Item = &Ty> {
        self.args.iter().filter(|arg| !matches!(arg.head, Head::Lifetime { .. } | Head::Binding(_)))
    }

    /// Its first argument that is a type.
    pub fn inner(&self) -> Ty {
        self.types().next().cloned().unwrap_or_else(Self::unit)
    }

    pub fn binding(&self, name: &str) -> Option<Ty> {
        self.args.iter().find(|arg| matches!(&arg.head, Head::Binding(its) if its == name)).map(Self::inner)
    }

    pub fn holds(&self, is_it: &dyn Fn(&Head) -> bool) -> bool {
        is_it(&self.head) || self.args.iter().any(|arg| arg.holds(is_it))
    }

    pub fn borrows(&self) -> bool {
        self.holds(&|head| matches!(head, Head::Lifetime { is_static: false } | Head::Ref { is_static: false, .. }))
    }

    pub fn can_be_written(&self) -> bool {
        !self.holds(&|head| match head {
            Head::Path(path) => path.starts_with(PRIVATE),
            _ => matches!(head, Head::Param(_) | Head::Impl | Head::Projection(_) | Head::Unknown),
        })
    }

    /// Rewrites it from the leaves up.
    pub fn map(&self, change: &dyn Fn(Ty) -> Ty) -> Ty {
        change(self.head.clone().of(self.args.iter().map(|arg| arg.map(change))))
    }

    pub fn with(&self, bindings: &Bindings) -> Ty {
        self.map(&|ty| match &ty.head {
            Head::Param(name) => bindings.get(name).cloned().unwrap_or(ty),
            _ => ty,
        })
    }

    /// Binds its parameters so that it is `concrete`, if that can be.
    pub fn matches(&self, concrete: &Ty, bindings: &mut Bindings) -> bool {
        match (&self.head, &concrete.head) {
            (Head::Param(name), _) => bindings.entry(name.clone()).or_insert_with(|| concrete.clone()) == concrete,
            (Head::Projection(_), _) => true,
            (own, other) => {
                own == other
                    && self.types().count() == concrete.types().count()
                    && self.types().zip(concrete.types()).all(|(own, other)| own.matches(other, bindings))
            }
        }
    }

    /// As it stands before `::` in an expression.
    pub fn qualified(&self) -> String {
        match &self.head {
            Head::Path(_) => self.to_string().replacen('<', "::<", 1),
            _ => format!("<{self}>"),
        }
    }

    pub fn is_a_closure_bound(&self) -> bool {
        matches!(self.std_name(), "Fn" | "FnMut" | "FnOnce")
    }
}

pub fn listed<T: Display>(items: impl IntoIterator<Item = T>, between: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(between)
}

/// In parentheses, with the comma that one item needs.
pub fn tuple(items: &[impl Display]) -> String {
    format!("({}{})", listed(items, ", "), if items.len() == 1 { "," } else { "" })
}

impl Display for Ty {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let signature =
            || format!("({}) -> {}", listed(self.types(), ", "), self.binding("Output").unwrap_or(Self::unit()));
        match &self.head {
            Head::Path(_) if self.is_a_closure_bound() => write!(out, "{}{}", self.name(), signature()),
            Head::Path(path) if self.args.is_empty() => write!(out, "{path}"),
            Head::Path(path) => write!(out, "{path}<{}>", listed(&self.args, ", ")),
            Head::Lifetime { is_static } => write!(out, "{}", if *is_static { "'static" } else { "'_" }),
            Head::Ref { is_mutable, is_static } => {
                let (lifetime, mutable) =
                    (if *is_static { "'static " } else { "" }, if *is_mutable { "mut " } else { "" });
                write!(out, "&{lifetime}{mutable}{}", self.inner())
            }
            Head::Tuple => write!(out, "{}", tuple(&self.args)),
            Head::Slice | Head::Array => write!(out, "[{}]", listed(&self.args, "; ")),
            Head::Impl => write!(out, "impl {}", listed(&self.args, " + ")),
            Head::Dyn => write!(out, "(dyn {})", listed(&self.args, " + ")),
            Head::FnPointer => write!(out, "fn{}", signature()),
            Head::Binding(name) => write!(out, "{name} = {}", self.inner()),
            Head::Param(name) => write!(out, "{name}"),
            Head::Projection(_) | Head::Unknown => write!(out, "_"),
        }
    }
}
