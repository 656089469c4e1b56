//! Pauses our other work while a round that looks hung is judged, in case we were what slowed it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

struct Rounds {
    running: usize,
    suspects: usize,
}

static ROUNDS: Mutex<Rounds> = Mutex::new(Rounds { running: 0, suspects: 0 });
static CLEARED: Condvar = Condvar::new();

fn rounds() -> MutexGuard<'static, Rounds> {
    ROUNDS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Running {
    is_suspect: bool,
    rounds_at_start: usize,
}

impl Running {
    /// Waits until no round is under suspicion.
    pub fn admit() -> Self {
        let admitted = CLEARED.wait_while(rounds(), |rounds| rounds.suspects > 0);
        let mut rounds = admitted.unwrap_or_else(PoisonError::into_inner);
        rounds.running += 1;
        Self { is_suspect: false, rounds_at_start: rounds.running }
    }

    /// How many were running when this one was admitted, itself among them.
    pub fn rounds_at_start(&self) -> usize {
        self.rounds_at_start
    }

    pub fn set_suspect(&mut self, is_suspect: bool) {
        if std::mem::replace(&mut self.is_suspect, is_suspect) != is_suspect {
            let mut rounds = rounds();
            rounds.suspects = if is_suspect { rounds.suspects + 1 } else { rounds.suspects - 1 };
            CLEARED.notify_all();
        }
    }

    /// Only suspects are still running.
    pub fn is_quiet(&self) -> bool {
        let rounds = rounds();
        rounds.running == rounds.suspects
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.set_suspect(false);
        rounds().running -= 1;
    }
}
