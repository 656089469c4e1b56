//! Tells the failures that lie wholly inside the allocator or the C++ standard library.
//!
//! Lying in the library's code is not enough: two threads that push to one vector race only there, and the fault is
//! their caller's. What counts is state that the library promises to keep safe by itself. Even a call that is
//! safe uses its caller's memory too, such as a buffer, so one of the two accesses has to be known to be to that state.

use super::{Calls, Code, Owner};

/// A part of libstdc++ that threads may use at once.
struct Facility {
    /// A stack is inside it if one of the library's own frames lies in this header, in a function with such a name.
    header: &'static str,
    functions: &'static [&'static str],
    /// How the header's lines begin that write its own state, and use no memory of the caller's. Each race on that
    /// state has a write, and so an access at one of these.
    own_writes: &'static [&'static str],
    reason: &'static str,
}

const FACILITIES: [Facility; 2] = [
    Facility {
        header: "bits/locale_facets.h",
        functions: &["narrow", "widen"],
        own_writes: &["_M_narrow[", "_M_narrow_init()", "_M_widen_init()", "this->_M_widen_init()"],
        reason: "it lies wholly inside libstdc++, whose locales fill their caches of characters without a lock",
    },
    Facility {
        // Making or destroying one while another thread uses it is the caller's fault.
        header: "bits/shared_ptr_atomic.h",
        functions: &["load", "store", "swap", "exchange", "compare_exchange"],
        own_writes: &["std::swap(_M_ptr,", "_M_ptr = __desired."],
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

    fn source_line(&self) -> Option<String> {
        let location = self.frame.location.as_ref()?;
        let text = std::fs::read_to_string(&location.file).ok()?;
        Some(text.lines().nth((location.line as usize).checked_sub(1)?)?.trim().to_owned())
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
        // What a call destroys, as when it drops the last reference, is the caller's.
        let mut inner = self.in_system().take_while(|code| !code.bare_name().starts_with('~'));
        inner.any(|code| code.file().ends_with(facility.header) && is_its(code))
    }

    fn writes_the_state_of(&self, facility: &Facility) -> bool {
        let mut lines =
            self.in_system().filter(|code| code.file().ends_with(facility.header)).filter_map(Code::source_line);
        lines.any(|line| facility.own_writes.iter().any(|start| line.starts_with(start)))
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
    let is_on_its_state = |facility: &&Facility| {
        sides.iter().all(|side| side.is_inside(facility)) && sides.iter().any(|side| side.writes_the_state_of(facility))
    };
    if let Some(facility) = FACILITIES.iter().find(is_on_its_state) {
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
