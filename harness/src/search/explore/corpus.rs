//! The schedules that showed something new, and the places at which to branch from them.
//!
//! A round is kept if its outline has a new spot or conflict, as in greybox fuzzing over reads-from pairs (Wolff, Shi, Duck,
//! Mathur and Roychoudhury, ASPLOS 2024).
//!
//! A **lead** is a spot, and a kind of rival that comes to the same address later. To follow one, a round repeats a kept
//! schedule up to the spot, and lets the rival go first. In that round the held thread is a rival too, of each step that
//! passed it. Those leads are for bugs of two switches. The lead that promises most for its tries so far goes next.
//!
//! Limit: a test that does not repeat goes its own way under an old schedule, and the round is then as good as random.

use super::outline::{self, Spot, spot};
use crate::model::Shape;
use crate::protocol::{Hold, Mark, Role, Segment};
use crate::rng::{Rng, mix};
use crate::round::{Nearness, Setup, Site};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const MOST_ROUTES: usize = 8;
/// Bounds memory, and the time that choosing takes.
const MOST_LEADS: usize = 4_000;
/// A lead of this weight is followed before the search turns to chance.
const PROMISING: f64 = 0.5;
const FEW_SWITCHES: usize = 2;
/// Most bugs need only one switch.
const SHARE_OF_A_SECOND_SWITCH: f64 = 0.6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// With the site at which the rival comes to the address.
    Before(Spot, u16),
    After(Spot, u16),
    /// With the spot at which the rival is being held.
    Passing(Spot, Spot),
}

/// A lead is followed in rounds of each size, since a bug may need a third run to pass, or many.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Size {
    Smallest,
    Larger,
    Crowd,
}

impl Size {
    fn of(shape: Shape) -> Self {
        match shape.total() {
            0..=2 => Self::Smallest,
            3..=12 => Self::Larger,
            _ => Self::Crowd,
        }
    }

    fn share(self) -> f64 {
        if self == Self::Smallest { 1.0 } else { 0.85 }
    }
}

/// One way to get to a lead's spot.
struct Route {
    /// With the schedule that it took.
    round: Arc<Setup>,
    mark: Mark,
    rival: u16,
    /// It has made a shared step by then, and so may be past those that matter.
    rival_has_begun: bool,
    /// Forced ones, on the way there.
    switches: usize,
}

impl Route {
    fn size(&self) -> (bool, usize, u32) {
        (self.rival_has_begun, self.switches, self.round.shape.total())
    }
}

struct Lead {
    key: Key,
    weight: f64,
    tries: u32,
    routes: Vec<Route>,
    routes_seen: u64,
    /// Its first try drew a stale load or the like, which may have hidden what the switch does by itself.
    owes_a_plain_try: bool,
}

impl Lead {
    /// A crowd is slow, so going back to one has to promise more.
    fn cost(&self) -> f64 {
        if self.tries > 0 && Size::of(self.routes[0].round.shape) == Size::Crowd { 4.0 } else { 1.0 }
    }
}

#[derive(Default)]
pub struct Corpus {
    spots: HashSet<Spot>,
    /// With whether the round had no forced switch.
    sizes: HashSet<(Size, bool)>,
    conflicts: HashSet<(Spot, Spot)>,
    leads: Vec<Lead>,
    lead_index: HashMap<(Key, Size), usize>,
    spot_weights: HashMap<Spot, f64>,
    /// By spot. The second kind of rival there promises less than the first did.
    leads_begun: HashMap<Spot, u32>,
    /// How much more or less some sites matter than their steps suggest.
    emphasis: HashMap<u16, f64>,
    /// The lead that the last round tried for the first time.
    on_its_first_try: Option<usize>,
}

/// A round to run: `round` up to the end of `prefix`, and then `hold`.
pub struct Branch {
    pub round: Arc<Setup>,
    pub prefix: Vec<Segment>,
    pub hold: Hold,
    /// The step that is held back, if this round is to give the leads that pass it.
    pub held: Option<Held>,
    pub may_deviate: bool,
}

#[derive(Clone, Copy)]
pub struct Held {
    mark: Mark,
    weight: f64,
}

