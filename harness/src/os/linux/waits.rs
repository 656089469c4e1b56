//! Tells from outside whether a round's threads wait only on descriptors that no other process could make ready.
//!
//! The scheduler knows more of its own rounds. On real threads a listener is always open to strangers, and so is
//! whatever we are not allowed to look at.

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use std::collections::{BTreeMap, HashSet};
use std::fs::{File, read_to_string};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, PermissionsExt};

/// A handler of one of these may end a wait, or write to a pipe.
const SIGNALS_FROM_OUTSIDE: [i32; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];
/// The kernel allows no deeper nesting of epoll instances.
const DEEPEST_EPOLL: u32 = 5;
const MOST_POLLED: u64 = 1 << 16;

struct Process {
    pid: i32,
    /// By number, with the kernel's name for each, such as `pipe:[7]`.
    descriptors: BTreeMap<i32, String>,
    /// The names of those that its parent holds, or an orphan that its parent has taken in.
    held_elsewhere: HashSet<String>,
    sockets: BTreeMap<i32, TcpStream>,
}

/// The process must have no children, and its threads must be asleep.
pub fn are_on_itself(pid: i32, threads: impl IntoIterator<Item = i32>) -> bool {
    Process::of(pid).is_some_and(|process| threads.into_iter().all(|id| process.waits_on_itself(id) == Some(true)))
}

fn descriptors_of(pid: i32) -> BTreeMap<i32, String> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let named = |entry: std::fs::DirEntry| {
        Some((entry.file_name().to_str()?.parse().ok()?, std::fs::read_link(entry.path()).ok()?.to_str()?.to_owned()))
    };
    entries.filter_map(named).collect()
}

impl Process {
    fn of(pid: i32) -> Option<Self> {
        let status = read_to_string(format!("/proc/{pid}/status")).ok()?;
        let field = |name| status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
        let (parent, handled) = (field("PPid:")?.parse().ok()?, u64::from_str_radix(field("SigCgt:")?, 16).ok()?);
        if SIGNALS_FROM_OUTSIDE.iter().any(|signal| handled >> (signal - 1) & 1 != 0) {
            return None;
        }
        let siblings = read_to_string(format!("/proc/{parent}/task/{parent}/children")).ok()?;
        let siblings = siblings.split_whitespace().filter_map(|id| id.parse().ok()).filter(|id| *id != pid);
        let held_elsewhere = siblings.chain([parent]).flat_map(|other| descriptors_of(other).into_values()).collect();
        let (descriptors, handle) = (descriptors_of(pid), pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?);
        let mut process = Self { pid, descriptors, held_elsewhere, sockets: BTreeMap::new() };
        for (number, name) in &process.descriptors {
            if name.starts_with("socket:") && !process.held_elsewhere.contains(name) {
                let copy: OwnedFd = pidfd_getfd(&handle, *number, PidfdGetfdFlags::empty()).ok()?;
                process.sockets.insert(*number, copy.into());
            }
        }
        // It may have passed any of its descriptors over such a socket, or have a ring that signals an eventfd.
        let talks_to_a_stranger =
            process.sockets.values().any(|socket| unix_peer(socket).is_some_and(|peer| peer != pid));
        let has_a_ring = process.descriptors.values().any(|name| name.contains("io_uring"));
        (!talks_to_a_stranger && !has_a_ring).then_some(process)
    }

    fn waits_on_itself(&self, thread: i32) -> Option<bool> {
        let call = read_to_string(format!("/proc/{}/task/{thread}/syscall", self.pid)).ok()?;
        let mut words = call.split_whitespace();
        let number: libc::c_long = words.next()?.parse().ok()?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (first, second) = (argument()?, argument()?);
        match number {
            libc::SYS_futex => Some(true),
            libc::SYS_flock => Some(false),
            libc::SYS_ppoll => self.polls_itself(first, second),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => self.polls_itself(first, second),
            // Each other call that counts as waiting takes its descriptor first.
            _ => self.is_its_own(first as i32, 0),
        }
    }

