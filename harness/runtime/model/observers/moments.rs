//! Logs stacks that the supervisor needs to choose where time passes: each thread's moments, and its sleeps and reads.

use crate::model::arena::Map;
use crate::model::board;
use crate::model::event::{Context, Event, Observer};
use crate::model::platform::{Os, Platform};
use crate::protocol::{self, MomentKind};
use crate::rng::mix;
use std::sync::atomic::Ordering::Relaxed;

/// Of one thread at one site. More would only be a loop.
const REPEATS: u8 = 2;
const MOST_KEYS: usize = 4_096;

pub struct Moments {
    lists_moments: bool,
    has_read_a_clock: bool,
    counts: Map<u8>,
}

impl Moments {
    pub fn new(lists_moments: bool) -> Self {
        Self { lists_moments, has_read_a_clock: false, counts: Map::default() }
    }

    fn is_among_the_first(&mut self, most: u8, key: u64) -> bool {
        if self.counts.len() >= MOST_KEYS {
            return false;
        }
        let count = self.counts.get_or_insert_with(key, || 0);
        *count = count.saturating_add(1);
        *count <= most
    }

    /// Somebody could notice a stall here.
    fn may_matter(&mut self, kind: MomentKind) -> bool {
        let follows_a_reading = kind == MomentKind::Reading && std::mem::replace(&mut self.has_read_a_clock, true);
        follows_a_reading || board::progress().threads_started.load(Relaxed) > 0 || Os::has_children()
    }
}

impl Observer for Moments {
    #[inline(always)]
    fn observe(&mut self, event: &Event, Context { me, .. }: &Context) {
        match *event {
            Event::MayBeUnderTest { site, writes }
                if !me.in_harness && self.is_among_the_first(1, mix(site.into(), writes.into())) =>
            {
                Os::log_modules();
                board::log(protocol::Event::Site { site, writes, stack: &Os::backtrace() });
            }
            Event::Moment { site, kind } if self.lists_moments && self.may_matter(kind) => {
                // SAFETY: a thread's stack is readable above its stack pointer, as `set_stack` requires.
                let key = unsafe { Os::by_frame_pointers(me.stack) }
                    .fold(mix(mix(me.name.into(), me.task), site.into()), mix);
                if self.is_among_the_first(REPEATS, key) {
                    Os::log_modules();
                    let (who, thread, number, stack) = (me.who, me.name, me.moments, &Os::backtrace());
                    board::log(protocol::Event::Moment { who, task: me.task, thread, number, kind, stack });
                }
            }
            _ => {}
        }
    }
}
