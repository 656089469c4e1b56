//! How one of our threads waits for another.
//!
//! Nothing can tell from outside that a call will wait for good, so time has to. Under racehorse's scheduler that
//! time costs nothing, and passes only once no thread can move.

use crate::host::Stretch;
use crate::lock;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Wake;
use std::time::Duration;

/// racehorse never ends a wait of the kit's own early, however short it is.
const SLICE: Duration = Duration::from_millis(5);

/// How many slices to wait. A stall of the whole process then costs only one.
#[derive(Clone, Copy)]
pub struct Patience(pub u32);

impl Patience {
    /// Enough to accept a history. If it was too short, a scenario has only checked less than it might.
    pub const BRIEF: Self = Self(1);
}

#[derive(Default)]
pub struct Signal {
    is_raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        let _stretch = Stretch::of_the_kit();
        *lock(&self.is_raised) = true;
        self.changed.notify_all();
    }

    /// Lowers it again.
    pub fn wait(&self) {
        let _stretch = Stretch::of_the_kit();
        let raised = self.changed.wait_while(lock(&self.is_raised), |is_raised| !*is_raised);
        *raised.unwrap_or_else(PoisonError::into_inner) = false;
    }

    /// False if it was not raised in time.
    pub fn wait_with(&self, patience: Patience) -> bool {
        let _stretch = Stretch::of_the_kit();
        let mut is_raised = lock(&self.is_raised);
        let mut slices_left = patience.0;
        while slices_left > 0 && !*is_raised {
            let (guard, waited) = self.changed.wait_timeout(is_raised, SLICE).unwrap_or_else(PoisonError::into_inner);
            (is_raised, slices_left) = (guard, slices_left - u32::from(waited.timed_out()));
        }
        std::mem::take(&mut *is_raised)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}
