//! The socket over which a launcher replies, the pipe into which its rounds print, and the futexes of the board.

use rustix::event::{PollFd, PollFlags};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

pub use std::os::unix::net::UnixStream as Socket;

/// Our end, and the other one as a child's standard input.
pub fn socket_to_child() -> io::Result<(Socket, Stdio)> {
    let (ours, theirs) = Socket::pair()?;
    Ok((ours, OwnedFd::from(theirs).into()))
}

pub fn roomy_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // A refusal only leaves the pipe at its usual size.
    let _ = rustix::pipe::fcntl_setpipe_size(&reader, 256 << 10);
    Ok((reader, writer))
}

/// Whether the socket has a reply or has closed, and whether the pipe has something to read.
pub fn poll(socket: &Socket, pipe: &PipeReader, longest: Duration) -> (bool, bool) {
    let mut descriptors = [PollFd::new(socket, PollFlags::IN), PollFd::new(pipe, PollFlags::IN)];
    // A signal only ends the wait early.
    let _ = rustix::event::poll(&mut descriptors, longest.try_into().ok().as_ref());
    (!descriptors[0].revents().is_empty(), descriptors[1].revents().contains(PollFlags::IN))
}

pub fn read_number(socket: &mut Socket) -> io::Result<i32> {
    let mut bytes = [0; 4];
    socket.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}

/// A launcher's reply is the wait status of its round.
pub fn read_status(socket: &mut Socket) -> io::Result<ExitStatus> {
    read_number(socket).map(ExitStatus::from_raw)
}

/// Sleeps if the word has this value, until another process wakes us. It may return sooner.
pub fn sleep_on(word: &AtomicU32, value: u32, longest: Duration) {
    let timeout = libc::timespec { tv_sec: longest.as_secs() as _, tv_nsec: longest.subsec_nanos() as _ };
    // SAFETY: the kernel only reads the word and the timeout.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &timeout) };
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: the kernel uses only the word's address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, 1) };
}
