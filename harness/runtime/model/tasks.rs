//! Answers our copy of tokio, which asks before it picks a task, polls one or uses a resource.
//!
//! Each answer but zero is a deviation, named by its thread and step as a stale load is. So scripts hold them, and
//! shrinking drops them. tokio itself may do all of these: it promises no order among ready tasks, a task's budget may
//! run out at any of its resources, `event_interval` may be any number, and any poll may bring another waker.
//!
//! Many tests count on the order in which tokio begins tasks and branches, though. All rounds but those of
//! [`TaskMode::AnyOrder`] keep that.

use super::arena::List;
use super::board;
use super::chooser::Freedom;
use super::event::Event;
use super::execution::Execution;
use super::turn::Turn;
use crate::protocol::{self, Operation, TaskCall, TaskMode};
use std::sync::atomic::Ordering::Relaxed;

/// What the round has done with tasks so far.
pub struct Tasks {
    mode: TaskMode,
    has_spawned: bool,
    /// The tasks that have not been polled yet, each with its copy.
    unbegun: List<(u64, Option<u32>)>,
}

/// What one thread has done with them.
#[derive(Default)]
pub struct Polling {
    has_built_a_runtime: bool,
    /// It runs a `#[tokio::test]`.
    runs_a_test: bool,
    /// Its main future is in `yield_now`, most likely to let the tasks get as far as they can.
    is_settling: bool,
    /// Its task is in its first poll, and has used no resource yet.
    has_just_begun: bool,
    /// It has turned to a branch of a `join!`, and has used no resource since.
    is_entering_a_branch: bool,
    /// In the poll that is under way it was made to yield just there, and the next branch is not to overtake that one.
    has_held_a_branch: bool,
    /// In the poll that is under way.
    pub(super) was_made_to_yield: bool,
    /// Its last read of an in-memory stream was short, so the rest has yet to come.
    has_read_short: bool,
}

impl Tasks {
    pub fn new(mode: TaskMode) -> Self {
        Self { mode, has_spawned: false, unbegun: List::default() }
    }
}

pub fn task(call: TaskCall, argument: u64) -> u64 {
    Turn::in_test_code().map_or(0, |mut turn| turn.answer_tokio(call, argument))
}

impl Execution {
    #[inline(always)]
    fn answer_tokio(&mut self, call: TaskCall, argument: u64) -> u64 {
        let (copy, task) = (self.me().who.copy, self.me().task);
        match call {
            TaskCall::Spawns => self.tasks.unbegun.push((argument, copy)),
            TaskCall::Enters => {
                let index = self.tasks.unbegun.iter().position(|(id, _)| *id == argument);
                self.me_mut().polling.has_just_begun = index.map(|index| self.tasks.unbegun.remove(index)).is_some();
                self.me_mut().task = argument;
            }
            TaskCall::Polls => {
                let polling = &mut self.me_mut().polling;
                (polling.was_made_to_yield, polling.is_settling) = (false, polling.is_settling && task != 0);
                (polling.is_entering_a_branch, polling.has_held_a_branch) = (false, false);
                return self.choose(Operation::NewWaker, 1, false);
            }
            TaskCall::Picks if argument > 0 => {
                self.note_tasks();
                return self.choose(Operation::Reorder, argument - 1, self.counts_on_first_polls());
            }
            TaskCall::TakesRemoteTasks => return self.choose(Operation::Reorder, 1, self.counts_on_first_polls()),
            TaskCall::Interrupts => return self.choose(Operation::Reorder, 1, self.has_unbegun_tasks()),
            TaskCall::UsesBudget => {
                let has_just_begun = std::mem::take(&mut self.me_mut().polling.has_just_begun);
                let yields = self.choose(Operation::Yield, 1, has_just_begun || task == 0 && self.has_unbegun_tasks());
                let polling = &mut self.me_mut().polling;
                polling.was_made_to_yield |= yields > 0;
                polling.has_held_a_branch |= std::mem::take(&mut polling.is_entering_a_branch) && yields > 0;
                return yields;
            }
            TaskCall::Reads if std::mem::take(&mut self.me_mut().polling.has_read_short) => return argument,
            TaskCall::Reads if self.tasks.mode != TaskMode::Usual && !self.keeps_order(false) => {
                let fewer = argument - self.shorten(argument as usize, false) as u64;
                self.me_mut().polling.has_read_short = fewer > 0;
                return fewer;
            }
            TaskCall::Builds => {
                let is_the_first = !std::mem::replace(&mut self.me_mut().polling.has_built_a_runtime, true);
                return (is_the_first && self.me().who.thread == 0 && self.tasks.mode == TaskMode::OnWorkers).into();
            }
            TaskCall::RunsATest if self.me().who.thread == 0 => {
                self.me_mut().polling.runs_a_test = true;
                board::log(protocol::Event::RunsATokioTest);
            }
            TaskCall::NeedsOneThread => board::log(protocol::Event::NeedsOneThread),
            TaskCall::CallsYieldNow => self.me_mut().polling.is_settling |= task == 0,
            TaskCall::PollsABranch => {
                self.note_tasks();
                self.me_mut().polling.is_entering_a_branch = true;
            }
            TaskCall::WasMadeToYield => return self.me().polling.was_made_to_yield.into(),
            TaskCall::Rotates => {
                self.me_mut().polling.is_entering_a_branch = false;
                return (self.me().polling.has_held_a_branch && self.tasks.mode != TaskMode::AnyOrder).into();
            }
            TaskCall::Awaits => self.emit(Event::OfATask(Operation::Await, 0)),
            TaskCall::Aborts => self.emit(Event::OfATask(Operation::Abort, 0)),
            TaskCall::Selects => self.emit(Event::OfATask(Operation::Select, argument as u16)),
            TaskCall::Picks | TaskCall::Reads | TaskCall::RunsATest => {}
        }
        0
    }

    /// The branches of a `join!` count as tasks, since their order can vary too.
    fn note_tasks(&mut self) {
        if !std::mem::replace(&mut self.tasks.has_spawned, true) {
            board::log(protocol::Event::SpawnedTasks);
        }
    }

    fn has_unbegun_tasks(&self) -> bool {
        self.tasks.unbegun.iter().any(|(_, copy)| *copy == self.me().who.copy)
    }

    /// A runtime that was built by hand is taken for one that the code has in production too.
    fn counts_on_first_polls(&self) -> bool {
        self.me().polling.runs_a_test && self.has_unbegun_tasks()
    }

    fn keeps_order(&self, would_break_it: bool) -> bool {
        self.tasks.mode != TaskMode::AnyOrder && (would_break_it || self.me().polling.is_settling)
    }

    #[inline(always)]
    fn choose(&mut self, operation: Operation, most: u64, would_break_the_order: bool) -> u64 {
        if self.tasks.mode == TaskMode::Usual || most == 0 {
            return 0;
        }
        board::progress().task_choices.fetch_add(1, Relaxed);
        self.me_mut().count_bare_step();
        if self.keeps_order(would_break_the_order) {
            return 0;
        }
        let point = self.point(operation, 0);
        let freedom = match operation {
            Operation::Yield => Freedom::TaskYield,
            Operation::NewWaker => Freedom::NewWaker,
            _ => Freedom::TaskOrder,
        };
        let choice = self.deviates(freedom, point.site, u8::try_from(most).unwrap_or(u8::MAX));
        if choice > 0 {
            self.emit(Event::Held(&point));
        }
        choice.into()
    }
}
