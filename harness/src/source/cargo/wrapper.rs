//! Stands between cargo and rustc. `RUSTFLAGS` would discard the flags in the user's cargo config.

use super::call::{Call, errors_in};
use super::{dylibs, hollow, loom_patch, test_binary, tokio_patch};
use crate::error::{Context, Result};
use crate::model::Flavor;
use crate::source::instrument::{CALL_THE_SCHEDULER, Instrumentation};
use crate::source::runtime::{ENTRY_CRATE, Runtime};
use crate::source::sysroot;
use crate::text::hex_digest;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Output, Stdio};

const SETTINGS_VARIABLE: &str = "RACEHORSE_WRAPPING";
/// Named in a crate's dep-info, which has cargo rebuild the crate when the settings change.
const STAMP_VARIABLE: &str = "RACEHORSE_STAMP";
/// The same for a crate that was left out, which alone has to be compiled again when the choice of those changes.
const LEFT_OUT_VARIABLE: &str = "RACEHORSE_LEFT_OUT";

#[derive(Debug, Serialize, Deserialize)]
pub struct Wrapping {
    pub flavor: Flavor,
    pub runtime: Runtime,
    pub instrumentation: Option<Instrumentation>,
    pub earlier_wrapper: Option<PathBuf>,
    /// The folder of the crate by which the runtime takes over a program, if the project's programs are to hold it.
    pub entry: Option<PathBuf>,
    pub hollow: Vec<PathBuf>,
    /// Packages that are hollow in this run only.
    pub left_out: Vec<PathBuf>,
}

pub fn act() -> Option<ExitCode> {
    let settings = std::env::var(SETTINGS_VARIABLE).ok()?;
    let wrapping = serde_json::from_str::<Wrapping>(&settings).cannot("read the wrapper's settings");
    Some(wrapping.and_then(|wrapping| wrapping.compile(std::env::args_os().skip(1).collect())).unwrap_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
    ))
}

/// How a crate gets at the crate named `test`.
#[derive(Clone, Copy, PartialEq)]
enum TestCrate {
    Runtime,
    /// As `Runtime`, but the name does not come into scope, where it can clash with a module called `test`.
    RuntimeOutOfScope,
    /// It is a program of the project's, which holds the runtime so that a test's child can be explored.
    NoneInAProgram,
    /// As without racehorse.
    Libtest,
}

/// rustc's code for a name that is ambiguous.
const AMBIGUOUS_NAME: &str = "E0659";

fn is_compiling_one_of(packages: &[PathBuf]) -> bool {
    std::env::var_os("CARGO_MANIFEST_DIR").is_some_and(|package| packages.contains(&package.into()))
}

impl Wrapping {
    pub fn install(&self, cargo: &mut Command) -> Result<()> {
        cargo.env("RUSTC_WRAPPER", std::env::current_exe().cannot("find our own executable")?);
        cargo.env(SETTINGS_VARIABLE, serde_json::to_string(self).cannot("pass settings to the wrapper")?);
        cargo.env(STAMP_VARIABLE, self.stamp()).env(LEFT_OUT_VARIABLE, hex_digest(&self.left_out));
        if let Some(instrumentation) = &self.instrumentation {
            cargo.env("RUSTC", instrumentation.rustc());
        }
        Ok(())
    }

    fn stamp(&self) -> String {
        hex_digest(&(&self.runtime, &self.hollow))
    }

    /// For every crate that ends up in a test binary.
    pub fn flags(&self) -> Vec<String> {
        let own: &[&str] = if self.flavor == Flavor::Explore { &CALL_THE_SCHEDULER } else { &[] };
        // Only full debug information says where a static is declared.
        let debug = self.flavor.is_instrumented().then_some("-Cdebuginfo=2");
        let flags = own.iter().copied().chain(debug).chain(["-Cstrip=none"]);
        let key = self.instrumentation.as_ref().map(Instrumentation::cache_key);
        flags.map(String::from).chain(self.runtime.flags.clone()).chain(key).collect()
    }

