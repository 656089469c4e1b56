//! Runs a crate's own loom models, each once and in its own process.

use crate::ledger::{Purpose, SearchRecord, Tester};
use crate::model::{Engine, Flavor, Shape, Stop, Stopped};
use crate::round::{Observation, Setup};

/// Enters a search only if the test ran a model.
pub fn run(tester: &mut Tester) -> Result<Observation, Stop> {
    let observation = tester.run(&Setup::new(Flavor::Loom, Shape::ONCE, 0), Purpose::Search(Engine::Loom, 1))?;
    let models = &observation.models;
    if models.bounds.is_empty() {
        return Ok(observation);
    }
    let stopped = if !observation.failures.is_empty() {
        Stopped::ModelFailed
    } else if models.ran_out_of_time {
        Stopped::BudgetSpent
    } else if models.completed < models.bounds.len() {
        Stopped::ModelLimit
    } else {
        Stopped::ModelSearched { preemption_bound: models.bounds.iter().flatten().min().copied() }
    };
    tester.ledger.runs += models.executions.max(1);
    tester.ledger.searches.push(SearchRecord { rounds: 1, stopped, ..SearchRecord::new(Engine::Loom) });
    Ok(observation)
}
