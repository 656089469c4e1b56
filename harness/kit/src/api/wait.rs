//! The ways in which a caller may treat a future.

use super::run;
use crate::signal::Signal;
use std::fmt::{self, Debug};
use std::future::IntoFuture;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// How to wait for a future. Draw it with `one_of(Wait::ALL)`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// As `.await` does.
    ToTheEnd,
    /// Drops it if its first poll does not end it.
    CancelWhileWaiting,
    /// Drops it just after its first wake-up.
    CancelOnceWoken,
    /// Polls it again with another waker, and heeds only that one.
    WithANewWaker,
}

impl Wait {
    /// Each of the four.
    pub const ALL: [Self; 4] = [Self::ToTheEnd, Self::CancelWhileWaiting, Self::CancelOnceWoken, Self::WithANewWaker];

    /// Blocks this thread on the future, with no runtime. None if it was cancelled.
    pub fn on<F: IntoFuture>(self, future: F) -> Option<F::Output> {
        // A cancelled call has to act as a whole call does, or as none.
        let mut way = if run::is_one_at_a_time() { Self::ToTheEnd } else { self };
        let mut future = std::pin::pin!(future.into_future());
        let mut signal = Arc::new(Signal::default());
        loop {
            let waker = Waker::from(Arc::clone(&signal));
            if let Poll::Ready(output) = std::future::Future::poll(future.as_mut(), &mut Context::from_waker(&waker)) {
                return Some(output);
            }
            match way {
                Self::ToTheEnd => signal.wait(),
                Self::CancelWhileWaiting => return None,
                Self::CancelOnceWoken => {
                    signal.wait();
                    return None;
                }
                Self::WithANewWaker => (way, signal) = (Self::ToTheEnd, Arc::default()),
            }
        }
    }
}

/// As it is written in Rust, since a finding shows its calls so.
impl Debug for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::ToTheEnd => "Wait::ToTheEnd",
            Self::CancelWhileWaiting => "Wait::CancelWhileWaiting",
            Self::CancelOnceWoken => "Wait::CancelOnceWoken",
            Self::WithANewWaker => "Wait::WithANewWaker",
        })
    }
}
