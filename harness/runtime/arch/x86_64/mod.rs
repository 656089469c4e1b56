//! x86-64, with the System V calling convention.

mod frames;

pub use frames::*;

#[cfg_attr(not(flavor = "explore"), allow(dead_code))]
pub mod calls;
#[cfg(flavor = "explore")]
mod context;
#[cfg(flavor = "explore")]
mod memory;
#[cfg(flavor = "explore")]
pub mod relocation;
#[cfg(flavor = "explore")]
pub mod shim;
mod syscall;
#[cfg(flavor = "explore")]
pub mod thunks;
#[cfg(flavor = "explore")]
pub mod variadic;

pub use syscall::syscall;
#[cfg(flavor = "explore")]
pub use {context::*, memory::*};

/// An atomic read-modify-write is a locked instruction, which no access passes.
#[cfg(flavor = "explore")]
pub const UPDATES_ARE_FENCES: bool = true;
