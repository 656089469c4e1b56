//! Imports between top-level modules run one way, in the supervisor and in the runtime.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const CRATE_ROOTS: [&str; 5] = ["lib.rs", "main.rs", "entry.rs", "host.rs", "stubs.rs"];

/// For each top-level module, the others that it names, each with one place where it does.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// The first words of the paths that start at the crate's root, with their lines. The code is `depth` modules below
/// the root. Reading tokens, and not syntax, also sees into macros.
fn names_from_root(code: TokenStream, depth: usize, found: &mut Vec<(String, usize)>) {
    let tokens: Vec<TokenTree> = code.into_iter().collect();
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        rest = match rest {
            [TokenTree::Ident(word), _, TokenTree::Group(body), after @ ..] if word == "mod" => {
                names_from_root(body.stream(), depth + 1, found);
                after
            }
            [TokenTree::Ident(word), ..] if word == "crate" || word == "super" => follow(rest, depth, found),
            [TokenTree::Group(group), after @ ..] => {
                names_from_root(group.stream(), depth, found);
                after
            }
            _ => &rest[1..],
        };
    }
}

/// Follows the path that `tokens` starts with, from `depth`, and returns what comes after it.
fn follow<'a>(tokens: &'a [TokenTree], depth: usize, found: &mut Vec<(String, usize)>) -> &'a [TokenTree] {
    let is = |token: &TokenTree, mark: char| matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark);
    match tokens {
        [TokenTree::Ident(word), colon, _, after @ ..] if is(colon, ':') && word == "crate" => follow(after, 0, found),
        [TokenTree::Ident(word), colon, _, after @ ..] if is(colon, ':') && word == "super" => {
            follow(after, depth.saturating_sub(1), found)
        }
        [TokenTree::Group(list), after @ ..] if list.delimiter() == Delimiter::Brace => {
            let items: Vec<TokenTree> = list.stream().into_iter().collect();
            for item in items.split(|token| is(token, ',')) {
                follow(item, depth, found);
            }
            after
        }
        [first, after @ ..] => {
            if depth == 0 {
                found.push((first.to_string(), first.span().start().line));
            }
            after
        }
        [] => tokens,
    }
}

fn module_of(path: &str) -> String {
    path.split(['/', '.']).next().unwrap().to_owned()
}

/// Each file comes as its path below the crate's root, and its text.
fn graph_of(files: &[(String, String)]) -> Graph {
    let mut graph = Graph::new();
    for (path, text) in files.iter().filter(|(path, _)| !CRATE_ROOTS.contains(&path.as_str())) {
        let (own, mut names) = (module_of(path), Vec::new());
        names_from_root(text.parse().unwrap(), path.trim_end_matches("/mod.rs").split('/').count(), &mut names);
        let imports = graph.entry(own.clone()).or_default();
        for (name, line) in names {
            assert!(name != "*", "{path}:{line}: a glob of the crate's root hides what is imported");
            if name != own {
                imports.entry(name).or_insert(format!("{path}:{line}"));
            }
        }
    }
    graph
}

/// The imports that form a shortest cycle, if there is one.
fn cycle_in(graph: &Graph) -> Option<Vec<String>> {
    let cycle_through = |start: &String| {
        let mut seen = BTreeSet::new();
        let mut queue = std::collections::VecDeque::from([(start, Vec::new())]);
        while let Some((module, trail)) = queue.pop_front() {
            for (imported, place) in graph.get(module).into_iter().flatten() {
                let trail = [trail.clone(), vec![format!("{place} imports {imported}")]].concat();
                if imported == start {
                    return Some(trail);
                } else if seen.insert(imported) {
                    queue.push_back((imported, trail));
                }
            }
        }
        None
    };
    graph.keys().filter_map(cycle_through).min_by_key(Vec::len)
}

fn files_in(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let (mut files, mut folders) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                files.push((name, std::fs::read_to_string(&path).unwrap()));
            }
        }
    }
    files
}

/// The identifiers in the code, with their lines. Comments and strings hold none.
fn words_in(code: TokenStream) -> Vec<(String, usize)> {
    let words_of = |token| match token {
        TokenTree::Ident(word) => vec![(word.to_string(), word.span().start().line)],
        TokenTree::Group(group) => words_in(group.stream()),
        _ => Vec::new(),
    };
    code.into_iter().flat_map(words_of).collect()
}

/// Each place at which the runtime's files break a rule of its layers.
fn breaches_of_layers(files: &[(String, String)]) -> Vec<String> {
    let (graph, mut breaches) = (graph_of(files), Vec::new());
    for (module, imports) in &graph {
        for (name, place) in imports {
            let is_allowed = match module.as_str() {
                "arch" => false,
                // `Os` is the root's choice of a platform, whose only methods are those of the model's trait.
                "model" => ["protocol", "rng", "Os"].contains(&name.as_str()),
                "os" => ["model", "arch", "protocol", "rng", "barrier"].contains(&name.as_str()),
                // A name that the root takes from a module would hide the import of that module.
                _ => graph.contains_key(name),
            };
            if !is_allowed {
                breaches.push(format!("{place} imports {name}"));
            }
        }
    }
    let words = |text: &String| words_in(text.parse().unwrap());
    let particular_calls: BTreeSet<String> = (files.iter().filter(|(path, _)| path.ends_with("/calls.rs")))
        .flat_map(|(_, text)| words(text))
        .filter_map(|(word, _)| word.starts_with("SYS_").then_some(word))
        .collect();
    for (path, text) in files.iter().filter(|(path, _)| module_of(path) != "arch") {
        for (word, line) in words(text) {
            let is_of_a_processor = ["asm", "global_asm", "naked_asm", "target_arch"].contains(&word.as_str())
                || word.starts_with("REG_")
                || particular_calls.contains(&word);
            let is_of_a_system = ["libc", "os", "arch", "extern"].contains(&word.as_str());
            if is_of_a_processor || is_of_a_system && module_of(path) == "model" {
                breaches.push(format!("{path}:{line} names {word}"));
            }
        }
    }
    breaches
}

