//! Compiles the runtime with the project's own rustc. Its source and its dependencies' travel inside this binary.
//!
//! It is built apart from the project, so that its rayon is not the one that the tests use.

use super::process::run;
use super::{Toolchain, own_build, sysroot};
use crate::cache;
use crate::error::{Context, Error, Result};
use crate::model::Flavor;
use crate::os::processor;
use crate::status;
use crate::text::{digest, hex_digest};
use include_dir::{Dir, File, include_dir};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;
use toml_edit::{DocumentMut, InlineTable, value};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/runtime");
/// One package for each crate, from the build script.
static DEPENDENCIES: Dir = include_dir!("$OUT_DIR/dependencies");
const DIGEST_OF_DEPENDENCIES: &str = env!("RACEHORSE_DEPENDENCIES");
const MANIFEST: &str = include_str!("../../runtime/manifest.toml");

/// A program that has this symbol lets the runtime take over its `main`.
pub const ENTRY_SYMBOL: &str = "RACEHORSE_ENTRY";
/// The crate that defines it.
pub const ENTRY_CRATE: &str = "racehorse_entry";

/// Keeps the symbols of our copy of a crate apart from those of the project's.
const PRIVATE: &str = "-Cmetadata=racehorse";

/// A crate takes some of std's generic functions from any dependency that has compiled them,
/// unless they are hidden. Ours have no instrumentation, so a test's `Arc` would be dropped unseen.
fn private_flags(toolchain: &Toolchain) -> Vec<String> {
    let minor = toolchain.release().split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
    let hide = minor.is_none_or(|minor| minor >= 83).then_some("-Zdefault-visibility=hidden");
    [PRIVATE].into_iter().chain(hide).map(str::to_owned).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runtime {
    pub folder: PathBuf,
    pub triple: String,
    /// What all Rust code in the same process must be compiled with.
    pub flags: Vec<String>,
    /// 16 digits that tell this build from every other. A test binary that holds it carries them.
    pub id: String,
}

impl Runtime {
    pub fn build(toolchain: &Toolchain, flavor: Flavor) -> Result<Self> {
        let flavor = if flavor == Flavor::Loom { Flavor::Plain } else { flavor };
        let (triple, flags) = if flavor == Flavor::Tsan {
            sysroot::sanitized(toolchain)?
        } else {
            (toolchain.triple.clone(), Vec::new())
        };
        let sources: Vec<_> = embedded_files(&SOURCE).iter().map(|file| digest(file.contents())).collect();
        let all_flags = (&flags, private_flags(toolchain));
        let foundation = hex_digest(&(&toolchain.version, &triple, all_flags, MANIFEST, DIGEST_OF_DEPENDENCIES));
        let id = hex_digest(&(&foundation, sources, flavor));
        let mut runtime = Self { folder: PathBuf::new(), triple, flags, id };
        runtime.folder = cache::make_once(&format!("runtime-{}-{}", flavor.name(), runtime.id), |folder| {
            status::say("Building", &format!("the {} runtime, once for {}", flavor.name(), toolchain.release()));
            let runtime = Self { folder: folder.to_owned(), ..runtime.clone() };
            let dependencies = cache::make_once(&format!("dependencies-{foundation}"), |folder| {
                runtime.compile_dependencies(toolchain, folder)
            });
            dependencies
                .and_then(|dependencies| runtime.compile(toolchain, flavor, &dependencies))
                .cannot(format_args!("build racehorse's runtime with {}", toolchain.release()))?;
            runtime.check_test_interface(toolchain)
        })?;
        Ok(runtime)
    }

    pub fn library(&self) -> PathBuf {
        self.folder.join("libracehorse_runtime.rlib")
    }

    /// The program that loads native libraries.
    pub fn host(&self) -> PathBuf {
        self.folder.join("racehorse-host")
    }

    /// An object file with do-nothing instrumentation, for programs that do not hold the runtime.
    pub fn stubs(&self) -> PathBuf {
        self.folder.join("stubs.o")
    }

    /// What a C compiler needs to link the runtime into a program, in place of the program's usual start.
    pub fn link_into_program(&self, toolchain: &Toolchain, flavor: Flavor) -> Result<Vec<String>> {
        let mut words = vec![self.archive(toolchain)?.display().to_string()];
        if flavor == Flavor::Tsan {
            // The runtime was compiled for rustc's own build of the sanitizer, which a C compiler does not know of.
            let is_it = |file: &PathBuf| file.to_string_lossy().ends_with("_rt.tsan.a");
            let sanitizer = cache::entries(&toolchain.libraries(&toolchain.triple))?.into_iter().find(is_it);
            let sanitizer = sanitizer.ok_or("the toolchain has none").cannot("find ThreadSanitizer's library")?;
            words.extend(
                ["-Wl,--whole-archive", &sanitizer.to_string_lossy(), "-Wl,--no-whole-archive"].map(String::from),
            );
        }
        Ok(words)
    }

    /// The static library that a C or C++ program links.
    pub fn archive(&self, toolchain: &Toolchain) -> Result<PathBuf> {
        Ok(self.entry(toolchain)?.join(format!("lib{ENTRY_CRATE}.a")))
    }

    /// A folder with [`ENTRY_CRATE`], as a static library and as an rlib.
    pub fn entry(&self, toolchain: &Toolchain) -> Result<PathBuf> {
        cache::make_once(&format!("program-entry-{}", self.id), |folder| {
            let mut rustc = self.rustc(toolchain, &self.flags);
            rustc.args([
                "entry.rs",
                "--crate-name",
                ENTRY_CRATE,
                "--crate-type=staticlib,rlib",
                "-O",
                "-Ccodegen-units=1",
            ]);
            run(rustc.args(self.extern_flags("racehorse_runtime")).arg("--out-dir").arg(folder))?;
            hide_bitcode(&folder.join(format!("lib{ENTRY_CRATE}.a")))
        })
    }

    /// Makes the runtime available as the crate `name`.
    pub fn extern_flags(&self, name: &str) -> [String; 2] {
        [format!("--extern={name}={}", self.library().display()), self.search_flag()]
    }

    pub fn search_flag(&self) -> String {
        format!("-Ldependency={}", self.folder.display())
    }

    fn source(&self) -> PathBuf {
        self.folder.join("source")
    }

    fn rustc(&self, toolchain: &Toolchain, flags: &[String]) -> Command {
        let mut rustc = own_build::rustc(toolchain, &self.triple, flags);
        rustc.current_dir(self.source());
        rustc
    }

    /// cargo does this part, since some of them have build scripts.
    fn compile_dependencies(&self, toolchain: &Toolchain, folder: &Path) -> Result<()> {
        if let Some(why) = DEPENDENCIES.get_file("missing") {
            let why = String::from_utf8_lossy(why.contents());
            return Err(Error::Setup(format!("its dependencies were not found when racehorse was compiled: {why}")));
        }
        let package = folder.join("build");
        unpack(&DEPENDENCIES, &package)?;
        let mut manifest: DocumentMut = MANIFEST.parse().cannot("read the runtime's manifest")?;
        for (name, entry) in manifest["dependencies"].as_table_mut().into_iter().flat_map(|table| table.iter_mut()) {
            *entry = value(InlineTable::from_iter([("path", name.get())]));
        }
        cache::write(&package.join("Cargo.toml"), manifest.to_string())?;
        cache::write(&package.join("empty.rs"), "")?;
        let flags = [&self.flags[..], &private_flags(toolchain)].concat();
        let mut cargo = own_build::cargo(toolchain, &package, &self.triple, &flags);
        own_build::collect_libraries(cargo.args(["--profile=runtime", "--offline"]), folder)?;
        std::fs::remove_dir_all(&package).cannot(format_args!("remove {}", package.display()))
    }

    fn compile(&self, toolchain: &Toolchain, flavor: Flavor, dependencies: &Path) -> Result<()> {
        unpack(&SOURCE, &self.source())?;
        let mut library = self.rustc(toolchain, &[&self.flags[..], &private_flags(toolchain)].concat());
        for file in cache::entries(dependencies)? {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let Some((name_of_crate, _)) = name.strip_prefix("lib").and_then(|rest| rest.split_once(['-', '.'])) else {
                continue;
            };
            own_build::copy_into(&self.folder, &file)?;
            library.arg(format!("--extern={name_of_crate}={}", self.folder.join(&*name).display()));
        }
        // One object file, so that linking any of the runtime brings in every function that it interposes.
        library.args(["lib.rs", "--crate-name=racehorse_runtime", "--crate-type=rlib", "-Ccodegen-units=1"]);
        library.args(["-Copt-level=3", &self.search_flag(), &format!("--cfg=flavor=\"{}\"", flavor.name())]);
        library.args((!processor::is_known(&self.triple)).then_some("--cfg=portable"));
        // The memory model walks them from inside the runtime.
        library.arg("-Cforce-frame-pointers=yes");
        run(library.env("RACEHORSE_RUNTIME_ID", &self.id).arg("-o").arg(self.library()))?;

        let mut host = self.rustc(toolchain, &self.flags);
        host.arg("host.rs").args(self.extern_flags("racehorse_runtime"));
        run(host.args(["-O", "-Clink-arg=-rdynamic", "-o"]).arg(self.host()))?;
        if flavor.is_instrumented() && processor::is_known(&self.triple) {
            let mut stubs = self.rustc(toolchain, &[]);
            stubs.args(["stubs.rs", "--crate-type=lib", "--emit=obj", "-O", "-Cpanic=abort", "-Ccodegen-units=1"]);
            run(stubs.arg("-Cembed-bitcode=no").arg("-o").arg(self.stubs()))?;
        }
        Ok(())
    }

    /// What `rustc --test` expects of the `test` crate is unstable, so try it before blaming the user's code.
    fn check_test_interface(&self, toolchain: &Toolchain) -> Result<()> {
        cache::write(&self.source().join("probe.rs"), "#[test] #[should_panic(expected = \"\")] fn probe() {}")?;
        let mut probe = self.rustc(toolchain, &self.flags);
        let probed = run(probe.args(["--test", "--emit=metadata", "probe.rs"]).args(self.extern_flags("test")));
        probed.map(drop).map_err(|error| {
            let release = toolchain.release();
            Error::Setup(format!(
                "{release} builds tests in a way that this racehorse does not know; upgrade racehorse\n{error}"
            ))
        })
    }
}

/// std's objects carry their bitcode. Under link-time optimisation, clang's linker plugin would take that in place
/// of their code, and fail on it unless it is as new as rustc's LLVM. It finds the bitcode by its section's name.
fn hide_bitcode(archive: &Path) -> Result<()> {
    let mut bytes = std::fs::read(archive).cannot(format_args!("read {}", archive.display()))?;
    let members = ArchiveFile::parse(&*bytes).into_iter().flat_map(|archive| archive.members().flatten());
    let objects = members.filter_map(|member| object::File::parse(member.data(&*bytes).ok()?).ok());
    let name_in = |object: object::File| Some(object.section_by_name(".llvmbc")?.name_bytes().ok()?.as_ptr().addr());
    let names: Vec<_> = objects.filter_map(name_in).map(|name| name - bytes.as_ptr().addr()).collect();
    names.into_iter().for_each(|name| bytes[name] = b'_');
    cache::write(archive, bytes)
}

pub fn embedded_files(folder: &'static Dir) -> Vec<&'static File<'static>> {
    folder.files().chain(folder.dirs().flat_map(embedded_files)).collect()
}

pub fn unpack(embedded: &'static Dir, folder: &Path) -> Result<()> {
    embedded_files(embedded).into_iter().try_for_each(|file| cache::write(&folder.join(file.path()), file.contents()))
}
