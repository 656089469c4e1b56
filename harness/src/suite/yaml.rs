//! Reads a suite's YAML.
//!
//! Merge keys work only on serde_yaml's untyped `Value`, which has forgotten lines and how numbers were spelled.
//! Two further walks over the text get those back.

use super::Keys;
use crate::text::did_you_mean;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
pub use serde_yaml::{Mapping, Value};
use std::fmt;
use std::io::{self, Read};
use std::path::Path;

const MOST_BYTES: u64 = 2 << 20;
/// The keys that limit what an entry of `skip` or `xfail` covers.
const NARROWING_KEYS: [&str; 8] = ["races", "with", "kind", "matches", "at", "resource", "verdict", "until"];

pub struct Fault {
    pub line: Option<usize>,
    pub message: String,
}

pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(io::Error::other("a suite can be at most 2 MiB; split it, or use globs"));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("the file is not UTF-8; save it as that"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The values, with aliases and merge keys worked out.
pub fn load(text: &str) -> Result<Value, Fault> {
    super::limits::check(text)?;
    let mut value: Value = serde_yaml::from_str(text).map_err(|error| syntax_fault(text, &error))?;
    if value.is_null() {
        return Ok(value);
    }
    Verbatim(&mut value)
        .deserialize(serde_yaml::Deserializer::from_str(text))
        .map_err(|error| syntax_fault(text, &error))?;
    // One pass leaves the merge keys that it has itself copied in.
    let mut before = Value::Null;
    while before != value {
        before = value.clone();
        value.apply_merge().map_err(|error| syntax_fault(text, &error))?;
    }
    Ok(value)
}

pub fn parse(text: &str) -> Result<Keys, Fault> {
    let mut value = load(text)?;
    if value.is_null() {
        return Ok(Keys::default());
    }
    if let Some(version) = value.get("version").and_then(Value::as_u64).filter(|version| *version != 1) {
        let message =
            format!("this racehorse reads suites of version 1, not {version}; upgrade it, or write `version: 1`");
        return Err(Fault { line: line_of(text, &["version"]), message });
    }
    if let Some(keys) = value.as_mapping_mut() {
        // These only hold anchors.
        keys.retain(|key, _| !key.as_str().is_some_and(|key| key.starts_with("x-") || key.starts_with('.')));
    }
    refuse_empty_keys(text, &value)?;
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path: Vec<_> =
            error.path().iter().map(|part| part.to_string().trim_matches(['[', ']']).to_owned()).collect();
        let line = line_of(text, &path.iter().map(String::as_str).collect::<Vec<_>>());
        let place = if path.is_empty() { String::new() } else { format!("{}: ", error.path()) };
        Fault { line, message: place + &with_hint(&error.inner().to_string()) }
    })
}

