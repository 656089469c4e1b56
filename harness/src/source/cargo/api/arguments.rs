//! Writes an expression for each argument of a call.

use super::parameters::{is_structural, stub_of};
use super::surface::Surface;
use super::ty::{Bindings, COUNTED, Head, Ty, listed, tuple};

/// One comes first, since a size of none is often refused.
const NUMBERS: &str = "1, 0, 2";
/// A parameter with such a name takes what an earlier call returned.
const KEYS: [&str; 6] = ["key", "id", "idx", "index", "token", "handle"];
const MOST_INPUTS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Ref,
    Mut,
    Value,
    Copy,
}

#[derive(Clone)]
pub enum Input {
    Handle(Ty, Access),
    /// An expression for the arguments to draw from.
    OneOf(String),
}

/// The inputs of one operation. An expression names them as `{0}`, `{1}` and so on.
#[derive(Clone)]
pub struct Arguments<'a> {
    pub surface: &'a Surface,
    pub inputs: Vec<Input>,
    /// The types whose handles lie in an `Arc`.
    pub in_arcs: &'a [Ty],
    /// Inside a closure or a stub, no handle is at hand.
    pub may_take_handles: bool,
    pub may_draw: bool,
    pub takes_earlier_keys: bool,
}

pub fn is_a_key(name: &str, ty: &Ty) -> bool {
    ty.is_integer() && KEYS.contains(&name)
}

impl<'a> Arguments<'a> {
    pub fn new(surface: &'a Surface, in_arcs: &'a [Ty]) -> Self {
        Self { surface, inputs: Vec::new(), in_arcs, may_take_handles: true, may_draw: true, takes_earlier_keys: false }
    }

    pub fn input(&mut self, input: Input) -> Result<String, String> {
        self.inputs.push(input);
        let placeholder = format!("{{{}}}", self.inputs.len() - 1);
        if self.inputs.len() > MOST_INPUTS { Err("it has too many arguments".to_owned()) } else { Ok(placeholder) }
    }

    /// The first of them, once there are many inputs.
    fn one_of(&mut self, arguments: &str) -> Result<String, String> {
        if self.may_draw && self.inputs.len() + 2 < MOST_INPUTS {
            return self.input(Input::OneOf(format!("[{arguments}]")));
        }
        Ok(arguments.split(',').next().unwrap_or_default().to_owned())
    }

    fn number(&mut self, ty: &str) -> Result<String, String> {
        self.one_of(&NUMBERS.replacen(',', &format!("{ty},"), 1))
    }

    fn either(&mut self, options: &[String]) -> Result<String, String> {
        let Some((last, others)) = options.split_last() else { return Err("an enum has no plain variant".to_owned()) };
        if others.is_empty() || !self.may_draw {
            return Ok(options[0].clone());
        }
        let arms = others.iter().enumerate().map(|(index, option)| format!("{index} => {option}, "));
        Ok(format!("match {} {{ {}_ => {last} }}", self.one_of(&listed(0..options.len(), ", "))?, listed(arms, "")))
    }

    pub fn is_a_handle(&self, ty: &Ty) -> bool {
        let own = if ty.std_name() == "Arc" { ty.inner() } else { ty.clone() };
        let is_a_setting = self.surface.is_a_setting(&own);
        self.surface.defines(&own) && ty.can_be_written() && !ty.borrows() && !is_a_setting
    }

    pub fn handle(&mut self, ty: &Ty, access: Access) -> Result<String, String> {
        if !self.may_take_handles {
            return Err(format!("a closure would have to make a `{ty}`"));
        }
        let is_wrapped = access == Access::Ref && self.in_arcs.contains(ty);
        self.input(Input::Handle(if is_wrapped { ty.clone().in_an_arc() } else { ty.clone() }, access))
    }

    pub fn named(&mut self, name: &str, ty: &Ty) -> Result<String, String> {
        if self.takes_earlier_keys && is_a_key(name, ty) { self.handle(ty, Access::Copy) } else { self.value(ty) }
    }

