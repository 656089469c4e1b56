//! The seccomp filter that lets through only those system calls whose effects can be undone, or that have none.
//!
//! Every other call goes to [`super::traps`], which stands in for the kernel or refuses the round.

use crate::arch::{self, calls};
use crate::os::raw;
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

#[rustfmt::skip]
const HARMLESS: &[c_long] = { use libc::*; &[
    SYS_getpid, SYS_sched_yield, SYS_getcpu, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_getrandom,
    SYS_membarrier, SYS_rt_sigreturn, SYS_restart_syscall, SYS_waitid, SYS_getitimer, SYS_uname,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getppid, SYS_sysinfo,
    // A round can write only to its output, and to pipes and the like of its own.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_fcntl, SYS_ioctl, calls::POLL, SYS_ppoll,
    SYS_pipe2, SYS_eventfd2, SYS_socketpair, SYS_sendto, SYS_recvfrom, SYS_getsockopt, SYS_getsockname,
    SYS_getpeername, SYS_epoll_create1, SYS_epoll_ctl, calls::EPOLL_WAIT, SYS_epoll_pwait,
    SYS_fstat, calls::READLINK, SYS_getcwd, SYS_getdents64,
] };

/// libc makes these for each thread. They seem to succeed, and do nothing, since a fiber is no thread to the kernel.
/// A test that changes its signal mask is refused before it comes to the kernel.
const IGNORED: [c_long; 3] = [libc::SYS_rt_sigprocmask, libc::SYS_set_robust_list, libc::SYS_rseq];

/// libc sets these up for itself, when it first cancels a thread and when it first starts one.
const SIGNALS_OF_LIBC: [u32; 2] = [32, 33];

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const IGNORE: u32 = libc::SECCOMP_RET_ERRNO;
const TRAP: u32 = libc::SECCOMP_RET_TRAP;

// Offsets in `seccomp_data`. The high half of a word follows the low one.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const INSTRUCTION: u32 = 8;

const fn argument(index: u32) -> u32 {
    16 + 8 * index
}

struct Program {
    code: [sock_filter; 256],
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

    fn answer(&mut self, action: u32) {
        self.push(BPF_RET | BPF_K, action, 0, 0);
    }

    /// Runs `rules` only if the loaded word passes the test.
    fn when(&mut self, test: u32, value: u32, rules: impl FnOnce(&mut Self)) {
        let start = self.length;
        self.push(BPF_JMP | test | BPF_K, value, 0, 0);
        rules(self);
        self.code[start].jf = (self.length - start - 1) as u8;
    }

    fn answer_if(&mut self, test: u32, value: u32, action: u32) {
        self.when(test, value, |rules| rules.answer(action));
    }

    fn allow_if_word_is(&mut self, offset: u32, word: usize) {
        self.load(offset);
        self.when(BPF_JEQ, word as u32, |rules| {
            rules.load(offset + 4);
            rules.answer_if(BPF_JEQ, (word >> 32) as u32, ALLOW);
        });
    }

    /// `rules` start with the low half of this argument loaded. What they do not answer is trapped.
    fn call(&mut self, number: c_long, index: u32, rules: impl FnOnce(&mut Self)) {
        self.when(BPF_JEQ, number as u32, |program| {
            program.load(argument(index));
            rules(program);
            program.answer(TRAP);
        });
    }
}

fn program(kept_descriptors: &[i32]) -> Program {
    let mut program = Program { code: [sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; 256], length: 0 };
    program.load(ARCHITECTURE);
    program.push(BPF_JMP | BPF_JEQ | BPF_K, calls::AUDIT_ARCH, 1, 0);
    program.answer(libc::SECCOMP_RET_KILL_PROCESS);
    // These come before anything else is looked at, so the kernel knows their answer without running the filter.
    program.load(NUMBER);
    HARMLESS.iter().for_each(|number| program.answer_if(BPF_JEQ, *number as u32, ALLOW));

    program.allow_if_word_is(INSTRUCTION, arch::unfiltered_address());
    program.load(NUMBER);
    IGNORED.iter().for_each(|number| program.answer_if(BPF_JEQ, *number as u32, IGNORE));
    // The other operations, such as those of priority inheritance, look threads up by their ids.
    program.call(libc::SYS_futex, 1, |rules| {
        let command = !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) as u32;
        rules.push(libc::BPF_ALU | libc::BPF_AND | BPF_K, command, 0, 0);
        for plain in [libc::FUTEX_WAIT, libc::FUTEX_WAKE, libc::FUTEX_WAIT_BITSET, libc::FUTEX_WAKE_BITSET] {
            rules.answer_if(BPF_JEQ, plain as u32, ALLOW);
        }
    });
    // A thread's CPU time would be that of all fibers. The clocks of other threads have negative numbers.
    program.call(libc::SYS_clock_gettime, 0, |rules| {
        rules.answer_if(BPF_JEQ, libc::CLOCK_THREAD_CPUTIME_ID as u32, TRAP);
        rules.answer_if(BPF_JSET, 1 << 31, TRAP);
        rules.answer(ALLOW);
    });
    program.call(libc::SYS_getrusage, 0, |rules| rules.answer_if(BPF_JEQ, libc::RUSAGE_SELF as u32, ALLOW));
    program.call(libc::SYS_sched_getaffinity, 0, |rules| rules.answer_if(BPF_JEQ, 0, ALLOW));
    program.call(libc::SYS_close, 0, |rules| {
        rules.answer_if(BPF_JGE, super::descriptors::FIRST_OF_OURS as u32, TRAP);
        kept_descriptors.iter().for_each(|kept| rules.answer_if(BPF_JEQ, *kept as u32, TRAP));
        rules.answer(ALLOW);
    });
    // These only ask, if the new value is null.
    program.call(libc::SYS_sigaltstack, 0, |rules| rules.allow_if_word_is(argument(0), 0));
    program.call(libc::SYS_prlimit64, 2, |rules| rules.allow_if_word_is(argument(2), 0));
    program.call(libc::SYS_rt_sigaction, 0, |rules| {
        SIGNALS_OF_LIBC.iter().for_each(|signal| rules.answer_if(BPF_JEQ, *signal, IGNORE));
        rules.allow_if_word_is(argument(1), 0);
    });
    program.answer(TRAP);
    program
}

/// None if this kernel has no such filters.
pub fn install(kept_descriptors: &[i32]) -> Option<()> {
    let mut program = program(kept_descriptors);
    let mut header = libc::sock_fprog { len: program.length as u16, filter: program.code.as_mut_ptr() };
    // Without the flag, older kernels would turn off speculation in this process, which slows it.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW as usize;
    // SAFETY: the kernel copies the program.
    let result = unsafe {
        raw::syscall(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as usize, 1]);
        raw::syscall(libc::SYS_seccomp, [libc::SECCOMP_SET_MODE_FILTER as usize, flags, raw::address(&mut header)])
    };
    (result == 0).then_some(())
}
