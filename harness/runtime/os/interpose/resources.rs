//! Calls that name something outside memory: a variable, the working directory or a file.

use super::kernel_order::{self, Channel};
use super::{Word, bytes, interpose, machine};
use crate::arch::calls;
use crate::model::turn::Turn;
use crate::os::apart::{self, files};
use crate::os::outside::note_changed_file;
use crate::os::{raw, tmpdir};
use crate::protocol::Place;
use libc::AT_FDCWD;
use std::ffi::{CString, c_char, c_int, c_long};
use std::io::Write;

type Text = *const c_char;
/// The path for the real call, if this copy has a file of its own in place of the one that it named.
type OwnPath = Option<CString>;

pub fn outside(place: Place, writes: bool) {
    if let (Place::File { path }, true) = (place, writes) {
        note_changed_file(path);
    }
    let step = |turn: Turn| turn.before_outside(place, writes, apart::holds(place));
    let Some(mut turn) = Turn::in_test_code().and_then(step) else { return };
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
/// The name must be NUL-terminated.
unsafe fn value_of(name: Text) -> Text {
    variable(name, false);
    tmpdir::own_value_of(bytes(name)).unwrap_or_else(|| getenv::real(name))
}

/// # Safety
/// The path must be null or NUL-terminated.
unsafe fn file(directory: c_int, path: Text, writes: bool) -> OwnPath {
    file_named(directory, bytes(path), writes)
}

pub fn file_named(directory: c_int, path: &[u8], writes: bool) -> OwnPath {
    let own = step_at_file(directory, path, writes);
    if let Some(mut turn) = Turn::take().filter(|_| writes) {
        turn.before_changing_a_file();
    }
    own
}

/// # Safety
/// The path must be null or NUL-terminated.
unsafe fn file_times(directory: c_int, path: Text) -> OwnPath {
    let own = step_at_file(directory, bytes(path), false);
    if let Some(mut turn) = Turn::take() {
        turn.note_file_times();
    }
    own
}

#[inline(never)]
fn step_at_file(directory: c_int, path: &[u8], writes: bool) -> OwnPath {
    if matches!(path, b"/dev/random" | b"/dev/urandom") {
        machine::note_entropy();
    }
    if Turn::take().is_none() || path.is_empty() {
        return own_path(directory, path, writes);
    } else if directory == AT_FDCWD && !path.starts_with(b"/") {
        outside(Place::WorkingDirectory, false);
    }
    with_whole_path(directory, path, |whole| {
        let own = redirect(whole, writes);
        outside(Place::File { path: own.as_ref().map_or(whole, CString::as_bytes) }, writes);
        own
    })
}

/// For a call that makes no step at its file.
fn own_path(directory: c_int, path: &[u8], writes: bool) -> OwnPath {
    let look_up = || with_whole_path(directory, path, |whole| redirect(whole, writes));
    (files::any_is_apart() && !path.is_empty()).then(look_up).flatten()
}

fn redirect(whole: &[u8], writes: bool) -> OwnPath {
    let own = files::own_path(whole);
    if writes {
        files::before_changing(own.as_ref().map_or(whole, CString::as_bytes));
    }
    own
}

fn with_whole_path<T>(directory: c_int, path: &[u8], take: impl FnOnce(&[u8]) -> T) -> T {
    if path.starts_with(b"/") {
        return take(path);
    }
    let (mut whole, mut link) = ([0u8; 2048], [0u8; 40]);
    let _ = if directory == AT_FDCWD {
        write!(&mut link[..], "/proc/thread-self/cwd")
    } else {
        write!(&mut link[..], "/proc/thread-self/fd/{directory}")
    };
    let query = [raw::WORKING_DIRECTORY, raw::address(&mut link), raw::address(&mut whole), whole.len()];
    // SAFETY: the link's path is NUL-terminated, and the buffer is as large as the kernel is told.
    let base = unsafe { raw::syscall(libc::SYS_readlinkat, query) }.max(0) as usize;
    let mut rest = &mut whole[base..];
    let _ = rest.write_all(b"/").and_then(|()| rest.write_all(path.strip_prefix(b"./").unwrap_or(path)));
    let unused = rest.len();
    take(&whole[..whole.len() - unused])
}

/// # Safety
/// The path must be null or NUL-terminated.
unsafe fn opening(directory: c_int, path: Text, flags: c_int) -> OwnPath {
    // An unnamed temporary file changes nothing that another thread could find.
    let unnamed = flags & libc::O_TMPFILE == libc::O_TMPFILE;
    file(directory, path, !unnamed && flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) != 0)
}

/// # Safety
/// The path and the mode must be null or NUL-terminated.
unsafe fn opening_a_stream(path: Text, mode: Text) -> OwnPath {
    file(AT_FDCWD, path, !matches!(bytes(mode), b"r" | b"rb" | b"re"))
}

/// # Safety
/// The path must be null or NUL-terminated.
unsafe fn entering(path: Text) -> OwnPath {
    outside(Place::WorkingDirectory, true);
    own_path(AT_FDCWD, bytes(path), false)
}

