//! Excuse: the test counts on the order in which a single-threaded runtime begins its tasks.
//!
//! Such a test is sound on the runtime that it names, so it gets a note. On one thread the search goes on in that
//! order, unless the suite asks for `tasks` by name. On workers it goes on as it was, for the test's other failures.

use super::shrink::drop_switches;
use super::{Lab, Outcome, margin};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Rule, Stop};
use crate::profile::Restriction;
use crate::protocol::{Record, TaskMode};
use crate::round::Setup;
use std::time::Duration;

/// Long enough for every other thread to get as far as it can.
const LATE: Duration = Duration::from_micros(500);

pub(super) fn examine(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let round = lab.ledger[id].round.clone();
    let in_order = round.setup.with(|scheduling| scheduling.tasks = TaskMode::InOrder);
    let (evidence, restriction) = match round.setup.scheduling.tasks {
        TaskMode::OnWorkers if !lab.shows(id, &in_order)? => match is_only_late(lab, id, round.setup)? {
            Some(evidence) => (evidence, None),
            None => return Ok(Outcome::refuted(Rule::Order, "it needs a switch inside the code under test")),
        },
        _ if lab.settings.tasks_are_named => return Ok(Outcome::default()),
        TaskMode::AnyOrder if !lab.shows(id, &in_order)? => (
            "it goes if tasks begin in tokio's usual order, and `yield_now` lets them run",
            Some(Restriction::TasksInOrder),
        ),
        _ if round.failed_where_it_had_to_yield && !lab.shows(id, &without_deviations(&round.setup))? => {
            ("it came in the very poll that was made to yield, as when a test polls once", Some(Restriction::NoYields))
        }
        _ => return Ok(Outcome::default()),
    };
    lab.ledger.note("it counts on the order in which its runtime runs tasks, which workers in production do not keep");
    Ok(Outcome { restriction, ..Outcome::holds(Rule::Order, evidence) })
}

fn without_deviations(setup: &Setup) -> Setup {
    setup.with(|scheduling| scheduling.deviations.clear())
}

/// On workers a task begins at any time, so the test may get ahead of it, or fall behind. That is no fault of the code
/// under test, which has to be held back in the middle of a call for one.
fn is_only_late(lab: &mut Lab, id: EntryId, setup: Setup) -> Result<Option<&'static str>, Stop> {
    if margin::comes_when_late(lab, id, TaskMode::OnWorkers, LATE)? {
        return Ok(Some("it comes only on workers, and there if the test or a task is merely late between two calls"));
    }
    let shrunk = drop_switches(lab, id, setup)?;
    let traced = lab.run(&shrunk.recording(Record::Trace), Purpose::Examine(&[id]))?;
    let is_outside =
        lab.sighting_of(id, &traced).is_some() && !traced.trace.is_some_and(|trace| trace.disturbs_code_under_test);
    Ok(is_outside.then_some("it comes only on workers, and there with no switch inside the code under test"))
}
