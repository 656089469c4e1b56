//! Writes one call as an operation of the kit's.

use super::arguments::{Access, Arguments, Input, is_a_key};
use super::results::{Gives, Used};
use super::surface::{Function, Surface};
use super::ty::{Bindings, Head, Ty, listed, tuple};

const MOST_HANDLES_GIVEN: usize = 3;
const NOOP_CONTEXT: &str = "std::task::Context::from_waker(std::task::Waker::noop())";
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

#[derive(Clone)]
pub struct Operation {
    pub inputs: Vec<Input>,
    pub used: Used,
}

impl Operation {
    pub fn needs(&self) -> impl Iterator<Item = &Ty> {
        self.inputs.iter().filter_map(|input| if let Input::Handle(ty, _) = input { Some(ty) } else { None })
    }

    pub fn gives(&self) -> &[Ty] {
        if let Gives::Handles(types) = &self.used.gives { types } else { &[] }
    }

    /// As a link of the kit's chain.
    pub fn code(&self) -> String {
        let Used { code: text, is_optional, gives } = &self.used;
        let (mut body, mut inputs, mut patterns) = (text.clone(), Vec::new(), Vec::new());
        for (index, (input, name)) in self.inputs.iter().zip(NAMES).enumerate() {
            let place = format!("{{{index}}}");
            let (input, pattern, borrowed) = match input {
                Input::Handle(ty, Access::Ref) => (format!("by_ref::<{ty}>()"), "", format!("&{place}")),
                Input::Handle(ty, Access::Mut) => (format!("by_mut::<{ty}>()"), "", format!("&mut {place}")),
                Input::Handle(ty, Access::Value) => (format!("by_value::<{ty}>()"), "", place.clone()),
                Input::Handle(ty, Access::Copy) => (format!("by_ref::<{ty}>()"), "&", place.clone()),
                Input::OneOf(arguments) => (format!("one_of({arguments})"), "", place.clone()),
            };
            body = body.replace(&format!("{borrowed}."), &format!("{}{name}.", borrowed.replace(&place, "")));
            body = body.replace(&borrowed, name).replace(&place, name);
            inputs.push(input);
            patterns.push(format!("{pattern}{name}"));
        }
        let body = match (gives, is_optional) {
            (Gives::Plain, false) => format!("Returned({body})"),
            (Gives::Plain, true) => format!("{body}.map(Returned)"),
            (Gives::Handles(types), false) if types.len() == 1 => format!("({body},)"),
            (Gives::Handles(types), true) if types.len() == 1 => format!("{body}.map(|it| (it,))"),
            _ => body,
        };
        let [inputs, patterns] =
            [inputs, patterns].map(|items| if items.len() == 1 { items.concat() } else { tuple(&items) });
        format!(".op({text:?}, {inputs}, |{patterns}| {body})")
    }
}

/// What decides the operations of one test.
pub struct Writer<'a> {
    pub surface: &'a Surface,
    pub in_arcs: &'a [Ty],
    /// The types that the test is about.
    pub subjects: &'a [Ty],
    /// Whether a result of this type becomes a handle.
    pub has_room_for: &'a dyn Fn(&Ty) -> bool,
}

/// A function with its type parameters filled.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub function: &'a Function,
    pub bindings: &'a Bindings,
}

impl<'a> Writer<'a> {
    fn resolve(&self, instance: Instance, ty: &Ty) -> Ty {
        self.surface.resolve(ty, instance.bindings)
    }

