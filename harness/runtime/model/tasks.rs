//! What our copy of tokio asks before it picks a task or uses a resource.
//!
//! Each answer but zero is a deviation, named by its thread and step as a stale load is. So scripts hold them, and
//! shrinking drops them. tokio itself may do all of these: it promises no order among ready tasks, a task's budget may
//! run out at any of its resources, and `event_interval` may be any number.

use super::board;
use super::chooser::Freedom;
use super::event::Event;
use super::turn::Turn;
use crate::protocol::{self, Operation};

/// What the round has done with tasks so far.
#[derive(Default)]
pub struct Tasks {
    /// The round may deviate.
    pub are_varied: bool,
    has_spawned: bool,
    has_had_a_choice: bool,
}

impl Tasks {
    pub fn new(are_varied: bool) -> Self {
        Self { are_varied, ..Self::default() }
    }
}

/// The thread begins to poll this task, or with zero returns from it.
pub fn enter_task(id: u64) {
    if let Some(mut turn) = Turn::in_test_code() {
        turn.me_mut().task = id;
    }
}

/// The place in a single-threaded queue of the task that goes next.
pub fn pick_task(ready: usize) -> usize {
    let Some(mut turn) = Turn::in_test_code().filter(|_| ready > 0) else { return 0 };
    if !std::mem::replace(&mut turn.tasks.has_spawned, true) {
        board::log(protocol::Event::SpawnedTasks);
    }
    choose(turn, Operation::Reorder, ready - 1)
}

/// True if the main future and the driver go before the tasks that are ready.
pub fn interrupts_tasks() -> bool {
    Turn::in_test_code().is_some_and(|turn| choose(turn, Operation::Reorder, 1) > 0)
}

/// True if the task's budget runs out at this resource.
pub fn task_yields() -> bool {
    Turn::in_test_code().is_some_and(|turn| choose(turn, Operation::Yield, 1) > 0)
}

#[inline(always)]
fn choose(mut turn: Turn, operation: Operation, most: usize) -> usize {
    if !turn.tasks.are_varied || most == 0 {
        return 0;
    } else if !std::mem::replace(&mut turn.tasks.has_had_a_choice, true) {
        board::log(protocol::Event::VariedTasks);
    }
    turn.me_mut().count_bare_step();
    let point = turn.point(operation, 0);
    let freedom = if operation == Operation::Yield { Freedom::TaskYield } else { Freedom::TaskOrder };
    let choice = turn.deviates(freedom, point.site, u8::try_from(most).unwrap_or(u8::MAX));
    if choice > 0 {
        turn.emit(Event::Held(&point));
    }
    choice.into()
}
