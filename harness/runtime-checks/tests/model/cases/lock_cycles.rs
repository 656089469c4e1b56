//! Which orders of locks make a cycle.

use super::round::{Round, address, word};
use crate::model::atomics::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::model::atomics::{Atomic, Change, Ordering};
use crate::model::board;
use crate::model::event::Event;
use crate::model::event::Locking::{self, Exclusive, Permit, Shared, TriedExclusive};
use crate::model::image::Span;
use crate::model::threads::ThreadId;
use crate::protocol;
use std::sync::atomic::AtomicU64;

type Word = &'static AtomicU64;

fn words<const COUNT: usize>() -> [Word; COUNT] {
    std::array::from_fn(|_| word())
}

/// How many have been reported since the last call.
fn cycles() -> usize {
    let log = board::attached().take_log();
    log.events().filter(|event| matches!(event, protocol::Event::LockOrder { ends_cycle: true, .. })).count()
}

impl Round {
    /// Takes the locks in order, and then releases them.
    fn nest_as(&mut self, thread: ThreadId, locks: &[(Word, Locking)]) -> &mut Self {
        for (lock, how) in locks {
            self.on(thread).then(Event::Locked(address(lock), *how));
        }
        locks.iter().rev().fold(self, |round, (lock, _)| round.then(Event::Unlocked(address(lock))))
    }

    fn nest(&mut self, thread: ThreadId, locks: &[Word]) -> &mut Self {
        self.nest_as(thread, &Vec::from_iter(locks.iter().map(|lock| (*lock, Exclusive))))
    }

    fn take_in_a_loop(&mut self, locks: &[Word]) -> &mut Self {
        locks.iter().fold(self, |round, lock| round.then(Event::Locked(address(lock), Exclusive)))
    }

    fn release_in_a_loop(&mut self, locks: &[Word]) -> &mut Self {
        locks.iter().fold(self, |round, lock| round.then(Event::Unlocked(address(lock))))
    }

    /// Works on the word's first bytes.
    fn operate(&mut self, word: Word, bytes: usize, change: Change, ordering: Ordering) -> &mut Self {
        // SAFETY: the word has eight bytes, and is never freed.
        let atomic = unsafe { Atomic::new(word.as_ptr().cast(), bytes, change, ordering, 0) };
        self.then(Event::Atomic(&atomic, atomic.perform()))
    }
}

fn exchange(expected: u128, new: u128) -> Change {
    Change::CompareExchange { expected, new, on_failure: Relaxed, is_weak: false }
}

#[test]
fn a_cycle_needs_a_thread_for_each_of_its_locks() {
    let (mut round, [one, two, three]) = Round::new();
    for (threads, expected) in [(&[one, two][..], 1), (&[one, one], 0), (&[one, two, three], 1), (&[one, two, one], 0)]
    {
        let locks = words::<3>();
        for (index, thread) in threads.iter().enumerate() {
            round.nest(*thread, &[locks[index], locks[(index + 1) % threads.len()]]);
        }
        assert_eq!(cycles(), expected);
    }
}

#[test]
fn each_thread_has_to_wait_for_the_next() {
    let (mut round, [one, two]) = Round::new();
    let cases = [(Shared, Exclusive, 1), (Exclusive, Shared, 1), (Shared, Shared, 0), (TriedExclusive, Exclusive, 1)];
    for (held, taken, expected) in cases.into_iter().chain([(Exclusive, TriedExclusive, 0), (Permit, Exclusive, 0)]) {
        let [a, b] = words();
        round.nest_as(one, &[(a, held), (b, Exclusive)]).nest_as(two, &[(b, Exclusive), (a, taken)]);
        assert_eq!(cycles(), expected);
    }
}

#[test]
fn a_common_lock_counts_unless_both_only_read_it() {
    let (mut round, [one, two]) = Round::new();
    for (first, second, expected) in [(Exclusive, Shared, 0), (Permit, Permit, 0), (Shared, Shared, 1)] {
        let [outer, a, b] = words();
        round.nest_as(one, &[(outer, first), (a, Exclusive), (b, Exclusive)]);
        round.nest_as(two, &[(outer, second), (b, Exclusive), (a, Exclusive)]);
        assert_eq!(cycles(), expected);
    }
}

#[test]
fn only_the_first_of_very_many_held_locks_have_an_order() {
    let (mut round, [one, two]) = Round::new();
    let table = words::<4096>();
    round.on(one).take_in_a_loop(&table).release_in_a_loop(&table).nest(two, &[table[4095], table[4094]]);
    assert_eq!(cycles(), 0);
    round.nest(two, &[table[32], table[0]]);
    assert_eq!(cycles(), 1);
}

