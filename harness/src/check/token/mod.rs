//! The short text that names a test, a build and a failing schedule.

mod numbers;
#[cfg(test)]
mod tests;

use crate::model::{Apart, Engine, Failure, Flavor, FoundBy, MemoryModel, Mutant, Shape, Verdict, gist};
use crate::plan::Job;
use crate::protocol::{ClockMode, Deviation, Scenario, Segment, TaskMode};
use crate::round::{Setup, Timing};
use crate::suite::{MOST_ROUNDS, MOST_RUNS, MOST_THREADS};
use crate::text::{digest, shell_command};
use crate::verdict::Finding;
use data_encoding::BASE64URL_NOPAD;
use numbers::{compress, decompress, put_resources, put_timing, take_resources, take_timing, to_bytes, to_numbers};

/// The digit is the format's version.
const PREFIX: &str = "rh1";
/// A longer schedule is compressed.
const MOST_PLAIN_SEGMENTS: usize = 40;

// After the digests comes one number for the method. For a schedule, its bits are the round's conditions.
const PATIENT: u64 = 1;
const SEARCH: u64 = 2;
const MODEL: u64 = 3;
const REAL_CORES: u64 = 4;
/// Also for a search. A schedule then has its deviations, with their count, before the rest.
const C11: u64 = 8;
const OWN_TMPDIR: u64 = 16;
/// What else each copy has for itself comes first after the seed, as [`put_resources`] writes it.
const APART: u64 = 32;
/// The kit's scenario comes before the schedule: its seed, and the calls to omit.
const SCENARIO: u64 = 64;
/// Tasks are varied. As with `C11`, a schedule then has deviations.
const TASKS: u64 = 128;
/// With `TASKS`, one of these says how. Otherwise it is in any order.
const IN_ORDER: u64 = 2048;
const ON_WORKERS: u64 = 4096;
/// The schedule's words are the bytes of [`compress`].
const COMPRESSED: u64 = 256;
/// The timing comes before the deviations, as [`put_timing`] writes it. A schedule then has deviations.
const TIMING: u64 = 512;
const CONDITIONS: u64 =
    PATIENT | REAL_CORES | C11 | OWN_TMPDIR | APART | SCENARIO | TASKS | IN_ORDER | ON_WORKERS | COMPRESSED | TIMING;
/// If this stands before the method, a lead follows it: the round, and the aims with their count.
const LEAD: u64 = 1024;
/// If this stands before both, the digest of a mutant follows it.
const MUTANT: u64 = 8192;

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// Digests: of the test's id, its partner's, its binary, and its failure.
    pub test: u32,
    pub partner: Option<u32>,
    pub build: u32,
    pub failure: u16,
    /// A digest too, if it is not the code as it stands that fails.
    pub mutant: Option<u32>,
    pub method: Method,
    /// Older tokens, and those of loom, have none.
    pub lead: Option<Lead>,
}

/// What is still of use once the code has changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Lead {
    /// The round that found the failure.
    pub round: u32,
    /// Digests of the functions in which its schedule mattered.
    pub aims: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "few tokens exist at a time")]
pub enum Method {
    Schedule(Setup),
    /// Only in tokens of earlier releases, for a long schedule.
    Search {
        seed: u64,
        threads: u32,
        runs: u32,
        rounds: u32,
        memory_model: MemoryModel,
        tasks: bool,
    },
    Model,
}

pub fn digest_of_test(id: &str) -> u32 {
    digest(id) as u32
}

pub fn digest_of_build(job: &Job, engine: Engine) -> u32 {
    let file = job.group.binary(engine.flavor()).map(|binary| binary.library.unwrap_or(binary.program));
    file.and_then(|file| crate::debuginfo::with_bytes(&file, |bytes| Some(digest(bytes) as u32))).unwrap_or(0)
}

