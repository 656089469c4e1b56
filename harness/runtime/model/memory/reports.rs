//! What the model tells the supervisor.

use super::history::{History, Store};
use super::shadow::Slot;
use super::stacks::{StackId, Stacks};
use super::vector_clock::Epoch;
use crate::model::arena::Map;
use crate::model::board;
use crate::model::event::Context;
use crate::model::platform::{Os, Platform};
use crate::protocol::{Accessed, Blind, Event, Link, Stored, Who, Wire};
use crate::rng::mix;

/// Different pairs of stacks in one round.
const MOST_RACES: usize = 256;
/// A longer journal would crowd the trace out of the log. The supervisor then only has less to say.
const MOST_JOURNAL_ENTRIES: u32 = 40_000;
/// Of the takes of locks that a trace marks. Later ones are shown at the end of a schedule.
const MOST_MARKED_TAKES: u64 = 10_000;

#[derive(Default)]
pub struct Reports {
    is_tracing: bool,
    journal_entries: u32,
    races: Map<()>,
    blind_spots: Map<()>,
}

fn who(epoch: Epoch, context: &Context) -> Who {
    context.threads.ever_started().nth(epoch.thread.into()).map(|thread| thread.who).unwrap_or_default()
}

impl Reports {
    pub fn new(is_tracing: bool) -> Self {
        Self { is_tracing, ..Self::default() }
    }

    #[inline(always)]
    pub fn is_tracing(&self) -> bool {
        self.is_tracing
    }

    pub fn note_blind(&mut self, blind: Blind) {
        let mut digest = 0;
        blind.put(&mut |word| digest = mix(digest, word));
        if self.blind_spots.insert(digest, ()) {
            board::log(Event::Blind { blind });
        }
    }

    pub fn race(&mut self, address: usize, earlier: Slot, later: Slot, stacks: &Stacks, context: &Context) {
        if !self.races.insert(earlier.stack.pair(later.stack), ()) {
            return;
        } else if self.races.len() > MOST_RACES {
            return self.note_blind(Blind::TooManyRaces);
        }
        let [earlier, later] = [earlier, later].map(|slot| {
            let epoch @ Epoch { thread, time } = slot.epoch();
            Accessed { who: who(epoch, context), thread, time, action: slot.action, stack: stacks.frames(slot.stack) }
        });
        Os::log_modules();
        board::log(Event::Race { address: address as u64, earlier, later });
    }

    /// In a trace, logs each operation that could order threads, from which the supervisor explains a failure.
    #[inline(always)]
    pub fn journal(&mut self, Epoch { thread, time }: Epoch, link: Link, stack: &[u64]) {
        if self.is_tracing && self.journal_entries < MOST_JOURNAL_ENTRIES {
            self.journal_entries += 1;
            board::log(Event::Journal { thread, time, link, stack });
        }
    }

    pub fn note_take(&self, number: u64) {
        if self.is_tracing && number <= MOST_MARKED_TAKES {
            board::log(Event::Took { number });
        }
    }

    pub fn stale_load(&self, history: &mut History, missed: u8, load: StackId, stacks: &Stacks, context: &Context) {
        let stored = |store: &mut Store| Stored {
            id: store.id,
            who: store.writer.map(|(epoch, _)| who(epoch, context)),
            value: store.value as u64,
            stack: store.writer.map_or(&[], |(_, stack)| stacks.frames(stack)),
        };
        let (read, first_missed) = (stored(history.store(missed)), stored(history.store(missed - 1)));
        Os::log_modules();
        board::log(Event::StaleLoad { who: context.me.who, stack: stacks.frames(load), read, missed: first_missed });
    }
}
