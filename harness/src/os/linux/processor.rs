//! What the supervisor has to know of the processor that it runs on.

/// Only there does a report say that the machine at hand could not show a failure.
pub const IS_X86: bool = cfg!(target_arch = "x86_64");

/// What `explore` asks of a C compiler here. On aarch64 the runtime tells C's calls of libc from Rust's by these.
pub const C_FLAGS: &[&str] = if cfg!(target_arch = "aarch64") { &["-fPIC", "-fno-plt"] } else { &[] };

/// Those for which the runtime has a module in `arch`.
const KNOWN: [&str; 2] = ["x86_64", "aarch64"];

pub fn is_known(triple: &str) -> bool {
    triple.split_once('-').is_some_and(|(processor, _)| KNOWN.contains(&processor))
}

/// The same system, on this processor. A toolchain's own may be another, under emulation.
pub fn native(triple: &str) -> String {
    match triple.split_once('-') {
        Some((_, system)) if KNOWN.contains(&std::env::consts::ARCH) => format!("{}-{system}", std::env::consts::ARCH),
        _ => triple.to_owned(),
    }
}

pub fn page_size() -> usize {
    rustix::param::page_size()
}
