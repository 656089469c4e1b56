//! Something that went wrong in one round, and when two such things are the same.
//!
//! There are two tests of sameness. [`Failure::stands_for`] is loose: it ignores values, and serves to count
//! failures and to find one again. [`Failure::is_explained_by`] is strict, and every excuse that points to
//! another failure has to meet it.

use super::{Kind, Location, Place, Resource, Shared, ThreadStack};
use std::collections::BTreeSet;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub kind: Kind,
    pub nature: Nature,
    pub message: String,
    /// The part of the message in which failures of one cause agree.
    pub gist: String,
    pub location: Option<Location>,
    /// One for most kinds. A hang has one for each waiting place, and a data race one for each access.
    pub places: BTreeSet<Place>,
    /// Which of its copy's runs failed, from zero. None if no one run did.
    pub run: Option<u32>,
    /// How long that run had taken, on real threads.
    pub took: Option<Duration>,
    /// It is a failure of the other test of a pair.
    pub of_partner: bool,
    /// How many resources its copies were kept apart at. One assertion may fail for a conflict, and then again for a race
    /// behind that. None if it came with one copy, and so whatever is kept apart.
    pub kept_apart: Option<usize>,
    pub stacks: Vec<ThreadStack>,
    pub output: String,
    /// What a detector saw the threads fight over.
    pub shared: Vec<Shared>,
    /// The stronger ordering that would have prevented it. Only a traced round can tell.
    pub advice: Option<String>,
    /// The functions, files and variable that a suppression can name. Only a detector's report has them.
    pub suppressible: Option<Vec<String>>,
}

/// What triage has to know of a failure, beyond its kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nature {
    #[default]
    Ordinary,
    /// A bad access or a damaged heap.
    MemoryFault,
    StackOverflow,
    /// An abort, since a destructor panicked while another panic unwound.
    DoublePanic,
    /// `exit` was called before the test had ended.
    Exit,
    /// A signal that the process did not send itself.
    Killed,
    /// An allocation failed.
    OutOfMemory,
    /// The system refused a thread or a process, or killed the round for want of memory.
    Refused,
    /// A panic that says only that another thread panicked, as a failed `join` does.
    Relayed,
    /// A poisoned lock, a closed channel, or threads left waiting: what a thread's death leaves to the others.
    Abandoned,
    /// Both accesses of a data race lie in code that synchronises with fences.
    Fenced,
    /// A deadlock that has not happened: threads took locks in opposite orders.
    LockCycle,
    /// It lies wholly inside the allocator, the C++ standard library or a dependency's locks, for this reason.
    Internal(&'static str),
}

/// A message's first line, without the numbers, paths and quoted values in which equal failures differ.
pub fn gist(message: &str) -> String {
    let unquoted: String = message.lines().next().unwrap_or_default().split('"').step_by(2).collect();
    let words = unquoted.split(|c: char| c.is_whitespace() || ",;:()[]{}".contains(c));
    let steady = words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit() || c == '/'));
    steady.collect::<Vec<_>>().join(" ")
}

impl Failure {
    pub fn new(kind: Kind, message: String) -> Self {
        Self { kind, gist: gist(&message), message, ..Self::default() }
    }

    /// With a reason, it becomes [`Nature::Internal`]. It then no longer stands for a failure of the project's own at
    /// the same line.
    pub fn internal_if(self, reason: Option<&'static str>) -> Self {
        let Some(reason) = reason else { return self };
        Self { nature: Nature::Internal(reason), gist: format!("{}: {reason}", self.gist), ..self }
    }

    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub fn is_hang(&self) -> bool {
        matches!(self.kind, Kind::Deadlock | Kind::Timeout) && !self.is_detected()
    }

    /// A detector reported it, and the test need not have noticed anything.
    pub fn is_detected(&self) -> bool {
        self.suppressible.is_some()
    }

    /// True if this is a lock cycle, and `hang` is the deadlock that it foretells.
    pub fn foretells(&self, hang: &Self) -> bool {
        // A cycle's stacks are shorter, and may not reach the test's own statement.
        let waits_at = |own: &Place| hang.places.iter().any(|place| place.statement == own.statement);
        hang.kind == Kind::Deadlock && hang.is_hang() && self.is_a_lock_cycle_within(waits_at)
    }

