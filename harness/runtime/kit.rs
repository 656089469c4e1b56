//! What `racehorse-kit` asks of the runtime.
//!
//! The kit is the user's dependency, at any release, and links without us. It leaves a null pointer in a section
//! of the binary, which we point at [`HOST`]. `protocol::kit` has the layouts.

use crate::os::{board, engine};
use crate::protocol::kit::{Host, Membership, Plan};
use crate::protocol::{Event, Scenario, Who};
use crate::rng::mix;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// Later runs of a round log no scenario, to leave the log room for a failure.
const MOST_RUNS_LOGGED: u32 = 1_000;
/// A scenario costs far less than a round does.
const SCENARIOS_PER_RUN: u32 = 16;

static HOST: Host = Host { membership, plan, starts_own_copies, set_in_kit, scenario, refuse };

thread_local! {
    static WHO: Cell<Who> = const { Cell::new(Who { copy: None, run: 0, thread: 0 }) };
}

pub fn connect() {
    /// With this the section is there even if no kit is, and so are the symbols for its ends.
    #[link_section = "racehorse_kit_1"]
    static UNUSED: AtomicPtr<Host> = AtomicPtr::new(std::ptr::null_mut());
    extern "C" {
        static __start_racehorse_kit_1: u8;
        static __stop_racehorse_kit_1: u8;
    }
    std::hint::black_box(&UNUSED);
    let (start, stop) = (&raw const __start_racehorse_kit_1 as usize, &raw const __stop_racehorse_kit_1 as usize);
    for address in (start..stop).step_by(size_of::<AtomicPtr<Host>>()) {
        // SAFETY: the section holds nothing but such pointers.
        let pointer = unsafe { &*(address as *const AtomicPtr<Host>) };
        pointer.store((&raw const HOST).cast_mut(), Relaxed);
    }
}

/// A run or a hook begins on this thread.
pub fn enter(who: Who) {
    WHO.set(who);
}

extern "C" fn membership() -> Membership {
    static IS_LOGGED: AtomicBool = AtomicBool::new(false);
    if !IS_LOGGED.swap(true, Relaxed) {
        board::log(Event::CopiesCooperate);
    }
    let (request, who) = (board::request(), WHO.get());
    // Each test of a pair has one copy.
    let (copy, copies) = if request.partner.is_some() { (0, 1) } else { (who.copy.unwrap_or(0), request.copies) };
    Membership { group: who.run.into(), copy, copies, is_known: who.copy.is_some() }
}

extern "C" fn plan() -> Plan {
    let (request, who) = (board::request(), WHO.get());
    let (seed, omitted) = match request.scenario {
        Some(Scenario::Given { seed, omitted }) => (seed, omitted),
        Some(Scenario::Alone) => (who.run.into(), 0),
        // A short seed keeps the token short.
        None => (mix(request.seed, u64::from(who.copy.unwrap_or(0)) << 32 | u64::from(who.run)) >> 36, 0),
    };
    let is_control = request.scenario == Some(Scenario::Alone);
    let scenarios = if request.scenario.is_some() { 1 } else { SCENARIOS_PER_RUN };
    Plan { seed, omitted, scenarios, is_control, is_scheduled: request.scheduling.is_some() }
}

extern "C" fn starts_own_copies() {
    static IS_LOGGED: AtomicBool = AtomicBool::new(false);
    if !IS_LOGGED.swap(true, Relaxed) {
        board::log(Event::StartsOwnCopies);
    }
}

extern "C" fn set_in_kit(is_in_kit: bool) -> bool {
    engine::set_in_kit(is_in_kit)
}

/// # Safety
/// `text` and `length` must be the parts of a string.
unsafe extern "C" fn scenario(seed: u64, calls: u32, text: *const u8, length: usize) {
    if calls > 0 {
        engine::scenario_begins();
    }
    if WHO.get().run < MOST_RUNS_LOGGED {
        board::log(Event::Scenario { seed, calls, text: std::slice::from_raw_parts(text, length) });
    }
}

/// # Safety
/// `text` and `length` must be the parts of a string.
unsafe extern "C" fn refuse(text: *const u8, length: usize) -> ! {
    board::fault(&String::from_utf8_lossy(std::slice::from_raw_parts(text, length)))
}
