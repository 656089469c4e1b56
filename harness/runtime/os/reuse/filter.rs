//! The seccomp filter that lets through only those system calls whose effects can be undone, or that have none.

use super::snapshot::MOST_ZONES;
use super::{Inherited, THREADS_FOLDER};
use crate::arch::calls;
use crate::os::{board, raw, sys};
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};
use std::sync::atomic::Ordering::Relaxed;

/// The commonest come first.
#[rustfmt::skip]
const HARMLESS: &[c_long] = { use libc::*; &[
    SYS_futex, SYS_rt_sigprocmask, SYS_gettid, SYS_getpid, SYS_sigaltstack, SYS_set_robust_list, SYS_rseq, SYS_madvise,
    SYS_exit, SYS_exit_group, SYS_brk, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_getcpu,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_getrandom, SYS_membarrier,
    SYS_rt_sigreturn, SYS_restart_syscall, SYS_set_tid_address, SYS_waitid, SYS_getitimer, SYS_getrusage, SYS_uname,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getppid, SYS_sysinfo, SYS_get_robust_list,
    // A round can write only to its output, and to pipes and the like of its own.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_fcntl, SYS_ioctl, calls::POLL, SYS_ppoll,
    SYS_pipe2, SYS_eventfd2, SYS_socketpair, SYS_sendto, SYS_recvfrom, SYS_getsockopt, SYS_getsockname,
    SYS_getpeername, SYS_epoll_create1, SYS_epoll_ctl, calls::EPOLL_WAIT, SYS_epoll_pwait,
    SYS_fstat, SYS_newfstatat, SYS_statx, calls::READLINK, calls::ACCESS, SYS_getcwd, SYS_getdents64,
] };

/// As the unused last argument, it marks a call that undoes a round.
pub const OUR_OWN: u32 = 0x7265_7573;

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;

const fn low_half(argument: u32) -> u32 {
    16 + 8 * argument
}

struct Program {
    code: [sock_filter; 512],
    length: usize,
}

impl Program {
    fn push(&mut self, code: u32, k: u32, if_true: u8, if_false: u8) {
        self.code[self.length] = sock_filter { code: code as u16, jt: if_true, jf: if_false, k };
        self.length += 1;
    }