#[test]
fn the_last_of_very_many_held_locks_is_still_a_common_lock() {
    let (mut round, [one, two]) = Round::new();
    let (table, [a, b]) = (words::<100>(), words());
    round.on(one).take_in_a_loop(&table).nest(one, &[a, b]).release_in_a_loop(&table);
    round.nest(two, &[table[99], b, a]);
    assert_eq!(cycles(), 0);
    round.nest(two, &[b, a]);
    assert_eq!(cycles(), 1);
}

#[test]
fn a_semaphore_that_another_thread_posts_is_no_common_lock() {
    let (mut round, [one, two, producer]) = Round::new();
    let [jobs, a, b] = words();
    round.on(producer).then(Event::Unlocked(address(jobs)));
    round.on(one).then(Event::Locked(address(jobs), Permit)).nest(one, &[a, b]);
    round.on(two).then(Event::Locked(address(jobs), Permit)).nest(two, &[b, a]);
    assert_eq!(cycles(), 1);
}

#[test]
fn a_lock_is_held_until_its_own_release_in_whatever_order() {
    let (mut round, [one, two]) = Round::new();
    let [outer, a, b] = words().map(address);
    let (lock, unlock) = (|address| Event::Locked(address, Exclusive), Event::Unlocked);
    round.on(one).then(lock(outer)).then(lock(a)).then(unlock(outer)).then(lock(b)).then(unlock(a)).then(unlock(b));
    round.on(two).then(lock(outer)).then(lock(b)).then(lock(a)).then(unlock(a)).then(unlock(b)).then(unlock(outer));
    assert_eq!(cycles(), 1);
}

#[test]
fn a_lock_ends_with_its_memory() {
    let (mut round, [one, two]) = Round::new();
    let ends: [fn(&mut Round, Word); 3] = [
        |round, lock| _ = round.write(lock),
        |round, lock| _ = round.then(Event::EndsLock(address(lock))),
        |round, lock| _ = round.then(Event::Freed(Span { start: address(lock), length: 8 })),
    ];
    for end in ends {
        let [a, b] = words();
        end(round.nest(one, &[a, b]), a);
        round.nest(two, &[b, a]);
        assert_eq!(cycles(), 0);
    }
}

#[test]
fn copies_and_runs_do_not_meet_but_a_hook_meets_all() {
    let (mut round, [one, two]) = Round::new();
    round.threads[one].who.copy = Some(0);
    for (copy, run, expected) in [(Some(0), 0, 1), (Some(1), 0, 0), (Some(0), 1, 0), (None, 0, 1)] {
        (round.threads[two].who.copy, round.threads[two].who.run) = (copy, run);
        let [a, b] = words();
        round.nest(one, &[a, b]).nest(two, &[b, a]);
        assert_eq!(cycles(), expected);
    }
}

#[test]
fn the_way_a_word_is_released_tells_a_mutex_from_a_reader() {
    let (mut round, [one, two]) = Round::new();
    for (release, expected) in [(Change::Update(|_, new| new, 0), 0), (Change::Update(u128::wrapping_sub, 1), 1)] {
        let [outer, a, b] = words();
        for (thread, locks) in [(one, [a, b]), (two, [b, a])] {
            round.on(thread).operate(outer, 4, exchange(0, 1), Acquire).nest(thread, &locks);
            round.operate(outer, 4, release, Release);
        }
        assert_eq!(cycles(), expected);
    }
}

#[test]
fn a_flag_that_stays_set_hides_nothing() {
    let (mut round, [one, two]) = Round::new();
    let [a, b] = words();
    for (thread, locks) in [(one, [a, b]), (two, [b, a])] {
        (0..100).for_each(|_| _ = round.on(thread).increment(word(), SeqCst));
        round.nest(thread, &locks);
    }
    assert_eq!(cycles(), 1);
}

#[test]
fn a_lock_that_may_change_hands_unseen_is_a_common_lock_until_it_is_free() {
    let (mut round, [one, two]) = Round::new();
    let [outer, a, b] = words();
    round.on(one).operate(outer, 1, exchange(0, 1), Acquire).nest(one, &[a, b]);
    round.on(two).operate(outer, 1, exchange(1, 3), Relaxed);
    round.on(one).operate(outer, 1, Change::Store(1), Relaxed).nest(two, &[b, a]);
    assert_eq!(cycles(), 0);
    round.operate(outer, 1, exchange(1, 0), Release).nest(two, &[b, a]);
    assert_eq!(cycles(), 1);
}
