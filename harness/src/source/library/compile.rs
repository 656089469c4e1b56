//! Builds a library with the system's compiler. Each step runs again when its command, a file that it read,
//! or the file that it wrote has changed.

use super::inputs;
use crate::cache::{self, Lock, Snapshot};
use crate::error::{Context, Error, Result};
use crate::model::Flavor;
use crate::os::FileState;
use crate::source::instrument::native;
use crate::source::link;
use crate::source::process::run;
use crate::suite::Library;
use crate::text::hex_digest;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

/// They change what gcc and clang read or write, without showing in a command.
const COMPILER_VARIABLES: [&str; 7] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
];

/// A process can have only one, since libc hands out blocks for others to free.
const ALLOCATOR: [&str; 8] =
    ["malloc", "calloc", "realloc", "free", "memalign", "aligned_alloc", "posix_memalign", "malloc_usable_size"];

pub struct Compiler<'a> {
    pub library: &'a Library,
    /// The suite's folder, which paths and flags are relative to.
    pub folder: &'a Path,
    pub flavor: Flavor,
    pub compiled: usize,
}

fn is_cpp(source: &Path) -> bool {
    !source.extension().is_some_and(|extension| ["c", "s", "S"].iter().any(|other| extension == *other))
}

fn words_of(variable: &str) -> Result<Vec<String>> {
    let words = shlex::split(&std::env::var(variable).unwrap_or_default());
    words.ok_or_else(|| Error::Usage(format!("the variable {variable} has an unclosed quote")))
}

/// Says that `output` is current for as long as it and these inputs stay as they are.
fn record(output: &Path, mut inputs: Vec<PathBuf>, started: SystemTime) -> Result<()> {
    let was_edited = |input: &PathBuf| input.metadata().is_ok_and(|file| FileState::of(&file).changed_after(started));
    if inputs.iter().any(was_edited) {
        // The step may have read the file as it was before.
        return Ok(());
    }
    inputs.push(output.to_owned());
    Snapshot::of(inputs).save(&output.with_extension("record"))
}

fn is_current(output: &Path) -> bool {
    let record = output.with_extension("record");
    let holds = Snapshot::still_holds(&record);
    if !holds {
        let _ = std::fs::remove_file(record);
    }
    holds
}

