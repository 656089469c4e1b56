//! What the kit and racehorse say to each other. racehorse compiles this same file, through a symbolic link.
//!
//! Any release of the kit has to work with any racehorse, so all of this belongs to the section `racehorse_kit_1` and
//! must never change. To change it, have the runtime serve a second section beside that one.

/// The functions that the runtime offers.
#[repr(C)]
pub struct Host {
    pub membership: extern "C" fn() -> Membership,
    pub plan: extern "C" fn() -> Plan,
    pub starts_own_copies: extern "C" fn(),
    pub set_in_kit: extern "C" fn(is_in_kit: bool) -> bool,
    pub scenario: unsafe extern "C" fn(seed: u64, calls: u32, text: *const u8, length: usize),
    pub refuse: unsafe extern "C" fn(text: *const u8, length: usize) -> !,
}

/// Which copy a thread is.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Membership {
    /// The same for the copies that belong together.
    pub group: u64,
    pub copy: u32,
    pub copies: u32,
    /// False on a thread that is no copy's own. Only `copies` is then known.
    pub is_known: bool,
}

/// What racehorse wants of this run's linearizability checks.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Plan {
    /// It names the first scenario. In a control, it is the number of the run.
    pub seed: u64,
    /// A bit for each call of the scenario that is to be left out.
    pub omitted: u64,
    /// How many scenarios to run. Their seeds count up.
    pub scenarios: u32,
    /// A control shows what fails with no second thread.
    pub is_control: bool,
    pub is_scheduled: bool,
}

/// A seed with this bit spells out the calls of a small scenario. Any other seed is one to draw a scenario from.
///
/// A kit that knows the bit says so in a control, by announcing its [`Space`] under this very seed. An older kit is
/// therefore never sent such a seed.
pub const SMALL: u64 = 1 << 63;
/// What is announced under this seed, with no calls, is a note for the report. Its first line names its kind.
pub const NOTE: u64 = SMALL | 8;
/// With this bit in `Plan::omitted`, an `api` check runs its calls in every order, and never at once.
pub const ONE_AT_A_TIME: u64 = 1 << 63;
/// The most calls, operations, and arguments of one operation, that such a seed has room for.
pub const SMALL_CALLS: usize = 5;
pub const SMALL_OPERATIONS: usize = 64;
pub const SMALL_ARGUMENTS: usize = 8;
/// Three for the part, six for the operation, and three for the argument.
const BITS_PER_CALL: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Before,
    /// Threads count from zero.
    Thread(usize),
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub part: Part,
    pub operation: usize,
    pub argument: usize,
}

/// The calls must be within the limits of a small scenario.
pub fn seed_of(calls: &[Call]) -> u64 {
    let mut bits = 0;
    for call in calls.iter().rev() {
        let part = match call.part {
            Part::Before => 1,
            Part::After => 2,
            Part::Thread(thread) => 3 + thread,
        };
        bits = bits << BITS_PER_CALL | (call.argument << 9 | call.operation << 3 | part) as u64;
    }
    SMALL | bits
}

/// None for a seed to draw from.
pub fn calls_of(seed: u64) -> Option<Vec<Call>> {
    if seed & SMALL == 0 {
        return None;
    }
    let mut calls = Vec::with_capacity(SMALL_CALLS);
    for index in 0..SMALL_CALLS {
        let bits = (seed >> (index * BITS_PER_CALL)) as usize;
        let part = match bits & 7 {
            0 => break,
            1 => Part::Before,
            2 => Part::After,
            thread => Part::Thread(thread - 3),
        };
        calls.push(Call { part, operation: bits >> 3 & 63, argument: bits >> 9 & 7 });
    }
    Some(calls)
}

/// The most calls that each part of a scenario may have, and the most threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub before: usize,
    pub threads: usize,
    pub calls: usize,
    pub after: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    /// How many arguments it has to choose from.
    pub arguments: usize,
    pub may_wait: bool,
}

/// The scenarios that one check allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Space {
    pub size: Size,
    pub operations: Vec<Operation>,
}

impl Space {
    /// The calls have to be in the order of their parts.
    pub fn holds(&self, calls: &[Call]) -> bool {
        let fits = |calls: &[Call]| match calls[0].part {
            Part::Before => calls.len() <= self.size.before,
            Part::Thread(thread) => thread < self.size.threads && calls.len() <= self.size.calls,
            Part::After => calls.len() <= self.size.after,
        };
        // With no other thread, nothing could end a wait.
        let exists = |call: &Call| {
            self.operations.get(call.operation).is_some_and(|operation| {
                call.argument < operation.arguments && (!operation.may_wait || matches!(call.part, Part::Thread(_)))
            })
        };
        calls.iter().all(exists) && calls.chunk_by(|one, next| one.part == next.part).all(fits)
    }

    /// Numbers with spaces between: four for the size, and two for each operation.
    pub fn to_text(&self) -> String {
        let Size { before, threads, calls, after } = self.size;
        let mut text = format!("{before} {threads} {calls} {after}");
        for operation in &self.operations {
            text += &format!(" {} {}", operation.arguments, u8::from(operation.may_wait));
        }
        text
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let numbers: Vec<usize> = text.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let (&[before, threads, calls, after], rest) = numbers.split_first_chunk()?;
        let operations = rest.chunks_exact(2).map(|pair| Operation { arguments: pair[0], may_wait: pair[1] != 0 });
        Some(Self { size: Size { before, threads, calls, after }, operations: operations.collect() })
    }
}
