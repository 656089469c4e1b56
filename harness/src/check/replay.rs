//! Shows a token's failure again, or looks for it in code that has changed since.

use super::course::Course;
use super::token::{Method, Token, digest_of_build, digest_of_failure, digest_of_mutant};
use super::{Check, Checked, Grant, Progress, Stage, pairs, pursuit};
use crate::ledger::{Entry, Purpose};
use crate::model::{Engine, Mutation, Nature, Stop};
use crate::plan::{Job, Plan};
use crate::profile::Restriction;
use crate::round::{ProcessRunner, Runner, Setup, Worker};
use crate::status;
use crate::triage::{self, Case, reproduce};
use std::sync::Arc;

/// With a `debugger`, the token has to hold a schedule.
pub fn replay(plan: &Plan, job: &Job, partner: Option<&Job>, token: &Token, debugger: Option<&[String]>) -> Checked {
    let has_changed = digest_of_build(job, token.engine()) != token.build;
    if has_changed {
        status::say("Changed", "the code or its build has changed since this token was made");
    }
    let (mut check, worker) = (Check::new(plan, job), &mut Worker::default());
    check.own.case.ledger.stopwatch.set_running(true);
    match token.mutant.map(|digest| find_mutation(plan, job, digest, worker)).transpose() {
        Ok(mutation) => check.own.case.restrictions.mutation = mutation,
        Err(stop) => return check.into_result(Some(stop), worker),
    }
    if let Some(partner) = partner {
        check.pairs.courses.push((partner, pairs::course_of(job, partner, &check.own.case, plan.seed)));
        check.stage = Stage::Pairs;
    }
    let followed = follow(check.last_course(), &mut ProcessRunner::new(job, partner, worker), token, debugger);
    if followed != Ok(false) {
        return check.into_result(followed.err(), worker);
    }
    check.last_course().pursuit.aim(token, &pursuit::TO_CHECK_A_FIX);
    let searched = check.run_alone(Grant::ALL, worker).and_then(|()| {
        check.pairs.with_the_last(job, worker, |course, runner| {
            std::iter::from_fn(|| (!course.is_done()).then(|| course.step(runner))).collect()
        })
    });
    let ledger = &mut check.last_course().case.ledger;
    let failures: Vec<_> =
        ledger.ids_where(Entry::is_open).iter().map(|id| digest_of_failure(&ledger[*id].failure)).collect();
    // A program may have been mended in a library that it loads.
    let is_the_same_code = !has_changed && job.program().is_none();
    let mut stop = searched.err();
    if failures.is_empty() && is_the_same_code {
        let reason = "the code is as it was when it failed, so something outside it keeps the failure from showing";
        stop = stop.or(Some(Stop::Error(reason.to_owned())));
    } else if failures.is_empty() && token.engine() == Engine::Explore {
        ledger.note(pursuit::evidence(token, ledger.rounds_of(Engine::Explore)));
    } else if !failures.is_empty() && !failures.contains(&token.failure) {
        ledger.note("the token's failure did not show again, but this different one did");
    }
    check.into_result(stop, worker)
}

/// A token names its mutant by its place in the source, and the test's own check finds the calls that stand there.
fn find_mutation(plan: &Plan, job: &Job, digest: u32, worker: &mut Worker) -> Result<Arc<Mutation>, Stop> {
    let mut job = job.clone();
    (job.settings.surveys, job.settings.pairs) = (true, false);
    let survey = match Check::new(plan, &job).advance(Grant::ALL, worker) {
        Progress::Done(checked) => checked.survey,
        Progress::Paused(_) => None,
    };
    let mut mutations = survey.into_iter().flat_map(|survey| survey.sites.mutations.into_values());
    let gone = "the token is for a mutant that the test does not reach; its line may have moved, so run `mutate` again";
    let mutation = mutations.find(|one| digest_of_mutant(&one.mutant) == digest).ok_or(Stop::Error(gone.to_owned()))?;
    status::say("Mutant", &mutation.mutant.to_string());
    Ok(Arc::new(mutation))
}

impl<'a> Check<'a> {
    fn last_course(&mut self) -> &mut Course<'a> {
        self.pairs.courses.last_mut().map_or(&mut self.own, |(_, course)| course)
    }
}

/// True if the token's schedule leaves nothing to search for.
fn follow(
    course: &mut Course,
    runner: &mut dyn Runner,
    token: &Token,
    debugger: Option<&[String]>,
) -> Result<bool, Stop> {
    let (case, Method::Schedule(setup)) = (&mut course.case, &token.method) else { return Ok(false) };
    let setup = &setup.with(|scheduling| scheduling.mutation.clone_from(&case.restrictions.mutation));
    if let Some(command) = debugger {
        return debug(case, runner, setup, command).map(|()| true);
    }
    // The token that this prints has to tell of the same effort.
    let purpose = Purpose::Search(Engine::Explore, token.found_at_round().unwrap_or(1));
    case.ledger.runs += case.lab(runner).run(setup, purpose)?.runs;
    let is_the_tokens = |entry: &Entry| digest_of_failure(&entry.failure) == token.failure && !entry.failure.of_partner;
    let Some(id) = case.ledger.ids_where(is_the_tokens).first().copied() else {
        status::say("Searching", "that schedule no longer fails, so this looks for the same failure in others");
        return Ok(false);
    };
    // The check that made the token has run the controls and tried the excuses.
    case.ledger.alone.runs_tried = setup.shape.total().max(2);
    case.profile.starts_threads = case.ledger[id].round.started_threads;
    case.ledger.mark_examined(id);
    case.restrictions.add(Restriction::Apart(setup.apart.clone()));
    reproduce::try_replay(&mut case.lab(runner), id, setup)?;
    triage::judge(case, runner)?;
    Ok(true)
}

fn debug(case: &mut Case, runner: &mut dyn Runner, setup: &Setup, command: &[String]) -> Result<(), Stop> {
    let setup = Setup { debugger: Some(command.to_vec()), ..setup.clone() };
    let observation = case.lab(runner).run(&setup, Purpose::Search(Engine::Explore, 1))?;
    match observation.failures.first() {
        Some(failure) if failure.nature == Nature::Exit => {
            Err(Stop::Error("the debugger ended before the round did".into()))
        }
        _ => Ok(()),
    }
}
