//! Tells whether a stranger could reach a socket.
//!
//! A connection is closed to strangers if both of its ends are in this process. A listener, or a datagram socket
//! without a peer, is open to whoever knows its address. It counts as closed only if all of this holds:
//!
//! - Each address that the test has bound was a port of the kernel's choice, or a path in the round's `TMPDIR`.
//! - The test has called only its own sockets, and has written to no file that outlasts the round.
//! - It has called one of its own sockets, and so is its own client.

use super::{Descriptor, is_inherited, is_private, may_be_known, note_publicity};
use crate::model::platform::Waker;
use crate::os::raw;
use libc::{AF_INET, AF_INET6, AF_UNIX, SOL_SOCKET};
use std::ffi::{c_int, c_long};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

// The kernel's numbers for the states of TCP.
const CLOSED: u8 = 7;
const CLOSED_BY_PEER: u8 = 8;
const LISTENING: u8 = 10;
/// The request for the bytes that TCP has not sent yet.
const SIOCOUTQNSD: usize = 0x894b;

static HAS_CALLED_ITSELF: AtomicBool = AtomicBool::new(false);

pub enum Address<'a> {
    Internet(SocketAddr),
    Path(&'a [u8]),
    /// A Unix socket's name that is in no folder.
    Abstract(&'a [u8]),
    Other,
}

impl<'a> Address<'a> {
    /// Reads the bytes of a `sockaddr`.
    pub fn parse(bytes: &'a [u8]) -> Self {
        Self::try_parse(bytes).unwrap_or(Self::Other)
    }

    fn try_parse(bytes: &'a [u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let host: IpAddr = match (c_int::from(u16::from_ne_bytes(*family)), rest) {
            (AF_INET, _) => Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?).into(),
            (AF_INET6, _) => Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
            (AF_UNIX, [0, name @ ..]) => return Some(Self::Abstract(name)),
            (AF_UNIX, [_, ..]) => return Some(Self::Path(rest.split(|byte| *byte == 0).next()?)),
            _ => return None,
        };
        Some(Self::Internet(SocketAddr::new(host, u16::from_be_bytes(*rest.first_chunk()?))))
    }
}

pub fn note_bind(address: &Address) {
    match address {
        Address::Internet(own) if own.port() == 0 => {}
        Address::Path(path) if is_private(path) => {}
        _ => note_publicity(),
    }
}

/// Zero if it has none.
pub fn port_of(socket: Descriptor) -> u16 {
    socket.local().map_or(0, |local| local.port())
}

/// True if another socket of the process has the port. A connection does not keep a listener's port from others.
pub fn is_kept_by_another(socket: Descriptor, port: u16) -> bool {
    let keeps_it = |open: Descriptor| {
        open.number() != socket.number() && port_of(open) == port && (open.is_udp() || open.peer().is_none())
    };
    Descriptor::find_open(keeps_it).is_some()
}

/// The test is about to connect or send to this address.
pub fn note_call(address: &Address) {
    if may_be_known() {
        return;
    }
    let is_its_own = match address {
        Address::Internet(target) => Descriptor::find_open(|open| open.receives_at(*target)).is_some(),
        Address::Path(path) => is_private(path),
        Address::Abstract(_) | Address::Other => false,
    };
    if is_its_own { HAS_CALLED_ITSELF.store(true, Relaxed) } else { note_publicity() }
}

pub(super) fn waker_of(socket: Descriptor) -> Waker {
    let unless = |is_closed: bool| if is_closed { Waker::Nobody } else { Waker::Stranger };
    let is_unlisted = HAS_CALLED_ITSELF.load(Relaxed) && !may_be_known();
    match (socket.setting(libc::SO_DOMAIN), socket.setting(libc::SO_PROTOCOL)) {
        _ if socket.setting(libc::SO_ACCEPTCONN) != 0 => unless(is_unlisted),
        (AF_UNIX, _) => match socket.setting(libc::SO_PEERCRED) {
            0 => unless(is_unlisted),
            peer => unless(peer as u32 == std::process::id()),
        },
        (AF_INET | AF_INET6, libc::IPPROTO_TCP) => waker_of_connection(socket),
        (AF_INET | AF_INET6, libc::IPPROTO_UDP) => {
            let has_own_peer = |peer| Descriptor::find_open(|open| open.is_udp() && open.receives_at(peer)).is_some();
            unless(socket.peer().map_or(is_unlisted, has_own_peer))
        }
        _ => Waker::Stranger,
    }
}

