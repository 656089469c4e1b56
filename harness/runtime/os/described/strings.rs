//! `mem*`, `str*` and their kin, and the functions that keep state of their own between calls.

use super::{Call, Description};
use libc::{c_char, c_int};
use std::sync::atomic::AtomicU64;

/// Each stands for a variable inside libc, and is what a report names.
#[export_name = "libc_position_of_strtok"]
static POSITION: AtomicU64 = AtomicU64::new(0);
#[export_name = "libc_result_of_localtime"]
static BROKEN_DOWN_TIME: AtomicU64 = AtomicU64::new(0);
#[export_name = "libc_result_of_asctime"]
static TIME_AS_TEXT: AtomicU64 = AtomicU64::new(0);

pub const ALL: usize = isize::MAX as usize;

fn text(address: usize) -> *const c_char {
    address as *const c_char
}

/// # Safety
/// The address must be readable.
unsafe fn byte(address: usize) -> u8 {
    *(address as *const u8)
}

/// The size of a string, which includes its NUL if that comes within `most` bytes.
///
/// # Safety
/// The address must be null, or readable up to a NUL or for `most` bytes.
unsafe fn size_of_text(address: usize, most: usize) -> usize {
    if address == 0 { 0 } else { most.min(libc::strnlen(text(address), most) + 1) }
}

impl Call {
    /// # Safety
    /// The address must be null, or readable up to a NUL or for `most` bytes.
    pub(super) unsafe fn reads_text(&mut self, address: usize, most: usize) -> usize {
        let size = size_of_text(address, most);
        self.reads(address, size);
        size
    }

    /// A search reads up to what it finds, or else all.
    fn reads_until<T>(&mut self, address: usize, found: *mut T, all: impl FnOnce() -> usize) {
        self.reads(address, if found.is_null() { all() } else { found as usize - address + 1 });
    }

    /// A comparison reads up to the first pair of bytes that decides it.
    ///
    /// # Safety
    /// Both addresses must be readable up to the deciding pair, or for `most` bytes.
    unsafe fn compares(&mut self, a: usize, b: usize, most: usize, decides: impl Fn(u8, u8) -> bool) {
        let length = (0..most).find(|at| decides(byte(a + at), byte(b + at))).map_or(most, |at| at + 1);
        self.reads(a, length);
        self.reads(b, length);
    }

    /// # Safety
    /// `to` must be NUL-terminated, and `from` readable up to a NUL or for `most` bytes.
    unsafe fn appends(&mut self, to: usize, from: usize, most: usize) {
        let (end, added) = (to + self.reads_text(to, ALL) - 1, self.reads_text(from, most));
        self.writes(end, added);
    }

    /// Reads the next token, and overwrites the delimiter that ends it.
    ///
    /// # Safety
    /// `start` must be null or NUL-terminated, and `delimiters` NUL-terminated.
    unsafe fn splits(&mut self, start: usize, delimiters: usize) {
        if start != 0 {
            let token = start + libc::strspn(text(start), text(delimiters));
            let end = token + libc::strcspn(text(token), text(delimiters));
            self.reads(start, end - start + 1);
            self.writes(end, usize::from(byte(end) != 0));
        }
    }

    fn changes(&mut self, state: &AtomicU64) {
        self.writes(state.as_ptr() as usize, size_of::<u64>());
    }
}

fn differ(a: u8, b: u8) -> bool {
    a != b || a == 0
}

fn differ_in_more_than_case(a: u8, b: u8) -> bool {
    !a.eq_ignore_ascii_case(&b) || a == 0
}

