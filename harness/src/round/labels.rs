//! What a reader calls each thread and task of a round.

use super::Members;
use super::failure::Reader;
use super::trace::Step;
use crate::protocol::Who;
use std::collections::BTreeSet;

pub struct Labels {
    /// For a pair, its two tests in the order of the request.
    tests: Option<[String; 2]>,
    copies: u32,
    child: Option<usize>,
    /// Those that made a traced step, by their copies.
    tasks: BTreeSet<(Option<u32>, u64)>,
}

impl Reader<'_> {
    pub fn labels(&self) -> Labels {
        let tests = self.partner.filter(|_| self.setup.members == Members::All).map(|partner| {
            let names = [&*partner.name, &*self.job.name];
            let last = names.map(|name| name.rsplit("::").next().unwrap_or(name));
            if last[0] == last[1] { names } else { last }.map(str::to_owned)
        });
        Labels { tests, child: self.child, copies: self.setup.shape.copies, tasks: BTreeSet::new() }
    }
}

impl Labels {
    pub fn with_tasks_of(self, steps: &[Step]) -> Self {
        Self {
            tasks: steps.iter().filter(|step| step.task != 0).map(|step| (step.who.copy, step.task)).collect(),
            ..self
        }
    }

    pub fn of(&self, who: Who) -> String {
        self.of_task(who, 0)
    }

    /// A task keeps its name on whichever thread polls it. A copy's tasks count from one, in the order of spawning.
    pub fn of_task(&self, who: Who, task: u64) -> String {
        let owner = match (who.copy, &self.tests) {
            _ if self.child.is_some() => format!("child {}", self.child.unwrap_or_default()),
            (None, _) => "hook".to_owned(),
            (Some(copy), Some(tests)) => tests[(if self.copies == 1 { who.run } else { copy }) as usize % 2].clone(),
            (Some(copy), None) => format!("copy {}", copy + 1),
        };
        if task != 0 {
            format!("{owner} task {}", self.tasks.range((who.copy, 0)..=(who.copy, task)).count())
        } else if who.thread != 0 {
            format!("{owner} thread {}", who.thread)
        } else {
            owner
        }
    }
}
