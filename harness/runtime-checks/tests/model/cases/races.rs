//! Which accesses race, and what orders them.

use super::round::{Round, address, word};
use crate::model::atomics::Access;
use crate::model::atomics::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::model::event::{Event, Object};
use crate::model::image::Span;
use crate::protocol::Action::{Free, Load, Read, Write};

#[test]
fn unordered_accesses_race_if_one_writes() {
    let (mut round, [one, other]) = Round::new();
    for (first, second, races) in [(Read, Read, false), (Read, Write, true), (Write, Read, true), (Write, Write, true)]
    {
        let data = word();
        for (thread, action) in [(one, first), (other, second)] {
            let access = if action == Write { Round::write } else { Round::read };
            access(round.on(thread), data);
        }
        assert_eq!(round.races(), Vec::from_iter(races.then_some((first, second))));
    }
}

#[test]
fn a_write_races_with_a_read_that_a_later_ordered_read_came_after() {
    let (mut round, [early, late, writer]) = Round::new();
    let (data, flag) = (word(), word());
    round.on(early).read(data);
    round.on(late).read(data).store(flag, 1, Release);
    round.on(writer).load(flag, Acquire).write(data);
    assert_eq!(round.races(), [(Read, Write)]);
}

#[test]
fn neighbouring_bytes_do_not_race_and_overlapping_ones_do() {
    let (mut round, [one, other]) = Round::new();
    let start = address(word());
    round.on(one).then(Event::Access(Access::write(start, 3, 0)));
    round.on(other).then(Event::Access(Access::write(start + 3, 1, 0)));
    assert_eq!(round.races(), []);
    round.on(other).then(Event::Access(Access::read(start + 2, 4, 0)));
    assert_eq!(round.races(), [(Write, Read)]);
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let (mut round, [one, other]) = Round::new();
    let (counter, mixed) = (word(), word());
    round.on(one).increment(counter, Relaxed).write(mixed);
    round.on(other).increment(counter, Relaxed).load(mixed, SeqCst);
    assert_eq!(round.races(), [(Write, Load)]);
}

#[test]
fn a_flag_publishes_data_only_from_a_release_to_an_acquire() {
    let (mut round, [writer, reader]) = Round::new();
    for store in [Relaxed, Release, SeqCst] {
        for load in [Relaxed, Acquire, SeqCst] {
            let (data, flag) = (word(), word());
            round.on(writer).write(data).store(flag, 1, store);
            round.on(reader).load(flag, load).read(data);
            assert_eq!(round.races().is_empty(), store != Relaxed && load != Relaxed, "{store:?} to {load:?}");
        }
    }
}

#[test]
fn a_release_publishes_nothing_that_comes_after_it() {
    let (mut round, [writer, reader]) = Round::new();
    let (data, flag) = (word(), word());
    round.on(writer).store(flag, 1, Release).write(data);
    round.on(reader).load(flag, Acquire).read(data);
    assert_eq!(round.races(), [(Write, Read)]);
}

#[test]
fn a_stale_acquire_gains_nothing_from_the_store_that_it_missed() {
    let (mut round, [writer, reader]) = Round::new();
    let (data, flag) = (word(), word());
    round.on(writer).write(data).store(flag, 1, Release);
    round.on(reader).load_value(flag, 0, Acquire).read(data);
    assert_eq!(round.races(), [(Write, Read)]);
}

#[test]
fn fences_publish_data_through_relaxed_atomics() {
    let (mut round, [writer, reader]) = Round::new();
    let fences: [Ordering; 4] = [Acquire, Release, AcqRel, SeqCst];
    for before in fences {
        for after in fences {
            let (data, flag) = (word(), word());
            round.on(writer).write(data).fence(before).store(flag, 1, Relaxed);
            round.on(reader).load(flag, Relaxed).fence(after).read(data);
            assert_eq!(round.races().is_empty(), before != Acquire && after != Release, "{before:?} to {after:?}");
        }
    }
}

#[test]
fn fences_with_no_atomic_between_them_order_no_plain_access() {
    let (mut round, [writer, reader]) = Round::new();
    let data = word();
    round.on(writer).write(data).fence(SeqCst);
    round.on(reader).fence(SeqCst).read(data);
    assert_eq!(round.races(), [(Write, Read)]);
}

#[test]
fn only_a_read_modify_write_continues_a_release_sequence() {
    let (mut round, [writer, middle, reader]) = Round::new();
    for is_update in [true, false] {
        let (data, flag) = (word(), word());
        round.on(writer).write(data).store(flag, 1, Release);
        if is_update {
            round.on(middle).increment(flag, Relaxed);
        } else {
            round.on(middle).store(flag, 2, Relaxed);
        }
        round.on(reader).load(flag, Acquire).read(data);
        assert_eq!(round.races().is_empty(), is_update);
    }
}

#[test]
fn a_lock_orders_only_those_that_take_the_same_one() {
    let (mut round, [one, other]) = Round::new();
    let (data, [lock, another]) = (word(), [word(), word()].map(|lock| Object::Memory(address(lock))));
    round.on(one).write(data).then(Event::Release(lock));
    round.on(other).then(Event::Acquire(lock)).write(data).then(Event::Release(lock));
    assert_eq!(round.races(), []);
    round.on(one).then(Event::Acquire(another)).write(data);
    assert_eq!(round.races(), [(Write, Write)]);
}

#[test]
fn starting_and_joining_order_a_child_with_its_parent() {
    let (mut round, [parent]) = Round::new();
    let (joined, not_joined) = (word(), word());
    let child = round.on(parent).write(joined).start_thread();
    round.on(child).write(joined).write(not_joined);
    round.on(parent).read(not_joined);
    assert_eq!(round.races(), [(Write, Read)]);
    round.on(parent).then(Event::Joined(child)).write(joined);
    assert_eq!(round.races(), []);
}

#[test]
fn freeing_a_block_races_as_a_write_of_all_of_it() {
    let (mut round, [reader, owner]) = Round::new();
    let data = word();
    round.on(reader).read(data);
    round.on(owner).free(Span { start: address(data), length: 8 });
    assert_eq!(round.races(), [(Read, Free)]);
}

#[test]
fn a_freed_block_is_held_back_so_that_each_use_of_it_is_seen() {
    let (mut round, [owner]) = Round::new();
    let data = word();
    let block = Span { start: address(data), length: 8 };
    assert_eq!(round.on(owner).write(data).free(block), None);
    assert_eq!(round.races(), []);
    round.on(owner).read(data);
    assert_eq!(round.on(owner).free(block), None);
    assert_eq!(round.races(), [(Free, Read), (Free, Free)]);
}

#[test]
fn a_block_that_is_allocated_again_has_no_past() {
    let (mut round, [one, other]) = Round::new();
    round.memory.reuse_blocks();
    let data = word();
    let block = Span { start: address(data), length: 8 };
    assert_eq!(round.on(one).write(data).free(block), Some(block.start));
    round.on(other).then(Event::Allocated(block)).write(data);
    assert_eq!(round.races(), []);
}

#[test]
fn a_stack_that_another_thread_had_has_no_past() {
    let (mut round, [earlier, later]) = Round::new();
    let local = word();
    for thread in [earlier, later] {
        round.on(thread).then(Event::TurnBegins);
        // SAFETY: no thread runs on this stack.
        unsafe { round.me_mut().set_stack(Span { start: address(local), length: 8 }) };
        round.write(local);
    }
    assert_eq!(round.races(), []);
}
