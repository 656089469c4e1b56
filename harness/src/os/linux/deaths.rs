//! What an exit status says of how a process died.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// By a signal that people and job controllers send to end a process.
pub fn was_killed(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP | libc::SIGQUIT))
}

pub fn has_aborted(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGABRT)
}

pub fn exit_with(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}

pub fn death_by(signal: i32) -> ExitStatus {
    ExitStatus::from_raw(signal)
}

pub fn had_memory_fault(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGSEGV | libc::SIGBUS | libc::SIGILL))
}

/// True if the kernel has killed a process for want of memory since the last call. It does not tell the victim.
pub fn the_kernel_ran_out_of_memory() -> bool {
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let counters = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
    let kills = counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0);
    KNOWN.swap(kills, Relaxed) < kills
}
