//! Runs rustdoc on a library, and rustc on the tests that we write for it.

use super::super::wrapper::Wrapping;
use super::draft::{Generated, IMPORTS, Rejected};
use crate::cache::{self, Snapshot};
use crate::error::{Context, Error, Result};
use crate::launcher::Binary;
use crate::source::process::{outputs, run};
use crate::source::runtime::{embedded_files, unpack};
use crate::source::{Toolchain, sysroot};
use crate::text::{digest, first_line, hex_digest};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel, DiagnosticSpan};
use include_dir::{Dir, include_dir};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

/// A link to the kit's source, which `cargo package` would leave out of its own folder.
static KIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/kit-source");
pub const CRATE: &str = "racehorse_api";
/// Flags of rustdoc's that take a value, and are for doctests alone.
const OF_DOCTESTS: [&str; 6] =
    ["--test-run-directory", "--test-args", "--test-runtool", "--test-runtool-arg", "--error-format", "--color"];

pub struct Compiler<'a> {
    toolchain: &'a Toolchain,
    wrapping: &'a Wrapping,
    library: &'a str,
    /// As cargo would have started it for the doctests, which are built against the library as our tests are.
    rustdoc: Binary,
    pub folder: &'a Path,
    kit: PathBuf,
}

impl<'a> Compiler<'a> {
    pub fn new(
        toolchain: &'a Toolchain,
        wrapping: &'a Wrapping,
        library: &'a str,
        rustdoc: Binary,
        folder: &'a Path,
    ) -> Result<Self> {
        let compiler = Self { toolchain, wrapping, library, rustdoc, folder, kit: PathBuf::new() };
        let sources: Vec<_> = embedded_files(&KIT).iter().map(|file| digest(file.contents())).collect();
        let name = format!("kit-{}", hex_digest(&(sources, &wrapping.runtime.id, wrapping.flags())));
        let kit = cache::make_once(&name, |folder| {
            unpack(&KIT, folder)?;
            let mut rustc = compiler.rustc();
            rustc.arg(folder.join("lib.rs")).args(["--crate-name=racehorse_kit", "--crate-type=rlib", "-O"]);
            run(rustc.args(["-Cforce-frame-pointers=yes", "--out-dir"]).arg(folder)).map(drop)
        })?;
        Ok(Self { kit: kit.join("libracehorse_kit.rlib"), ..compiler })
    }

    fn values<'s>(&'s self, flag: &'s str) -> impl Iterator<Item = &'s String> {
        self.rustdoc.arguments.windows(2).filter(move |pair| pair[0] == flag).map(|pair| &pair[1])
    }

    /// cargo writes a library anew whenever anything that it links has changed.
    pub fn libraries_written(&self) -> Vec<Option<SystemTime>> {
        let libraries = self.values("--extern").filter_map(|value| value.split_once('='));
        libraries.map(|(_, file)| Path::new(file).metadata().and_then(|file| file.modified()).ok()).collect()
    }

    /// The library's JSON. That is unstable, but a stable rustdoc has it too.
    pub fn describe(&self) -> Result<String> {
        let (mut words, mut arguments) = (self.rustdoc.arguments.iter().peekable(), Vec::new());
        let own = format!("{}=", self.library);
        while let Some(word) = words.next() {
            let is_itself = word == "--extern" && words.peek().is_some_and(|value| value.starts_with(&own));
            if is_itself || OF_DOCTESTS.contains(&&**word) {
                words.next();
            } else if word != "--test" {
                arguments.push(word.clone());
            }
        }
        let mut rustdoc = Binary { program: self.toolchain.rustdoc(), arguments, ..self.rustdoc.clone() }.command(&[]);
        rustdoc.args(["-Zunstable-options", "--output-format=json", "--cap-lints=allow", "-o"]).arg(self.folder);
        run(rustdoc.env("RUSTC_BOOTSTRAP", self.library))?;
        let file = self.folder.join(format!("{}.json", self.library));
        std::fs::read_to_string(&file).cannot(format_args!("read {}", file.display()))
    }

    fn rustc(&self) -> Command {
        let Wrapping { runtime, instrumentation, .. } = self.wrapping;
        let program = instrumentation.as_ref().map_or(self.toolchain.rustc.clone(), |made| made.rustc());
        let mut rustc = Binary { program, arguments: Vec::new(), ..self.rustdoc.clone() }.command(&[]);
        rustc.args([
            "--edition=2021",
            "--cap-lints=allow",
            "-Cdebuginfo=line-tables-only",
            "--target",
            &runtime.triple,
        ]);
        if runtime.flags.iter().any(|flag| flag == sysroot::SANITIZE) {
            rustc.env("RUSTC_BOOTSTRAP", "1");
        }
        rustc.args(self.wrapping.flags());
        rustc
    }

    /// For a file of ours that uses the library, its dependencies and the kit.
    fn rustc_of(&self, source: &Path) -> Command {
        let mut rustc = self.rustc();
        rustc.arg(source).args(["--crate-name", CRATE, "--error-format=json"]);
        rustc.args(
            self.values("--extern").filter(|it| !it.starts_with("racehorse_kit=")).map(|it| format!("--extern={it}")),
        );
        rustc.args(self.values("-L").map(|path| format!("-L{path}")));
        rustc.args(self.values("-C").filter(|option| option.starts_with("link")).map(|option| format!("-C{option}")));
        rustc.arg(format!("--extern=racehorse_kit={}", self.kit.display()));
        rustc
    }

