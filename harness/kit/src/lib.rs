//! Short tests for concurrent structures.
//!
//! Most tests build their own instance, so running them on many threads shares nothing. This crate has three ways to
//! put several threads on one instance. All work under plain `cargo test`, and find far more under `cargo racehorse`,
//! which chooses the schedules.
//!
//! [`linearizable`] needs only the names of the operations, and checks their results itself:
//!
//! ```
//! use std::{collections::HashMap, sync::Mutex};
//!
//! racehorse_kit::linearizable(Mutex::<HashMap<u8, u8>>::default)
//!     .op("insert", 0..2, |map, key| map.lock().unwrap().insert(key, 7))
//!     .op("remove", 0..2, |map, key| map.lock().unwrap().remove(&key))
//!     .op("len", [()], |map, ()| map.lock().unwrap().len())
//!     .check();
//! ```
//!
//! [`api()`] also clones, hands over and drops handles, and cancels futures. It looks for panics, waits for good and
//! values that are dropped twice. `cargo racehorse generate` writes such checks.
//!
//! [`shared`] gives the copies of an ordinary test one instance, and [`copy`] tells them apart:
//!
//! ```
//! use std::{collections::HashSet, sync::Mutex};
//!
//! let set = racehorse_kit::shared(Mutex::<HashSet<usize>>::default);
//! assert!(set.lock().unwrap().insert(racehorse_kit::copy()));
//! ```

#![warn(missing_docs)]

// Some of it is racehorse's half.
#[allow(dead_code)]
mod abi;
mod api;
mod copies;
mod counted;
mod host;
mod linearizable;
mod rng;
mod signal;

pub use api::{Api, Input, Output, Returned, Wait, api, by_mut, by_ref, by_value, holding, one_of, rewrite};
pub use copies::{copies, copy, shared, with_copies};
pub use counted::Counted;
pub use linearizable::{Linearizable, WithModel, linearizable};

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Under plain `cargo test`, this bounds a check's search, and again each try at leaving out a call.
const STRESS_TIME: std::time::Duration = std::time::Duration::from_millis(300);
/// On real threads, one of racehorse's runs begins no scenario after this time.
const RUN_TIME: std::time::Duration = std::time::Duration::from_millis(5);

type Payload = Box<dyn Any + Send>;

fn text_of(payload: &Payload) -> &str {
    let text = payload.downcast_ref::<&str>().copied();
    text.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("a panic whose payload is not text")
}

/// A test's panic leaves our own data whole, so poison means nothing here.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
