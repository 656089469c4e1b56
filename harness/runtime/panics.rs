//! Remembers where each panic happened, since its payload does not say.

use crate::os::stack::{self, Stack};
use crate::os::{board, engine};
use crate::protocol::{Event, Panic, Position, RELAYS_OF_TASKS};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const LONGEST_MESSAGE: usize = 16 << 10;
/// Tests may panic on purpose, many times, on threads of their own. So each place in the code has its own allowance.
const MESSAGES_PER_PLACE: u64 = 64;
const REPEATS_PER_MESSAGE: u64 = 16;
const MOST_UNLOGGED: usize = 8;

#[derive(Clone, Default)]
pub struct Failure {
    pub message: String,
    pub position: Option<(String, u32)>,
    pub stack: Vec<u64>,
    /// What a native test returned.
    pub code: Option<i32>,
    /// The test's framework has reported it already, at the moment when it happened.
    pub is_logged: bool,
}

impl Failure {
    pub fn saying(mut message: String) -> Self {
        if let Some((cut, _)) = message.char_indices().nth(LONGEST_MESSAGE) {
            message.replace_range(cut.., " [cut]");
        }
        Self { message, ..Self::default() }
    }

    /// The panic that this thread has just caught.
    pub fn caught(payload: &(dyn Any + Send)) -> Self {
        let failure = Self::saying(text_of(payload).unwrap_or("a panic whose payload is not text").to_owned());
        // `resume_unwind`, or a test's own hook, bypasses ours: an earlier panic is then not this one.
        LATEST.take().filter(|latest| latest.message == failure.message).unwrap_or(failure)
    }

    pub fn as_panic(&self) -> Panic<'_> {
        let position = self.position.as_ref().map(|(file, line)| Position { file, line: *line });
        Panic { message: &self.message, position, stack: &self.stack }
    }
}

thread_local! {
    static LATEST: Cell<Option<Failure>> = const { Cell::new(None) };
    /// The first few panics of a run's thread, and its last.
    static UNLOGGED: RefCell<Vec<Failure>> = const { RefCell::new(Vec::new()) };
    static IS_RUN_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub fn text_of(payload: &(dyn Any + Send)) -> Option<&str> {
    payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}

pub fn mark_run_thread() {
    IS_RUN_THREAD.set(true);
}

pub fn unmark_run_thread() {
    IS_RUN_THREAD.set(false);
}

/// How often the key has now been counted. It takes no lock, which would order two copies.
fn count(key: impl Hash) -> u64 {
    static COUNTS: [[AtomicU64; 2]; 4096] = [const { [AtomicU64::new(0), AtomicU64::new(0)] }; 4096];
    let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(key) | 1;
    let (before, after) = COUNTS.split_at((key >> 1) as usize % COUNTS.len());
    for [owner, count] in after.iter().chain(before) {
        let (Ok(earlier) | Err(earlier)) = owner.compare_exchange(0, key, Relaxed, Relaxed);
        if earlier == 0 || earlier == key {
            return count.fetch_add(1, Relaxed) + 1;
        }
    }
    // With the table full, a new panic still counts as new.
    1
}

pub fn is_worth_logging(place: &str, message: &str) -> bool {
    match count((place, message)) {
        1 => count(place) <= MESSAGES_PER_PLACE,
        repeats => repeats <= REPEATS_PER_MESSAGE,
    }
}

fn log(failure: &Failure) {
    let place = failure.position.as_ref().map(|(file, line)| format!("{file}:{line}")).unwrap_or_default();
    if is_worth_logging(&place, &failure.message) {
        stack::log_modules();
        board::log(Event::Panicked { panic: failure.as_panic() });
    }
}

/// Replaces std's hook, which under `RUST_BACKTRACE` reads debug information in every round.
pub fn install() {
    std::panic::set_hook(Box::new(|info| {
        let text = text_of(info.payload()).unwrap_or("a panic whose payload is not text");
        if engine::is_at_own_work() {
            let (file, line) = info.location().map_or(("", 0), |at| (at.file(), at.line()));
            board::fault(&format!("the scheduler panicked at {file}:{line}: {text}"));
        }
        engine::note_panic();
        let failure = Failure {
            position: info.location().map(|at| (at.file().to_owned(), at.line())),
            stack: Stack::here().to_vec(),
            ..Failure::saying(text.to_owned())
        };
        let (thread, at) = (std::thread::current(), info.location().map(ToString::to_string).unwrap_or_default());
        let line = format!("\nthread '{}' panicked at {at}:\n{text}\n", thread.name().unwrap_or("<unnamed>"));
        let _ = std::io::stderr().write_all(line.as_bytes());
        // Only the scheduler knows that a run's thread is in a task. Elsewhere that shows when the task is awaited.
        if RELAYS_OF_TASKS.iter().any(|part| text.contains(part)) {
            UNLOGGED.try_with(RefCell::take).iter().flatten().for_each(log);
        }
        // Under loom, the first panic is followed by an abort, so a run's own panics are logged too.
        if !IS_RUN_THREAD.get() || engine::is_in_a_task() || crate::models::began_any() {
            log(&failure);
        } else {
            let _ = UNLOGGED.try_with(|unlogged| {
                let mut unlogged = unlogged.borrow_mut();
                unlogged.truncate(MOST_UNLOGGED - 1);
                unlogged.push(failure.clone());
            });
        }
        let _ = LATEST.try_with(|latest| latest.set(Some(failure)));
    }));
}
