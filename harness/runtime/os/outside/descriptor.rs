//! What the kernel says of a descriptor. Nothing here allocates, or goes through the functions that we interpose.

use crate::arch::unfiltered_syscall;
use crate::os::raw;
use std::ffi::c_int;
use std::io::Write;

#[derive(Clone, Copy, PartialEq)]
pub struct Descriptor(pub c_int);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Socket,
    /// One without a name, and so no FIFO.
    Pipe,
    /// An eventfd.
    Counter,
    Epoll,
    /// An io_uring.
    Ring,
    Other,
}

/// A descriptor of our own, which is closed before the test moves again.
pub struct Temporary(pub Descriptor);

impl Temporary {
    /// Takes what the system call returned.
    pub fn new(result: isize) -> Option<Self> {
        (result >= 0).then(|| Self(Descriptor(result as c_int)))
    }

    fn open(path: std::fmt::Arguments) -> Option<Self> {
        let (mut text, flags) = ([0u8; 48], (libc::O_RDONLY | libc::O_CLOEXEC) as usize);
        (&mut text[..47]).write_fmt(path).ok()?;
        // A reused process would refuse the test such a look at itself.
        // SAFETY: the path is NUL-terminated.
        Self::new(unsafe {
            unfiltered_syscall(libc::SYS_openat, [raw::WORKING_DIRECTORY, raw::address(&mut text), flags])
        })
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours alone.
        unsafe { raw::syscall(libc::SYS_close, [self.0.number()]) };
    }
}

impl Descriptor {
    pub fn number(self) -> usize {
        self.0 as usize
    }

    /// The first open descriptor that is wanted. None also if they cannot be listed.
    pub fn find_open(mut is_wanted: impl FnMut(Self) -> bool) -> Option<Self> {
        // The offsets in a `linux_dirent64`.
        const LENGTH: usize = 16;
        const NAME: usize = 19;
        let (folder, mut entries) = (Temporary::open(format_args!("/proc/thread-self/fd"))?, [0u8; 1024]);
        loop {
            let query = [folder.0.number(), raw::address(&mut entries), entries.len()];
            // SAFETY: the buffer is as large as the kernel is told.
            let filled = unsafe { raw::syscall(libc::SYS_getdents64, query) };
            let mut rest = &entries[..usize::try_from(filled).ok().filter(|filled| *filled > 0)?];
            while !rest.is_empty() {
                let entry;
                (entry, rest) = rest.split_at(u16::from_ne_bytes([rest[LENGTH], rest[LENGTH + 1]]).into());
                let name = entry[NAME..].split(|byte| *byte == 0).next().unwrap_or_default();
                let open = std::str::from_utf8(name).ok().and_then(|name| name.parse().ok()).map(Self);
                if let Some(found) = open.filter(|open| *open != folder.0 && is_wanted(*open)) {
                    return Some(found);
                }
            }
        }
    }

    /// Its device and inode. Every eventfd and epoll instance has the same.
    pub fn identity(self) -> Option<(u64, u64)> {
        // SAFETY: zeroes are a valid stat, which the kernel fills in.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            let is_open = raw::syscall(libc::SYS_fstat, [self.number(), raw::address(&mut status)]) == 0;
            is_open.then_some((status.st_dev, status.st_ino))
        }
    }

    pub fn access_mode(self) -> c_int {
        // SAFETY: the call takes only numbers.
        unsafe { raw::syscall(libc::SYS_fcntl, [self.number(), libc::F_GETFL as usize]) as c_int & libc::O_ACCMODE }
    }

    /// A file's path, or a text such as `pipe:[7]`.
    pub fn name(self, buffer: &mut [u8]) -> &[u8] {
        // `/proc/self` has no descriptors once the main thread has exited.
        let mut link = [0u8; 40];
        let _ = write!(&mut link[..], "/proc/thread-self/fd/{}", self.0);
        let query = [raw::WORKING_DIRECTORY, raw::address(&mut link), raw::address(buffer), buffer.len()];
        // SAFETY: the path is NUL-terminated, and the buffer is as large as the kernel is told.
        let length = unsafe { raw::syscall(libc::SYS_readlinkat, query) };
        &buffer[..length.max(0) as usize]
    }

    pub fn kind(self) -> Kind {
        match self.name(&mut [0; 32]) {
            name if name.starts_with(b"socket:") => Kind::Socket,
            name if name.starts_with(b"pipe:") => Kind::Pipe,
            b"anon_inode:[eventfd]" => Kind::Counter,
            b"anon_inode:[eventpoll]" => Kind::Epoll,
            b"anon_inode:[io_uring]" => Kind::Ring,
            _ => Kind::Other,
        }
    }

    pub fn is_readable(self, nanos: u64) -> bool {
        raw::poll(&mut [libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 }], nanos)
    }

    /// The first words of a socket's option. They are zero for what has no such option.
    pub fn option<const WORDS: usize>(self, level: c_int, option: c_int) -> [u32; WORDS] {
        let (mut value, mut size) = ([0u32; WORDS], 4 * WORDS as u32);
        let query = [self.number(), level as usize, option as usize, raw::address(&mut value), raw::address(&mut size)];
        // SAFETY: the buffer is as large as the kernel is told.
        unsafe { raw::syscall(libc::SYS_getsockopt, query) };
        value
    }

    /// Visits what an epoll instance watches. False if some of that cannot be told.
    pub fn each_watched(self, mut visit: impl FnMut(Self)) -> bool {
        let Some(info) = Temporary::open(format_args!("/proc/thread-self/fdinfo/{}", self.0)) else { return false };
        let (mut text, mut kept) = ([0u8; 1024], 0);
        loop {
            let query = [info.0.number(), raw::address(&mut text[kept..]), text.len() - kept];
            // SAFETY: the buffer is as large as the kernel is told.
            let read = unsafe { raw::syscall(libc::SYS_read, query) };
            if read <= 0 {
                return read == 0 && kept == 0;
            }
            let filled = kept + read as usize;
            let whole = text[..filled].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            for line in text[..whole].split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"tfd:")) {
                let Some(watched) = Self::watched_in(line) else { return false };
                visit(watched);
            }
            text.copy_within(whole..filled, 0);
            kept = filled - whole;
        }
    }

    /// Reads a line such as `tfd: 5 events: 19 data: 0 pos:0 ino:2b1f sdev:9`. None if the number is no longer that
    /// file's, as when it was closed while a duplicate stayed open.
    fn watched_in(line: &[u8]) -> Option<Self> {
        let mut words = std::str::from_utf8(line).ok()?.split_whitespace();
        let watched = Self(words.nth(1)?.parse().ok()?);
        let inode = u64::from_str_radix(words.find_map(|word| word.strip_prefix("ino:"))?, 16).ok()?;
        (watched.identity()?.1 == inode).then_some(watched)
    }
}
