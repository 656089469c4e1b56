//! The symbol of `llvm::PassManager<Module>::run`, and the call of LLVM's own.
//!
//! Its result holds pointers into itself, so it has to be made at the address that the caller passes.

use crate::llvm::{self, Pointer};

macro_rules! symbol {
    () => {
        "_ZN4llvm11PassManagerINS_6ModuleENS_15AnalysisManagerIS1_JEEEJEE3runERS1_RS3_"
    };
}

/// # Safety
/// Only LLVM may call it.
#[cfg(not(target_arch = "aarch64"))]
#[export_name = symbol!()]
unsafe extern "C" fn run(result: Pointer, manager: Pointer, module: Pointer, analyses: Pointer) -> Pointer {
    crate::run_passes(result, manager, module, analyses)
}

/// # Safety
/// The arguments must be those of a call that LLVM has made. The mangled name fixes the signature.
#[cfg(not(target_arch = "aarch64"))]
pub unsafe fn run_for_real(result: Pointer, manager: Pointer, module: Pointer, analyses: Pointer) -> Pointer {
    let real: unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> Pointer =
        std::mem::transmute(llvm::find(concat!(symbol!(), "\0")));
    real(result, manager, module, analyses)
}

/// aarch64 passes that address in `x8`, which no parameter can name. No prologue uses that register, and a naked function
/// would need a newer Rust. The probe tries the result.
///
/// # Safety
/// Only LLVM may call it.
#[cfg(target_arch = "aarch64")]
#[export_name = symbol!()]
unsafe extern "C" fn run(manager: Pointer, module: Pointer, analyses: Pointer) {
    let result;
    std::arch::asm!("", out("x8") result, options(nostack));
    std::hint::black_box(crate::run_passes as unsafe fn(_, _, _, _) -> _)(result, manager, module, analyses);
}

/// # Safety
/// The arguments must be those of a call that LLVM has made. The mangled name fixes the signature.
#[cfg(target_arch = "aarch64")]
pub unsafe fn run_for_real(result: Pointer, manager: Pointer, module: Pointer, analyses: Pointer) -> Pointer {
    let real = llvm::find(concat!(symbol!(), "\0"));
    std::arch::asm!(
        "blr {}",
        in(reg) real, in("x8") result, in("x0") manager, in("x1") module, in("x2") analyses,
        clobber_abi("C"),
    );
    result
}
