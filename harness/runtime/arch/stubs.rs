//! What the stubs need of a processor. It uses only `core`.

pub mod symbols;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/syscall.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/syscall.rs")]
mod syscall;

pub use syscall::syscall;
