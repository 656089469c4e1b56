//! Draws a program from a seed.
//!
//! It draws the calls that it wants, and makes each handle that they need on demand. A handle comes from one that is
//! there already if it can, as a clone does, since calls on separate instances never meet.

use super::Api;
use super::program::{Call, Home, Part, Program, Variable};
use super::signature::{Access, Need};
use crate::rng::Rng;
use std::any::TypeId;

/// The calls that each thread is to make. Judging a failure takes every order of them, so they are few.
const LAYOUTS: [&[usize]; 10] =
    [&[1, 1], &[1, 1], &[1, 1], &[2, 1], &[1, 2], &[2, 2], &[3, 1], &[1, 1, 1], &[1, 1, 1], &[2, 1, 1]];
const MOST_CONCURRENT_CALLS: usize = 5;
/// racehorse names the calls to leave out by the bits of one number.
const MOST_CALLS: usize = 32;
/// Structures grow, wrap around and start a new block near such sizes.
const REPEATS: [usize; 8] = [2, 3, 4, 7, 8, 16, 31, 32];
/// A handle may need a builder, which needs a setting, and so on.
const DEEPEST: usize = 4;
const TRIES: usize = 6;

/// The operations, sorted by how they can be drawn.
pub struct Menu<'a> {
    api: &'a Api,
    /// Those that take a handle, or else all.
    methods: Vec<usize>,
    on_a_subject: Vec<usize>,
    free_standing: Vec<usize>,
}

impl<'a> Menu<'a> {
    pub fn of(api: &'a Api) -> Self {
        let those = |holds: &dyn Fn(&[Need]) -> bool| -> Vec<usize> {
            (0..api.operations.len()).filter(|index| holds(&api.operations[*index].needs)).collect()
        };
        let free_standing = those(&|needs| needs.iter().all(|need| matches!(need, Need::OneOf(_))));
        let mut methods = those(&|needs| needs.iter().any(|need| matches!(need, Need::Handle(..))));
        if api.subjects.is_empty() {
            methods.extend(free_standing.iter().filter(|index| api.operations[**index].gives.is_empty()));
        }
        let methods = if methods.is_empty() { free_standing.clone() } else { methods };
        let is_a_subject = |need: &Need| matches!(need, Need::Handle(id, _) if api.subjects.contains(id));
        let on_a_subject =
            if api.subjects.is_empty() { methods.clone() } else { those(&|it| it.iter().any(is_a_subject)) };
        Self { api, methods, on_a_subject, free_standing }
    }

    /// False if no call can be made at all.
    pub fn has_a_start(&self) -> bool {
        !self.free_standing.is_empty() && !self.on_a_subject.is_empty()
    }

    pub fn draw(&self, seed: u64) -> Program {
        let mut rng = Rng(seed);
        let layout = rng.pick(&LAYOUTS);
        let first = rng.pick(&self.on_a_subject);
        // A bug often needs one operation twice, so half of the programs keep to a few.
        let few: Vec<usize> = (0..1 + rng.below(3)).map(|_| rng.pick(&self.methods)).chain([first]).collect();
        let usual = if rng.below(2) == 0 { &few } else { &self.methods };
        let only_argument = (rng.below(3) == 0).then(|| rng.below(12));
        let program = Program { threads: layout.len(), ..Program::default() };
        let mut draft = Draft { api: self.api, rng, only_argument, program, is_consumed: Vec::new() };

        if let Some(Need::Handle(id, _)) = self.api.operations[first].needs.first() {
            draft.attempt(|draft| draft.make(*id, Part::Before, 0).map(drop));
        }
        for _ in 0..draft.rng.below(4) {
            let operations = if draft.rng.below(2) == 0 { usual } else { &self.methods };
            if draft.add_one_of(operations, Part::Before) {
                draft.perhaps_repeat();
            }
        }
        for position in 0..layout[0].max(layout[1]) {
            for thread in (0..layout.len()).filter(|thread| position < layout[*thread]) {
                let part = Part::Thread(thread);
                let operations = if draft.rng.below(12) == 0 { &self.free_standing } else { usual };
                let _ = (position, thread) == (0, 0) && draft.add_one_of(&[first], part)
                    || draft.add_one_of(operations, part)
                    || draft.add_one_of(&self.methods, part);
            }
        }
        // Damage often shows only afterwards.
        for _ in 0..draft.rng.below(3) {
            draft.add_one_of(usual, Part::After);
        }
        draft.program.calls.sort_by_key(|call| call.part);
        draft.program
    }
}