/// Notes what a system call touches, and makes it. None if it is none of those that name a file.
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn system_call_on_a_file(number: c_long, mut arguments: [usize; 6]) -> Option<isize> {
    use libc::*;
    let [a, b, c, d, ..] = arguments;
    let in_cwd = |path, writes| file(AT_FDCWD, path as Text, writes);
    let in_folder = |folder, path, writes| file(folder as c_int, path as Text, writes);
    let unnoted = |folder, path| own_path(folder, bytes(path as Text), true);
    // One for each argument. A link counts as a change of its origin, which could be changed through it.
    let mut own: [OwnPath; 4] = Default::default();
    #[allow(non_upper_case_globals)]
    match number {
        calls::OPEN => own[0] = opening(AT_FDCWD, a as Text, b as c_int),
        SYS_openat => own[1] = opening(a as c_int, b as Text, c as c_int),
        SYS_openat2 if c != 0 => own[1] = opening(a as c_int, b as Text, (c as *const c_int).read_unaligned()),
        calls::ACCESS | calls::READLINK => own[0] = in_cwd(a, false),
        SYS_faccessat | SYS_faccessat2 | SYS_readlinkat => own[1] = in_folder(a, b, false),
        calls::STAT | calls::LSTAT => own[0] = file_times(AT_FDCWD, a as Text),
        SYS_newfstatat | SYS_statx => own[1] = file_times(a as c_int, b as Text),
        SYS_fstat => _ = file_times(a as c_int, c"".as_ptr()),
        calls::CREAT | calls::MKDIR | calls::RMDIR | calls::UNLINK | calls::CHMOD | SYS_truncate => {
            own[0] = in_cwd(a, true)
        }
        SYS_mkdirat | SYS_mknodat | SYS_unlinkat | SYS_fchmodat | SYS_utimensat => own[1] = in_folder(a, b, true),
        calls::SYMLINK => own[1] = in_cwd(b, true),
        calls::LINK => (own[0], own[1]) = (unnoted(AT_FDCWD, a), in_cwd(b, true)),
        SYS_linkat => (own[1], own[3]) = (unnoted(a as c_int, b), in_folder(c, d, true)),
        SYS_symlinkat => own[2] = in_folder(b, c, true),
        calls::RENAME => (own[0], own[1]) = (in_cwd(a, true), in_cwd(b, true)),
        calls::RENAMEAT | SYS_renameat2 => (own[1], own[3]) = (in_folder(a, b, true), in_folder(c, d, true)),
        SYS_getcwd => outside(Place::WorkingDirectory, false),
        SYS_chdir => own[0] = entering(a as Text),
        SYS_fchdir => outside(Place::WorkingDirectory, true),
        _ => return None,
    }
    for (argument, own) in arguments.iter_mut().zip(&own) {
        *argument = own.as_ref().map_or(*argument, |path| path.as_ptr() as usize);
    }
    Some(raw::syscall(number, arguments))
}

interpose! {
    fn getenv(name: Text) -> Text {
        value_of(name)
    }
    fn secure_getenv(name: Text) -> Text {
        value_of(name)
    }
}

/// Notes what a call touches, and then makes it.
macro_rules! noted {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty: $note:expr;)*) => {
        interpose! {$(
            fn $name($($argument: $type),*) -> $result {
                $note;
                $name::real($($argument),*)
            }
        )*}
    };
}

noted! {
    setenv(name: Text, value: Text, overwrite: c_int) -> c_int: variable(name, true);
    unsetenv(name: Text) -> c_int: variable(name, true);
    putenv(entry: Text) -> c_int: variable(entry, true);

    getcwd(buffer: Word, size: usize) -> Word: outside(Place::WorkingDirectory, false);
    fchdir(directory: c_int) -> c_int: outside(Place::WorkingDirectory, true);
    fstat(file: c_int, out: Word) -> c_int: file_times(file, c"".as_ptr());
    fstat64(file: c_int, out: Word) -> c_int: file_times(file, c"".as_ptr());

    // These write the name that they choose into their argument.
    mkstemp(name: Text) -> c_int: files::cannot_follow(own_path(AT_FDCWD, bytes(name), true));
    mkstemp64(name: Text) -> c_int: files::cannot_follow(own_path(AT_FDCWD, bytes(name), true));
    mkostemp(name: Text, flags: c_int) -> c_int: files::cannot_follow(own_path(AT_FDCWD, bytes(name), true));
    mkostemp64(name: Text, flags: c_int) -> c_int: files::cannot_follow(own_path(AT_FDCWD, bytes(name), true));
    mkdtemp(name: Text) -> Word: files::cannot_follow(own_path(AT_FDCWD, bytes(name), true));
}

/// As `noted`, for calls that take paths. Each path is replaced by the one that its note returns, if any.
macro_rules! with_paths {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty: $($path:ident = $note:expr),+;)*) => {
        interpose! {$(
            fn $name($($argument: $type),*) -> $result {
                $(
                    let own = $note;
                    let $path = own.as_ref().map_or($path, |own| own.as_ptr());
                )+
                $name::real($($argument),*)
            }
        )*}
    };
}

