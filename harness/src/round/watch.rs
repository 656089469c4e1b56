//! Waits for a round to end, keeps its output flowing, and judges it if it stops making progress.

use super::quiet::Running;
use super::tasks::{self, State, Tasks};
use super::{Ending, Launcher, Limits, Output};
use crate::protocol::{LET_GO_SIGNAL, STACK_SIGNAL};
use crate::source::Flavor;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(5);
/// CPU time without a step after which the thread that has the turn is taken to be spinning unseen.
const UNSEEN_WORK: Duration = Duration::from_secs(1);

/// Whether the launcher has replied, and whether there is output to read.
fn poll(launcher: &Launcher, longest: Duration) -> (bool, bool) {
    let watch = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut descriptors = [watch(launcher.control.as_raw_fd()), watch(launcher.output.as_raw_fd())];
    // SAFETY: the array holds two descriptors.
    unsafe { libc::poll(descriptors.as_mut_ptr(), 2, longest.as_millis() as i32) };
    (descriptors[0].revents != 0, descriptors[1].revents & libc::POLLIN != 0)
}

/// True if it emptied the pipe.
fn read_output(launcher: &mut Launcher, output: &mut Output) -> io::Result<bool> {
    let mut buffer = [0; 1 << 16];
    let length = launcher.output.read(&mut buffer)?;
    output.push(&buffer[..length]);
    Ok(length < buffer.len())
}

pub fn await_reply(launcher: &mut Launcher, output: &mut Output, longest: Duration) -> io::Result<bool> {
    let (replied, printed) = poll(launcher, longest);
    if replied {
        drain(launcher, output);
    } else if printed && read_output(launcher, output)? && output.is_flooding() {
        // Waking us for each of millions of small writes would slow the test tenfold.
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(replied)
}

/// Reads what is left in the pipe. A process that escaped the launcher cannot keep this going.
pub fn drain(launcher: &mut Launcher, output: &mut Output) {
    for _ in 0..32 {
        if !poll(launcher, Duration::ZERO).1 || read_output(launcher, output).is_err() {
            break;
        }
    }
}

pub fn until_the_end(
    launcher: &mut Launcher,
    output: &mut Output,
    limits: &Limits,
    mut running: Running,
) -> io::Result<Ending> {
    let mut stall = Stall::new((0, 0));
    let ending = loop {
        if await_reply(launcher, output, TICK)? {
            return launcher.read_status().map(Ending::Died);
        } else if crate::interrupt::reason().is_some() {
            break Ending::Interrupted;
        }
        let progress = (launcher.board.progress.beats.load(Relaxed), launcher.board.progress.steps.load(Relaxed));
        if progress != stall.progress {
            stall = Stall::new(progress);
            running.set_suspect(false);
        } else if let Some(ending) = stall.judge(launcher, limits, &mut running) {
            ask_for_stacks(launcher, output)?;
            break ending;
        }
    };
    launcher.is_spent = true;
    // SAFETY: the launcher is our child and has not been reaped, so the id is still its own.
    unsafe { libc::kill(launcher.process.id() as i32, libc::SIGTERM) };
    let asked = Instant::now();
    while !await_reply(launcher, output, TICK)? && asked.elapsed() < Duration::from_secs(5) {}
    Ok(ending)
}

fn pid(launcher: &Launcher) -> i32 {
    launcher.board.progress.pid.load(Relaxed) as i32
}

fn ask_for_stacks(launcher: &mut Launcher, output: &mut Output) -> io::Result<()> {
    let pid = pid(launcher);
    Tasks::of(pid).0.iter().for_each(|task| tasks::signal(pid, task.id, STACK_SIGNAL));
    let (asked, mut logged, mut changed) = (Instant::now(), 0, Instant::now());
    while asked.elapsed() < Duration::from_secs(2) && !await_reply(launcher, output, TICK)? {
        if launcher.board.logged_words() != std::mem::replace(&mut logged, launcher.board.logged_words()) {
            changed = Instant::now();
        } else if changed.elapsed() > Duration::from_millis(200) || Tasks::of(pid).all(&[State::Parked]) {
            break;
        }
    }
    Ok(())
}

/// A stretch of time in which no run ended and the scheduler made no step.
struct Stall {
    progress: (u64, u64),
    began: Instant,
    next_look: Duration,
    tasks: Tasks,
    tasks_since: Instant,
    cpu_at_first_look: Option<Duration>,
    quiet_since: Option<Instant>,
}

impl Stall {
    fn new(progress: (u64, u64)) -> Self {
        let now = Instant::now();
        Self {
            progress,
            began: now,
            next_look: TICK,
            tasks: Tasks::default(),
            tasks_since: now,
            cpu_at_first_look: None,
            quiet_since: None,
        }
    }

    fn judge(&mut self, launcher: &Launcher, limits: &Limits, running: &mut Running) -> Option<Ending> {
        let stalled = self.began.elapsed();
        if stalled < self.next_look {
            return None;
        }
        self.next_look = stalled + (stalled / 8).clamp(TICK, Duration::from_millis(200));
        let mut tasks = Tasks::of(pid(launcher));
        if launcher.binary.flavor == Flavor::Tsan && tasks.0.get(1).is_some_and(|task| task.state != State::Parked) {
            // The sanitizer's own thread, which wakes ten times a second.
            tasks.0.remove(1);
        }
        let unchanged = tasks == self.tasks;
        if !unchanged {
            (self.tasks, self.tasks_since) = (tasks, Instant::now());
        }
        if launcher.board.progress.turn_holder.load(Relaxed) != 0 && self.let_go_if_stuck(launcher, unchanged) {
            return None;
        }
        let stood_still = |states: &[State], long: Duration| {
            unchanged && self.tasks.all(states) && !self.tasks.have_children() && self.tasks_since.elapsed() >= long
        };
        if stood_still(&[State::Parked], limits.patience) {
            return Some(Ending::Deadlock);
        } else if stalled < limits.timeout {
            return None;
        }
        running.set_suspect(true);
        let is_deadlock = stood_still(&[State::Parked, State::Waiting], limits.timeout / 2);
        self.quiet_since = self.quiet_since.or_else(|| running.is_quiet().then(Instant::now));
        let is_over = limits.grace.is_zero() || self.quiet_since.is_some_and(|since| since.elapsed() >= limits.grace);
        is_over.then_some(if is_deadlock { Ending::Deadlock } else { Ending::Timeout })
    }

    /// The scheduler cannot take the turn back from a thread that blocks or loops where it has no steps.
    fn let_go_if_stuck(&mut self, launcher: &Launcher, unchanged: bool) -> bool {
        let (pid, progress) = (pid(launcher), &launcher.board.progress);
        let cpu = tasks::cpu_time(pid);
        let works_unseen = cpu.saturating_sub(*self.cpu_at_first_look.get_or_insert(cpu)) > UNSEEN_WORK;
        let blocks_unseen = unchanged && self.tasks.all(&[State::Timed, State::Waiting, State::Parked]);
        if !(works_unseen || blocks_unseen) || progress.let_go.load(Relaxed) != 0 {
            return false;
        }
        progress.let_go.store(self.began.elapsed().as_nanos() as u64, Relaxed);
        let holder = progress.turn_holder.load(Relaxed) as i32;
        self.tasks
            .0
            .iter()
            .find(|task| task.id != holder)
            .inspect(|parked| tasks::signal(pid, parked.id, LET_GO_SIGNAL));
        true
    }
}
