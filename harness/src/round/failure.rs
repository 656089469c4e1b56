//! Reads what went wrong out of a round: its failed calls here, and its bad end in `crash` and `hang`.

use super::process::gives_up_early;
use super::{Baseline, Members, Observation, Setup};
use crate::debuginfo::{Calls, DebugInfo, Modules, Owner, ToolchainStatics};
use crate::launcher::{Ending, Round};
use crate::model::{Failure, Kind, Location, Nature, Place, Stop, ThreadStack, gist};
use crate::plan::Job;
use crate::protocol::{Event, Panic, Stage};
use crate::source::Outcome;
use crate::suite::Code;
use crate::text::short_path;
use std::time::Duration;

/// Parts of what std says when a `join` passes on a thread's panic without its message.
const RELAYS: [&str; 3] = ["Any { .. }", "a scoped thread panicked", "payload is not text"];
/// Parts of what std and tokio say when a thread has died holding a lock, or one end of a channel.
const ABANDONED: [&str; 5] =
    ["PoisonError", "previously been poisoned", "poisoned lock: another task", "RecvError", "SendError"];

/// A finished round, and all that it takes to make sense of it.
pub struct Reader<'a> {
    pub job: &'a Job,
    pub partner: Option<&'a Job>,
    pub setup: &'a Setup,
    pub baseline: &'a Baseline,
    pub round: &'a Round,
    /// Its number, if it is a child's board that is read.
    pub child: Option<usize>,
    pub modules: Modules,
    pub debug: &'a mut DebugInfo,
    pub toolchain_statics: &'a ToolchainStatics,
}

