//! Doctests, each as a program of its own that holds the runtime.
//!
//! cargo says how it would run rustdoc, rustdoc says what each doctest is and how it would compile it (`extract`),
//! and we compile it.

pub mod count;
pub mod extract;

use super::call::Call;
use super::runner;
use super::wrapper::Wrapping;
use super::{Package, Packages};
use crate::cache::{self, Snapshot};
use crate::error::{Context, Result};
use crate::launcher::Binary;
use crate::model::{Flavor, Gap, NotChecked};
use crate::source::library::inputs;
use crate::source::process::run_reading;
use crate::source::runtime::ENTRY_CRATE;
use crate::source::{Built, Listed, Program, Target, sysroot};
use crate::text::hex_digest;
use extract::{Compilation, Doctest, LINE_VARIABLE, PATH_VARIABLE};
use rayon::prelude::*;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// `cargo` is a `cargo test` of the packages that names no target. `folder` is ours to fill.
pub fn build(packages: &Packages, wrapping: &Wrapping, cargo: &mut Command, folder: &Path) -> Result<Built> {
    let mut built = Built::default();
    for (package, rustdoc) in runner::calls_of_rustdoc(cargo, &packages.workspace, wrapping.flavor)? {
        let builder = Builder { packages, wrapping, package, folder: folder.join(&package.name), rustdoc };
        builder.add_to(&mut built).cannot(format_args!("build the doctests of {}", package.name))?;
    }
    Ok(built)
}

struct Builder<'a> {
    packages: &'a Packages,
    wrapping: &'a Wrapping,
    package: &'a Package,
    folder: PathBuf,
    /// As cargo would have started it.
    rustdoc: Binary,
}

