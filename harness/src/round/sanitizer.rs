//! Reads ThreadSanitizer's reports from its log.

use super::failure::Reader;
use super::races::line_of;
use super::{Members, Observation};
use crate::debuginfo::{Calls, DebugInfo, Static, nearest_fence, owner_of_race};
use crate::launcher::Round;
use crate::launcher::sanitizer::{START_OF_A_REPORT, last_value, users_options};
use crate::model::{Failure, Flavor, Kind, Location, Nature, Resource, Shared, Stop, ThreadStack};
use crate::plan::Job;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

/// Code that synchronises with fences. Both accesses have to be its own, so a race in a closure that it runs shows.
const FENCED_CRATES: [&str; 2] = ["/crossbeam-epoch-", "/crossbeam-deque-"];

impl Reader<'_> {
    pub fn read_sanitizer_log(&mut self, observation: &mut Observation) -> Result<(), Stop> {
        let text = &self.round.sanitizer_log;
        let is_fault =
            |line: &&str| line.contains("FATAL: ThreadSanitizer") || line.contains("Sanitizer: CHECK failed");
        if let Some(fault) = text.lines().find(is_fault) {
            return Err(Stop::Error(format!("ThreadSanitizer could not go on: {fault}")));
        }
        let of_partner = self.setup.members == Members::PartnerOnly;
        let mut failures = Vec::new();
        for report in text.split(START_OF_A_REPORT).skip(1) {
            let report = parse_report(report, self.debug);
            let parties = report.parties();
            let places =
                parties.iter().filter_map(|party| Some(self.place(&party.calls.location()?, &Calls::default())));
            let failure = Failure { places: places.collect(), of_partner, ..report.failure() };
            let internal = match parties[..] {
                [one, other] if one.is_access() => owner_of_race([&one.calls, &other.calls], &self.own_packages()),
                _ => None,
            };
            failures.push(failure.internal_if(internal));
        }
        let exit = observation.failures.iter().position(|failure| failure.nature == Nature::Exit);
        if let Some(exit) = exit.filter(|_| was_halted(self.round, self.job)) {
            // That exit is the sanitizer's own, and its report is the failure.
            observation.failures.remove(exit);
            observation.was_halted = true;
        }
        observation.failures.append(&mut failures);
        Ok(())
    }
}

/// The sanitizer ended the round at its first report, so the exit code is not the test's.
pub fn was_halted(round: &Round, job: &Job) -> bool {
    if !round.sanitizer_log.contains(START_OF_A_REPORT) || round.logged_exit_code().is_some() {
        return false;
    }
    let options = job.group.binary(Flavor::Tsan).map(|binary| users_options(&binary)).unwrap_or_default();
    last_value(&options, "halt_on_error=").is_some_and(|value| !["0", "false", "no"].contains(&value))
}

struct Report {
    title: String,
    sections: Vec<Section>,
    variable: Option<Rc<Static>>,
}

/// A heading, and the stack below it.
struct Section {
    heading: String,
    calls: Calls,
}

impl Section {
    fn is_access(&self) -> bool {
        self.heading.contains(" of size ") && !self.heading.starts_with("Location")
    }

    fn is_acquisition(&self) -> bool {
        self.heading.contains(" acquired here while holding ")
    }

    /// Such as `Previous write of size 8 by thread T3`, without the addresses that differ each time.
    fn title(&self) -> String {
        let words: Vec<_> = self.heading.trim_end_matches(':').split(' ').collect();
        let is_address = |index: usize| words.get(index).is_some_and(|word| word.starts_with("0x"));
        let kept = words
            .iter()
            .enumerate()
            .filter(|(index, word)| !(is_address(*index) || **word == "at" && is_address(index + 1)));
        kept.map(|(_, word)| *word).collect::<Vec<_>>().join(" ")
    }
}

fn hexadecimal(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

/// The address, its offset in its file, and the file, in the format that our options ask for.
fn parse_frame(line: &str) -> Option<(u64, u64, &Path)> {
    let mut words = line.strip_prefix('#')?.splitn(4, ' ').skip(1);
    Some((hexadecimal(words.next()?)?, hexadecimal(words.next()?)?, Path::new(words.next()?)))
}

fn parse_report(text: &str, debug: &mut DebugInfo) -> Report {
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty()).take_while(|line| !line.starts_with("SUMMARY"));
    let title = lines.next().unwrap_or_default().split(" (pid=").next().unwrap_or_default().to_owned();
    let (mut sections, mut bases, mut last_frame) = (Vec::<Section>::new(), BTreeMap::new(), None);
    for line in lines {
        let frame = parse_frame(line);
        match frame.zip(sections.last_mut()) {
            // When the sanitizer reads lines itself, it repeats an address for each inlined call.
            Some(((address, offset, module), section)) if last_frame != frame => {
                // The offset is of the call, and the address is where it returns to. A file starts on a page.
                bases.insert(address.wrapping_sub(offset) & !0xfff, module);
                section.calls.0.extend(debug.code_at(module, offset));
            }
            Some(_) => {}
            None => sections.push(Section { heading: line.to_owned(), calls: Calls::default() }),
        }
        last_frame = frame;
    }
    let accessed = sections
        .iter()
        .find(|section| section.is_access())
        .and_then(|access| access.heading.split(' ').find_map(hexadecimal));
    let variable = accessed.and_then(|address| {
        let (base, module) = bases.range(..=address).next_back()?;
        debug.static_in(module, address - base)
    });
    Report { title, sections, variable }
}

