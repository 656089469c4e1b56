//! Logs steps, for a footprint or for the trace of a failure.

use super::heap::Roots;
use super::statics::Snapshot;
use crate::model::arena::Map;
use crate::model::board;
use crate::model::event::{Context, Event, Observer};
use crate::model::image::{Image, Region};
use crate::model::platform::{Imports, Os, Platform};
use crate::model::sites;
use crate::model::step::Point;
use crate::protocol::{self, Expiry, Operation, Place, Record, Segment, Step, Transfer};
use crate::rng::mix;
use std::sync::atomic::Ordering::Relaxed;

/// Different steps that one round records.
const MOST_KEYS: usize = 1 << 16;
/// In a trace, the times that one turn logs one site on one place. More would only be a loop.
const REPEATS_PER_TURN: u64 = 3;
/// Up to so many times, it is also logged once for each further caller.
const CALLERS_PER_TURN: u64 = 64;
/// In a trace, the steps after the failure, and the frees. A reader needs few of either.
const MOST_LATE_STEPS: u32 = 1_000;
const MOST_FREES: u32 = 20_000;
/// In a footprint, the calls for random bytes whose stacks are logged. Most generators make one, for their seed.
const MOST_DRAWS: u32 = 64;

pub struct Recorder {
    mode: Record,
    /// How many steps a trace has logged since the test failed. None until then.
    late_steps: Option<u32>,
    frees: u32,
    draws: u32,
    has_started_a_thread: bool,
    counts: Map<u64>,
    /// For each thread, whether the trace has left out its latest step.
    has_omitted: Map<bool>,
    roots: Roots,
    has_seen_a_task: bool,
    /// These two are a footprint's. The snapshot is there from its first run on.
    imports: Option<Imports>,
    snapshot: Option<Snapshot>,
}

impl Observer for Recorder {
    fn observe(&mut self, event: &Event, context: &Context) {
        match (*event, self.mode) {
            (Event::Allocated(block), _) => self.roots.note_allocated(block),
            (Event::TestFailed, Record::Trace) => _ = self.late_steps.get_or_insert(0),
            (Event::TestFailed, _) => self.mode = Record::Nothing,
            (Event::Step(point), Record::Trace) => self.trace(point, context),
            (Event::Held(point), Record::Trace) => {
                let place = self.place_of(&Point { length: 0, ..*point }, context.image);
                self.log(point, place, true, &Os::backtrace(), context);
            }
            (Event::Started(_), Record::Trace) => self.has_started_a_thread |= !context.me.in_harness,
            (Event::Transferred { transfer, name }, Record::Trace) => self.transferred(transfer, name, context),
            (Event::ReadsClock | Event::MayOrder { .. }, Record::Trace) => self.used_the_world(context),
            (Event::Panics, Record::Trace) if self.late_steps.is_none() => {
                let stack = Os::backtrace();
                self.log_event(&protocol::Event::Panics { step: bare_step(&stack, context) });
            }
            (Event::Freed(block), Record::Trace) if self.frees < MOST_FREES && !context.me.in_harness => {
                self.frees += 1;
                let (start, length) = (block.start as u64, block.length as u64);
                board::attached().log(&protocol::Event::Freed { who: context.me.who, start, length });
            }
            (Event::Spurious(operation), Record::Trace) if self.late_steps.is_none() => {
                Os::log_modules();
                board::log(protocol::Event::Spurious { who: context.me.who, operation, stack: &Os::backtrace() });
            }
            (Event::Stalls { nanos, is_its_child }, Record::Trace) if self.late_steps.is_none() => {
                self.log_event(&protocol::Event::Stalls {
                    who: context.me.who,
                    nanos,
                    is_its_child,
                    stack: &Os::backtrace(),
                });
            }
            (Event::OfATask(operation, site), Record::Trace) if self.late_steps.is_none() => {
                let stack = Os::backtrace();
                if self.count(stack.iter().copied().fold(mix(context.me.task, site.into()), mix)) <= CALLERS_PER_TURN {
                    self.log_event(&protocol::Event::Step {
                        step: Step { operation, site, ..bare_step(&stack, context) },
                    });
                }
            }
            (Event::TimedOut(expiry), Record::Trace) if self.late_steps.is_none() => self.timed_out(expiry, context),
            (Event::Step(point), Record::Sites) if point.is_contended() || sites::synchronises(point.site) => {
                self.name_site(point, context)
            }
            (Event::Step(point), Record::Footprint) => self.footprint(point, context),
            (Event::Binds { port, claims_it, has_got_it }, Record::Footprint) => {
                let (who, stack) = (context.me.who, &Os::backtrace());
                self.log_event(&protocol::Event::Binds { who, port, claims_it, has_got_it, stack });
            }
            (Event::DrawsEntropy, Record::Footprint) if !context.me.in_harness && self.draws < MOST_DRAWS => {
                self.draws += 1;
                self.log_event(&protocol::Event::DrewEntropy { stack: &Os::backtrace() });
            }
            (Event::Unseen { name } | Event::MayOrder { name }, Record::Footprint) => self.unseen(name),
            (Event::EnteredTestCode, Record::Footprint) if context.me.who.copy.is_some() && self.snapshot.is_none() => {
                // Calls made while the pool started were the harness's.
                self.imports.iter().for_each(Os::forget_calls);
                self.snapshot = Some(Snapshot::take(context.image));
            }
            (Event::RunsEnded | Event::RoundEnded, Record::Footprint) => {
                if matches!(event, Event::RunsEnded) {
                    self.snapshot.iter().for_each(Snapshot::log_unseen_changes);
                }
                if let Some(imports) = self.imports.take() {
                    Os::called(&imports).for_each(|name| self.unseen(name));
                }
            }
            _ => {}
        }
    }
}