    fn polls_itself(&self, address: u64, count: u64) -> Option<bool> {
        let mut list = vec![0; Some(count).filter(|count| (1..MOST_POLLED).contains(count))? as usize * 8];
        File::open(format!("/proc/{}/mem", self.pid)).ok()?.read_exact_at(&mut list, address).ok()?;
        let mut numbers = list.chunks(8).filter_map(|entry| Some(i32::from_ne_bytes(*entry.first_chunk()?)));
        Some(numbers.all(|number| number < 0 || self.is_its_own(number, 0) == Some(true)))
    }

    fn is_its_own(&self, number: i32, depth: u32) -> Option<bool> {
        let name = self.descriptors.get(&number).filter(|name| !self.held_elsewhere.contains(*name))?;
        Some(match name.split_once(':')? {
            ("pipe", _) => {
                let ends = self.descriptors.iter().filter(|(_, other)| *other == name);
                ends.filter_map(|(end, _)| self.access_of(*end)).collect::<HashSet<_>>().len() > 1
            }
            ("socket", _) => self.has_both_ends(self.sockets.get(&number)?)?,
            ("anon_inode", "[eventfd]") => true,
            ("anon_inode", "[eventpoll]") if depth < DEEPEST_EPOLL => {
                let info = read_to_string(format!("/proc/{}/fdinfo/{number}", self.pid)).ok()?;
                let mut watched = info.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next());
                watched
                    .all(|inner| inner.parse().ok().and_then(|inner| self.is_its_own(inner, depth + 1)) == Some(true))
            }
            _ => false,
        })
    }

    /// The link's permissions say whether the descriptor is for reading or for writing.
    fn access_of(&self, number: i32) -> Option<u32> {
        Some(std::fs::symlink_metadata(format!("/proc/{}/fd/{number}", self.pid)).ok()?.permissions().mode())
    }

    fn has_both_ends(&self, socket: &TcpStream) -> Option<bool> {
        let has_a_timeout = socket.read_timeout().ok()?.or(socket.write_timeout().ok()?).is_some();
        if has_a_timeout || option(socket, libc::SO_ACCEPTCONN) != 0 {
            return Some(false);
        } else if let Some(peer) = unix_peer(socket) {
            return Some(peer == self.pid);
        }
        let ends = |socket: &TcpStream| socket.local_addr().ok().zip(socket.peer_addr().ok());
        let (local, peer) = ends(socket)?;
        let other = self.sockets.values().find(|other| ends(other) == Some((peer, local)))?;
        Some(has_sent_all(socket) && has_sent_all(other))
    }
}

/// The first int of a socket's option, or zero.
fn option(socket: &TcpStream, name: i32) -> i32 {
    let (mut value, mut size) = (0i32, 4);
    // SAFETY: the kernel writes no more than `size` bytes.
    unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, (&raw mut value).cast(), &mut size) };
    value
}

/// The process at the other end, if this is a connected Unix socket. One in another namespace has the id zero.
fn unix_peer(socket: &TcpStream) -> Option<i32> {
    let is_unix = option(socket, libc::SO_DOMAIN) == libc::AF_UNIX && option(socket, libc::SO_ACCEPTCONN) == 0;
    is_unix.then(|| option(socket, libc::SO_PEERCRED))
}

fn has_sent_all(socket: &TcpStream) -> bool {
    let mut queued = 0i32;
    // SAFETY: the kernel fills in an int.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut queued) == 0 && queued == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::TcpListener;
    use std::time::Duration;

    #[test]
    fn only_a_connection_with_both_ends_here_and_no_timeout_is_its_own() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = || (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0);
        let [(client, server), (timed, its_server), (lone, _held_by_a_stranger)] = [connect(), connect(), connect()];
        timed.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let sockets = [client, server, timed, its_server, lone, OwnedFd::from(listener).into()];
        let process = Process {
            pid: std::process::id() as i32,
            descriptors: BTreeMap::new(),
            held_elsewhere: HashSet::new(),
            sockets: (0..).zip(sockets).collect(),
        };
        let answers: Vec<_> =
            process.sockets.values().map(|socket| process.has_both_ends(socket) == Some(true)).collect();
        assert_eq!(answers, [true, true, false, true, false, false]);
    }
}