impl Report {
    fn kind(&self) -> Kind {
        if self.title.starts_with("lock-order-inversion") { Kind::Deadlock } else { Kind::DataRace }
    }

    /// The two accesses of a race, or the acquisitions of a cycle of locks.
    fn parties(&self) -> Vec<&Section> {
        let parties: Vec<_> =
            self.sections.iter().filter(|section| section.is_access() || section.is_acquisition()).collect();
        if parties.is_empty() { self.sections.iter().take(1).collect() } else { parties }
    }

    fn shared(&self) -> Shared {
        let lines = |writes: bool| -> BTreeSet<Location> {
            let accesses = self.parties().into_iter().filter(|access| {
                access.heading.to_lowercase().split(" of size").next().is_some_and(|verb| verb.contains("write"))
                    == writes
            });
            accesses.filter_map(|access| access.calls.location()).collect()
        };
        let block = self.sections.iter().find(|section| section.heading.starts_with("Location is heap"));
        let (kind, name, declared) = match (&self.variable, block) {
            (Some(item), _) => {
                (Resource::Static, item.name.clone(), item.declaration().map(|declared| declared.location.clone()))
            }
            (None, Some(block)) => (Resource::Memory, "a heap block".to_owned(), block.calls.location()),
            (None, None) => (Resource::Memory, "memory on a stack or the heap".to_owned(), None),
        };
        Shared { kind, name, declared, written_at: lines(true), read_at: lines(false) }
    }

    /// A line for a data race whose stacks pass through a file with a fence. The innermost such frame is taken.
    fn note_on_fences(&self) -> Option<String> {
        let parties = self.parties();
        let frames = parties.iter().flat_map(|party| party.calls.outside_system().enumerate());
        let fences = frames.filter_map(|(depth, code)| Some((depth, nearest_fence(code.frame.location.as_ref()?)?)));
        let (_, fence) = fences.min_by_key(|(depth, _)| *depth).filter(|_| self.kind() == Kind::DataRace)?;
        Some(format!(
            "\nthe fence at {fence} may order them: ThreadSanitizer does not model fences, and `explore` does"
        ))
    }

    fn failure(&self) -> Failure {
        let (kind, parties) = (self.kind(), self.parties());
        let shared: Vec<_> = (kind == Kind::DataRace).then(|| self.shared()).into_iter().collect();
        let subject = shared.first().map(|shared| format!(" on {shared}")).unwrap_or_default();
        let lines: String =
            parties.iter().map(|party| format!("\n{} at {}", party.title(), line_of(&party.calls))).collect();
        let stacks = self.sections.iter().filter(|section| !section.heading.starts_with("Thread "));
        let stacks = stacks.map(|section| ThreadStack { title: section.title(), frames: section.calls.shown() });
        let is_fenced = |party: &&Section| {
            party.calls.location().is_some_and(|at| FENCED_CRATES.iter().any(|folder| at.file.contains(folder)))
        };
        let is_fenced = kind == Kind::DataRace && parties.len() == 2 && parties.iter().all(is_fenced);
        Failure {
            kind,
            nature: if is_fenced { Nature::Fenced } else { Nature::Ordinary },
            gist: format!("{}{subject}", self.title),
            message: format!("{}{subject}{lines}{}", self.title, self.note_on_fences().unwrap_or_default()),
            location: parties.iter().find_map(|party| party.calls.location()),
            stacks: stacks.filter(|stack| !stack.frames.is_empty()).collect(),
            shared,
            suppressible: Some(self.names()),
            ..Failure::default()
        }
    }

    fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.variable.iter().map(|item| item.name.clone()).collect();
        for code in self.parties().into_iter().flat_map(|party| &party.calls.0) {
            names.push(code.frame.function.clone());
            names.extend(code.frame.location.as_ref().map(|location| location.file.clone()));
        }
        names
    }
}
