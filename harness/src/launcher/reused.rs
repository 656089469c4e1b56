//! Our end of the reused processes, each of which runs round after round beside the launcher's forks.

use super::quiet::Running;
use super::set_up::AfterSetUp;
use super::watch::{self, Followed};
use super::{Ending, Launcher, Limits, Output, Round};
use crate::os::{self, tasks};
use crate::protocol::{Event, Order, REUSED_PROCESSES, Reply, Request};
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

static HAS_WORKED: AtomicBool = AtomicBool::new(false);

/// True once any round has run to its end in a reused process.
pub fn has_reused_a_process() -> bool {
    HAS_WORKED.load(Relaxed)
}

/// About a tenth of a millisecond. Waking a core that has gone to sleep takes as long as a short round does.
const SPINS: u32 = 5_000;
const MOST_ROUNDS_WITHOUT_SPINNING: u32 = 256;

#[derive(Default)]
pub struct Reused {
    /// By the index of their handshakes.
    processes: [Option<Process>; REUSED_PROCESSES],
    /// The index of the one that has the round, or had the last.
    current: usize,
    rounds: u64,
    /// This machine does not allow one.
    is_unavailable: bool,
    /// Why the last round did not come to its end there.
    setback: Option<Setback>,
    spinning: Spinning,
}

struct Process {
    /// The launcher reaps it only when it starts the next in its place, so this names no other process.
    pid: i32,
    /// The key of the set-up that all its rounds have, and the name of their test.
    set_up: Option<(u64, String)>,
    /// None until it has taken its snapshot after that set-up.
    after_set_up: Option<AfterSetUp>,
    last_round: u64,
}

