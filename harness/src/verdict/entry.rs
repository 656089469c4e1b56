//! The xfail entry that excuses a finding, and as little else as it can.

use super::Finding;
use crate::model::{Kind, Resource, Shared};
use crate::suite::edit::{Pairs, flow_map};
use crate::suite::quoted;
use crate::suite::values::Pattern;
use crate::triage::MOST_CULPRITS;
use std::collections::BTreeSet;
use std::fmt::{self, Display};

/// One failure that has come over so many different files will come over others too.
const FILES_OF_A_FAMILY: usize = 3;
/// A finding that names as many culprits as it can may have had more.
const MOST_FILES_LISTED: usize = MOST_CULPRITS - 1;

/// It prints as one line of a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SuggestedEntry(pub Pairs);

impl Display for SuggestedEntry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "- {}", flow_map(&self.0))
    }
}

/// For one or more sightings of a failure at one place. `matches` is a part of their messages that stays the same.
pub fn entry_for(test: &str, sightings: &[&Finding], matches: Option<&str>) -> SuggestedEntry {
    let Finding { failure, partner, verdict, cause, .. } = sightings[0];
    let literal = |name: &str| quoted(&Pattern::escape(name));
    let mut keys = vec![("test", literal(test))];
    keys.extend(partner.iter().map(|other| ("with", literal(&other.name))));
    keys.extend([("verdict", verdict.to_string()), ("kind", failure.kind.to_string())]);
    let places: Vec<_> = failure.places.iter().map(|place| quoted(&place.to_string())).collect();
    match &places[..] {
        // Threads that still run stand at no place in particular.
        _ if failure.kind == Kind::Timeout => {}
        [] => {}
        [only] => keys.push(("at", only.clone())),
        _ => keys.push(("at", format!("[{}]", places.join(", ")))),
    }
    let forbidden_text = (failure.kind == Kind::Output).then_some(&*failure.gist);
    // The lines of a race may be a helper's, which other statics pass through too.
    let variable = failure.raced_static().filter(|_| !cause.is_conflict).map(ToString::to_string);
    keys.extend(matches.or(forbidden_text).or(variable.as_deref()).map(|text| ("matches", quoted(text))));
    let reason = match cause.objects.first() {
        Some(first) if cause.is_conflict => {
            let (glob, what) = family_of_files(sightings).unwrap_or_else(|| (any_of(sightings), briefly(first)));
            keys.push(("resource", quoted(&glob)));
            format!("conflict over {what}")
        }
        Some(first) => format!("{} over {first}", failure.kind),
        None => failure.headline().chars().take(80).collect(),
    };
    keys.push(("reason", quoted(&reason)));
    SuggestedEntry(keys)
}

/// One entry for the races that one lock would prevent. It covers those races, and no other between their statements.
pub fn entry_for_races(test: &str, races: &[&Finding]) -> SuggestedEntry {
    let SuggestedEntry(mut keys) = entry_for(test, races, None);
    keys.retain(|(key, _)| !["at", "matches"].contains(key));
    let each = races.iter().map(|race| {
        let places: Vec<_> = race.failure.places.iter().map(|place| quoted(&place.to_string())).collect();
        let mut keys = vec![("between", format!("[{}]", places.join(", ")))];
        keys.extend(race.failure.raced_static().map(|variable| ("on", quoted(&variable.name))));
        flow_map(&keys)
    });
    let each = Vec::from_iter(each.collect::<BTreeSet<_>>());
    // The reason stays last.
    keys.insert(keys.len() - 1, ("races", format!("[{}]", each.join(", "))));
    SuggestedEntry(keys)
}

fn resources<'a>(sightings: &[&'a Finding]) -> impl Iterator<Item = &'a Shared> {
    sightings.iter().flat_map(|finding| finding.cause.objects.iter().chain(&finding.cause.similar_files))
}

pub fn briefly(shared: &Shared) -> String {
    Shared::new(shared.kind, base_name(shared)).to_string()
}

/// A file's folder differs between checkouts.
fn base_name(shared: &Shared) -> &str {
    shared.name.rsplit('/').next().unwrap_or_default()
}

fn any_of(sightings: &[&Finding]) -> String {
    let glob = |shared: &Shared| match shared.kind == Resource::File && shared.name.contains('/') {
        true => format!("*/{}", Pattern::escape(base_name(shared))),
        false => Pattern::escape(&shared.name),
    };
    let globs: BTreeSet<_> = resources(sightings).map(|shared| glob(shared).replace(',', "[,]")).collect();
    let globs = Vec::from_iter(globs);
    if let [only] = &globs[..] { only.clone() } else { format!("{{{}}}", globs.join(",")) }
}

/// A glob and a description, if the named files are only a sample of those that the next run may name.
fn family_of_files(sightings: &[&Finding]) -> Option<(String, String)> {
    let foremost: BTreeSet<_> =
        sightings.iter().filter_map(|finding| finding.cause.objects.first()).map(base_name).collect();
    let names = || resources(sightings).map(base_name);
    let is_sample = BTreeSet::from_iter(names()).len() > MOST_FILES_LISTED || foremost.len() >= FILES_OF_A_FAMILY;
    if !is_sample || resources(sightings).any(|shared| shared.kind != Resource::File) {
        return None;
    }
    let first = names().next()?;
    let cuts = || first.char_indices().map(|(index, _)| index).chain([first.len()]);
    let start = cuts().map(|cut| &first[..cut]).rfind(|start| names().all(|name| name.starts_with(start)))?;
    let end = cuts().map(|cut| &first[cut..]).find(|end| names().all(|name| name[start.len()..].ends_with(end)))?;
    Some((format!("*/{}*{}", Pattern::escape(start), Pattern::escape(end)), format!("the files {start}*{end}")))
}
