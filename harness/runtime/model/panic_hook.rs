//! Notices when the test replaces std's panic hook, which the whole process shares.
//!
//! `set_hook` and `take_hook` make no call that we could stand in for. So we find the word in which std keeps the
//! hook, and each step looks whether it has changed.

use super::event::Event;
use super::execution::Execution;
use super::image::Image;
use super::turn::Turn;
use crate::protocol::Operation;

const CHANGE: Event = Event::Unseen { name: b"the panic hook" };
static NOT_FOUND: usize = 0;

pub struct PanicHook {
    /// The address of a static.
    word: usize,
    last_seen: usize,
}

impl PanicHook {
    /// Installs a hook, and looks for its address among the executable's statics. std's lie near their end.
    pub fn find(image: &Image) -> Self {
        let unique = 0u8;
        let probe = Box::new(move |_: &std::panic::PanicHookInfo| _ = std::hint::black_box(&unique));
        let (wanted, earlier) = (&raw const *probe as usize, std::panic::take_hook());
        std::panic::set_hook(probe);
        let statics = image.instrumented_statics().next().unwrap_or_default();
        let words = (statics.start.next_multiple_of(8)..statics.end() & !7).step_by(8);
        let found = words.rev().find(|word| Self { word: *word, last_seen: 0 }.current() == wanted);
        std::panic::set_hook(earlier);
        Self { word: found.unwrap_or(&raw const NOT_FOUND as usize), last_seen: 0 }
    }

    #[inline(always)]
    fn current(&self) -> usize {
        // SAFETY: the word is aligned, and lies in the executable's data.
        unsafe { (self.word as *const usize).read_volatile() }
    }

    pub fn look(&mut self) {
        self.last_seen = self.current();
    }

    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.current() != self.last_seen
    }
}

impl Execution {
    /// Optimised code may make no step while its own hook is in place, but a panic allocates.
    pub fn check_panic_hook(&mut self) {
        if self.panic_hook.has_changed() {
            self.emit(CHANGE);
        }
    }
}

impl Turn {
    /// Makes a step of the change, so that another thread can come between it and the panic that it was made for.
    #[cold]
    pub(super) fn note_new_panic_hook(mut self) -> Option<Self> {
        self.panic_hook.look();
        self.emit(CHANGE);
        let word = self.panic_hook.word;
        self.before_call(Operation::Store, word, true)
    }
}
