//! C and C++ that build scripts compile or link into a Rust crate.

use crate::debuginfo::objects_in;
use crate::model::{Flavor, NotChecked};
use crate::source::instrument::native;
use crate::source::runtime::Runtime;
use cargo_metadata::{BuildScript, Message};
use object::{Object, ObjectSymbol};
use std::path::PathBuf;
use std::process::Command;

/// Has the `cc` crate instrument what it compiles.
pub fn instrument(cargo: &mut Command, flavor: Flavor, runtime: &Runtime) {
    // The flags reach C in build dependencies too, which then links only with the stubs.
    if !runtime.stubs().exists() {
        return;
    }
    let triple = &runtime.triple;
    // Older versions of `cc` read only the first of these that is set, and newer ones all.
    let setting = |kind: &str| {
        let underscored = triple.replace('-', "_");
        let names =
            [format!("{kind}_{triple}"), format!("{kind}_{underscored}"), format!("HOST_{kind}"), kind.to_owned()];
        names.iter().find_map(|name| std::env::var(name).ok())
    };
    for (kind, compiler, usual) in [("CFLAGS", "CC", "cc"), ("CXXFLAGS", "CXX", "c++")] {
        // gcc warns of each fence that the sanitizer ignores, which -Werror would make fatal. clang has no such warning.
        let mut flags =
            setting(kind).unwrap_or_default() + " -fsanitize=thread -g -Wno-unknown-warning-option -Wno-tsan";
        if flavor == Flavor::Explore {
            let compiler = setting(compiler).unwrap_or_default();
            let mut words = compiler.split_ascii_whitespace();
            let mut compiler = Command::new(words.next().unwrap_or(usual));
            flags = format!("{flags} {}", native::flags(compiler.args(words)).join(" "));
        }
        cargo.env(format!("{kind}_{triple}"), flags);
    }
}

/// The static libraries of a build in which no object is instrumented.
pub fn uninstrumented(messages: &[Message]) -> Vec<NotChecked> {
    let unseen = all_archives(messages).filter(|(_, path)| !is_instrumented(&std::fs::read(path).unwrap_or_default()));
    unseen.map(|(name, _)| crate::source::unseen_library(&name)).collect()
}

/// The static libraries of a build that synchronise, or have libc touch memory, without calling a hook.
pub fn unseen_by_explore(messages: &[Message]) -> Vec<NotChecked> {
    let gaps = |(name, path): (String, PathBuf)| {
        let name = format!("tests that link the library {name}");
        [native::gap_in(&path, &name), native::unseen_calls(&path, &name)]
    };
    all_archives(messages).flat_map(gaps).flatten().collect()
}

fn all_archives(messages: &[Message]) -> impl Iterator<Item = (String, PathBuf)> {
    messages.iter().flat_map(|message| match message {
        Message::BuildScriptExecuted(script) => archives(script),
        _ => Vec::new(),
    })
}

fn archives(script: &BuildScript) -> Vec<(String, PathBuf)> {
    let without_kind = |text: &str| text.split_once('=').map_or(text, |(_, rest)| rest).to_owned();
    let find = |name: String| {
        let folders = script.linked_paths.iter().map(|folder| without_kind(folder.as_str()));
        let archive =
            folders.map(|folder| PathBuf::from(format!("{folder}/lib{name}.a"))).find(|path| path.is_file())?;
        Some((name, archive))
    };
    script.linked_libs.iter().map(|library| without_kind(library.as_str())).filter_map(find).collect()
}

fn is_instrumented(archive: &[u8]) -> bool {
    objects_in(archive).iter().any(|object| object.symbols().any(|symbol| symbol.name() == Ok("__tsan_init")))
}
