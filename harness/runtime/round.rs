//! One round: the hooks, and the pool of copies that runs the test.

use crate::barrier::{Barrier, Futex};
use crate::jitter::Jitter;
use crate::os::{board, engine, launcher, limits, stack, sys, tmpdir};
use crate::panics::{self, Failure};
use crate::protocol::{Event, Request, Stage, Who};
use crate::{kit, models};
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Instant;

/// A test or a hook.
pub trait Function: Sync {
    fn call(&self) -> Result<(), Failure>;
    /// The name of the fresh thread that each call gets, if it gets one.
    fn thread_name(&self) -> Option<&str>;
}

pub trait Tests {
    fn find(&self, name: &str) -> Result<Box<dyn Function + '_>, String>;
    fn stack_size_of_a_copy(&self) -> usize;
}

struct Round<'a> {
    request: Request<'static>,
    tests: Vec<Box<dyn Function + 'a>>,
    before_each: Option<Box<dyn Function + 'a>>,
    after_each: Option<Box<dyn Function + 'a>>,
    barrier: Barrier<AtomicU32>,
    jitter: Jitter,
    failed: AtomicBool,
}

/// From here on, the engine sees what the process does.
pub fn begin(has_other_threads: bool) {
    let request = board::request();
    request.limit_share.inspect(|share| limits::keep_one_part_in(*share));
    tmpdir::begin();
    panics::install();
    kit::connect();
    models::set_budget(request.model_budget);
    engine::begin(&request, has_other_threads);
}

/// Threads that the test left running may still use what it was given, so the caller has to end them or the process.
pub fn run(tests: &dyn Tests, has_other_threads: bool) {
    let round = Round::new(tests);
    let hooks = round.request.hooks;
    let run_hook = |name: Option<&str>, stage| name.is_none_or(|name| round.run_hook(&*find(tests, name), stage));
    begin(has_other_threads);

    if run_hook(hooks.setup, Stage::Setup) {
        round.run_pool(tests.stack_size_of_a_copy());
        if !round.failed.load(Relaxed) {
            board::progress().checking.store(1, Relaxed);
            run_hook(hooks.check, Stage::Check);
            board::progress().checking.store(0, Relaxed);
        }
        run_hook(hooks.teardown, Stage::Teardown);
    }
    let _ = std::io::stdout().flush();
    engine::end();
    // SAFETY: a null stream asks libc to flush all of its own.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    std::mem::forget(round);
}

/// For a round that has begun, and whose program does its own setting up and ending.
pub fn run_copies(tests: &dyn Tests) {
    Round::new(tests).run_pool(tests.stack_size_of_a_copy());
}

pub fn log_failure(failure: &Failure, who: Who, stage: Stage, of_partner: bool, took: Option<u64>) {
    if board::is_the_round() {
        board::progress().failures.fetch_add(1, Relaxed);
        engine::test_failed();
        stack::log_modules();
        board::log(Event::Failed { who, stage, of_partner, panic: failure.as_panic(), code: failure.code, took });
    }
}

fn find<'a>(tests: &'a dyn Tests, name: &str) -> Box<dyn Function + 'a> {
    tests.find(name).unwrap_or_else(|message| board::fault(&message))
}

impl<'a> Round<'a> {
    fn new(tests: &'a dyn Tests) -> Self {
        let request = board::request();
        let (find, jitter) = (|name: &str| find(tests, name), Jitter::new(&request));
        Self {
            tests: [Some(request.test), request.partner].into_iter().flatten().map(find).collect(),
            before_each: request.hooks.before_each.map(find),
            after_each: request.hooks.after_each.map(find),
            barrier: Barrier::new(request.copies, jitter.barrier_spins()),
            jitter,
            failed: AtomicBool::new(false),
            request,
        }
    }

    fn run_pool(&self, stack_size: usize) {
        if self.request.scheduling.is_some() {
            self.run_scheduled_pool(stack_size);
        } else {
            self.run_rayon_pool(stack_size);
        }
        engine::runs_ended();
    }

    /// Under the scheduler, rayon's queues and idling would be much of a short round's time, and serve nothing.
    fn run_scheduled_pool(&self, stack_size: usize) {
        let copies = self.request.copies;
        let running: &'static AtomicU32 = Box::leak(Box::new(AtomicU32::new(copies)));
        for copy in 0..copies {
            let work = move || {
                self.run_copy(copy);
                if running.fetch_sub(1, Release) == 1 {
                    running.wake_all();
                }
                // It stays, as a pool's thread does. Its exit would run the destructors of a copy's thread-locals.
                loop {
                    Futex::wait(&AtomicU32::new(0), 0);
                }
            };
            let builder = std::thread::Builder::new().stack_size(stack_size);
            // SAFETY: the thread uses the round only until it counts itself out, which this thread waits for.
            if let Err(error) = unsafe { builder.spawn_unchecked::<_, ()>(work) } {
                cannot_start(&format!("{copies} copies"), &error);
            }
        }
        while let left @ 1.. = running.load(Acquire) {
            running.wait(left);
        }
    }