    /// The ways to write the call, best first. The compiler may refuse any of them.
    pub fn ways(&self, instance: Instance, takes_earlier_keys: bool) -> Result<Vec<Operation>, String> {
        let mut arguments = Arguments { takes_earlier_keys, ..Arguments::new(self.surface, self.in_arcs) };
        let (code, output) = self.call(&mut arguments, instance, None)?;
        let bare = Used { code: format!("drop({code})"), is_optional: false, gives: Gives::Other };
        let bare = Operation { inputs: arguments.inputs.clone(), used: bare };
        let is_a_subject = |ty: &Ty| self.subjects.contains(ty);
        let mut ways = Vec::new();
        for uses_the_value in [true, false] {
            let mut arguments = arguments.clone();
            let used = arguments.peeling(&output, code.clone(), &is_a_subject, &mut |arguments, ty, code| {
                Ok(match self.kept(arguments, instance.function, ty, &code) {
                    Some(kept) => kept,
                    None if uses_the_value => arguments.using(ty, code),
                    None => Used { code: format!("drop(holding({code}))"), is_optional: false, gives: Gives::Other },
                })
            });
            ways.extend(used.map(|used| Operation { inputs: arguments.inputs, used }));
        }
        // A future that is never polled has not been called.
        ways.extend(self.surface.peel(&output).is_none().then_some(bare));
        Ok(ways)
    }

    /// A call of `second` on the guard, entry or view that `first` returns.
    pub fn chained(&self, first: Instance, second: Instance) -> Result<Operation, String> {
        let mut arguments = Arguments::new(self.surface, self.in_arcs);
        let (code, output) = self.call(&mut arguments, first, None)?;
        let used = arguments.peeling(&output, code, &|_| false, &mut |arguments, _, code| {
            let (code, output) = self.call(arguments, second, Some(format!("holding({code})")))?;
            arguments.peeling(&output, code, &|_| false, &mut |arguments, ty, code| Ok(arguments.using(ty, code)))
        })?;
        Ok(Operation { inputs: arguments.inputs, used })
    }

    /// The operations that no function of the crate's stands for.
    pub fn of_traits(&self, ty: &Ty) -> Vec<Operation> {
        let mut operations = Vec::new();
        let mut add = |access, write: &dyn Fn(&mut Arguments, String) -> Result<Used, String>| {
            let mut arguments = Arguments::new(self.surface, self.in_arcs);
            let used = arguments.handle(ty, access).and_then(|handle| write(&mut arguments, handle));
            operations.extend(used.map(|used| Operation { inputs: arguments.inputs, used }));
        };
        let plainly = |code: String, gives: Gives| Ok(Used { code, is_optional: false, gives });
        if ty.std_name() == "Arc" {
            add(Access::Ref, &|_, it| {
                plainly(format!("std::sync::Arc::clone(&{it})"), Gives::Handles(vec![ty.clone()]))
            });
        } else if self.in_arcs.contains(ty) {
            let gives = Gives::Handles(vec![ty.clone().in_an_arc()]);
            add(Access::Value, &|_, it| plainly(format!("std::sync::Arc::new({it})"), gives.clone()));
        }
        if self.surface.has("Debug", ty) {
            add(Access::Ref, &|_, it| plainly(format!("drop(format!(\"{{:?}}\", &{it}))"), Gives::Other));
        }
        if self.surface.peel(ty).is_some() {
            add(Access::Value, &|arguments, it| {
                arguments.peeling(ty, it, &|_| false, &mut |arguments, ty, code| Ok(arguments.using(ty, code)))
            });
        }
        if self.surface.has("Future", ty) {
            // As a `select!` in a loop does. The future then waits while other calls come.
            add(Access::Mut, &|_, it| {
                let poll = format!("std::future::Future::poll(std::pin::Pin::new(&mut {it}), &mut {NOOP_CONTEXT})");
                plainly(format!("drop({poll})"), Gives::Other)
            });
        }
        operations
    }

    /// Its expression and the type of that. With `on`, that is its first argument.
    fn call(&self, arguments: &mut Arguments, instance: Instance, on: Option<String>) -> Result<(String, Ty), String> {
        let function = instance.function;
        let mut values = Vec::new();
        for (index, (name, ty)) in function.inputs.iter().enumerate() {
            let ty = self.resolve(instance, ty);
            values.push(match (&on, &ty.head) {
                (Some(on), Head::Ref { is_mutable, .. }) if index == 0 => {
                    format!("&{}{on}", if *is_mutable { "mut " } else { "" })
                }
                (Some(on), _) if index == 0 => on.clone(),
                _ => arguments.named(name, &ty)?,
            });
        }
        let code = self.spell(instance, values);
        let output = self.resolve(instance, &function.output);
        if !function.inputs.iter().any(|(_, ty)| ty.inner().std_name() == "Context") {
            return Ok((code, output));
        } else if output.std_name() != "Poll" {
            return Ok((format!("({{ let context = &mut {NOOP_CONTEXT}; {code} }})"), output));
        }
        // The handle keeps its place among the waiters, so giving up on such a call cancels nothing.
        let way = arguments.input(Input::OneOf("[Wait::ToTheEnd, Wait::WithANewWaker]".to_owned()))?;
        let awaited = Head::Path("Option".to_owned()).of([output.inner()]);
        Ok((format!("{way}.on(std::future::poll_fn(|context| {code}))"), awaited))
    }