impl Corpus {
    /// `round` has the schedule that the outline is of. Only the steps that `may_hold` takes become leads.
    pub fn learn(&mut self, round: Setup, outline: &[Mark], held: Option<Held>, may_hold: impl Fn(&Mark) -> bool) {
        let known = self.conflicts.len();
        self.conflicts.extend(outline::conflicts(outline));
        let is_first_of_its_size = self.sizes.insert((Size::of(round.shape), round.switches() == 0));
        let is_new = self.conflicts.len() > known || self.lacks_a_spot_of(outline) || is_first_of_its_size;
        self.spots.extend(outline.iter().map(spot));
        if !is_new && held.is_none() {
            return;
        }
        let (round, weights) = (Arc::new(round), outline::weights(outline));
        let mut found = Vec::new();
        if is_new {
            for (index, rival) in outline::races(outline) {
                let (mark, weights) = (outline[index], weights[index]);
                // A rival that only does the same again is the less telling one.
                let share = if rival.site == mark.site { 0.75 } else { 1.0 };
                found.push((Key::Before(spot(&mark), rival.site), mark, rival.thread, weights.before * share));
                let after = Mark { step: mark.step + 1, ..mark };
                found.push((Key::After(spot(&mark), rival.site), after, rival.thread, weights.after));
            }
        }
        if let Some(held) = held {
            // The last to pass has the most behind it.
            for (index, follows_a_change) in passing(outline, &held.mark).into_iter().rev() {
                let share = SHARE_OF_A_SECOND_SWITCH * if follows_a_change { 1.0 } else { 0.3 };
                let weight = share * held.weight * weights[index].passing;
                found.push((
                    Key::Passing(spot(&outline[index]), spot(&held.mark)),
                    outline[index],
                    held.mark.thread,
                    weight,
                ));
            }
        }
        let mut is_first_here = HashSet::new();
        let first_turns: HashMap<_, _> = outline.iter().rev().map(|mark| (mark.thread, mark.turn)).collect();
        let forced: Vec<_> =
            (0..).zip(round.schedule()).filter(|(_, turn)| turn.until.is_some()).map(|(index, _)| index).collect();
        for (key, mark, rival, weight) in found {
            if may_hold(&mark) && (mark.turn as usize) < round.schedule().len() && is_first_here.insert(key) {
                let rival_has_begun = first_turns.get(&rival).is_some_and(|first| *first < mark.turn);
                let switches = forced.partition_point(|turn| *turn < mark.turn);
                let weight = if switches > FEW_SWITCHES { weight / 2.0 } else { weight };
                self.add(key, Route { round: Arc::clone(&round), mark, rival, rival_has_begun, switches }, weight);
            }
        }
    }

    /// Comes after each round, with the number of its deviations. Only the user's own sites are worth a second first try.
    pub fn note_deviations(&mut self, deviations: usize) {
        let Some(index) = self.on_its_first_try.take() else { return };
        let Lead { key: Key::Before(spot, _) | Key::After(spot, _) | Key::Passing(spot, _), ref routes, .. } =
            self.leads[index];
        if deviations > routes[0].round.scheduling.deviations.len() && self.emphasis_of(spot) > 1.0 {
            (self.leads[index].tries, self.leads[index].owes_a_plain_try) = (0, true);
        }
    }

    pub fn lacks_a_spot_of(&self, outline: &[Mark]) -> bool {
        outline.iter().any(|mark| !self.spots.contains(&spot(mark)))
    }

    /// The round reached code that no earlier one did.
    pub fn lacks_a_site_of(&self, outline: &[Mark]) -> bool {
        let sites: HashSet<_> = self.spots.iter().map(|(site, _)| *site).collect();
        outline.iter().any(|mark| !sites.contains(&mark.site))
    }

    fn add(&mut self, key: Key, route: Route, weight: f64) {
        if let Key::Before(spot, _) = key {
            let known = self.spot_weights.entry(spot).or_default();
            *known = known.max(weight);
        }
        let size = Size::of(route.round.shape);
        let is_known_smaller =
            self.lead_index.contains_key(&(key, Size::Smallest)) || self.lead_index.contains_key(&(key, Size::Larger));
        let weight = weight * if size == Size::Crowd && is_known_smaller { 0.1 } else { size.share() };
        if !self.lead_index.contains_key(&(key, size)) {
            // The second half of the room is kept for leads that promise something.
            if self.leads.len() >= if weight < PROMISING { MOST_LEADS / 2 } else { MOST_LEADS } {
                return;
            }
            self.lead_index.insert((key, size), self.leads.len());
            self.leads.push(Lead {
                key,
                weight,
                tries: 0,
                routes: Vec::new(),
                routes_seen: 0,
                owes_a_plain_try: false,
            });
        }
        let lead = &mut self.leads[self.lead_index[&(key, size)]];
        // The first route is the simplest, and gives the lead its weight. The others are a fair sample of the rest.
        lead.routes_seen += 1;
        // Only for a second switch: nearly every lead has some route with fewer deviations than its first.
        let rank = |route: &Route| {
            (route.size(), if matches!(key, Key::Passing(..)) { route.round.scheduling.deviations.len() } else { 0 })
        };
        if lead.routes.first().is_some_and(|first| rank(&route) < rank(first)) {
            (lead.weight, lead.tries, lead.routes[0]) = (weight, 0, route);
            if let Key::Before(spot, _) = key {
                self.leads_begun.remove(&spot);
            }
        } else if lead.routes.len() < MOST_ROUTES {
            lead.routes.push(route);
        } else if let place @ 1..MOST_ROUTES = (mix(route.round.seed, lead.routes_seen) % lead.routes_seen) as usize {
            lead.routes[place] = route;
        }
    }

