//! Runs a program: with its threads at once, or one call at a time in an order that the judge chooses.
//!
//! Any call may block for good, so the test's own thread makes none, and only watches. Threads that run at once share
//! no lock of ours, since that would order them, and hide their data races.

use super::program::{Call, Home, Part, Program};
use super::signature::{Access, Given, Need};
use super::{Api, Handle, SentHandle, SharedHandle};
use crate::counted::{TALLY, Tally};
use crate::host::{self, Stretch};
use crate::signal::{Patience, Signal};
use crate::{Payload, lock};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    /// It has not begun, has ended, or waits for the threads.
    #[default]
    Idle,
    /// It waits for its turn, before this call or within it.
    AtTheGate(Option<usize>),
    /// Within this call. None for dropping its handles.
    Busy(Option<usize>),
}

#[derive(Clone, PartialEq)]
pub struct Record {
    pub call: usize,
    /// It says which call came first, and orders nothing.
    pub tick: usize,
    /// None if the call was cancelled or declined.
    pub result: Option<String>,
}

#[derive(Default)]
pub struct Log {
    pub state: State,
    pub records: Vec<Record>,
    pub panic: Option<Payload>,
}

/// One for each thread, and a last for the calls before and after.
#[derive(Default)]
pub struct Lane {
    pub log: Mutex<Log>,
    turn: Signal,
}

/// How a run goes whose calls come one at a time.
#[derive(Clone, Copy, Default)]
pub struct Alone {
    /// A bit for each call that is to have no effect.
    pub skipped: u64,
    /// After each call, the threads that the types have started get as far as they can.
    pub is_leisurely: bool,
}

pub struct Run {
    api: Arc<Api>,
    program: Arc<Program>,
    pub lanes: Vec<Lane>,
    pub tally: &'static Tally,
    alone: Option<Alone>,
    clock: AtomicUsize,
    arrived: AtomicUsize,
    has_begun_threads: AtomicBool,
    has_ended: AtomicBool,
    changed: Signal,
}

thread_local! {
    /// Set on threads whose calls go one at a time. The calls before and after them are alone in any run.
    static GATE: RefCell<Option<(Arc<Run>, usize)>> = const { RefCell::new(None) };
}

pub fn is_one_at_a_time() -> bool {
    GATE.with_borrow(Option::is_some)
}

/// Says that the caller now holds a guard, and returns it.
///
/// Other calls may come while it does. So one that fails for that, as a second borrow of a cell may, is no finding.
pub fn holding<G>(guard: G) -> G {
    pause_within_a_call();
    guard
}

/// Reads the value and writes it back, which is a data race unless this thread is alone with it.
pub fn rewrite<T>(value: &mut T) {
    // SAFETY: the reference is valid for both, and the one copy goes back before anything can panic.
    unsafe { std::ptr::write(value, std::hint::black_box(std::ptr::read(value))) }
}

fn pause_within_a_call() {
    let Some((run, lane)) = GATE.with_borrow(Clone::clone) else { return };
    let state = lock(&run.lanes[lane].log).state;
    if let State::Busy(call) = state {
        run.begin(lane, call);
    }
}

/// A thread's own handles, by variable.
type Handles = Vec<Option<Handle>>;

