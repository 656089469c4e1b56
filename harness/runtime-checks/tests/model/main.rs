//! The model's unit tests. This crate is the model on a fake platform, with nothing of the runtime's `os` or `arch`.
//!
//! The tests are in `cases`, which the model includes as a module of its own, so that they can reach its private
//! parts. They lie here because all of `runtime/` is embedded in racehorse, and unpacked for each project.

// Much of the model is called only by the runtime's `os`.
#![allow(dead_code, unused_imports)]

mod fake;
#[path = "../../../runtime/model/mod.rs"]
mod model;
#[path = "../../../runtime/protocol/mod.rs"]
mod protocol;
#[path = "../../../runtime/rng.rs"]
mod rng;

use fake::Fake as Os;
