//! Calls that name something outside memory: a variable, the working directory or a file.

use super::kernel_order::{self, Channel};
use super::{Word, bytes, interpose, machine};
use crate::arch::calls;
use crate::model::turn::Turn;
use crate::os::outside::note_changed_file;
use crate::os::raw;
use crate::protocol::Place;
use libc::AT_FDCWD;
use std::ffi::{c_char, c_int, c_long};
use std::io::Write;

type Text = *const c_char;

pub fn outside(place: Place, writes: bool) {
    if let (Place::File { path }, true) = (place, writes) {
        note_changed_file(path);
    }
    let Some(mut turn) = Turn::in_test_code().and_then(|turn| turn.before_outside(place, writes)) else { return };
    if matches!(place, Place::File { .. }) {
        // A file's being there can be a flag, and its name a lock.
        kernel_order::acquire(&mut turn, Channel::Files);
        if writes {
            kernel_order::release(&mut turn, Channel::Files);
        }
    }
}

/// # Safety
/// The name must be null or NUL-terminated.
unsafe fn variable(name: Text, writes: bool) {
    let name = bytes(name).split(|byte| *byte == b'=').next().unwrap_or_default();
    outside(Place::Variable { name }, writes);
}

/// # Safety
/// The path must be null or NUL-terminated.
unsafe fn file(directory: c_int, path: Text, writes: bool) {
    file_named(directory, bytes(path), writes);
}

pub fn file_named(directory: c_int, path: &[u8], writes: bool) {
    step_at_file(directory, path, writes);
    if let Some(mut turn) = Turn::take().filter(|_| writes) {
        turn.before_changing_a_file();
    }
}

/// # Safety
/// The path must be null or NUL-terminated.
unsafe fn file_times(directory: c_int, path: Text) {
    step_at_file(directory, bytes(path), false);
    if let Some(mut turn) = Turn::take() {
        turn.note_file_times();
    }
}

#[inline(never)]
fn step_at_file(directory: c_int, path: &[u8], writes: bool) {
    if matches!(path, b"/dev/random" | b"/dev/urandom") {
        machine::note_entropy();
    }
    if Turn::take().is_none() || path.is_empty() {
        return;
    } else if path.starts_with(b"/") {
        return outside(Place::File { path }, writes);
    }
    let (mut whole, mut link) = ([0u8; 2048], [0u8; 32]);
    if directory == AT_FDCWD {
        outside(Place::WorkingDirectory, false);
    }
    let _ = if directory == AT_FDCWD {
        write!(&mut link[..], "/proc/self/cwd")
    } else {
        write!(&mut link[..], "/proc/self/fd/{directory}")
    };
    let query = [raw::address(&mut link), raw::address(&mut whole), whole.len()];
    // SAFETY: the link's path is NUL-terminated, and the buffer is as large as the kernel is told.
    let base = unsafe { raw::syscall(calls::READLINK, query) }.max(0) as usize;
    let mut rest = &mut whole[base..];
    let _ = rest.write_all(b"/").and_then(|()| rest.write_all(path.strip_prefix(b"./").unwrap_or(path)));
    let unused = rest.len();
    outside(Place::File { path: &whole[..whole.len() - unused] }, writes);
}

/// # Safety
/// The path must be null or NUL-terminated.
unsafe fn opening(directory: c_int, path: Text, flags: c_int) {
    // An unnamed temporary file changes nothing that another thread could find.
    let unnamed = flags & libc::O_TMPFILE == libc::O_TMPFILE;
    file(directory, path, !unnamed && flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) != 0);
}

/// Notes what a system call touches. False if it is none of those that name a file.
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn note_system_call(number: c_long, [a, b, c, d, ..]: [usize; 6]) -> bool {
    use libc::*;
    let (in_cwd, in_folder) =
        (|path, writes| file(AT_FDCWD, path as Text, writes), |writes| file(a as c_int, b as Text, writes));
    #[allow(non_upper_case_globals)]
    match number {
        calls::OPEN => opening(AT_FDCWD, a as Text, b as c_int),
        SYS_openat => opening(a as c_int, b as Text, c as c_int),
        SYS_openat2 if c != 0 => opening(a as c_int, b as Text, (c as *const c_int).read_unaligned()),
        calls::ACCESS | calls::READLINK => in_cwd(a, false),
        SYS_faccessat | SYS_faccessat2 | SYS_readlinkat => in_folder(false),
        calls::STAT | calls::LSTAT => file_times(AT_FDCWD, a as Text),
        SYS_newfstatat | SYS_statx => file_times(a as c_int, b as Text),
        SYS_fstat => file_times(a as c_int, c"".as_ptr()),
        calls::CREAT | calls::MKDIR | calls::RMDIR | calls::UNLINK | calls::CHMOD | SYS_truncate => in_cwd(a, true),
        SYS_mkdirat | SYS_mknodat | SYS_unlinkat | SYS_fchmodat | SYS_utimensat => in_folder(true),
        calls::LINK | calls::SYMLINK => in_cwd(b, true),
        SYS_linkat => file(c as c_int, d as Text, true),
        SYS_symlinkat => file(b as c_int, c as Text, true),
        calls::RENAME => {
            in_cwd(a, true);
            in_cwd(b, true);
        }
        calls::RENAMEAT | SYS_renameat2 => {
            in_folder(true);
            file(c as c_int, d as Text, true);
        }
        SYS_getcwd => outside(Place::WorkingDirectory, false),
        SYS_chdir | SYS_fchdir => outside(Place::WorkingDirectory, true),
        _ => return false,
    }
    true
}