    fn compile(&self, arguments: Vec<OsString>) -> Result<ExitCode> {
        let mut call = Call::new(self.earlier_wrapper.iter().map(OsString::from).chain(arguments))?;
        call.link_glibc_dynamically(&self.runtime.triple);
        call.unwind_in_tests();
        let status = match call.executable().filter(|_| call.has("--test")) {
            Some(executable) => self.compile_test(&call, &executable)?,
            None if self.is_a_program(&call) => self.compile_program(call)?,
            None => self.run(call, TestCrate::Libtest, Stdio::inherit())?.status,
        };
        Ok(ExitCode::from(status.code().map_or(101, |code| code as u8)))
    }

    fn is_a_program(&self, call: &Call) -> bool {
        let is_the_projects =
            ["CARGO_BIN_NAME", "CARGO_PRIMARY_PACKAGE"].iter().all(|name| std::env::var_os(name).is_some());
        self.entry.is_some() && is_the_projects && call.has("--target") && call.executable().is_some()
    }

    /// One that cannot hold the runtime is built without, and a test that starts it is listed.
    fn compile_program(&self, call: Call) -> Result<ExitStatus> {
        let output = self.run(call.clone(), TestCrate::NoneInAProgram, Stdio::piped())?;
        if !output.status.success() {
            return Ok(self.run(call, TestCrate::Libtest, Stdio::inherit())?.status);
        }
        std::io::stderr().write_all(&output.stderr).cannot("pass on rustc's messages")?;
        Ok(output.status)
    }

    /// A target that compiles only without the runtime is built without it, so that the others still run. An error
    /// in the user's own code fails the last attempt too, and that is the one that cargo sees.
    fn compile_test(&self, call: &Call, executable: &Path) -> Result<ExitStatus> {
        let attempt = |test_crate| self.run(call.clone(), test_crate, Stdio::piped());
        let mut output = attempt(TestCrate::Runtime)?;
        if !output.status.success() && errors_in(&output.stderr).iter().any(|error| error.contains(AMBIGUOUS_NAME)) {
            output = attempt(TestCrate::RuntimeOutOfScope)?;
        }
        // rustc exits with 1 when it has reported errors, and otherwise has crashed or was killed.
        let refusal = errors_in(&output.stderr).into_iter().next().filter(|_| output.status.code() == Some(1));
        if refusal.is_some() {
            output = attempt(TestCrate::Libtest)?;
        }
        std::io::stderr().write_all(&output.stderr).cannot("pass on rustc's messages")?;
        if output.status.success() {
            if let Some(error) = &refusal {
                // An error with no code, such as the linker's, may have come from the machine, and not come again.
                call.depend_on(
                    STAMP_VARIABLE,
                    &if error.starts_with("error[") { self.stamp() } else { String::new() },
                )?;
            }
            test_binary::leave_note(executable, refusal.as_deref())?;
        }
        Ok(output.status)
    }

    fn run(&self, mut call: Call, test_crate: TestCrate, stderr: Stdio) -> Result<Output> {
        let depends_on_settings = self.adapt(&mut call, test_crate)?;
        let (mut rustc, _argument_file) = call.command()?;
        if call.has(sysroot::SANITIZE) || matches!(test_crate, TestCrate::RuntimeOutOfScope | TestCrate::NoneInAProgram)
        {
            rustc.env("RUSTC_BOOTSTRAP", "1");
        }
        let output = rustc.stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(stderr).output();
        let output = output.cannot(format_args!("run {}", rustc.get_program().display()))?;
        if output.status.success() && depends_on_settings {
            call.depend_on(STAMP_VARIABLE, &self.stamp())?;
            if is_compiling_one_of(&self.left_out) {
                call.depend_on(LEFT_OUT_VARIABLE, &hex_digest(&self.left_out))?;
            }
        }
        Ok(output)
    }

