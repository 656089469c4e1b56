//! Tells a runtime's own work from what it does for its user.

use super::{Calls, Code, Owner};

/// How the paths of a runtime's, a lock's and a collector's functions begin.
const MACHINERY: [&str; 14] = [
    "tokio::",
    "mio::",
    "rayon::",
    "rayon_core::",
    "parking_lot::",
    "parking_lot_core::",
    "lock_api::",
    "async_executor::",
    "futures_executor::",
    "crossbeam_epoch::collector::",
    "crossbeam_epoch::default::",
    "crossbeam_epoch::guard::",
    "crossbeam_epoch::internal::",
    "crossbeam_epoch::sync::",
];

/// Takes the path of a function or a static.
pub fn is_of_machinery(path: &str) -> bool {
    MACHINERY.iter().any(|start| path.trim_start_matches('<').starts_with(start))
}

impl Code {
    pub fn is_machinery(&self) -> bool {
        self.owner == Owner::Dependency && is_of_machinery(&self.frame.function)
    }
}

impl Calls {
    /// The frames of dependencies between the step and the project's code, innermost first.
    pub fn in_dependencies(&self) -> Vec<&Code> {
        self.outside_system().take_while(|code| code.owner == Owner::Dependency).collect()
    }

    pub fn is_in_machinery(&self) -> bool {
        self.in_dependencies().iter().any(|code| code.is_machinery())
    }

    /// A runtime is at work for no line of the project's. Its stack leads back only to where it was entered.
    pub fn is_between_tasks(&self) -> bool {
        let is_entered = self.in_dependencies().iter().any(|code| code.frame.function.contains("block_on"));
        self.is_in_machinery() && (is_entered || self.project_location().is_none())
    }
}
