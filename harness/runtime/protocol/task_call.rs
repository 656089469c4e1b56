// Our copy of tokio holds this file too, so it uses nothing else.

/// What tokio tells or asks the scheduler. Each call has one number as its argument, and an answer of zero changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum TaskCall {
    /// These two take a task's id. With zero, the thread returns from its task.
    Spawns,
    Enters,
    /// A task or the main future is about to be polled. Is it to get a waker that will be thrown away?
    Polls,
    /// Of so many tasks in a single-threaded queue, which goes next?
    Picks,
    /// Do the tasks that other threads have scheduled join that queue now?
    TakesRemoteTasks,
    /// Do the main future and the driver go before the tasks that are ready?
    Interrupts,
    /// Does the task's budget run out at this resource?
    UsesBudget,
    /// An in-memory stream could give so many bytes. How many fewer is it to give? With all of them, the read waits.
    Reads,
    /// Is this single-threaded runtime to have workers instead?
    Builds,
    /// The runtime is that of `#[tokio::test]`.
    RunsATest,
    /// The test pauses the clock, or has a `LocalSet`.
    NeedsOneThread,
    CallsYieldNow,
    /// `join!` or `try_join!` turns to one of its branches.
    PollsABranch,
    /// Its next poll would start one branch further on. If it is still beginning, is it to start at the same one?
    Rotates,
    /// In the poll that is under way.
    WasMadeToYield,
    /// These three are only for a schedule's reader. The last takes the number of the branch.
    Awaits,
    Aborts,
    Selects,
}
