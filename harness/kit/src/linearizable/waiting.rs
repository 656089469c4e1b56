//! Calls that wait. A blocking call becomes a future, so that the rest of the check knows only one kind.
//!
//! Nothing can tell from outside that a call will wait for good, so time has to. Under racehorse's scheduler that
//! time costs nothing, and passes only once no thread can move.

use crate::host::Stretch;
use crate::lock;
use std::future::{Future, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Poll, Wake, Waker};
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
        let raised = self.changed.wait_while(lock(&self.is_raised), |is_raised| !*is_raised);
        *raised.unwrap_or_else(PoisonError::into_inner) = false;
    }

    /// False if it was not raised in time.
    pub fn wait_with(&self, patience: Patience) -> bool {
        let _stretch = Stretch::of_the_kit();
        let mut is_raised = lock(&self.is_raised);
        for _ in 0..patience.0 {
            if !*is_raised {
                is_raised = self.changed.wait_timeout(is_raised, SLICE).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
        std::mem::take(&mut *is_raised)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

/// The thread is not joined, since the call may never return.
pub fn on_a_thread<R: Send + 'static>(call: impl FnOnce() -> R + Send + 'static) -> impl Future<Output = R> {
    let stretch = Stretch::of_the_kit();
    let runs_alone = stretch.was_in_kit();
    let state = Arc::new(Mutex::new((None, None::<Waker>)));
    let has_begun = Arc::new(Signal::default());
    let (its_state, its_signal) = (Arc::clone(&state), Arc::clone(&has_begun));
    std::thread::spawn(move || {
        let _stretch = Stretch::of_the_kit();
        its_signal.raise();
        let ended = catch_unwind(AssertUnwindSafe(|| {
            let _stretch = Stretch::new(runs_alone);
            call()
        }));
        let (_, waker) = std::mem::replace(&mut *lock(&its_state), (Some(ended), None));
        waker.into_iter().for_each(Waker::wake);
    });
    // A thread that is slow to start must not look like a call that blocks.
    has_begun.wait();
    poll_fn(move |context| {
        let _stretch = Stretch::of_the_kit();
        let (ended, _) = std::mem::replace(&mut *lock(&state), (None, Some(context.waker().clone())));
        match ended {
            Some(Ok(result)) => Poll::Ready(result),
            Some(Err(payload)) => resume_unwind(payload),
            None => Poll::Pending,
        }
    })
}
