//! The statics of a binary: their extent from its symbols, and their declaration from its DWARF.

use crate::model::Location;
use crate::text::short_path;
use addr2line::gimli::{self, AttributeValue, EndianSlice, LittleEndian};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// How the names start of the statics of the C++ test frameworks.
const FRAMEWORKS: [&str; 6] = [
    "testing::internal::",
    "testing::(anonymous namespace)::",
    "testing::UnitTest::",
    "testing::WithParamInterface<",
    "Catch::",
    "doctest::",
];

/// How the names start of those in which libgcc notes what the processor can do, as a program starts.
const PROCESSOR_FEATURES: [&str; 3] = ["__aarch64_", "__cpu_model", "__cpu_features"];

pub struct Static {
    pub name: String,
    pub address: u64,
    size: u64,
    /// As the linker knows it.
    symbol: String,
    in_system_library: bool,
    declarations: Rc<Declarations>,
}

#[derive(Clone)]
pub struct Declaration {
    pub location: Location,
    pub type_name: String,
    /// Its unit, and its type's place there.
    layout: Option<(gimli::DebugInfoOffset, gimli::UnitOffset)>,
}

/// Reading DWARF is slow, and only a finding needs it.
struct Declarations {
    path: PathBuf,
    by_address: OnceCell<HashMap<u64, Declaration>>,
    fields: RefCell<HashMap<u64, String>>,
}

impl Static {
    /// std, libc, the frameworks and our runtime keep their statics safe. No test depends on what is done to them.
    pub fn is_system(&self, toolchain: &ToolchainStatics) -> bool {
        let is_ours = self.name.starts_with("racehorse_runtime::") || self.is_the_kits();
        // A Rust crate may have a framework's name. Its symbols are in Rust's own scheme, or end in a hash.
        let is_rust = self.symbol.starts_with("_R") || self.symbol.contains("17h");
        let is_a_frameworks = !is_rust && FRAMEWORKS.iter().any(|start| self.name.starts_with(start));
        let is_libgccs = PROCESSOR_FEATURES.iter().any(|start| self.symbol.starts_with(start));
        self.in_system_library || is_libgccs || is_ours || is_a_frameworks || toolchain.0.contains(&self.symbol)
    }

    pub fn is_the_kits(&self) -> bool {
        super::is_the_kits(&self.name)
    }

    /// Such as `.accounts[1]`, for an address in its file. Empty if that is no part with a name of the user's.
    pub fn field_at(&self, address: u64) -> String {
        let Some((unit, kind)) = self.declaration().and_then(|declared| declared.layout) else { return String::new() };
        let look_up = |file: &object::File| {
            let dwarf = dwarf_of(file)?;
            let unit = dwarf.unit(dwarf.debug_info.header_from_offset(unit).ok()?).ok()?;
            Some(super::fields::path_to(unit.unit_ref(&dwarf), kind, address.checked_sub(self.address)?))
        };
        let mut known = self.declarations.fields.borrow_mut();
        known
            .entry(address)
            .or_insert_with(|| with_object(&self.declarations.path, look_up).unwrap_or_default())
            .clone()
    }

    pub fn declaration(&self) -> Option<&Declaration> {
        let Declarations { path, by_address, .. } = &*self.declarations;
        by_address.get_or_init(|| with_object(path, declarations).unwrap_or_default()).get(&self.address)
    }
}

/// The symbols of the statics that the toolchain's own libraries define. A path such as `alloc::NEXT` cannot
/// tell: any crate may have that name, and `<std::string::String as Trait>::f::NEXT` is the trait's.
#[derive(Default)]
pub struct ToolchainStatics(HashSet<String>);

impl ToolchainStatics {
    pub fn read(folder: &Path) -> Self {
        let is_part_of_std = |name: &str| {
            let stem = name.strip_suffix(".rlib").and_then(|name| name.split('-').next());
            stem.is_some_and(|stem| {
                ["libstd", "libcore", "liballoc", "libstd_detect", "libpanic_unwind"].contains(&stem)
            })
        };
        let mut symbols = HashSet::new();
        let libraries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        for library in libraries.filter(|library| is_part_of_std(&library.file_name().to_string_lossy())) {
            with_bytes(&library.path(), |bytes| {
                for object in objects_in(bytes) {
                    let data = object.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data);
                    symbols.extend(data.filter_map(|symbol| Some(without_suffix(symbol.name().ok()?).to_owned())));
                }
                Some(())
            });
        }
        Self(symbols)
    }
}

/// The file itself, or the members of an archive.
pub fn objects_in(content: &[u8]) -> Vec<object::File<'_>> {
    let members = ArchiveFile::parse(content).into_iter().flat_map(|archive| archive.members().flatten());
    let parts = members.filter_map(|member| member.data(content).ok()).chain([content]);
    parts.filter_map(|part| object::File::parse(part).ok()).collect()
}

/// A C name such as `x` or `m` is also the mangled name of a C++ type, so only what looks mangled is demangled.
pub fn demangle(symbol: &str) -> String {
    if symbol.starts_with("_Z") || symbol.starts_with("_R") {
        addr2line::demangle_auto(symbol.into(), None).into_owned()
    } else {
        symbol.to_owned()
    }
}

/// LLVM marks a symbol that it has split or made public, as in `NAME.0.llvm.123`.
fn without_suffix(mut symbol: &str) -> &str {
    while let Some((name, suffix)) = symbol.rsplit_once('.')
        && (suffix == "llvm" || suffix.parse::<u64>().is_ok())
    {
        symbol = name;
    }
    symbol
}