/// It holds wherever the project lies.
pub fn digest_of_mutant(Mutant { site, change }: &Mutant) -> u32 {
    let name = site.location.file.rsplit('/').next().unwrap_or_default();
    digest(format!("{change} {name}:{}:{}", site.location.line, site.column)) as u32
}

fn mutant_of(setup: &Setup) -> Option<u32> {
    setup.scheduling.mutation.as_ref().map(|mutation| digest_of_mutant(&mutation.mutant))
}

/// Leaves out the line, which a fix may move.
pub fn digest_of_failure(failure: &Failure) -> u16 {
    digest(format!("{} {}", failure.kind, gist(&failure.message))) as u16
}

impl Token {
    /// None for a finding that cannot be shown again at will.
    pub fn of(job: &Job, finding: &Finding) -> Option<Self> {
        let (method, failure) = match &finding.replay {
            Some(replay) => (Method::Schedule(replay.setup.clone()), &replay.failure),
            None if finding.found_by == FoundBy::Engine(Engine::Loom) && finding.verdict == Verdict::Race => {
                (Method::Model, &finding.failure)
            }
            None => return None,
        };
        let (test, partner) =
            (digest_of_test(&job.id), finding.partner.as_ref().map(|other| digest_of_test(&other.id)));
        let round = finding.round_number.clamp(1, MOST_ROUNDS.into()) as u32;
        let lead = finding.replay.as_ref().map(|replay| Lead { round, aims: replay.aims.clone() });
        let mutant = finding.replay.as_ref().and_then(|replay| mutant_of(&replay.setup));
        let token = Self { test, partner, mutant, build: 0, failure: digest_of_failure(failure), method, lead };
        Some(Self { build: digest_of_build(job, token.engine()), ..token })
    }

    /// For a round that needed no search.
    pub fn of_round(job: &Job, setup: &Setup, failure: &Failure) -> Self {
        let (test, build) = (digest_of_test(&job.id), digest_of_build(job, Engine::Explore));
        let (failure, method) = (digest_of_failure(failure), Method::Schedule(setup.clone()));
        Self { test, partner: None, build, failure, mutant: mutant_of(setup), method, lead: None }
    }

    /// The whole command that shows the failure again.
    pub fn command(&self, job: &Job) -> String {
        let start = ["cargo", "racehorse", "replay", &self.encode()].map(str::to_owned);
        shell_command(start.iter().chain(&job.group.replay_flags))
    }

    /// The round that found the failure, if the token says.
    pub fn found_at_round(&self) -> Option<u64> {
        match self.method {
            Method::Search { rounds, .. } => Some(rounds.into()),
            _ => self.lead.as_ref().map(|lead| lead.round.into()),
        }
    }

    pub fn aims(&self) -> &[u16] {
        self.lead.as_ref().map_or(&[], |lead| &lead.aims)
    }

    pub fn engine(&self) -> Engine {
        if self.method == Method::Model { Engine::Loom } else { Engine::Explore }
    }

    pub fn memory_model(&self) -> Option<MemoryModel> {
        match &self.method {
            Method::Schedule(setup) => Some(setup.scheduling.memory_model),
            Method::Search { memory_model, .. } => Some(*memory_model),
            Method::Model => None,
        }
    }

    pub fn tasks(&self) -> TaskMode {
        match &self.method {
            Method::Schedule(setup) => setup.scheduling.tasks,
            Method::Search { tasks: true, .. } => TaskMode::AnyOrder,
            _ => TaskMode::Usual,
        }
    }

    /// What a test had to bear when it failed, if its round tells.
    pub fn short_timeout(&self) -> Option<std::time::Duration> {
        let Method::Schedule(setup) = &self.method else { return None };
        setup
            .scheduling
            .timing
            .short_timeout
            .filter(|_| self.tasks() != TaskMode::OnWorkers)
            .map(|short| short.max(setup.stall()))
    }

