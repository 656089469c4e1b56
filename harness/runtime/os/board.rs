//! The runtime's end of the board.

use super::sys;
use crate::protocol::{BOARD_VARIABLE, Board, Event, MOST_CHILDREN, Progress, Request, Wire};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

static BOARD: AtomicPtr<Board> = AtomicPtr::new(std::ptr::null_mut());
/// The first in its file. Those of the round's children follow it.
static ROUNDS_BOARD: AtomicPtr<Board> = AtomicPtr::new(std::ptr::null_mut());
/// The id of the child that has moved to `BOARD`, if one has.
static CHILD: AtomicU32 = AtomicU32::new(0);

/// False if no supervisor started this process.
pub fn attach() -> bool {
    let Some(path) = sys::variable(BOARD_VARIABLE) else { return false };
    if !attach_to(&path) {
        eprintln!("cannot map {:?}: {}", &*path, std::io::Error::last_os_error());
        sys::exit_now(1);
    }
    true
}

pub fn attach_to(path: &CStr) -> bool {
    let length = size_of::<Board>() * if cfg!(flavor = "explore") { 1 + MOST_CHILDREN } else { 1 };
    // SAFETY: the supervisor made the file as large as so many Boards, for which any bits are valid.
    unsafe {
        let file = libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let mapping = libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, file, 0);
        if mapping == libc::MAP_FAILED {
            return false;
        }
        libc::close(file);
        [&BOARD, &ROUNDS_BOARD].iter().for_each(|board| board.store(mapping.cast(), Relaxed));
    }
    true
}

#[cfg(flavor = "explore")]
pub fn detach() {
    [&BOARD, &ROUNDS_BOARD].iter().for_each(|board| board.store(std::ptr::null_mut(), Relaxed));
}

/// That of the round, even in a child that has its own.
pub fn of_the_round() -> Option<&'static Board> {
    // SAFETY: the pointer is null or a mapping that is never unmapped.
    unsafe { ROUNDS_BOARD.load(Relaxed).as_ref() }
}

/// Returns the number of the board, from one. None if they have run out.
#[cfg(flavor = "explore")]
pub fn move_to_a_childs() -> Option<u64> {
    let number = of_the_round()?.progress.boards_of_children.fetch_add(1, Relaxed) + 1;
    (number <= MOST_CHILDREN as u64).then(|| {
        BOARD.store(ROUNDS_BOARD.load(Relaxed).wrapping_add(number as usize), Relaxed);
        CHILD.store(std::process::id(), Relaxed);
        number
    })
}

pub fn get() -> Option<&'static Board> {
    // SAFETY: the pointer is null or a mapping that is never unmapped.
    unsafe { BOARD.load(Relaxed).as_ref() }
}

pub fn attached() -> &'static Board {
    get().expect("rounds only run with a board")
}

pub fn progress() -> &'static Progress {
    &attached().progress
}

/// False in a process that test code forked: what happens there is the test's own business.
pub fn is_the_round() -> bool {
    #[cfg(flavor = "explore")]
    if super::reuse::is_reused() {
        return true;
    }
    get().is_some_and(|board| board.progress.pid.load(Relaxed) == u64::from(std::process::id()))
}

/// True in the round, and in a child that has a board of its own.
pub fn is_reporting() -> bool {
    is_the_round() || CHILD.load(Relaxed) == std::process::id()
}

pub fn log(event: Event) {
    if is_reporting() {
        attached().log(&event);
    }
}

pub fn request() -> Request<'static> {
    let words = &attached().request;
    // SAFETY: the supervisor does not write the request while a round runs.
    let mut words = unsafe { std::slice::from_raw_parts(words.as_ptr().cast::<u64>(), words.len()) };
    Request::take(&mut words).unwrap_or_else(|| fault("the request is damaged"))
}

static CPU_TIME_OF_EARLIER_ROUNDS: AtomicU64 = AtomicU64::new(0);

#[cfg(flavor = "explore")]
pub fn leave_out_cpu_time_so_far() {
    CPU_TIME_OF_EARLIER_ROUNDS.store(sys::cpu_time(), Relaxed);
}

pub fn finish() -> ! {
    progress().cpu_time.store(sys::cpu_time() - CPU_TIME_OF_EARLIER_ROUNDS.load(Relaxed), Relaxed);
    progress().finished.store(1, Relaxed);
    #[cfg(flavor = "explore")]
    super::reuse::finish();
    sys::exit_now(0)
}

pub fn fault(message: &str) -> ! {
    attached().log(&Event::Fault { message });
    sys::exit_now(1)
}

/// Ends a round for which the system has too little of something.
pub fn shortage(message: &str) -> ! {
    attached().log(&Event::Shortage { message });
    sys::exit_now(1)
}