impl Recorder {
    pub fn new(mode: Record, image: &Image) -> Self {
        let imports = (mode == Record::Footprint).then(Os::watch_imports);
        Self {
            mode,
            late_steps: None,
            frees: 0,
            draws: 0,
            has_started_a_thread: false,
            counts: Map::default(),
            has_omitted: Map::default(),
            roots: Roots::new(image.heap),
            has_seen_a_task: false,
            imports,
            snapshot: None,
        }
    }

    pub fn traces(&self) -> bool {
        self.mode == Record::Trace
    }

    pub fn takes_a_footprint(&self) -> bool {
        self.mode == Record::Footprint
    }

    /// The test has failed, and the trace goes on to show what came too late.
    pub fn traces_aftermath(&self) -> bool {
        self.traces() && self.late_steps.is_some()
    }

    fn overflow(&mut self) {
        board::log(protocol::Event::Overflow);
        self.mode = Record::Nothing;
    }

    /// How often this key has now been seen.
    fn count(&mut self, key: u64) -> u64 {
        if self.counts.len() >= MOST_KEYS {
            self.overflow();
        }
        let count = self.counts.get_or_insert_with(key, || 0);
        *count += 1;
        *count
    }

    fn unseen(&mut self, symbol: &[u8]) {
        if self.count(symbol.iter().fold(0, |key, byte| mix(key, u64::from(*byte)))) == 1 {
            board::log(protocol::Event::Unseen { symbol });
        }
    }

