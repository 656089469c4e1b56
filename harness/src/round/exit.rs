//! Reads a round whose process exited, for a test that may end so.

use super::Observation;
use super::failure::Reader;
use crate::launcher::{Ending, Round};
use crate::model::{Failure, Kind, Shape, Stop};
use crate::os;
use crate::plan::Job;
use crate::protocol::Event;
use crate::source::{Exit, Outcome};

/// The code with which a Rust program exits when its `main` panics.
const PANICKED: i32 = 101;

/// None if the process did not exit, or if that cut the round short.
pub fn outcome(round: &Round, job: &Job, shape: Shape) -> Option<Outcome> {
    let code = round
        .exit_code()
        .or_else(|| expected_crash(round, job))
        .filter(|_| !super::sanitizer::was_halted(round, job))?;
    let hooks = job.hooks.clone().slots().iter().any(|(_, hook)| hook.is_some());
    let copies_began = round.log.events().any(|event| matches!(event, Event::CopiesBegan));
    let runs_ended = round.failures > 0 || round.runs == u64::from(shape.total());
    if hooks || shape != Shape::ONCE && !(job.has_copies_in_a_program() && (runs_ended || !copies_began)) {
        return None;
    }
    let outcome = job.group.origin.read_exit(&job.group.target, &Exit { code, printed: &round.output.whole_text() })?;
    let skipped = round.log.events().find_map(|event| match event {
        Event::Skipped { reason: "" } => Some("it skips itself".to_owned()),
        Event::Skipped { reason } => Some(format!("it skips itself: {reason}")),
        _ => None,
    });
    Some(match (outcome, skipped) {
        (failed @ Outcome::Failed { .. }, _) => failed,
        (_, Some(reason)) => Outcome::Skipped(reason),
        (Outcome::Passed, None) if job.has_copies_in_a_program() && !copies_began => Outcome::NotRun,
        (other, None) => other,
    })
}

/// A code that stands for the signal by which the round died, if the test may end so and brought that on itself.
fn expected_crash(round: &Round, job: &Job) -> Option<i32> {
    const AS_IN_A_SHELL: i32 = 128;
    let Ending::Died(status) = round.ending else { return None };
    let is_ours = |event| matches!(event, Event::Signalled { in_runtime: true, .. });
    let is_its_own = (round.signalled_itself || !os::was_killed(status)) && !round.log.events().any(is_ours);
    (job.program()?.may_crash && status.code().is_none() && is_its_own).then_some(AS_IN_A_SHELL)
}

impl Reader<'_> {
    /// `has_failed` says that the round has logged a failure, which the exit code then only repeats.
    pub fn read_exit(
        &mut self,
        outcome: Outcome,
        has_failed: bool,
        thread_panics: &mut Vec<Failure>,
        observation: &mut Observation,
    ) -> Result<Option<Failure>, Stop> {
        match outcome {
            _ if has_failed => Ok(None),
            Outcome::Passed => Ok(None),
            Outcome::Skipped(reason) if self.baseline.run_time.is_none() => Err(Stop::Skipped(reason)),
            Outcome::Skipped(reason) => {
                observation.skipped = Some(reason);
                Ok(None)
            }
            Outcome::NotRun => {
                Err(Stop::Error(format!("its program ended without running it\n{}", self.round.output.text())))
            }
            Outcome::Failed { message, location } => {
                let run = (self.setup.shape == Shape::ONCE).then_some(0);
                if let Some(last) = thread_panics.pop_if(|_| self.round.exit_code() == Some(PANICKED)) {
                    return Ok(Some(Failure { run, ..self.trace_back(last, thread_panics, true) }));
                }
                let calls = self.calls(&[]);
                let places = location.iter().map(|location| self.place(location, &calls)).collect();
                let location = location.or_else(|| self.job.location.clone());
                Ok(Some(Failure { run, places, location, ..Failure::new(Kind::Panic, message) }))
            }
        }
    }
}
