use super::round::{Round, address, alone, scheduling, word};
use crate::model::atomics::{Atomic, Change, Ordering};
use crate::model::chooser::Freedom;
use crate::model::execution::Prepared;
use crate::model::image::Image;
use crate::model::threads::{ThreadId, Wait};
use crate::model::turn::Turn;
use crate::model::{self, board, hooks};
use crate::protocol::{Deviation, Operation, Scheduling, Segment};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// A thread's name follows from its ancestry, so the main thread's children have these in every round.
fn names() -> [u16; 3] {
    let (round, threads) = Round::new();
    threads.map(|thread| round.threads[thread].name)
}

fn script(segments: &[(u16, Option<u64>)]) -> &'static [u64] {
    Vec::from_iter(segments.iter().map(|&(thread, until)| Segment { thread, until }.pack())).leak()
}

/// The index of the thread that moves next, and the step at which it is to be held back.
fn next_turn(round: &mut Round) -> (usize, Option<u64>) {
    round.chooser.end_turn();
    let next = round.ask(|chooser, view| chooser.next_thread(view)).unwrap();
    (next.index(), round.chooser.turn_ends_at())
}

#[test]
fn a_segment_whose_thread_cannot_move_is_passed_over_and_then_the_oldest_goes() {
    let [a, b, c] = names();
    let script = script(&[(c, Some(5)), (a, Some(2)), (a ^ b ^ c, None), (c, Some(9))]);
    let (mut round, [a, b, c]) = Round::under(Scheduling { script: Some(script), ..scheduling() });
    for thread in [ThreadId::MAIN, a] {
        round.on(thread).wait(Wait::on(Operation::Wait, 8, None));
    }
    let turns = [(); 3].map(|()| next_turn(&mut round));
    assert_eq!(turns, [(c.index(), Some(5)), (c.index(), Some(9)), (b.index(), None)]);
}

#[test]
fn a_deviation_is_taken_only_at_its_thread_and_step_and_only_as_far_as_is_allowed() {
    let deviations = vec![Deviation { thread: names()[1], step: 7, choice: 3 }.pack()].leak();
    let (mut round, [a, b]) = Round::under(Scheduling { deviations, ..scheduling() });
    for (thread, step, most, choice) in [(a, 7, 5, 0), (b, 6, 5, 0), (b, 7, 5, 3), (b, 7, 2, 2)] {
        round.on(thread).me_mut().steps = step;
        assert_eq!(round.deviates(Freedom::StaleLoad, 0, most), choice);
    }
}

/// A process can put only one round under the scheduler, so this is the one test that passes the turn.
#[test]
fn threads_take_the_turns_of_a_script_which_the_round_writes_down_again() {
    let [a, b, _] = names();
    let _alone = alone();
    // An atomic has a step before and a step after it, so step 2n is just after a thread's nth.
    let script = script(&[(b, Some(2)), (a, Some(4)), (b, None), (a, None)]);
    model::begin(Prepared::new(Image::default()), &Scheduling { script: Some(script), ..scheduling() }, 0);
    let (counter, tickets) = (word(), Mutex::new(Vec::new()));
    let take_a_ticket = |name| {
        let add_one = Change::Update(u128::wrapping_add, 1);
        // SAFETY: the word is an atomic of eight bytes, and is never freed.
        let atomic = unsafe { Atomic::new(address(counter) as *mut u8, 8, add_one, Ordering::SeqCst, 0) };
        let ticket = hooks::atomic(&atomic).old;
        tickets.lock().unwrap().push((ticket, name));
    };
    std::thread::scope(|scope| {
        let mut turn = Turn::take().unwrap();
        let children = ['a', 'b'].map(|name| {
            let child = turn.add_thread().unwrap();
            turn.threads[child].in_harness = false;
            let (seat, take_a_ticket) = (turn.threads[child].seat, &take_a_ticket);
            scope.spawn(move || {
                // SAFETY: the seat was made for this thread.
                drop(unsafe { seat.sit_down() });
                (0..3).for_each(|_| take_a_ticket(name));
                Turn::take().unwrap().exit();
            });
            child
        });
        for child in children {
            turn = turn.join(child, None).unwrap();
        }
    });
    model::end();
    let mut tickets = tickets.into_inner().unwrap();
    tickets.sort_unstable();
    assert_eq!(String::from_iter(tickets.iter().map(|(_, name)| name)), "baabba");
    let taken = &board::attached().schedule[..board::progress().segments.load(Relaxed) as usize];
    assert_eq!(Vec::from_iter(taken.iter().map(|segment| segment.load(Relaxed))), script);
}
