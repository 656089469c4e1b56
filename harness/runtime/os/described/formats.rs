//! `printf` and its family, and streams, which reach their descriptors past our `read` and `write`.

use super::strings::ALL;
use super::{Call, Description};
use crate::arch::variadic::Arguments;
use crate::os::interpose::kernel_order::{self, Channel};
use std::ffi::{CStr, c_char, c_int};

extern "C" {
    fn vsnprintf(to: *mut c_char, room: usize, format: *const c_char, arguments: *mut Arguments) -> c_int;
}

impl Call {
    /// Reads each `%s`. It gives up at anything but the plain forms, such as an argument named by its position.
    ///
    /// # Safety
    /// The format must be NUL-terminated, and the arguments must match it.
    unsafe fn reads_arguments(&mut self, format: usize, mut arguments: Arguments) {
        let mut rest = CStr::from_ptr(format as *const c_char).to_bytes().iter();
        while rest.any(|byte| *byte == b'%') {
            let (mut precision, mut is_long, mut is_longer) = (None, false, false);
            for byte in rest.by_ref() {
                match byte {
                    b'.' => precision = Some(0usize),
                    b'0'..=b'9' => {
                        precision = precision.map(|so_far| so_far.wrapping_mul(10).wrapping_add((byte - b'0').into()))
                    }
                    b'*' => {
                        let number = usize::try_from(arguments.integer() as c_int).ok();
                        precision = precision.and(number);
                    }
                    b'l' => (is_longer, is_long) = (is_long, true),
                    b'L' | b'q' => is_longer = true,
                    b'-' | b'+' | b' ' | b'#' | b'\'' | b'h' | b'j' | b'z' | b't' => {}
                    conversion => {
                        match conversion {
                            b's' if !is_long => _ = self.reads_text(arguments.integer(), precision.unwrap_or(ALL)),
                            _ if b"diouxXbcpsn".contains(conversion) => _ = arguments.integer(),
                            _ if b"aAeEfFgG".contains(conversion) => arguments.skip_float(is_longer),
                            b'%' | b'm' => {}
                            _ => return,
                        }
                        break;
                    }
                }
            }
        }
    }

    /// The format is the argument at index `at`. What follows it is a `va_list`, or the arguments themselves.
    ///
    /// # Safety
    /// The call's arguments must be valid for a function of the `printf` family with that layout.
    unsafe fn formats(&mut self, at: usize, takes_list: bool, buffer: Option<(usize, usize)>) {
        let (frame, format) = (self.frame, (*self.frame).integers[at]);
        let mut arguments =
            if takes_list { *((*frame).integers[at + 1] as *const Arguments) } else { Arguments::after(frame, at + 1) };
        if format == 0 {
            return;
        }
        let unread = arguments;
        if let Some((to, room)) = buffer.filter(|(_, room)| *room > 0) {
            let length = vsnprintf(std::ptr::null_mut(), 0, format as *const c_char, &mut arguments);
            self.writes(to, room.min(length.saturating_add(1).max(0) as usize));
        }
        self.reads_text(format, ALL);
        self.reads_arguments(format, unread);
    }

    /// # Safety
    /// `stream` must be null or an open `FILE`.
    unsafe fn puts_to(&mut self, stream: usize) {
        self.releases = channel_of(stream);
    }

    /// No other thread moves between this and the call, so it does not matter that this comes first.
    ///
    /// # Safety
    /// `stream` must be null or an open `FILE`.
    unsafe fn gets_from(&mut self, stream: usize) {
        channel_of(stream).inspect(|channel| kernel_order::acquire(&mut self.turn, *channel));
    }
}

/// None for the standard streams, on which a test's output must not order its copies.
///
/// # Safety
/// `stream` must be null or an open `FILE`.
unsafe fn channel_of(stream: usize) -> Option<Channel> {
    let fd = if stream == 0 { -1 } else { libc::fileno(stream as *mut libc::FILE) };
    (fd > libc::STDERR_FILENO).then(|| Channel::of(fd))
}

/// `TAKES_LIST` is for the names with a `v`. `_FORTIFY_SOURCE` puts further arguments before the format.
fn describe_printing<const TAKES_LIST: bool>(name: &[u8], is_fortified: bool) -> Option<Description> {
    // SAFETY: each looks only at the bytes that the real function is about to read.
    let description: Description = unsafe {
        match (name, is_fortified) {
            (b"printf", false) => |call, _| call.formats(0, TAKES_LIST, None),
            (b"printf", true) | (b"asprintf" | b"dprintf", false) => |call, _| call.formats(1, TAKES_LIST, None),
            (b"asprintf" | b"dprintf", true) => |call, _| call.formats(2, TAKES_LIST, None),
            (b"fprintf", false) => |call, [stream, ..]| {
                call.puts_to(stream);
                call.formats(1, TAKES_LIST, None);
            },
            (b"fprintf", true) => |call, [stream, ..]| {
                call.puts_to(stream);
                call.formats(2, TAKES_LIST, None);
            },
            (b"sprintf", false) => |call, [to, ..]| call.formats(1, TAKES_LIST, Some((to, ALL))),
            (b"sprintf", true) => |call, [to, ..]| call.formats(3, TAKES_LIST, Some((to, ALL))),
            (b"snprintf", false) => |call, [to, room, ..]| call.formats(2, TAKES_LIST, Some((to, room))),
            (b"snprintf", true) => |call, [to, room, ..]| call.formats(4, TAKES_LIST, Some((to, room))),
            _ => return None,
        }
    };
    Some(description)
}

fn describe_stream(name: &[u8]) -> Option<Description> {
    // SAFETY: each looks only at the bytes that the real function is about to read.
    let description: Description = unsafe {
        match name {
            b"puts" => |call, [text, ..]| _ = call.reads_text(text, ALL),
            b"fputs" => |call, [text, stream, ..]| {
                call.puts_to(stream);
                call.reads_text(text, ALL);
            },
            b"fwrite" => |call, [from, size, count, stream, ..]| {
                call.puts_to(stream);
                call.reads(from, size.wrapping_mul(count));
            },
            b"fputc" | b"putc" => |call, [_, stream, ..]| call.puts_to(stream),
            b"fflush" | b"fclose" => |call, [stream, ..]| call.puts_to(stream),
            b"fgetc" | b"getc" | b"fscanf" | b"__isoc99_fscanf" | b"__isoc23_fscanf" => {
                |call, [stream, ..]| call.gets_from(stream)
            }
            b"fgets" | b"getline" => |call, [_, _, stream, ..]| call.gets_from(stream),
            b"fread" | b"getdelim" | b"__getdelim" | b"__fgets_chk" => {
                |call, [_, _, _, stream, ..]| call.gets_from(stream)
            }
            b"__fread_chk" => |call, [_, _, _, _, stream, _]| call.gets_from(stream),
            _ => return None,
        }
    };
    Some(description)
}

pub fn describe(name: &[u8]) -> Option<Description> {
    let fortified = name.strip_prefix(b"__").and_then(|name| name.strip_suffix(b"_chk"));
    let printing = match fortified.unwrap_or(name) {
        [b'v', rest @ ..] => describe_printing::<true>(rest, fortified.is_some()),
        plain => describe_printing::<false>(plain, fortified.is_some()),
    };
    printing.or_else(|| describe_stream(name))
}
