//! Searches compiled C and C++ for what goes round the instrumentation.

use super::assembly::{Effect, Syntax};
use crate::cache;
use crate::debuginfo::{demangle, objects_in};
use crate::error::{Context, Result};
use crate::source::process::run;
use crate::text::digest;
use object::{
    Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionKind, elf,
};
use std::path::Path;
use std::process::Command;

struct Processor {
    name: &'static str,
    name_in_objdump: &'static str,
    /// Decodes as an instruction that does nothing of interest.
    padding: u8,
    /// How each barrier and atomic instruction begins, which saves reading most lines.
    fences: &'static [&'static str],
}

impl Processor {
    fn of(architecture: Option<Architecture>) -> &'static Self {
        if architecture == Some(Architecture::Aarch64) {
            const FENCES: &[&str] = &["dmb", "dsb", "ld", "st", "cas", "swp"];
            &Self { name: "aarch64", name_in_objdump: "aarch64", padding: 0, fences: FENCES }
        } else {
            &Self { name: "x86_64", name_in_objdump: "i386:x86-64", padding: 0x90, fences: &["lock", "mfence", "xchg"] }
        }
    }
}

/// On aarch64, compilers call these helpers of libgcc's, which choose an instruction at run time.
fn is_an_outlined_atomic(name: &str) -> bool {
    let operation = name.strip_prefix("__aarch64_").unwrap_or_default();
    ["cas", "swp", "ldadd", "ldclr", "ldeor", "ldset"].iter().any(|start| operation.starts_with(start))
}

/// The first function of an object for aarch64 that makes a direct call of such a symbol.
pub fn first_call(object: &object::File, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    if object.architecture() != Architecture::Aarch64 {
        return None;
    }
    let is_such_a_call = |relocation: &object::Relocation| match (relocation.flags(), relocation.target()) {
        (
            RelocationFlags::Elf { r_type: elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 },
            RelocationTarget::Symbol(index),
        ) => object
            .symbol_by_index(index)
            .is_ok_and(|callee| callee.is_undefined() && callee.name().is_ok_and(&is_wanted)),
        _ => false,
    };
    object.sections().filter(|section| section.kind() == SectionKind::Text).find_map(|section| {
        let (offset, _) = section.relocations().find(|(_, relocation)| is_such_a_call(relocation))?;
        Some(function_at(object, section.index(), offset))
    })
}

fn function_at(object: &object::File, section: object::SectionIndex, offset: u64) -> String {
    let holds_it = |symbol: &object::Symbol| {
        symbol.section_index() == Some(section)
            && (symbol.address()..symbol.address() + symbol.size()).contains(&offset)
    };
    demangle(object.symbols().find(holds_it).and_then(|symbol| symbol.name().ok()).unwrap_or("?"))
}

/// Takes an object, an archive or a shared library.
pub fn function_with_fence(file: &Path) -> Result<Option<String>> {
    let attempt = format!("read {}", file.display());
    let content = std::fs::read(file).cannot(&attempt)?;
    let folder = cache::make_once(&format!("fences/{:016x}", digest(&content)), |folder| {
        let objects = objects_in(&content);
        let processor = Processor::of(objects.first().map(Object::architecture));
        let function = match object::File::parse(&*content) {
            Ok(object) if object.kind() == ObjectKind::Relocatable => search_object(&object, processor, folder)?,
            _ => first_fence(&run(objdump().arg("-d").arg(file))?, processor).map(|(function, _)| function.to_owned()),
        };
        let function = function.or_else(|| objects.iter().find_map(|object| first_call(object, is_an_outlined_atomic)));
        cache::write(&folder.join("function"), function.unwrap_or_default())
    })?;
    let function = std::fs::read_to_string(folder.join("function")).cannot(&attempt)?;
    Ok((!function.is_empty()).then_some(function))
}

fn objdump() -> Command {
    let mut objdump = Command::new("objdump");
    objdump.args(["-C", "--no-show-raw-insn"]);
    objdump
}

/// A C++ object has a section for each inline function, and objdump takes minutes over thousands of them. So it
/// gets their code in one piece.
fn search_object(object: &object::File, processor: &Processor, scratch: &Path) -> Result<Option<String>> {
    let (mut code, mut starts) = (Vec::new(), Vec::new());
    for section in object.sections().filter(|section| section.kind() == SectionKind::Text) {
        starts.push((code.len() as u64, section.index()));
        code.extend(section.data().unwrap_or_default());
        // So much padding lets the decoder find its feet after whatever a section ends with.
        code.resize(code.len().next_multiple_of(4) + 16, processor.padding);
    }
    if code.is_empty() {
        return Ok(None);
    }
    let file = scratch.join("code");
    cache::write(&file, code)?;
    let listing = run(objdump().args(["-D", "-b", "binary", "-m", processor.name_in_objdump]).arg(&file))?;
    let _ = std::fs::remove_file(file);
    let Some((_, address)) = first_fence(&listing, processor) else { return Ok(None) };
    let section = starts.iter().rfind(|(start, _)| *start <= address);
    Ok(section.map(|(start, index)| function_at(object, *index, address - start)))
}

/// Its function and its address, in what objdump prints.
fn first_fence<'a>(listing: &'a str, processor: &Processor) -> Option<(&'a str, u64)> {
    let (mut function, syntax) = ("?", Syntax::of(processor.name));
    for line in listing.lines() {
        if let Some((address, instruction)) = line.split_once(":\t") {
            let may_be_fence = processor.fences.iter().any(|start| instruction.starts_with(start));
            if may_be_fence && syntax.effect(instruction) == Effect::Fence {
                return Some((function, u64::from_str_radix(address.trim(), 16).unwrap_or(0)));
            }
        } else if let Some((_, name)) = line.strip_suffix(">:").and_then(|heading| heading.split_once(" <")) {
            function = name;
        }
    }
    None
}