impl Builder<'_> {
    fn add_to(&self, built: &mut Built) -> Result<()> {
        std::fs::create_dir_all(&self.folder).cannot(format_args!("create {}", self.folder.display()))?;
        let _lock = cache::Lock::exclusive(&self.folder.with_extension("lock"))?;
        let mut rustdoc = Binary { program: self.packages.toolchain.rustdoc(), ..self.rustdoc.clone() };
        rustdoc.arguments.extend(self.wrapping.runtime.flags.clone());
        let doctests = extract::doctests(&rustdoc)?;
        let entry = self.wrapping.runtime.entry(&self.packages.toolchain)?;
        let compile = |doctest: &Doctest| {
            let compiled = doctest.compilation.as_ref().ok().map(|how| self.compile(doctest, how, &entry));
            compiled.transpose().cannot(format_args!("compile {}", doctest.name))
        };
        let programs = doctests.par_iter().map(compile).collect::<Result<Vec<_>>>()?;
        // A doctest that has moved or changed leaves a folder behind.
        for old in cache::entries(&self.folder)? {
            if !programs.iter().flatten().any(|(program, _)| program.starts_with(&old)) {
                let _ = std::fs::remove_dir_all(old);
            }
        }
        if self.wrapping.flavor == Flavor::Plain && programs.iter().any(Option::is_some) {
            let what = format!("copies of the doctests of {}", self.package.name);
            built.not_checked.push(NotChecked::new(Gap::OneCopy, what, crate::source::program::OWN_THREADS_ONLY));
        }
        for (doctest, program) in doctests.into_iter().zip(programs) {
            built.compiled += usize::from(program.as_ref().is_some_and(|(_, is_new)| *is_new));
            built.targets.push(self.target(doctest, program.map(|(program, _)| program)));
        }
        Ok(())
    }

    fn target(&self, doctest: Doctest, program: Option<PathBuf>) -> Target {
        let mut after_flag = self.rustdoc.arguments.iter().skip_while(|word| *word != "--test-run-directory").skip(1);
        let directory = after_flag.next().map_or(self.rustdoc.directory.clone(), PathBuf::from);
        let binary =
            program.map(|program| Binary { program, arguments: Vec::new(), directory, ..self.rustdoc.clone() });
        let test = Listed {
            name: doctest.name.clone(),
            location: doctest.location(&self.rustdoc.directory),
            ignored: doctest.compilation.err().map(str::to_owned),
            flavors: vec![Flavor::Plain],
            ..Listed::default()
        };
        Target {
            source: self.package.name.clone(),
            name: "doc".to_owned(),
            case: doctest.name,
            root: self.rustdoc.directory.clone(),
            binaries: binary.map(|binary| (binary.flavor, binary)).into_iter().collect(),
            tests: vec![test],
            program: Some(Program {
                will_fail: doctest.should_panic,
                may_crash: doctest.should_panic,
                ..Program::default()
            }),
            ..Target::default()
        }
    }

    /// The program, and whether it had to be compiled.
    fn compile(&self, doctest: &Doctest, how: &Compilation, entry: &Path) -> Result<(PathBuf, bool)> {
        let Wrapping { flavor, runtime, instrumentation, .. } = self.wrapping;
        let rustc = instrumentation.as_ref().map_or(self.packages.toolchain.rustc.clone(), |made| made.rustc());
        let mut call = Call::new([rustc.into()].into_iter().chain(how.arguments.iter().map(OsString::from)))?;
        call.link_glibc_dynamically(&runtime.triple);
        call.add(self.wrapping.flags());
        call.add(instrumentation.iter().map(|made| format!("--sysroot={}", made.sysroot().display())));
        call.add([format!("--extern={ENTRY_CRATE}={}", entry.join(format!("lib{ENTRY_CRATE}.rlib")).display())]);
        if call.has("--test") {
            // For `test_harness`. libtest itself has no instrumentation, so its threads would seem to race.
            call.add(runtime.extern_flags("test"));
        }
        // Optimising at link time would hide the function by which the runtime takes over.
        call.add([&runtime.search_flag(), "-Cdebuginfo=2", "-Clto=off", "-Cprefer-dynamic=no", "--cap-lints=allow"]);

        let folder = self.folder.join(hex_digest(&(&doctest.name, how)));
        let [source, program, rule, stamp, record] =
            ["doctest.rs", "doctest", "doctest.d", "stamp", "record"].map(|name| folder.join(name));
        // cargo writes a library anew whenever anything that it links has changed.
        let libraries = call.values("--extern").filter_map(|value| value.split_once('='));
        let written: Vec<_> =
            libraries.map(|(_, file)| Path::new(file).metadata().and_then(|file| file.modified()).ok()).collect();
        cache::write(&stamp, hex_digest(&(written, self.wrapping)))?;
        if Snapshot::still_holds(&record) {
            return Ok((program, false));
        }

        let file = std::fs::read_to_string(self.rustdoc.directory.join(&how.path)).unwrap_or_default();
        cache::write(&source, format!("{}\nextern crate {ENTRY_CRATE} as _;\n", how.aligned_with(&file)))?;
        let _ = (std::fs::remove_file(&program), std::fs::remove_file(&record));
        // The crate keeps the name that rustc gives to its standard input, as it does under rustdoc.
        call.add([format!("--emit=link={},dep-info={}", program.display(), rule.display())]);
        call.add([format!("--out-dir={}", folder.display())]);
        let (words, _argument_file) = call.command()?;
        let mut rustc =
            Binary { program: words.get_program().into(), arguments: Vec::new(), ..self.rustdoc.clone() }.command(&[]);
        rustc.args(words.get_args()).env(PATH_VARIABLE, &how.path).env(LINE_VARIABLE, "0");
        if *flavor == Flavor::Tsan && call.has(sysroot::SANITIZE) {
            rustc.env("RUSTC_BOOTSTRAP", "1");
        }
        run_reading(&mut rustc, &source)?;
        if std::fs::read_to_string(&rule).is_ok_and(|rule| !rule.contains("# env-dep:")) {
            let included = inputs::of_make_rule(&rule, &self.rustdoc.directory).unwrap_or_default();
            Snapshot::of(included.into_iter().chain([stamp, program.clone()])).save(&record)?;
        }
        Ok((program, true))
    }
}
