//! C and C++, whose compilers instrument by themselves, and cannot be made to report inline assembly.

use super::machine_code::{first_call, function_with_fence};
use super::unseen_ordering;
use crate::debuginfo::{is_a_frameworks_library, objects_in};
use crate::error::Result;
use crate::launcher::Binary;
use crate::model::{Gap, NotChecked};
use crate::os::processor;
use crate::source::process::run;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Compilers expand these in place after they have instrumented, unless they are told not to.
pub const KEPT_AS_CALLS: [&str; 12] = [
    "memcpy", "mempcpy", "memmove", "memset", "memcmp", "bzero", "strcpy", "stpcpy", "strncpy", "strcat", "sprintf",
    "snprintf",
];
/// Fortified headers name the built-in forms outright. Through `-Wp`, this comes after any `-D` of the project's.
const UNFORTIFIED: &str = "-Wp,-U_FORTIFY_SOURCE";

/// For its hook at a function's exit, which we do not need, gcc gives each C++ function a table of exceptions. An
/// asynchronous cancellation would then end in `std::terminate`. Without that hook, a last call would lose its frame.
pub const FLAGS_OF_GCC: [&str; 3] =
    ["--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0", "-fno-optimize-sibling-calls"];

/// The runtime knows how these synchronise.
const MODELLED_LIBRARIES: &str =
    "libc libm libmvec libdl librt libutil libpthread libgcc_s libstdc++ ld-linux-x86-64 ld-linux-aarch64 linux-vdso";

/// What `explore` asks of this compiler besides `-fsanitize=thread`.
pub fn flags(compiler: &mut Command) -> Vec<String> {
    let macros = run(compiler.args(["-dM", "-E", "-w", "-xc", "/dev/null"])).unwrap_or_default();
    let version = |name: &str| macros.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok());
    let own: &[&str] = match (version("#define __clang_major__ "), version("#define __GNUC__ ")) {
        (Some(11..), _) => &["-mllvm", "-tsan-distinguish-volatile"],
        (None, Some(11..)) => &FLAGS_OF_GCC,
        _ => &[],
    };
    own.iter().map(|flag| (*flag).to_owned()).chain(flags_for_any_compiler()).collect()
}

pub fn flags_for_any_compiler() -> Vec<String> {
    let keep_calls = KEPT_AS_CALLS.map(|name| format!("-fno-builtin-{name}"));
    [&[UNFORTIFIED, "-fno-omit-frame-pointer"], processor::C_FLAGS]
        .concat()
        .into_iter()
        .map(str::to_owned)
        .chain(keep_calls)
        .collect()
}

/// Instrumented code calls the runtime for each atomic and fence. Any that is still an instruction orders threads
/// unseen, so that correct code would look racy.
pub fn gap_in(file: &Path, name: &str) -> Option<NotChecked> {
    let cause = match function_with_fence(file) {
        Ok(None) => return None,
        Ok(Some(function)) => format!("`{function}` has an atomic instruction or a fence without instrumentation"),
        Err(error) => format!("its code cannot be searched for inline assembly: {error}"),
    };
    Some(unseen_ordering(name, &cause))
}

/// For code that is linked into one program with Rust's, whose calls of these functions must not be seen.
pub fn unseen_calls(file: &Path, name: &str) -> Option<NotChecked> {
    let is_used_by_rust = |callee: &str| crate::protocol::USED_BY_RUST.contains(&callee.as_bytes());
    let content = std::fs::read(file).ok()?;
    let function = objects_in(&content).iter().find_map(|object| first_call(object, is_used_by_rust))?;
    let reason = format!("`{function}` calls one directly; on aarch64 it takes gcc, or clang 18, to obey `-fno-plt`");
    Some(NotChecked::new(Gap::UnseenCode, format!("what `memcpy`, `strlen` and their kin touch in {name}"), reason))
}

/// As `gap_in`, for the shared libraries that a binary loads when it starts.
pub fn gap_in_shared_libraries(binary: &Binary, source: &str) -> Option<NotChecked> {
    let mut ldd = Command::new("ldd");
    ldd.arg(binary.library.as_ref().unwrap_or(&binary.program)).current_dir(&binary.directory);
    ldd.envs(binary.environment.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    let libraries = match shared_libraries(&mut ldd) {
        Ok(libraries) => libraries,
        Err(error) => return Some(unseen_ordering(source, &format!("its shared libraries cannot be listed: {error}"))),
    };
    libraries.iter().find_map(|path| {
        let name = path.file_name()?.to_str()?;
        // A framework's atomics order only its own state, as they do when it is linked statically.
        let is_known = is_modelled(name) || is_a_frameworks_library(name.strip_prefix("lib").unwrap_or(name));
        if is_known { None } else { gap_in(&binary.directory.join(path), &format!("{source}, which loads {name}")) }
    })
}

/// Takes the name of a library's file.
pub fn is_modelled(name: &str) -> bool {
    MODELLED_LIBRARIES.split(' ').any(|stem| name.split('.').next() == Some(stem))
}

/// What this call of `ldd` lists, in the order in which the loader searches them.
pub fn shared_libraries(ldd: &mut Command) -> Result<Vec<PathBuf>> {
    let library = |line: &str| {
        // Such as `libz.so.1 => /lib/libz.so.1 (0x7f00)`. A library that was linked by its path has no arrow.
        let (found, _) = line.trim().rsplit_once(" (0x")?;
        Some(PathBuf::from(found.split_once(" => ").map_or(found, |(_, path)| path)))
    };
    Ok(run(ldd)?.lines().filter_map(library).collect())
}