    pub fn value(&mut self, ty: &Ty) -> Result<String, String> {
        match ty.head {
            Head::Ref { is_mutable, is_static } => self.reference(&ty.inner(), is_mutable, is_static),
            Head::Tuple => Ok(tuple(&ty.args.iter().map(|ty| self.value(ty)).collect::<Result<Vec<_>, _>>()?)),
            Head::Slice => Ok(format!("[{}, {}]", self.value(&ty.inner())?, self.value(&ty.inner())?)),
            Head::Array => Ok(format!("std::array::from_fn(|_| {})", self.within_a_closure(&ty.inner())?)),
            Head::FnPointer => Self { may_draw: false, ..self.clone() }.closure(ty),
            Head::Impl | Head::Dyn => match ty.args.iter().find(|bound| is_structural(bound)) {
                Some(bound) => self.of_bound(bound),
                None => self.value(&self.surface.type_with(&ty.args)?),
            },
            Head::Path(_) if self.surface.defines(ty) => self.of_the_crate(ty),
            Head::Path(_) => self.of_another_crate(ty),
            _ => Err(format!("we cannot make a `{ty}`")),
        }
    }

    fn reference(&mut self, to: &Ty, is_mutable: bool, is_static: bool) -> Result<String, String> {
        let sign = if is_mutable { "&mut " } else { "&" };
        Ok(match to.std_name() {
            "str" if !is_mutable => self.one_of(r#""a", "b""#)?,
            "Path" => format!("std::path::Path::new({})", self.one_of(r#""a", "b""#)?),
            "Context" => "context".to_owned(),
            "Waker" => "std::task::Waker::noop()".to_owned(),
            _ if is_static => format!("Box::leak(Box::new({}))", self.value(to)?),
            _ if self.is_a_handle(to) && self.may_take_handles => {
                format!("{sign}{}", self.handle(to, if is_mutable { Access::Mut } else { Access::Ref })?)
            }
            _ => format!("{sign}{}", self.value(to)?),
        })
    }

    fn within_a_closure(&mut self, ty: &Ty) -> Result<String, String> {
        let could = std::mem::replace(&mut self.may_take_handles, false);
        let value = self.value(ty);
        self.may_take_handles = could;
        value
    }

    /// It uses the counted values that it is given.
    fn closure(&mut self, bound: &Ty) -> Result<String, String> {
        let (mut names, mut statements) = (Vec::new(), String::new());
        for (index, ty) in bound.types().enumerate() {
            let usage = super::results::usage(self.surface, ty, &format!("x{index}"));
            names.push(if usage.is_some() { format!("x{index}") } else { "_".to_owned() });
            statements.extend(usage.map(|usage| format!("{usage}; ")));
        }
        // What it borrows is held as a guard would be.
        if bound.types().any(Ty::borrows) {
            statements.insert_str(0, "holding(()); ");
        }
        let result = self.within_a_closure(&bound.binding("Output").unwrap_or_else(Ty::unit))?;
        let body = match (statements.is_empty(), &*result) {
            (true, _) => result,
            (false, "()") => format!("{{ {statements}}}"),
            (false, _) => format!("{{ {statements}{result} }}"),
        };
        Ok(format!("move |{}| {body}", names.join(", ")))
    }

    fn of_bound(&mut self, bound: &Ty) -> Result<String, String> {
        let associated = |name| bound.binding(name).unwrap_or_else(|| Ty::plain(COUNTED));
        Ok(match bound.std_name() {
            "Future" | "IntoFuture" => format!("std::future::ready({})", self.value(&associated("Output"))?),
            "Iterator" | "IntoIterator" => {
                format!("{}.into_iter()", self.value(&Head::Slice.of([associated("Item")]))?)
            }
            "RangeBounds" => format!("{}..", self.value(&bound.inner())?),
            _ => self.closure(bound)?,
        })
    }

    fn of_the_crate(&mut self, ty: &Ty) -> Result<String, String> {
        let surface = self.surface;
        if self.is_a_handle(ty) && self.may_take_handles {
            return self.handle(ty, if surface.has("Copy", ty) { Access::Copy } else { Access::Value });
        } else if let Some(variants) = surface.definitions[ty.path()].variants.as_ref().filter(|it| !it.is_empty()) {
            return self.either(&Vec::from_iter(variants.iter().map(|name| format!("{}::{name}", ty.path()))));
        } else if surface.has("Default", ty) {
            return Ok(format!("{}::default()", ty.qualified()));
        }
        // A guard that a call asks for comes from the same receiver, or from a function that takes nothing.
        let receiver = if let Some(Input::Handle(ty, Access::Ref)) = self.inputs.first() { Some(ty) } else { None };
        let makers = surface.functions.iter().filter(|it| it.output.head == ty.head && it.of_trait.is_none());
        let mut calls = makers.filter_map(|it| match (&it.owner, &it.inputs[..], receiver) {
            (None, [], _) => Some(format!("{}()", it.name)),
            (Some(owner), [], _) => Some(format!("{}::{}()", owner.path(), it.name)),
            (Some(owner), [_], Some(receiver)) if self.may_take_handles && it.receiver().is_some() => {
                owner.matches(receiver, &mut Bindings::new()).then(|| format!("{{0}}.{}()", it.name))
            }
            _ => None,
        });
        calls.next().ok_or_else(|| format!("we cannot make a `{ty}`"))
    }

    fn of_another_crate(&mut self, ty: &Ty) -> Result<String, String> {
        let inner = ty.inner();
        Ok(match ty.std_name() {
            _ if ty.is_integer() => self.number(ty.path())?,
            COUNTED => format!("Counted::new({})", self.number("u8")?),
            "f32" | "f64" => self.one_of(&format!("1.0{ty}, 0.5"))?,
            "bool" => self.one_of("true, false")?,
            "char" => self.one_of("'a', 'b'")?,
            "String" | "PathBuf" | "OsString" => format!("{ty}::from({})", self.one_of(r#""a", "b""#)?),
            "Duration" => format!("std::time::Duration::from_millis({})", self.one_of("1u64, 0")?),
            "Instant" | "SystemTime" => format!("{ty}::now() + {}", self.value(&Ty::plain("std::time::Duration"))?),
            "Ordering" if ty.path().contains("atomic") => format!("{ty}::SeqCst"),
            "Waker" => "std::task::Waker::noop().clone()".to_owned(),
            "Option" => match self.value(&inner) {
                Ok(value) if self.may_draw => format!("{}.then_some({value})", self.one_of("true, false")?),
                Ok(value) => format!("Some({value})"),
                Err(_) => "None".to_owned(),
            },
            "Result" => format!("Ok::<_, {}>({})", error_of(ty), self.value(&inner)?),
            "Arc" if self.is_a_handle(ty) && self.may_take_handles => self.handle(ty, Access::Value)?,
            "Box" | "Arc" | "Rc" if inner.std_name() == "str" || inner.head == Head::Slice => {
                format!("{}::from({})", ty.qualified(), self.value(&inner.behind(false))?.trim_start_matches('&'))
            }
            "Box" | "Arc" | "Rc" | "Mutex" | "RwLock" | "Cell" | "RefCell" => {
                format!("{}::new({})", ty.path(), self.value(&inner)?)
            }
            "Pin" if inner.std_name() == "Box" => format!("Box::pin({})", self.value(&inner.inner())?),
            "Pin" => format!("std::pin::Pin::new({})", self.value(&inner)?),
            "Vec" => format!("Vec::from({})", self.value(&Head::Slice.of([inner]))?),
            "Cow" => format!("std::borrow::Cow::Borrowed({})", self.value(&inner.behind(false))?),
            "Range" => format!("0..{}", self.value(&inner)?),
            "Bound" => format!("std::ops::Bound::Included({})", self.value(&inner)?),
            name if name.starts_with("NonZero") => format!("std::num::NonZero::new({}).unwrap()", self.one_of("1, 2")?),
            // C's integers, such as `uid_t`.
            _ if ty.name().starts_with(char::is_lowercase) => format!("{} as _", self.number("u8")?),
            _ if self.surface.traits.keys().any(|path| stub_of(path) == *ty) => ty.to_string(),
            _ if ty.path().starts_with("std::") && ty.can_be_written() => format!("{}::default()", ty.qualified()),
            _ => "Default::default()".to_owned(),
        })
    }
}

fn error_of(result: &Ty) -> String {
    result.types().nth(1).filter(|ty| ty.can_be_written()).map_or_else(|| "_".to_owned(), Ty::to_string)
}
