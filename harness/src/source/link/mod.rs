//! Stands between a build and its linker, so that a verdict does not depend on how a binary is linked.
//!
//! Each binary is looked at once it is linked. If the engines would not see all of it, it is linked once more, with
//! what `repair` can do about that. The [`Record`] says what is left.

pub mod contents;
pub mod interposers;
mod line;
mod repair;

use super::instrument::native;
use super::runtime::ENTRY_CRATE;
use crate::cache;
use crate::error::{Context, Result};
use crate::text::hex_digest;
use contents::Contents;
use line::Line;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// Our first argument, when a build starts us in front of its linker.
const ROLE: &str = "--as-link-launcher";

/// How the names begin of what a compiler adds to a link, besides the libraries that the runtime models.
const COMPILERS_OWN: [&str; 5] = ["libgcc", "libclang_rt.", "libc_nonshared", "libpthread_nonshared", "libstdc++"];

/// What the engines cannot see in one binary.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The archives without instrumentation that it was linked from.
    pub archives: Vec<PathBuf>,
    /// The project's functions, of which it uses a copy without instrumentation.
    pub lost: Vec<String>,
    /// It is a shared library that takes the place of glibc's allocator.
    pub is_an_allocator: bool,
}

impl Record {
    fn file(records: &Path, binary: &Path) -> Option<PathBuf> {
        Some(records.join(hex_digest(&binary.canonicalize().ok()?)))
    }

    pub fn of(records: &Path, binary: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::file(records, binary)?).ok()?).ok()
    }
}

/// The words to put before a link command. An instrumented build names a folder for its records.
pub fn launcher(records: Option<&Path>) -> Result<Vec<String>> {
    let ours = std::env::current_exe().cannot("find our own executable")?;
    Ok([&ours, Path::new(ROLE), records.unwrap_or(Path::new("-"))].map(|word| word.display().to_string()).into())
}

/// The same link, behind the [`launcher`].
pub fn watched(link: &Command, records: Option<&Path>) -> Result<Command> {
    let words = launcher(records)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg(link.get_program()).args(link.get_args());
    command.current_dir(link.get_current_dir().unwrap_or(Path::new(".")));
    Ok(command)
}

pub fn act() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|role| role == ROLE)?;
    let words: Vec<_> = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
    let (records, command) = words.split_first().filter(|(_, command)| !command.is_empty())?;
    let (records, line) = (Some(Path::new(records)).filter(|_| records != "-"), Line::new(command));
    if let Some((records, output)) = records.zip(line.output()) {
        let _ = Record::file(records, output).map(std::fs::remove_file);
    }
    if link(&line.keeping_symbols(), records).is_some() {
        return Some(ExitCode::SUCCESS);
    }
    // The project's own command has the last word. What it links has no record, and so is listed as not checked.
    let status = Command::new(&command[0]).args(&command[1..]).status();
    let status = status.inspect_err(|error| eprintln!("error: cannot run {}: {error}", command[0]));
    Some(if status.is_ok_and(|status| status.success()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn link(line: &Line, records: Option<&Path>) -> Option<()> {
    let Some(records) = records else { return line.run().ok().map(drop) };
    let (mut linked, scratch) = (Linked::by(line)?, tempfile::tempdir().ok()?);
    let repaired = repair::all(line, &linked, scratch.path());
    let archives = |linked: &Linked| {
        let archives = linked.prebuilt().filter(|input| input.path.extension().is_some_and(|end| end == "a"));
        archives.filter_map(|input| std::path::absolute(&input.path).ok()).collect::<Vec<_>>()
    };
    let mut record = Record { archives: archives(&linked), ..Record::default() };
    if repaired != *line {
        linked = Linked::by(&repaired).or_else(|| Linked::by(line))?;
        // An archive may now be a copy in the scratch folder, of the same name.
        let remaining = archives(&linked);
        record.archives.retain(|archive| remaining.iter().any(|other| other.file_name() == archive.file_name()));
    }
    let lost_to_libraries = linked.lost_to_libraries().into_values().flatten();
    record.lost = linked.lost_in_the_link().into_iter().chain(lost_to_libraries).map(str::to_owned).collect();
    record.lost.sort();
    record.is_an_allocator = !line.makes_a_program() && Contents::of(&linked.output).is_an_allocator();
    cache::write(&Record::file(records, line.output()?)?, serde_json::to_vec(&record).ok()?).ok()
}

/// A binary that has just been linked.
struct Linked {
    output: PathBuf,
    /// Without the runtime, and what the compiler adds to any link.
    inputs: Vec<Contents>,
    /// For a program with instrumented shared libraries: itself and all that it loads, in the loader's order.
    loaded: Vec<Contents>,
}

impl Linked {
    fn by(line: &Line) -> Option<Self> {
        let output = std::path::absolute(line.output()?).ok()?;
        let is_given = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let stem = name.split('.').next().unwrap_or_default();
            let is_ours = stem.ends_with(ENTRY_CRATE) || name.ends_with("_rt.tsan.a");
            let is_known = native::is_modelled(&name) || COMPILERS_OWN.iter().any(|start| name.starts_with(start));
            is_ours || is_known && name != repair::STATIC_CXX_LIBRARY
        };
        let inputs: Vec<_> =
            line.run().ok()?.iter().filter(|file| !is_given(file)).map(|it| Contents::of(it)).collect();
        let mut loaded = Vec::new();
        if line.makes_a_program() && inputs.iter().any(|input| input.is_linked && input.is_instrumented()) {
            let libraries = native::shared_libraries(Command::new("ldd").arg(&output)).ok()?;
            loaded.extend([&output].into_iter().chain(&libraries).map(|file| Contents::of(file)));
        }
        Some(Self { output, inputs, loaded })
    }

    fn prebuilt(&self) -> impl Iterator<Item = &Contents> {
        self.inputs.iter().filter(|input| !input.is_instrumented())
    }

    /// The sizes of the instrumented copies of each inline function and template.
    fn instrumented_copies(&self) -> HashMap<&str, Vec<u64>> {
        let mut sizes: HashMap<&str, Vec<u64>> = HashMap::new();
        let instrumented = self.inputs.iter().chain(self.loaded.iter().skip(1)).filter(|file| file.is_instrumented());
        for (name, size) in instrumented.flat_map(|file| &file.copies) {
            sizes.entry(name).or_default().push(*size);
        }
        sizes
    }

    /// The functions that have an instrumented copy, though the linker kept another: it keeps the first that it meets.
    /// Instrumentation adds calls, so the sizes tell the copies apart, of each function that touches memory.
    fn lost_in_the_link(&self) -> HashSet<&str> {
        let sizes = self.instrumented_copies();
        let lost = |(name, size): (String, u64)| {
            sizes.get_key_value(&*name).filter(|(_, sizes)| !sizes.contains(&size)).map(|(name, _)| *name)
        };
        contents::copies_kept_in(&self.output).into_iter().filter_map(lost).collect()
    }

    /// The shared libraries whose copies the loader prefers to those of an instrumented library, with those functions.
    fn lost_to_libraries(&self) -> HashMap<&Path, Vec<&str>> {
        let mut lost: HashMap<&Path, Vec<&str>> = HashMap::new();
        for (name, _) in self.loaded.iter().skip(1).filter(|file| file.is_instrumented()).flat_map(|file| &file.copies)
        {
            let first = self.loaded.iter().find(|file| file.defines.contains(name));
            if let Some(library) = first.filter(|file| file.path != self.output && !file.is_instrumented()) {
                lost.entry(&library.path).or_default().push(name);
            }
        }
        lost
    }
}