/// Each with its address.
pub fn exported_functions(library: &Path) -> Vec<(String, u64)> {
    let functions = with_object(library, |file| {
        let code = file.dynamic_symbols().filter(|symbol| symbol.is_definition() && symbol.kind() == SymbolKind::Text);
        Some(code.filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.address()))).collect())
    });
    functions.unwrap_or_default()
}

pub struct Statics(Vec<Rc<Static>>);

impl Statics {
    pub fn read(path: &Path, in_system_library: bool) -> Self {
        let declarations =
            Rc::new(Declarations { path: path.to_owned(), by_address: OnceCell::new(), fields: RefCell::default() });
        let mut statics = with_object(path, |file| {
            let symbols = file.symbols().chain(file.dynamic_symbols());
            let data = symbols.filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.size() > 0);
            let described = data.map(|symbol| {
                // gcc numbers the statics of functions, as in `count.0`.
                let written = symbol.name().unwrap_or_default();
                let written = written
                    .rsplit_once('.')
                    .filter(|(_, number)| number.parse::<u16>().is_ok())
                    .map_or(written, |(name, _)| name);
                let name = demangle(written);
                Rc::new(Static {
                    name,
                    address: symbol.address(),
                    size: symbol.size(),
                    symbol: without_suffix(written).to_owned(),
                    in_system_library,
                    declarations: Rc::clone(&declarations),
                })
            });
            Some(described.collect::<Vec<_>>())
        })
        .unwrap_or_default();
        statics.sort_by_key(|item| item.address);
        Self(statics)
    }

    pub fn extents_of(&self, name: &str) -> Vec<[u64; 2]> {
        let named = self.0.iter().filter(|item| item.name == name);
        let mut extents: Vec<_> = named.map(|item| [item.address, item.size]).collect();
        // An exported one is in both tables of symbols.
        extents.dedup();
        extents
    }

    pub fn at(&self, address: u64) -> Option<Rc<Static>> {
        let before = &self.0[..self.0.partition_point(|item| item.address <= address)];
        before.last().filter(|item| address < item.address + item.size).cloned()
    }
}

pub fn with_bytes<T>(binary: &Path, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    // SAFETY: cargo and our own builds replace a binary with a new file, and never rewrite it in place.
    read(&unsafe { memmap2::Mmap::map(&std::fs::File::open(binary).ok()?) }.ok()?)
}

pub(super) fn with_object<T>(path: &Path, read: impl FnOnce(&object::File) -> Option<T>) -> Option<T> {
    with_bytes(path, |bytes| read(&object::File::parse(bytes).ok()?))
}

type Slice<'a> = EndianSlice<'a, LittleEndian>;
pub(super) type Unit<'a> = gimli::UnitRef<'a, Slice<'a>>;
pub(super) type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

pub(super) fn dwarf_of<'a>(file: &object::File<'a>) -> Option<gimli::Dwarf<EndianSlice<'a, LittleEndian>>> {
    let section = |id: gimli::SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    gimli::Dwarf::load(section).ok()
}

fn declarations(file: &object::File) -> Option<HashMap<u64, Declaration>> {
    let dwarf = dwarf_of(file)?;
    let (mut found, mut headers) = (HashMap::new(), dwarf.units());
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = dwarf.unit(header) else { continue };
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            if entry.tag() == gimli::DW_TAG_variable {
                found.extend(declared_static(unit.unit_ref(&dwarf), entry));
            }
        }
    }
    Some(found)
}

fn declared_static<'a>(unit: Unit<'a>, entry: &Entry<'a>) -> Option<(u64, Declaration)> {
    let address =
        match entry.attr_value(gimli::DW_AT_location)?.exprloc_value()?.operations(unit.encoding()).next().ok()?? {
            gimli::Operation::Address { address } => address,
            gimli::Operation::AddressIndex { index } => unit.address(index).ok()?,
            _ => return None,
        };
    let follow = |value| if let AttributeValue::UnitRef(offset) = value { unit.entry(offset).ok() } else { None };
    // C++ describes a member or a namespace's variable once, and gives its address in a second entry.
    let first = entry.attr_value(gimli::DW_AT_specification).and_then(follow);
    let value = |name| entry.attr_value(name).or_else(|| first.as_ref()?.attr_value(name));
    let text = |value| Some(unit.attr_string(value).ok()?.to_string_lossy().into_owned());

    let AttributeValue::FileIndex(index) = value(gimli::DW_AT_decl_file)? else { return None };
    let lines = unit.line_program.as_ref()?.header();
    let file = lines.file(index)?;
    let base = unit.comp_dir.map(|folder| folder.to_string_lossy().into_owned());
    let path: PathBuf =
        [base, file.directory(lines).and_then(text), text(file.path_name())].into_iter().flatten().collect();
    let location = Location { file: short_path(&path), line: value(gimli::DW_AT_decl_line)?.udata_value()? as u32 };
    let type_name =
        value(gimli::DW_AT_type).and_then(follow).and_then(|kind| text(kind.attr_value(gimli::DW_AT_name)?));
    let kind = value(gimli::DW_AT_type).and_then(follow).map(|kind| kind.offset());
    let layout = unit.header.debug_info_offset().zip(kind);
    Some((address, Declaration { location, type_name: type_name.unwrap_or_default(), layout }))
}
