//! The part of racehorse that lives in the process under test.
//!
//! The user's own rustc compiles it, once per flavor (`plain`, `explore`, `tsan`), and test binaries
//! link it under the name `test`. It talks to the supervisor through [`protocol`] alone.
//!
//! Imports run one way. The modules that run rounds use `os`, which is Linux. That uses `model`, which is one execution
//! under the scheduler, and `arch`, which is the processor. Those two know nothing of each other, or of `os`.

mod arch;
mod barrier;
mod jitter;
mod kit;
mod libtest;
#[cfg(flavor = "explore")]
mod model;
pub mod models;
mod native;
mod os;
mod panics;
pub mod program;
pub mod protocol;
mod rng;
mod round;

/// The platform on which the model runs.
#[cfg(flavor = "explore")]
pub(crate) use os::linux::Linux as Os;

pub use libtest::*;
pub use program::host::host_main;