impl Reused {
    /// Finds the place of the process for this round. Another set-up may have to make room.
    fn choose_process(&mut self, request: &Request) {
        let key = request.key_of_set_up();
        let has_the_key = |process: &Process| process.set_up.as_ref().map(|(key, _)| *key) == key;
        let places = self.processes.iter().enumerate().skip(1);
        let best = places.min_by_key(|(_, place)| match place {
            Some(process) if has_the_key(process) => None,
            other => Some(other.as_ref().map(|process| process.last_round)),
        });
        self.current = key.and(best).map_or(0, |(index, _)| index);
        for (index, place) in self.processes.iter_mut().enumerate() {
            // A set-up may hold much memory, so it goes with its test.
            let is_over = |process: &Process| process.set_up.as_ref().is_some_and(|(_, test)| test != request.test);
            if let Some(process) =
                place.take_if(|process| is_over(process) || index == self.current && !has_the_key(process))
            {
                os::kill_group(process.pid as u32);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setback {
    /// The test does what a reused process cannot undo, or needs real threads, so its later rounds would too.
    Refused,
    /// It says nothing of the test's other rounds: this one crashed, or the process had gone, or there can be none.
    Accident,
}

/// Decides whether we and the process spin while we wait for each other. That pays only while each has a core, and the
/// rounds are short. Otherwise it is tried ever more rarely.
#[derive(Default)]
struct Spinning {
    rounds_to_skip: u32,
    last_skipped: u32,
}

impl Spinning {
    fn spins(&mut self, running: &Running) -> u32 {
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        if 2 * running.rounds_at_start() > *CORES {
            self.rounds_to_skip = MOST_ROUNDS_WITHOUT_SPINNING;
        }
        let spins = if self.rounds_to_skip == 0 { SPINS } else { 0 };
        self.rounds_to_skip = self.rounds_to_skip.saturating_sub(1);
        spins
    }

    fn note(&mut self, has_paid: bool) {
        self.last_skipped = if has_paid { 0 } else { (2 * self.last_skipped + 1).min(MOST_ROUNDS_WITHOUT_SPINNING) };
        self.rounds_to_skip = self.last_skipped;
    }
}

impl Launcher {
    /// None if the round has to have a process of its own, and nothing had gone wrong. It has then had no effect.
    pub fn run_in_reused_process(&mut self, request: &Request, limits: &Limits) -> io::Result<Option<Round>> {
        self.reused.setback = self.reused.is_unavailable.then_some(Setback::Accident);
        if self.reused.is_unavailable {
            return Ok(None);
        }
        let (running, met) = (Running::admit(), self.met.clone());
        let ask =
            |launcher: &mut Self, output: &mut Output| launcher.ask_reused_process(request, output, limits, running);
        let mut round = self.run_by(true, request, limits, ask)?;
        if self.reused.setback.is_none() {
            return Ok(Some(round));
        }
        // It is run again, so the callers that it logged have to be logged again. A full table is emptied.
        self.board.callers.forget();
        let crash = round.log.events().find_map(|event| match event {
            Event::Signalled { signal, .. } => Some(os::death_by(signal)),
            _ => None,
        });
        if let Some(status) = crash {
            (round.ending, self.reused.setback) = (Ending::Died(status), Some(Setback::Accident));
        } else if round.failures > 0 {
            round.ending = Ending::Finished;
        } else if !round.has_a_failure() {
            return Ok(None);
        }
        // The whole round says more than its beginning. But what had gone wrong counts even if it does not come again.
        self.teach(&met);
        let whole = self.run(request, limits)?;
        let has_crashed = matches!(whole.ending, Ending::Died(status) if !status.success());
        Ok(Some(if whole.has_a_failure() || has_crashed { whole } else { round }))
    }

    /// Its last round, in a reused process, did what cannot be undone.
    pub fn has_refused_a_call(&self) -> bool {
        self.reused.setback == Some(Setback::Refused)
    }

    /// Runs the board's request. After a setback the round ends as interrupted.
    fn ask_reused_process(
        &mut self,
        request: &Request,
        output: &mut Output,
        limits: &Limits,
        mut running: Running,
    ) -> io::Result<Ending> {
        self.reused.choose_process(request);
        let index = self.reused.current;
        if self.reused.processes[index].is_none() || self.board.handshakes[index].has_retired.load(Relaxed) != 0 {
            self.start_reused_process(request)?;
        }
        self.reused.rounds += 1;
        if let Some(process) = &mut self.reused.processes[index] {
            process.last_round = self.reused.rounds;
            if let Some(after) = &process.after_set_up {
                tracing::debug!("the next round goes on from the end of its set-up");
                *output = after.write(&self.board);
            }
        }
        let (handshake, spins) = (&self.board.handshakes[index], self.reused.spinning.spins(&running));
        let earlier_spins = handshake.spins.swap(spins, Relaxed);
        let mut was_asleep = false;
        handshake.request.ring(|| {
            os::wake(handshake.request.word());
            was_asleep = true;
        });
        if spins > 0 {
            let has_replied = handshake.reply.spin(spins);
            // The first such round does not show yet whether the process's spinning pays.
            if !has_replied || earlier_spins > 0 {
                self.reused.spinning.note(has_replied && !was_asleep);
            }
        }
        match watch::follow(self, output, limits, &mut running, Self::await_reused_process)? {
            Followed::Ended(ending) => Ok(ending),
            Followed::Hung(_) => Ok(self.abandon_reused_process(Setback::Refused)),
            Followed::Stopped(ending) => {
                self.end_reused_process();
                Ok(ending)
            }
        }
    }

    fn start_reused_process(&mut self, request: &Request) -> io::Result<()> {
        let index = self.reused.current;
        self.board.handshakes[index].reset();
        self.socket.write_all(&[Order::Reuse(index as u8).pack()])?;
        let pid = os::read_number(&mut self.socket)?;
        let set_up = request.key_of_set_up().map(|key| (key, request.test.to_owned()));
        self.reused.processes[index] = Some(Process { pid, set_up, after_set_up: None, last_round: 0 });
        Ok(())
    }

    /// None if the round goes on.
    fn await_reused_process(&mut self, output: &mut Output, longest: Duration) -> io::Result<Option<Ending>> {
        let index = self.reused.current;
        let bell = &self.board.handshakes[index].reply;
        // The pipe is not watched meanwhile, so a round that prints much gets it emptied sooner.
        let longest = if output.is_flooding() { longest / 10 } else { longest };
        let has_replied = bell.wait(|value| os::sleep_on(bell.word(), value, longest));
        watch::drain(self, output);
        if self.board.progress.let_go.load(Relaxed) != 0 {
            // Only real threads can go on without the one that is stuck.
            return Ok(Some(self.abandon_reused_process(Setback::Refused)));
        } else if !has_replied {
            let Some(pid) = self.reused.processes[index].as_ref().map(|process| process.pid) else { return Ok(None) };
            if !tasks::has_ended(pid) {
                return Ok(None);
            }
            // A signal that has no handler may have ended the round. Otherwise it was killed, or had retired.
            let death = tasks::exit_status(pid).filter(|status| !status.success() && !os::was_killed(*status));
            let is_the_tests = death.is_some() && self.round_pid() != 0;
            return Ok(Some(self.abandon_reused_process(if is_the_tests {
                Setback::Refused
            } else {
                Setback::Accident
            })));
        }
        let handshake = &self.board.handshakes[index];
        let reply = Reply::unpack(handshake.outcome.load(Relaxed));
        if let Reply::Exited(code) = reply {
            HAS_WORKED.store(true, Relaxed);
            return Ok(Some(Ending::Died(os::exit_with(code))));
        } else if let (Reply::SetUp, Some(process)) = (reply, &mut self.reused.processes[index]) {
            process.after_set_up = Some(AfterSetUp::read(&self.board, output));
            handshake.request.ring(|| os::wake(handshake.request.word()));
            return Ok(None);
        }
        self.reused.is_unavailable = reply == Reply::Unavailable;
        self.reused.setback = Some(if self.reused.is_unavailable { Setback::Accident } else { Setback::Refused });
        Ok(Some(Ending::Interrupted))
    }

    fn abandon_reused_process(&mut self, setback: Setback) -> Ending {
        self.end_reused_process();
        self.reused.setback = Some(setback);
        Ending::Interrupted
    }

    /// Returns once it can no longer write to the board.
    fn end_reused_process(&mut self) {
        if let Some(Process { pid, .. }) = self.reused.processes[self.reused.current].take() {
            os::kill_group(pid as u32);
            while !tasks::has_ended(pid) {
                std::thread::sleep(Duration::from_micros(200));
                os::kill_group(pid as u32);
            }
        }
    }
}
