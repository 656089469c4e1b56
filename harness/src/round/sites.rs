//! Says where in the code a round's sites are.

use super::failure::Reader;
use super::trace::{Step, is_thread_machinery};
use crate::debuginfo::{Calls, Owner};
use crate::protocol::Event;
use crate::text::digest;

/// Each makes a token longer.
const MOST_AIMS: usize = 6;

#[derive(Clone, Debug)]
pub struct Site {
    pub site: u16,
    pub nearness: Nearness,
    /// The digest of its function.
    pub aim: u16,
}

/// How far a step is from the user's code.
#[derive(Clone, Copy, Debug)]
pub enum Nearness {
    InTheProject,
    /// In the dependency that the project called.
    InWhatItCalls,
    Deeper,
    /// None of the project's code is on the stack, as in a pool's idle loop.
    Apart,
    ThreadMachinery,
}

/// The innermost function that is not std's. Unlike a site or a line, its name outlives a rebuild.
pub fn function_of(calls: &Calls) -> Option<&str> {
    Some(without_closures(&calls.outside_system().next()?.frame.function))
}

/// Closures and async bodies are numbered, so their names do not outlive a rebuild.
pub fn without_closures(function: &str) -> &str {
    function.split("::{").next().unwrap_or(function)
}

pub fn aim_at(function: &str) -> u16 {
    digest(function) as u16
}

/// The functions in which a schedule held a thread back, and then those in which other threads used the same memory.
pub fn aims_of(steps: &[Step]) -> Vec<u16> {
    // The window lies between a held step and its thread's step before.
    let mut edges = Vec::new();
    for held in steps.iter().filter(|step| step.held).rev() {
        edges.push(held);
        edges.extend(steps[..held.number].iter().rfind(|step| step.who == held.who));
    }
    let address = |step: &Step| step.memory.map(|(address, _)| address);
    let is_a_rival = |step: &&Step| {
        address(step).is_some() && edges.iter().any(|edge| edge.who != step.who && address(edge) == address(step))
    };
    let mut aims = Vec::new();
    for step in edges.iter().copied().chain(steps.iter().rev().filter(is_a_rival)) {
        let aim = function_of(&step.calls).filter(|_| !step.is_thread_machinery()).map(aim_at);
        aims.extend(aim.filter(|aim| !aims.contains(aim)));
        if aims.len() == MOST_AIMS {
            break;
        }
    }
    aims
}

impl Reader<'_> {
    pub fn sites(&mut self) -> Vec<Site> {
        let mut sites = Vec::new();
        for event in self.round.log.events() {
            let Event::Step { step } = event else { continue };
            let calls = self.calls(step.stack);
            sites.push(Site {
                site: step.site,
                nearness: nearness(&calls),
                aim: aim_at(function_of(&calls).unwrap_or_default()),
            });
        }
        sites
    }
}

fn nearness(calls: &Calls) -> Nearness {
    if is_thread_machinery(calls) {
        return Nearness::ThreadMachinery;
    } else if calls.project_location().is_none() {
        return Nearness::Apart;
    }
    let dependencies = calls.outside_system().take_while(|code| code.owner != Owner::Project);
    let mut packages: Vec<_> = dependencies
        .filter_map(|code| code.frame.location.as_ref()?.file.rsplit_once("/src/"))
        .map(|(package, _)| package)
        .collect();
    packages.dedup();
    // One call on a channel of std's makes dozens of steps, as one on any library's does.
    let is_in_a_channel = calls.system_call().is_some_and(|call| call.contains("std::sync::mp"));
    match packages.len() + usize::from(is_in_a_channel) {
        0 => Nearness::InTheProject,
        1 => Nearness::InWhatItCalls,
        _ => Nearness::Deeper,
    }
}
