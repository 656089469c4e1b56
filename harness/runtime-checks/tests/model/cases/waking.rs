use super::round::{MILLISECOND, Round};
use crate::model::threads::Wait;
use crate::protocol::Operation;

const ANY: u32 = u32::MAX;

fn on(address: usize) -> Wait {
    Wait::on(Operation::Wait, address, None)
}

#[test]
fn the_thread_that_has_waited_longest_wakes_first() {
    let (mut round, [a, b, c]) = Round::new();
    for thread in [b, c, a] {
        round.on(thread).wait(on(8));
    }
    assert_eq!(round.wake(8, ANY, 1), 1);
    assert_eq!(round.blocked(), [a.index(), c.index()]);
    round.on(b).wait(on(8));
    assert_eq!(round.wake(8, ANY, 2), 2);
    assert_eq!(round.blocked(), [b.index()]);
}

#[test]
fn a_wake_reaches_only_its_address_and_its_bits() {
    let (mut round, [elsewhere, reader, writer]) = Round::new();
    round.on(elsewhere).wait(on(16));
    round.on(reader).wait(Wait { bits: 1, ..on(8) });
    round.on(writer).wait(Wait { bits: 2, ..on(8) });
    assert_eq!(round.wake(8, 2, usize::MAX), 1);
    assert_eq!(round.blocked(), [elsewhere.index(), reader.index()]);
    assert_eq!(round.wake(24, ANY, usize::MAX), 0);
}

#[test]
fn a_thread_that_is_woken_has_not_timed_out_and_leaves_no_timer() {
    let (mut round, [thread]) = Round::new();
    round.on(thread).sleep(1);
    round.pass_time(1);
    let deadline = Some(round.deadline_after(MILLISECOND));
    round.on(thread).wait(Wait { deadline, ..on(8) });
    round.wake(8, ANY, 1);
    assert_eq!((round.threads[thread].timed_out, round.next_deadline()), (false, None));
}

#[test]
fn a_ready_descriptor_wakes_only_the_threads_that_watch_it() {
    let (mut round, [idle, on_a_lock, ready]) = Round::new();
    for (thread, descriptors) in [(idle, &[false, false][..]), (on_a_lock, &[]), (ready, &[false, true])] {
        round.on(thread).me_mut().descriptors.extend(descriptors.iter().copied());
        round.wait(on(0));
    }
    assert!(round.wake_ready_descriptors(0));
    assert_eq!(round.blocked(), [idle.index(), on_a_lock.index()]);
    assert!(!round.wake_ready_descriptors(0));
}