pub fn describe(name: &[u8]) -> Option<Description> {
    // `_FORTIFY_SOURCE` adds an argument at the end, and newer headers rename the functions that parse numbers.
    let fortified = name.strip_prefix(b"__").and_then(|name| name.strip_suffix(b"_chk"));
    let name = fortified.or(name.strip_prefix(b"__isoc23_")).unwrap_or(name);
    // SAFETY: each looks only at the bytes that the real function is about to read.
    let description: Description = unsafe {
        match name {
            b"memcpy" | b"memmove" | b"mempcpy" => |call, [to, from, length, ..]| {
                call.reads(from, length);
                call.writes(to, length);
            },
            b"memset" => |call, [to, _, length, ..]| call.writes(to, length),
            b"bzero" | b"explicit_bzero" => |call, [to, length, ..]| call.writes(to, length),
            b"memcmp" | b"bcmp" => |call, [a, b, length, ..]| call.compares(a, b, length, |a, b| a != b),
            b"memchr" => |call, [start, wanted, length, ..]| {
                call.reads_until(start, libc::memchr(start as *const _, wanted as c_int, length), || length)
            },
            b"memrchr" => |call, [start, wanted, length, ..]| {
                let found = start.max(libc::memrchr(start as *const _, wanted as c_int, length) as usize);
                call.reads(found, start + length - found);
            },
            b"memmem" => |call, [start, length, wanted, its_length, ..]| {
                let found = libc::memmem(start as *const _, length, wanted as *const _, its_length);
                call.reads_until(start, found, || length);
            },
            b"qsort" | b"qsort_r" => |call, [start, count, size, ..]| {
                call.writes(start, if count > 1 { count.wrapping_mul(size) } else { 0 })
            },

            b"strlen" | b"strrchr" | b"strdup" => |call, [start, ..]| _ = call.reads_text(start, ALL),
            b"strnlen" | b"strndup" => |call, [start, most, ..]| _ = call.reads_text(start, most),
            b"strcmp" | b"strcoll" => |call, [a, b, ..]| call.compares(a, b, ALL, differ),
            b"strncmp" => |call, [a, b, most, ..]| call.compares(a, b, most, differ),
            b"strcasecmp" => |call, [a, b, ..]| call.compares(a, b, ALL, differ_in_more_than_case),
            b"strncasecmp" => |call, [a, b, most, ..]| call.compares(a, b, most, differ_in_more_than_case),
            b"strcpy" | b"stpcpy" => |call, [to, from, ..]| {
                let size = call.reads_text(from, ALL);
                call.writes(to, size);
            },
            b"strncpy" | b"stpncpy" => |call, [to, from, length, ..]| {
                call.reads_text(from, length);
                call.writes(to, length);
            },
            b"strlcpy" => |call, [to, from, room, ..]| {
                let size = call.reads_text(from, ALL);
                call.writes(to, size.min(room));
            },
            b"strcat" => |call, [to, from, ..]| call.appends(to, from, ALL),
            b"strncat" => |call, [to, from, most, ..]| call.appends(to, from, most),
            b"strchr" | b"strchrnul" => |call, [start, wanted, ..]| {
                call.reads_until(start, libc::strchr(text(start), wanted as c_int), || size_of_text(start, ALL))
            },
            b"strstr" => |call, [start, wanted, ..]| {
                call.reads_until(start, libc::strstr(text(start), text(wanted)), || size_of_text(start, ALL));
                call.reads_text(wanted, ALL);
            },
            b"strspn" => |call, [start, set, ..]| call.reads(start, libc::strspn(text(start), text(set)) + 1),
            b"strcspn" | b"strpbrk" => {
                |call, [start, set, ..]| call.reads(start, libc::strcspn(text(start), text(set)) + 1)
            }
            b"atoi" | b"atol" | b"atoll" | b"atof" | b"strtol" | b"strtoll" | b"strtoul" | b"strtoull" | b"strtod"
            | b"strtof" => {
                |call, [start, ..]| call.reads(start, libc::strspn(text(start), c"0123456789".as_ptr()).max(1))
            }
            b"strtok_r" => |call, [start, delimiters, position, ..]| {
                call.splits(if start == 0 { *(position as *const usize) } else { start }, delimiters);
                call.writes(position, size_of::<usize>());
            },
            b"strtok" => |call, [start, delimiters, ..]| {
                call.splits(start, delimiters);
                call.changes(&POSITION);
            },

            b"gmtime_r" | b"localtime_r" => |call, [_, to, ..]| call.writes(to, size_of::<libc::tm>()),
            b"gmtime" | b"localtime" => |call, _| call.changes(&BROKEN_DOWN_TIME),
            b"asctime" | b"ctime" => |call, _| call.changes(&TIME_AS_TEXT),
            b"strftime" => |call, [to, room, ..]| call.writes(to, room.min(1)),
            _ => return None,
        }
    };
    Some(description)
}
