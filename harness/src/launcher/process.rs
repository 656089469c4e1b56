//! Our end of a launcher: a test binary that has run no test, and forks a fresh process for each round.

use super::output::Output;
use super::quiet::Running;
use super::reused::Reused;
use super::sanitizer;
use super::{Ending, Limits, LongSetUp, Meetings, Round, watch};
use crate::launcher::Binary;
use crate::model::Flavor;
use crate::os::{self, SharedBoard, Socket};
use crate::protocol::{self, Effect, Event, Log, Mark, Order, Request, Wire};
use std::collections::HashSet;
use std::io::{self, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Any value that a stray write is unlikely to leave.
const SEAL: u64 = u64::from_ne_bytes(*b"racehors");

/// They cannot write files, so it stays empty.
const FOLDER_OF_REUSED_PROCESSES: &str = "reused";

pub struct Launcher {
    pub(super) process: Child,
    pub(super) socket: Socket,
    pub(super) output: PipeReader,
    pub(super) board: SharedBoard,
    pub(super) binary: Binary,
    /// Holds each round's `TMPDIR` in turn.
    scratch: TempDir,
    rounds: u64,
    pub(super) reused: Reused,
    /// What the board holds.
    pub(super) met: Meetings,
    /// After a round had to be killed, a signal meant for it could still hit the next.
    pub is_spent: bool,
}

fn command(binary: &Binary, board: &SharedBoard, scratch: &Path, prefix: &[String]) -> Command {
    let mut command = binary.command(prefix);
    command.env(protocol::BOARD_VARIABLE, board.path()).env("TMPDIR", scratch);
    command.envs(binary.library.iter().map(|library| (protocol::LIBRARY_VARIABLE, library)));
    if binary.flavor == Flavor::Tsan {
        command.env("TSAN_OPTIONS", sanitizer::options(binary, scratch));
    }
    if binary.flavor.is_instrumented() {
        // Replay needs addresses to repeat, and the sanitizer needs room for its shadow memory.
        os::fix_addresses(&mut command);
    }
    command
}

impl Launcher {
    /// Also returns what the binary logged as it started: its tests.
    pub fn start(binary: &Binary) -> io::Result<(Self, Log)> {
        let (board, scratch) = (SharedBoard::new()?, tempfile::Builder::new().prefix("racehorse-").tempdir()?);
        let ((socket, theirs), (output, printing)) = (os::socket_to_child()?, os::roomy_pipe()?);
        let mut command = command(binary, &board, scratch.path(), &[]);
        // In a group of its own, Ctrl-C does not reach it, and cannot be taken for a crash.
        os::lead_own_group(&mut command).stdin(theirs).stdout(printing.try_clone()?).stderr(printing);
        std::fs::create_dir(scratch.path().join(FOLDER_OF_REUSED_PROCESSES))?;
        let process = command.spawn()?;
        drop(command);
        let mut launcher = Self {
            process,
            socket,
            output,
            board,
            binary: binary.clone(),
            scratch,
            rounds: 0,
            reused: Reused::default(),
            met: Meetings::default(),
            is_spent: false,
        };
        let (mut printed, start) = (Output::default(), Instant::now());
        while !watch::await_reply(&mut launcher, &mut printed, Duration::from_millis(100))? {
            if start.elapsed() > START_TIMEOUT || crate::interrupt::reason().is_some() {
                launcher.process.kill()?;
            }
        }
        let started = launcher.read_status();
        super::starts::count_one();
        let log = launcher.board.take_log();
        started.map(|_| ()).map_err(|_| launcher.explain_death(&log, printed))?;
        Ok((launcher, log))
    }

    fn explain_death(&mut self, log: &Log, mut printed: Output) -> io::Error {
        self.is_spent = true;
        let status = self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        if let round @ 1.. = self.round_pid() {
            // The round led a group, whose id stays taken while any member lives.
            os::kill_group(round as u32);
        }
        watch::drain(self, &mut printed);
        let fault = log
            .events()
            .find_map(|event| if let Event::Fault { message } = event { Some(message.to_owned()) } else { None });
        let said = printed.text() + &sanitizer::take_log(&self.binary, self.scratch.path());
        io::Error::other(fault.unwrap_or_else(|| {
            format!("the process that starts rounds ended ({status})\n{said}").trim_end().to_owned()
        }))
    }

    /// Zero until the round has started.
    pub(super) fn round_pid(&self) -> i32 {
        self.board.progress.pid.load(Relaxed) as i32
    }

    pub(super) fn read_status(&mut self) -> io::Result<ExitStatus> {
        os::read_status(&mut self.socket)
    }

    /// What the next round knows of where threads meet.
    pub fn teach(&mut self, met: &Meetings) {
        met.write(&self.board.contention, &self.met);
        self.met = met.clone();
    }

    pub fn forget_callers(&self) {
        self.board.callers.forget();
    }

    pub fn run(&mut self, request: &Request, limits: &Limits) -> io::Result<Round> {
        let running = Running::admit();
        self.run_by(false, request, limits, |launcher, output| {
            launcher.socket.write_all(&[Order::Fork.pack()])?;
            watch::until_the_end(launcher, output, limits, running)
        })
    }

    /// Runs the round under a debugger, on our own terminal, with no limits.
    pub fn run_under(&mut self, debugger: &[String], request: &Request, limits: &Limits) -> io::Result<Round> {
        self.run_by(false, request, limits, |launcher, _| {
            let mut command = command(&launcher.binary, &launcher.board, launcher.scratch.path(), debugger);
            command.env(protocol::SINGLE_ROUND_VARIABLE, "").status().map(Ending::Died)
        })
    }

    pub(super) fn run_by(
        &mut self,
        is_reused: bool,
        request: &Request,
        limits: &Limits,
        run: impl FnOnce(&mut Self, &mut Output) -> io::Result<Ending>,
    ) -> io::Result<Round> {
        self.rounds += 1;
        // Of one length, so that a test's heap does not depend on which round it is.
        let own_folder = (!is_reused).then(|| format!("{:06x}", self.rounds % (1 << 24)));
        let tmpdir = self.scratch.path().join(own_folder.as_deref().unwrap_or(FOLDER_OF_REUSED_PROCESSES));
        if own_folder.is_some() {
            std::fs::create_dir(&tmpdir)?;
        }
        let mut slots = self.board.request.iter();
        Request { tmpdir: tmpdir.as_os_str().as_encoded_bytes(), ..*request }
            .put(&mut |word| slots.next().map_or((), |slot| slot.store(word, Relaxed)));
        self.board.progress.reset();
        self.board.progress.seal.store(SEAL, Relaxed);

        let (mut output, start) =
            (Output::forbidding(limits.forbidden_output).keeping_all(limits.keeps_all_output), Instant::now());
        let ending = run(self, &mut output);
        let (elapsed, log) = (start.elapsed(), self.board.take_log());
        // What cannot be removed now goes with the scratch folder.
        if own_folder.is_some() {
            let _ = std::fs::remove_dir(&tmpdir).or_else(|_| std::fs::remove_dir_all(&tmpdir));
        }
        match ending {
            Ok(ending) => {
                Ok(Round { set_up: self.set_up_of(request), ..self.collect(ending, elapsed, log, output, tmpdir)? })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(error),
            Err(_) => Err(self.process.kill().map_or_else(|error| error, |()| self.explain_death(&log, output))),
        }
    }

    fn set_up_of(&self, request: &Request) -> Option<LongSetUp> {
        let progress = &self.board.progress;
        let steps @ 1.. = progress.set_up_steps.load(Relaxed) else { return None };
        Some(LongSetUp { key: request.key_of_set_up()?, steps, accesses: progress.set_up_accesses.load(Relaxed) })
    }

    fn outline(&self) -> Vec<Mark> {
        let words = self.board.outline.iter().take(self.board.progress.marks.load(Relaxed) as usize);
        let mut marks: Vec<_> =
            words.map(|words| Mark::unpack(words.each_ref().map(|word| word.load(Relaxed)))).collect();
        let contended = marks.iter().filter(|mark| self.board.contention.holds(mark.site));
        let shared: HashSet<_> = contended.map(|mark| mark.address).collect();
        marks.retain(|mark| shared.contains(&mark.address));
        marks
    }

    fn collect(
        &mut self,
        ending: Ending,
        elapsed: Duration,
        log: Log,
        output: Output,
        tmpdir: PathBuf,
    ) -> io::Result<Round> {
        let (progress, contention) = (&self.board.progress, &self.board.contention);
        if progress.novelties.load(Relaxed) > 0 || contention.site_count.load(Relaxed) != self.met.sites() {
            self.met = Meetings::read(contention);
        }
        let children = self.board.of_children().map(|board| {
            let board = board?;
            let log = board.take_log();
            let path =
                log.events().find_map(|event| if let Event::Program { path } = event { Some(path) } else { None });
            let program = PathBuf::from(&*String::from_utf8_lossy(path.unwrap_or_default()));
            let child = Round { program, ..self.read(&board, Ending::Finished, elapsed, log, tmpdir.clone()) };
            board.progress.reset();
            Ok(child)
        });
        Ok(Round {
            children: children.collect::<io::Result<_>>()?,
            outline: self.outline(),
            output,
            sanitizer_log: sanitizer::take_log(&self.binary, self.scratch.path()),
            ..self.read(&self.board, ending, elapsed, log, tmpdir)
        })
    }

    fn read(&self, board: &protocol::Board, ending: Ending, elapsed: Duration, log: Log, tmpdir: PathBuf) -> Round {
        let progress = &board.progress;
        let effects = board.effects.get(..progress.effects.load(Relaxed) as usize);
        let unpack = |words: &[AtomicU64; 4]| Effect::unpack(words.each_ref().map(|word| word.load(Relaxed)));
        let segments = board.schedule.get(..progress.segments.load(Relaxed) as usize);
        let damage = if progress.seal.load(Relaxed) != SEAL {
            Some("the test overwrote the memory through which its rounds report")
        } else if progress.lost_events.load(Relaxed) > 0 {
            Some("a round had more to report than the board holds")
        } else {
            None
        };
        Round {
            damage,
            set_up: None,
            outline: Vec::new(),
            children: Vec::new(),
            children_started: progress.children_started.load(Relaxed),
            cpu_time: Some(Duration::from_nanos(progress.cpu_time.load(Relaxed))).filter(|time| !time.is_zero()),
            ending: if progress.finished.load(Relaxed) != 0 { Ending::Finished } else { ending },
            elapsed,
            log,
            output: Output::default(),
            sanitizer_log: String::new(),
            program: self.binary.program.clone(),
            tmpdir,
            runs: progress.runs.load(Relaxed),
            threads_started: progress.threads_started.load(Relaxed),
            steps: progress.steps.load(Relaxed),
            accesses: progress.accesses.load(Relaxed),
            shared_steps: progress.shared_steps.load(Relaxed),
            system_calls: progress.system_calls.load(Relaxed),
            virtual_time: Duration::from_nanos(progress.virtual_time.load(Relaxed)),
            effects: effects.map(|effects| effects.iter().map(unpack).collect()),
            met: self.met.clone(),
            novelties: progress.novelties.load(Relaxed),
            meetings: progress.meetings.load(Relaxed),
            failures: progress.failures.load(Relaxed),
            task_choices: progress.task_choices.load(Relaxed),
            waits: progress.waits.load(Relaxed),
            used_entropy: progress.used_entropy.load(Relaxed) != 0,
            refused_a_task: progress.refused_a_task.load(Relaxed) != 0,
            signalled_itself: progress.signalled_itself.load(Relaxed) != 0,
            has_threads_in_a_child: progress.has_threads_in_a_child.load(Relaxed) != 0,
            used_clock: progress.used_clock.load(Relaxed) != 0,
            ended_in_check: progress.checking.load(Relaxed) != 0,
            schedule: segments.map(|segments| segments.iter().map(|word| word.load(Relaxed)).collect()),
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        // No round is running, and the launcher has already ended whatever the last one left.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