#[test]
fn no_imports_form_a_cycle() {
    for (folder, importer, imported) in [("src", "cli", "plan"), ("runtime", "os", "model")] {
        let graph = graph_of(&files_in(folder));
        assert!(graph[importer].contains_key(imported), "the imports were not found: {graph:#?}");
        if let Some(cycle) = cycle_in(&graph) {
            panic!("these imports in {folder} form a cycle:\n{}", cycle.join("\n"));
        }
    }
}

#[test]
fn the_runtime_keeps_to_its_layers() {
    assert_eq!(breaches_of_layers(&files_in("runtime")), [""; 0]);
}

#[test]
fn only_its_os_layer_tells_the_supervisor_of_the_processor() {
    let asks = |(path, text): &(String, String)| module_of(path) != "os" && text.contains("target_arch");
    assert_eq!(files_in("src").into_iter().filter(asks).map(|(path, _)| path).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_kind_of_breach_of_the_layers_is_seen() {
    let breaches = |path: &str, text: &str| {
        let calls = ("arch/x86_64/calls.rs", "const OPEN: i64 = libc::SYS_open;");
        let files = [calls, ("os/mod.rs", ""), ("model/mod.rs", ""), ("round.rs", ""), (path, text)];
        breaches_of_layers(&files.map(|(path, text)| (path.to_owned(), text.to_owned()))).len()
    };
    for (path, text) in [
        ("model/clock.rs", "fn f() -> libc::timespec {}"),
        ("model/clock.rs", "use crate::os::raw;"),
        ("model/clock.rs", "use std::os::fd::RawFd;"),
        ("model/clock.rs", "use super::super::round;"),
        ("model/clock.rs", "extern \"C\" { fn getpid() -> i32; }"),
        ("arch/frames.rs", "use crate::model::Span;"),
        ("os/launcher.rs", "use crate::round;"),
        ("os/raw.rs", "fn f() { core::arch::asm!(\"nop\") }"),
        ("os/raw.rs", "fn f() { syscall(SYS_open) }"),
        ("os/raw.rs", "#[cfg(target_arch = \"x86_64\")] fn f() {}"),
        ("stubs.rs", "global_asm!(\"ret\");"),
        ("kit.rs", "use crate::alias_of_a_module;"),
    ] {
        assert!(breaches(path, text) > 0, "{path}: {text}");
    }
    for (path, text) in [
        ("model/clock.rs", "/// As libc does.\nuse crate::{Os, protocol};"),
        ("os/raw.rs", "use crate::{arch, model}; fn f() { syscall(libc::SYS_openat) }"),
        ("arch/frames.rs", "fn f() { core::arch::asm!(\"nop\") }"),
    ] {
        assert_eq!(breaches(path, text), 0, "{path}: {text}");
    }
}

#[test]
fn the_supervisors_model_imports_nothing_of_ours() {
    assert_eq!(graph_of(&files_in("src"))["model"], BTreeMap::new());
}

#[test]
fn a_cycle_is_seen_however_its_import_is_written() {
    let closes_a_cycle = |path: &str, text: &str| {
        let files = [("high.rs", "use crate::middle;"), ("middle/mod.rs", "use crate::low::Thing;"), (path, text)];
        cycle_in(&graph_of(&files.map(|(path, text)| (path.to_owned(), text.to_owned())))).is_some()
    };
    for (path, text) in [
        ("low.rs", "use crate::high::Thing;"),
        ("low.rs", "use crate::{low::{A, B}, high};"),
        ("low.rs", "use super::high;"),
        ("low.rs", "fn f() { println!(\"{}\", crate::high::NAME) }"),
        ("low.rs", "macro_rules! m { () => { $crate::high::f() } }"),
        ("low/mod.rs", "use {std::fmt, super::high as other};"),
        ("low/part.rs", "use super::super::high::Thing;"),
        ("low/part.rs", "use super::{Own, super::high};"),
        ("low/mod.rs", "mod tests { use super::super::{high}; }"),
    ] {
        assert!(closes_a_cycle(path, text), "{path}: {text}");
    }
    for (path, text) in [
        ("low.rs", "// crate::high\npub(crate) const high: &str = \"crate::high\";"),
        ("low.rs", "use crate::low::{high};"),
        ("low/part.rs", "use super::high;"),
        ("low/mod.rs", "mod tests { use super::{high, *}; }"),
    ] {
        assert!(!closes_a_cycle(path, text), "{path}: {text}");
    }
}
