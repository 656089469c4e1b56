//! Gives each copy its own of what the copies would fight over, so that the search gets past that conflict.
//!
//! One thread moves at a time. So a variable, the working directory or a static is simply exchanged when the turn goes
//! to another copy. Files stay where they are, and their paths are changed.

pub mod files;

use super::interpose::resources::{getenv, putenv, unsetenv};
use super::{board, raw, stack};
use crate::arch::page_size;
use crate::model::hooks;
use crate::protocol::{Event, Place, Request};
use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// Null unless there is something to exchange. Only the thread with the turn follows it.
static EXCHANGE: AtomicPtr<Exchange> = AtomicPtr::new(null_mut());

/// All its memory is allocated before the round, since the allocator may be under test.
struct Exchange {
    variables: Vec<CString>,
    has_directories: bool,
    /// Starts and lengths.
    statics: Vec<(*mut u8, usize)>,
    /// What each copy had when it last moved.
    states: Vec<State>,
    /// The copy whose state is in place. None until the first moves, which is after the hooks have set things up.
    current: Option<usize>,
}

struct State {
    /// Each is `NAME=value`, or null. libc never frees one.
    entries: Vec<*const c_char>,
    /// A descriptor, since the folder may have been deleted.
    directory: isize,
    statics: Vec<Vec<u8>>,
}

pub fn begin(request: &Request) {
    let apart = request.apart;
    files::begin(request);
    if apart.variables.is_empty() && !apart.working_directory && apart.statics.is_empty() {
        return;
    }
    let Some(base) = stack::base_of(apart.library) else {
        return give_up("the library with the test's statics is not loaded");
    };
    let place = |pair: &[u64]| ((base + pair[0]) as *mut u8, pair[1] as usize);
    let statics: Vec<_> = apart.statics.chunks_exact(2).map(place).collect();
    // The model would take two copies' statics for one.
    statics.iter().for_each(|(start, length)| hooks::benign_race(*start as usize, *length));
    let variables: Vec<_> = names(apart.variables).map(CStr::to_owned).collect();
    let state = |_| State {
        entries: vec![std::ptr::null(); variables.len()],
        directory: -1,
        statics: statics.iter().map(|(_, length)| vec![0; *length]).collect(),
    };
    let states = (0..request.copies).map(state).collect();
    let exchange = Exchange { variables, has_directories: apart.working_directory, statics, states, current: None };
    EXCHANGE.store(Box::into_raw(Box::new(exchange)), Relaxed);
}

/// Whether each copy has its own of this variable, or its own working directory.
pub fn holds(place: Place) -> bool {
    let apart = || board::request().apart;
    !EXCHANGE.load(Relaxed).is_null()
        && match place {
            Place::Variable { name } => names(apart().variables).any(|known| known.to_bytes() == name),
            Place::WorkingDirectory => apart().working_directory,
            _ => false,
        }
}

fn names(list: &[u8]) -> impl Iterator<Item = &CStr> {
    list.split_inclusive(|byte| *byte == 0).filter_map(|name| CStr::from_bytes_with_nul(name).ok())
}

/// The copies go on to share everything, which the supervisor knows of a round that has left control. It is not cut
/// off, since the test may have things to put back.
fn give_up(reason: &str) {
    EXCHANGE.store(null_mut(), Relaxed);
    board::log(Event::LeftControl { reason });
}

/// # Safety
/// The caller must have the turn.
#[inline]
pub unsafe fn switch_to(copy: u32) {
    let Some(exchange) = EXCHANGE.load(Relaxed).as_mut() else { return };
    match exchange.current.replace(copy as usize) {
        Some(previous) if previous == copy as usize => {}
        Some(previous) => {
            exchange.save(previous);
            exchange.restore(copy as usize);
        }
        None if exchange.has_a_pointer_to_the_heap() => give_up("a static of the test's points into the heap"),
        None => (0..exchange.states.len()).for_each(|copy| exchange.save(copy)),
    }
}

impl Exchange {
    /// Each copy would take that block for its own.
    ///
    /// # Safety
    /// No other thread may be moving.
    unsafe fn has_a_pointer_to_the_heap(&self) -> bool {
        let words = |&(start, length): &(*mut u8, usize)| {
            (0..length / size_of::<usize>()).map(move |index| start.cast::<usize>().add(index).read_unaligned())
        };
        // What is mapped, and in no module, is taken for the heap.
        let is_mapped =
            |word: usize| raw::syscall(libc::SYS_msync, [word & !(page_size() - 1), 1, libc::MS_ASYNC as usize]) == 0;
        self.statics
            .iter()
            .flat_map(words)
            .any(|word| word >= page_size() && !stack::is_in_a_module(word as u64) && is_mapped(word))
    }

    /// # Safety
    /// No other thread may be moving.
    unsafe fn save(&mut self, copy: usize) {
        let state = &mut self.states[copy];
        for (name, entry) in self.variables.iter().zip(&mut state.entries) {
            let value = getenv::real(name.as_ptr());
            *entry = if value.is_null() { value } else { value.sub(name.count_bytes() + 1) };
        }
        if self.has_directories {
            let flags = (libc::O_PATH | libc::O_CLOEXEC) as usize;
            state.directory = raw::syscall(libc::SYS_openat, [libc::AT_FDCWD as usize, c".".as_ptr() as usize, flags]);
        }
        for ((start, length), kept) in self.statics.iter().zip(&mut state.statics) {
            start.copy_to_nonoverlapping(kept.as_mut_ptr(), *length);
        }
    }

    /// # Safety
    /// No other thread may be moving.
    unsafe fn restore(&mut self, copy: usize) {
        let state = &self.states[copy];
        for (name, entry) in self.variables.iter().zip(&state.entries) {
            _ = if entry.is_null() { unsetenv::real(name.as_ptr()) } else { putenv::real(*entry) };
        }
        if self.has_directories {
            if raw::syscall(libc::SYS_fchdir, [state.directory as usize]) != 0 {
                give_up("a copy's working directory is lost");
            }
            raw::syscall(libc::SYS_close, [state.directory as usize]);
        }
        for ((start, length), kept) in self.statics.iter().zip(&state.statics) {
            start.copy_from_nonoverlapping(kept.as_ptr(), *length);
        }
    }
}
