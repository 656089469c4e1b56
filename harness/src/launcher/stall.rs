//! Judges a stretch of time in which no run ended and the scheduler made no step.

use super::quiet::Running;
use super::{Ending, Launcher, Limits};
use crate::model::Flavor;
use crate::os::tasks::{self, State, Tasks};
use crate::os::{self, waits};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

const FIRST_LOOK: Duration = Duration::from_millis(5);
/// CPU time without a step after which the thread that has the turn is taken to be spinning unseen.
const UNSEEN_WORK: Duration = Duration::from_secs(1);
/// A child lives in real time, and its short waits are not worth the loss of control.
const LONGEST_UNSEEN_WAIT_OF_A_CHILD: Duration = Duration::from_millis(500);
/// Longer than TCP's timers hold data back, and than most programs take to answer.
const LEAST_WAIT_ON_DESCRIPTORS: Duration = Duration::from_millis(500);
const ASLEEP: [State; 3] = [State::Timed, State::Waiting, State::Parked];

pub struct Stall {
    began: Instant,
    last_look: Duration,
    /// Empty while the process is using CPU time.
    tasks: Tasks,
    tasks_since: Instant,
    /// At the first look and at the latest.
    cpu: Option<(Duration, Duration)>,
    /// Time in which some thread wanted a core.
    busy: Duration,
    quiet_since: Option<Duration>,
}

impl Stall {
    pub fn begin() -> Self {
        let (now, zero) = (Instant::now(), Duration::ZERO);
        Self {
            began: now,
            last_look: zero,
            tasks: Tasks::default(),
            tasks_since: now,
            cpu: None,
            busy: zero,
            quiet_since: None,
        }
    }

    fn cpu_used(&self) -> Duration {
        self.cpu.map_or(Duration::ZERO, |(first, latest)| latest.saturating_sub(first))
    }

    /// Waiting for a core is the machine's slowness and not the test's, so only a tenth of it counts.
    fn charged(&self) -> Duration {
        self.last_look - self.busy.saturating_sub(self.cpu_used()).mul_f64(0.9)
    }

    fn is_due_a_look(&self, stalled: Duration) -> bool {
        stalled >= self.last_look + (self.last_look / 8).clamp(FIRST_LOOK, Duration::from_millis(200))
    }

    /// True if no thread has run since the last look.
    fn look(&mut self, pid: i32, flavor: Flavor, stalled: Duration) -> bool {
        let cpu = tasks::cpu_time(pid);
        let (first, latest) = self.cpu.unwrap_or((cpu, cpu));
        // Reading every thread's state is slow, and a test may have thousands.
        let mut tasks = if cpu > latest { Tasks::default() } else { Tasks::of(pid) };
        // The sanitizer's own thread is the first after the main one, and wakes ten times a second.
        if flavor == Flavor::Tsan
            && let Some(index) = tasks.0.iter().position(|task| task.id != pid)
            && tasks.0[index].state != State::Parked
        {
            tasks.0.remove(index);
        }
        let is_asleep = tasks.all(&ASLEEP);
        self.busy += if is_asleep { Duration::ZERO } else { stalled - self.last_look };
        (self.cpu, self.last_look) = (Some((first, cpu)), stalled);
        let stands_still = is_asleep && tasks == self.tasks;
        if !stands_still {
            (self.tasks, self.tasks_since) = (tasks, Instant::now());
        }
        stands_still
    }

    /// For a while now, every thread has waited with no timeout, and for no child.
    pub fn is_blocked(&self) -> bool {
        let all_wait = self.tasks.all(&[State::Parked, State::Waiting]) && !self.tasks.have_children();
        all_wait && self.tasks_since.elapsed() > Duration::from_secs(1)
    }

    /// For how long the child's thread that has the turn has blocked, looped or ended unseen, if it has. Time alone does not tell:
    /// the child may be waiting for a core, or the round may have stopped it for a stall.
    pub fn of_a_stuck_child(&mut self, turn_holder: i32) -> Option<Duration> {
        let stalled = self.began.elapsed();
        if stalled < LONGEST_UNSEEN_WAIT_OF_A_CHILD || !self.is_due_a_look(stalled) {
            return None;
        }
        self.look(turn_holder, Flavor::Explore, stalled);
        if self.tasks.are_stopped() {
            *self = Self::begin();
        }
        (self.tasks.all(&ASLEEP) || tasks::has_ended(turn_holder) || self.cpu_used() > UNSEEN_WORK).then_some(stalled)
    }

    pub fn judge(&mut self, launcher: &Launcher, limits: &Limits, running: &mut Running) -> Option<Ending> {
        let stalled = self.began.elapsed();
        if !self.is_due_a_look(stalled) {
            return None;
        }
        let stands_still = self.look(launcher.round_pid(), launcher.binary.flavor, stalled);
        if (stands_still || self.cpu_used() > UNSEEN_WORK) && let_go(&launcher.board, stalled) {
            return None;
        }
        let has_stood = |states: &[State], long: Duration| {
            stands_still && self.tasks.all(states) && !self.tasks.have_children() && self.tasks_since.elapsed() >= long
        };
        let waits_on_itself = || {
            has_stood(&[State::Parked, State::Waiting], limits.patience.max(LEAST_WAIT_ON_DESCRIPTORS))
                && waits::are_on_itself(launcher.round_pid(), self.tasks.0.iter().map(|task| task.id))
        };
        if has_stood(&[State::Parked], limits.patience) || waits_on_itself() {
            return Some(Ending::Deadlock);
        } else if self.charged() < limits.timeout {
            return None;
        }
        running.set_suspect(true);
        let is_deadlock = has_stood(&[State::Parked, State::Waiting], limits.timeout / 2);
        self.quiet_since = self.quiet_since.or(running.is_quiet().then_some(stalled));
        let is_over = limits.grace.is_zero() || self.quiet_since.is_some_and(|since| stalled >= since + limits.grace);
        is_over.then_some(if is_deadlock { Ending::Deadlock } else { Ending::Timeout })
    }
}

/// The scheduler cannot take the turn back from a thread that blocks or loops where it has no steps.
/// False if no thread has the turn.
pub fn let_go(board: &crate::protocol::Board, stalled: Duration) -> bool {
    let progress = &board.progress;
    if progress.turn_holder.load(Relaxed) == 0 || progress.let_go.load(Relaxed) != 0 {
        return false;
    }
    progress.let_go.store(stalled.as_nanos() as u64, SeqCst);
    // The round may have no other thread that could do this.
    if let child @ 1.. = progress.stalled_child.swap(0, Relaxed) {
        os::resume(child as u32);
    }
    for futex in &board.parking {
        futex.fetch_add(1, SeqCst);
        os::wake(futex);
    }
    true
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    fn is_stuck_within(pid: u32, time: Duration) -> bool {
        let (mut stall, began) = (Stall::begin(), Instant::now());
        while began.elapsed() < time {
            if stall.of_a_stuck_child(pid as i32).is_some() {
                return true;
            }
            std::thread::sleep(FIRST_LOOK);
        }
        false
    }

    #[test]
    fn a_child_is_stuck_if_it_blocks_ends_or_loops_but_not_while_it_is_stopped() {
        for (script, is_stuck) in
            [("read line", true), ("exit", true), ("while :; do :; done", true), ("kill -STOP $$", false)]
        {
            let mut child = Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).spawn().unwrap();
            let seems_stuck = is_stuck_within(child.id(), Duration::from_secs(if is_stuck { 120 } else { 1 }));
            child.kill().and_then(|()| child.wait()).unwrap();
            assert_eq!(seems_stuck, is_stuck, "{script}");
        }
    }
}
