//! What a built program holds: the runtime, and a framework.

use super::codemodel::{Codemodel, Target};
use crate::debuginfo::with_bytes;
use crate::launcher::{Binary, Launcher};
use crate::protocol::{BENIGN_VARIABLE, GOOGLETEST_VARIABLE};
use crate::source::program::{Framework, googletest};
use crate::source::runtime::ENTRY_SYMBOL;
use object::{Object, ObjectSymbol};
use std::ffi::OsString;
use std::path::Path;

#[derive(Default)]
pub struct Symbols {
    pub has_runtime: bool,
    pub framework: Option<Framework>,
    /// The offsets of the statics that hold a `TEST_P`'s parameter.
    parameters: Vec<String>,
}

impl Symbols {
    pub fn of(program: &Path) -> Self {
        let read = with_bytes(program, |bytes| {
            let (file, mut found) = (object::File::parse(bytes).ok()?, Self::default());
            for symbol in file.symbols().chain(file.dynamic_symbols()) {
                let name = symbol.name().unwrap_or_default();
                found.has_runtime |= name == ENTRY_SYMBOL;
                found.framework = found.framework.or(Framework::of_symbol(name));
                found.parameters.extend(googletest::is_parameter(name).then(|| symbol.address().to_string()));
            }
            Some(found)
        });
        read.unwrap_or_default()
    }
}

/// The variables that give a GoogleTest program's cases their copies, or why they can have none.
pub fn adapt(
    model: &Codemodel,
    target: &Target,
    symbols: &Symbols,
    binary: &Binary,
) -> Result<Vec<(OsString, Option<OsString>)>, String> {
    let unknown = |error: String| {
        let cause = error.lines().find(|line| line.contains("error")).unwrap_or(crate::text::first_line(&error));
        format!("racehorse does not know its version or build of GoogleTest: {cause}")
    };
    let compiler = model.cxx_compiler.as_deref().unwrap_or(Path::new("c++"));
    let adapter = googletest::adapter(compiler, &model.googletest_flags(target));
    let variables = vec![
        (GOOGLETEST_VARIABLE.into(), Some(adapter.map_err(|error| unknown(error.to_string()))?.into())),
        (BENIGN_VARIABLE.into(), Some(symbols.parameters.join(",").into())),
    ];
    // The loader says whether the program exports what the adapter calls. The test's own folder may not exist yet.
    let environment = [binary.environment.clone(), variables.clone()].concat();
    Launcher::start(&Binary { environment, directory: "/".into(), ..binary.clone() })
        .map_err(|error| unknown(error.to_string()))?;
    Ok(variables)
}
