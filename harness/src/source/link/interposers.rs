//! Checks that the runtime's definitions of libc's functions are the ones that a program and its libraries call.

use super::contents::for_each_object;
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// The runtime has each in a section with this start, followed by its name.
const SECTION: &str = ".text.racehorse.";

/// Their names.
pub struct Interposers(BTreeSet<String>);

/// The interposers that are out of effect in one program.
#[derive(Default)]
pub struct Unbound {
    /// The program does not export them, so its libraries call libc's.
    pub hidden: Vec<String>,
    /// The program has functions of its own by these names.
    pub replaced: Vec<String>,
}

impl Interposers {
    /// Takes the runtime's archive.
    pub fn of(runtime: &Path) -> Self {
        let mut names = BTreeSet::new();
        for_each_object(runtime, |object| {
            let own = object.sections().filter_map(|section| section.name().ok()?.strip_prefix(SECTION));
            names.extend(own.map(str::to_owned));
        });
        Self(names)
    }

    pub fn unbound_in(&self, program: &Path) -> Unbound {
        let mut unbound = Unbound::default();
        for_each_object(program, |object| {
            let defined = object.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
            let is_weak: HashMap<_, _> = defined.filter_map(|it| Some((it.name().ok()?, it.is_weak()))).collect();
            for name in &self.0 {
                match is_weak.get(&**name) {
                    None => unbound.hidden.push(name.clone()),
                    // Ours are weak, so that the program's own can win.
                    Some(true) => {}
                    Some(false) => unbound.replaced.push(name.clone()),
                }
            }
        });
        unbound
    }
}
