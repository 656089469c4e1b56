//! All that is particular to Linux, glibc or x86-64.

#[cfg(flavor = "explore")]
use crate::model::hooks;

#[cfg(all(
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    any(flavor = "explore", flavor = "tsan")
))]
mod c11;
pub mod launcher;
pub mod limits;
pub mod outermost;
#[cfg(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64"), not(flavor = "tsan")))]
pub mod processes;
#[cfg(flavor = "tsan")]
mod sanitizer;
pub mod signals;
pub mod stack;
pub mod start;
#[cfg(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod symbols;
pub mod sys;

#[cfg(flavor = "explore")]
mod annotations;
#[cfg(flavor = "explore")]
pub mod atomics;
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
pub mod outside;
#[cfg(flavor = "explore")]
pub mod raw;
#[cfg(flavor = "explore")]
pub mod reuse;
#[cfg(flavor = "explore")]
mod task_abi;
#[cfg(flavor = "explore")]
pub mod thread_exit;
#[cfg(flavor = "explore")]
mod tsan_abi;
