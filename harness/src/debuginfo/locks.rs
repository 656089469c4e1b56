//! Tells from its stack whether an atomic operation takes a lock that we know, and how.

use super::{Calls, Code, Owner};

/// Parts of the paths of the types whose words the runtime follows exactly.
const LOCKS: [&str; 4] = [
    "::mutex::futex::Mutex",
    "::rwlock::futex::RwLock",
    "parking_lot::raw_mutex::RawMutex",
    "parking_lot::raw_rwlock::RawRwLock",
];
/// Their methods that wait for as long as it takes. Where one is inlined into std, only its slow path may have a frame.
const WAITING: [&str; 8] =
    ["lock", "lock_contended", "read", "read_contended", "write", "write_contended", "lock_shared", "lock_exclusive"];
/// The other ways to come by a lock. An upgradable or a recursive read blocks, and is blocked, by rules of its own.
const NOT_WAITING: [&str; 11] = [
    "try_lock",
    "try_lock_for",
    "try_lock_until",
    "try_read",
    "try_write",
    "try_lock_shared",
    "try_lock_shared_for",
    "try_lock_shared_until",
    "try_lock_exclusive",
    "try_lock_exclusive_for",
    "try_lock_exclusive_until",
];
/// The crates between those types and their user.
const WRAPPERS: [&str; 2] = ["parking_lot::", "lock_api::"];

impl Code {
    pub(super) fn is_of_a_lock(&self) -> bool {
        // Not a function that only has the type as a parameter.
        let path = self.frame.function.trim_start_matches('<').split('<').next().unwrap_or_default();
        LOCKS.iter().any(|lock| path.contains(lock))
    }

    fn wraps_a_lock(&self) -> bool {
        let path = self.frame.function.trim_start_matches('<');
        self.owner == Owner::Dependency && WRAPPERS.iter().any(|start| path.starts_with(start))
    }
}

impl Calls {
    /// The outermost method of the lock whose own word the innermost frame works on.
    fn lock_method(&self) -> Option<&str> {
        let inner = self.0.iter().take_while(|code| code.owner == Owner::System || code.is_of_a_lock());
        inner.filter(|code| code.is_of_a_lock()).last()?.frame.function.rsplit("::").next()
    }

    pub fn waits_for_a_lock(&self) -> bool {
        self.lock_method().is_some_and(|method| WAITING.contains(&method))
    }

    pub fn takes_a_lock(&self) -> bool {
        let takes = |method| method == "downgrade" || NOT_WAITING.contains(&method);
        self.waits_for_a_lock() || self.lock_method().is_some_and(takes)
    }

    /// The code that asked for the lock.
    pub fn locker(&self) -> Option<&Code> {
        self.outside_system().find(|code| !code.wraps_a_lock())
    }
}
