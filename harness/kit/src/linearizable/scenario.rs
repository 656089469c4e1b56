//! The calls of one scenario, which racehorse names or which are drawn from a seed.
//!
//! Most bugs need two or three calls that meet on one key, so most drawn scenarios are small, half of them use only
//! a few of the operations, and half keep to one argument.

pub use crate::abi::{Call, Part, Size};
use crate::abi::{Operation, Space};
use crate::rng::Rng;
use std::fmt::{self, Display};

/// With more arguments than this, two calls would hardly ever get the same one.
const MOST_ARGUMENTS: usize = 1024;
/// racehorse names the calls to leave out by the bits of one number.
const MOST_CALLS: usize = 64;
/// Showing that a history is wrong may take a fresh instance for each order.
const MOST_ORDERS: f64 = 100_000.0;

pub struct Signature {
    pub name: String,
    /// Each argument as `Debug` shows it.
    pub arguments: Vec<String>,
    pub may_wait: bool,
}

/// Its calls are in the order of their parts, and its threads are numbered without a gap.
#[derive(Clone)]
pub struct Scenario<'s> {
    pub calls: Vec<Call>,
    signatures: &'s [Signature],
}

/// Enough of them to tell that there are too many, since a range may have no end.
pub fn first_of<A>(arguments: impl IntoIterator<Item = A>) -> Vec<A> {
    arguments.into_iter().take(MOST_ARGUMENTS + 1).collect()
}

pub fn space(signatures: &[Signature], size: Size) -> Space {
    let operation =
        |signature: &Signature| Operation { arguments: signature.arguments.len(), may_wait: signature.may_wait };
    Space { size, operations: signatures.iter().map(operation).collect() }
}

/// Why scenarios cannot be drawn or checked, if they cannot.
pub fn obstacle(signatures: &[Signature], size: Size) -> Option<String> {
    let Size { before, threads, calls, after } = size;
    let total = threads.saturating_mul(calls).saturating_add(before).saturating_add(after);
    let is_unusable = |signature: &&Signature| !(1..=MOST_ARGUMENTS).contains(&signature.arguments.len());
    Some(if signatures.is_empty() {
        "there is no operation to check; add some with `op`".to_owned()
    } else if let Some(Signature { name, .. }) = signatures.iter().find(is_unusable) {
        format!("`{name}` needs from 1 to {MOST_ARGUMENTS} arguments to draw from; use `[()]` for a call with none")
    } else if threads < 2 || calls == 0 {
        "a scenario needs at least 2 threads, with 1 call each".to_owned()
    } else if total > MOST_CALLS {
        format!("the scenario is too large to check: it has up to {total} calls, and the most is {MOST_CALLS}")
    } else if orders(threads, calls) > MOST_ORDERS {
        format!(
            "the scenario is too large to check: {threads} threads with {calls} calls each have more than \
             {MOST_ORDERS} orders; lower `threads` or `calls`"
        )
    } else {
        return None;
    })
}

/// The ways to interleave the threads' calls.
fn orders(threads: usize, calls: usize) -> f64 {
    let factorial = |number: usize| (1..=number).map(|factor| factor as f64).product::<f64>();
    factorial(threads * calls) / factorial(calls).powi(threads as i32)
}

impl Default for Size {
    fn default() -> Self {
        Self { before: 3, threads: 3, calls: 3, after: 2 }
    }
}

impl<'s> Scenario<'s> {
    /// None if these are not calls of this check. A test may have several checks, which all get the same calls.
    pub fn of_calls(signatures: &'s [Signature], size: Size, calls: Vec<Call>) -> Option<Self> {
        space(signatures, size).holds(&calls).then_some(Self { calls, signatures })
    }

    pub fn draw(signatures: &'s [Signature], size: Size, seed: u64) -> Self {
        let mut rng = Rng(seed);
        let mut parts = vec![Part::Before; rng.below(size.before + 1)];
        for thread in 0..rng.mostly_few(2, size.threads) {
            parts.extend(vec![Part::Thread(thread); rng.mostly_few(1, size.calls)]);
        }
        // Damage often shows only afterwards.
        parts.extend(vec![Part::After; size.after - rng.mostly_few(0, size.after)]);

        let mut operations: Vec<usize> = (0..signatures.len()).collect();
        if rng.below(2) == 0 {
            let kept = 2 + rng.below(2);
            while operations.len() > kept {
                operations.remove(rng.below(operations.len()));
            }
        }
        let only_argument = (rng.below(2) == 0).then(|| rng.below(MOST_ARGUMENTS));
        // With no other thread, nothing could end a wait.
        let prompt: Vec<usize> = operations.iter().copied().filter(|index| !signatures[*index].may_wait).collect();
        let mut calls = Vec::new();
        for part in parts {
            let choices = if matches!(part, Part::Thread(_)) { &operations } else { &prompt };
            if !choices.is_empty() {
                let operation = choices[rng.below(choices.len())];
                let count = signatures[operation].arguments.len();
                calls.push(Call { part, operation, argument: only_argument.unwrap_or(rng.below(count)) % count });
            }
        }
        Self { calls, signatures }
    }

    /// `omitted` has a bit for each call.
    pub fn without(&self, omitted: u64) -> Self {
        let (mut calls, mut threads) = (Vec::new(), Vec::new());
        for (_, call) in self.calls.iter().enumerate().filter(|(index, _)| omitted >> index & 1 == 0) {
            let mut call = *call;
            if let Part::Thread(_) = call.part {
                if threads.last() != Some(&call.part) {
                    threads.push(call.part);
                }
                call.part = Part::Thread(threads.len() - 1);
            }
            calls.push(call);
        }
        Self { calls, signatures: self.signatures }
    }

    pub fn indices_in(&self, part: Part) -> Vec<usize> {
        (0..self.calls.len()).filter(|index| self.calls[*index].part == part).collect()
    }

    pub fn threads(&self) -> usize {
        let mut threads = 0;
        for call in &self.calls {
            if let Part::Thread(thread) = call.part {
                threads = thread + 1;
            }
        }
        threads
    }

    pub fn may_wait(&self) -> bool {
        self.calls.iter().any(|call| self.signatures[call.operation].may_wait)
    }

    /// Such as `insert(1, 2)`.
    pub fn label(&self, index: usize) -> String {
        self.name_and_argument(self.calls[index]).concat()
    }

    fn name_and_argument(&self, call: Call) -> [&str; 4] {
        let signature = &self.signatures[call.operation];
        let (name, argument) = (&signature.name, &signature.arguments[call.argument]);
        if argument.starts_with('(') { [name, "", argument, ""] } else { [name, "(", argument, ")"] }
    }

    pub fn labels(&self, indices: &[usize]) -> String {
        indices.iter().map(|index| self.label(*index)).collect::<Vec<_>>().join(", ")
    }
}

/// All are as wide, so that the calls after them line up.
impl Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Before => out.write_str("before  "),
            Self::Thread(thread) => write!(out, "thread {}", thread + 1),
            Self::After => out.write_str("after   "),
        }
    }
}

impl Display for Scenario<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the calls were:")?;
        for call in &self.calls {
            let [name, open, argument, close] = self.name_and_argument(*call);
            write!(out, "\n{}  {name}{open}{argument}{close}", call.part)?;
        }
        Ok(())
    }
}
