//! A library that is preloaded into rustc, to keep what LLVM's ThreadSanitizer pass would lose.
//!
//! That pass takes a weak compare-exchange for a strong one, and passes over `fetch_max`, `fetch_min`, inline
//! assembly, `memcmp` and volatile accesses to whole structs.
//! Stable rustc loads no pass plugins, but it calls libLLVM through
//! the dynamic linker. So this library defines the one function through which rustc runs its passes, edits the
//! module with LLVM's C API, and calls the real function. Code generation, caching and linking stay rustc's.
//!
//! The user's own rustc compiles it, so it has no dependencies.

mod assembly;
mod hooks;
mod llvm;
mod marks;
mod passes;
mod prebuilt;
mod syscall;
mod wakes;

use llvm::{Module, Pointer};
use std::cell::Cell;
use std::sync::LazyLock;

/// Linkers and whatever a macro starts inherit the library, and are to be left alone.
static IS_INSTRUMENTING: LazyLock<bool> = LazyLock::new(|| {
    std::env::args_os().any(|argument| {
        let argument = argument.to_string_lossy();
        let in_file = argument.strip_prefix('@').and_then(|file| std::fs::read_to_string(file).ok());
        in_file.as_deref().unwrap_or(&argument).contains("tsan-module")
    })
});

thread_local! {
    /// Pass managers nest.
    static IS_RUNNING_PASSES: Cell<bool> = const { Cell::new(false) };
}

/// Takes the place of `llvm::PassManager<Module>::run`, and passes its result on.
///
/// # Safety
/// The arguments must be those of a call that LLVM has made.
unsafe fn run_passes(result: Pointer, manager: Pointer, module: Pointer, analyses: Pointer) -> Pointer {
    let real = || passes::run_for_real(result, manager, module, analyses);
    if !*IS_INSTRUMENTING || IS_RUNNING_PASSES.replace(true) {
        return real();
    }
    let edited = Module(module);
    match std::env::var_os(marks::BITCODE_VARIABLE) {
        Some(bitcode) => prebuilt::link_in(edited, bitcode.as_ref()),
        None => {
            edited.add_section(marks::REWRITTEN_SECTION);
            wakes::add(edited);
        }
    }
    hooks::add(edited);
    let result = real();
    IS_RUNNING_PASSES.set(false);
    result
}
