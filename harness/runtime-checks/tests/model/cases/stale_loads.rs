//! Which older stores a load may read. Most of these are the field's litmus tests.

use super::round::{MILLISECOND, Round, word};
use crate::model::atomics::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

#[test]
fn a_load_may_read_any_store_that_it_has_not_heard_of() {
    let (mut round, [writer, reader]) = Round::new();
    let x = word();
    round.on(writer).store(x, 1, Release).store(x, 2, Release);
    assert_eq!(round.on(reader).may_load(x, Acquire), [2, 1, 0]);
    assert_eq!(round.on(writer).may_load(x, Relaxed), [2]);
}

#[test]
fn loads_of_one_atomic_never_go_back() {
    let (mut round, [writer, reader, follower]) = Round::new();
    let (x, flag) = (word(), word());
    round.on(writer).store(x, 1, Relaxed).store(x, 2, Relaxed);
    round.on(reader).load_value(x, 1, Relaxed).store(flag, 1, Release);
    assert_eq!(round.on(reader).may_load(x, Relaxed), [2, 1]);
    assert_eq!(round.on(follower).load(flag, Acquire).may_load(x, Relaxed), [2, 1]);
}

#[test]
fn message_passing_needs_a_release_and_an_acquire() {
    let (mut round, [writer, reader]) = Round::new();
    for (store, load, allowed) in
        [(Release, Acquire, &[1][..]), (Relaxed, Acquire, &[1, 0]), (Release, Relaxed, &[1, 0])]
    {
        let (data, flag) = (word(), word());
        round.on(writer).store(data, 1, Relaxed).store(flag, 1, store);
        assert_eq!(round.on(reader).load(flag, load).may_load(data, Relaxed), allowed, "{store:?} to {load:?}");
    }
}

#[test]
fn store_buffering_is_ruled_out_only_by_seq_cst_on_both_sides() {
    for (store, load, allowed) in [(SeqCst, SeqCst, &[1][..]), (Release, SeqCst, &[1, 0]), (SeqCst, Acquire, &[1, 0])] {
        let (mut round, [one, other]) = Round::new();
        let (x, y) = (word(), word());
        round.on(one).store(x, 1, store).load_value(y, 0, load);
        assert_eq!(round.on(other).store(y, 1, store).may_load(x, load), allowed, "{store:?} and {load:?}");
    }
}

#[test]
fn store_buffering_is_ruled_out_only_by_seq_cst_fences_on_both_sides() {
    for (first, second, allowed) in [(SeqCst, SeqCst, &[1][..]), (AcqRel, SeqCst, &[1, 0]), (SeqCst, AcqRel, &[1, 0])] {
        let (mut round, [one, other]) = Round::new();
        let (x, y) = (word(), word());
        round.on(one).store(x, 1, Relaxed).fence(first).load_value(y, 0, Relaxed);
        round.on(other).store(y, 1, Relaxed).fence(second);
        assert_eq!(round.may_load(x, Relaxed), allowed, "{first:?} and {second:?}");
    }
}

#[test]
fn two_readers_may_disagree_on_the_order_of_two_stores_unless_all_is_seq_cst() {
    for (store, load, allowed) in [(SeqCst, SeqCst, &[1][..]), (Release, Acquire, &[1, 0])] {
        let (mut round, [writes_x, writes_y, one, other]) = Round::new();
        let (x, y) = (word(), word());
        round.on(writes_x).store(x, 1, store);
        round.on(one).load_value(x, 1, load).load_value(y, 0, load);
        round.on(writes_y).store(y, 1, store);
        assert_eq!(round.on(other).load_value(y, 1, load).may_load(x, load), allowed, "{store:?} and {load:?}");
    }
}

#[test]
fn a_store_arrives_in_time() {
    let (mut round, [writer, reader]) = Round::new();
    let x = word();
    round.on(writer).store(x, 1, Relaxed).pass_time(MILLISECOND);
    round.on(writer).store(x, 2, Relaxed);
    assert_eq!(round.on(reader).may_load(x, Relaxed), [2, 1]);
}

#[test]
fn a_spin_loop_ends_though_each_of_its_loads_is_as_stale_as_it_may_be() {
    let (mut round, [writer, spinner]) = Round::new();
    let flag = word();
    round.on(writer).store(flag, 1, Relaxed);
    let mut passes = 0;
    while round.on(spinner).may_load(flag, Relaxed).contains(&0) {
        round.load_value(flag, 0, Relaxed);
        passes += 1;
        assert!(passes < 100, "the store never arrives");
    }
    assert!(passes > 1);
}
