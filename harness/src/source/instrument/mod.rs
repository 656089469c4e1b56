//! What the `explore` build needs of a Rust toolchain so that the runtime sees all of the program.
//!
//! Stable rustc runs LLVM's ThreadSanitizer pass when `-Cpasses` names it. That leaves out the prebuilt std, and loses
//! some instructions. Both are made up for here, once per toolchain. Where that fails, the build goes on with the pass
//! alone, and says so.

mod machine_code;
pub mod native;
mod rewriter;
mod standard_library;

#[allow(dead_code)]
#[path = "../../../rewriter/assembly/mod.rs"]
mod assembly;
#[path = "../../../rewriter/marks.rs"]
mod marks;

use super::Toolchain;
use crate::cache;
use crate::debuginfo::with_bytes;
use crate::error::Result;
use crate::model::{Gap, NotChecked};
use crate::status;
use crate::text::hex_digest;
use object::Object;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// Has stable rustc call ThreadSanitizer's functions at each memory access, without linking the sanitizer.
pub const CALL_THE_SCHEDULER: [&str; 5] = [
    "-Cpasses=forceattrs tsan-module function(tsan)",
    "-Cllvm-args=-force-attribute=sanitize_thread",
    "-Cllvm-args=-tsan-instrument-func-entry-exit=0",
    "-Cllvm-args=-tsan-distinguish-volatile",
    // The memory model remembers each access with its callers.
    "-Cforce-frame-pointers=yes",
];

/// A toolchain's rustc with the rewriter in it, and its instrumented std.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instrumentation {
    folder: PathBuf,
}

impl Instrumentation {
    pub fn prepare(toolchain: &Toolchain) -> Result<Self> {
        let ours = (rewriter::sources(), CALL_THE_SCHEDULER, standard_library::RECIPE);
        let theirs = (&toolchain.version, &toolchain.sysroot, &toolchain.rustc, &toolchain.triple);
        let folder = cache::make_once(&format!("instrumented-{}", hex_digest(&(ours, theirs))), |folder| {
            status::say("Instrumenting", &format!("std, once for {}", toolchain.release()));
            let made = Self { folder: folder.to_owned() };
            let scratch = folder.join("scratch");
            rewriter::build(toolchain, &made.rustc(), &scratch)?;
            standard_library::build(toolchain, &made.rustc(), &made.sysroot(), &scratch)?;
            let _ = std::fs::remove_dir_all(scratch);
            Ok(())
        })?;
        Ok(Self { folder })
    }

    /// For cargo to take as its compiler. It differs from the real one only for a crate that is being instrumented.
    pub fn rustc(&self) -> PathBuf {
        self.folder.join("rustc")
    }

    /// For linking a test binary. Its std is the same crate as the toolchain's, so libraries need not know of it.
    pub fn sysroot(&self) -> PathBuf {
        self.folder.join("sysroot")
    }

    /// A flag that keeps a compiler cache from taking what another rewriter made, or none, for the work of this one.
    pub fn cache_key(&self) -> String {
        format!("-Cmetadata={}", hex_digest(&self.folder.file_name()))
    }
}

/// Why a test binary hides some of its synchronisation, if it does. This asks the binary and not the plan, since a
/// project's own settings can link another std, or go round our rustc.
pub fn gap_in(program: &Path, instrumentation: &Result<Instrumentation>, source: &str) -> Option<NotChecked> {
    let has =
        |section| with_bytes(program, |bytes| object::File::parse(bytes).ok()?.section_by_name(section).map(drop));
    let cause = match instrumentation {
        Err(error) => format!("std cannot be instrumented: {error}"),
        Ok(_) if has(marks::REWRITTEN_SECTION).is_none() => {
            "the project's rustc wrapper does not run the compiler that it is given".to_owned()
        }
        Ok(_) if has(marks::STD_SECTION).is_none() => {
            "its tests link a std of their own, or link std as a shared library".to_owned()
        }
        Ok(_) => return None,
    };
    Some(unseen_ordering(source, &cause))
}

pub(super) fn unseen_ordering(source: &str, cause: &str) -> NotChecked {
    let reason = format!("`explore` went on with `memory_model: sc`, because {cause}");
    NotChecked::new(Gap::UnseenOrdering, format!("data races and stale loads in {source}"), reason)
}
