//! Paths, locks on files, and telling cheaply that a file has not changed.

use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Excludes other threads as well as other processes. Released when dropped, or when we die.
pub struct FileLock(File);

impl FileLock {
    pub fn exclusive(file: File) -> io::Result<Self> {
        flock(&file, FlockOperation::LockExclusive)?;
        Ok(Self(file))
    }

    pub fn shared(file: File) -> io::Result<Self> {
        flock(&file, FlockOperation::LockShared)?;
        Ok(Self(file))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing the file is not enough while another thread's fork holds a copy of it.
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}

/// Differs after any write to a file, even one that keeps its length and puts its modification time back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    inode: u64,
    length: u64,
    /// The inode's change time, which no program can set.
    changed: SystemTime,
    pub is_executable: bool,
}

impl FileState {
    pub fn of(metadata: &Metadata) -> Self {
        let since_epoch = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Self {
            inode: metadata.ino(),
            length: metadata.len(),
            changed: SystemTime::UNIX_EPOCH + since_epoch,
            is_executable: metadata.mode() & 0o111 != 0,
        }
    }

    pub fn changed_after(&self, time: SystemTime) -> bool {
        self.changed > time
    }
}

/// What a new file gets, before the umask. A temporary file would get less.
pub fn usual_permissions() -> Permissions {
    Permissions::from_mode(0o666)
}

/// Gives a file the mode of the one that it replaces, and its owner and group as far as we may.
pub fn give_access_of(old: &Metadata, new: &File) -> io::Result<()> {
    let _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
    new.set_permissions(old.permissions())
}

/// A path as the runtime reports it.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// A terminal, `/dev/null` and their like. Shared memory has its files under `/dev` too, but those hold data.
pub fn is_device(path: &[u8]) -> bool {
    path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm")
}

pub fn link_to(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn write_program_that_succeeds(path: &Path) -> io::Result<()> {
    std::fs::write(path, "#!/bin/sh\n")?;
    std::fs::set_permissions(path, Permissions::from_mode(0o755))
}
