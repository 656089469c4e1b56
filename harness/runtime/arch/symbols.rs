//! Defines weak symbols, which stable Rust cannot. The stubs compile this file too, so it uses only `core`.
#![allow(unused_imports, unused_macros)]

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b"
    };
}
pub(crate) use jump;

/// The instructions that put a function's return address in its sixth argument. With `wide`, its second argument has 128
/// bits, and they leave that in the second and third.
#[cfg(target_arch = "x86_64")]
macro_rules! pass_caller {
    ($width:ident) => {
        "mov r9, [rsp]"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! pass_caller {
    (narrow) => {
        "mov x5, x30"
    };
    // Such an argument starts at an even register.
    (wide) => {
        "mov x1, x2; mov x2, x3; mov x3, x4; mov x4, x5; mov x5, x30"
    };
}
pub(crate) use pass_caller;

/// Defines a symbol that jumps to the target, after the instruction `first` if there is one.
macro_rules! weak_symbol {
    ($symbol:expr, $target:path $(, $first:expr)?) => {
        core::arch::global_asm!(
            concat!(".pushsection .text.racehorse.", $symbol, ",\"ax\",@progbits"),
            concat!(".weak ", $symbol),
            concat!(".type ", $symbol, ",@function"),
            ".p2align 2",
            concat!($symbol, ":"),
            $($first,)?
            concat!($crate::arch::symbols::jump!(), " {}"),
            ".popsection",
            sym $target,
        );
    };
}
pub(crate) use weak_symbol;
