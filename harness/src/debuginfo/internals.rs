//! Tells the failures that lie wholly inside the allocator or the C++ standard library.
//!
//! Lying in the library's code is not enough: two threads that push to one vector race only there, and the fault is
//! their caller's. What counts is state that the library promises to keep safe by itself.

use super::{Calls, Code, Owner};

/// A part of libstdc++ that threads may use at once.
struct Facility {
    /// A stack is inside it if one of the library's own frames lies in this header, in a function with such a name.
    header: &'static str,
    functions: &'static [&'static str],
    reason: &'static str,
}

const FACILITIES: [Facility; 2] = [
    Facility {
        header: "bits/locale_facets.h",
        functions: &["narrow", "widen"],
        reason: "it lies wholly inside libstdc++, whose locales fill their caches of characters without a lock",
    },
    Facility {
        // Making or destroying one while another thread uses it is the caller's fault.
        header: "bits/shared_ptr_atomic.h",
        functions: &["load", "store", "swap", "exchange", "compare_exchange"],
        reason: "it lies wholly inside libstdc++, between two operations of an atomic smart pointer",
    },
];

const IN_THE_ALLOCATOR: &str = "it lies wholly inside the allocator, which is another package's";
const LOST_WAKE_UP: &str = "libstdc++ has lost a wake-up: a thread sleeps on a semaphore whose count is above zero";

/// The functions through which a program allocates, in C, C++ and Rust.
const ALLOCATING: [&str; 6] = ["malloc", "calloc", "realloc", "free", "aligned_alloc", "posix_memalign"];
const PARTS_OF_ALLOCATING: [&str; 3] = ["operator new", "operator delete", "GlobalAlloc>::"];

/// Folders that hold other people's packages, each with how many folders lie between it and those.
const STORES: [(&str, usize); 7] = [
    ("/registry/src/", 1),
    ("/git/checkouts/", 0),
    ("/vendor/", 0),
    ("/_deps/", 0),
    ("/third_party/", 0),
    ("/third-party/", 0),
    ("/external/", 0),
];

impl Code {
    fn file(&self) -> &str {
        self.frame.location.as_ref().map_or("", |location| &location.file)
    }

    /// Without its class, its parameters and the arguments of its templates.
    fn bare_name(&self) -> String {
        let mut depth = 0;
        let outside = self.frame.function.chars().filter(|c| {
            depth += i32::from("<(".contains(*c)) - i32::from(">)".contains(*c));
            depth == 0 && !">)".contains(*c)
        });
        let name: String = outside.collect();
        name.rsplit("::").next().unwrap_or_default().to_owned()
    }

    fn allocates(&self) -> bool {
        let name = &self.frame.function;
        ALLOCATING.contains(&&**name) || PARTS_OF_ALLOCATING.iter().any(|part| name.contains(part))
    }

    /// The name of its package's folder, unless it is the project's own code.
    fn foreign_package(&self, own_packages: &[&str]) -> Option<String> {
        let file = format!("/{}", self.file());
        // A build script may compile a copy of its sources, in cargo's folder `build/PACKAGE-HASH/out`.
        let is_a_hash = |text: &str| text.len() == 16 && u64::from_str_radix(text, 16).is_ok();
        let copied = file.match_indices("/out/").find_map(|(at, _)| {
            let (before, hash) = file[..at].rsplit_once(['-', '/'])?;
            before.rsplit_once("/build/").filter(|_| is_a_hash(hash)).map(|(_, package)| package)
        });
        let stored = || {
            let rest = |(store, depth): &(&str, usize)| Some((file.rsplit_once(store)?.1, *depth));
            let (rest, depth) = STORES.iter().filter_map(rest).min_by_key(|(rest, _)| rest.len())?;
            rest.rsplit_once('/')?.0.split('/').nth(depth)
        };
        copied.or_else(stored).filter(|package| !own_packages.contains(package)).map(str::to_owned)
    }
}

impl Calls {
    /// The frames between the access and the first code that is not the system's.
    fn in_system(&self) -> impl Iterator<Item = &Code> {
        self.0.iter().map(|code| &**code).take_while(|code| code.owner == Owner::System)
    }

    fn is_inside(&self, facility: &Facility) -> bool {
        let is_its = |code: &Code| facility.functions.iter().any(|name| code.bare_name().contains(name));
        self.in_system().any(|code| code.file().ends_with(facility.header) && is_its(code))
    }

    /// The package that makes the access, and whether it does so as the allocator. A deep stack is cut short, and an
    /// allocator also works as a thread ends, so its name may have to tell.
    fn package(&self, own_packages: &[&str]) -> Option<(String, bool)> {
        let package = self.outside_system().next()?.foreign_package(own_packages)?;
        let mut foreign = self.outside_system().take_while(|code| code.foreign_package(own_packages).is_some());
        let is_allocator = package.contains("malloc") || foreign.any(Code::allocates);
        Some((package, is_allocator))
    }
}

/// Why a data race between these two accesses is none of the project's, if it is not.
pub fn owner_of_race(sides: [&Calls; 2], own_packages: &[&str]) -> Option<&'static str> {
    if let Some(facility) = FACILITIES.iter().find(|facility| sides.iter().all(|side| side.is_inside(facility))) {
        return Some(facility.reason);
    }
    let [(one, allocates), (other, allocates_too)] = [sides[0].package(own_packages)?, sides[1].package(own_packages)?];
    (one == other && allocates && allocates_too).then_some(IN_THE_ALLOCATOR)
}

/// Why it is none of the project's fault that a thread sleeps here for good, on a futex that holds `word`.
pub fn owner_of_wait(calls: &Calls, word: u32) -> Option<&'static str> {
    let acquires = calls.in_system().any(|code| code.file().ends_with("bits/semaphore_base.h"));
    (acquires && word as i32 > 0).then_some(LOST_WAKE_UP)
}
