//! Keeps tests that we run at once, in separate processes, from clashing over a file or a port.
//! That would be our doing, and no finding about either.

use crate::cache::{self, Lock};
use crate::error::{Context, Result};
use crate::ledger::Tester;
use crate::model::{Footprint, Object, Stop};
use crate::plan::Job;
use crate::text::hex_digest;
use crate::triage::{control, load};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::Instant;

fn runs_alone(job: &Job) -> bool {
    job.program().is_some_and(|program| program.runs_alone)
}

/// For a test whose project says that it shares something with others.
pub fn lock_if_it_runs_alone(job: &Job) -> Result<Option<Lock>> {
    (runs_alone(job) && job.skip_reason().is_none()).then(|| lock(job, true)).transpose()
}

/// Makes the test's first runs. The lock has to be held for as long as it runs at all.
pub fn first_runs(tester: &mut Tester, job: &Job) -> Result<Option<Lock>, Stop> {
    if runs_alone(job) {
        return control::first_runs(tester).map(|_| None);
    }
    let shared = lock(job, false)?;
    let mut claims = Claims::open(job)?;
    let first_new = tester.ledger.next_id();
    let may_have_clashed = !control::first_runs(tester)?.is_empty();
    let footprint = tester.footprint.clone().unwrap_or_default();
    claims.enter(&footprint)?;
    if !may_reach_outside(tester) {
        return Ok(None);
    } else if !footprint.writes_outside() && !may_have_clashed {
        return Ok(Some(shared));
    }
    drop(shared);
    let alone = lock(job, true)?;
    if may_have_clashed && claims.shows_a_rival(&footprint)? {
        let ids = tester.ledger.ids_since(first_new);
        let again = control::first_runs(tester)?;
        load::blame_a_neighbour(tester, &ids, &again);
    }
    Ok(Some(alone))
}

/// A footprint that `--max-time` cut short may lack a file that comes late in the test.
fn may_reach_outside(tester: &Tester) -> bool {
    let mut touches = tester.footprint.iter().flat_map(Footprint::outside);
    touches.next().is_some() || tester.baseline.footprint_cut_after.is_some()
}

/// For a check that goes on after a pause, in a share that `ends` then.
pub fn finish_footprint(tester: &mut Tester, job: &Job, ends: Instant) -> Result<(), Stop> {
    if tester.baseline.footprint_cut_after.is_none() {
        return Ok(());
    }
    let _lock = lock_again(tester, job)?;
    control::finish_footprint(tester, ends)
}

/// The same lock again, for a check that goes on after a pause.
pub fn lock_again(tester: &Tester, job: &Job) -> Result<Option<Lock>> {
    let footprint = tester.footprint.as_ref().filter(|_| may_reach_outside(tester) && !runs_alone(job));
    footprint.map(|footprint| lock(job, footprint.writes_outside())).transpose()
}

fn lock_file(job: &Job) -> Result<PathBuf> {
    Ok(cache::folder("locks")?.join(hex_digest(&job.group.target.root)))
}

/// A test that writes such a thing holds it alone. One that reads, or may, shares it.
pub fn lock(job: &Job, writes: bool) -> Result<Lock> {
    if writes { Lock::exclusive(&lock_file(job)?) } else { Lock::shared(&lock_file(job)?) }
}

/// A test's first runs come before its footprint is known, so they can still clash. Afterwards each test
/// appends what it wrote to the lock's file, where the others look for a rival.
struct Claims {
    file: File,
    /// Where the file ended before this test's first run.
    start: u64,
}

impl Claims {
    fn open(job: &Job) -> Result<Self> {
        let mut file = File::options().read(true).append(true).open(lock_file(job)?).cannot("open a lock's file")?;
        Ok(Self { start: file.seek(SeekFrom::End(0)).cannot("read a lock's file")?, file })
    }

    fn enter(&mut self, footprint: &Footprint) -> Result<()> {
        let lines: String =
            footprint.outside().filter(|(_, touch)| touch.writes).map(|(object, _)| line(object)).collect();
        self.file.write_all(lines.as_bytes()).cannot("write a lock's file")
    }

    /// Call it while holding the lock alone: every rival has then made its entry.
    fn shows_a_rival(&mut self, footprint: &Footprint) -> Result<bool> {
        let mut entries = String::new();
        let read = self.file.seek(SeekFrom::Start(self.start)).and_then(|_| self.file.read_to_string(&mut entries));
        read.cannot("read a lock's file")?;
        Ok(footprint
            .outside()
            .any(|(object, touch)| entries.matches(&line(object)).count() > usize::from(touch.writes)))
    }
}

fn line(object: &Object) -> String {
    hex_digest(object) + "\n"
}
