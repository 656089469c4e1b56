//! The board, in memory that a launcher and its rounds map too.

use crate::protocol::{Board, MOST_CHILDREN};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// Only the pages that are used take memory.
const LENGTH: usize = size_of::<Board>() * (1 + MOST_CHILDREN);

pub struct SharedBoard {
    file: File,
    mapping: *mut Board,
}

impl SharedBoard {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is NUL-terminated, and a descriptor that is returned is new and ours.
        let file = unsafe {
            match libc::memfd_create(c"racehorse-board".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.set_len(LENGTH as u64)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping of a file of that size.
        match unsafe { libc::mmap(std::ptr::null_mut(), LENGTH, access, libc::MAP_SHARED, file.as_raw_fd(), 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            mapping => Ok(Self { file, mapping: mapping.cast() }),
        }
    }

    /// Those that the round's children have taken.
    pub fn of_children(&self) -> &[Board] {
        let taken = self.progress.boards_of_children.load(std::sync::atomic::Ordering::Relaxed) as usize;
        // SAFETY: they follow the first in the mapping, which lives as long as `self`, and are valid for any bits.
        unsafe { std::slice::from_raw_parts(self.mapping.add(1), taken.min(MOST_CHILDREN)) }
    }

    /// By which another process can open it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }
}

impl std::ops::Deref for SharedBoard {
    type Target = Board;
    fn deref(&self) -> &Board {
        // SAFETY: the mapping lives as long as `self`, and a Board is all atomics, valid for any bits.
        unsafe { &*self.mapping }
    }
}

impl Drop for SharedBoard {
    fn drop(&mut self) {
        // SAFETY: no reference to the mapping outlives `self`.
        unsafe { libc::munmap(self.mapping.cast(), LENGTH) };
    }
}
