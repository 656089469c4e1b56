use super::round::alone;
use crate::model::memory::vector_clock::{Epoch, VectorClock};

fn clock_at(times: &[u32]) -> VectorClock {
    let mut clock = VectorClock::default();
    for (thread, time) in (0..).zip(times) {
        clock.advance_to(Epoch { thread, time: *time });
    }
    clock
}

fn times(clock: &VectorClock) -> [u32; 3] {
    [0, 1, 2].map(|thread| clock.epoch_of(thread).time)
}

#[test]
fn a_clock_follows_what_came_up_to_its_time() {
    let _alone = alone();
    let clock = clock_at(&[0, 2]);
    assert_eq!([1, 2, 3].map(|time| clock.follows(Epoch { thread: 1, time })), [true, true, false]);
    assert_eq!([0, 1].map(|time| clock.follows(Epoch { thread: 9, time })), [true, false]);
}

#[test]
fn a_tick_moves_one_thread_and_nothing_moves_back() {
    let _alone = alone();
    let mut clock = clock_at(&[4, u32::MAX]);
    clock.tick(2);
    clock.tick(1);
    clock.advance_to(Epoch { thread: 0, time: 1 });
    assert_eq!(times(&clock), [4, u32::MAX, 1]);
}

#[test]
fn a_join_takes_the_later_time_of_each_thread_in_either_direction() {
    let _alone = alone();
    for (own, other) in [(&[5, 1][..], &[2, 3, 4][..]), (&[2, 3, 4], &[5, 1])] {
        let mut clock = clock_at(own);
        clock.join(&clock_at(other));
        assert_eq!(times(&clock), [5, 3, 4]);
    }
}

#[test]
fn seeing_a_threads_stores_orders_none_of_its_accesses() {
    let _alone = alone();
    let (mut clock, epoch) = (VectorClock::default(), Epoch { thread: 1, time: 3 });
    clock.join_visible(&clock_at(&[0, 3]));
    assert_eq!((clock.sees(epoch), clock.follows(epoch)), (true, false));
}