fn waker_of_connection(socket: Descriptor) -> Waker {
    let (local, peer) = (socket.local(), socket.peer());
    let other_end = peer.and_then(|peer| {
        let is_the_other_end = |open: Descriptor| match open.tcp_state() {
            0 => false,
            // It has not been accepted yet.
            LISTENING => open.receives_at(peer) && open.is_readable(0),
            _ => open.receives_at(peer) && open.peer() == local,
        };
        Descriptor::find_open(is_the_other_end)
    });
    let was_ours_and_is_gone = [CLOSED, CLOSED_BY_PEER].contains(&socket.tcp_state()) && !may_be_known();
    let mut ends = [Some(socket), other_end].into_iter().flatten().filter(|end| end.tcp_state() != LISTENING);
    // A packet that was lost comes again after a time that we cannot bound.
    if other_end.is_none() && !was_ours_and_is_gone || ends.clone().any(Descriptor::awaits_acknowledgement) {
        Waker::Stranger
    } else if ends.any(Descriptor::has_unsent_data) {
        Waker::Kernel
    } else {
        Waker::Nobody
    }
}

impl Descriptor {
    fn setting(self, option: c_int) -> c_int {
        self.option::<1>(SOL_SOCKET, option)[0] as c_int
    }

    fn is_udp(self) -> bool {
        self.setting(libc::SO_PROTOCOL) == libc::IPPROTO_UDP
    }

    /// Zero for what is no TCP socket.
    pub(super) fn tcp_state(self) -> u8 {
        self.option::<1>(libc::IPPROTO_TCP, libc::TCP_INFO)[0].to_ne_bytes()[0]
    }

    fn awaits_acknowledgement(self) -> bool {
        // The last of these words is `tcpi_unacked`.
        self.option::<7>(libc::IPPROTO_TCP, libc::TCP_INFO)[6] != 0
    }

    pub(super) fn has_unsent_data(self) -> bool {
        let mut bytes: c_int = 0;
        // SAFETY: the kernel fills in an int, or refuses the request.
        unsafe { raw::syscall(libc::SYS_ioctl, [self.number(), SIOCOUTQNSD, raw::address(&mut bytes)]) };
        bytes > 0
    }

    fn endpoint(self, call: c_long) -> Option<SocketAddr> {
        let (mut bytes, mut length) = ([0u8; 32], 32u32);
        // SAFETY: the buffer is as large as the kernel is told.
        unsafe { raw::syscall(call, [self.number(), raw::address(&mut bytes), raw::address(&mut length)]) };
        match Address::parse(&bytes) {
            Address::Internet(endpoint) => Some(endpoint),
            _ => None,
        }
    }

    /// None for what is no internet socket.
    pub(super) fn local(self) -> Option<SocketAddr> {
        self.endpoint(libc::SYS_getsockname)
    }

    fn peer(self) -> Option<SocketAddr> {
        self.endpoint(libc::SYS_getpeername)
    }

    /// True if what is sent to the target stays on this machine, and comes to this socket of the test's own.
    fn receives_at(self, target: SocketAddr) -> bool {
        let Some(local) = self.local().filter(|local| local.port() == target.port()) else { return false };
        let is_this_machine = target.ip().is_loopback() || target.ip().is_unspecified();
        (local.ip() == target.ip() || local.ip().is_unspecified() && is_this_machine)
            && self.identity().is_some_and(|identity| !is_inherited(identity))
    }
}
