//! Tells the corpus which sites are the user's, so that a framework's own steps do not crowd them out.
//!
//! That takes a round with stacks, which is slow, so it is done only where there is much to choose from.

use super::corpus::Corpus;
use crate::ledger::Tester;
use crate::model::Stop;
use crate::protocol::Record;
use crate::round::{Nearness, Site};

/// A corpus of fewer places is soon tried in full.
const CROWDED: f64 = 12.0;
const FIRST_LOOK: u64 = 2;

#[derive(Default)]
pub struct Emphasis {
    next_look: u64,
}

impl Emphasis {
    pub fn update(&mut self, tester: &mut Tester, corpus: &mut Corpus, rounds: u64) -> Result<(), Stop> {
        let is_worth_it = corpus.size() > CROWDED || !tester.aims.is_empty();
        let Some(round) = corpus.newest().filter(|_| is_worth_it && rounds >= self.next_look.max(FIRST_LOOK)) else {
            return Ok(());
        };
        self.next_look = 3 * rounds;
        let observation = tester.observe(&round.recording(Record::Sites))?;
        for site in &observation.sites {
            corpus.emphasise(site.site, factor(site, &tester.aims));
        }
        Ok(())
    }
}

fn factor(site: &Site, aims: &[u16]) -> f64 {
    if aims.contains(&site.aim) {
        return 30.0;
    }
    match site.nearness {
        Nearness::InTheProject => 3.0,
        Nearness::InWhatItCalls => 1.0,
        Nearness::Deeper => 0.6,
        Nearness::Apart => 0.3,
        Nearness::ThreadMachinery => 0.1,
    }
}