    fn load(&mut self, offset: u32) {
        self.push(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    }

    /// Skips so many instructions, depending on how the loaded word compares.
    fn skip(&mut self, test: u32, value: u32, if_true: u8, if_false: u8) {
        self.push(BPF_JMP | test | BPF_K, value, if_true, if_false);
    }

    fn answer(&mut self, action: u32) {
        self.push(BPF_RET | BPF_K, action, 0, 0);
    }

    fn allow_if(&mut self, test: u32, value: u32) {
        self.skip(test, value, 0, 1);
        self.answer(libc::SECCOMP_RET_ALLOW);
    }

    fn allow_unless(&mut self, test: u32, value: u32) {
        self.skip(test, value, 1, 0);
        self.answer(libc::SECCOMP_RET_ALLOW);
    }

    /// `rules` start with the low half of this argument loaded. What they do not allow is refused.
    fn call(&mut self, number: c_long, argument: u32, rules: impl FnOnce(&mut Self)) {
        let test = self.length;
        self.skip(BPF_JEQ, number as u32, 0, 0);
        self.load(low_half(argument));
        rules(self);
        self.answer(libc::SECCOMP_RET_TRAP);
        self.code[test].jf = (self.length - test - 1) as u8;
    }

    /// Goes on if the first argument is at least `bound`, and otherwise skips so many instructions. Or the reverse.
    fn compare_address(&mut self, bound: usize, if_at_least: u8, if_below: u8) {
        self.load(low_half(0) + 4);
        self.skip(libc::BPF_JGT, (bound >> 32) as u32, 3 + if_at_least, 0);
        self.skip(BPF_JEQ, (bound >> 32) as u32, 0, 2 + if_below);
        self.load(low_half(0));
        self.skip(BPF_JGE, bound as u32, if_at_least, if_below);
    }

    fn allow_within(&mut self, zones: &[(usize, usize)]) {
        for (start, end) in zones.iter().filter(|(start, end)| start < end) {
            self.compare_address(*start, 0, 6);
            self.compare_address(*end, 1, 0);
            self.answer(libc::SECCOMP_RET_ALLOW);
        }
    }
}

fn program(zones: &[(usize, usize)], inherited: &Inherited) -> Program {
    let mut program = Program { code: [sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; 512], length: 0 };
    program.load(ARCHITECTURE);
    program.skip(BPF_JEQ, calls::AUDIT_ARCH, 1, 0);
    program.answer(libc::SECCOMP_RET_TRAP);
    program.load(NUMBER);
    HARMLESS.iter().for_each(|number| program.allow_if(BPF_JEQ, *number as u32));

    // Its flags are out of a filter's sight. libc then falls back on `clone`.
    program.call(libc::SYS_clone3, 0, |rules| rules.answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32));
    program.call(libc::SYS_clone, 0, |rules| rules.allow_if(BPF_JSET, libc::CLONE_THREAD as u32));
    program.call(libc::SYS_mmap, 3, |rules| {
        rules.allow_unless(BPF_JSET, libc::MAP_FIXED as u32);
        rules.allow_within(zones);
    });
    for number in [libc::SYS_mprotect, libc::SYS_munmap, libc::SYS_mremap] {
        program.call(number, 0, |rules| rules.allow_within(zones));
    }
    program.call(libc::SYS_close, 0, |rules| {
        for kept in inherited.iter().chain(&[THREADS_FOLDER]) {
            rules.skip(BPF_JEQ, *kept as u32, 0, 1);
            rules.answer(libc::SECCOMP_RET_TRAP);
        }
        rules.answer(libc::SECCOMP_RET_ALLOW);
    });
    program.call(libc::SYS_close_range, 5, |rules| rules.allow_if(BPF_JEQ, OUR_OWN));
    let writing = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
    program.call(calls::OPEN, 1, |rules| rules.allow_unless(BPF_JSET, writing));
    program.call(libc::SYS_openat, 2, |rules| rules.allow_unless(BPF_JSET, writing));
    program.call(libc::SYS_prctl, 0, |rules| {
        [libc::PR_SET_NAME, libc::PR_GET_NAME].into_iter().for_each(|option| rules.allow_if(BPF_JEQ, option as u32));
    });
    program.call(libc::SYS_tgkill, 2, |rules| {
        [0, libc::SIGABRT].into_iter().for_each(|signal| rules.allow_if(BPF_JEQ, signal as u32));
    });
    // These two only ask, if the new value is null. libc also sets up a signal of its own for its first thread.
    program.call(libc::SYS_prlimit64, 2, |rules| rules.allow_if(BPF_JEQ, 0));
    program.call(libc::SYS_rt_sigaction, 1, |rules| {
        rules.allow_if(BPF_JEQ, 0);
        rules.load(low_half(0));
        rules.allow_if(BPF_JEQ, 33);
    });
    program.answer(libc::SECCOMP_RET_TRAP);
    program
}

/// With the signal blocked, the kernel ends the process itself, and the supervisor knows why from the status.
extern "C" fn on_refusal(_: i32) {
    board::progress().needs_own_process.store(1, Relaxed);
    sys::exit_now(0)
}

/// False if this kernel has no such filters.
pub fn install(zones: &[(usize, usize); MOST_ZONES], inherited: &Inherited) -> bool {
    let mut program = program(zones, inherited);
    let mut header = libc::sock_fprog { len: program.length as u16, filter: program.code.as_mut_ptr() };
    // Without the flag, older kernels would turn off speculation in this process, which slows it.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW as usize;
    // SAFETY: the handler only stores to the board and exits, and the kernel copies the program.
    unsafe {
        libc::signal(libc::SIGSYS, on_refusal as extern "C" fn(i32) as usize);
        raw::syscall(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as usize, 1]);
        raw::syscall(libc::SYS_seccomp, [libc::SECCOMP_SET_MODE_FILTER as usize, flags, raw::address(&mut header)]) == 0
    }
}
