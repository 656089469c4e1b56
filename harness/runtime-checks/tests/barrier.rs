//! Checks the pool's barrier under every interleaving that loom can make.

#[path = "../../runtime/barrier.rs"]
mod barrier;

use barrier::{Barrier, Futex};
use loom::sync::atomic::AtomicU32;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::{Condvar, Mutex};
use std::sync::Arc;
use std::sync::atomic::AtomicU32 as Witness;

/// The kernel compares the word and queues the thread under one lock, and so does this.
#[derive(Default)]
struct ModelFutex {
    word: AtomicU32,
    queue: Mutex<()>,
    woken: Condvar,
}

impl Futex for ModelFutex {
    fn load(&self) -> u32 {
        self.word.load(Relaxed)
    }
    fn fetch_add(&self, amount: u32) -> u32 {
        self.word.fetch_add(amount, Relaxed)
    }
    fn fetch_or(&self, bits: u32) {
        self.word.fetch_or(bits, Relaxed);
    }
    fn wait(&self, expected: u32) {
        let queue = self.queue.lock().unwrap();
        // An update reads the newest value, as the kernel does.
        if self.word.fetch_add(0, Relaxed) == expected {
            drop(self.woken.wait(queue));
        }
    }
    fn wake_all(&self) {
        drop(self.queue.lock());
        self.woken.notify_all();
    }
}

fn with_parties(parties: u32, party: fn(u32, &Barrier<ModelFutex>, &Witness)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let shared = Arc::new((Barrier::new(parties, 0), Witness::new(0)));
        let others: Vec<_> = (1..parties)
            .map(|index| {
                let shared = Arc::clone(&shared);
                loom::thread::spawn(move || party(index, &shared.0, &shared.1))
            })
            .collect();
        party(0, &shared.0, &shared.1);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn nobody_leaves_before_all_have_arrived() {
    with_parties(3, |_, barrier, arrivals| {
        arrivals.fetch_add(1, Relaxed);
        assert!(barrier.wait());
        assert_eq!(arrivals.load(Relaxed), 3);
    });
}

#[test]
fn it_can_be_used_again() {
    with_parties(2, |_, barrier, arrivals| {
        for run in 1..=2 {
            arrivals.fetch_add(1, Relaxed);
            assert!(barrier.wait());
            assert!(arrivals.load(Relaxed) >= run * 2);
        }
    });
}

#[test]
fn a_copy_that_never_arrives_strands_nobody() {
    with_parties(3, |index, barrier, _| if index == 0 { barrier.cancel() } else { assert!(!barrier.wait()) });
}

#[test]
fn a_failing_copy_does_not_take_back_a_release() {
    with_parties(2, |index, barrier, _| {
        assert!(barrier.wait());
        if index == 0 { barrier.cancel() } else { assert!(!barrier.wait()) }
    });
}
