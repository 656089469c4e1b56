//! A blocking call becomes a future, so that the rest of the check knows only one kind of call that waits.

use crate::host::Stretch;
use crate::lock;
use crate::signal::Signal;
use std::future::{Future, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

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