    /// Compiles these pieces as one file. Returns the first error in each, by index.
    fn errors_in(&self, rustc: &mut Command, file: &Path, pieces: &[String]) -> Result<BTreeMap<usize, String>> {
        cache::write(file, pieces.concat())?;
        let piece_at = |span: &DiagnosticSpan| {
            let mut outwards = std::iter::successors(Some(span), |span| Some(&span.expansion.as_ref()?.span));
            let (ours, mut end) = (outwards.find(|span| Path::new(&span.file_name) == file)?, 0);
            pieces.iter().position(|piece| {
                end += piece.len();
                (ours.byte_start as usize) < end
            })
        };
        let (_, printed) = outputs(rustc).cannot("run rustc")?;
        let messages: Vec<Diagnostic> = printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let is_an_error = |message: &Diagnostic| matches!(message.level, DiagnosticLevel::Error | DiagnosticLevel::Ice);
        let mut errors = BTreeMap::new();
        // Where an instance of a generic function fails, a note after the error has the call.
        for group in messages.chunk_by(|_, next| !is_an_error(next)).filter(|group| is_an_error(&group[0])) {
            let mut spans = group
                .iter()
                .flat_map(|message| [message].into_iter().chain(&message.children))
                .flat_map(|it| &it.spans);
            if let Some(piece) = spans.find_map(|span| piece_at(span).filter(|_| span.is_primary)) {
                errors.entry(piece).or_insert_with(|| first_line(&group[0].message).to_owned());
            }
        }
        match messages.iter().find(|message| is_an_error(message)).filter(|_| errors.is_empty()) {
            Some(error) => Err(Error::Setup(format!(
                "cannot compile {}: {}",
                file.display(),
                error.rendered.as_ref().unwrap_or(&error.message)
            ))),
            None => Ok(errors),
        }
    }

    /// Checks each link in a function of its own. Some errors hide others, so it goes on until there are none.
    pub fn probe(&self, stubs: Vec<String>, links: BTreeSet<String>, rejected: &mut Rejected) -> Result<()> {
        let file = self.folder.join("probe.rs");
        let probes = links
            .into_iter()
            .enumerate()
            .map(|(index, link)| (format!("fn probe_{index}() {{ racehorse_kit::api(){link}; }}\n"), link));
        let mut pieces: Vec<(String, String)> =
            stubs.into_iter().map(|stub| (stub.clone(), stub)).chain(probes).collect();
        pieces.insert(0, (IMPORTS.to_owned(), String::new()));
        // rustc leaves a file beside its output for each long type in an error.
        let scratch = tempfile::tempdir_in(self.folder).cannot(format_args!("write in {}", self.folder.display()))?;
        loop {
            let mut rustc = self.rustc_of(&file);
            rustc.args(["--crate-type=lib", "--emit=metadata", "-o"]).arg(scratch.path().join("probe.rmeta"));
            let errors =
                self.errors_in(&mut rustc, &file, &Vec::from_iter(pieces.iter().map(|(code, _)| code.clone())))?;
            if errors.is_empty() {
                return Ok(());
            }
            rejected.extend(errors.into_iter().rev().map(|(index, reason)| (pieces.remove(index).1, reason)));
        }
    }

    /// Builds the tests. True if some of their links do not compile after all.
    pub fn rejects_more(&self, generated: &Generated, rejected: &mut Rejected) -> Result<bool> {
        let (pieces, before) = (generated.pieces(), rejected.len());
        let errors = self.build(generated)?.unwrap_or_default();
        rejected.extend(errors.iter().map(|(index, reason)| (pieces[*index].trim().to_owned(), reason.clone())));
        Ok(rejected.len() > before)
    }

    /// The test binary, and whether it had to be compiled.
    pub fn link(&self, generated: &Generated) -> Result<(Binary, bool)> {
        let errors = self.build(generated)?;
        if let Some(reason) = errors.iter().flat_map(BTreeMap::values).next() {
            return Err(Error::Setup(format!("the tests that we wrote for {} do not compile: {reason}", self.library)));
        }
        let directory =
            self.values("--test-run-directory").next().map_or(self.rustdoc.directory.clone(), PathBuf::from);
        Ok((
            Binary { program: self.program(), arguments: Vec::new(), directory, ..self.rustdoc.clone() },
            errors.is_some(),
        ))
    }

    fn program(&self) -> PathBuf {
        self.folder.join(self.wrapping.flavor.name()).join("api")
    }

    /// None if it is up to date.
    fn build(&self, generated: &Generated) -> Result<Option<BTreeMap<usize, String>>> {
        let Wrapping { runtime, instrumentation, .. } = self.wrapping;
        let (program, source, pieces) = (self.program(), self.folder.join("api.rs"), generated.pieces());
        let [stamp, record] = ["stamp", "record"].map(|name| program.with_file_name(name));
        cache::write(&stamp, hex_digest(&(self.libraries_written(), self.wrapping, &self.kit, &pieces)))?;
        if Snapshot::still_holds(&record) {
            return Ok(None);
        }
        let _ = (std::fs::remove_file(&program), std::fs::remove_file(&record));
        let mut rustc = self.rustc_of(&source);
        rustc.args(instrumentation.iter().map(|made| format!("--sysroot={}", made.sysroot().display())));
        rustc.args(runtime.extern_flags("test")).args(["--test", "-o"]).arg(&program);
        let errors = self.errors_in(&mut rustc, &source, &pieces)?;
        if program.exists() {
            Snapshot::of([stamp, program, source]).save(&record)?;
        } else if errors.is_empty() {
            return Err(Error::Setup(format!("rustc made nothing of {}, and gave no reason", source.display())));
        }
        Ok(Some(errors))
    }
}
