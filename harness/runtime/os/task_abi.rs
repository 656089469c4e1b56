//! The function that our copy of tokio calls. `source/cargo/tokio_patch` declares it.

use super::hooks::{self, TaskCall};
use super::tsan_abi::export;

extern "C" fn task(call: TaskCall, argument: u64) -> u64 {
    hooks::task(call, argument)
}

export!(@plain task, "__racehorse_task");