impl Compiler<'_> {
    /// What the library defines beats libc's `warn` or `send`, as it would in a program. Only the allocator, and the
    /// names in `loaded_before`, are left for the loader to bind.
    pub fn shared_library(&mut self, sources: &[PathBuf], loaded_before: &[String]) -> Result<PathBuf> {
        let commands = [self.command(false)?, self.command(true)?];
        let libraries: Vec<_> =
            self.library.libraries.iter().map(|name| format!("-l{}", name.0)).chain(words_of("LDFLAGS")?).collect();
        let surroundings = (commands.each_ref().map(inputs::programs), COMPILER_VARIABLES.map(std::env::var_os));
        let out = cache::folder(format!(
            "libraries/{}",
            hex_digest(&(
                &commands,
                surroundings,
                sources,
                &self.library.flags,
                &libraries,
                self.flavor,
                (native::KEPT_AS_CALLS, native::FLAGS_OF_GCC)
            ))
        ))?;
        let _lock = Lock::exclusive(&out.join("lock"))?;
        let (library, compiled_before) = (out.join("library.so"), self.compiled);
        let objects: Vec<_> = (0..sources.len()).map(|index| out.join(format!("{index}.o"))).collect();
        let tools = out.join("tools.record");
        if !Snapshot::still_holds(&tools) {
            // Without its output, each step is out of date.
            objects.iter().chain([&library]).for_each(|output| _ = std::fs::remove_file(output));
            self.tools(sources)?.save(&tools)?;
        }
        for (source, object) in sources.iter().zip(&objects) {
            if !is_current(object) {
                self.compile(source, object)?;
            }
        }
        let names = ALLOCATOR.into_iter().chain(loaded_before.iter().map(String::as_str));
        let list = library.with_extension("list");
        let is_new = !list.exists();
        cache::write(&list, format!("{{ {} }};\n", names.map(|name| format!("\"{name}\";")).collect::<String>()))?;
        if !is_current(&library) || is_new {
            self.link(sources.iter().any(|source| is_cpp(source)), &objects, &libraries, &library)?;
            self.compiled = self.compiled.max(compiled_before + 1);
        }
        Ok(library)
    }

    /// The compilers that these sources need, and the programs that those start.
    fn tools(&self, sources: &[PathBuf]) -> Result<Snapshot> {
        let mut tools = Vec::new();
        for (cpp, proper) in [(false, "cc1"), (true, "cc1plus")] {
            if sources.iter().all(|source| is_cpp(source) != cpp) {
                continue;
            }
            tools.extend(inputs::programs(&self.command(cpp)?));
            for name in [proper, "as", "ld"] {
                // A compiler that cannot answer says why when it is asked to compile.
                let answer = run(self.command(cpp)?.args(self.flags_for(None)).arg(format!("-print-prog-name={name}")));
                tools
                    .extend(inputs::programs(Command::new(answer.unwrap_or_default().trim()).current_dir(self.folder)));
            }
        }
        Ok(Snapshot::of(tools))
    }

    /// Without the suite's flags, which may name libraries and so have to follow the objects.
    fn command(&self, cpp: bool) -> Result<Command> {
        let (variable, usual, flags) = if cpp { ("CXX", "c++", "CXXFLAGS") } else { ("CC", "cc", "CFLAGS") };
        let named = std::env::var(variable).ok().filter(|path| Path::new(path).is_file());
        let words = named.map_or_else(|| words_of(variable), |path| Ok(vec![path]))?;
        let mut command = Command::new(words.first().map_or(usual, String::as_str));
        command
            .args(words.iter().skip(1))
            .args(["-g", "-fPIC", "-pthread"])
            .args(words_of("CPPFLAGS")?)
            .args(words_of(flags)?);
        for folder in &self.library.include_paths {
            command.arg("-I").arg(self.folder.join(folder));
        }
        command.current_dir(self.folder);
        Ok(command)
    }

    /// A `-std` for one language is an error for the other.
    fn flags_for(&self, source: Option<&Path>) -> impl Iterator<Item = &str> {
        let cpp = source.map(is_cpp);
        self.library
            .flags
            .iter()
            .map(|flag| &**flag)
            .filter(move |flag| !flag.starts_with("-std=") || cpp == Some(flag.contains("++")))
    }

    fn compile(&mut self, source: &Path, object: &Path) -> Result<()> {
        let (rule, source_path, started) = (object.with_extension("d"), self.folder.join(source), SystemTime::now());
        let mut command = self.command(is_cpp(source))?;
        command.args(self.flags_for(Some(source)));
        if self.flavor.is_instrumented() {
            // The plain build has judged the warnings. Under -Werror, those about our own flag would end this one.
            // Under link-time optimisation, gcc would instrument too late.
            command.args(["-fsanitize=thread", "-w", "-fno-lto"]);
        }
        if self.flavor == Flavor::Explore {
            command.args(native::flags(&mut self.command(is_cpp(source))?));
        }
        let mut read = inputs::named_in(&command);
        let _ = std::fs::remove_file(&rule);
        run(command
            .args(["-MD", "-MT", "object", "-MF"])
            .arg(&rule)
            .arg("-c")
            .arg(&source_path)
            .arg("-o")
            .arg(object))?;
        self.compiled += 1;
        // There is no rule for assembly that is not preprocessed.
        read.extend(inputs::of_make_rule(&rule, self.folder).unwrap_or_default());
        read.push(source_path);
        record(object, read, started)
    }

    /// Links without the sanitizer's library: the host process defines what instrumented code calls.
    fn link(&self, cpp: bool, objects: &[PathBuf], libraries: &[String], library: &Path) -> Result<()> {
        let (partial, rule, started) =
            (library.with_extension("partial"), library.with_extension("d"), SystemTime::now());
        let command = || -> Result<Command> {
            let mut link = self.command(cpp)?;
            link.args(["-shared", "-Xlinker"])
                .arg(format!("--dynamic-list={}", library.with_extension("list").display()));
            link.args(objects).args(self.flags_for(None)).args(libraries);
            Ok(link)
        };
        let _ = std::fs::remove_file(&rule);
        let asking = ["-Xlinker".to_owned(), format!("--dependency-file={}", rule.display())];
        let watched = || link::watched(&command()?, library.parent().filter(|_| self.flavor.is_instrumented()));
        if run(watched()?.args(asking).arg("-o").arg(&partial)).is_err() {
            // A linker from before 2020 cannot say what it read. It then runs every time.
            let _ = std::fs::remove_file(&rule);
            run(watched()?.arg("-o").arg(&partial))?;
        }
        // A new file, as a running test may have the old one mapped.
        std::fs::rename(partial, library).cannot(format_args!("write {}", library.display()))?;
        match inputs::of_link(&command()?, &rule, self.folder) {
            Some(read) => record(library, read, started),
            None => Ok(()),
        }
    }
}