    fn run_rayon_pool(&self, stack_size: usize) {
        let copies = self.request.copies;
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(copies as usize)
            .stack_size(stack_size)
            .spawn_handler(|worker| {
                let builder = std::thread::Builder::new().stack_size(worker.stack_size().unwrap_or_default());
                match engine::start_harness_thread(|| builder.spawn(|| worker.run())) {
                    Ok(_) => Ok(()),
                    Err(error) => cannot_start(&format!("{copies} copies"), &error),
                }
            })
            .build()
            .unwrap_or_else(|error| board::fault(&format!("cannot start {copies} copies: {error}")));
        pool.broadcast(|context| self.run_copy(context.index() as u32));
        std::mem::forget(pool);
    }

    fn run_hook(&self, hook: &dyn Function, stage: Stage) -> bool {
        on_its_thread(hook, || {
            enter_test_code(Who::default());
            self.call(hook, Who::default(), stage)
        })
    }

    fn run_copy(&self, copy: u32) {
        for run in 0..self.request.runs {
            let who = Who { copy: Some(copy), run, thread: 0 };
            let test = &*self.tests[self.test_index(who)];
            if !on_its_thread(test, || self.run_once(test, who)) {
                // What follows a failure mostly follows from it, so the round starts no further run.
                return self.barrier.cancel();
            }
        }
    }

    fn test_index(&self, who: Who) -> usize {
        let turn = if self.request.copies == 1 { who.run } else { who.copy.unwrap_or(0) };
        turn as usize % self.tests.len()
    }

    fn run_once(&self, test: &dyn Function, who: Who) -> bool {
        if let Some(hook) = &self.before_each {
            enter_test_code(who);
            if !self.call(&**hook, who, Stage::BeforeEach) {
                return false;
            }
            engine::leave_test_code();
        }
        // Under the scheduler, lining up again would only rule out interleavings.
        let lines_up = who.run == 0 || self.request.scheduling.is_none();
        let released =
            self.jitter.around(who, || if lines_up { self.barrier.wait() } else { !self.failed.load(Relaxed) });
        enter_test_code(who);
        let passed = released && self.call(test, who, Stage::Test);
        if released {
            engine::run_ended();
            board::progress().runs.fetch_add(1, Relaxed);
        }
        if cfg!(flavor = "tsan") && passed {
            // A thread's exit takes locks in std, which would order this run before a slower copy's.
            self.barrier.wait();
        }
        let cleaned_up = self.after_each.as_ref().is_none_or(|hook| self.call(&**hook, who, Stage::AfterEach));
        passed && cleaned_up
    }

    fn call(&self, function: &dyn Function, who: Who, stage: Stage) -> bool {
        kit::enter(who);
        // The scheduler's clock would take a reading for one of the test's.
        let began = self.request.scheduling.is_none().then(Instant::now);
        let result = function.call();
        if !board::is_the_round() {
            // A process that the test forked has returned from it, and has no pool to go back to.
            sys::exit_now(if result.is_ok() { 0 } else { 101 });
        }
        board::progress().beats.fetch_add(1, Relaxed);
        let Err(failure) = result else { return true };
        self.failed.store(true, Relaxed);
        if !failure.is_logged {
            let took = began.map(|began| began.elapsed().as_nanos() as u64);
            log_failure(&failure, who, stage, self.test_index(who) == 1, took);
        }
        false
    }
}

fn on_its_thread(function: &dyn Function, work: impl FnOnce() -> bool + Send) -> bool {
    let Some(name) = function.thread_name() else {
        let passed = work();
        engine::leave_test_code();
        return passed;
    };
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name(name.to_owned());
        match engine::start_harness_thread(|| builder.spawn_scoped(scope, work)) {
            Ok(thread) => thread.join().unwrap_or_else(|_| board::fault("a run's thread panicked outside the test")),
            Err(error) => cannot_start("a thread for a run", &error),
        }
    })
}

/// `pthread_create` says `EAGAIN` both for too many threads and for a stack that does not fit.
fn cannot_start(what: &str, error: &std::io::Error) -> ! {
    let message = format!("cannot start {what}: {error}");
    match error.raw_os_error() {
        Some(libc::EAGAIN | libc::ENOMEM) => board::shortage(&message),
        _ => board::fault(&message),
    }
}

/// Runs the rounds that the supervisor asks for.
pub fn serve(tests: &dyn Tests) -> ! {
    launcher::serve(&|has_other_threads| run(tests, has_other_threads))
}

/// A run or a hook begins on this thread.
pub fn enter_test_code(who: Who) {
    panics::mark_run_thread();
    tmpdir::enter(who.copy);
    engine::enter_test_code(who);
}
