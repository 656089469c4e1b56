//! The seccomp filter that lets through only those system calls whose effects can be undone, or that have none.
//!
//! Every other call goes to [`super::traps`], which stands in for the kernel or refuses the round.

use crate::arch::{self, calls};
use crate::os::seccomp::{ALLOW, INSTRUCTION, NUMBER, Program, argument};
use libc::{BPF_JEQ, BPF_JGE, BPF_JSET, c_long};

#[rustfmt::skip]
const HARMLESS: &[c_long] = { use libc::*; &[
    SYS_getpid, SYS_sched_yield, SYS_getcpu, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_getrandom,
    SYS_membarrier, SYS_rt_sigreturn, SYS_restart_syscall, SYS_waitid, SYS_getitimer, SYS_uname,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getppid, SYS_sysinfo,
    // A round can write only to its output, and to pipes and the like of its own.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_fcntl, SYS_ioctl, calls::POLL, SYS_ppoll,
    SYS_pipe2, SYS_eventfd2, SYS_socketpair, SYS_sendto, SYS_recvfrom, SYS_getsockopt, SYS_getsockname,
    SYS_getpeername, SYS_epoll_create1, SYS_epoll_ctl, calls::EPOLL_WAIT, SYS_epoll_pwait,
    SYS_fstat, calls::READLINK, SYS_readlinkat, SYS_getcwd, SYS_getdents64,
] };

/// libc makes these for each thread. They seem to succeed, and do nothing, since a fiber is no thread to the kernel.
/// A test that changes its signal mask is refused before it comes to the kernel.
const IGNORED: [c_long; 3] = [libc::SYS_rt_sigprocmask, libc::SYS_set_robust_list, libc::SYS_rseq];

/// libc sets these up for itself, when it first cancels a thread and when it first starts one.
const SIGNALS_OF_LIBC: [u32; 2] = [32, 33];

const IGNORE: u32 = libc::SECCOMP_RET_ERRNO;
const TRAP: u32 = libc::SECCOMP_RET_TRAP;

fn program(kept_descriptors: &[i32]) -> Program {
    let mut program = Program::begin();
    // These come before anything else is looked at, so the kernel knows their answer without running the filter.
    HARMLESS.iter().for_each(|number| program.answer_if(BPF_JEQ, *number as u32, ALLOW));

    program.allow_if_word_is(INSTRUCTION, arch::unfiltered_address());
    program.load(NUMBER);
    IGNORED.iter().for_each(|number| program.answer_if(BPF_JEQ, *number as u32, IGNORE));
    // The other operations, such as those of priority inheritance, look threads up by their ids.
    program.call(libc::SYS_futex, 1, TRAP, |rules| {
        let command = !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) as u32;
        rules.keep_bits(command);
        for plain in [libc::FUTEX_WAIT, libc::FUTEX_WAKE, libc::FUTEX_WAIT_BITSET, libc::FUTEX_WAKE_BITSET] {
            rules.answer_if(BPF_JEQ, plain as u32, ALLOW);
        }
    });
    // A thread's CPU time would be that of all fibers. The clocks of other threads have negative numbers.
    program.call(libc::SYS_clock_gettime, 0, TRAP, |rules| {
        rules.answer_if(BPF_JEQ, libc::CLOCK_THREAD_CPUTIME_ID as u32, TRAP);
        rules.answer_if(BPF_JSET, 1 << 31, TRAP);
        rules.answer(ALLOW);
    });
    program.call(libc::SYS_getrusage, 0, TRAP, |rules| rules.answer_if(BPF_JEQ, libc::RUSAGE_SELF as u32, ALLOW));
    program.call(libc::SYS_sched_getaffinity, 0, TRAP, |rules| rules.answer_if(BPF_JEQ, 0, ALLOW));
    program.call(libc::SYS_close, 0, TRAP, |rules| {
        rules.answer_if(BPF_JGE, super::descriptors::FIRST_OF_OURS as u32, TRAP);
        kept_descriptors.iter().for_each(|kept| rules.answer_if(BPF_JEQ, *kept as u32, TRAP));
        rules.answer(ALLOW);
    });
    // These only ask, if the new value is null.
    program.call(libc::SYS_sigaltstack, 0, TRAP, |rules| rules.allow_if_word_is(argument(0), 0));
    program.call(libc::SYS_prlimit64, 2, TRAP, |rules| rules.allow_if_word_is(argument(2), 0));
    program.call(libc::SYS_rt_sigaction, 0, TRAP, |rules| {
        SIGNALS_OF_LIBC.iter().for_each(|signal| rules.answer_if(BPF_JEQ, *signal, IGNORE));
        rules.allow_if_word_is(argument(1), 0);
    });
    program.answer(TRAP);
    program
}

/// None if this kernel has no such filters.
pub fn install(kept_descriptors: &[i32]) -> Option<()> {
    program(kept_descriptors).install(0).then_some(())
}
