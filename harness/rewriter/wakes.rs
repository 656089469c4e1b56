//! Lets the runtime choose the callee of each call that wakes a thread or a task, so that a mutant can lose it.

use crate::llvm::{Builder, Module};

const NAMES: [&str; 6] = ["notify_one", "notify_all", "notify_waiters", "unpark", "wake", "wake_by_ref"];

pub fn add(module: Module) {
    for function in
        module.functions().filter(|function| is_of_a_wake(&function.name()) && !function.returns_through_memory())
    {
        for call in function.calls().into_iter().filter(|call| call.type_of().is_void_or_integer()) {
            let chosen = Builder::before(module, call).call("__tsan_wake", function.type_of(), &[function]);
            call.set_callee(chosen);
        }
    }
}

/// True if the function's own name is one of them, in either of rustc's manglings.
fn is_of_a_wake(symbol: &str) -> bool {
    let ends_the_path = |rest: &str| {
        // The newer one may go on to name the crate that has compiled it, in full or by a reference.
        let is_a_reference = rest.starts_with('B') && rest.find('_') == Some(rest.len() - 1);
        rest.starts_with("17h")
            || symbol.starts_with("_R") && (rest.is_empty() || rest.starts_with("Cs") || is_a_reference)
    };
    let has_the_name = |name: &str| {
        let (before, rest) = symbol.rsplit_once(name)?;
        Some(before.ends_with(&name.len().to_string()) && ends_the_path(rest))
    };
    NAMES.into_iter().any(|name| has_the_name(name) == Some(true))
}