/// Notes what a call touches, and then makes it.
macro_rules! noted {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty: $($note:expr),+;)*) => {
        interpose! {$(
            fn $name($($argument: $type),*) -> $result {
                $($note;)+
                $name::real($($argument),*)
            }
        )*}
    };
}

noted! {
    getenv(name: Text) -> Word: variable(name, false);
    setenv(name: Text, value: Text, overwrite: c_int) -> c_int: variable(name, true);
    unsetenv(name: Text) -> c_int: variable(name, true);
    putenv(entry: Text) -> c_int: variable(entry, true);

    getcwd(buffer: Word, size: usize) -> Word: outside(Place::WorkingDirectory, false);
    chdir(path: Text) -> c_int: outside(Place::WorkingDirectory, true);
    fchdir(directory: c_int) -> c_int: outside(Place::WorkingDirectory, true);

    open(path: Text, flags: c_int, mode: u32) -> c_int: opening(AT_FDCWD, path, flags);
    open64(path: Text, flags: c_int, mode: u32) -> c_int: opening(AT_FDCWD, path, flags);
    openat(directory: c_int, path: Text, flags: c_int, mode: u32) -> c_int: opening(directory, path, flags);
    openat64(directory: c_int, path: Text, flags: c_int, mode: u32) -> c_int: opening(directory, path, flags);
    fopen(path: Text, mode: Text) -> Word: file(AT_FDCWD, path, !matches!(bytes(mode), b"r" | b"rb" | b"re"));
    fopen64(path: Text, mode: Text) -> Word: file(AT_FDCWD, path, !matches!(bytes(mode), b"r" | b"rb" | b"re"));
    opendir(path: Text) -> Word: file(AT_FDCWD, path, false);
    access(path: Text, mode: c_int) -> c_int: file(AT_FDCWD, path, false);
    statx(directory: c_int, path: Text, flags: c_int, mask: u32, out: Word) -> c_int: file_times(directory, path);
    stat(path: Text, out: Word) -> c_int: file_times(AT_FDCWD, path);
    stat64(path: Text, out: Word) -> c_int: file_times(AT_FDCWD, path);
    lstat(path: Text, out: Word) -> c_int: file_times(AT_FDCWD, path);
    lstat64(path: Text, out: Word) -> c_int: file_times(AT_FDCWD, path);
    fstat(file: c_int, out: Word) -> c_int: file_times(file, c"".as_ptr());
    fstat64(file: c_int, out: Word) -> c_int: file_times(file, c"".as_ptr());
    fstatat(directory: c_int, path: Text, out: Word, flags: c_int) -> c_int: file_times(directory, path);
    fstatat64(directory: c_int, path: Text, out: Word, flags: c_int) -> c_int: file_times(directory, path);
    readlink(path: Text, buffer: Word, size: usize) -> isize: file(AT_FDCWD, path, false);
    readlinkat(directory: c_int, path: Text, buffer: Word, size: usize) -> isize: file(directory, path, false);
    faccessat(directory: c_int, path: Text, mode: c_int, flags: c_int) -> c_int: file(directory, path, false);
    creat(path: Text, mode: u32) -> c_int: file(AT_FDCWD, path, true);
    mkdirat(directory: c_int, path: Text, mode: u32) -> c_int: file(directory, path, true);
    link(from: Text, to: Text) -> c_int: file(AT_FDCWD, to, true);
    renameat(from_directory: c_int, from: Text, directory: c_int, to: Text) -> c_int: file(from_directory, from, true), file(directory, to, true);
    mkdir(path: Text, mode: u32) -> c_int: file(AT_FDCWD, path, true);
    rmdir(path: Text) -> c_int: file(AT_FDCWD, path, true);
    remove(path: Text) -> c_int: file(AT_FDCWD, path, true);
    unlink(path: Text) -> c_int: file(AT_FDCWD, path, true);
    unlinkat(directory: c_int, path: Text, flags: c_int) -> c_int: file(directory, path, true);
    chmod(path: Text, mode: u32) -> c_int: file(AT_FDCWD, path, true);
    symlink(target: Text, path: Text) -> c_int: file(AT_FDCWD, path, true);
    rename(from: Text, to: Text) -> c_int: file(AT_FDCWD, from, true), file(AT_FDCWD, to, true);
    linkat(from_directory: c_int, from: Text, directory: c_int, to: Text, flags: c_int) -> c_int: file(directory, to, true);
}
