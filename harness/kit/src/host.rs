//! The link to racehorse's runtime, where there is one.
//!
//! The kit leaves a null pointer in a section of the binary, and the runtime points it at a table of functions. So
//! the kit needs no flag and no symbol to link, and any release of it works with any racehorse that knows the
//! section's name.

use crate::abi::Host;
pub use crate::abi::{Membership, Plan};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};

#[cfg_attr(target_os = "linux", link_section = "racehorse_kit_1")]
#[used]
static HOST: AtomicPtr<Host> = AtomicPtr::new(std::ptr::null_mut());

fn host() -> Option<&'static Host> {
    // SAFETY: the pointer is null, or was set to a static table before any test began.
    unsafe { HOST.load(Relaxed).as_ref() }
}

pub fn membership() -> Option<Membership> {
    host().map(|host| (host.membership)())
}

pub fn plan() -> Option<Plan> {
    host().map(|host| (host.plan)())
}

/// The test brings its own threads, so copies of it would only dilute the search.
pub fn starts_own_copies() {
    if let Some(host) = host() {
        (host.starts_own_copies)();
    }
}

/// While it lives, the scheduler is told whose code this thread runs.
pub struct Stretch {
    was_in_kit: bool,
}

impl Stretch {
    /// The scheduler spends no switch on this, and shows none of it in a schedule.
    pub fn of_the_kit() -> Self {
        Self::new(true)
    }

    pub fn new(is_in_kit: bool) -> Self {
        Self { was_in_kit: host().is_some_and(|host| (host.set_in_kit)(is_in_kit)) }
    }

    pub fn was_in_kit(&self) -> bool {
        self.was_in_kit
    }
}

impl Drop for Stretch {
    fn drop(&mut self) {
        if let Some(host) = host() {
            (host.set_in_kit)(self.was_in_kit);
        }
    }
}

/// Says what is about to run, in case it crashes or hangs. An empty text says that it is over.
pub fn announce(seed: u64, calls: usize, text: &str) {
    if let Some(host) = host() {
        // SAFETY: the pointer and the length are those of a string.
        unsafe { (host.scenario)(seed, calls as u32, text.as_ptr(), text.len()) }
    }
}

/// Ends a test that cannot be checked. racehorse calls that an `error`, where a panic might look like a race.
#[track_caller]
pub fn refuse(message: &str) -> ! {
    let Some(host) = host() else { panic!("{message}") };
    let text = format!("{message}\nat {}", std::panic::Location::caller());
    // SAFETY: the pointer and the length are those of a string.
    unsafe { (host.refuse)(text.as_ptr(), text.len()) }
}

/// Lets real threads set off together: one that starts alone is done before the next has woken.
pub fn line_up(arrived: &AtomicUsize, threads: usize) {
    const LONGEST_WAIT: Duration = Duration::from_micros(300);
    if plan().is_some_and(|plan| plan.is_scheduled) {
        return;
    }
    arrived.fetch_add(1, Relaxed);
    let began = Instant::now();
    while !(0..64).any(|_| arrived.load(Relaxed) >= threads) && began.elapsed() < LONGEST_WAIT {}
}
