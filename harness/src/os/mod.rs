//! All that the supervisor needs from the operating system.
//!
//! A port adds one folder with the same names, and its system to the conditions in Cargo.toml and build/main.rs.

#[cfg(all(supported, target_os = "linux"))]
mod linux;
#[cfg(not(supported))]
pub mod unsupported;

#[cfg(all(supported, target_os = "linux"))]
pub use linux::*;

/// What to do where racehorse, or its `explore`, cannot run.
pub const IN_A_CONTAINER: &str = "docs/platforms.md has the command that runs it in a container";
