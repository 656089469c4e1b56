//! A test that is only a function from a round's setup to what fails in it.

use crate::check::course::Course;
use crate::ledger::Ledger;
use crate::model::{Engine, Failure, Footprint, Kind, Object, Place, Resource, Rule, Stop, Touch, Verdict};
use crate::plan::Settings;
use crate::profile::{Profile, Restrictions};
use crate::protocol::Record;
use crate::round::{Baseline, Moment, Observation, Runner, Scheduled, Setup, Trace};
use crate::suite::values::Day;
use crate::suite::{Lists, Tuning, Xfail};
use crate::triage::{Case, control};
use crate::verdict::{self, Sifted};
use std::time::Duration;

type Behaviour<'a> = Box<dyn FnMut(&Setup) -> Vec<Failure> + 'a>;

pub struct Fake<'a> {
    behaviour: Behaviour<'a>,
    pub footprint: Footprint,
    pub run_time: Duration,
    /// How many times as long as their price its rounds take.
    pub slowness: f64,
    /// The runs of a scheduled round that end before the step limit.
    pub runs_within_step_limit: u32,
    /// Of a scheduled round that passes. One that fails has a hundred.
    pub steps: u64,
    /// Of threads at shared memory, in each scheduled round.
    pub meetings: u64,
    pub exact_rounds: Option<u32>,
    pub engines: Vec<Engine>,
    pub xfails: Vec<Xfail>,
    rounds: Vec<(Setup, Vec<Failure>)>,
}

pub struct Judged {
    pub verdict: Verdict,
    pub margin: Option<Duration>,
    pub sifted: Sifted,
    /// Each round that ran, with what failed in it.
    pub rounds: Vec<(Setup, Vec<Failure>)>,
    pub not_checked: Vec<String>,
}

/// A failed assertion at the statement `at`, in a round's first run.
pub fn panic(at: &str, message: &str) -> Failure {
    let places = [Place { statement: at.to_owned(), ..Place::default() }].into();
    Failure { places, run: Some(0), ..Failure::new(Kind::Panic, message.to_owned()) }
}

pub fn when(fails: bool, failure: Failure) -> Vec<Failure> {
    if fails { vec![failure] } else { Vec::new() }
}

impl<'a> Fake<'a> {
    /// It is fast, starts no thread, reads no clock, and writes one static.
    pub fn new(behaviour: impl FnMut(&Setup) -> Vec<Failure> + 'a) -> Self {
        let state = Object { kind: Resource::Static, name: "STATE".to_owned(), address: 8 };
        let touches = vec![(state, Touch { writes: true, keeps_writing: true, overwrites: true })];
        Self {
            behaviour: Box::new(behaviour),
            footprint: Footprint { is_complete: true, touches, ..Footprint::default() },
            run_time: Duration::from_micros(50),
            slowness: 1.0,
            runs_within_step_limit: u32::MAX,
            steps: 100,
            meetings: 0,
            exact_rounds: Some(50),
            engines: vec![Engine::Explore, Engine::Threads],
            xfails: Vec::new(),
            rounds: Vec::new(),
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn judge(mut self) -> Judged {
        let (engines, xfails) = (self.engines.clone(), self.xfails.clone());
        let settings = Settings {
            engines: engines.clone(),
            rounds: self.exact_rounds,
            ..Settings::new(&Tuning::default(), false)
        };
        let lists = Lists { xfails: &xfails, suppressions: &[] };
        let (profile, restrictions, ledger) = (Profile::default(), Restrictions::new(0, true), Ledger::default());
        let exact_rounds = engines.iter().map(|engine| (*engine, self.exact_rounds));
        let mut course = Course::new(Case { settings, lists, profile, restrictions, ledger }, exact_rounds);
        let mut ended = control::first_runs(&mut course.case, &mut self).map(drop);
        while ended.is_ok() && !course.is_done() {
            ended = course.step(&mut self);
        }
        let ledger = course.case.ledger;
        let sifted = verdict::sift(&ledger, &[], lists);
        let verdict = verdict::decide(ended.err().as_ref(), &sifted.findings, &xfails, Day(0)).verdict;
        let not_checked = ledger.not_checked.iter().map(|item| item.code.clone()).collect();
        let margin = ledger.margin.map(|margin| margin.setup.stall());
        Judged { verdict, margin, sifted, not_checked, rounds: self.rounds }
    }
}

impl Judged {
    pub fn rules(&self) -> Vec<Rule> {
        self.sifted.set_aside.iter().map(|item| item.rule).collect()
    }
}

impl Runner for Fake<'_> {
    fn run(&mut self, setup: &Setup, _: &Baseline, _: bool) -> Result<Observation, Stop> {
        let failures = (self.behaviour)(setup);
        self.rounds.push((setup.clone(), failures.clone()));
        let ended = failures.first().and_then(|failure| failure.run).map(|run| (run + 1) * setup.shape.copies);
        let most_runs = if setup.is_scheduled() { self.runs_within_step_limit } else { u32::MAX };
        let scheduled = Scheduled {
            schedule: Some(Vec::new()),
            is_deterministic: true,
            steps: if failures.is_empty() { self.steps } else { 100 },
            shared_steps: if failures.is_empty() { self.steps } else { 100 },
            meetings: self.meetings,
            virtual_time: self.run_time * setup.shape.total(),
            used_clock: self.footprint.uses_clock,
            ..Scheduled::default()
        };
        let elapsed = (self.run_time * setup.shape.total()).mul_f64(self.slowness);
        Ok(Observation {
            failures,
            elapsed,
            cpu_time: Some(elapsed).filter(|_| !self.footprint.uses_clock),
            runs: ended.unwrap_or(setup.shape.total()).min(most_runs).into(),
            started_threads: self.footprint.starts_threads,
            started_real_threads: self.footprint.starts_threads,
            scheduled: if setup.is_scheduled() { scheduled } else { Scheduled::default() },
            footprint: (setup.scheduling.record == Record::Footprint).then(|| self.footprint.clone()),
            moments: Vec::from_iter((setup.scheduling.record == Record::Moments).then(Moment::default)),
            trace: (setup.scheduling.record == Record::Trace).then(Trace::default),
            ..Observation::default()
        })
    }
}
