//! C and C++, whose compilers instrument by themselves, and cannot be made to report inline assembly.

use super::assembly::{self, Effect};
use super::unseen_ordering;
use crate::cache;
use crate::debuginfo::{demangle, is_a_frameworks_library};
use crate::error::{Context, Result};
use crate::launcher::Binary;
use crate::model::NotChecked;
use crate::source::process::run;
use crate::text::digest;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind};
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
    "libc libm libmvec libdl librt libutil libpthread libgcc_s libstdc++ ld-linux-x86-64 linux-vdso";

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
    [UNFORTIFIED, "-fno-omit-frame-pointer"].map(str::to_owned).into_iter().chain(keep_calls).collect()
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

fn function_with_fence(file: &Path) -> Result<Option<String>> {
    let attempt = format!("read {}", file.display());
    let content = std::fs::read(file).cannot(&attempt)?;
    let folder = cache::make_once(&format!("fences/{:016x}", digest(&content)), |folder| {
        let function = match object::File::parse(&*content) {
            Ok(object) if object.kind() == ObjectKind::Relocatable => search_object(&object, folder)?,
            _ => first_fence(&run(objdump().arg("-d").arg(file))?).map(|(function, _)| function.to_owned()),
        };
        cache::write(&folder.join("function"), function.unwrap_or_default())
    })?;
    let function = std::fs::read_to_string(folder.join("function")).cannot(&attempt)?;
    Ok((!function.is_empty()).then_some(function))
}

fn objdump() -> Command {
    let mut objdump = Command::new("objdump");
    objdump.args(["-C", "--no-show-raw-insn"]);
    objdump
}

/// A C++ object has a section for each inline function, and objdump takes minutes over thousands of them. So it
/// gets their code in one piece.
fn search_object(object: &object::File, scratch: &Path) -> Result<Option<String>> {
    /// So many `nop`s let the decoder find its feet after whatever a section ends with.
    const GAP: [u8; 16] = [0x90; 16];
    let (mut code, mut starts) = (Vec::new(), Vec::new());
    for section in object.sections().filter(|section| section.kind() == SectionKind::Text) {
        starts.push((code.len() as u64, section.index()));
        code.extend(section.data().unwrap_or_default().iter().chain(&GAP));
    }
    if code.is_empty() {
        return Ok(None);
    }
    let file = scratch.join("code");
    cache::write(&file, code)?;
    let listing = run(objdump().args(["-D", "-b", "binary", "-m", "i386:x86-64"]).arg(&file))?;
    let _ = std::fs::remove_file(file);
    let Some((_, address)) = first_fence(&listing) else { return Ok(None) };
    let holds_it = |symbol: &object::Symbol| {
        let section = starts.iter().find(|(_, index)| symbol.section_index() == Some(*index));
        section.is_some_and(|(start, _)| {
            (start + symbol.address()..start + symbol.address() + symbol.size()).contains(&address)
        })
    };
    Ok(Some(demangle(object.symbols().find(holds_it).and_then(|symbol| symbol.name().ok()).unwrap_or("?"))))
}

/// Its function and its address, in what objdump prints.
fn first_fence(listing: &str) -> Option<(&str, u64)> {
    let mut function = "?";
    for line in listing.lines() {
        if let Some((address, instruction)) = line.split_once(":\t") {
            let may_be_fence = ["lock", "mfence", "xchg"].iter().any(|start| instruction.starts_with(start));
            if may_be_fence && assembly::effect(instruction) == Effect::Fence {
                return Some((function, u64::from_str_radix(address.trim(), 16).unwrap_or(0)));
            }
        } else if let Some((_, name)) = line.strip_suffix(">:").and_then(|heading| heading.split_once(" <")) {
            function = name;
        }
    }
    None
}
