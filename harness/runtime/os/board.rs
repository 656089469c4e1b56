//! The runtime's end of the board.

use super::sys;
use crate::protocol::{BOARD_STRIDE, BOARD_VARIABLE, Board, Event, Progress, Request, Wire};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

static BOARD: AtomicPtr<Board> = AtomicPtr::new(std::ptr::null_mut());
/// The first in its file. Those of the round's children follow it.
static ROUNDS_BOARD: AtomicPtr<Board> = AtomicPtr::new(std::ptr::null_mut());
/// Of their file, which is short: it lies in /proc.
static PATH: [AtomicU8; 64] = [const { AtomicU8::new(0) }; 64];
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
    let Some(board) = map(path, 0) else { return false };
    [&BOARD, &ROUNDS_BOARD].iter().for_each(|known| known.store(board, Relaxed));
    PATH.iter().zip(path.to_bytes_with_nul()).for_each(|(slot, byte)| slot.store(*byte, Relaxed));
    true
}

fn map(path: &CStr, number: u64) -> Option<*mut Board> {
    // SAFETY: the supervisor made the file as large as so many Boards, for which any bits are valid.
    unsafe {
        let file = libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
        let (access, offset) = (libc::PROT_READ | libc::PROT_WRITE, (number * BOARD_STRIDE) as libc::off_t);
        let mapping = libc::mmap(std::ptr::null_mut(), size_of::<Board>(), access, libc::MAP_SHARED, file, offset);
        (mapping != libc::MAP_FAILED && libc::close(file) == 0).then_some(mapping.cast())
    }
}

#[cfg(flavor = "explore")]
pub fn detach() {
    [&BOARD, &ROUNDS_BOARD].iter().for_each(|board| board.store(std::ptr::null_mut(), Relaxed));
}

/// That of the round, even in a child that has its own.
#[cfg_attr(flavor = "tsan", allow(dead_code))]
pub fn of_the_round() -> Option<&'static Board> {
    // SAFETY: the pointer is null or a mapping that is never unmapped.
    unsafe { ROUNDS_BOARD.load(Relaxed).as_ref() }
}

/// Returns the number of the board, from one. None if they have run out.
#[cfg(flavor = "explore")]
pub fn move_to_a_childs() -> Option<u64> {
    let number = of_the_round()?.progress.boards_of_children.fetch_add(1, Relaxed) + 1;
    let path = PATH.each_ref().map(|byte| byte.load(Relaxed));
    let path = CStr::from_bytes_until_nul(&path).ok().filter(|_| number <= crate::protocol::MOST_CHILDREN)?;
    BOARD.store(map(path, number)?, Relaxed);
    CHILD.store(std::process::id(), Relaxed);
    Some(number)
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
