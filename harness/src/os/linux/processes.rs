//! Starting, finding and ending processes.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// Ctrl-C then does not reach the child, and [`kill_group`] can end whatever it starts.
pub fn lead_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// A group that has already ended is no error.
pub fn kill_group(leader: u32) {
    if let Some(group) = Pid::from_raw(leader as i32) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// A path to this program that holds no space. It is valid while this process lives.
pub fn own_executable() -> String {
    format!("/proc/{}/exe", std::process::id())
}

/// The program and the arguments of the process that started this one. Empty if they cannot be read.
pub fn parents_command() -> Vec<String> {
    let words = std::fs::read(format!("/proc/{}/cmdline", std::os::unix::process::parent_id())).unwrap_or_default();
    String::from_utf8_lossy(&words).split_terminator('\0').map(String::from).collect()
}

/// Asks a child that has not been reaped to end.
pub fn resume(process: u32) {
    if let Some(process) = Pid::from_raw(process as i32) {
        let _ = kill_process(process, Signal::CONT);
    }
}

pub fn terminate(child: &Child) {
    let _ = kill_process(Pid::from_child(child), Signal::TERM);
}

/// The program then lies at the same addresses each time that it starts.
pub fn fix_addresses(command: &mut Command) {
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(|| Ok(_ = libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong))) };
}
