//! One scenario, as a small program whose variables hold handles.

use super::Api;
use super::signature::{Access, Need};
pub use crate::abi::Part;
use std::any::TypeId;

#[derive(Clone)]
pub struct Call {
    pub part: Part,
    pub operation: usize,
    /// For each need of the operation, a variable or the index of an argument.
    pub inputs: Vec<usize>,
    /// The variables that it fills.
    pub outputs: std::ops::Range<usize>,
    /// More than once only before the threads start, to fill a structure.
    pub times: usize,
}

/// Who has a variable while the threads run.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// The part that made it.
    Stays,
    Shared,
    /// That thread drops it as it ends.
    Moved(usize),
    /// That thread gives it back as it ends.
    Lent(usize),
}

#[derive(Clone)]
pub struct Variable {
    pub type_id: TypeId,
    pub made_in: Part,
    pub home: Home,
}

/// Its calls are in the order of their parts.
#[derive(Clone, Default)]
pub struct Program {
    pub calls: Vec<Call>,
    pub variables: Vec<Variable>,
    pub threads: usize,
}

impl Call {
    pub fn handles<'a>(&'a self, api: &'a Api) -> impl Iterator<Item = (usize, Access)> + 'a {
        self.inputs.iter().zip(&api.operations[self.operation].needs).filter_map(|(input, need)| match need {
            Need::Handle(_, access) => Some((*input, *access)),
            Need::OneOf(_) => None,
        })
    }
}

impl Program {
    /// `omitted` has a bit for each call. The calls that needed its handles go with it.
    pub fn without(&self, api: &Api, omitted: u64) -> Self {
        let mut is_filled = vec![false; self.variables.len()];
        let mut calls = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            if omitted >> index & 1 == 0 && call.handles(api).all(|(variable, _)| is_filled[variable]) {
                is_filled[call.outputs.clone()].fill(true);
                calls.push(call.clone());
            }
        }
        Self { calls, ..self.clone() }
    }

    pub fn calls_in(&self, part: Part) -> impl Iterator<Item = (usize, &Call)> {
        self.calls.iter().enumerate().filter(move |(_, call)| call.part == part)
    }

    /// The variables that still hold a handle as the thread ends, and that it then drops.
    pub fn dropped_by(&self, api: &Api, thread: usize) -> Vec<usize> {
        let is_its = |variable: &usize| {
            let Variable { made_in, home, .. } = self.variables[*variable];
            made_in == Part::Thread(thread) || home == Home::Moved(thread)
        };
        let is_consumed =
            |variable| self.calls.iter().any(|call| call.handles(api).any(|it| it == (variable, Access::Value)));
        self.calls.iter().flat_map(|call| call.outputs.clone()).filter(is_its).filter(|it| !is_consumed(*it)).collect()
    }
}
