//! Builds the library in `harness/rewriter`, and a stand-in for rustc that preloads it.

use super::CALL_THE_SCHEDULER;
use crate::cache;
use crate::error::{Context, Error, Result};
use crate::source::process::run;
use crate::source::runtime::{embedded_files, unpack};
use crate::source::{Toolchain, own_build};
use crate::text::shell_command;
use include_dir::{Dir, include_dir};
use object::{Object, ObjectSymbol};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/rewriter");
const LIBRARY: &str = "libracehorse_rewriter.so";

const PROBE: &str = include_str!("../../../rewriter/probe.rs.txt");
const HOOKS_OF_PROBE: [&str; 6] = [
    "__tsan_atomic64_compare_exchange_weak",
    "__tsan_atomic8_fetch_max",
    "__tsan_volatile_write4",
    "__tsan_volatile_range",
    "__tsan_asm",
    "__tsan_asm_syscall",
];

pub fn sources() -> Vec<Option<&'static str>> {
    embedded_files(&SOURCE).iter().map(|file| file.contents_utf8()).collect()
}

/// Writes the stand-in, with the library beside it, and tries it.
pub fn build(toolchain: &Toolchain, stand_in: &Path, scratch: &Path) -> Result<()> {
    unpack(&SOURCE, scratch)?;
    let mut rustc = own_build::rustc(toolchain, &toolchain.host, &[]);
    rustc.args(["lib.rs", "--crate-type=cdylib", "-Cstrip=debuginfo", "-Copt-level=1", "-o"]);
    run(rustc.arg(stand_in.with_file_name(LIBRARY)).current_dir(scratch))?;
    write_stand_in(toolchain, stand_in)?;
    probe(toolchain, stand_in, scratch)
}

/// A program and not a variable, because wrappers such as sccache do not pass `LD_PRELOAD` on.
fn write_stand_in(toolchain: &Toolchain, stand_in: &Path) -> Result<()> {
    let is_configured = toolchain.rustc != Path::new("rustc");
    let real = if is_configured { toolchain.rustc.clone() } else { toolchain.own_rustc() };
    // `LD_PRELOAD` cannot hold a path with a space in it.
    let script = format!(
        "#!/bin/sh\n\
         export LD_LIBRARY_PATH=\"${{0%/*}}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\"\n\
         export LD_PRELOAD=\"${{LD_PRELOAD:+$LD_PRELOAD:}}{LIBRARY}\"\n\
         exec {} \"$@\"\n",
        shell_command([real.to_string_lossy()])
    );
    // Another thread's fork may hold a file open while we write it, and the kernel does not run such a file.
    let draft = stand_in.with_extension("sh");
    cache::write(&draft, script)?;
    run(Command::new("cp").arg(&draft).arg(stand_in))?;
    std::fs::set_permissions(stand_in, Permissions::from_mode(0o755))
        .cannot(format_args!("write {}", stand_in.display()))
}

fn probe(toolchain: &Toolchain, stand_in: &Path, scratch: &Path) -> Result<()> {
    cache::write(&scratch.join("probe.rs"), PROBE)?;
    let mut rustc = own_build::rustc_at(stand_in.to_owned(), &toolchain.triple, &[]);
    rustc.args(["probe.rs", "--crate-type=lib", "--emit=obj"]);
    run(rustc.args(CALL_THE_SCHEDULER).current_dir(scratch))?;
    let bytes = std::fs::read(scratch.join("probe.o")).cannot("read what rustc compiled")?;
    let object = object::File::parse(&*bytes).cannot("read what rustc compiled")?;
    for hook in HOOKS_OF_PROBE {
        if !object.symbols().any(|symbol| symbol.name() == Ok(hook)) {
            let release = toolchain.release();
            return Err(Error::Setup(format!("{release} emits no call to {hook}; its LLVM may be linked statically")));
        }
    }
    Ok(())
}
