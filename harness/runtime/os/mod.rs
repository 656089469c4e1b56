//! All that is particular to Linux or glibc.

#[cfg(flavor = "explore")]
use crate::model::{atomics, hooks};
#[cfg(flavor = "explore")]
use {image::module_loaded, interpose::system_call};

#[cfg(not(flavor = "explore"))]
pub use real_threads as engine;
#[cfg(flavor = "explore")]
pub use scheduled as engine;

pub mod board;
#[cfg(all(target_env = "gnu", not(portable), any(flavor = "explore", flavor = "tsan")))]
mod c11;
#[cfg(not(portable))]
mod confine;
pub mod launcher;
pub mod limits;
#[cfg(all(target_env = "gnu", not(portable), not(flavor = "tsan")))]
pub mod processes;
#[cfg(not(flavor = "explore"))]
pub mod real_threads;
#[cfg(flavor = "tsan")]
mod sanitizer;
#[cfg(not(portable))]
#[cfg_attr(not(flavor = "explore"), allow(dead_code))]
mod seccomp;
pub mod signals;
pub mod stack;
pub mod start;
#[cfg(all(target_env = "gnu", not(portable)))]
pub mod symbols;
pub mod sys;
pub mod tmpdir;

#[cfg(flavor = "explore")]
mod allocator;
#[cfg(flavor = "explore")]
mod annotations;
#[cfg(flavor = "explore")]
mod apart;
#[cfg(flavor = "explore")]
pub mod children;
#[cfg(flavor = "explore")]
mod clock;
#[cfg(flavor = "explore")]
mod described;
#[cfg(flavor = "explore")]
mod harmless;
#[cfg(flavor = "explore")]
pub mod image;
#[cfg(flavor = "explore")]
pub mod imports;
#[cfg(flavor = "explore")]
pub mod interpose;
#[cfg(flavor = "explore")]
pub mod linux;
#[cfg(flavor = "explore")]
pub mod outside;
#[cfg(flavor = "explore")]
mod parker;
#[cfg(flavor = "explore")]
pub mod raw;
#[cfg(flavor = "explore")]
pub mod reuse;
#[cfg(flavor = "explore")]
pub mod scheduled;
#[cfg(flavor = "explore")]
mod spawning;
#[cfg(flavor = "explore")]
mod task_abi;
#[cfg(flavor = "explore")]
pub mod thread_exit;
#[cfg(flavor = "explore")]
mod tsan_abi;
