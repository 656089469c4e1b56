//! One step of a traced round, with its names and lines.

use crate::debuginfo::{Calls, Owner, Static};
use crate::model::{Object, Resource};
use crate::protocol::{Operation, Segment, Transfer, Who};
use std::rc::Rc;

pub struct Step {
    pub who: Who,
    /// tokio's id of the task that made it, or zero.
    pub task: u64,
    pub operation: Operation,
    pub held: bool,
    /// The turn that would end by holding the thread back here.
    pub position: Segment,
    /// The trace lacks some of the thread's steps just before it, which repeat earlier ones.
    pub follows_omitted: bool,
    pub calls: Calls,
    pub object: Option<Object>,
    /// The static that the object is, or is reached from.
    pub item: Option<Rc<Static>>,
    /// Which part of that static, such as `.savings`. Often empty.
    pub field: String,
    /// Set for a call on a descriptor, which has no `object`.
    pub io: Option<Io>,
    /// It reads a clock, or is a call that may use any state. No reader is shown it, but its order can matter.
    pub uses_the_world: bool,
    pub site: u16,
    /// Its place in the round.
    pub number: usize,
    /// It is made by a destructor, while a panic unwinds, and so comes after the failure.
    pub is_cleanup: bool,
    /// The address, and what it held before the step.
    pub memory: Option<(u64, u64)>,
}

pub struct Io {
    pub transfer: Transfer,
    pub channel: Channel,
}

pub enum Channel {
    File(String),
    /// The two ends of a connection have different names, so all sockets count as one.
    Socket,
    /// By the kernel's name for it.
    Pipe(String),
    Counter,
}

impl Io {
    pub fn label(&self) -> &str {
        match &self.channel {
            Channel::File(path) => path,
            Channel::Socket => "a socket",
            Channel::Pipe(_) => "a pipe",
            Channel::Counter => "an eventfd",
        }
    }
}

/// A name and an address, which are the same for all steps on one word of memory, one file or one pipe.
pub type Target<'a> = (&'a str, u64);

impl Step {
    pub fn target(&self) -> Option<Target<'_>> {
        match (&self.io, &self.object) {
            (Some(Io { channel: Channel::Pipe(name), .. }), _) => Some((name, 0)),
            (Some(io), _) => Some((io.label(), 0)),
            (None, Some(object)) => Some((&object.name, self.memory.map_or(object.address, |(address, _)| address))),
            (None, None) => None,
        }
    }

    pub fn writes(&self) -> bool {
        let sends = |io: &Io| matches!(io.transfer, Transfer::Write | Transfer::Connect | Transfer::Close);
        self.operation.writes() || self.io.as_ref().is_some_and(sends)
    }

    /// It only tells a reader where a task waits, or which way it goes.
    pub fn is_of_a_task(&self) -> bool {
        matches!(self.operation, Operation::Await | Operation::Abort | Operation::Select)
    }

    /// On a descriptor.
    pub fn waits(&self) -> bool {
        self.io.as_ref().is_some_and(|io| io.transfer == Transfer::Wait)
    }

    /// By its path, or through a descriptor.
    pub fn is_on_a_file(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.kind == Resource::File)
            || matches!(self.io, Some(Io { channel: Channel::File(_), .. }))
    }

    /// Its result depends on how many owners an `Arc` has.
    pub fn looks_at_owners(&self) -> bool {
        const METHODS: [&str; 7] =
            ["::upgrade", "::strong_count", "::weak_count", "::try_unwrap", "::into_inner", "::get_mut", "::make_mut"];
        let call = self.calls.system_call().filter(|call| call.starts_with("alloc::sync::"));
        call.is_some_and(|call| METHODS.iter().any(|method| call.ends_with(method))) && !self.calls.is_in_machinery()
    }

    /// The same for all steps of one thread, or of one task on whichever thread.
    pub fn actor(&self) -> (Who, u64) {
        (if self.task == 0 { self.who } else { Who { thread: 0, ..self.who } }, self.task)
    }

    /// std's locks look at their state and their poison flag besides locking, and an `Arc` counts its owners.
    pub fn is_bookkeeping(&self) -> bool {
        let inner = self.calls.0.iter().take_while(|code| code.owner == Owner::System);
        let is_in =
            |module: &str| inner.clone().any(|code| code.frame.function.trim_start_matches('<').starts_with(module));
        self.operation == Operation::Load && is_in("std::sync::poison")
            || is_in("alloc::sync::Arc") && self.object.as_ref().is_some_and(|object| object.kind == Resource::Memory)
    }

    /// It is on a lock's own state, and not on what the lock guards.
    pub fn is_on_a_lock(&self) -> bool {
        let mut inner = self.calls.0.iter().take_while(|code| code.owner == Owner::System);
        matches!(self.operation, Operation::Lock | Operation::Unlock)
            || inner.any(|code| {
                ["std::sys::sync::", "std::sync::poison::Flag"]
                    .iter()
                    .any(|module| code.frame.function.starts_with(module))
            }) && self
                .calls
                .system_call()
                .is_some_and(|call| ["Mutex", "RwLock"].iter().any(|lock| call.contains(lock)))
    }

    pub fn is_thread_machinery(&self) -> bool {
        is_thread_machinery(&self.calls)
    }
}

/// Starting and joining threads shares counters and results, in ways that std keeps safe.
pub fn is_thread_machinery(calls: &Calls) -> bool {
    let is_threads = |call: &str| {
        call.contains("std::thread::") && !["park", "sleep", "LocalKey"].iter().any(|own| call.contains(own))
    };
    calls.outside_system().next().is_none() || calls.system_call().is_some_and(is_threads)
}