    fn place_of<'a>(&mut self, point: &Point<'a>, image: &Image) -> Place<'a> {
        let address = point.address;
        if let Some(place) = point.outside {
            return place;
        } else if address == 0 || matches!(point.operation, Operation::Io | Operation::Fork) {
            return Place::Nowhere;
        }
        let is_static = image.region_of(address).is_some_and(|region| region != Region::Constant);
        let root = if is_static { Some(address) } else { self.roots.root_of(address) };
        let mut value = 0;
        if let Some(root) = root {
            for word in (address..address + point.length.min(256)).step_by(8).rev() {
                // SAFETY: the step accesses these bytes, which lie in a static or in the heap. So the aligned word
                // around each is in a mapped page.
                value = unsafe { ((word & !7) as *const usize).read_volatile() };
                if point.operation != Operation::Write {
                    self.roots.note_reached(value, root);
                }
            }
        }
        Place::Memory { address: address as u64, root: root.map(|root| root as u64), value: value as u64 }
    }

    fn footprint(&mut self, point: &Point, context: &Context) {
        let (address, writes, who) = (point.address, point.operation.writes(), context.me.who);
        if let Some(snapshot) = self.snapshot.as_mut().filter(|_| writes) {
            let is_lock = matches!(point.operation, Operation::Lock | Operation::Unlock);
            snapshot.note_written(address, if is_lock { Os::LARGEST_LOCK } else { point.length });
        }
        if matches!(point.outside, Some(Place::Variable { name }) if protocol::names_the_tmpdir(name)) {
            let stack = Os::backtrace();
            if self.count(stack.iter().copied().fold(u64::from(who.copy.is_some()), mix)) == 1 {
                self.log_event(&protocol::Event::AskedForTmpdir { who, stack: &stack });
            }
        }
        let (place, key) = match self.place_of(point, context.image) {
            Place::Nowhere => return,
            place @ Place::Memory { root: Some(root), .. } => (place, root),
            Place::Memory { .. }
                if context.me.stack.holds(address) || self.roots.was_allocated_by_the_round(address) =>
            {
                return;
            }
            // Of what is only read, just the heap can be what a constructor set up and another test changes.
            Place::Memory { .. } if !writes && !context.image.heap.holds(address) => return,
            Place::Memory { .. } => (Place::ForeignMemory, 0),
            place => (place, address as u64),
        };
        if who.copy.is_some() && self.count(mix(key, u64::from(who.run) << 8 | point.operation as u64)) == 1 {
            self.log(point, place, false, &[], context);
        }
    }

    fn name_site(&mut self, point: &Point, context: &Context) {
        if self.count(point.site.into()) == 1 {
            self.log(point, Place::Nowhere, false, &Os::backtrace(), context);
        }
    }

    fn trace(&mut self, point: &Point, context: &Context) {
        let place = self.place_of(point, context.image);
        // Tasks that take turns on one thread meet at no site.
        self.has_seen_a_task |= context.me.task != 0;
        let is_plain = matches!(point.operation, Operation::Read | Operation::Write);
        // Nor do a run's last look at something, and the write that comes after it has failed.
        let may_be_too_early_or_late =
            self.has_started_a_thread && context.me.who.thread == 0 || self.late_steps.is_some();
        let may_meet_unseen = (self.has_seen_a_task || may_be_too_early_or_late) && !is_plain;
        let identity = match place {
            _ if context.me.in_kit => return,
            Place::Memory { root: None, .. } if !point.is_contended() && !may_meet_unseen => return,
            Place::Memory { root, .. } => root.unwrap_or(0),
            _ => point.address as u64,
        };
        let turn = mix(board::progress().segments.load(Relaxed), context.me.task);
        let key = mix(mix(turn, identity), point.site.into());
        // SAFETY: a thread's stack is readable above its stack pointer, as `set_stack` requires.
        let with_callers = || unsafe { Os::by_frame_pointers(context.me.stack) }.fold(!key, mix);
        let times = self.count(key);
        let has_a_new_caller = times <= CALLERS_PER_TURN && self.count(with_callers()) == 1;
        if times <= REPEATS_PER_TURN || has_a_new_caller {
            self.log(point, place, false, &Os::backtrace(), context);
        } else {
            *self.has_omitted(context) = true;
        }
    }

    fn used_the_world(&mut self, context: &Context) {
        if context.me.in_harness || context.me.in_kit {
            return;
        }
        let turn = mix(board::progress().segments.load(Relaxed), context.me.task);
        // SAFETY: a thread's stack is readable above its stack pointer, as `set_stack` requires.
        let key = unsafe { Os::by_frame_pointers(context.me.stack) }.fold(turn, mix);
        if self.count(key) <= REPEATS_PER_TURN {
            self.log_event(&protocol::Event::UsedTheWorld { step: bare_step(&Os::backtrace(), context) });
        } else {
            *self.has_omitted(context) = true;
        }
    }

    fn timed_out(&mut self, expiry: Expiry, context: &Context) {
        let stack = Os::backtrace();
        let key = stack.iter().copied().fold(context.me.name.into(), mix);
        if expiry != Expiry::InTime || self.count(key) <= CALLERS_PER_TURN {
            self.log_event(&protocol::Event::TimedOut { who: context.me.who, expiry, stack: &stack });
        }
    }

    fn has_omitted(&mut self, context: &Context) -> &mut bool {
        self.has_omitted.get_or_insert_with(context.me.id.index() as u64, || false)
    }

    fn transferred(&mut self, transfer: Transfer, name: &[u8], context: &Context) {
        let stack = Os::backtrace();
        let turn = mix(board::progress().segments.load(Relaxed), context.me.task);
        let words = stack.iter().copied().chain(name.iter().map(|byte| u64::from(*byte)));
        if !context.me.in_kit && self.count(words.fold(mix(turn, transfer as u64), mix)) <= REPEATS_PER_TURN {
            self.log_event(&protocol::Event::Transferred { step: bare_step(&stack, context), transfer, name });
        }
    }

    fn log(&mut self, point: &Point, place: Place, held: bool, stack: &[u64], context: &Context) {
        let Point { operation, site, .. } = *point;
        let follows_omitted = std::mem::take(self.has_omitted(context));
        let step = Step { operation, place, site, held, follows_omitted, ..bare_step(stack, context) };
        self.log_event(&protocol::Event::Step { step });
    }

    fn log_event(&mut self, event: &protocol::Event) {
        Os::log_modules();
        self.late_steps = self.late_steps.map(|steps| steps + 1);
        if !board::attached().log(event) || self.late_steps == Some(MOST_LATE_STEPS) {
            self.overflow();
        }
    }
}

/// It says who is moving, and where, but names no operation.
fn bare_step<'a>(stack: &'a [u64], context: &Context) -> Step<'a> {
    Step {
        who: context.me.who,
        task: context.me.task,
        operation: Operation::Continue,
        place: Place::Nowhere,
        site: 0,
        held: false,
        position: Segment { thread: context.me.name, until: Some(context.me.steps) }.pack(),
        follows_omitted: false,
        unwinding: std::thread::panicking(),
        stack,
    }
}
