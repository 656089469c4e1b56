//! Notices calls from instrumented code into libraries, by pointing their import slots at small thunks.

use super::stack::{self, Module};
use super::{harmless, raw};
use crate::arch::relocation::{ADDRESS, GLOB_DAT, JUMP_SLOT, RELATIVE};
use crate::arch::{page_size, thunks};
use crate::model::arena::{self, List};
use crate::model::image::Image;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

#[repr(C)]
struct Relocation {
    offset: u64,
    kind: u32,
    symbol: u32,
    addend: i64,
}

pub struct Import {
    pub name: &'static CStr,
    pub slot: *mut usize,
}

impl Import {
    /// # Safety
    /// The function must be able to stand in for the imported one.
    pub unsafe fn point_at(&self, function: usize) {
        self.make_writable();
        *self.slot = function;
    }

    fn make_writable(&self) {
        protect(self.slot as usize, 1, libc::PROT_READ | libc::PROT_WRITE);
    }
}

struct Watched {
    name: &'static CStr,
    /// Set by the thunk, on any thread.
    called: &'static AtomicU8,
    slot: usize,
    thunk: usize,
}

pub struct Imports(List<Watched>);

static PREPARED: Mutex<Option<Imports>> = Mutex::new(None);

/// Visits each function that the module takes from another.
fn for_each_import(module: &Module, visit: impl FnMut(Import)) {
    for_each_slot(module, &[JUMP_SLOT, GLOB_DAT], visit)
}

/// Also visits each pointer to such a function in the module's data.
pub fn for_each_reference(module: &Module, visit: impl FnMut(Import)) {
    for_each_slot(module, &[JUMP_SLOT, GLOB_DAT, ADDRESS], visit)
}

fn for_each_slot(module: &Module, kinds: &[u32], mut visit: impl FnMut(Import)) {
    const STT_NOTYPE: u8 = 0;
    const STT_FUNC: u8 = 2;
    let Some((dynamic, _)) = module.segments(libc::PT_DYNAMIC).next() else { return };
    // SAFETY: the loader has checked and used these same tables, and keeps them mapped.
    unsafe {
        let entries =
            std::slice::from_raw_parts(dynamic.start as *const [u64; 2], (dynamic.end - dynamic.start) as usize / 16);
        let value =
            |tag| entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1]);
        let pointer =
            |tag| value(tag).map(|address| if address < module.base { address + module.base } else { address });
        // DT_STRTAB and DT_SYMTAB, then DT_RELA and DT_JMPREL, each with the tag of its size.
        let (Some(strings), Some(symbols)) = (pointer(5), pointer(6)) else { return };
        for (table, size) in [(7, 8), (23, 2)].into_iter().filter_map(|(table, size)| pointer(table).zip(value(size))) {
            let relocations =
                std::slice::from_raw_parts(table as *const Relocation, size as usize / size_of::<Relocation>());
            // Relative relocations come first, and a large test binary has very many.
            let named = &relocations[relocations.partition_point(|relocation| relocation.kind == RELATIVE)..];
            for relocation in named.iter().filter(|relocation| kinds.contains(&relocation.kind)) {
                let symbol = &*(symbols as *const libc::Elf64_Sym).add(relocation.symbol as usize);
                let slot = (module.base + relocation.offset) as *mut usize;
                // A symbol that the link left open has no type, and under `-fno-plt` no slot that would tell.
                let is_a_function = || match symbol.st_info & 15 {
                    _ if relocation.kind == JUMP_SLOT => true,
                    STT_NOTYPE => is_code(*slot),
                    kind => kind == STT_FUNC,
                };
                if symbol.st_shndx == 0 && is_a_function() {
                    visit(Import { name: CStr::from_ptr((strings + u64::from(symbol.st_name)) as *const _), slot });
                }
            }
        }
    }
}

fn is_code(address: usize) -> bool {
    let mut found = false;
    stack::for_each_module(|module| {
        found |= module
            .segments(libc::PT_LOAD)
            .any(|(span, flags)| flags & libc::PF_X != 0 && span.contains(&(address as u64)));
    });
    found
}

pub fn is_instrumented(module: &Module) -> bool {
    let mut found = false;
    for_each_import(module, |import| found |= import.name == c"__tsan_init");
    found
}

impl Imports {
    /// Makes the thunks, once for all rounds. A reused process could not undo the change of what is writable.
    pub fn prepare(image: &Image) {
        let mut imports = List::default();
        stack::for_each_module(|module| {
            if module.path.is_empty() || is_instrumented(module) {
                for_each_import(module, |import| {
                    // SAFETY: the slot is one of the module's own.
                    let target = unsafe { *import.slot };
                    // What the executable defines is ours, and reports for itself.
                    if target != 0 && !image.executable.holds(target) && !is_harmless(import.name, target) {
                        imports.push(import);
                    }
                });
            }
        });
        let bytes = (imports.len() * thunks::BYTES).max(1);
        let (code, mut watched) = (raw::map(bytes), List::default());
        for (index, import) in imports.iter().enumerate() {
            let called: &AtomicU8 = arena::leak(AtomicU8::new(0));
            let thunk = code + index * thunks::BYTES;
            // SAFETY: the thunk lies in the new mapping, which becomes executable before anything calls it.
            unsafe { thunks::write_flagging(thunk, called, *import.slot) };
            import.make_writable();
            watched.push(Watched { name: import.name, called, slot: import.slot as usize, thunk });
        }
        protect(code, bytes, libc::PROT_READ | libc::PROT_EXEC);
        *PREPARED.lock().expect("no other thread uses it") = Some(Self(watched));
    }

    /// Must come before the round starts a thread.
    pub fn watch() -> Self {
        let imports = PREPARED.lock().expect("no other thread uses it").take().expect("a round watches them once");
        // SAFETY: `prepare` has made each slot writable, and its thunk ends in the function that the slot had.
        imports.0.iter().for_each(|import| unsafe { *(import.slot as *mut usize) = import.thunk });
        imports
    }

    pub fn forget_calls(&self) {
        self.0.iter().for_each(|import| import.called.store(0, Relaxed));
    }

    pub fn called(&self) -> impl Iterator<Item = &'static CStr> + '_ {
        self.0.iter().filter(|import| import.called.load(Relaxed) != 0).map(|import| import.name)
    }
}

pub fn protect(address: usize, length: usize, access: i32) {
    // SAFETY: callers only add to what the pages allow, or seal their own mapping.
    unsafe { raw::syscall(libc::SYS_mprotect, [address & !(page_size() - 1), length, access as usize]) };
}

/// None for an address in no loaded file.
pub fn is_in_system_library(address: usize) -> Option<bool> {
    let mut answer = None;
    stack::for_each_module(|module| {
        if module.segments(libc::PT_LOAD).any(|(span, _)| span.contains(&(address as u64))) {
            answer = Some(harmless::is_system_library(module.path.to_bytes()));
        }
    });
    answer
}

fn is_harmless(name: &CStr, target: usize) -> bool {
    // What lies in no file is a thunk of `described`, and so leads to a function of the system's.
    is_in_system_library(target).unwrap_or(true) && harmless::contains(name.to_bytes())
}