with_paths! {
    chdir(path: Text) -> c_int: path = entering(path);
    open(path: Text, flags: c_int, mode: u32) -> c_int: path = opening(AT_FDCWD, path, flags);
    open64(path: Text, flags: c_int, mode: u32) -> c_int: path = opening(AT_FDCWD, path, flags);
    openat(folder: c_int, path: Text, flags: c_int, mode: u32) -> c_int: path = opening(folder, path, flags);
    openat64(folder: c_int, path: Text, flags: c_int, mode: u32) -> c_int: path = opening(folder, path, flags);
    fopen(path: Text, mode: Text) -> Word: path = opening_a_stream(path, mode);
    fopen64(path: Text, mode: Text) -> Word: path = opening_a_stream(path, mode);
    freopen(path: Text, mode: Text, stream: Word) -> Word: path = opening_a_stream(path, mode);
    freopen64(path: Text, mode: Text, stream: Word) -> Word: path = opening_a_stream(path, mode);
    opendir(path: Text) -> Word: path = file(AT_FDCWD, path, false);
    access(path: Text, mode: c_int) -> c_int: path = file(AT_FDCWD, path, false);
    faccessat(folder: c_int, path: Text, mode: c_int, flags: c_int) -> c_int: path = file(folder, path, false);
    realpath(path: Text, out: Word) -> Word: path = file(AT_FDCWD, path, false);
    statx(folder: c_int, path: Text, flags: c_int, mask: u32, out: Word) -> c_int: path = file_times(folder, path);
    stat(path: Text, out: Word) -> c_int: path = file_times(AT_FDCWD, path);
    stat64(path: Text, out: Word) -> c_int: path = file_times(AT_FDCWD, path);
    lstat(path: Text, out: Word) -> c_int: path = file_times(AT_FDCWD, path);
    lstat64(path: Text, out: Word) -> c_int: path = file_times(AT_FDCWD, path);
    fstatat(folder: c_int, path: Text, out: Word, flags: c_int) -> c_int: path = file_times(folder, path);
    fstatat64(folder: c_int, path: Text, out: Word, flags: c_int) -> c_int: path = file_times(folder, path);
    readlink(path: Text, buffer: Word, size: usize) -> isize: path = file(AT_FDCWD, path, false);
    readlinkat(folder: c_int, path: Text, buffer: Word, size: usize) -> isize: path = file(folder, path, false);
    creat(path: Text, mode: u32) -> c_int: path = file(AT_FDCWD, path, true);
    creat64(path: Text, mode: u32) -> c_int: path = file(AT_FDCWD, path, true);
    truncate(path: Text, length: i64) -> c_int: path = file(AT_FDCWD, path, true);
    truncate64(path: Text, length: i64) -> c_int: path = file(AT_FDCWD, path, true);
    mkdir(path: Text, mode: u32) -> c_int: path = file(AT_FDCWD, path, true);
    mkdirat(folder: c_int, path: Text, mode: u32) -> c_int: path = file(folder, path, true);
    mkfifo(path: Text, mode: u32) -> c_int: path = file(AT_FDCWD, path, true);
    rmdir(path: Text) -> c_int: path = file(AT_FDCWD, path, true);
    remove(path: Text) -> c_int: path = file(AT_FDCWD, path, true);
    unlink(path: Text) -> c_int: path = file(AT_FDCWD, path, true);
    unlinkat(folder: c_int, path: Text, flags: c_int) -> c_int: path = file(folder, path, true);
    chmod(path: Text, mode: u32) -> c_int: path = file(AT_FDCWD, path, true);
    fchmodat(folder: c_int, path: Text, mode: u32, flags: c_int) -> c_int: path = file(folder, path, true);
    utimensat(folder: c_int, path: Text, times: Word, flags: c_int) -> c_int: path = file(folder, path, true);
    symlink(target: Text, path: Text) -> c_int: path = file(AT_FDCWD, path, true);
    symlinkat(target: Text, folder: c_int, path: Text) -> c_int: path = file(folder, path, true);
    link(from: Text, to: Text) -> c_int: from = own_path(AT_FDCWD, bytes(from), true), to = file(AT_FDCWD, to, true);
    linkat(origin: c_int, from: Text, folder: c_int, to: Text, flags: c_int) -> c_int: from = own_path(origin, bytes(from), true), to = file(folder, to, true);
    rename(from: Text, to: Text) -> c_int: from = file(AT_FDCWD, from, true), to = file(AT_FDCWD, to, true);
    renameat(origin: c_int, from: Text, folder: c_int, to: Text) -> c_int: from = file(origin, from, true), to = file(folder, to, true);
    renameat2(origin: c_int, from: Text, folder: c_int, to: Text, flags: u32) -> c_int: from = file(origin, from, true), to = file(folder, to, true);
}
