//! Changes to a link that let the engines see more, and leave what the program does as it is.
//!
//! A prebuilt archive's copy of a template is renamed, so that the instrumented one wins, and the project's shared
//! libraries are loaded first. The instrumented builds get the shared libstdc++ and glibc's allocator, and lose the options
//! that hide symbols.

use super::Linked;
use super::contents::{self, Contents};
use super::line::Line;
use crate::cache;
use crate::error::Result;
use crate::source::process::run;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const STATIC_CXX_LIBRARY: &str = "libstdc++.a";

/// What glibc's manual lets an allocator replace. Each also has forms of `new` and `delete`.
const ALLOCATION: &str = "malloc free calloc realloc reallocarray aligned_alloc malloc_usable_size memalign \
    posix_memalign pvalloc valloc strdup strndup realpath";
const NEW_AND_DELETE: [&str; 4] = ["_Znw", "_Zna", "_Zdl", "_Zda"];

/// `scratch` takes the files that the new line names.
pub(super) fn all(line: &Line, linked: &Linked, scratch: &Path) -> Line {
    let (mut line, lost) = (line.clone(), linked.lost_in_the_link());
    let mut needs_cxx_library = false;
    for (index, input) in linked.prebuilt().enumerate() {
        if input.file_name() == STATIC_CXX_LIBRARY {
            line.replace(&input.path, None);
            needs_cxx_library = true;
        } else if is_only_an_allocator(input, linked) {
            line.replace(&input.path, None);
        } else if !input.is_linked && input.copies.iter().any(|(name, _)| lost.contains(&**name)) {
            // A function that only calls another is the same in both, but the prebuilt one would call the private copy.
            let shared = linked.instrumented_copies().into_keys().collect();
            let copy = with_private_copies(input, &shared, &scratch.join(index.to_string()));
            copy.inspect(|copy| _ = line.replace(&input.path, Some(copy))).ok();
        }
    }
    load_instrumented_libraries_first(&mut line, linked);
    if needs_cxx_library {
        share_cxx_library(&mut line);
    }
    line
}

/// The runtime knows glibc's heap and its locks, and no other's. So glibc takes the place of a prebuilt allocator
/// where nothing calls for more than glibc has.
fn is_only_an_allocator(input: &Contents, linked: &Linked) -> bool {
    let is_standard = |name: &String| {
        ALLOCATION.split(' ').any(|known| known == name) || NEW_AND_DELETE.iter().any(|start| name.starts_with(start))
    };
    let others = linked.inputs.iter().chain(&linked.loaded).filter(|other| other.defines != input.defines);
    let mut taken = others.flat_map(|other| other.needs.intersection(&input.defines));
    input.is_an_allocator() && taken.all(is_standard)
}

/// Copies a prebuilt file into `folder`, with new names for its own copies of these functions. It then goes on
/// calling those, and the project calls the instrumented ones.
fn with_private_copies(input: &Contents, functions: &HashSet<&str>, folder: &Path) -> Result<PathBuf> {
    let (list, copy) = (folder.join("names"), folder.join(input.file_name()));
    let names = contents::groups_of(functions, &input.path);
    cache::write(&list, names.iter().map(|name| format!("{name} {name}.prebuilt\n")).collect::<String>())?;
    run(Command::new("objcopy").arg("--redefine-syms").arg(list).arg(&input.path).arg(&copy))?;
    Ok(copy)
}

/// The loader takes each function from the first library that has it.
fn load_instrumented_libraries_first(line: &mut Line, linked: &Linked) {
    let winners: Vec<_> = linked.lost_to_libraries().into_keys().map(|file| file.canonicalize().ok()).collect();
    if winners.is_empty() {
        return;
    }
    for library in linked.loaded.iter().skip(1).filter(|library| library.is_instrumented()) {
        line.load_last(&library.path);
    }
    for input in linked.prebuilt().filter(|input| input.is_linked && winners.contains(&input.path.canonicalize().ok()))
    {
        if line.replace(&input.path, None) {
            line.load_last(&input.path);
        }
    }
}

/// The runtime learns what libstdc++ does from the calls into it, which it sees only between two files.
fn share_cxx_library(line: &mut Line) {
    let Some(shared) = line.compilers_file("libstdc++.so") else { return };
    line.words.retain(|word| word != "-static-libstdc++");
    line.load_last(&shared);
    // The system's own may be older than the compiler's.
    line.words.extend(shared.parent().map(|folder| format!("-Wl,-rpath,{}", folder.display())));
}
