//! Excuse: the failure needs a longer stall than `short_timeout`. The least such stall is the test's margin.

use super::{Lab, Outcome};
use crate::ledger::{EntryId, Purpose};
use crate::model::{Rule, Stop};
use crate::profile::Restriction;
use crate::round::Moment;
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
    if lab.shows(id, &setup)? || !comes_with_a_stall(lab, id, stall, |moment| moment.is_between_calls)? {
        return Ok(Outcome::default());
    }
    let evidence = format!("it also comes if the test is {} late between two of its calls", brief(left));
    Ok(Outcome::holds(Rule::Margin, evidence).with(Restriction::WholeSleep(site)))
}

/// True if one copy has this very failure when it stalls for so long at such a moment.
pub(super) fn comes_with_a_stall(
    lab: &mut Lab,
    id: EntryId,
    time: Duration,
    suits: fn(&Moment) -> bool,
) -> Result<bool, Stop> {
    let survey = stalls::survey(lab.subject());
    let mut undisturbed = lab.run(&survey, Purpose::Examine(&[id]))?;
    if !undisturbed.failures.is_empty() {
        return Ok(false);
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
