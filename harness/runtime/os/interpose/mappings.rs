//! Mappings. A new one may lie where an old one did, and has nothing to do with it.
//!
//! These go straight to the kernel, since an allocator may call them from inside `dlsym`.

use super::{Word, as_errno, interpose};
use crate::model::event::Event;
use crate::model::image::Span;
use crate::model::turn;
use crate::os::raw;
use std::ffi::{c_int, c_long};

/// Makes an `mmap` or an `mremap`, and returns as the system call does.
///
/// # Safety
/// The arguments must be valid for the call, and nothing may use what it unmaps.
pub unsafe fn map(number: c_long, arguments: [usize; 6]) -> isize {
    let result = raw::syscall(number, arguments);
    let [old_start, first_length, second_length, ..] = arguments;
    let (start, length) = match number {
        _ if result < 0 => return result,
        libc::SYS_mmap => (result as usize, first_length),
        _ if result as usize == old_start => (old_start + first_length, second_length.saturating_sub(first_length)),
        _ => (result as usize, second_length),
    };
    turn::emit(Event::Allocated(Span { start, length }));
    result
}

interpose! {
    fn mmap(start: Word, length: Word, access: c_int, flags: c_int, fd: c_int, offset: Word) -> isize {
        as_errno(map(libc::SYS_mmap, [start, length, access as usize, flags as usize, fd as usize, offset]))
    }
    fn mmap64(start: Word, length: Word, access: c_int, flags: c_int, fd: c_int, offset: Word) -> isize {
        mmap(start, length, access, flags, fd, offset)
    }
    fn mremap(start: Word, length: Word, new_length: Word, flags: c_int, wanted: Word) -> isize {
        // The last argument is there only if a flag asks for it.
        let wanted = if flags & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) == 0 { 0 } else { wanted };
        as_errno(map(libc::SYS_mremap, [start, length, new_length, flags as usize, wanted, 0]))
    }
}
