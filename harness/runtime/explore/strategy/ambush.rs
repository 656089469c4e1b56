//! Picks a site where threads are known to meet, holds back the thread that gets there, and lets it go
//! while another is busy nearby. Sites are equally likely, so a hot loop cannot crowd out a rare window.

use super::{Choice, Interest, Strategy, demote, promote};
use crate::explore::sharing;
use crate::explore::thread::{self, Thread};
use crate::rng::Rng;

#[derive(Clone, Copy)]
pub struct Ambush {
    traps: [Option<Trap>; 2],
    held: Option<Held>,
}

#[derive(Clone, Copy)]
struct Trap {
    site: u16,
    visits_to_pass: u64,
    victims: u64,
}

#[derive(Clone, Copy)]
struct Held {
    thread: u16,
    /// Count only other threads' steps on this address.
    near: Option<usize>,
    steps_left: u64,
}

impl Ambush {
    /// None until some site is known.
    pub fn new(rng: &mut Rng) -> Option<Self> {
        let trap = |rng: &mut Rng| {
            let visits = 1 << rng.pick(&[0, 0, 0, 1, 1, 2, 3, 6]);
            Some(Trap {
                site: sharing::random_site(rng)?,
                visits_to_pass: rng.below(visits),
                victims: rng.pick(&[1, 1, 2]),
            })
        };
        let first = trap(rng)?;
        Some(Self { traps: [Some(first), if rng.one_in(2) { trap(rng) } else { None }], held: None })
    }

    fn springs(&mut self, site: u16) -> bool {
        let Some(trap) = self.traps.iter_mut().flatten().find(|trap| trap.site == site && trap.victims > 0) else {
            return false;
        };
        let sprung = trap.visits_to_pass == 0;
        *(if sprung { &mut trap.victims } else { &mut trap.visits_to_pass }) -= 1;
        sprung
    }
}

impl Strategy for Ambush {
    fn consider(&mut self, me: &Thread, choice: &Choice, rng: &mut Rng) {
        if choice.interest == Interest::LoneAtomic {
            return;
        }
        if self.springs(choice.site) {
            demote(me);
            let (near, span) = if rng.one_in(2) { (Some(choice.address), 8) } else { (None, 4 << rng.below(5)) };
            // Otherwise it stays until nobody else can move.
            self.held = rng.one_in(2).then(|| Held { thread: me.index, near, steps_left: 1 + rng.below(span) });
        } else if let Some(held) = self.held.as_mut().filter(|held| held.thread != me.index) {
            held.steps_left -= u64::from(held.near.is_none_or(|address| address == choice.address));
            if held.steps_left == 0 {
                promote(thread::get(held.thread));
                self.held = None;
            }
        }
    }
}
