//! Asks the kernel whether anything outside the process could still wake one of its threads.

use super::raw;
use crate::arch::calls;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static HAS_STARTED_A_PROCESS: AtomicBool = AtomicBool::new(false);

/// What a child starts in turn may outlive it, and keep our pipes and sockets.
pub fn note_a_child() {
    HAS_STARTED_A_PROCESS.store(true, Relaxed);
}

pub fn has_alarm() -> bool {
    let (mut timer, mut listing) = ([0u64; 4], [0u8; 1]);
    // SAFETY: the buffers are as large as the kernel expects, and the path is NUL-terminated.
    unsafe {
        raw::syscall(libc::SYS_getitimer, [libc::ITIMER_REAL as usize, raw::address(&mut timer)]);
        let file = raw::syscall(calls::OPEN, [c"/proc/self/timers".as_ptr() as usize]) as usize;
        let has_posix_timer = raw::syscall(libc::SYS_read, [file, raw::address(&mut listing), 1]) > 0;
        raw::syscall(libc::SYS_close, [file]);
        has_posix_timer || timer != [0; 4]
    }
}

/// True if the process holds a descriptor that the outside could make ready.
pub fn could_make_a_descriptor_ready() -> bool {
    HAS_STARTED_A_PROCESS.load(Relaxed) || (3..1024).any(|descriptor| !is_self_contained(descriptor))
}

fn is_self_contained(descriptor: usize) -> bool {
    let (mut path, mut target, mut peer) = ([0u8; 32], [0u8; 64], [0u32; 3]);
    let _ = write!(&mut path[..], "/proc/self/fd/{descriptor}");
    // SAFETY: the path is NUL-terminated, and each buffer is as large as the kernel is told.
    unsafe {
        let length = raw::syscall(calls::READLINK, [raw::address(&mut path), raw::address(&mut target), 64]);
        let target = &target[..length.max(0) as usize];
        if target.starts_with(b"socket:") {
            let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_PEERCRED as usize);
            raw::syscall(
                libc::SYS_getsockopt,
                [descriptor, level, option, raw::address(&mut peer), raw::address(&mut 12u32)],
            );
            return peer[0] == std::process::id();
        }
        let known: [&[u8]; 4] = [b"pipe:", b"anon_inode:[eventfd]", b"anon_inode:[eventpoll]", b"/"];
        target.is_empty() || known.iter().any(|kind| target.starts_with(kind))
    }
}
