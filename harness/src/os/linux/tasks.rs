//! What the kernel says of a live round's threads.

use std::fs::read_to_string;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    /// Asleep in a call that will end by itself, or stopped by a signal.
    Timed,
    /// Asleep until something happens, perhaps outside the process.
    Waiting,
    /// Asleep until another thread wakes it.
    Parked,
}

#[derive(Debug, PartialEq)]
pub struct Task {
    pub id: i32,
    pub state: State,
    /// Unchanged for as long as the thread has not run.
    switches: String,
    has_children: bool,
    is_stopped: bool,
}

/// Those that have not ended, in order of id. Empty if the process has gone.
#[derive(Debug, Default, PartialEq)]
pub struct Tasks(pub Vec<Task>);

impl Tasks {
    /// The id of any of the process's threads will do.
    pub fn of(pid: i32) -> Self {
        let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let mut tasks: Vec<_> =
            entries.filter_map(|entry| task(pid, entry.file_name().to_str()?.parse().ok()?)).collect();
        tasks.sort_by_key(|task| task.id);
        Self(tasks)
    }

    pub fn all(&self, states: &[State]) -> bool {
        !self.0.is_empty() && self.0.iter().all(|task| states.contains(&task.state))
    }

    pub fn are_stopped(&self) -> bool {
        self.0.iter().any(|task| task.is_stopped)
    }

    pub fn have_children(&self) -> bool {
        self.0.iter().any(|task| task.has_children)
    }
}

fn task(pid: i32, id: i32) -> Option<Task> {
    let read = |file| read_to_string(format!("/proc/{pid}/task/{id}/{file}"));
    let status = read("status").ok()?;
    let letter = status.lines().find_map(|line| line.strip_prefix("State:\t"))?.chars().next()?;
    let is_stopped = matches!(letter, 'T' | 't');
    let state = match letter {
        // A main thread that has exited stays listed for as long as any other lives.
        'Z' | 'X' => return None,
        'S' => sleep_in(&read("syscall").unwrap_or_default()),
        _ if is_stopped => State::Timed,
        _ => State::Running,
    };
    let switches = status.lines().filter(|line| line.contains("ctxt_switches")).collect();
    let has_children = read("children").is_ok_and(|children| !children.is_empty());
    Some(Task { id, state, switches, has_children, is_stopped })
}

/// From the call's number and arguments. One that we do not know may have a timeout.
fn sleep_in(call: &str) -> State {
    let mut words = call.split_whitespace();
    let Some(Ok(number)) = words.next().map(str::parse::<libc::c_long>) else { return State::Timed };
    let arguments: Vec<u64> = words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let is_null = |index: usize| arguments.get(index) == Some(&0);
    let is_negative = |index: usize| arguments.get(index).is_some_and(|value| (*value as i32) < 0);
    match number {
        libc::SYS_futex if is_null(3) => State::Parked,
        libc::SYS_read | libc::SYS_write | libc::SYS_recvfrom | libc::SYS_accept4 | libc::SYS_flock => State::Waiting,
        libc::SYS_epoll_pwait if is_negative(3) => State::Waiting,
        libc::SYS_ppoll if is_null(2) => State::Waiting,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait | libc::SYS_poll if is_negative(if number == libc::SYS_poll { 2 } else { 3 }) => {
            State::Waiting
        }
        _ => State::Timed,
    }
}

pub fn cpu_time(pid: i32) -> Duration {
    let stat = read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    // User and system time, in hundredths of a second.
    Duration::from_millis(
        10 * after_name.split_whitespace().skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>(),
    )
}

/// True also before it has been reaped.
pub fn has_ended(pid: i32) -> bool {
    let stat = read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_none_or(|(_, fields)| fields.starts_with(['Z', 'X']))
}

/// None unless it has ended, and has not been reaped.
pub fn exit_status(pid: i32) -> Option<ExitStatus> {
    let stat = read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, fields) = stat.rsplit_once(") ").filter(|(_, fields)| fields.starts_with('Z'))?;
    // It is the 52nd field, and the state is the third.
    fields.split_whitespace().nth(49)?.parse().ok().map(ExitStatus::from_raw)
}

pub fn signal(pid: i32, thread: i32, signal: i32) {
    // SAFETY: the call takes only numbers, and reaches only a thread of that process.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, thread, signal) };
}
