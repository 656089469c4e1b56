//! Keeps tests that we run at once, in separate processes, from clashing over a file or a port.
//! That would be our doing, and no finding about either.

use crate::cache::{self, Lock};
use crate::plan::Job;
use crate::verdict::Stop;

/// A test that writes such a thing holds it alone. One that reads, or may, shares it.
pub fn lock(job: &Job, writes: bool) -> Result<Lock, Stop> {
    let take = || {
        let path = cache::folder("locks")?.join(crate::text::hex_digest(&job.group.target.root));
        if writes { Lock::exclusive(&path) } else { Lock::shared(&path) }
    };
    take().map_err(|error| Stop::Error(error.to_string()))
}
