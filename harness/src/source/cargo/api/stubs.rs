//! Implements a trait that the crate leaves to its users, such as a pool's manager, in the plainest way.

use super::arguments::Arguments;
use super::parameters::stub_of;
use super::surface::{Function, Generics, Impl, Surface};
use super::ty::{Bindings, Head, Ty, listed};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Stub {
    pub name: String,
    pub code: String,
}

/// Also tells the surface of their associated types.
pub fn add_to(surface: &mut Surface) -> Vec<Stub> {
    let wanted = surface.traits.iter().filter(|(path, it)| it.can_have_a_stub && Ty::plain(path).can_be_written());
    let impls = wanted.filter_map(|(path, it)| {
        let types = it
            .types
            .iter()
            .map(|(name, bounds)| Some((name.clone(), surface.type_with(bounds).ok().filter(Ty::can_be_written)?)));
        Some(Impl {
            generics: Generics::default(),
            of: Ty::plain(path),
            for_type: stub_of(path),
            types: types.collect::<Option<_>>()?,
        })
    });
    let first = surface.impls.len();
    surface.impls.extend(impls.collect::<Vec<_>>());
    surface.impls[first..].iter().filter_map(|it| write(surface, it)).collect()
}

fn write(surface: &Surface, it: &Impl) -> Option<Stub> {
    let Impl { of, for_type: name, types, .. } = it;
    let types = types.iter().map(|(name, ty)| format!("    type {name} = {ty};\n"));
    let methods = surface.traits[of.path()].required.iter().map(|function| method(surface, function, name));
    let items = listed(types, "") + &methods.collect::<Option<String>>()?;
    let code = format!("#[derive(Clone, Debug, Default)]\nstruct {name};\n\nimpl {of} for {name} {{\n{items}}}\n");
    Some(Stub { name: name.to_string(), code })
}

fn method(surface: &Surface, function: &Function, owner: &Ty) -> Option<String> {
    let bindings = Bindings::from([("Self".to_owned(), owner.clone())]);
    let input = |(name, ty): &(String, Ty)| {
        format!("{}: {}", if name == "self" { name } else { "_" }, surface.resolve(ty, &bindings))
    };
    let output = surface.resolve(&function.output, &bindings);
    let awaited = surface.associated("Future", "Output", &output).filter(|_| output.head == Head::Impl);
    let (keyword, output) = awaited.map_or(("fn", output), |output| ("async fn", output));
    let mut arguments = Arguments { may_draw: false, may_take_handles: false, ..Arguments::new(surface, &[]) };
    let (inputs, value) = (listed(function.inputs.iter().map(input), ", "), arguments.value(&output).ok()?);
    Some(format!("    {keyword} {}({inputs}) -> {output} {{\n        {value}\n    }}\n", function.name))
}
