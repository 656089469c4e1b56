//! Making and destroying locks and their kin. That orders nothing, and is no step, but the memory has to exist.

use super::{Call, Description};
use crate::model::atomics::Access;
use crate::model::event::Event;

const FUNCTIONS: &str = "
    pthread_mutex_init pthread_mutex_destroy pthread_cond_init pthread_cond_destroy
    pthread_rwlock_init pthread_rwlock_destroy pthread_spin_init pthread_spin_destroy
    pthread_barrier_init pthread_barrier_destroy sem_init sem_destroy mtx_init mtx_destroy cnd_init cnd_destroy
    _ZNSt18condition_variableC1Ev _ZNSt18condition_variableC2Ev _ZNSt18condition_variableD1Ev _ZNSt18condition_variableD2Ev
";

pub fn describe(name: &[u8]) -> Option<Description> {
    if name == b"pthread_mutex_consistent" {
        return Some(uses_its_object);
    }
    FUNCTIONS.split_ascii_whitespace().any(|function| function.as_bytes() == name).then_some(makes_or_destroys)
}

/// # Safety
/// The call's frame must be live.
unsafe fn makes_or_destroys(call: &mut Call, arguments: [usize; 6]) {
    uses_its_object(call, arguments);
    call.turn.emit(Event::EndsLock(arguments[0]));
}

/// # Safety
/// The call's frame must be live.
unsafe fn uses_its_object(call: &mut Call, [object, ..]: [usize; 6]) {
    extern "C" fn succeed() -> i32 {
        0
    }
    call.turn.emit(Event::Access(Access::read(object, 1, (*call.frame).caller)));
    if call.turn.has_been_freed(object) {
        // libc would take the poison for waiters, and wait for them.
        (*call.frame).target = succeed as *const () as usize;
    }
}
