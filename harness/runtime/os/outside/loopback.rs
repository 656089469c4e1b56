//! Makes what the test sends to itself arrive before its next step, so that no schedule depends on the kernel's timing.
//!
//! A packet can be late for two reasons. A busy kernel may leave it in the core's queue for later. That queue keeps
//! its order, and a round stays on one core, so once a datagram of our own has come through, the packet has too.
//! And TCP holds data back until the peer acknowledges what came before, which the peer may put off for 40 ms or more.

use super::descriptor::{Descriptor, Temporary};
use crate::os::raw;
use std::net::Ipv4Addr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A packet's answer joins the queue behind our datagram. TCP's handshake has three packets.
const MOST_TRIPS: usize = 4;
/// A loopback that takes longer is taken to drop our datagrams, and is not tried again.
const LONGEST_TRIP: u64 = 1_000_000_000;

static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static DROPS_DATAGRAMS: AtomicBool = AtomicBool::new(false);

pub fn note_use() {
    IS_IN_USE.store(true, Relaxed);
}

/// True if a call on this descriptor may send packets. Most tests get their answer with no system call.
pub fn may_carry(descriptor: Descriptor) -> bool {
    IS_IN_USE.load(Relaxed) && descriptor.local().is_some()
}

/// Comes after a call on a socket for which `may_carry` held. The call may have closed it.
pub fn settle(socket: Descriptor) {
    drain_queue();
    if socket.tcp_state() != 0 && socket.has_unsent_data() {
        settle_all();
    }
}

/// Also has each connection send the acknowledgement that it owes.
pub(super) fn settle_all() {
    if !IS_IN_USE.load(Relaxed) {
        return;
    }
    Descriptor::find_open(|open| {
        let (level, option) = (libc::IPPROTO_TCP as usize, libc::TCP_QUICKACK as usize);
        // SAFETY: the kernel reads an int, and refuses the option for what is no TCP socket.
        unsafe { raw::syscall(libc::SYS_setsockopt, [open.number(), level, option, raw::address(&mut 1i32), 4]) };
        false
    });
    drain_queue();
}

fn drain_queue() {
    let Some(echo) = (!DROPS_DATAGRAMS.load(Relaxed)).then(echo_socket).flatten() else { return };
    let (socket, mut byte) = (echo.0, 0u8);
    let one_byte = [socket.number(), raw::address(&mut byte), 1];
    for _ in 0..MOST_TRIPS {
        // SAFETY: the buffer has that one byte.
        let is_sent = unsafe { raw::syscall(libc::SYS_write, one_byte) } == 1;
        // If it is there at once, the kernel has just emptied the queue.
        if !is_sent || socket.is_readable(0) {
            return;
        } else if !socket.is_readable(LONGEST_TRIP) {
            return DROPS_DATAGRAMS.store(true, Relaxed);
        }
        // SAFETY: the buffer has that one byte.
        unsafe { raw::syscall(libc::SYS_read, one_byte) };
    }
}

/// A datagram socket that is connected to itself.
fn echo_socket() -> Option<Temporary> {
    let kind = (libc::SOCK_DGRAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) as usize;
    let host = libc::in_addr { s_addr: u32::from(Ipv4Addr::LOCALHOST).to_be() };
    let mut address =
        libc::sockaddr_in { sin_family: libc::AF_INET as _, sin_port: 0, sin_addr: host, sin_zero: [0; 8] };
    let (own, size) = (raw::address(&mut address), size_of::<libc::sockaddr_in>());
    // SAFETY: each call gets the address with its size, and the socket is ours alone.
    unsafe {
        let echo = Temporary::new(raw::syscall(libc::SYS_socket, [libc::AF_INET as usize, kind]))?;
        let socket = echo.0.number();
        let is_connected = raw::syscall(libc::SYS_bind, [socket, own, size]) == 0
            && raw::syscall(libc::SYS_getsockname, [socket, own, raw::address(&mut (size as u32))]) == 0
            && raw::syscall(libc::SYS_connect, [socket, own, size]) == 0;
        is_connected.then_some(echo)
    }
}
