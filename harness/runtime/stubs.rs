//! A crate of its own, built as one object file. Programs other than test binaries (examples, binaries,
//! build scripts) link it, so that the instrumented code in them runs as if it were not.

#![no_std]
#![allow(dead_code)]

#[path = "os/annotations.rs"]
mod annotations;
#[path = "arch/stubs.rs"]
mod arch;
#[path = "model/atomics.rs"]
mod atomics;
#[path = "os/task_abi.rs"]
mod task_abi;
#[path = "protocol/task_call.rs"]
mod task_call;
#[path = "os/tsan_abi.rs"]
mod tsan_abi;

use arch::syscall as system_call;

fn module_loaded() {}

mod hooks {
    use crate::atomics::{Access, Atomic, Ordering, Performed};
    pub use crate::task_call::TaskCall;

    pub fn plain(_: Access) {}

    #[inline(always)]
    pub fn atomic(atomic: &Atomic) -> Performed {
        atomic.perform()
    }

    pub fn fence(_: Ordering) {}

    pub fn loses_a_wake() -> bool {
        false
    }

    pub fn compiler_fence(_: Ordering) {}

    pub fn assembly(_: bool) {}

    pub fn task(_: TaskCall, _: u64) -> u64 {
        0
    }

    pub fn acquire(_: usize) {}

    pub fn release(_: usize) {}

    pub fn ignore(_: bool) {}

    pub fn benign_race(_: usize, _: usize) {}

    pub fn new_memory(_: usize, _: usize) {}
}
