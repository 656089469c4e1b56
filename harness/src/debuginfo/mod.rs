//! Turns addresses from a round into functions, source lines and statics.

mod callee;
mod definitions;
mod fences;
mod fields;
mod functions;
mod headers;
mod internals;
mod locks;
mod machinery;
mod signatures;
mod statement;
mod statics;
mod test_code;
mod tokens;

use crate::model::{Frame, Location};
use crate::protocol::{Event, Log};
use crate::text::{digest, short_path};
pub use fences::nearest_fence;
pub use functions::{Function, Functions};
pub use internals::{owner_of_race, owner_of_wait};
pub use machinery::is_of_machinery;
pub use signatures::void_functions;
pub use statement::{Statements, is_a_whole_function};
pub use statics::{Static, ToolchainStatics, demangle, objects_in, with_bytes};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
pub use test_code::TestCode;

/// Files whose debug information stays open, per worker.
const MOST_OPEN: usize = 12;

/// Parts of the paths of GoogleTest, Catch2 and doctest, wherever a project keeps them.
const FRAMEWORK_FILES: [&str; 9] = [
    "/include/gtest/",
    "/include/gmock/",
    "/googletest/src/gtest",
    "/googlemock/src/gmock",
    "/catch.hpp",
    "/catch_amalgamated.",
    "/catch2/catch_",
    "/catch2/internal/",
    "/doctest.h",
];

/// The frameworks' targets in CMake, and their libraries.
pub const FRAMEWORK_LIBRARIES: [&str; 8] =
    ["gtest", "gtest_main", "gmock", "gmock_main", "Catch2", "Catch2Main", "Catch2WithMain", "doctest_with_main"];

/// Takes a target's name, or what follows `lib` in a file's. A debug build may add a `d`.
pub fn is_a_frameworks_library(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    FRAMEWORK_LIBRARIES.iter().any(|known| matches!(stem.strip_prefix(known), Some("" | "d" | "_d" | "-d")))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// std, libc, a C++ test framework, or racehorse itself.
    System,
    Dependency,
    Project,
}

impl Owner {
    pub fn of_source(file: &str) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| file.contains(part));
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| file.starts_with(prefix));
        if is_of_rusts_library(file)
            || starts(&["/usr/include/", "/usr/lib/gcc/"])
            || has(&["/include/c++/"])
            || has(&FRAMEWORK_FILES)
        {
            Self::System
        } else if has(&["/registry/src/", "/git/checkouts/", "/vendor/", "/_deps/"]) {
            Self::Dependency
        } else {
            Self::Project
        }
    }
}

/// Whoever builds rustc chooses the folder by which std names its files, and may leave it out. Below that folder lies
/// Rust's repository, with std's dependencies.
fn is_of_rusts_library(file: &str) -> bool {
    // Such as `/usr/src/rustc-1.96.0` and `/build/rustc-1.96.0-src`.
    let has_a_release = file.contains("/rustc-1.") && ["/library/", "/vendor/"].iter().any(|part| file.contains(part));
    let is_in = |name: &str| {
        let Some((root, _)) = file.split_once(&format!("library/{name}/src/")) else { return false };
        !Path::new(file).exists() || Path::new(root).join("library/core/src/marker.rs").exists()
    };
    ["/rustc/", "/rust/deps/"].iter().any(|start| file.starts_with(start))
        || file.contains("/rustlib/src/")
        || has_a_release
        || file.contains("library/") && ["core", "alloc", "std", "panic_unwind", "test"].into_iter().any(is_in)
}

/// For the path of a function or a static. The kit's source may lie anywhere, so its file cannot tell.
fn is_the_kits(path: &str) -> bool {
    path.trim_start_matches('<').starts_with("racehorse_kit::") || path.contains(" as racehorse_kit::")
}

#[derive(Clone, Debug)]
pub struct Code {
    pub frame: Frame,
    /// Zero if it is not known.
    pub column: u32,
    pub owner: Owner,
    /// The same for all that one call from here does. Inlined calls of one function from one line have the same.
    pub call_site: u64,
}

/// A stack, innermost first, with inlined calls as frames of their own.
#[derive(Clone, Default)]
pub struct Calls(pub Vec<Rc<Code>>);

impl Calls {
    pub fn outside_system(&self) -> impl Iterator<Item = &Code> {
        self.0.iter().map(|code| &**code).filter(|code| code.owner != Owner::System)
    }

    /// The innermost line that is not std's.
    pub fn location(&self) -> Option<Location> {
        self.outside_system().find_map(|code| code.frame.location.clone())
    }

    pub fn project_location(&self) -> Option<Location> {
        self.outside_system().filter(|code| code.owner == Owner::Project).find_map(|code| code.frame.location.clone())
    }

