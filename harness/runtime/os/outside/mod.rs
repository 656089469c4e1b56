//! Asks the kernel whether anything outside the process could still wake one of its threads.
//!
//! A wrong "no" would be a false deadlock, and a wrong "yes" only costs time. So every doubt is a "yes".

mod descriptor;
pub mod loopback;
pub mod sockets;

use super::raw;
use crate::model::platform::Waker;
pub use descriptor::{Descriptor, Kind};
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The kernel allows no deeper nesting of epoll instances.
const DEEPEST_EPOLL: u32 = 5;
/// Those with which one program usually tells another to do something.
const SIGNALS_OF_STRANGERS: [c_int; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
const MOST_INHERITED: usize = 64;

/// The identities of what was open before any round. Whoever started the process may hold it too. It is not on the
/// heap, where the number of entries would move the test's own blocks. Unset if there are too many.
static INHERITED: OnceLock<[Option<(u64, u64)>; MOST_INHERITED]> = OnceLock::new();
static HAS_SHARED_DESCRIPTORS: AtomicBool = AtomicBool::new(false);
static MAY_BE_KNOWN: AtomicBool = AtomicBool::new(false);

pub fn prepare() {
    let (mut inherited, mut count) = ([None; MOST_INHERITED], 0);
    Descriptor::find_open(|open| {
        inherited[count] = open.identity();
        count += 1;
        count == MOST_INHERITED
    });
    if (1..MOST_INHERITED).contains(&count) {
        let _ = INHERITED.set(inherited);
    }
}

/// The test has started a child, or passed descriptors over a socket. Any of them may now be another process's too.
pub fn note_shared_descriptors() {
    HAS_SHARED_DESCRIPTORS.store(true, Relaxed);
}

/// The test has done something by which a stranger could learn its ports, or its process id.
fn note_publicity() {
    MAY_BE_KNOWN.store(true, Relaxed);
}

fn may_be_known() -> bool {
    MAY_BE_KNOWN.load(Relaxed)
}

/// The round's `TMPDIR` has a random name, and lasts only as long as the round.
pub fn is_private(path: &[u8]) -> bool {
    let below = path.strip_prefix(super::board::request().tmpdir).filter(|rest| rest.starts_with(b"/"));
    below.is_some_and(|rest| !rest.windows(3).any(|part| part == b"/.."))
}

pub fn note_changed_file(path: &[u8]) {
    if !is_private(path) && path != b"/dev/null" {
        note_publicity();
    }
}

pub fn note_write(identity: (u64, u64)) {
    if is_inherited(identity) {
        note_publicity();
    }
}

fn is_inherited(identity: (u64, u64)) -> bool {
    INHERITED.get().is_none_or(|inherited| inherited.contains(&Some(identity)))
}

pub fn has_alarm() -> bool {
    let (mut timer, mut listing) = ([0u64; 4], [0u8; 1]);
    // SAFETY: the buffers are as large as the kernel expects, and the path is NUL-terminated.
    unsafe {
        raw::syscall(libc::SYS_getitimer, [libc::ITIMER_REAL as usize, raw::address(&mut timer)]);
        let file =
            raw::syscall(libc::SYS_openat, [raw::WORKING_DIRECTORY, c"/proc/self/timers".as_ptr() as usize]) as usize;
        let has_posix_timer = raw::syscall(libc::SYS_read, [file, raw::address(&mut listing), 1]) > 0;
        raw::syscall(libc::SYS_close, [file]);
        has_posix_timer || timer != [0; 4]
    }
}

/// Who, other than a thread of this process, could make one of these ready.
pub fn waker_of(polled: &mut [libc::pollfd]) -> Waker {
    // A signal's handler often writes to a pipe of its own process.
    if HAS_SHARED_DESCRIPTORS.load(Relaxed) || may_be_known() && SIGNALS_OF_STRANGERS.into_iter().any(is_handled) {
        return Waker::Stranger;
    }
    loopback::settle_all();
    let each = polled.iter().filter(|entry| entry.fd >= 0).map(|entry| waker_of_one(Descriptor(entry.fd), 0));
    let waker = each.max().unwrap_or(Waker::Nobody);
    if raw::poll(polled, 0) { waker.max(Waker::Kernel) } else { waker }
}

fn is_handled(signal: c_int) -> bool {
    let mut action = [0usize; 4];
    // SAFETY: the buffer is as large as the kernel's sigaction, whose mask has 8 bytes. Nothing is changed.
    unsafe { raw::syscall(libc::SYS_rt_sigaction, [signal as usize, 0, raw::address(&mut action), 8]) };
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action[0])
}

fn waker_of_one(descriptor: Descriptor, depth: u32) -> Waker {
    let Some(identity) = descriptor.identity().filter(|identity| !is_inherited(*identity)) else {
        return Waker::Stranger;
    };
    let is_ours = match descriptor.kind() {
        Kind::Socket => return sockets::waker_of(descriptor),
        Kind::Epoll if depth < DEEPEST_EPOLL => {
            let mut waker = Waker::Nobody;
            let is_whole = descriptor.each_watched(|watched| waker = waker.max(waker_of_one(watched, depth + 1)));
            return if is_whole { waker } else { Waker::Stranger };
        }
        Kind::Pipe => {
            let mode = descriptor.access_mode();
            Descriptor::find_open(|other| other.identity() == Some(identity) && other.access_mode() != mode).is_some()
        }
        // The kernel signals an eventfd for what a ring has completed.
        Kind::Counter => Descriptor::find_open(|other| other.kind() == Kind::Ring).is_none(),
        Kind::Epoll | Kind::Ring | Kind::Other => false,
    };
    if is_ours { Waker::Nobody } else { Waker::Stranger }
}
