//! Goes through every schedule within a bound on preemptions, as CHESS does (Musuvathi and Qadeer, PLDI 2007), but
//! in the [`Graph`] and not in a process. It asks for a round only where it comes to a move that no round has shown.
//!
//! So each round differs from all earlier ones in the order of two conflicting transitions, and the reduction loses
//! nothing: the walk itself leaves out only switches before a transition that commutes with every other. That is a
//! belief which a later round can overturn, and then the walk starts again, over what is known by then.

use super::graph::{End, Frontier, Graph, Threads};
use crate::protocol::Segment;
use crate::rng::mix;
use std::collections::HashMap;

/// A walk that takes more states than so many, and so many for each round, costs more than its rounds do.
const MOST_STATES: usize = 300_000;
const MOST_STATES_PER_ROUND: usize = 300;

#[derive(Clone, Copy)]
struct State {
    frontier: Frontier,
    /// Of the frontier, whatever the order in which it was reached.
    digest: u64,
    /// A round that passes through the frontier.
    round: u32,
    can_run: Threads,
    /// They wait for the others, so that a spin loop does not make the walk endless.
    have_yielded: Threads,
    /// The thread that has the turn and could go on.
    running: Option<usize>,
    /// It has done something in this turn that others could notice, so taking the turn from it is a preemption.
    has_acted: bool,
    preemptions_left: u32,
}

struct Frame {
    state: State,
    tried: Threads,
    /// The thread whose move is being followed.
    mover: usize,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// A round has to follow this schedule before the walk can go on.
    Round(Vec<Segment>),
    Finished,
    TooLarge,
    /// The last round did not do what earlier ones had done under the same schedule.
    NotDeterministic,
}

pub struct Walk {
    preemptions: u32,
    path: Vec<Frame>,
    /// The most preemptions that were left on coming to each state.
    seen: HashMap<u64, u32>,
    states: usize,
    /// How many origins were contested when this pass began. None before the first.
    contested: Option<usize>,
    awaits_a_round: bool,
}

impl Walk {
    pub fn new(preemptions: u32) -> Self {
        let (path, seen, states, contested, awaits_a_round) = Default::default();
        Self { preemptions, path, seen, states, contested, awaits_a_round }
    }

    /// The graph must hold a round, and by now the one that the last call asked for.
    pub fn next(&mut self, graph: &Graph) -> Next {
        loop {
            let Some(frame) = self.path.last_mut() else {
                if self.contested.replace(graph.contested_origins()) == Some(graph.contested_origins()) {
                    return Next::Finished;
                }
                self.seen.clear();
                self.path.push(Frame { state: State::first(graph, self.preemptions), tried: 0, mover: 0 });
                continue;
            };
            let (free, forced) = frame.state.moves(graph);
            if !self.awaits_a_round {
                let untried = (free | forced) & !frame.tried;
                if untried == 0 {
                    self.path.pop();
                    continue;
                }
                // The running thread goes first, since that shows where it could be held back.
                let running = frame.state.running.filter(|thread| untried >> thread & 1 == 1);
                frame.mover = running.unwrap_or(untried.trailing_zeros() as usize);
                frame.tried |= 1 << frame.mover;
            }
            let Some(state) = frame.state.after(frame.mover, forced >> frame.mover & 1 == 1, graph) else {
                let has_had_its_round = std::mem::replace(&mut self.awaits_a_round, true);
                return if has_had_its_round { Next::NotDeterministic } else { Next::Round(self.schedule(graph)) };
            };
            self.awaits_a_round = false;
            self.states += 1;
            if self.states > MOST_STATES + MOST_STATES_PER_ROUND * graph.rounds() {
                return Next::TooLarge;
            } else if self.seen.get(&state.key()).is_none_or(|left| *left < state.preemptions_left) {
                self.seen.insert(state.key(), state.preemptions_left);
                self.path.push(Frame { state, tried: 0, mover: 0 });
            }
        }
    }

    fn schedule(&self, graph: &Graph) -> Vec<Segment> {
        let mut segments: Vec<Segment> = Vec::new();
        for Frame { state, mover, .. } in self.path.iter().filter(|frame| frame.state.running != Some(frame.mover)) {
            if let Some((held, turn)) = state.running.zip(segments.last_mut()) {
                turn.until = graph[state.frontier[held]].next.map(|(step, _)| step);
            }
            segments.push(Segment { thread: graph.names[*mover], until: None });
        }
        segments
    }
}

impl State {
    fn first(graph: &Graph, preemptions_left: u32) -> Self {
        let (frontier, can_run) = (Graph::START, graph.first_threads);
        Self {
            frontier,
            digest: 0,
            round: 0,
            can_run,
            have_yielded: 0,
            running: None,
            has_acted: false,
            preemptions_left,
        }
    }

    fn key(&self) -> u64 {
        let running = self.running.map_or(0, |thread| 1 + 2 * thread as u64 + u64::from(self.has_acted));
        mix(self.digest, running << 16 | u64::from(self.have_yielded))
    }

    /// The threads that may go next at no cost, and those that may for a preemption.
    fn moves(&self, graph: &Graph) -> (Threads, Threads) {
        let mut free = self.can_run & !self.have_yielded;
        if let Some(thread) = self.running {
            let last = &graph[self.frontier[thread]];
            let can_be_held = last.next.is_some_and(|(step, _)| step > last.step);
            if !can_be_held || graph.next_is_private(self.frontier[thread]) {
                return (1 << thread, 0);
            } else if self.has_acted {
                free = 1 << thread;
            }
        }
        // Where the switch is free, nothing is lost by first letting a thread do what no other can notice.
        let is_private = |thread: &usize| free >> thread & 1 == 1 && graph.next_is_private(self.frontier[*thread]);
        match (0..graph.names.len()).find(is_private) {
            Some(thread) => (1 << thread, 0),
            None => (free, if self.preemptions_left > 0 { self.can_run & !free } else { 0 }),
        }
    }

    /// None if no round has shown that move.
    fn after(&self, thread: usize, is_forced: bool, graph: &Graph) -> Option<Self> {
        let (id, round) = graph.successor(&self.frontier, thread, self.round)?;
        let (made, own) = (&graph[id], 1 << thread);
        let mut state = Self {
            digest: self.digest.wrapping_add(mix(id.into(), 0)),
            round,
            have_yielded: self.have_yielded & !own,
            running: Some(thread),
            has_acted: self.running == Some(thread) && self.has_acted || !graph.next_is_private(self.frontier[thread]),
            preemptions_left: self.preemptions_left.saturating_sub(is_forced.into()),
            ..*self
        };
        state.frontier[thread] = id;
        state.can_run |= made.wakes;
        match made.end {
            End::Blocks => {
                state.can_run = self.can_run & !own | made.wakes;
                (state.running, state.have_yielded) = (None, 0);
            }
            End::Yields if state.can_run != own => {
                let is_the_last = state.can_run & !state.have_yielded == own;
                (state.running, state.have_yielded) = (None, if is_the_last { own } else { state.have_yielded | own });
            }
            End::EndsTheRound => (state.running, state.can_run) = (None, 0),
            End::GoesOn | End::Yields => {}
        }
        Some(state)
    }
}