    /// The function of std or libc that other code had called.
    pub fn system_call(&self) -> Option<&str> {
        let is_ours = |name: &&str| {
            name.contains("racehorse_runtime") || is_the_kits(name) || name.contains("__tsan") || name.starts_with("0x")
        };
        let inner = self.0.iter().take_while(|code| code.owner == Owner::System);
        inner.map(|code| &*code.frame.function).filter(|name| !is_ours(name)).last()
    }

    /// Such as `Receiver`, if the project's line made this step by dropping a value. A closure or a tuple is passed over
    /// for what it holds.
    pub fn dropped_type(&self) -> Option<&str> {
        let inner = self.0.iter().take_while(|code| code.owner != Owner::Project).map(|code| &*code.frame.function);
        let inner: Vec<_> = inner.collect();
        let is_a_drop = |call: &&&str| call.starts_with("core::ptr::drop_") || call.starts_with("core::mem::drop");
        let paths = inner.iter().rev().take_while(is_a_drop).filter_map(|call| call.split(['<', '>']).nth(1));
        let mut names = paths.filter(|path| !path.starts_with(['(', '['])).filter_map(|path| path.rsplit("::").next());
        names.find(|name| name.len() > 1 && name.starts_with(char::is_uppercase) && *name != "Option")
    }

    /// What a suppression can name.
    pub fn functions_and_files(&self) -> impl Iterator<Item = String> {
        let frames = self.0.iter().map(|code| &code.frame);
        let names = frames.flat_map(|frame| [Some(&frame.function), frame.location.as_ref().map(|at| &at.file)]);
        names.flatten().cloned()
    }

    /// What a reader needs: the last call into the system, and the frames outside it.
    pub fn shown(&self) -> Vec<Frame> {
        let entry = self.system_call().map(|function| Frame { function: function.to_owned(), location: None });
        // A runtime calls the project's code through dozens of frames.
        let inner = self.in_dependencies().len();
        let kept = self.outside_system().enumerate().filter(|(depth, code)| *depth < inner || !code.is_machinery());
        let mut frames: Vec<_> = kept.map(|(_, code)| code.frame.clone()).collect();
        // The closure that `#[test]` puts around a function.
        if let [.., test, closure] = &frames[..]
            && closure.function.strip_prefix(&test.function).is_some_and(|rest| rest.starts_with("::{"))
        {
            frames.pop();
        }
        frames.dedup();
        if frames.is_empty() { frames } else { entry.into_iter().chain(frames).take(16).collect() }
    }
}

/// Where the files of one process were mapped.
pub struct Modules(Vec<(std::ops::Range<u64>, u64, Arc<Path>)>);

impl Modules {
    pub fn of(log: &Log, program: &Path) -> Self {
        let modules = log.events().filter_map(|event| {
            let Event::Module { path, base, start, end } = event else { return None };
            Some((
                start..end,
                base,
                if path.is_empty() { program.into() } else { PathBuf::from(crate::os::path_from_bytes(path)).into() },
            ))
        });
        Self(modules.collect())
    }

    pub fn file_name(&self, address: u64) -> String {
        self.find(address).and_then(|(path, _)| path.file_name()).unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The file and the offset of each call in a stack of return addresses.
    pub fn locate(&self, stack: &[u64]) -> Vec<(Arc<Path>, u64)> {
        let place = |call: u64| {
            let (_, base, path) = self.0.iter().rfind(|(span, ..)| span.contains(&call))?;
            Some((Arc::clone(path), call - base))
        };
        stack.iter().filter_map(|address| place(address.saturating_sub(1))).collect()
    }

    /// Its place in its file.
    pub fn offset_of(&self, address: u64) -> u64 {
        self.find(address).map_or(address, |(_, offset)| offset)
    }

    fn find(&self, address: u64) -> Option<(&Path, u64)> {
        self.0.iter().rfind(|(span, ..)| span.contains(&address)).map(|(_, base, path)| (&**path, address - base))
    }
}

struct File {
    loader: OnceCell<Option<addr2line::Loader>>,
    is_system: bool,
    code: HashMap<u64, Vec<Rc<Code>>>,
    statics: OnceCell<statics::Statics>,
}

#[derive(Default)]
pub struct DebugInfo {
    /// A list, since each frame of each stack looks here, and hashing a path is slow.
    files: Vec<(PathBuf, File)>,
    short_paths: HashMap<String, String>,
    pub statements: Statements,
}

impl DebugInfo {
    pub fn calls(&mut self, modules: &Modules, stack: &[u64]) -> Calls {
        self.calls_at(&modules.locate(stack))
    }

    pub fn calls_at(&mut self, stack: &[(Arc<Path>, u64)]) -> Calls {
        // Beyond the round's own frames lies only the `main` that rustc generates.
        let is_inside_the_round = |code: &Rc<Code>| !code.frame.function.starts_with("racehorse_runtime::os::launcher");
        Calls(
            stack
                .iter()
                .flat_map(|(path, offset)| self.code_at(path, *offset))
                .take_while(is_inside_the_round)
                .collect(),
        )
    }

