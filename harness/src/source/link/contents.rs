//! The symbols of an object file, an archive, a shared library or a program.

use crate::debuginfo::with_bytes;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectComdat, ObjectKind, ObjectSymbol, SymbolKind};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Each instrumented file calls it as it is loaded.
const MARK: &str = "__tsan_init";

#[derive(Default)]
pub struct Contents {
    pub path: PathBuf,
    /// It is linked already, so the loader decides which of its symbols are used.
    pub is_linked: bool,
    /// What other files can take from it.
    pub defines: HashSet<String>,
    pub needs: HashSet<String>,
    /// The inline functions and templates, of which many files may each have a copy, with their sizes.
    pub copies: Vec<(String, u64)>,
}

impl Contents {
    pub fn of(path: &Path) -> Self {
        let mut contents = Self { path: path.to_owned(), ..Self::default() };
        for_each_object(path, |object| {
            contents.is_linked = object.kind() != ObjectKind::Relocatable;
            let symbols = if contents.is_linked { object.dynamic_symbols() } else { object.symbols() };
            for symbol in symbols.filter(|symbol| !symbol.is_local()) {
                let name = symbol.name().unwrap_or_default();
                if symbol.is_weak() && is_cxx_function(&symbol) {
                    contents.copies.push((name.to_owned(), symbol.size()));
                }
                if symbol.is_undefined() { &mut contents.needs } else { &mut contents.defines }.insert(name.to_owned());
            }
        });
        contents
    }

    pub fn is_instrumented(&self) -> bool {
        self.needs.contains(MARK)
    }

    pub fn is_an_allocator(&self) -> bool {
        self.defines.contains("malloc") && self.defines.contains("free")
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

fn is_cxx_function(symbol: &object::Symbol) -> bool {
    symbol.kind() == SymbolKind::Text
        && !symbol.is_undefined()
        && symbol.name().is_ok_and(|name| name.starts_with("_Z"))
}

/// Visits the file, or each member if it is an archive.
pub fn for_each_object(path: &Path, mut visit: impl FnMut(&object::File)) {
    with_bytes(path, |bytes| {
        let Ok(archive) = ArchiveFile::parse(bytes) else {
            return object::File::parse(bytes).ok().map(|it| visit(&it));
        };
        for member in archive.members().flatten() {
            if member.is_thin() {
                let file = path.with_file_name(crate::os::path_from_bytes(member.name()));
                with_bytes(&file, |bytes| object::File::parse(bytes).ok().map(|object| visit(&object)));
            } else if let Ok(object) = member.data(bytes).and_then(object::File::parse) {
                visit(&object);
            }
        }
        Some(())
    });
}

/// The copy that the linker kept of each inline function and template, with its size. A hidden one has become local.
pub fn copies_kept_in(linked: &Path) -> Vec<(String, u64)> {
    let mut kept = Vec::new();
    for_each_object(linked, |object| {
        let copies =
            object.symbols().filter(|symbol| (symbol.is_weak() || symbol.is_local()) && is_cxx_function(symbol));
        kept.extend(copies.map(|symbol| (symbol.name().unwrap_or_default().to_owned(), symbol.size())));
    });
    kept
}

/// The symbols of each section group that holds one of these functions. The linker keeps or drops a group as a whole,
/// and one for a constructor has several functions and a name of its own.
pub fn groups_of(functions: &HashSet<&str>, path: &Path) -> HashSet<String> {
    let mut names = HashSet::new();
    for_each_object(path, |object| {
        let symbols: Vec<_> = object.symbols().filter(|symbol| symbol.is_weak() && is_cxx_function(symbol)).collect();
        let wanted = symbols.iter().filter(|symbol| symbol.name().is_ok_and(|name| functions.contains(name)));
        let sections: HashSet<_> = wanted.filter_map(ObjectSymbol::section_index).collect();
        for group in object.comdats().filter(|group| group.sections().any(|section| sections.contains(&section))) {
            let members = symbols.iter().filter(|symbol| group.sections().any(|it| symbol.section_index() == Some(it)));
            names.extend(members.map(ObjectSymbol::name).chain([group.name()]).flatten().map(str::to_owned));
        }
    });
    names
}
