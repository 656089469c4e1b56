//! Gives each copy its own file or folder for a fixed path. Those lie in the round's `TMPDIR`.
//!
//! Invariant: such a round changes no file outside that folder. It is cut off before it would. So nothing of the user's
//! can be moved into a folder that is about to go, or be left half changed when the round is cut off.

use super::names;
use crate::os::{board, outside, tmpdir};
use crate::protocol::{Event, IN_TMPDIR, Request};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Of a file that is there already, and of which each copy gets a duplicate in each round.
const MOST_BYTES: u64 = 16 << 20;

struct Redirections {
    /// It holds all the copies' own files.
    root: PathBuf,
    /// Each fixed path, and the one that stands for it in each copy.
    paths: Vec<(PathBuf, Vec<PathBuf>)>,
}

static REDIRECTIONS: OnceLock<Redirections> = OnceLock::new();

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Ends the round, before the test does what would go wrong with its files kept apart.
fn give_up() -> ! {
    board::log(Event::StepLimit);
    board::finish()
}

pub fn begin(request: &Request) {
    if request.apart.files.is_empty() {
        return;
    }
    let root = path_of(request.tmpdir).join("apart");
    let redirect = |(index, name): (usize, &CStr)| {
        let name = path_of(name.to_bytes());
        let fixed = name.strip_prefix(IN_TMPDIR).map_or(name.to_owned(), |rest| path_of(request.tmpdir).join(rest));
        let own = |copy: u32| {
            let folder = root.join(format!("copy-{}-{index}", copy + 1));
            duplicate(&fixed, &folder).unwrap_or_else(|| give_up())
        };
        let own = (0..request.copies).map(own).collect();
        (fixed, own)
    };
    let paths = names(request.apart.files).enumerate().map(redirect).collect();
    REDIRECTIONS.get_or_init(|| Redirections { root, paths });
}

/// Returns the path in `folder` that stands for `fixed`. A folder's duplicate is empty.
fn duplicate(fixed: &Path, folder: &Path) -> Option<PathBuf> {
    let own = folder.join(fixed.file_name()?);
    std::fs::create_dir_all(folder).ok()?;
    match fixed.metadata() {
        Ok(found) if found.is_dir() => std::fs::create_dir(&own).ok()?,
        Ok(found) if found.is_file() && found.len() <= MOST_BYTES => _ = std::fs::copy(fixed, &own).ok()?,
        Ok(_) => return None,
        Err(_) => {}
    }
    Some(own)
}

pub fn any_is_apart() -> bool {
    REDIRECTIONS.get().is_some()
}

/// The path that this thread is to use in place of an absolute one. None if it is to use that.
pub fn own_path(whole: &[u8]) -> Option<CString> {
    let (Redirections { root, paths }, whole) = (REDIRECTIONS.get()?, path_of(whole));
    let copy = tmpdir::copy().filter(|_| !whole.starts_with(root))? as usize;
    let below = |(fixed, own): &(PathBuf, Vec<PathBuf>)| {
        let mut path = own[copy].clone();
        path.extend(whole.strip_prefix(fixed).ok()?);
        Some(path)
    };
    CString::new(paths.iter().find_map(below)?.as_os_str().as_bytes()).ok()
}

/// Takes the absolute path that the call will use.
pub fn before_changing(path: &[u8]) {
    let is_a_device = path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/");
    if any_is_apart() && !outside::is_private(path) && !is_a_device {
        give_up();
    }
}

/// For a call that cannot be given another path.
pub fn cannot_follow(own_path: Option<CString>) {
    if own_path.is_some() {
        give_up();
    }
}

/// A child would use the fixed paths.
pub fn before_starting_a_child() {
    if any_is_apart() {
        give_up();
    }
}
