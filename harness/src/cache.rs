//! The folder for what outlives one project's build: runtimes, the sanitizer's std, and libraries.

use crate::error::{Context, Result};
use crate::text::hex_digest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

pub fn folder(name: impl AsRef<Path>) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = variable("RACEHORSE_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("racehorse")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/racehorse")))
        .unwrap_or_else(|| PathBuf::from("target/racehorse"));
    let folder = std::path::absolute(root.join(name)).cannot("find the working directory")?;
    fs::create_dir_all(&folder).cannot(format_args!("create {} (RACEHORSE_CACHE_DIR moves it)", folder.display()))?;
    Ok(folder)
}

/// Excludes other threads as well as other processes. Released when dropped, or when we die.
pub struct Lock(File);

impl Lock {
    pub fn exclusive(path: &Path) -> Result<Self> {
        Self::take(path, libc::LOCK_EX)
    }

    pub fn shared(path: &Path) -> Result<Self> {
        Self::take(path, libc::LOCK_SH)
    }

    fn take(path: &Path, mode: i32) -> Result<Self> {
        let attempt = format_args!("lock {}", path.display()).to_string();
        let lock = Self(File::options().create(true).append(true).open(path).cannot(&attempt)?);
        // SAFETY: the descriptor is open.
        match unsafe { libc::flock(lock.0.as_raw_fd(), mode) } {
            0 => Ok(lock),
            _ => Err(std::io::Error::last_os_error()).cannot(&attempt),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // SAFETY: the descriptor is open. Closing it is not enough while another thread's fork holds a copy.
        unsafe { libc::flock(self.0.as_raw_fd(), libc::LOCK_UN) };
    }
}

/// Fills a folder once, however many processes ask at the same time. A half-made one is made again.
pub fn make_once(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = folder(name)?;
    let done = folder.join("complete");
    if !done.exists() {
        let _lock = Lock::exclusive(&folder.join("lock"))?;
        if !done.exists() {
            fill(&folder)?;
            write(&done, "")?;
        }
    }
    Ok(folder)
}

/// Leaves a file alone if it already has this content, so that nothing is rebuilt for it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content.as_ref()) {
        return Ok(());
    }
    let parent = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(parent).and_then(|()| fs::write(path, content)).cannot(format_args!("write {}", path.display()))
}

static OUTER_RUN: OnceLock<PathBuf> = OnceLock::new();

/// nextest starts one process per test. From here on, [`remembered`] shares work between them.
pub fn share_within_run(run_id: &str) -> Result<PathBuf> {
    let is_old = |entry: &fs::DirEntry| {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        age.is_some_and(|age| age > Duration::from_secs(24 * 3600))
    };
    for old in fs::read_dir(folder("runs")?).into_iter().flatten().flatten().filter(is_old) {
        let _ = fs::remove_dir_all(old.path());
    }
    let run = folder(format!("runs/{}", hex_digest(&(run_id, std::env::current_exe().ok()))))?;
    Ok(OUTER_RUN.get_or_init(|| run).clone())
}

pub fn remembered<T: Serialize + DeserializeOwned>(
    key: &impl std::fmt::Debug,
    compute: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(run) = OUTER_RUN.get() else { return compute() };
    let path = run.join(hex_digest(key));
    let _lock = Lock::exclusive(&path.with_extension("lock"))?;
    if let Some(value) = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
        return Ok(value);
    }
    let value = compute()?;
    write(&path, serde_json::to_vec(&value).cannot("remember a build")?)?;
    Ok(value)
}
