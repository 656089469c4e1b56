use super::round::{MILLISECOND, Round, scheduling};
use crate::fake::REAL_TIME;
use crate::model::board;
use crate::model::clock::{self, ClockKind};
use crate::model::threads::Wait;
use crate::protocol::Operation;
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn sleepers_time_out_in_the_order_of_their_deadlines() {
    let (mut round, [long, short]) = Round::new();
    let start = clock::now();
    round.on(long).sleep(20 * MILLISECOND);
    round.on(short).sleep(10 * MILLISECOND);
    assert_eq!(round.next_deadline(), Some(start + 10 * MILLISECOND));
    round.advance_to(start + 10 * MILLISECOND - 1);
    assert_eq!(round.blocked(), [long.index(), short.index()]);
    round.advance_to(start + 10 * MILLISECOND);
    assert_eq!(round.blocked(), [long.index()]);
    assert!(round.threads[short].timed_out);
    assert_eq!(round.next_deadline(), Some(start + 20 * MILLISECOND));
}

#[test]
fn both_clocks_move_together_and_never_go_back() {
    let (mut round, []) = Round::new();
    let shown = || [ClockKind::Monotonic, ClockKind::Wall].map(clock::shown);
    let (start, before) = (clock::now(), shown());
    round.advance_to(start + 5);
    round.advance_to(start);
    assert_eq!(shown(), before.map(|time| time + 5));
    assert!(before.map(clock::clock_of) == [ClockKind::Monotonic, ClockKind::Wall]);
}

#[test]
fn work_takes_a_nanosecond_a_step_and_stops_at_a_deadline() {
    let (mut round, [worker, sleeper]) = Round::new();
    let start = clock::now();
    round.on(worker).pass_time_for_work(1_000);
    assert_eq!(clock::now(), start + 1_000);
    round.on(sleeper).sleep(10);
    round.on(worker).pass_time_for_work(1_000);
    assert_eq!((clock::now(), round.blocked()), (start + 1_010, vec![]));
}

#[test]
fn waits_end_early_for_a_short_timeout_of_stall_in_all() {
    let (mut round, [long, short]) = Round::new();
    let may_end =
        |round: &Round| [long, short].map(|id| round.stalls.early_end(&round.threads[id], &round.threads).is_some());
    round.on(long).sleep(MILLISECOND + 1);
    round.on(short).sleep(MILLISECOND / 2 + 1);
    assert_eq!(may_end(&round), [false, true]);
    round.expire_early(short);
    round.on(short).sleep(MILLISECOND / 2 - 1);
    assert_eq!(may_end(&round), [false, true]);
}

#[test]
fn no_wait_ends_early_at_or_past_one_of_the_kits() {
    let (mut round, [kits, earlier, later]) = Round::new();
    round.on(kits).me_mut().in_kit = true;
    [(kits, 20), (earlier, 10), (later, 30)].into_iter().for_each(|(id, nanos)| round.on(id).sleep(nanos));
    let may_end = [kits, earlier, later].map(|id| round.stalls.early_end(&round.threads[id], &round.threads).is_some());
    assert_eq!(may_end, [false, true, false]);
}

#[test]
fn one_sleep_of_the_code_under_test_is_cut_short_and_takes_no_time() {
    let (mut round, [first, second]) = Round::new();
    let start = clock::now();
    let sleep = Wait { own_sleep: Some(7), ..Wait::on(Operation::Sleep, 0, Some(start + 500 * MILLISECOND)) };
    for id in [first, second] {
        round.on(id).wait(sleep);
        round.expire_early(id);
    }
    assert_eq!((clock::now(), round.blocked()), (start, vec![second.index()]));
}

#[test]
fn work_keeps_another_thread_waiting_for_no_longer_than_the_short_timeout() {
    let (mut round, [_held, worker]) = Round::new();
    let start = clock::now();
    (0..3).for_each(|_| round.on(worker).pass_time_for_work(MILLISECOND / 2));
    assert_eq!(clock::now(), start + MILLISECOND);
}

#[test]
fn a_round_is_overdue_a_timeout_after_its_last_progress() {
    let (mut round, []) = Round::new();
    round.clock.note_progress();
    let limit = clock::now() + scheduling().timeout;
    assert_eq!([limit, limit + 1].map(|time| round.clock.is_overdue(time)), [false, true]);
    round.advance_to(limit);
    board::progress().beats.fetch_add(1, Relaxed);
    assert!(!round.clock.is_overdue(limit + 1));
}

#[test]
fn the_wall_clock_catches_up_with_the_real_one_once_a_file_can_tell() {
    let (mut round, []) = Round::new();
    round.clock.set_wall(REAL_TIME - 7);
    round.keep_the_wall_clock_up();
    assert_eq!(round.clock.wall(), REAL_TIME - 7);
    round.note_file_times();
    round.keep_the_wall_clock_up();
    assert_eq!(round.clock.wall(), REAL_TIME);
}
