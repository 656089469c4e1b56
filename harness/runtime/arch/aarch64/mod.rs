//! aarch64, with Arm's procedure call standard.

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

/// Even a `SeqCst` one may be a pair of a load and a store, which other accesses can pass.
#[cfg(flavor = "explore")]
pub const UPDATES_ARE_FENCES: bool = false;
