use super::round::{MILLISECOND, Round, scheduling};
use crate::fake::REAL_TIME;
use crate::model::board;
use crate::model::clock::{self, ClockKind};
use crate::protocol::{ClockMode, Scheduling};
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn sleepers_time_out_in_the_order_of_their_deadlines() {
    let (mut round, [long, short]) = Round::new();
    let start = clock::now();
    round.on(long).sleep(20 * MILLISECOND);
    round.on(short).sleep(10 * MILLISECOND);
    assert_eq!(round.next_deadline(), Some(start + 10 * MILLISECOND));
    round.advance_to(start + 10 * MILLISECOND - 1, None);
    assert_eq!(round.blocked(), [long.index(), short.index()]);
    round.advance_to(start + 10 * MILLISECOND, None);
    assert_eq!(round.blocked(), [long.index()]);
    assert!(round.threads[short].timed_out);
    assert_eq!(round.next_deadline(), Some(start + 20 * MILLISECOND));
}

#[test]
fn both_clocks_move_together_and_never_go_back() {
    let (mut round, []) = Round::new();
    let shown = || [ClockKind::Monotonic, ClockKind::Wall].map(clock::shown);
    let (start, before) = (clock::now(), shown());
    round.advance_to(start + 5, None);
    round.advance_to(start, None);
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
fn a_short_wait_may_expire_early_unless_a_long_one_would_end_with_it() {
    let (mut round, [long, short]) = Round::new();
    let may_expire =
        |round: &Round| [long, short].map(|id| round.clock.can_expire_early(&round.threads[id], &round.threads));
    round.on(long).sleep(10 * MILLISECOND);
    round.on(short).sleep(MILLISECOND);
    assert_eq!(may_expire(&round), [false, true]);
    round.pass_time_for_everyone(9 * MILLISECOND + 1);
    round.on(short).sleep(MILLISECOND);
    assert_eq!(may_expire(&round), [false, false]);
}

#[test]
fn one_mode_hides_from_a_thread_the_time_for_which_it_was_held_back() {
    for (mode, seen) in [(ClockMode::Patient, 100), (ClockMode::Compensated, 0)] {
        let (mut round, [held, mover]) = Round::under(Scheduling { clock: mode, ..scheduling() });
        round.on(held).me_mut().has_read_a_clock = true;
        let start = round.shown_to_me(ClockKind::Monotonic);
        round.on(mover).pass_time_for_work(100);
        assert_eq!(round.on(mover).shown_to_me(ClockKind::Monotonic), start + 100);
        assert_eq!(round.on(held).shown_to_me(ClockKind::Monotonic), start + seen);
    }
}

#[test]
fn a_round_is_overdue_a_timeout_after_its_last_progress() {
    let (mut round, []) = Round::new();
    round.clock.note_progress();
    let limit = clock::now() + scheduling().timeout;
    assert_eq!([limit, limit + 1].map(|time| round.clock.is_overdue(time)), [false, true]);
    round.advance_to(limit, None);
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
