//! All that is particular to a processor: assembly, machine code, system call numbers, relocations and frames.
//!
//! The `explore` flavor needs x86-64. The others need little, and make do without it elsewhere.

#[cfg(not(target_arch = "x86_64"))]
mod portable;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub mod symbols;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(not(target_arch = "x86_64"))]
pub use portable::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
