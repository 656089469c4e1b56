//! What a native function returns, which its symbol does not say.

use super::statics::{dwarf_of, with_object};
use addr2line::gimli::{self, AttributeValue, DebugInfoOffset};
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// The addresses of the functions that are known to return nothing. When in doubt, a function returns a value.
pub fn void_functions(library: &Path) -> HashSet<u64> {
    with_object(library, read).unwrap_or_default()
}

/// What one entry says of a function.
struct Described {
    has_name: bool,
    has_type: bool,
    /// Under `-g1` no function has a type.
    unit_has_types: bool,
    /// A function that is declared apart, or also inlined, has its type in another entry. After link-time optimisation,
    /// that lies in another unit.
    origin: Option<DebugInfoOffset>,
    starts: Vec<u64>,
}

fn read(file: &object::File) -> Option<HashSet<u64>> {
    let dwarf = dwarf_of(file)?;
    let (mut functions, mut headers) = (HashMap::new(), dwarf.units());
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = dwarf.unit(header) else { continue };
        let (mut own, mut unit_has_types, mut entries) = (Vec::new(), false, unit.entries());
        while let Ok(Some(entry)) = entries.next_dfs() {
            let has = |name| entry.attr(name).is_some();
            unit_has_types |= has(gimli::DW_AT_type) || has(gimli::DW_AT_prototyped);
            if entry.tag() != gimli::DW_TAG_subprogram {
                continue;
            }
            let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            let origin = match links.into_iter().find_map(|name| entry.attr_value(name)) {
                Some(AttributeValue::UnitRef(offset)) => offset.to_debug_info_offset(&unit.header),
                Some(AttributeValue::DebugInfoRef(offset)) => Some(offset),
                _ => None,
            };
            let Ok(mut ranges) = dwarf.die_ranges(&unit, entry) else { continue };
            let starts = std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin).collect();
            let (has_name, has_type) = (has(gimli::DW_AT_name), has(gimli::DW_AT_type));
            let described = Described { has_name, has_type, unit_has_types, origin, starts };
            own.extend(entry.offset().to_debug_info_offset(&unit.header).map(|offset| (offset, described)));
        }
        functions.extend(own.into_iter().map(|(offset, it)| (offset, Described { unit_has_types, ..it })));
    }
    let is_void = |function: &&Described| {
        let entries = || std::iter::successors(Some(*function), |entry| functions.get(&entry.origin?)).take(4);
        entries().any(|entry| entry.has_name && entry.unit_has_types) && !entries().any(|entry| entry.has_type)
    };
    Some(functions.values().filter(is_void).flat_map(|function| function.starts.iter().copied()).collect())
}