/// An empty key would read as one that was left out, and its entry would then cover far more than was meant.
fn refuse_empty_keys(text: &str, suite: &Value) -> Result<(), Fault> {
    for list in ["skip", "xfail"] {
        let entries = match &suite[list] {
            Value::Sequence(entries) => entries.as_slice(),
            only => std::slice::from_ref(only),
        };
        for (index, entry) in entries.iter().enumerate() {
            let Some(key) = NARROWING_KEYS.into_iter().find(|key| entry.get(key).is_some_and(is_empty)) else {
                continue;
            };
            let index = index.to_string();
            let path: &[&str] = if suite[list].is_sequence() { &[list, &index, key] } else { &[list, key] };
            let line = line_of(text, path);
            let has_comment = line.and_then(|line| text.lines().nth(line - 1)).is_some_and(|line| line.contains(" #"));
            let fix =
                if has_comment { "put text that starts with `#` in quotes" } else { "give it a value, or remove it" };
            return Err(Fault { line, message: format!("`{key}` is empty; {fix}") });
        }
    }
    Ok(())
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Sequence(items) => items.is_empty() || items.iter().any(is_empty),
        Value::Mapping(keys) => keys.is_empty(),
        Value::Tagged(tagged) => is_empty(&tagged.value),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn syntax_fault(text: &str, error: &serde_yaml::Error) -> Fault {
    let (message, line) = (error.to_string(), error.location().map(|location| location.line()));
    if let Some(key) = message.split_once("duplicate entry with key \"").and_then(|(_, rest)| rest.split('"').next()) {
        // The parser points at the start of the map. The key's second line at that depth is more use.
        let (first, column) = error.location().map_or((1, 1), |location| (location.line(), location.column()));
        let has_key = |line: &&str| line.get(column - 1..).is_some_and(|rest| rest.starts_with(&format!("{key}:")));
        let second = text.lines().enumerate().skip(first - 1).filter(|(_, line)| has_key(line)).nth(1);
        let message = format!("duplicate key `{key}`; keep one, or join their values");
        return Fault { line: second.map(|(index, _)| index + 1).or(line), message };
    }
    let hint = match line.and_then(|line| text.lines().nth(line - 1)) {
        Some(line) if line.contains('\t') => "; indent with spaces, not tabs",
        _ if text.contains('\u{a0}') => "; the file has a no-break space, which YAML does not take for a space",
        Some(line) if line.contains('*') => "; put a glob that starts with `*` in quotes",
        _ => "",
    };
    Fault { line, message: format!("{message}{hint}") }
}

/// serde's message quotes the unknown word first, and then the known ones.
fn with_hint(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let hint =
        quoted.next().filter(|_| message.starts_with("unknown")).map(|word| did_you_mean(&word.to_lowercase(), quoted));
    let plainer = [
        ("unknown field", "unknown key"),
        ("unknown variant", "unknown value"),
        ("missing field", "missing key"),
        ("a boolean", "`true` or `false`"),
        ("expected u32", "expected a whole number"),
    ];
    plainer.iter().fold(message.to_owned(), |message, (theirs, ours)| message.replace(theirs, ours))
        + &hint.unwrap_or_default()
}

/// A string as a suite would hold it.
pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".to_owned(),
        _ if character.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character) => {
            format!("\\u{:04x}", u32::from(character))
        }
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Turns numbers that would not print as they were written, such as `1.10`, back into their text.
struct Verbatim<'a>(&'a mut Value);

impl<'de> DeserializeSeed<'de> for Verbatim<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        match self.0 {
            Value::Mapping(_) | Value::Sequence(_) => input.deserialize_any(self),
            Value::Number(number) => {
                let text = String::deserialize(input)?;
                if number.is_f64() || text != number.to_string() {
                    *self.0 = Value::String(text);
                }
                Ok(())
            }
            _ => IgnoredAny::deserialize(input).map(drop),
        }
    }
}

impl<'de> Visitor<'de> for Verbatim<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a map or a list")
    }
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut values = self.0.as_mapping_mut().into_iter().flat_map(|map| map.values_mut());
        values.try_for_each(|value| {
            entries.next_entry_seed(std::marker::PhantomData::<IgnoredAny>, Verbatim(value)).map(drop)
        })
    }
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0
            .as_sequence_mut()
            .into_iter()
            .flatten()
            .try_for_each(|item| items.next_element_seed(Verbatim(item)).map(drop))
    }
}

/// The line of a key, or of the nearest enclosing one that the text has.
pub fn line_of(text: &str, path: &[&str]) -> Option<usize> {
    // The parser tells a position only with an error, so the walk fails on purpose where it arrives.
    let error = Seek(path).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
    error.location().map(|location| location.line())
}

struct Seek<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a map or a list")
    }
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        if let Some((wanted, rest)) = self.0.split_first() {
            while let Some(found) = entries.next_key_seed(SeekKey { wanted, is_last: rest.is_empty() })? {
                if found { entries.next_value_seed(Seek(rest))? } else { _ = entries.next_value::<IgnoredAny>()? }
            }
        }
        Err(de::Error::custom("here"))
    }
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if let Some((Ok(index), rest)) = self.0.split_first().map(|(first, rest)| (first.parse::<usize>(), rest)) {
            (0..index).try_for_each(|_| items.next_element::<IgnoredAny>().map(drop))?;
            items.next_element_seed(Seek(rest))?;
        }
        Err(de::Error::custom("here"))
    }
}

struct SeekKey<'a> {
    wanted: &'a str,
    is_last: bool,
}

impl<'de> DeserializeSeed<'de> for SeekKey<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<bool, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for SeekKey<'_> {
    type Value = bool;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a key")
    }
    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.wanted && self.is_last { Err(E::custom("here")) } else { Ok(key == self.wanted) }
    }
}
