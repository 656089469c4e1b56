//! What becomes of a check that the end of `--max-time` catches in the middle of its work.

use crate::interrupt::{self, OUT_OF_TIME};
use crate::ledger::{Entry, Ledger, Tester};
use crate::model::{FoundBy, Gap, Kind, NotChecked, Stop};
use crate::triage;
use std::time::Duration;

const TO_TELL_A_CONFLICT: Duration = Duration::from_secs(20);

fn is_out_of_time(ended: &Result<(), Stop>) -> bool {
    *ended == Err(Stop::Error(OUT_OF_TIME.to_owned()))
}

/// It has just failed alone, and so could be unrepeatable as well as racy.
fn awaits_controls(ledger: &Ledger) -> bool {
    ledger.entries().any(|(_, entry)| entry.found_by == FoundBy::Control && entry.is_open() && !entry.is_examined)
}

/// Without its experiments a conflict is a race, which its xfail entry does not cover.
pub fn finish_judging(tester: &mut Tester, ended: &Result<(), Stop>) {
    let may_be_a_conflict = |entry: &Entry| {
        entry.is_open() && entry.cause.is_none() && (entry.failure.is_a_panic() || entry.failure.kind == Kind::DataRace)
    };
    if !is_out_of_time(ended) || awaits_controls(&tester.ledger) {
        return;
    }
    let is_judged = tester.ledger.ids_where(may_be_a_conflict).is_empty()
        || interrupt::with_overtime(TO_TELL_A_CONFLICT, || {
            triage::examine(tester).and_then(|()| triage::explain(tester))
        })
        .is_ok();
    tester.ledger.lacks_experiments = !is_judged;
}

/// Running out of time is an error for a test that has had no round of an engine's, or that awaits its controls.
pub fn forgive(ledger: &mut Ledger, name: &str, ended: Result<(), Stop>) -> Result<(), Stop> {
    if !is_out_of_time(&ended) {
        return ended;
    } else if !ledger.has_a_round() || awaits_controls(ledger) {
        ledger.lacks_experiments = true;
        return ended;
    }
    ledger.not_checked.push(NotChecked::new(Gap::MaxTime, format!("the rest of {name}"), OUT_OF_TIME));
    Ok(())
}
