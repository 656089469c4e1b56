//! The board, in memory that a launcher and its rounds map too.

use crate::protocol::{BOARD_STRIDE, Board, MOST_CHILDREN};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::Relaxed;

pub struct SharedBoard {
    file: File,
    own: MappedBoard,
}

pub struct MappedBoard(*mut Board);

impl SharedBoard {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is NUL-terminated, and a descriptor that is returned is new and ours.
        let file = unsafe {
            match libc::memfd_create(c"racehorse-board".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        // Only the pages that are used take memory.
        file.set_len(BOARD_STRIDE * (1 + MOST_CHILDREN))?;
        Ok(Self { own: MappedBoard::new(&file, 0)?, file })
    }

    /// Those that the round's children have taken.
    pub fn of_children(&self) -> impl Iterator<Item = io::Result<MappedBoard>> {
        let taken = self.progress.boards_of_children.load(Relaxed).min(MOST_CHILDREN);
        (1..=taken).map(|number| MappedBoard::new(&self.file, number))
    }

    /// By which another process can open it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }
}

impl MappedBoard {
    fn new(file: &File, number: u64) -> io::Result<Self> {
        let (access, offset) = (libc::PROT_READ | libc::PROT_WRITE, (number * BOARD_STRIDE) as libc::off_t);
        // SAFETY: a new mapping of a part of the file that exists.
        match unsafe {
            libc::mmap(std::ptr::null_mut(), size_of::<Board>(), access, libc::MAP_SHARED, file.as_raw_fd(), offset)
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            mapping => Ok(Self(mapping.cast())),
        }
    }
}

impl std::ops::Deref for SharedBoard {
    type Target = Board;
    fn deref(&self) -> &Board {
        &self.own
    }
}

impl std::ops::Deref for MappedBoard {
    type Target = Board;
    fn deref(&self) -> &Board {
        // SAFETY: the mapping lives as long as `self`, and a Board is all atomics, valid for any bits.
        unsafe { &*self.0 }
    }
}

impl Drop for MappedBoard {
    fn drop(&mut self) {
        // SAFETY: no reference to the mapping outlives `self`.
        unsafe { libc::munmap(self.0.cast(), size_of::<Board>()) };
    }
}
