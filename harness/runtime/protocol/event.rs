//! What a process under test reports. Stacks are return addresses, innermost first.

use super::callers::Synchronisation;
use super::memory::{Accessed, Blind, Link, Stored, Taken};
use super::wire::{Wire, wire};

wire! {
    #[derive(Clone, Copy, Debug)]
    pub enum Event<'a> {
        /// One per test, when a launcher starts.
        Test { name: &'a str, position: Position<'a>, ignored: bool, reason: Option<&'a str> },
        /// Where a file is mapped. Logged before any address that needs it.
        Module { path: &'a [u8], base: u64, start: u64, end: u64 },
        /// A panic on a thread that test code started. It fails nothing by itself.
        Panicked { panic: Panic<'a> },
        /// `took` is the real time since the run or the hook began, in nanoseconds, where that is known.
        Failed { who: Who, stage: Stage, of_partner: bool, panic: Panic<'a>, code: Option<i32>, took: Option<u64> },
        /// `in_runtime` is set if the fault is racehorse's own, and not one of an access made for the test.
        Signalled { signal: i32, in_runtime: bool, stack: &'a [u64] },
        /// Where a thread of a hung round stands. If it sleeps on a futex, `word` is what that holds.
        Standing { who: Option<Who>, name: &'a [u8], waits_on: u64, word: u32, stack: &'a [u64] },
        Deadlocked,
        /// Only timers kept firing, for longer than the timeout.
        OnlyTimersFired,
        StepLimit,
        LeftControl { reason: &'a str },
        /// Something outside the process decided when a thread could go on.
        OutsideInfluence,
        Step { step: Step<'a> },
        /// The record of steps is incomplete.
        Overflow,
        /// A call into code without instrumentation, or a use of state that the whole process shares.
        Unseen { symbol: &'a [u8] },
        /// In a footprint, this stack has asked where the temporary folder is.
        AskedForTmpdir { who: Who, stack: &'a [u64] },
        /// In a footprint, a `bind`. If it `claims_it`, it names a port that none of the test's sockets has.
        Binds { who: Who, port: u16, claims_it: bool, has_got_it: bool, stack: &'a [u64] },
        /// In a footprint, this stack has asked the system for random bytes.
        DrewEntropy { stack: &'a [u64] },
        /// A word of static data that differs after a footprint's runs, though no step wrote it.
        ChangedUnseen { address: u64 },
        /// The system refused the runtime a thread or memory, which fewer copies may not need. The round ends.
        Shortage { message: &'a str },
        /// A single-threaded runtime has run a task that was spawned.
        SpawnedTasks,
        /// The test is a `#[tokio::test]`.
        RunsATokioTest,
        /// It pauses tokio's clock, or has a `LocalSet`.
        NeedsOneThread,
        /// A thread has panicked in a poll that was made to yield.
        PanickedWhereItHadToYield,
        /// This stack has locked something, or used an atomic.
        Caller { key: u64, did: Synchronisation, stack: &'a [u64] },
        /// It has done so on an object that another thread was using, and either could have come first.
        CallerMet { key: u64 },
        /// The stack that an `Effect`'s origin stands for.
        Origin { origin: u64, stack: &'a [u64] },
        /// The test has asked the kit which copy it is, or for an instance that the copies share.
        CopiesCooperate,
        /// The kit starts all the threads that the test needs.
        StartsOwnCopies,
        /// The kit is about to run these calls, of which a round can omit so many. With no text, it has done so.
        Scenario { seed: u64, calls: u32, text: &'a [u8] },
        /// Two accesses that nothing orders. If the earlier one is a free, the later one uses freed memory.
        Race { address: u64, earlier: Accessed<'a>, later: Accessed<'a> },
        /// One thread's part in a cycle of locks. The next part holds the lock that this one takes.
        LockOrder { who: Who, held: Taken<'a>, taken: Taken<'a>, ends_cycle: bool },
        /// In a trace, where the `Taken` of this number comes among the steps.
        Took { number: u64 },
        Blind { blind: Blind<'a> },
        /// A transfer was short, or a child went first.
        Disturbed { operation: Operation },
        /// A child says what it runs.
        Program { path: &'a [u8] },
        /// As the test names it.
        StartsProgram { name: &'a [u8] },
        /// A packed `Deviation` that the round took.
        Deviated { deviation: u64 },
        /// A thread's steps from a stale load to its next load of the same atomic.
        Detour { thread: u16, from: u64, to: u64 },
        /// These three come only in a trace. `missed` is the store that overwrote the one that was read.
        StaleLoad { who: Who, stack: &'a [u64], read: Stored<'a>, missed: Stored<'a> },
        Spurious { who: Who, operation: Operation, stack: &'a [u64] },
        Journal { thread: u16, time: u32, link: Link, stack: &'a [u64] },
        /// So do these three, which say where among the steps something happened. `name` is a file's path, or what the
        /// kernel calls a socket or a pipe.
        Transferred { step: Step<'a>, transfer: Transfer, name: &'a [u8] },
        Panics { step: Step<'a> },
        /// In a trace, the thread has read a clock, or made a call that may use any state.
        UsedTheWorld { step: Step<'a> },
        Freed { who: Who, start: u64, length: u64 },
        /// So do these two.
        Stalls { who: Who, nanos: u64, is_its_child: bool, stack: &'a [u64] },
        TimedOut { who: Who, expiry: Expiry, stack: &'a [u64] },
        /// A `Stall` can name this thread and this number.
        Moment { who: Who, task: u64, thread: u16, number: u64, kind: MomentKind, stack: &'a [u64] },
        /// The stack of a sleep, or of a read or a write of a stream.
        Site { site: u16, writes: bool, stack: &'a [u64] },
        /// The round has ended the sleep at this site, so long before its time.
        CutASleep { site: u16, nanos: u64 },
        ModelBegan { preemption_bound: Option<usize> },
        ModelCompleted,
        /// Test code called `exit`, or a program's `main` returned.
        Exited { code: i32 },
        /// A program's framework has come to the test.
        CopiesBegan,
        /// It says that the test does not apply here.
        Skipped { reason: &'a str },
        /// The runtime itself could not go on.
        Fault { message: &'a str },
    }
}

wire! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub enum MomentKind { #[default] Step, Reading, Child }
}

wire! {
    /// How a wait came to its timeout.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Expiry {
        InTime,
        /// So much time passed while other threads could have run.
        AfterAStall { nanos: u64 },
        /// It is a sleep of the code under test, and had so long to go.
        CutShort { site: u16, nanos: u64 },
    }
}

wire! {
    #[derive(Clone, Copy, Debug)]
    pub struct Position<'a> {
        pub file: &'a str,
        pub line: u32,
    }
}

wire! {
    #[derive(Clone, Copy, Debug)]
    pub struct Panic<'a> {
        pub message: &'a str,
        pub position: Option<Position<'a>>,
        pub stack: &'a [u64],
    }
}

wire! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Who {
        /// None for a hook that runs once per round.
        pub copy: Option<u32>,
        pub run: u32,
        /// Zero for the run's own thread; threads that test code starts count from one.
        pub thread: u32,
    }
}

wire! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Stage { Setup, BeforeEach, Test, AfterEach, Check, Teardown }
}

wire! {
    #[derive(Clone, Copy, Debug)]
    pub struct Step<'a> {
        pub who: Who,
        /// tokio's id of the task that made it, or zero.
        pub task: u64,
        pub operation: Operation,
        pub place: Place<'a>,
        pub site: u16,
        /// The thread was held back here, before the operation.
        pub held: bool,
        /// The packed `Segment` that would hold the thread back here.
        pub position: u64,
        /// Since the thread's last step in this trace, it has made one that was left out as a loop's repeat.
        pub follows_omitted: bool,
        pub unwinding: bool,
        pub stack: &'a [u64],
    }
}

wire! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum Operation {
        Read, Write, Load, Store, Update, Lock, Unlock, Wait, Wake, Spawn, Join, Sleep, Io, Continue,
        /// These are only ever held: a task has to yield, is not the one that goes next or gets another waker, or a
        /// transfer is short.
        Yield, Reorder, NewWaker, Short,
        /// The start of a child, and that it goes first, which is only ever held.
        Fork, ChildFirst,
        /// These are only in a trace. The site of the last is the number of its branch.
        Await, Abort, Select,
    }
}

wire! {
    /// What a call on a descriptor did. `Wait` is one that could do nothing yet.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Transfer { Read, Write, Wait, Accept, Connect, Close }
}

impl Operation {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Store | Self::Update | Self::Lock | Self::Unlock)
    }

    /// To the search, a wake-up or a use of a descriptor is as good as a write: its order against other steps can matter.
    pub fn counts_as_a_write(self) -> bool {
        self.writes() || matches!(self, Self::Wake | Self::Io | Self::Fork)
    }
}

wire! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum Place<'a> {
        Nowhere,
        // `root` is the static that the memory is, or was reached from. `value` is what it held before.
        Memory { address: u64, root: Option<u64>, value: u64 },
        /// Memory that the run neither allocated nor reached from a static.
        ForeignMemory,
        Variable { name: &'a [u8] },
        WorkingDirectory,
        File { path: &'a [u8] },
        Port { number: u16 },
    }
}