struct Draft<'a> {
    api: &'a Api,
    rng: Rng,
    only_argument: Option<usize>,
    program: Program,
    is_consumed: Vec<bool>,
}

impl Draft<'_> {
    /// Leaves the program as it was if `change` fails halfway.
    fn attempt<T>(&mut self, change: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let earlier = (self.program.calls.len(), self.program.variables.clone(), self.is_consumed.clone());
        let changed = change(self);
        if changed.is_none() {
            self.program.calls.truncate(earlier.0);
            (self.program.variables, self.is_consumed) = (earlier.1, earlier.2);
        }
        changed
    }

    fn add_one_of(&mut self, operations: &[usize], part: Part) -> bool {
        (0..TRIES.min(operations.len())).any(|_| {
            let operation = self.rng.pick(operations);
            // A handle that is gone before the threads start would only have to be made again.
            let Api { operations, .. } = self.api;
            let consumes = matches!(operations[operation].needs.first(), Some(Need::Handle(_, Access::Value)));
            let is_a_waste = part == Part::Before && consumes && self.rng.below(4) > 0;
            !is_a_waste && self.attempt(|draft| draft.add(operation, part, 0)).is_some()
        })
    }

    fn perhaps_repeat(&mut self) {
        let times = if self.rng.below(6) == 0 { self.rng.pick(&REPEATS) } else { 1 };
        let Some(call) = self.program.calls.last_mut() else { return };
        if call.outputs.is_empty() && call.handles(self.api).all(|(_, access)| access != Access::Value) {
            call.times = times;
        }
    }

    /// Returns the variables that the call fills.
    fn add(&mut self, operation: usize, part: Part, depth: usize) -> Option<std::ops::Range<usize>> {
        let (api, mut inputs, mut taken) = (self.api, Vec::new(), Vec::new());
        for need in &api.operations[operation].needs {
            inputs.push(match need {
                Need::OneOf(arguments) => self.only_argument.unwrap_or(self.rng.below(1 << 20)) % arguments.len(),
                Need::Handle(id, access) => {
                    let variable =
                        self.find(*id, *access, part, &taken, depth).or_else(|| self.make(*id, part, depth))?;
                    self.claim(variable, *access, part)?;
                    taken.push(variable);
                    variable
                }
            });
        }
        let first = self.program.variables.len();
        let outputs = first..first + api.operations[operation].gives.len();
        let call = Call { part, operation, inputs, outputs: outputs.clone(), times: 1 };
        // Making a later input may have consumed an earlier one.
        let is_whole = call.handles(api).all(|(variable, _)| !self.is_consumed[variable]);
        let concurrent = self.program.calls.iter().filter(|call| matches!(call.part, Part::Thread(_))).count();
        let has_room = concurrent < MOST_CONCURRENT_CALLS || !matches!(part, Part::Thread(_));
        if !is_whole || !has_room || self.program.calls.len() == MOST_CALLS {
            return None;
        }
        call.handles(api).for_each(|(variable, access)| self.is_consumed[variable] |= access == Access::Value);
        for type_id in &api.operations[operation].gives {
            self.program.variables.push(Variable { type_id: *type_id, made_in: part, home: Home::Stays });
            self.is_consumed.push(false);
        }
        self.program.calls.push(call);
        Some(outputs)
    }

    fn may_use(&self, variable: usize, access: Access, part: Part) -> bool {
        let Variable { type_id, made_in, home } = self.program.variables[variable];
        !self.is_consumed[variable]
            && match (part, home) {
                (Part::Thread(_), Home::Stays) if made_in == Part::Before => self.api.type_of(type_id).is_some(),
                (Part::Thread(_), Home::Stays) => made_in == part,
                (Part::Thread(_), Home::Shared) => access == Access::Ref,
                (Part::Thread(thread), Home::Moved(owner) | Home::Lent(owner)) => thread == owner,
                (Part::Before, _) => made_in == Part::Before && (home == Home::Stays || access != Access::Value),
                (Part::After, _) => !matches!(made_in, Part::Thread(_)) && !matches!(home, Home::Moved(_)),
            }
    }

    fn find(&mut self, id: TypeId, access: Access, part: Part, taken: &[usize], depth: usize) -> Option<usize> {
        let fits = |variable: &usize| {
            self.program.variables[*variable].type_id == id
                && !taken.contains(variable)
                && self.may_use(*variable, access, part)
        };
        let fitting: Vec<usize> = (0..self.program.variables.len()).filter(fits).collect();
        // Now and then a thread gets a handle of its own, though it could have shared one.
        let wants_another = depth == 0 && matches!(part, Part::Thread(_)) && self.rng.below(4) == 0;
        let another = wants_another.then(|| self.derive(id, part)).flatten();
        another.or_else(|| (!fitting.is_empty()).then(|| self.rng.pick(&fitting)))
    }

    /// Settles who has the variable while the threads run.
    fn claim(&mut self, variable: usize, access: Access, part: Part) -> Option<()> {
        self.may_use(variable, access, part).then_some(())?;
        let Variable { type_id, made_in, home } = &mut self.program.variables[variable];
        if let (Part::Thread(thread), Part::Before, Home::Stays) = (part, *made_in, *home) {
            let can_be_shared = access == Access::Ref && self.api.type_of(*type_id)?.share.is_some();
            *home = match self.rng.below(6) {
                0..=3 if can_be_shared => Home::Shared,
                0..=1 => Home::Lent(thread),
                _ => Home::Moved(thread),
            };
        }
        Some(())
    }

    fn make(&mut self, id: TypeId, part: Part, depth: usize) -> Option<usize> {
        let makers =
            self.makers_of(id, |needs| !needs.iter().any(|need| matches!(need, Need::Handle(its, _) if *its == id)));
        (depth < DEEPEST).then(|| self.derive(id, part).or_else(|| self.make_with(&makers, id, part, depth + 1)))?
    }

    /// Makes one from handles that are there already, and leaves those.
    fn derive(&mut self, id: TypeId, part: Part) -> Option<usize> {
        let is_there = |need: &Need| match need {
            Need::Handle(id, access) => {
                let mut variables = self.program.variables.iter().zip(&self.is_consumed);
                *access != Access::Value && variables.any(|(it, is_consumed)| it.type_id == *id && !is_consumed)
            }
            Need::OneOf(_) => true,
        };
        let makers =
            self.makers_of(id, |needs| matches!(needs.first(), Some(Need::Handle(..))) && needs.iter().all(is_there));
        self.make_with(&makers, id, part, DEEPEST)
    }

    fn makers_of(&self, id: TypeId, takes: impl Fn(&[Need]) -> bool) -> Vec<usize> {
        let operations = self.api.operations.iter().enumerate();
        operations.filter(|(_, it)| it.gives.contains(&id) && takes(&it.needs)).map(|(index, _)| index).collect()
    }

    fn make_with(&mut self, makers: &[usize], id: TypeId, part: Part, depth: usize) -> Option<usize> {
        // A handle that cannot be sent has to be made by the thread that uses it.
        let part = if part != Part::After && self.api.type_of(id).is_some() { Part::Before } else { part };
        (0..makers.len().min(2)).find_map(|_| {
            let maker = self.rng.pick(makers);
            let mut made = self.attempt(|draft| draft.add(maker, part, depth))?;
            made.find(|variable| self.program.variables[*variable].type_id == id)
        })
    }
}