impl Run {
    pub fn start(api: &Arc<Api>, program: &Arc<Program>, alone: Option<Alone>) -> Arc<Self> {
        let lanes: Vec<_> = (0..=program.threads).map(|_| Lane::default()).collect();
        lock(&lanes[program.threads].log).state = State::Busy(None);
        let (clock, arrived, has_begun_threads, has_ended, changed) = Default::default();
        let (api, program, tally) = (Arc::clone(api), Arc::clone(program), Box::leak(Box::default()));
        let run =
            Arc::new(Self { api, program, lanes, tally, alone, clock, arrived, has_begun_threads, has_ended, changed });
        let its = Arc::clone(&run);
        std::thread::spawn(move || its.run_whole());
        run
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    /// Until then each call has run alone.
    pub fn has_begun_no_thread(&self) -> bool {
        !self.has_begun_threads.load(Relaxed)
    }

    pub fn states(&self) -> Vec<State> {
        self.lanes.iter().map(|lane| lock(&lane.log).state).collect()
    }

    /// Returns once it has ended, or each of its threads is at the gate or has stood still for that long.
    pub fn settle(&self, patience: Patience) {
        let is_at_the_gate = || {
            let states = self.states();
            states.iter().any(|state| matches!(state, State::AtTheGate(_)))
                && !states.iter().any(|state| matches!(state, State::Busy(_)))
        };
        let has_settled = || self.has_ended() || self.alone.is_some() && is_at_the_gate();
        while !has_settled() && self.changed.wait_with(patience) {}
    }

    /// The lane has to be at the gate.
    pub fn let_go(&self, lane: usize) {
        lock(&self.lanes[lane].log).state = State::Busy(None);
        self.lanes[lane].turn.raise();
    }

    fn set_state(&self, lane: usize, state: State) {
        lock(&self.lanes[lane].log).state = state;
    }

    fn begin(&self, lane: usize, call: Option<usize>) {
        if self.alone.is_some() && lane < self.program.threads {
            self.set_state(lane, State::AtTheGate(call));
            self.changed.raise();
            self.lanes[lane].turn.wait();
        }
        self.set_state(lane, State::Busy(call));
    }

    fn enter(self: &Arc<Self>, lane: usize) -> Stretch {
        let stretch = Stretch::of_the_kit();
        TALLY.set(Some(self.tally));
        if self.alone.is_some() && lane < self.program.threads {
            GATE.set(Some((Arc::clone(self), lane)));
        }
        stretch
    }

    fn run_whole(self: Arc<Self>) {
        let lane = self.program.threads;
        let _stretch = self.enter(lane);
        let mut own: Handles = self.program.variables.iter().map(|_| None).collect();
        if self.make_calls(Part::Before, lane, &mut own, &[]) && self.run_threads(&mut own) {
            self.make_calls(Part::After, lane, &mut own, &[]);
        }
        self.drop_handles(lane, own.into_iter().rev().flatten().collect());
        self.set_state(lane, State::Idle);
        self.has_ended.store(true, Relaxed);
        self.changed.raise();
    }

    /// False if a call panicked.
    fn run_threads(self: &Arc<Self>, own: &mut Handles) -> bool {
        let threads = self.program.threads;
        let mut shared: Vec<Option<SharedHandle>> = own.iter().map(|_| None).collect();
        let mut dealt: Vec<Vec<(usize, SentHandle)>> = (0..threads).map(|_| Vec::new()).collect();
        for (index, variable) in self.program.variables.iter().enumerate() {
            let Some(known) = self.api.type_of(variable.type_id) else { continue };
            match (variable.home, known.share) {
                (Home::Shared, Some(share)) => shared[index] = own[index].take().map(share),
                (Home::Moved(thread) | Home::Lent(thread), _) => {
                    dealt[thread].extend(own[index].take().map(|handle| (index, (known.send)(handle))))
                }
                _ => {}
            }
        }
        self.has_begun_threads.store(true, Relaxed);
        (0..threads).for_each(|lane| self.set_state(lane, State::Busy(None)));
        self.set_state(threads, State::Idle);
        let given_back: Vec<_> = std::thread::scope(|scope| {
            let shared = &shared;
            let start = |(lane, dealt)| scope.spawn(move || self.run_thread(lane, dealt, shared));
            let started: Vec<_> = dealt.into_iter().enumerate().map(start).collect();
            started.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
        });
        self.set_state(threads, State::Busy(None));
        given_back.into_iter().for_each(|(index, handle)| own[index] = Some(handle));
        for (index, handle) in shared.into_iter().enumerate() {
            handle.into_iter().for_each(|handle| own[index] = Some(handle));
        }
        self.lanes.iter().all(|lane| lock(&lane.log).panic.is_none())
    }

    fn run_thread(
        self: &Arc<Self>,
        lane: usize,
        dealt: Vec<(usize, SentHandle)>,
        shared: &[Option<SharedHandle>],
    ) -> Vec<(usize, SentHandle)> {
        let stretch = self.enter(lane);
        let mut own: Handles = shared.iter().map(|_| None).collect();
        dealt.into_iter().for_each(|(index, handle)| own[index] = Some(handle));
        if self.alone.is_none() {
            host::line_up(&self.arrived, self.program.threads);
        }
        self.make_calls(Part::Thread(lane), lane, &mut own, shared);
        let mut given_back = Vec::new();
        for (index, variable) in self.program.variables.iter().enumerate() {
            if let Some(known) = self.api.type_of(variable.type_id).filter(|_| variable.home == Home::Lent(lane)) {
                given_back.extend(own[index].take().map(|handle| (index, (known.send)(handle))));
            }
        }
        self.drop_handles(lane, own.into_iter().flatten().collect());
        self.set_state(lane, State::Idle);
        if self.alone.is_some() {
            self.changed.raise();
            // Its thread-local destructors are still to run, and no switch is to be spent on them.
            std::mem::forget(stretch);
        }
        given_back
    }

    fn drop_handles(&self, lane: usize, handles: Vec<Handle>) {
        if !handles.is_empty() {
            self.begin(lane, None);
        }
        // One by one, since a second panic while the first unwinds would abort.
        for handle in handles {
            self.catching(lane, || drop(handle));
        }
    }

    /// Runs the user's code. None if it panicked.
    fn catching<R>(&self, lane: usize, code: impl FnOnce() -> R) -> Option<R> {
        let stretch = Stretch::new(self.alone.is_some() || lane == self.program.threads);
        let ended = catch_unwind(AssertUnwindSafe(code));
        drop(stretch);
        ended.map_err(|payload| _ = lock(&self.lanes[lane].log).panic.get_or_insert(payload)).ok()
    }

    /// False if one panicked.
    fn make_calls(&self, part: Part, lane: usize, own: &mut Handles, shared: &[Option<SharedHandle>]) -> bool {
        for (index, call) in self.program.calls_in(part) {
            // An earlier call may have declined to give a handle.
            let is_there =
                |variable: usize| own[variable].is_some() || shared.get(variable).is_some_and(Option::is_some);
            if !call.handles(&self.api).all(|(variable, _)| is_there(variable)) {
                continue;
            }
            self.begin(lane, Some(index));
            let (tick, mut result) = (self.clock.fetch_add(1, Relaxed), None);
            for _ in 0..call.times {
                let given = self.gather(call, own, shared);
                let is_skipped = self.alone.is_some_and(|alone| alone.skipped >> index & 1 == 1);
                let operation = &self.api.operations[call.operation];
                let make = || if is_skipped { None } else { (operation.call)(&mut given.into_iter()) };
                let Some(gave) = self.catching(lane, make) else { return false };
                result = gave.map(|gave| {
                    call.outputs.clone().zip(gave.handles).for_each(|(variable, handle)| own[variable] = Some(handle));
                    gave.result.map(|result| format!("{result:?}")).unwrap_or_default()
                });
            }
            lock(&self.lanes[lane].log).records.push(Record { call: index, tick, result });
            if self.alone.is_some_and(|alone| alone.is_leisurely) {
                Signal::default().wait_with(Patience::BRIEF);
                self.changed.raise();
            }
        }
        true
    }

    /// A call never takes one variable twice.
    fn gather<'a>(&self, call: &Call, own: &'a mut Handles, shared: &'a [Option<SharedHandle>]) -> Vec<Given<'a>> {
        let mut own: Vec<_> = own.iter_mut().map(Some).collect();
        let give = |(input, need): (&usize, &Need)| {
            let Need::Handle(_, access) = need else { return Some(Given::Argument(*input)) };
            if let Some(Some(handle)) = shared.get(*input) {
                return Some(Given::Ref(&**handle));
            }
            let slot = own[*input].take()?;
            Some(match access {
                Access::Ref => Given::Ref(&**slot.as_ref()?),
                Access::Mut => Given::Mut(&mut **slot.as_mut()?),
                Access::Value => Given::Value(slot.take()?),
            })
        };
        call.inputs.iter().zip(&self.api.operations[call.operation].needs).filter_map(give).collect()
    }
}
