//! Splits Rust, C and C++ into tokens, just well enough to follow their brackets.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, a keyword or a number.
    Word(&'a str),
    /// What a string holds.
    Text(&'a str),
    /// One character, or `::` or `->`.
    Sign(&'a str),
    /// The name of a preprocessor's directive, which stands for its whole line.
    Directive(&'a str),
}

fn is_part_of_a_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Each comes with the index of its line. Comments and character literals are left out.
pub fn of(source: &str, is_rust: bool) -> impl Iterator<Item = (usize, Token<'_>)> {
    let (mut rest, mut line) = (source, 0);
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            let (length, token) = first(rest, is_rust);
            let start = line;
            line += rest[..length].matches('\n').count();
            rest = &rest[length..];
            if let Some(token) = token {
                return Some((start, token));
            }
        }
        None
    })
}

/// How many bytes the first piece of `code` takes, and its token if it is one.
fn first(code: &str, is_rust: bool) -> (usize, Option<Token<'_>>) {
    let past = |start: usize, end: &str| code[start..].find(end).map_or(code.len(), |at| start + at + end.len());
    let word = &code[..code.find(|c| !is_part_of_a_word(c)).unwrap_or(code.len())];
    if let Some((start, end)) = raw_string(code, word, is_rust) {
        return (past(start, &end), Some(Token::Text("")));
    } else if !word.is_empty() {
        return (word.len(), Some(Token::Word(word)));
    }
    match code.as_bytes() {
        [b'/', b'/', ..] => (past(0, "\n"), None),
        [b'/', b'*', ..] => (past(2, "*/"), None),
        [b'"', ..] => {
            let end = first_unescaped(code, if is_rust { &['"'] } else { &['"', '\n'] });
            (code.len().min(end + 1), Some(Token::Text(&code[1..end])))
        }
        [b'\'', b'\\', ..] => (code.len().min(first_unescaped(code, &['\'', '\n']) + 1), None),
        // A lone one begins a lifetime, or parts the digits of a number.
        [b'\'', ..] => (code.char_indices().nth(2).filter(|(_, c)| *c == '\'').map_or(1, |(at, _)| at + 1), None),
        [b'#', ..] if !is_rust => {
            let name = code[1..].trim_start().split(|c| !is_part_of_a_word(c)).next().unwrap_or_default();
            (first_unescaped(code, &['\n']), Some(Token::Directive(name)))
        }
        [b':', b':', ..] | [b'-', b'>', ..] => (2, Some(Token::Sign(&code[..2]))),
        _ => {
            let sign = &code[..code.chars().next().map_or(0, char::len_utf8)];
            (sign.len(), (!sign.trim().is_empty()).then_some(Token::Sign(sign)))
        }
    }
}

/// Where one of `ends` first comes after the first character, with no backslash before it.
fn first_unescaped(code: &str, ends: &[char]) -> usize {
    let mut is_escaped = false;
    for (at, c) in code.char_indices().skip(1).filter(|(_, c)| *c != '\r') {
        if !is_escaped && ends.contains(&c) {
            return at;
        }
        is_escaped = !is_escaped && c == '\\';
    }
    code.len()
}

/// If `code` starts with a raw string whose prefix is `word`: where its text starts, and what ends it.
fn raw_string(code: &str, word: &str, is_rust: bool) -> Option<(usize, String)> {
    let after = &code[word.len()..];
    if is_rust && ["r", "br", "cr"].contains(&word) {
        let hashes = after.len() - after.trim_start_matches('#').len();
        after[hashes..].starts_with('"').then(|| (word.len() + hashes + 1, format!("\"{}", &after[..hashes])))
    } else if !is_rust && ["R", "LR", "uR", "UR", "u8R"].contains(&word) {
        let (delimiter, _) = after.strip_prefix('"')?.split_once('(')?;
        Some((word.len() + delimiter.len() + 2, format!("){delimiter}\"")))
    } else {
        None
    }
}
