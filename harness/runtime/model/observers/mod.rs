//! The readers of the event stream. A new one is a module here, and a line in `observe`.

mod callers;
mod effects;
mod heap;
mod moments;
mod outline;
mod recorder;
mod sharing;
mod statics;

use super::event::{Context, Event, Observer};
use super::memory::Memory;
use super::turn::own_work;
use crate::model::image::Image;
use crate::protocol::{Record, Scheduling};
use callers::Callers;
use effects::Effects;
use moments::Moments;
use outline::Outline;
use recorder::Recorder;
use sharing::Sharing;

pub struct Observers {
    sharing: Sharing,
    callers: Option<Callers>,
    outline: Option<Outline>,
    effects: Option<Effects>,
    moments: Option<Moments>,
    recorder: Option<Recorder>,
}

impl Observers {
    pub fn new(scheduling: &Scheduling<'static>, image: &Image) -> Self {
        let lists_moments = scheduling.record == Record::Moments;
        let records = scheduling.record != Record::Nothing && !lists_moments;
        let names_sites = scheduling.notes_callers || scheduling.record == Record::Footprint;
        let outline = (scheduling.script.is_none() || scheduling.hold.is_some()).then(Outline::new);
        Self {
            sharing: Sharing::new(),
            outline,
            effects: scheduling.tracking.map(Effects::new),
            callers: scheduling.notes_callers.then(Callers::new),
            moments: (names_sites || lists_moments).then(|| Moments::new(lists_moments)),
            recorder: records.then(|| Recorder::new(scheduling.record, image)),
        }
    }

    pub fn traces(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::traces)
    }

    pub fn takes_a_footprint(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::takes_a_footprint)
    }

    pub fn traces_aftermath(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::traces_aftermath)
    }

    #[inline(always)]
    pub fn observe(&mut self, event: &Event, context: &Context, memory: &Memory) {
        own_work(|| self.sharing.observe(event, context));
        own_work(|| self.outline.iter_mut().for_each(|outline| outline.observe(event, context)));
        own_work(|| self.effects.iter_mut().for_each(|effects| effects.observe(event, context)));
        // These read the test's memory and stack, so a crash in them may be the test's.
        if let Some(callers) = &mut self.callers {
            callers.observe(event, context, memory);
        }
        if let Some(moments) = &mut self.moments {
            moments.observe(event, context);
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.observe(event, context);
        }
    }
}
