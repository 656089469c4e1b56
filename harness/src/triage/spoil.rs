//! Notices that a failure has left a file in a state that fails every later process.
//!
//! This is no excuse. The test passed alone before its copies ran, so the failure stays a race. But every further
//! round would fail too, and would make the test look broken.

use super::{Lab, Outcome};
use crate::ledger::{EntryId, Purpose};
use crate::model::{FoundBy, Stop};
use crate::round::Setup;

/// Fresh processes that have to fail. A test's own threads may race that often by chance, so they need more.
const TRIES: u32 = 3;
const TRIES_WITH_THREADS: u32 = 12;

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let alone = &lab.ledger.alone;
    let fails_anyway = alone.never_passed
        || alone.fails_in_every_process()
        || lab.ledger.entries().any(|(_, entry)| entry.found_by == FoundBy::Control && entry.is_open());
    if fails_anyway || lab.subject().is_pair {
        return Ok(Outcome::default());
    }
    let mut subjects = vec![id];
    for _ in 0..if lab.profile.starts_threads { TRIES_WITH_THREADS } else { TRIES } {
        let first_new = lab.ledger.next_id();
        if lab.run(&Setup::control(1), Purpose::Examine(&subjects))?.failures.is_empty() {
            return Ok(Outcome::default());
        }
        subjects.extend(lab.ledger.ids_since(first_new));
    }
    lab.ledger.alone.is_spoiled = true;
    lab.ledger.note("since its copies ran, it fails alone too: they left a file in a state that it cannot use");
    Ok(Outcome::default())
}
