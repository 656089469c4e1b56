//! Small helpers for text that people read.

use std::path::{Path, PathBuf};

/// Spells out whatever could move a cursor, reorder text, or be taken for a command by a CI runner.
pub fn inert(text: &str) -> String {
    let is_active = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe.replace("##[", "##\\[").replace("##vso[", "##vso\\[")
}

pub fn one_line(text: &str) -> String {
    inert(text).replace('\n', "\\n")
}

/// A time to about three digits, such as `20 ms` or `1.25 s`.
pub fn brief(time: std::time::Duration) -> String {
    let seconds = time.as_secs_f64();
    let (unit, value) = [("s", seconds), ("ms", seconds * 1e3)]
        .into_iter()
        .find(|(_, value)| *value >= 1.0)
        .unwrap_or(("µs", seconds * 1e6));
    let scale = if value < 10.0 {
        100.0
    } else if value < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{} {unit}", (value * scale).round() / scale)
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match (number.try_into().unwrap_or(u64::MAX), noun) {
        (1, _) => format!("1 {noun}"),
        (number, "copy") => format!("{number} copies"),
        (number, _) if noun.ends_with("ch") => format!("{number} {noun}es"),
        (number, _) => format!("{number} {noun}s"),
    }
}

/// A command that a shell reads back as the same words.
pub fn shell_command<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| shlex::try_quote(word.as_ref()).map_or_else(|_| one_line(word.as_ref()), String::from);
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The path without `..`, and relative to the working directory if it lies below that.
pub fn short_path(path: &Path) -> String {
    let whole: PathBuf = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let below = std::env::current_dir().ok().and_then(|here| Some(whole.strip_prefix(here).ok()?.to_owned()));
    below.filter(|below| !below.as_os_str().is_empty()).unwrap_or(whole).to_string_lossy().into_owned()
}

/// A hint naming the candidate that the word was most likely meant to be.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(word, candidate), candidate));
    let best = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, candidate)| format!("; did you mean `{candidate}`?")).unwrap_or_default()
}

/// A digest that is the same on every machine and in every release.
pub fn digest(text: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_ref())
}

pub fn hex_digest(value: &impl std::fmt::Debug) -> String {
    format!("{:016x}", digest(format!("{value:?}")))
}