    pub fn static_at(&mut self, modules: &Modules, address: u64) -> Option<Rc<Static>> {
        modules.find(address).and_then(|(path, offset)| self.static_in(path, offset))
    }

    pub fn static_in(&mut self, path: &Path, offset: u64) -> Option<Rc<Static>> {
        let file = open(&mut self.files, path);
        file.statics.get_or_init(|| statics::Statics::read(path, file.is_system)).at(offset)
    }

    /// The offset and the length of each static with this name.
    pub fn extents_of(&mut self, path: &Path, name: &str) -> Vec<[u64; 2]> {
        let file = open(&mut self.files, path);
        file.statics.get_or_init(|| statics::Statics::read(path, file.is_system)).extents_of(name)
    }

    /// The source file of each function that a library exports, by symbol.
    pub fn exported_functions(&mut self, library: &Path) -> HashMap<String, String> {
        let mut files = HashMap::new();
        for (symbol, address) in statics::exported_functions(library) {
            let location = self.code_at(library, address).last().and_then(|code| code.frame.location.clone());
            files.extend(location.map(|location| (symbol, location.file)));
        }
        files
    }

    pub fn code_at(&mut self, path: &Path, offset: u64) -> Vec<Rc<Code>> {
        let File { loader, is_system, code, .. } = open(&mut self.files, path);
        let short_paths = &mut self.short_paths;
        let mut look_up = || {
            let loader = loader.get_or_init(|| addr2line::Loader::new(path).ok()).as_ref()?;
            let mut found = Vec::new();
            let mut frames = loader.find_frames(offset).ok()?;
            while let Ok(Some(frame)) = frames.next() {
                let function = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
                let column = frame.location.as_ref().and_then(|location| location.column).unwrap_or(0);
                let source = frame.location.and_then(|location| Some((location.file?, location.line.unwrap_or(0))));
                let owner = source.filter(|_| !*is_system).map_or(Owner::System, |(file, _)| Owner::of_source(file));
                let owner = if function.as_deref().is_some_and(is_the_kits) { Owner::System } else { owner };
                let location = source.filter(|(_, line)| *line > 0).map(|(file, line)| Location {
                    file: short_paths.entry(file.to_owned()).or_insert_with(|| short_path(Path::new(file))).clone(),
                    line,
                });
                let inlined = found.last().map(|callee: &Code| &callee.frame.function);
                let call_site = inlined.map_or(offset, |callee| digest(format!("{callee} {location:?}")));
                found.push(Code {
                    frame: Frame { function: function.unwrap_or_default(), location },
                    column,
                    owner,
                    call_site,
                });
            }
            if found.is_empty() {
                // An executable's code without lines is the runtime's. A library may just have been stripped.
                let symbol = loader.find_symbol(offset).map(demangle);
                let is_library = path.to_string_lossy().contains(".so");
                let owner = if is_library && !*is_system { Owner::Dependency } else { Owner::System };
                found.push(Code {
                    frame: Frame {
                        function: symbol.unwrap_or_else(|| {
                            format!("{offset:#x} of {}", path.file_name().unwrap_or_default().display())
                        }),
                        location: None,
                    },
                    column: 0,
                    owner,
                    call_site: offset,
                });
            }
            Some(found.into_iter().map(Rc::new).collect())
        };
        match code.get(&offset) {
            Some(known) => known.clone(),
            None => code.entry(offset).or_insert(look_up().unwrap_or_default()).clone(),
        }
    }
}

impl File {
    fn new(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let system = ["libc", "libm", "libpthread", "libstdc++", "libc++", "libc++abi", "libgcc_s", "linux-vdso"];
        let stem = name.split(".so").next().unwrap_or_default();
        let is_rusts_std = stem.strip_prefix("libstd-").is_some_and(|hash| u64::from_str_radix(hash, 16).is_ok());
        let is_a_frameworks =
            stem == "racehorse-googletest" || stem.strip_prefix("lib").is_some_and(is_a_frameworks_library);
        let is_system = name.contains(".so")
            && (system.contains(&stem) || is_a_frameworks || is_rusts_std || stem.starts_with("ld-linux"));
        Self { loader: OnceCell::new(), is_system, code: HashMap::new(), statics: OnceCell::new() }
    }
}

fn open<'a>(files: &'a mut Vec<(PathBuf, File)>, path: &Path) -> &'a mut File {
    let index = files.iter().position(|(known, _)| known.as_os_str() == path.as_os_str()).unwrap_or_else(|| {
        if files.len() >= MOST_OPEN {
            files.clear();
        }
        files.push((path.to_owned(), File::new(path)));
        files.len() - 1
    });
    &mut files[index].1
}
