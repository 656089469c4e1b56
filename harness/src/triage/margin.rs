//! Excuse: the failure needs a longer stall than `short_timeout`. The least such stall is the test's margin.

use super::{Lab, Outcome};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Rule, Stop};
use crate::profile::Restriction;
use crate::protocol::TaskMode;
use crate::round::{Moment, Setup};
use crate::search::stalls;
use crate::text::brief;
use std::time::Duration;

/// At which one failure is looked for.
const MOST_MOMENTS: usize = 32;

/// The same round has to pass with the longest stall that a test must bear.
pub(super) fn examine_long_stall(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let (setup, short) = (lab.ledger[id].round.setup.clone(), lab.settings.short_timeout);
    if setup.stall() <= short || lab.shows(id, &setup.stalling_for(short))? {
        return Ok(Outcome::default());
    }
    Ok(Outcome::holds(
        Rule::Margin,
        format!("it came with a stall of {}, and not with {}", brief(setup.stall()), brief(short)),
    ))
}

/// A test may count on a long sleep of the code under test, as on one of its own. It then also fails if it is merely
/// late between two of its calls.
pub(super) fn examine_cut_sleep(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let Some((site, left)) = lab.ledger[id].round.cut_sleep else { return Ok(Outcome::default()) };
    let setup = lab.ledger[id].round.setup.with(|scheduling| scheduling.timing.sites_under_test.clear());
    let stall = left + lab.settings.short_timeout;
    if lab.shows(id, &setup)? || !comes_when_late(lab, id, setup.scheduling.tasks, stall)? {
        return Ok(Outcome::default());
    }
    let evidence = format!("it also comes if the test is {} late between two of its calls", brief(left));
    Ok(Outcome::holds(Rule::Margin, evidence).with(Restriction::WholeSleep(site)))
}

/// This excuses nothing. A busy machine stalls a lone run as we would, and the test must not be `broken` only there.
pub(super) fn examine_lone_failure(lab: &mut Lab, id: EntryId) -> Result<Outcome, Stop> {
    let is_of_real_time = lab.ledger[id].came_without_threads && !lab.ledger[id].round.setup.is_scheduled();
    let may_stall = lab.profile.uses_clock && lab.restrictions.can_be_scheduled;
    if is_of_real_time && may_stall && comes_with_a_stall(lab, id, lab.settings.short_timeout)? {
        lab.ledger.mark_as_a_stalls(id);
    }
    Ok(Outcome::default())
}

/// True if one copy has this very failure when it stalls for so long.
pub(super) fn comes_with_a_stall(lab: &mut Lab, id: EntryId, time: Duration) -> Result<bool, Stop> {
    comes_at(lab, id, stalls::survey(lab.subject()), time, |_| true)
}

/// As `comes_with_a_stall`, where each call from the test runs whole.
pub(super) fn comes_when_late(lab: &mut Lab, id: EntryId, tasks: TaskMode, time: Duration) -> Result<bool, Stop> {
    comes_at(lab, id, stalls::survey(lab.subject()).with_tasks(tasks), time, |moment| moment.is_between_calls)
}

fn comes_at(
    lab: &mut Lab,
    id: EntryId,
    survey: Setup,
    time: Duration,
    suits: fn(&Moment) -> bool,
) -> Result<bool, Stop> {
    let mut undisturbed = lab.run(&survey, Purpose::Examine(&[id]))?;
    if !undisturbed.failures.is_empty() {
        // On workers, the plainest order is itself one in which every task is late.
        return Ok(survey.scheduling.tasks == TaskMode::OnWorkers && lab.sighting_of(id, &undisturbed).is_some());
    }
    undisturbed.moments.retain(suits);
    for round in stalls::rounds(&survey, &undisturbed.moments).iter().take(MOST_MOMENTS) {
        if let Some(witness) = lab.provoke(id, &round.stalling_for(time))? {
            // A longer stall shows which values of the message are times.
            let witnesses: Vec<_> =
                [witness].into_iter().chain(lab.provoke(id, &round.stalling_for(3 * time))?).collect();
            return Ok(lab.ledger[id].failure.is_explained_by(&witnesses));
        }
    }
    Ok(false)
}
