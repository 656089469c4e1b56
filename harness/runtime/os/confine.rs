//! Keeps generated tests, whose calls are arbitrary, from changing a file, reaching the network or starting a program.
//!
//! The kernel enforces it, for the launcher and all that it forks. Only the system calls named here work. Any other fails
//! with `EPERM`, so one that a later kernel adds is refused too.

use super::seccomp::{ALLOW, Program, argument};
use crate::arch::calls;
use libc::{BPF_JEQ, BPF_JSET, c_long};

#[rustfmt::skip]
const ALLOWED: &[c_long] = { use libc::*; &[
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mlock, SYS_munlock, SYS_mincore,
    SYS_msync, SYS_membarrier, SYS_memfd_create, SYS_ftruncate, SYS_process_vm_readv,
    // Threads, and the launcher's forks. A fork runs no other program.
    SYS_clone, SYS_clone3, calls::FORK, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_setpgid, SYS_futex, SYS_rseq,
    SYS_set_robust_list, SYS_set_tid_address, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_getcpu,
    SYS_prctl, SYS_seccomp, calls::ARCH_PRCTL, calls::GETRLIMIT, SYS_prlimit64, SYS_getrusage,
    // Signals and time.
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigtimedwait, SYS_rt_sigsuspend, SYS_rt_sigpending,
    SYS_sigaltstack, SYS_tgkill, SYS_restart_syscall, SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep,
    SYS_nanosleep, SYS_gettimeofday, SYS_getitimer, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    // Questions.
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getgroups, SYS_uname,
    SYS_sysinfo, SYS_getrandom, SYS_getcwd, SYS_getdents64, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs,
    SYS_faccessat, SYS_faccessat2, SYS_readlinkat, calls::STAT, calls::LSTAT, calls::ACCESS, calls::READLINK,
    // Descriptors. None can be had for writing to a file, or to anyone outside.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_close_range, SYS_fcntl, SYS_dup,
    SYS_dup3, calls::DUP2, SYS_pipe2, calls::PIPE, SYS_eventfd2, SYS_ppoll, calls::POLL, SYS_pselect6, calls::SELECT,
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, calls::EPOLL_WAIT, SYS_sendto, SYS_recvfrom, SYS_shutdown,
    SYS_getsockopt, SYS_getsockname, SYS_getpeername,
] };

const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
const CHANGES_A_FILE: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
/// Of a socket's type, without its flags.
const TYPE_BITS: u32 = 0xf;

/// False if the kernel cannot.
pub fn this_process() -> bool {
    let mut program = Program::begin();
    ALLOWED.iter().for_each(|number| program.answer_if(BPF_JEQ, *number as u32, ALLOW));
    for (open, flags) in [(calls::OPEN, 1), (libc::SYS_openat, 2)] {
        program.call(open, flags, ALLOW, |rules| rules.answer_if(BPF_JSET, CHANGES_A_FILE as u32, REFUSE));
    }
    // A pair for datagrams could send to any address.
    program.call(libc::SYS_socketpair, 1, REFUSE, |rules| {
        rules.keep_bits(TYPE_BITS);
        rules.answer_if(BPF_JEQ, libc::SOCK_STREAM as u32, ALLOW);
    });
    program.call(libc::SYS_ioctl, 1, REFUSE, |rules| {
        for request in [libc::FIONBIO, libc::FIONREAD, libc::FIOCLEX, libc::TCGETS, libc::TIOCGWINSZ] {
            rules.answer_if(BPF_JEQ, request as u32, ALLOW);
        }
    });
    // The launcher ends its rounds with this one. Small numbers, which are all that a test draws, name other processes.
    program.call(libc::SYS_kill, 1, REFUSE, |rules| {
        rules.when(BPF_JEQ, libc::SIGKILL as u32, |rules| {
            rules.load(argument(0));
            [-2i32, -1, 0, 1, 2].into_iter().for_each(|id| rules.answer_if(BPF_JEQ, id as u32, REFUSE));
            rules.answer(ALLOW);
        })
    });
    program.answer(REFUSE);
    program.install(libc::SECCOMP_FILTER_FLAG_TSYNC)
}
