//! The numbers of the system calls that not every processor has. libc names the others alike on all.

use std::ffi::c_long;

/// How seccomp names this numbering.
pub const AUDIT_ARCH: u32 = 0xc000_003e;

pub const ACCESS: c_long = libc::SYS_access;
pub const ARCH_PRCTL: c_long = libc::SYS_arch_prctl;
pub const CHMOD: c_long = libc::SYS_chmod;
pub const CREAT: c_long = libc::SYS_creat;
pub const DUP2: c_long = libc::SYS_dup2;
pub const EPOLL_WAIT: c_long = libc::SYS_epoll_wait;
pub const FORK: c_long = libc::SYS_fork;
pub const GETRLIMIT: c_long = libc::SYS_getrlimit;
pub const LINK: c_long = libc::SYS_link;
pub const LSTAT: c_long = libc::SYS_lstat;
pub const MKDIR: c_long = libc::SYS_mkdir;
pub const OPEN: c_long = libc::SYS_open;
pub const PIPE: c_long = libc::SYS_pipe;
pub const POLL: c_long = libc::SYS_poll;
pub const READLINK: c_long = libc::SYS_readlink;
pub const RENAME: c_long = libc::SYS_rename;
pub const RENAMEAT: c_long = libc::SYS_renameat;
pub const RMDIR: c_long = libc::SYS_rmdir;
pub const SELECT: c_long = libc::SYS_select;
pub const STAT: c_long = libc::SYS_stat;
pub const SYMLINK: c_long = libc::SYS_symlink;
pub const UNLINK: c_long = libc::SYS_unlink;
pub const VFORK: c_long = libc::SYS_vfork;
