//! Looking for a failure that is known from a token: in `replay`, and for a suite's `regressions`.

use super::token::{Method, Token};
use crate::ledger::{Ledger, Purpose};
use crate::model::{Engine, Gap, Stop};
use crate::plan::Job;
use crate::round::{Runner, Setup};
use crate::text::count;
use crate::triage::{self, Case, repeat};

/// How `explore` looks for such failures.
#[derive(Default)]
pub struct Pursuit {
    /// These come before its own rounds.
    schedules: Vec<Setup>,
    /// Digests of the functions in which a switch has failed the test before.
    pub aims: Vec<u16>,
    /// Its budget does not end it before this round.
    pub least_rounds: u64,
    /// Its guesses do not end it before this round.
    pub wanted_rounds: u64,
}

/// How long to look, in multiples of the round that found the failure.
pub struct Persistence {
    /// Whatever the budget.
    least: u64,
    /// Within the budget, even if nothing new turns up.
    wanted: u64,
    /// An early find may have been luck, so it counts as one at this round.
    earliest: u64,
}

pub const TO_CHECK_A_FIX: Persistence = Persistence { least: 5, wanted: 30, earliest: 100 };
const IN_EVERY_RUN: Persistence = Persistence { least: 2, wanted: 10, earliest: 30 };

impl Pursuit {
    pub fn aim(&mut self, token: &Token, persistence: &Persistence) {
        let found = token.found_at_round().unwrap_or(1);
        self.least_rounds = self.least_rounds.max(persistence.least * found);
        self.wanted_rounds = self.wanted_rounds.max(persistence.wanted * found.max(persistence.earliest));
        self.aims.extend(token.aims());
    }

    pub fn aim_at_regressions(&mut self, ledger: &mut Ledger, job: &Job) -> Result<(), Stop> {
        for index in &job.regressions {
            let suite = &job.group.suite;
            let token = Token::decode(&suite.keys.regressions[*index].token.0)
                .map_err(|fault| Stop::Error(suite.say_at(&format!("regressions.{index}"), &fault)))?;
            if !job.uses(token.engine()) {
                let reason = format!("it needs the {} engine", token.engine());
                ledger.leave_unchecked(Gap::EngineUnavailable, format!("the regression of {}", job.id), &reason);
                continue;
            }
            self.aim(&token, &IN_EVERY_RUN);
            // The settings may have ruled that round out since.
            if let Method::Schedule(setup) = token.method
                && token.partner.is_none()
                && setup.scheduling.memory_model == job.settings.memory_model
                && setup.shape.copies <= job.settings.threads
                && setup.shape.runs <= job.settings.runs
            {
                self.schedules.push(setup);
            }
        }
        Ok(())
    }

    /// What fails here is triaged like any other failure.
    pub fn follow_schedules(&mut self, case: &mut Case, runner: &mut dyn Runner) -> Result<(), Stop> {
        for setup in std::mem::take(&mut self.schedules) {
            let lab = &mut case.lab(runner);
            repeat::allow(lab, setup.shape.total(), 0)?;
            lab.ledger.runs += lab.run(&setup, Purpose::Search(Engine::Explore, 1))?.runs;
            triage::examine(case, runner)?;
        }
        Ok(())
    }
}

/// How much it means that so many rounds of `explore` did not show the token's failure.
pub fn evidence(token: &Token, rounds: u64) -> String {
    let tried = match token.aims().len() {
        0 => count(rounds, "schedule"),
        aims => format!("{}, aimed at {},", count(rounds, "schedule"), count(aims, "function")),
    };
    let Some(found) = token.found_at_round() else {
        return format!("{tried} passed; this token does not say how many it took to find the failure");
    };
    let strength = match rounds / found.max(20) {
        20.. => "strong evidence of a fix",
        5.. => "fair evidence of a fix",
        _ => "weak evidence of a fix; raise --budget or --rounds",
    };
    format!("{tried} passed, and it took {found} to find the failure: {strength}")
}
