//! Calls that give a socket an address, or a peer.

use super::descriptors::{describe, wake_peers};
use super::kernel_order::{self, Channel};
use super::{errno, interpose, resources, set_errno};
use crate::model::event::Event;
use crate::model::turn::Turn;
use crate::os::apart::files;
use crate::os::outside::sockets::{self, Address};
use crate::os::outside::{self, Descriptor, loopback};
use crate::protocol::{Place, Transfer};
use libc::{msghdr, sockaddr, sockaddr_storage};
use std::ffi::c_int;

/// # Safety
/// The address must be null, or readable for `length` bytes, and left alone for `'a`.
unsafe fn parse<'a>(address: *const sockaddr, length: u32) -> Option<Address<'a>> {
    let length = (length as usize).min(size_of::<sockaddr_storage>());
    let parsed = (!address.is_null() && length > 0)
        .then(|| Address::parse(std::slice::from_raw_parts(address.cast(), length)))?;
    if matches!(parsed, Address::Internet(_)) {
        loopback::note_use();
    }
    Some(parsed)
}

fn step_at(address: &Address, binds: bool) {
    match *address {
        Address::Internet(endpoint) if endpoint.port() != 0 => {
            resources::outside(Place::Port { number: endpoint.port() }, binds)
        }
        // An abstract name is in no folder, but only one socket can have it.
        Address::Abstract(path) => resources::outside(Place::File { path }, binds),
        Address::Path(path) => files::cannot_follow(resources::file_named(libc::AT_FDCWD, path, binds)),
        Address::Internet(_) | Address::Other => {}
    }
    changes_a_socket();
}

fn note_port(socket: Descriptor, asked: u16, has_got_it: bool) {
    let Some(mut turn) = Turn::in_test_code().filter(|turn| turn.takes_a_footprint()) else { return };
    let error = errno();
    let port = if asked == 0 { sockets::port_of(socket) } else { asked };
    let claims_it = asked != 0 && !sockets::is_kept_by_another(socket, port);
    turn.emit(Event::Binds { port, claims_it, has_got_it });
    set_errno(error);
}

fn changes_a_socket() {
    if let Some(mut turn) = Turn::in_test_code() {
        kernel_order::acquire(&mut turn, Channel::Sockets);
        kernel_order::release(&mut turn, Channel::Sockets);
    }
}

/// # Safety
/// The address must be null, or readable for `length` bytes.
pub unsafe fn note_recipient(address: *const sockaddr, length: u32) {
    if Turn::take().is_some() {
        parse(address, length).inspect(sockets::note_call);
    }
}

/// Comes after the kernel has sent or received the message.
///
/// # Safety
/// The message must be valid.
pub unsafe fn note_message(message: *const msghdr, is_sent: bool) {
    if is_sent {
        note_recipient((*message).msg_name.cast(), (*message).msg_namelen);
    }
    let mut header = libc::CMSG_FIRSTHDR(message);
    while !header.is_null() {
        let libc::cmsghdr { cmsg_level, cmsg_type, .. } = header.read_unaligned();
        if (cmsg_level, cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
            outside::note_shared_descriptors();
        }
        header = libc::CMSG_NXTHDR(message, header);
    }
}

interpose! {
    fn bind(socket: c_int, address: *const sockaddr, length: u32) -> c_int {
        let Some(parsed) = parse(address, length) else { return bind::real(socket, address, length) };
        step_at(&parsed, true);
        sockets::note_bind(&parsed);
        let result = bind::real(socket, address, length);
        if let Address::Internet(asked) = parsed {
            note_port(Descriptor(socket), asked.port(), result == 0);
        }
        result
    }
    fn listen(socket: c_int, backlog: c_int) -> c_int {
        changes_a_socket();
        listen::real(socket, backlog)
    }
    fn connect(socket: c_int, address: *const sockaddr, length: u32) -> c_int {
        parse(address, length).inspect(|address| step_at(address, false));
        note_recipient(address, length);
        let (result, error) = (connect::real(socket, address, length), errno());
        if Turn::take().is_some() && loopback::may_carry(Descriptor(socket)) {
            loopback::settle(Descriptor(socket));
        }
        if result == 0 || error == libc::EINPROGRESS {
            describe(socket, Transfer::Connect);
            wake_peers();
        }
        set_errno(error);
        result
    }
}
