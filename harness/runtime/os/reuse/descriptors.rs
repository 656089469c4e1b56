//! Closes the descriptors that a round has opened, and keeps our own out of its way.

use super::table::Table;
use crate::arch::unfiltered_syscall as syscall;
use crate::os::raw;
use std::ffi::CStr;

/// Ours lie above those of the test, which then get the numbers that they would get anyway.
pub const FIRST_OF_OURS: i32 = 1000;
pub const PAGE_MAP: i32 = FIRST_OF_OURS;
pub const FROZEN_MEMORY: i32 = FIRST_OF_OURS + 1;
const LAST_OF_OURS: i32 = FROZEN_MEMORY;

/// The descriptors that are open before any round, in order.
pub type Inherited = Table<i32, 24>;

fn open_ones() -> impl Iterator<Item = i32> {
    let mut all = [libc::pollfd { fd: 0, events: 0, revents: 0 }; FIRST_OF_OURS as usize];
    all.iter_mut().zip(0..).for_each(|(descriptor, number)| descriptor.fd = number);
    raw::poll(&mut all, 0);
    all.into_iter().filter(|descriptor| descriptor.revents & libc::POLLNVAL == 0).map(|open| open.fd)
}

/// None if they are too many.
pub fn list(inherited: &mut Inherited) -> Option<()> {
    open_ones().try_for_each(|open| inherited.push(open))
}

pub fn any_is_open_but(inherited: &Inherited) -> bool {
    open_ones().any(|open| !inherited.contains(&open))
}

/// Opens a file to read. The caller has to close it.
pub fn open(path: &CStr) -> Option<usize> {
    // SAFETY: the path is NUL-terminated.
    usize::try_from(unsafe { syscall(libc::SYS_openat, [raw::WORKING_DIRECTORY, path.as_ptr() as usize, 0]) }).ok()
}

/// None also if the kernel cannot close many descriptors at once.
pub fn open_as(path: &CStr, number: i32) -> Option<()> {
    let file = open(path)?;
    // SAFETY: the calls take numbers, and close only what is ours.
    unsafe {
        let moved = syscall(libc::SYS_dup3, [file, number as usize, libc::O_CLOEXEC as usize]);
        (syscall(libc::SYS_close_range, [file, file]) == 0 && moved >= 0).then_some(())
    }
}

/// Returns how many bytes it has read, which is fewer only at the end of the file or after an error.
///
/// # Safety
/// So many bytes at `buffer` must be writable.
pub unsafe fn read_at(file: i32, offset: usize, buffer: usize, length: usize) -> usize {
    let mut done = 0;
    while done < length {
        match syscall(libc::SYS_pread64, [file as usize, buffer + done, length - done, offset + done]) {
            read @ 1.. => done += read as usize,
            _ => break,
        }
    }
    done
}

/// # Safety
/// Nothing may use those descriptors again.
pub unsafe fn close_all_but(inherited: &Inherited) {
    let mut first = 0;
    for kept in inherited.iter().chain(&[FIRST_OF_OURS]).map(|kept| *kept as usize) {
        if first < kept {
            syscall(libc::SYS_close_range, [first, kept - 1]);
        }
        first = kept + 1;
    }
    syscall(libc::SYS_close_range, [LAST_OF_OURS as usize + 1, u32::MAX as usize]);
}
