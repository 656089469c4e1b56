//! Makes a read or a write of a stream socket short, as a network may.
//!
//! A pipe is left alone: it promises that a small write arrives whole.

use crate::model::turn::Turn;
use crate::os::outside::{Descriptor, Kind};
use crate::os::raw;
use libc::{EPOLLET, EPOLLONESHOT, epoll_event, iovec};
use std::ffi::c_int;
use std::sync::Mutex;

/// For each low descriptor, the edge-triggered epoll that watches it, and how.
static WATCHERS: Mutex<[Option<(c_int, epoll_event)>; 1024]> = Mutex::new([None; 1024]);

/// Takes the arguments of an `epoll_ctl` that has succeeded.
pub fn note_watcher(epoll: c_int, target: c_int, event: Option<epoll_event>) {
    let is_edge_triggered = |event: &epoll_event| event.events & (EPOLLET | EPOLLONESHOT) as u32 == EPOLLET as u32;
    if let Some(_turn) = Turn::take() {
        let mut watchers = WATCHERS.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(slot) = watchers.get_mut(target as usize) {
            *slot = event.filter(is_edge_triggered).map(|event| (epoll, event));
        }
    }
}

/// Makes the call with the length that the round chooses. Returns its result, and that length.
#[inline(always)]
pub fn transfer(fd: c_int, writes: bool, length: usize, real: impl FnOnce(usize) -> isize) -> (isize, usize) {
    let chosen = choose(Descriptor(fd), writes, length);
    let result = real(chosen.unwrap_or(length));
    if chosen.is_some() && result > 0 {
        announce_the_rest(fd);
    }
    (result, chosen.unwrap_or(length))
}

/// The buffers that hold the first `length` bytes of these. They may hold fewer, which is short too.
pub fn first_bytes(buffers: &[iovec], mut length: usize) -> [iovec; 16] {
    let mut filled = buffers.iter().filter(|buffer| buffer.iov_len > 0);
    std::array::from_fn(|_| {
        let buffer = filled.next().copied().unwrap_or(iovec { iov_base: std::ptr::null_mut(), iov_len: 0 });
        let iov_len = buffer.iov_len.min(length);
        length -= iov_len;
        iovec { iov_len, ..buffer }
    })
}

/// None if it is not to be short.
#[inline(never)]
fn choose(socket: Descriptor, writes: bool, length: usize) -> Option<usize> {
    let mut turn = Turn::in_test_code().filter(|_| length > 1 && (socket.0 as usize) < 1024)?;
    if socket.kind() != Kind::Socket || socket.option(libc::SOL_SOCKET, libc::SO_TYPE) != [libc::SOCK_STREAM as u32] {
        return None;
    }
    let mut waiting: c_int = 0;
    // SAFETY: the kernel writes one int.
    unsafe { raw::syscall(libc::SYS_ioctl, [socket.number(), libc::FIONREAD as usize, raw::address(&mut waiting)]) };
    let whole = if writes { length } else { length.min(waiting as usize) };
    Some(turn.shorten(whole, writes)).filter(|chosen| *chosen < whole)
}

/// After a short transfer a caller may take it that there is no more to do until the next edge, as tokio does. Setting
/// the watch again brings one.
fn announce_the_rest(fd: c_int) {
    let Some(_turn) = Turn::take() else { return };
    let watcher = WATCHERS.lock().unwrap_or_else(|poisoned| poisoned.into_inner())[fd as usize];
    if let Some((epoll, mut event)) = watcher {
        let arguments = [epoll as usize, libc::EPOLL_CTL_MOD as usize, fd as usize, raw::address(&mut event)];
        // SAFETY: the event is as the test gave it.
        unsafe { raw::syscall(libc::SYS_epoll_ctl, arguments) };
    }
}
