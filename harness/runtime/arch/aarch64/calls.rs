//! The numbers of the system calls that not every processor has. libc names the others alike on all.

use std::ffi::c_long;

/// How seccomp names this numbering.
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

pub const GETRLIMIT: c_long = 163;
pub const RENAMEAT: c_long = 38;

/// aarch64 has only the newer forms of the rest, such as `openat`. No call has a number from here on.
const ABSENT: c_long = 1 << 24;

pub const ACCESS: c_long = ABSENT + 1;
pub const ARCH_PRCTL: c_long = ABSENT + 2;
pub const CHMOD: c_long = ABSENT + 3;
pub const CREAT: c_long = ABSENT + 4;
pub const DUP2: c_long = ABSENT + 5;
pub const EPOLL_WAIT: c_long = ABSENT + 6;
pub const FORK: c_long = ABSENT + 7;
pub const LINK: c_long = ABSENT + 8;
pub const LSTAT: c_long = ABSENT + 9;
pub const MKDIR: c_long = ABSENT + 10;
pub const OPEN: c_long = ABSENT + 11;
pub const PIPE: c_long = ABSENT + 12;
pub const POLL: c_long = ABSENT + 13;
pub const READLINK: c_long = ABSENT + 14;
pub const RENAME: c_long = ABSENT + 15;
pub const RMDIR: c_long = ABSENT + 16;
pub const SELECT: c_long = ABSENT + 17;
pub const STAT: c_long = ABSENT + 18;
pub const SYMLINK: c_long = ABSENT + 19;
pub const UNLINK: c_long = ABSENT + 20;
pub const VFORK: c_long = ABSENT + 21;
