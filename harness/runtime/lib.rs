//! The part of racehorse that lives in the process under test.
//!
//! The user's own rustc compiles it, once per flavor (`plain`, `explore`, `tsan`), and test binaries
//! link it under the name `test`. It talks to the supervisor through [`protocol`] alone.

mod barrier;
mod board;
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
#[cfg(not(flavor = "explore"))]
mod real_threads;
mod rng;
mod round;

#[cfg(flavor = "explore")]
use model as engine;
#[cfg(not(flavor = "explore"))]
use real_threads as engine;

use os::{launcher, limits, signals, stack, sys};

pub use libtest::*;
pub use native::host_main;
