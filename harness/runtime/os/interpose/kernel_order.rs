//! The order that the kernel gives to threads which talk through it: a write happens before the read that gets it.
//!
//! Too little order would be a false report, and too much only hides a race in one schedule. So things that cannot
//! be told apart cheaply, such as the two ends of a connection from all other sockets, share one channel.

use crate::model::event::{Event, Object};
use crate::model::turn::Turn;
use crate::os::raw;
use std::ffi::c_int;

#[derive(Clone, Copy, PartialEq)]
pub enum Channel {
    /// Every release reaches this one too, since `epoll_wait` does not say which descriptors it saw.
    Readiness,
    /// A file has many names, and may be reached through its folder.
    Files,
    Sockets,
    /// eventfd and the like, which all have one inode.
    Counters,
    Pipe {
        inode: u64,
    },
}

impl Channel {
    pub fn of(fd: c_int) -> Self {
        Self::with_identity(fd).0
    }

    /// Also returns the file's device and inode.
    pub fn with_identity(fd: c_int) -> (Self, (u64, u64)) {
        // SAFETY: zeroes are a valid stat, which the kernel fills in.
        let status = unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            raw::syscall(libc::SYS_fstat, [fd as usize, raw::address(&mut status)]);
            status
        };
        let channel = match status.st_mode & libc::S_IFMT {
            libc::S_IFIFO => Self::Pipe { inode: status.st_ino },
            libc::S_IFSOCK => Self::Sockets,
            0 => Self::Counters,
            _ => Self::Files,
        };
        (channel, (status.st_dev, status.st_ino))
    }

    fn object(self) -> Object {
        Object::Kernel(match self {
            Self::Readiness => 1,
            Self::Files => 2,
            Self::Sockets => 3,
            Self::Counters => 4,
            Self::Pipe { inode } => inode << 8 >> 1,
        })
    }
}

pub fn release(turn: &mut Turn, channel: Channel) {
    turn.emit(Event::Release(channel.object()));
    if channel != Channel::Readiness {
        turn.emit(Event::Release(Channel::Readiness.object()));
    }
}

pub fn acquire(turn: &mut Turn, channel: Channel) {
    turn.emit(Event::Acquire(channel.object()));
}
