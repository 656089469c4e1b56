//! Writes and installs a filter on system calls.

use crate::arch::{self, calls};
use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

pub const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

// Offsets in `seccomp_data`. The high half of a word follows the low one.
pub const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
pub const INSTRUCTION: u32 = 8;

pub const fn argument(index: u32) -> u32 {
    16 + 8 * index
}

pub struct Program {
    code: [sock_filter; 512],
    length: usize,
}

impl Program {
    /// It begins with the call's number loaded.
    pub fn begin() -> Self {
        let mut program = Self { code: [sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; 512], length: 0 };
        program.load(ARCHITECTURE);
        program.push(BPF_JMP | BPF_JEQ | BPF_K, calls::AUDIT_ARCH, 1, 0);
        program.answer(libc::SECCOMP_RET_KILL_PROCESS);
        program.load(NUMBER);
        program
    }

    /// False if this kernel has no such filters.
    pub fn install(mut self, flags: libc::c_ulong) -> bool {
        let mut header = libc::sock_fprog { len: self.length as u16, filter: self.code.as_mut_ptr() };
        // Without the flag, older kernels would turn off speculation in this process, which slows it.
        let flags = (flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW) as usize;
        let mode = libc::SECCOMP_SET_MODE_FILTER as usize;
        // SAFETY: the kernel copies the program.
        unsafe {
            arch::syscall(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as usize, 1]);
            arch::syscall(libc::SYS_seccomp, [mode, flags, &raw mut header as usize]) == 0
        }
    }

    pub fn keep_bits(&mut self, mask: u32) {
        self.push(BPF_ALU | BPF_AND | BPF_K, mask, 0, 0);
    }

    fn push(&mut self, code: u32, k: u32, if_true: u8, if_false: u8) {
        self.code[self.length] = sock_filter { code: code as u16, jt: if_true, jf: if_false, k };
        self.length += 1;
    }

    pub fn load(&mut self, offset: u32) {
        self.push(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    }

    pub fn answer(&mut self, action: u32) {
        self.push(BPF_RET | BPF_K, action, 0, 0);
    }

    /// Runs `rules` only if the loaded word passes the test.
    pub fn when(&mut self, test: u32, value: u32, rules: impl FnOnce(&mut Self)) {
        let start = self.length;
        self.push(BPF_JMP | test | BPF_K, value, 0, 0);
        rules(self);
        self.code[start].jf = (self.length - start - 1) as u8;
    }

    pub fn answer_if(&mut self, test: u32, value: u32, action: u32) {
        self.when(test, value, |rules| rules.answer(action));
    }

    pub fn allow_if_word_is(&mut self, offset: u32, word: usize) {
        self.load(offset);
        self.when(BPF_JEQ, word as u32, |rules| {
            rules.load(offset + 4);
            rules.answer_if(BPF_JEQ, (word >> 32) as u32, ALLOW);
        });
    }

    /// `rules` start with the low half of this argument loaded. What they do not answer gets `otherwise`.
    pub fn call(&mut self, number: c_long, index: u32, otherwise: u32, rules: impl FnOnce(&mut Self)) {
        self.when(BPF_JEQ, number as u32, |program| {
            program.load(argument(index));
            rules(program);
            program.answer(otherwise);
        });
    }
}