    pub fn encode(&self) -> String {
        let c11 = if self.memory_model() == Some(MemoryModel::C11) { C11 } else { 0 };
        let freedoms = c11
            | match self.tasks() {
                TaskMode::Usual => 0,
                TaskMode::InOrder => TASKS | IN_ORDER,
                TaskMode::AnyOrder => TASKS,
                TaskMode::OnWorkers => TASKS | ON_WORKERS,
            };
        let mut numbers = vec![
            self.test.into(),
            self.partner.map_or(0, |partner| u64::from(partner) + 1),
            self.build.into(),
            self.failure.into(),
        ];
        numbers.extend(self.mutant.into_iter().flat_map(|digest| [MUTANT, digest.into()]));
        if let Some(Lead { round, aims }) = &self.lead {
            numbers.extend([LEAD, (*round).into(), aims.len() as u64]);
            numbers.extend(aims.iter().map(|aim| u64::from(*aim)));
        }
        match &self.method {
            Method::Schedule(setup @ Setup { shape, seed, scheduling, apart, .. }) => {
                let patient = if scheduling.clock == ClockMode::Hurried { 0 } else { PATIENT };
                let conditions = freedoms | patient | if scheduling.real_cores { REAL_CORES } else { 0 };
                let scenario = match setup.scenario {
                    Some(Scenario::Given { seed, omitted }) => Some([seed, omitted]),
                    _ => None,
                };
                let conditions = conditions | if scenario.is_some() { SCENARIO } else { 0 };
                let is_long = setup.schedule().len() > MOST_PLAIN_SEGMENTS;
                let conditions = conditions | if is_long { COMPRESSED } else { 0 };
                let conditions = conditions | if apart.tmpdir { OWN_TMPDIR } else { 0 };
                let conditions = conditions | if apart.resources.is_empty() { 0 } else { APART };
                let has_timing =
                    scheduling.timing != Timing::default() || freedoms == 0 && !scheduling.deviations.is_empty();
                let conditions = conditions | if has_timing { TIMING } else { 0 };
                numbers.extend([conditions, shape.copies.into(), shape.runs.into(), *seed]);
                if conditions & APART != 0 {
                    put_resources(&apart.resources, &mut numbers);
                }
                if has_timing {
                    put_timing(&scheduling.timing, &mut numbers);
                }
                if freedoms != 0 || has_timing {
                    numbers.push(scheduling.deviations.len() as u64);
                    numbers.extend(scheduling.deviations.iter().map(|deviation| deviation.pack()));
                }
                numbers.extend(scenario.into_iter().flatten());
                match is_long {
                    true => numbers.extend(compress(setup.schedule()).into_iter().map(u64::from)),
                    false => numbers.extend(setup.schedule().iter().map(|segment| segment.pack())),
                }
            }
            Method::Search { seed, threads, runs, rounds, .. } => {
                numbers.extend([SEARCH | freedoms, (*threads).into(), (*runs).into(), *seed, (*rounds).into()])
            }
            Method::Model => numbers.push(MODEL),
        }
        let mut bytes = to_bytes(numbers);
        bytes.extend(checksum(&bytes));
        format!("{PREFIX}{}", BASE64URL_NOPAD.encode(&bytes))
    }