    /// True if the crate has to be compiled again when the runtime or the hollow packages change.
    fn adapt(&self, call: &mut Call, test_crate: TestCrate) -> Result<bool> {
        let for_target = call.has("--target");
        if call.executable().is_none() {
            // A probe. cargo's own learns from this one that `cfg(sanitize)` is on, and tells build scripts.
            call.add(self.runtime.flags.iter().filter(|flag| for_target && *flag == sysroot::SANITIZE));
            return Ok(false);
        }
        let is_test = test_crate != TestCrate::Libtest && (for_target || self.flavor != Flavor::Tsan);
        if call.codegen("debuginfo").is_none() {
            call.add(["-Cdebuginfo=line-tables-only"]);
        }
        if for_target || is_test || !self.flavor.is_instrumented() {
            call.add(self.flags());
        }
        if self.flavor.is_instrumented() && (for_target || is_test) {
            call.turn_off_lto();
        }
        if self.flavor == Flavor::Explore && for_target {
            dylibs::link_statically(call);
            // rustc takes only one sysroot, so the project's own wins.
            if is_test && !call.has_option("--sysroot") {
                call.add(self.instrumentation.iter().map(|made| format!("--sysroot={}", made.sysroot().display())));
            }
        }
        let has_sanitizer = self.flavor == Flavor::Tsan && for_target;
        if !is_test && !has_sanitizer && self.runtime.stubs().exists() {
            call.add([format!("-Clink-arg={}", self.runtime.stubs().display())]);
        }
        if is_compiling_one_of(&self.hollow) || is_compiling_one_of(&self.left_out) {
            let empty = hollow::source(call.values("--crate-type").any(|kind| kind == "proc-macro"))?;
            call.source().into_iter().for_each(|source| *source = empty.clone().into());
            call.add((!call.has("--cap-lints")).then_some("--cap-lints=allow"));
            return Ok(true);
        }
        if let Some(entry) = self.entry.as_ref().filter(|_| test_crate == TestCrate::NoneInAProgram) {
            let library = entry.join(format!("lib{ENTRY_CRATE}.rlib"));
            call.add([
                format!("--extern=force,noprelude:{ENTRY_CRATE}={}", library.display()),
                self.runtime.search_flag(),
            ]);
            call.add(["-Zunstable-options"]);
        } else if is_test && test_crate == TestCrate::RuntimeOutOfScope {
            call.add(self.runtime.extern_flags("noprelude:test").into_iter().chain(["-Zunstable-options".to_owned()]));
        } else if is_test {
            call.add(self.runtime.extern_flags("test"));
        } else if self.flavor == Flavor::Loom {
            call.add([self.runtime.search_flag()]);
        }
        let is_loom = self.flavor == Flavor::Loom && call.is_library_of("loom");
        if is_loom {
            compile_a_copy(call, |lib| loom_patch::patched(lib).map(Some))?;
            call.add(self.runtime.extern_flags("racehorse_runtime"));
        } else if self.flavor == Flavor::Explore && for_target && call.is_library_of("tokio") {
            let has_a_runtime = call.values("--cfg").any(|value| value == "feature=\"rt\"");
            if has_a_runtime && call.source().is_some_and(|lib| tokio_patch::can_have_workers(Path::new(&lib))) {
                call.add(["--cfg", "feature=\"rt-multi-thread\""]);
            }
            compile_a_copy(call, tokio_patch::patched)?;
        }
        Ok(is_test || is_loom)
    }
}

/// `patch` gives the copy's root file, if it makes one. Panics and stacks still name the original.
fn compile_a_copy(call: &mut Call, patch: impl FnOnce(&Path) -> Result<Option<PathBuf>>) -> Result<()> {
    let Some(source) = call.source() else { return Ok(()) };
    let original = std::path::absolute(&*source).cannot("find a crate's source")?;
    let Some(copy) = patch(&original)? else { return Ok(()) };
    let [from, to] = [&copy, &original].map(|lib| lib.parent().unwrap_or(lib).display().to_string());
    *source = copy.into();
    call.add([format!("--remap-path-prefix={from}={to}")]);
    Ok(())
}
