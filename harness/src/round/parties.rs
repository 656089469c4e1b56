//! Whose each step of a traced round is.
//!
//! The **parties** are the copies, or the runs of a lone copy. The **victim** is the run that failed.

use super::Setup;
use super::trace::Step;
use crate::debuginfo::{Code, Static, TestCode};
use crate::model::{Apart, Object, Resource};
use crate::protocol::Who;
use std::collections::BTreeSet;
use std::rc::Rc;

pub struct Parties {
    pub test_code: TestCode,
    one_copy: bool,
    apart: Apart,
    failed: Option<Who>,
    /// How many steps came before the failure.
    pub failed_after: usize,
    /// Threads that make steps with no test code on their stack. A pool's work for whichever copy asks.
    workers: BTreeSet<u32>,
}

impl Parties {
    pub fn new(test_code: TestCode, setup: &Setup, failure: Option<(Who, usize)>, steps: &[Step]) -> Self {
        let (failed, failed_after) = (failure.map(|(who, _)| who), failure.map_or(0, |(_, steps)| steps));
        let (one_copy, apart) = (setup.shape.copies == 1, setup.apart.clone());
        let mut parties = Self { test_code, one_copy, apart, failed, failed_after, workers: BTreeSet::new() };
        let of_threads = steps.iter().filter(|step| step.who.thread != 0 && !step.is_thread_machinery());
        parties.workers = of_threads.filter(|step| !parties.is_for_a_test(step)).map(|step| step.who.thread).collect();
        parties
    }

    pub fn of(&self, who: Who) -> Option<u32> {
        if self.one_copy { Some(who.run) } else { who.copy }
    }

    /// What the step touches, unless each copy has its own. A copy's own file has a name of its own.
    pub fn shared_object<'s>(&self, step: &'s Step) -> Option<&'s Object> {
        let is_apart = |object: &Object| object.kind != Resource::File && self.apart.holds(object.kind, &object.name);
        step.object.as_ref().filter(|object| self.one_copy || !is_apart(object))
    }

    /// For a frame of this step. A method of the static's own type is code under test, wherever it is written.
    pub fn is_test_code(&self, code: &Code, step: &Step) -> bool {
        let declaration = || step.item.as_ref()?.declaration();
        self.test_code.holds(code)
            && !declaration().is_some_and(|declared| is_method_of(&code.frame.function, &declared.type_name))
    }

    /// Test code makes the step itself, or through std alone.
    pub fn is_direct(&self, step: &Step) -> bool {
        step.calls.outside_system().next().is_some_and(|code| self.is_test_code(code, step))
    }

    /// It is direct, but on a static that the test does not declare.
    pub fn is_inline(&self, step: &Step) -> bool {
        let is_the_librarys = |item: &Rc<Static>| {
            !self.test_code.declares(&item.name, item.declaration().map(|declared| &declared.location))
        };
        step.item.as_ref().is_some_and(is_the_librarys) && self.is_direct(step)
    }

    pub fn is_in_a_call(&self, step: &Step) -> bool {
        !self.is_direct(step) || self.is_inline(step)
    }

    fn is_for_a_test(&self, step: &Step) -> bool {
        step.calls.outside_system().any(|code| self.test_code.holds(code))
    }

    pub fn is_worker(&self, step: &Step) -> bool {
        self.workers.contains(&step.who.thread)
    }

    /// By the failing copy, in this run or an earlier one.
    pub fn is_the_victims(&self, step: &Step) -> bool {
        self.failed.is_some_and(|failed| self.of(step.who) == self.of(failed)) && !self.is_worker(step)
    }

    /// What the failure can have come of: the failing run's steps, and those that workers make for a test.
    pub fn leads_to_the_failure(&self, step: &Step) -> bool {
        let is_of_the_run = self.is_the_victims(step) && self.failed.is_some_and(|failed| failed.run == step.who.run);
        let is_a_job = self.failed.is_some() && self.is_worker(step) && self.is_for_a_test(step);
        !step.is_cleanup && (is_of_the_run || is_a_job)
    }
}

fn is_method_of(function: &str, type_name: &str) -> bool {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut types = function.split(is_separator).filter(|word| word.starts_with(char::is_uppercase));
    types.any(|name| type_name.split(is_separator).any(|part| part == name))
}