    fn spell(&self, instance: Instance, mut values: Vec<String>) -> String {
        let function = instance.function;
        let is_inferred = |param: &String| {
            function.inputs.iter().any(|(_, ty)| ty.holds(&|head| matches!(head, Head::Param(its) if its == param)))
        };
        let written =
            |param| instance.bindings.get(param).filter(|ty| ty.can_be_written()).map_or("_".to_owned(), Ty::to_string);
        let name = match function.own_params.iter().all(is_inferred) {
            true => function.name.clone(),
            false => format!("{}::<{}>", function.name, listed(function.own_params.iter().map(written), ", ")),
        };
        let owner = function.owner.as_ref().map(|ty| self.resolve(instance, ty));
        let of_trait = function.of_trait.as_ref().map(|ty| self.resolve(instance, ty));
        let is_in_an_arc = owner.as_ref().is_some_and(|owner| self.in_arcs.contains(owner));
        let callee = match (owner, of_trait) {
            (None, _) => name,
            (Some(owner), Some(of)) if of.name() != "Clone" || is_in_an_arc => format!("<{owner} as {of}>::{name}"),
            (Some(owner), _) if function.receiver().is_none() => format!("{}::{name}", owner.qualified()),
            _ => {
                let receiver = values.remove(0);
                let receiver = receiver.trim_start_matches("&mut ").trim_start_matches('&');
                if receiver.starts_with("match") {
                    format!("({receiver}).{name}")
                } else {
                    format!("{receiver}.{name}")
                }
            }
        };
        format!("{callee}({})", values.join(", "))
    }

    /// None unless the result is, or holds, something for later calls to take.
    fn kept(&self, arguments: &Arguments, function: &Function, ty: &Ty, code: &str) -> Option<Used> {
        let is_worth_it = |ty: &Ty| {
            let is_a_dead_end = self.surface.has("Error", ty) || self.surface.has("Iterator", ty);
            let is_an_enum = self.surface.definitions.get(ty.path()).is_some_and(|it| it.variants.is_some());
            self.subjects.contains(ty)
                || arguments.is_a_handle(ty) && !is_a_dead_end && !is_an_enum && (self.has_room_for)(ty)
        };
        let handles =
            |types: Vec<Ty>, code: String| Some(Used { code, is_optional: false, gives: Gives::Handles(types) });
        let takes_it_as_a_key = |other: &Function| {
            other.owner == function.owner && other.inputs.iter().any(|(name, its)| its == ty && is_a_key(name, its))
        };
        let stores_a_value = function.inputs.iter().skip(1).any(|(_, ty)| matches!(ty.head, Head::Param(_)));
        if is_worth_it(ty) || stores_a_value && self.surface.functions.iter().any(takes_it_as_a_key) {
            return handles(vec![ty.clone()], code.to_owned());
        }
        let parts = ty.args.iter().enumerate().filter(|(_, part)| ty.head == Head::Tuple && is_worth_it(part));
        let (indices, types): (Vec<usize>, Vec<Ty>) =
            parts.take(MOST_HANDLES_GIVEN).map(|(index, ty)| (index, ty.clone())).unzip();
        match indices.len() {
            0 => None,
            all if all == ty.args.len() && all > 1 => handles(types, code.to_owned()),
            _ => handles(
                types,
                format!(
                    "(match {code} {{ it => ({}) }})",
                    listed(indices.iter().map(|index| format!("it.{index}")), ", ")
                ),
            ),
        }
    }
}