    pub fn decode(text: &str) -> Result<Self, String> {
        let Some(encoded) = text.strip_prefix(PREFIX) else {
            let is_versioned =
                text.strip_prefix("rh").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
            return Err(if is_versioned {
                "the token is from another version of racehorse".to_owned()
            } else {
                format!("this is no replay token: those start with `{PREFIX}`")
            });
        };
        let bytes = BASE64URL_NOPAD.decode(encoded.as_bytes()).ok();
        let body = bytes.as_deref().and_then(<[u8]>::split_last_chunk).filter(|(body, sum)| checksum(body) == **sum);
        body.and_then(|(body, _)| Self::from_bytes(body))
            .ok_or_else(|| "the token is damaged: it was cut short or changed; copy it again".to_owned())
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let numbers = to_numbers(bytes);
        let ([test, partner, build, failure], rest) = numbers.split_first_chunk()?;
        let within = |number: u64, most: u32| u32::try_from(number).ok().filter(|number| (1..=most).contains(number));
        let (mutant, rest) = match *rest {
            [MUTANT, digest, ref rest @ ..] => (Some(digest as u32), rest),
            _ => (None, rest),
        };
        let (lead, rest) = match *rest {
            [LEAD, round, count, ref rest @ ..] => {
                let (aims, rest) = rest.split_at_checked(usize::try_from(count).ok()?)?;
                let aims = aims.iter().map(|aim| *aim as u16).collect();
                (Some(Lead { round: within(round, MOST_ROUNDS)?, aims }), rest)
            }
            _ => (None, rest),
        };
        let memory_model = if rest.first()? & C11 == 0 { MemoryModel::Sc } else { MemoryModel::C11 };
        let method = match *rest {
            [conditions, copies, runs, seed, ref words @ ..] if conditions & !CONDITIONS == 0 => {
                let (resources, words) =
                    if conditions & APART == 0 { (Vec::new(), words) } else { take_resources(words)? };
                let apart = Apart { tmpdir: conditions & OWN_TMPDIR != 0, resources };
                let (timing, words) =
                    if conditions & TIMING == 0 { (Timing::default(), words) } else { take_timing(words)? };
                let (count, words) =
                    if conditions & (C11 | TASKS | TIMING) == 0 { (&0, words) } else { words.split_first()? };
                let (deviations, schedule) = words.split_at_checked(usize::try_from(*count).ok()?)?;
                let shape = Shape::new(within(copies, MOST_THREADS)?, within(runs, MOST_RUNS)?);
                let (scenario, schedule) = match *schedule {
                    _ if conditions & SCENARIO == 0 => (None, schedule),
                    [seed, omitted, ref schedule @ ..] => (Some(Scenario::Given { seed, omitted }), schedule),
                    _ => return None,
                };
                let schedule = match conditions & COMPRESSED {
                    0 => schedule.iter().map(|word| Segment::unpack(*word)).collect(),
                    _ => decompress(&schedule.iter().map(|byte| *byte as u8).collect::<Vec<_>>())?,
                };
                let setup = Setup { scenario, apart, ..Setup::new(Flavor::Explore, shape, seed) };
                Method::Schedule(setup.following(schedule).with(|scheduling| {
                    scheduling.clock = if conditions & PATIENT == 0 { ClockMode::Hurried } else { ClockMode::Patient };
                    scheduling.timing = timing;
                    scheduling.real_cores = conditions & REAL_CORES != 0;
                    scheduling.memory_model = memory_model;
                    scheduling.tasks = match conditions & (TASKS | IN_ORDER | ON_WORKERS) {
                        0 => TaskMode::Usual,
                        TASKS => TaskMode::AnyOrder,
                        bits if bits & IN_ORDER != 0 => TaskMode::InOrder,
                        _ => TaskMode::OnWorkers,
                    };
                    scheduling.deviations = deviations.iter().map(|word| Deviation::unpack(*word)).collect();
                }))
            }
            [method, threads, runs, seed, rounds] if method & !(C11 | TASKS) == SEARCH => Method::Search {
                tasks: method & TASKS != 0,
                memory_model,
                seed,
                threads: within(threads, MOST_THREADS)?,
                runs: within(runs, MOST_RUNS)?,
                rounds: within(rounds, MOST_ROUNDS)?,
            },
            [MODEL] => Method::Model,
            _ => return None,
        };
        Some(Self {
            test: *test as u32,
            partner: partner.checked_sub(1).map(|partner| partner as u32),
            build: *build as u32,
            failure: *failure as u16,
            mutant,
            lead,
            method,
        })
    }
}

fn checksum(bytes: &[u8]) -> [u8; 3] {
    let [a, b, c, ..] = digest(bytes).to_le_bytes();
    [a, b, c]
}
