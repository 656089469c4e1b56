//! Entries of the skip, xfail and suppression lists.

use super::values::{Day, List, Pattern, Text};
use crate::model::{Failure, Kind, Place, Verdict};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use std::marker::PhantomData;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    pub test: Pattern,
    pub reason: Option<Text>,
    /// Skip only the pairs with these tests.
    pub with: Option<Pattern>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as `{ test: NAME, token: TOKEN }`")]
pub struct Regression {
    pub test: Pattern,
    #[expect(dead_code, reason = "it is for the suite's readers")]
    pub reason: Option<Text>,
    /// As the finding printed it.
    pub token: Text,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Xfail {
    pub test: Pattern,
    pub reason: Option<Text>,
    /// Excuse only findings of pairs with these tests.
    pub with: Option<Pattern>,
    /// Excuse only findings of this kind.
    pub kind: Option<Kind>,
    /// Excuse only findings whose message holds this text.
    pub matches: Option<Text>,
    /// Excuse only conflicts over this resource.
    pub resource: Option<Pattern>,
    /// Excuse only findings at this statement. For a deadlock, list where its threads wait. `init` writes these.
    #[serde(default)]
    pub at: List<Text>,
    /// Excuse only these data races. A finding of several races prints this.
    #[serde(default)]
    pub races: List<Race>,
    /// Excuse only findings that would give this verdict: `race`, `conflict` or `broken`.
    pub verdict: Option<Verdict>,
    /// The last day on which the entry excuses anything.
    pub until: Option<Day>,
    /// Not failing fails the gate.
    #[serde(default)]
    pub strict: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as `{ between: [STATEMENT, STATEMENT] }`")]
pub struct Race {
    /// The statements of its two accesses, or the one statement of both.
    pub between: List<Text>,
    /// The static that it is on. Without this, it is on a stack or the heap.
    pub on: Option<Text>,
}

impl Race {
    fn is(&self, failure: &Failure) -> bool {
        failure.kind == Kind::DataRace
            && self.on.as_deref() == failure.raced_static().map(|variable| &*variable.name)
            && self.between.iter().all(|text| failure.places.iter().any(|place| place.is_named_by(text)))
            && failure.places.iter().all(|place| self.between.iter().any(|text| place.is_named_by(text)))
    }
}

impl Xfail {
    pub fn has_expired(&self, today: Day) -> bool {
        self.until.is_some_and(|last| today > last)
    }

    pub fn is_unconditional(&self) -> bool {
        let Self { kind, matches, with, resource, at, races, verdict, .. } = self;
        kind.is_none()
            && matches.is_none()
            && with.is_none()
            && resource.is_none()
            && at.is_empty()
            && races.is_empty()
            && verdict.is_none()
    }

    /// It would excuse a new race elsewhere in the test too. Some kinds of failure have no steady place.
    pub fn is_broad(&self) -> bool {
        let has_no_place = matches!(self.kind, Some(Kind::Crash | Kind::Timeout | Kind::Output));
        let is_for_conflicts = self.verdict == Some(Verdict::Conflict);
        self.at.is_empty() && self.races.is_empty() && !(has_no_place && self.verdict.is_some()) && !is_for_conflicts
    }

    /// By the keys that need no more than the failure itself.
    pub fn describes(&self, failure: &Failure) -> bool {
        self.kind.is_none_or(|kind| kind == failure.kind)
            && self.matches.as_ref().is_none_or(|text| failure.message.contains(&text.0))
            && self.is_at(failure)
            && (self.races.is_empty() || self.races.iter().any(|race| race.is(failure)))
    }

    /// The entry of a deadlock covers its lock cycle too, which lacks the bystanders.
    fn is_at(&self, failure: &Failure) -> bool {
        let is_listed = |place: &Place| self.at.iter().any(|text| place.is_named_by(text));
        self.at.iter().all(|text| failure.places.iter().any(|place| place.is_named_by(text)))
            || failure.is_a_lock_cycle_within(is_listed)
    }
}

/// What a suite says about one test's failures.
#[derive(Clone, Copy, Default)]
pub struct Lists<'a> {
    pub xfails: &'a [Xfail],
    pub suppressions: &'a [Suppression],
}

impl Lists<'_> {
    /// The index of the first suppression that matches. One accepts a race, and never a use of freed memory.
    pub fn suppression_of(&self, failure: &Failure) -> Option<usize> {
        let names = failure.suppressible.as_ref().filter(|_| failure.kind != Kind::UseAfterFree)?;
        self.suppressions.iter().position(|entry| {
            let pattern = if failure.kind == Kind::Deadlock { &entry.deadlock } else { &entry.race };
            pattern.as_ref().is_some_and(|pattern| names.iter().any(|name| pattern.matches(name)))
        })
    }

    /// Failures that some entry tells apart must not be counted as one, or it would excuse both.
    pub fn tell_apart(&self, one: &Failure, other: &Failure) -> bool {
        self.xfails.iter().any(|entry| entry.describes(one) != entry.describes(other))
            || self.suppression_of(one) != self.suppression_of(other)
    }
}

/// Each glob is tried on the functions and files of a report's stacks, and on its variable.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as `{ race: GLOB, reason: TEXT }`")]
pub struct Suppression {
    pub race: Option<Pattern>,
    pub deadlock: Option<Pattern>,
    pub reason: Text,
}

/// An entry, or just the name that would be its `test`.
#[derive(Clone, Debug)]
pub struct OrName<T>(pub T);

impl<T> std::ops::Deref for OrName<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OrName<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(EntryVisitor(PhantomData)).map(Self)
    }
}

struct EntryVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EntryVisitor<T> {
    type Value = T;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a test's name, or a map such as `{ test: NAME, reason: TEXT }`")
    }
    fn visit_str<E: de::Error>(self, name: &str) -> Result<T, E> {
        T::deserialize(MapDeserializer::new([("test", name)].into_iter()))
    }
    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries))
    }
}

impl<T: JsonSchema> JsonSchema for OrName<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("{} or a name", T::schema_name()).into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<T>()] })
    }
}
