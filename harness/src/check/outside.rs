//! Keeps tests that we run at once, in separate processes, from clashing over a file or a port.
//! That would be our doing, and no finding about either.

use super::Footprint;
use super::trace::Thing;
use crate::cache::{self, Lock};
use crate::error::{Context, Result};
use crate::plan::Job;
use crate::text::hex_digest;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

fn lock_file(job: &Job) -> Result<PathBuf> {
    Ok(cache::folder("locks")?.join(hex_digest(&job.group.target.root)))
}

/// A test that writes such a thing holds it alone. One that reads, or may, shares it.
pub fn lock(job: &Job, writes: bool) -> Result<Lock> {
    if writes { Lock::exclusive(&lock_file(job)?) } else { Lock::shared(&lock_file(job)?) }
}

/// A test's first runs come before its footprint is known, so they can still clash. Afterwards each test
/// appends what it wrote to the lock's file, where the others look for a rival.
pub struct Ledger {
    file: File,
    /// Where the file ended before this test's first run.
    start: u64,
}

impl Ledger {
    pub fn open(job: &Job) -> Result<Self> {
        let mut file = File::options().read(true).append(true).open(lock_file(job)?).cannot("open a lock's file")?;
        Ok(Self { start: file.seek(SeekFrom::End(0)).cannot("read a lock's file")?, file })
    }

    pub fn enter(&mut self, footprint: &Footprint) -> Result<()> {
        let lines: String =
            footprint.outside().filter(|(_, touch)| touch.writes).map(|(thing, _)| line(thing)).collect();
        self.file.write_all(lines.as_bytes()).cannot("write a lock's file")
    }

    /// Call it while holding the lock alone: every rival has then made its entry.
    pub fn shows_a_rival(&mut self, footprint: &Footprint) -> Result<bool> {
        let mut entries = String::new();
        let read = self.file.seek(SeekFrom::Start(self.start)).and_then(|_| self.file.read_to_string(&mut entries));
        read.cannot("read a lock's file")?;
        Ok(footprint.outside().any(|(thing, touch)| entries.matches(&line(thing)).count() > usize::from(touch.writes)))
    }
}

fn line(thing: &Thing) -> String {
    hex_digest(thing) + "\n"
}