    /// Favours the user's sites, so that a framework's own steps do not crowd them out, and above all the `aims`.
    pub fn emphasise(&mut self, site: &Site, aims: &[u16]) {
        let factor = match site.nearness {
            _ if aims.contains(&site.aim) => 30.0,
            Nearness::InTheProject => 3.0,
            Nearness::InWhatItCalls => 1.0,
            Nearness::Deeper => 0.6,
            Nearness::Apart => 0.3,
            Nearness::ThreadMachinery => 0.1,
        };
        let known = self.emphasis.entry(site.site).or_insert(factor);
        *known = known.max(factor);
    }

    fn emphasis_of(&self, (site, _): Spot) -> f64 {
        self.emphasis.get(&site).copied().unwrap_or(if self.emphasis.is_empty() { 1.0 } else { 0.7 })
    }

    fn weight_of(&self, lead: &Lead) -> f64 {
        lead.weight
            * match lead.key {
                Key::Before(spot, _) if lead.tries == 0 && !lead.owes_a_plain_try => {
                    self.emphasis_of(spot) / f64::from(1 + self.leads_begun.get(&spot).unwrap_or(&0))
                }
                Key::Before(spot, _) | Key::After(spot, _) => self.emphasis_of(spot),
                Key::Passing(spot, held) => self.emphasis_of(spot).min(self.emphasis_of(held)),
            }
    }

    pub fn has_a_promising_lead(&self) -> bool {
        self.leads.iter().any(|lead| lead.tries == 0 && self.weight_of(lead) >= PROMISING)
    }

    /// About how many places there are at which a switch could matter.
    pub fn size(&self) -> f64 {
        // Whole numbers add up the same in any order.
        let hundredths = self.spot_weights.values().map(|weight| (100.0 * weight.min(1.0)) as u64);
        hundredths.sum::<u64>() as f64 / 100.0
    }

    pub fn next_branch(&mut self, rng: &mut Rng) -> Option<Branch> {
        let salt = rng.next();
        let promise = |(index, lead): (usize, &Lead)| {
            let luck = 1.0 + (mix(salt, index as u64) % 64) as f64 / 256.0;
            (self.weight_of(lead) * luck / f64::from(1 + lead.tries).powi(2) / lead.cost(), index)
        };
        let (_, index) = self.leads.iter().enumerate().map(promise).max_by(|one, other| one.0.total_cmp(&other.0))?;
        let lead = &mut self.leads[index];
        let is_first = lead.tries == 0;
        let may_deviate = !std::mem::take(&mut lead.owes_a_plain_try);
        lead.tries += 1;
        self.on_its_first_try = (is_first && may_deviate).then_some(index);
        if let (Key::Before(spot, _), true) = (lead.key, is_first && may_deviate) {
            *self.leads_begun.entry(spot).or_default() += 1;
        }
        let route = if is_first { 0 } else { rng.below(lead.routes.len() as u64) as usize };
        let Route { round, mark, rival, .. } = &lead.routes[route];
        let mut prefix = round.schedule()[..mark.turn as usize].to_vec();
        prefix.push(Segment { thread: mark.thread, until: Some(mark.step) });
        let span = 4 << rng.below(4);
        let lasts = (!is_first && rng.one_in(2)).then(|| 2 + rng.below(span));
        let is_single = matches!(lead.key, Key::Before(..));
        let holds_alike = is_single && (is_first || rng.one_in(2));
        Some(Branch {
            round: Arc::clone(round),
            prefix,
            hold: Hold { site: mark.site, visit: mark.visit, rival: *rival, holds_alike, lasts },
            held: (is_single && lasts.is_none()).then_some(Held { mark: *mark, weight: lead.weight }),
            may_deviate,
        })
    }
}

/// The indices of the steps that other threads made while one was held, and that race with what it did afterwards.
/// Each says whether it is the first since the held step's address changed, and so shows that step something new.
fn passing(outline: &[Mark], held: &Mark) -> Vec<(usize, bool)> {
    let start = outline.partition_point(|mark| mark.turn <= held.turn);
    let end = (start..outline.len()).find(|index| outline[*index].thread == held.thread).unwrap_or(outline.len());
    let mut afterwards: HashMap<u64, bool> = HashMap::new();
    for mark in outline[end..].iter().filter(|mark| mark.thread == held.thread) {
        *afterwards.entry(mark.address).or_default() |= mark.writes;
    }
    let races = |mark: &Mark| afterwards.get(&mark.address).is_some_and(|writes| *writes || mark.writes);
    let (mut found, mut has_changed) = (Vec::new(), false);
    for (index, mark) in outline.iter().enumerate().take(end).skip(start).filter(|(_, mark)| races(mark)) {
        found.push((index, has_changed));
        // Under a lock, the change is complete only once the lock is given back.
        has_changed = mark.address == held.address && mark.writes && mark.role != Role::Acquires;
    }
    found
}