impl Reader<'_> {
    pub fn read_failures(&mut self, exit: Option<Outcome>, observation: &mut Observation) -> Result<(), Stop> {
        let (mut failures, mut thread_panics) = (Vec::new(), Vec::<Failure>::new());
        for event in self.round.log.events() {
            match event {
                Event::Panicked { panic } => thread_panics.push(self.panicked(panic, self.job)),
                Event::Failed { who, stage, of_partner: is_second, panic, code, took } => {
                    self.stop_if_told_to(stage, panic.message, code)?;
                    // The request names the other test of a pair first.
                    let other = self.partner.filter(|_| who.copy.is_some() && !is_second);
                    let own = self.panicked(panic, other.unwrap_or(self.job));
                    // `resume_unwind` keeps a panic's message, but not its position.
                    let resumed = thread_panics.iter().position(|earlier| earlier.message == own.message);
                    let failure = match resumed.filter(|_| panic.position.is_none()) {
                        Some(index) => thread_panics.remove(index),
                        None => self.trace_back(own, &mut thread_panics, failures.is_empty()),
                    };
                    let (run, took) = (who.copy.map(|_| who.run), took.map(Duration::from_nanos));
                    failures.push(Failure { run, took, of_partner: other.is_some(), ..in_stage(failure, stage) });
                }
                Event::Shortage { message } if self.setup.shape.copies == 1 && !self.setup.is_handicapped() => {
                    return Err(Stop::Error(message.to_owned()));
                }
                Event::Shortage { message } => {
                    failures.push(Failure { nature: Nature::Refused, ..Failure::new(Kind::Crash, message.to_owned()) });
                }
                _ => {}
            }
        }
        let ending = match exit {
            Some(outcome) => self.read_exit(outcome, !failures.is_empty(), &mut thread_panics, observation)?,
            None => self.bad_ending(&mut thread_panics)?,
        };
        if let Some(mut ending) = ending {
            if !failures.is_empty() && (ending.is_hang() || self.ran_a_model()) {
                ending.nature = Nature::Abandoned;
            }
            failures.push(ending);
        }
        for (text, line) in &self.round.output.matched {
            let message = format!("the output holds \"{text}\": {line}");
            failures.push(Failure { gist: text.clone(), ..Failure::new(Kind::Output, message) });
        }
        for failure in &mut failures {
            failure.output = self.round.output.text();
            failure.of_partner |= self.setup.members == Members::PartnerOnly;
            failure.message = failure.message.replace(&*self.round.tmpdir.to_string_lossy(), "$TMPDIR");
            if self.round.refused_a_task && !self.baseline.is_refused_a_task && failure.nature == Nature::Ordinary {
                failure.nature = Nature::Refused;
            }
        }
        (observation.failures, observation.thread_panics) = (failures, thread_panics);
        Ok(())
    }

    pub fn calls(&mut self, stack: &[u64]) -> Calls {
        self.debug.calls(&self.modules, stack)
    }

    fn ran_a_model(&self) -> bool {
        self.round.log.events().any(|event| matches!(event, Event::ModelBegan { .. }))
    }

    /// The statement at `location`, and the one of the test that `calls` went through to get there.
    pub fn place(&mut self, location: &Location, calls: &Calls) -> Place {
        let tests = [Some(self.job), self.partner].into_iter().flatten();
        let tests: Vec<_> = tests.filter_map(|job| job.name.rsplit("::").next()).collect();
        let own = self.debug.statements.at(location).clone();
        let mut place = Place { statement: own.name, caller: None, alias: own.alias };
        if !tests.contains(&&*own.function) {
            let lines = calls.outside_system().filter(|code| code.owner == Owner::Project);
            place.caller = lines.filter_map(|code| code.frame.location.as_ref()).find_map(|line| {
                let statement = self.debug.statements.at(line);
                tests.contains(&&*statement.function).then(|| statement.name.clone())
            });
        }
        place
    }

    /// A native test's return code, or a failed `setup`, can end the whole check.
    fn stop_if_told_to(&self, stage: Stage, message: &str, code: Option<i32>) -> Result<(), Stop> {
        let meaning = code.and_then(|code| self.job.group.origin.codes().get(&code).copied());
        let (said, is_first_round) = (format!("{}{message}", hook_prefix(stage)), self.baseline.run_time.is_none());
        let error = |reason: String| Stop::Error(format!("{reason}\n{}", self.round.output.text()).trim_end().into());
        match meaning {
            // Once it has run, a test that finds nothing to run on may well have been misled by a race.
            Some(Code::Skip) if is_first_round => {
                Err(Stop::Skipped(format!("it {said}, which the suite maps to `skip`")))
            }
            Some(Code::Error) => Err(error(format!("it {said}, which the suite maps to `error`"))),
            Some(Code::Fatal) => {
                crate::interrupt::stop_everything(format!("{} {said}, which is fatal", self.job.name));
                Err(error(format!("it {said}, which the suite maps to `fatal`")))
            }
            _ if stage == Stage::Setup && is_first_round => Err(error(said)),
            _ => Ok(()),
        }
    }

    /// Where a run only passes on the panic of one of its threads, that panic is the failure.
    pub fn trace_back(&self, own: Failure, thread_panics: &mut Vec<Failure>, is_first: bool) -> Failure {
        let is_unexpected = |panic: &Failure| {
            panic.nature == Nature::Ordinary && !self.baseline.deliberate_panics.contains(&panic.location)
        };
        let cause = match own.nature {
            // A failing model panics again as it unwinds, and its first panic is the one that tells why.
            _ if self.ran_a_model() => (!thread_panics.is_empty()).then_some(0),
            Nature::Relayed => thread_panics.iter().position(is_unexpected),
            Nature::Abandoned if is_first => thread_panics.iter().position(is_unexpected),
            _ => None,
        };
        let Some(mut cause) = cause.map(|index| thread_panics.remove(index)) else { return own };
        if own.nature == Nature::Abandoned {
            cause.message += &format!("\nanother thread then failed: {}", own.headline());
        }
        cause
    }

    fn panicked(&mut self, panic: Panic, test: &Job) -> Failure {
        let calls = self.calls(panic.stack);
        let position = panic.position.filter(|at| Owner::of_source(at.file) != Owner::System);
        let position =
            position.map(|at| Location { file: short_path(&test.group.target.root.join(at.file)), line: at.line });
        let in_model = self.ran_a_model().then(|| calls.project_location()).flatten();
        let location = in_model.or(position).or_else(|| calls.location()).or_else(|| test.location.clone());
        let says = |parts: &[&str]| parts.iter().any(|part| panic.message.contains(part));
        let nature = if says(&RELAYS) || says(&crate::protocol::RELAYS_OF_TASKS) {
            Nature::Relayed
        } else if says(&ABANDONED) {
            Nature::Abandoned
        } else {
            Nature::Ordinary
        };
        let is_deadlock = self.ran_a_model() && panic.message.starts_with("deadlock");
        let stack = ThreadStack { title: "where it failed".to_owned(), frames: calls.shown() };
        Failure {
            kind: if is_deadlock { Kind::Deadlock } else { Kind::Panic },
            nature,
            message: format!("{}{}", panic.message, self.returned_error(panic).unwrap_or_default()),
            // Copies print at once, so a returned error's text is not the same each time.
            gist: gist(panic.message),
            places: location.iter().map(|location| self.place(location, &calls)).collect(),
            location,
            stacks: if calls.outside_system().count() > 2 { vec![stack] } else { Vec::new() },
            ..Failure::default()
        }
    }

    /// libtest prints the error of a test that returns one, and passes on only that it did.
    fn returned_error(&self, panic: Panic) -> Option<String> {
        if panic.position.is_some() || !panic.message.ends_with("returned an error") {
            return None;
        }
        let printed = self.round.output.text();
        let error = printed.lines().find_map(|line| line.strip_prefix("Error: "))?;
        Some(format!(": {}", error.split("Error: ").next().unwrap_or(error)))
    }

    fn bad_ending(&mut self, thread_panics: &mut Vec<Failure>) -> Result<Option<Failure>, Stop> {
        let logged = self.round.log.events().find_map(|event| match event {
            Event::Deadlocked => Some(Ending::Deadlock),
            Event::OnlyTimersFired => Some(Ending::Timeout),
            Event::Shortage { .. } => Some(Ending::Finished),
            _ => None,
        });
        if self.round.ending == Ending::Timeout && gives_up_early(self.setup) {
            return Ok(None);
        }
        let deliberate = &self.baseline.deliberate_panics;
        let earlier = thread_panics.iter().find(|panic| !deliberate.contains(&panic.location));
        Ok(Some(match logged.as_ref().unwrap_or(&self.round.ending) {
            Ending::Finished | Ending::Interrupted | Ending::OutOfTime { .. } => return Ok(None),
            // A failing model often aborts while it unwinds.
            Ending::Died(_) if self.ran_a_model() && !thread_panics.is_empty() => thread_panics.remove(0),
            Ending::Died(status) => self.crash(*status)?,
            Ending::Deadlock => self.hang(Kind::Deadlock, earlier),
            Ending::Timeout => self.hang(Kind::Timeout, earlier),
        }))
    }
}

fn hook_prefix(stage: Stage) -> &'static str {
    match stage {
        Stage::Test => "",
        Stage::Setup => "the setup hook failed: ",
        Stage::BeforeEach => "the before_each hook failed: ",
        Stage::AfterEach => "the after_each hook failed: ",
        Stage::Check => "the check hook failed: ",
        Stage::Teardown => "the teardown hook failed: ",
    }
}

/// Says which hook failed, if one did.
pub fn in_stage(failure: Failure, stage: Stage) -> Failure {
    let prefix = hook_prefix(stage);
    Failure {
        kind: if stage == Stage::Check { Kind::Check } else { failure.kind },
        message: format!("{prefix}{}", failure.message),
        gist: format!("{prefix}{}", failure.gist),
        ..failure
    }
}