    /// True for a lock cycle whose threads would wait only at such places.
    pub fn is_a_lock_cycle_within(&self, holds: impl Fn(&Place) -> bool) -> bool {
        self.nature == Nature::LockCycle && !self.places.is_empty() && self.places.iter().all(holds)
    }

    /// The static that a data race is on, if it is on one.
    pub fn raced_static(&self) -> Option<&Shared> {
        self.shared.first().filter(|shared| self.kind == Kind::DataRace && shared.kind == Resource::Static)
    }

    /// True if `other` is this failure again, whatever its values.
    pub fn stands_for(&self, other: &Self) -> bool {
        self.kept_apart.zip(other.kept_apart).is_none_or(|(own, theirs)| own == theirs) && self.reads_as(other)
    }

    /// As `stands_for`, whatever was kept apart.
    pub fn reads_as(&self, other: &Self) -> bool {
        self.of_partner == other.of_partner && self.happens_where(other)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.stands_for(other) || other.stands_for(self)
    }

    /// As `stands_for`, whichever test of a pair either belongs to.
    pub fn happens_where(&self, other: &Self) -> bool {
        match self.kind {
            _ if self.kind != other.kind || self.gist != other.gist => false,
            // Threads that still run stand at no place in particular.
            Kind::Timeout => true,
            // More copies add bystanders, which wait for the locks that the deadlocked threads hold.
            Kind::Deadlock => self.places.is_subset(&other.places),
            _ => self.places == other.places,
        }
    }

    /// True if `witnesses`, which an experiment brought about, are this very failure: kind, place and values.
    ///
    /// A value in which the witnesses differ among themselves, such as a time or an address, proves nothing
    /// either way, and is left out.
    pub fn is_explained_by(&self, witnesses: &[Self]) -> bool {
        let witnesses: Vec<_> = witnesses.iter().filter(|witness| witness.happens_where(self)).collect();
        if self.is_hang() {
            // Its message names threads, and has no values.
            return witnesses.iter().any(|witness| witness.places == self.places);
        }
        let own = values(&self.message);
        let theirs = witnesses.iter().map(|witness| values(&witness.message));
        let theirs: Vec<_> = theirs.filter(|values| values.len() == own.len()).collect();
        let agrees_in = |index: usize| {
            let varies = theirs.iter().any(|values| values[index] != theirs[0][index]);
            varies || theirs[0][index] == own[index]
        };
        !theirs.is_empty() && (0..own.len()).all(agrees_in)
    }
}

/// A number and its unit are one value, so that `999.5µs` and `1.2s` line up. Its sign belongs to it too.
fn values(message: &str) -> Vec<&str> {
    message.split(|c: char| !c.is_alphanumeric() && c != '.' && c != '-').filter(|value| !value.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(kind: Kind, message: &str, places: &[&str]) -> Failure {
        let places = places.iter().map(|text| Place { statement: text.to_string(), ..Place::default() }).collect();
        Failure { places, ..Failure::new(kind, message.to_owned()) }
    }

    #[test]
    fn another_value_from_the_same_line_is_counted_with_it_but_not_explained_by_it() {
        let [full, taken] = ["error 28", "error 17"].map(|message| at(Kind::Panic, message, &["a"]));
        assert!(full.stands_for(&taken));
        assert!(!taken.is_explained_by(&[full.clone(), full.clone()]));
        assert!(full.is_explained_by(std::slice::from_ref(&full)));
        assert!(!full.is_explained_by(&[at(Kind::Panic, "error 28", &["b"])]));
        assert!(!full.is_explained_by(&[at(Kind::Panic, "error -28", &["a"])]));
    }

    #[test]
    fn only_values_that_vary_among_the_witnesses_are_left_out() {
        let slow = |message| at(Kind::Panic, message, &["a"]);
        let witnesses = [slow("code 5 after 1.2s"), slow("code 5 after 2.4s")];
        assert!(slow("code 5 after 980.1ms").is_explained_by(&witnesses));
        assert!(!slow("code 6 after 1.2s").is_explained_by(&witnesses));
    }

    #[test]
    fn a_deadlock_is_told_by_its_waiting_places() {
        let hang = |places| at(Kind::Deadlock, "every thread is blocked for good", places);
        assert!(hang(&["a", "b"]).stands_for(&hang(&["a", "b", "bystander"])));
        assert!(!hang(&["a", "b"]).is_like(&hang(&["c", "d"])));
        assert!(!hang(&["a", "b"]).is_explained_by(&[hang(&["a"])]));
    }
}
